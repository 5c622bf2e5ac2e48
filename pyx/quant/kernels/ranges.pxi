# Lowest and highest values. Each function widens what `low` and `high` already hold, and returns
# whether every value is finite.

cdef inline bint widen_few(const char* data, Traits row, Py_ssize_t count, float* low, float* high,
                           int step) noexcept nogil:
    cdef char padded[8 * LANES]
    cdef float values[LANES]
    cdef Py_ssize_t i
    cdef bint finite = True
    memset(padded, 0, sizeof(padded))
    memcpy(padded, data, count * (row.bits + 7 >> 3))
    f_store(values, load_floats(padded, row))
    for i in range(count):
        low[i * step] = min(low[i * step], values[i])
        high[i * step] = max(high[i * step], values[i])
        finite &= values[i] - values[i] == 0
    return finite


cdef inline int widen_all(const stored[::1] view, Traits row, Py_ssize_t first, Py_ssize_t count,
                          float* low, float* high) except -1 nogil:
    cdef vfloat lows = f_splat(low[0]), highs = f_splat(high[0]), total = f_splat(0), x, y
    cdef Py_ssize_t pair, at, last = first + count - LANES, half = LANES // 2
    cdef float ends[2][LANES]
    for pair in range((count + 2 * LANES - 1) // (2 * LANES)):
        at = first + pair * 2 * LANES
        x = load_floats(stretch(view, min(at, last), LANES), row)
        y = load_floats(stretch(view, min(at + LANES, last), LANES), row)
        lows, highs = f_min(lows, f_min(x, y)), f_max(highs, f_max(x, y))
        total = total + ((x - x) + (y - y))  # NaN after infinity too
    f_store(ends[0], lows)
    f_store(ends[1], highs)
    while half:
        for at in range(half):
            ends[0][at] = min(ends[0][at], ends[0][at + half])
            ends[1][at] = max(ends[1][at], ends[1][at + half])
        half //= 2
    low[0], high[0] = ends[0][0], ends[1][0]
    return not f_any_nan(total)


cdef inline int widen_each(const stored[::1] view, Traits row, Py_ssize_t first, Py_ssize_t count,
                           float* low, float* high) except -1 nogil:
    cdef vfloat total = f_splat(0), x
    cdef Py_ssize_t vector, at
    for vector in range((count + LANES - 1) // LANES):
        at = min(vector * LANES, count - LANES)
        x = load_floats(stretch(view, first + at, LANES), row)
        f_store(low + at, f_min(f_load(low + at), x))
        f_store(high + at, f_max(f_load(high + at), x))
        total = total + (x - x)
    return not f_any_nan(total)


cdef inline int widen_view(const stored[::1] view, Traits row, Py_ssize_t first, Py_ssize_t count,
                           bint each, float* low, float* high) except -1 nogil:
    if count < LANES:
        return widen_few(stretch(view, first, count), row, count, low, high, each)
    if each:
        return widen_each(view, row, first, count, low, high)
    return widen_all(view, row, first, count, low, high)


cdef int widen(Flat flat, Py_ssize_t first, Py_ssize_t count, bint each, float* low,
               float* high) except -1 nogil:
    """One range for `count` elements, or one for `each`. float64 is left to NumPy."""
    if flat.type == FLOAT32:
        return widen_view(flat.singles, traits(FLOAT32), first, count, each, low, high)
    if flat.type == FLOAT16:
        return widen_view(flat.halves, traits(FLOAT16), first, count, each, low, high)
    if flat.type == BFLOAT16:
        return widen_view(flat.halves, traits(BFLOAT16), first, count, each, low, high)
    if size_of(flat.type) == 2:
        return widen_view(flat.halves, traits(flat.type), first, count, each, low, high)
    return widen_view(flat.bytes, traits(flat.type), first, count, each, low, high)
