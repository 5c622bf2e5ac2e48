# Lowest and highest values. Both kernels widen what `low` and `high` already hold.

cdef inline bint widen_few(const char* data, Type type, Py_ssize_t count, float* low, float* high,
                           int step) noexcept nogil:
    cdef char padded[8 * LANES]
    cdef float values[LANES]
    cdef Py_ssize_t i
    cdef bint finite = True
    memset(padded, 0, sizeof(padded))
    for i in range(count):
        memcpy(padded + i * size_of(type), data + i * size_of(type), size_of(type))
    f_store(values, load_floats(padded, type))
    for i in range(count):
        low[i * step] = min(low[i * step], values[i])
        high[i * step] = max(high[i * step], values[i])
        finite &= values[i] - values[i] == 0
    return finite


cdef inline bint widen_range_as(const char* data, Type type, Py_ssize_t count, float* low,
                                float* high) noexcept nogil:
    if count < LANES:
        return widen_few(data, type, count, low, high, 0)
    cdef vfloat lows = f_splat(low[0]), highs = f_splat(high[0]), total = f_splat(0), x, y
    cdef Py_ssize_t pair, at, last = count - LANES, half = LANES // 2
    cdef float ends[2][LANES]
    for pair in range((count + 2 * LANES - 1) // (2 * LANES)):
        at = pair * 2 * LANES
        x = load_floats(data + min(at, last) * size_of(type), type)
        y = load_floats(data + min(at + LANES, last) * size_of(type), type)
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


cdef bint widen_range(const char* data, Type type, Py_ssize_t count, float* low,
                      float* high) noexcept nogil:
    """One range for all the elements."""
    if type == FLOAT32:
        return widen_range_as(data, FLOAT32, count, low, high)
    if type == FLOAT16:
        return widen_range_as(data, FLOAT16, count, low, high)
    return widen_range_as(data, type, count, low, high)


cdef bint widen_ranges(const char* data, Type type, Py_ssize_t count, float* low,
                       float* high) noexcept nogil:
    """One range for each element."""
    if count < LANES:
        return widen_few(data, type, count, low, high, 1)
    cdef vfloat total = f_splat(0), x
    cdef Py_ssize_t vector, at
    for vector in range((count + LANES - 1) // LANES):
        at = min(vector * LANES, count - LANES)
        x = load_floats(data + at * size_of(type), type)
        f_store(low + at, f_min(f_load(low + at), x))
        f_store(high + at, f_max(f_load(high + at), x))
        total = total + (x - x)
    return not f_any_nan(total)
