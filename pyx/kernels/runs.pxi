# Moving equally spaced runs of bytes, as they are or through a table. Source and target never
# overlap here, so a ragged end is finished by stepping back and redoing a whole piece.

cdef enum:
    ALIGNED_RUN = 8 * VEC  # from here on, aligning the stores pays
    STREAMED_RUN = 2048
    USES_LINES = (LOOKUP_COST > 4) * (LANES > 4)  # multiply-add is faster than a look-up

cdef enum Mapping:
    UNCHANGED, LOOKUP, LINE_FROM_INT8, LINE_FROM_UINT8

cdef struct Runs:
    char* target
    Py_ssize_t target_pitch
    const char* source
    Py_ssize_t source_pitch
    Py_ssize_t width
    Py_ssize_t count

cdef struct Mapper:
    vtable table
    vfloat slope
    vfloat intercept
    uint32_t flips


cdef inline vfloat on_line(const char* source, Mapping mapping, const Mapper* m) noexcept nogil:
    cdef vfloat codes = load_floats(source, INT8 if mapping == LINE_FROM_INT8 else UINT8)
    return f_fma(codes, m.slope, m.intercept)


cdef inline vbyte fetch(const char* source, Mapping mapping, const Mapper* m) noexcept nogil:
    if mapping == UNCHANGED:
        return v_load(source)
    if mapping == LOOKUP:
        return v_lookup(m.table, v_load(source))
    return v_xor(v_pack_int8(
        on_line(source, mapping, m), on_line(source + LANES, mapping, m),
        on_line(source + 2 * LANES, mapping, m), on_line(source + 3 * LANES, mapping, m),
    ), m.flips)


cdef inline void move_vectors(char* target, const char* source, Py_ssize_t at, Py_ssize_t last,
                              Mapping mapping, const Mapper* m, bint streams) noexcept nogil:
    """Move the vectors from `at` on, then the one at `last`."""
    cdef vbyte first, second
    while at + VEC < last:
        first, second = fetch(source + at, mapping, m), fetch(source + at + VEC, mapping, m)
        put(target + at, first, streams)
        put(target + at + VEC, second, streams)
        at += 2 * VEC
    if at < last:
        put(target + at, fetch(source + at, mapping, m), streams)
    v_store(target + last, fetch(source + last, mapping, m))


cdef inline void move_long(Runs runs, Mapping mapping, const Mapper* m,
                           bint streams) noexcept nogil:
    cdef Py_ssize_t row, at, last = runs.width - VEC
    cdef char* target
    cdef const char* source
    for row in range(runs.count):
        target, source = runs.target + row * runs.target_pitch, runs.source + row * runs.source_pitch
        if runs.width < ALIGNED_RUN:
            move_vectors(target, source, 0, last, mapping, m, False)
            continue
        at = -<size_t>target % VEC
        if at:
            v_store(target, fetch(source, mapping, m))
        if streams and runs.width >= STREAMED_RUN:
            move_vectors(target, source, at, last, mapping, m, True)
        else:
            move_vectors(target, source, at, last, mapping, m, False)


cdef inline void copy_short(Runs runs, Py_ssize_t piece) noexcept nogil:
    """Copy runs of `piece` to 2 * `piece` bytes."""
    cdef Py_ssize_t row, last = runs.width - piece
    if last == 0:
        for row in range(runs.count):
            memcpy(runs.target + row * runs.target_pitch,
                   runs.source + row * runs.source_pitch, piece)
        return
    for row in range(runs.count):
        memcpy(runs.target + row * runs.target_pitch, runs.source + row * runs.source_pitch, piece)
        memcpy(runs.target + row * runs.target_pitch + last,
               runs.source + row * runs.source_pitch + last, piece)


cdef inline void copy_runs(Runs runs, bint streams) noexcept nogil:
    if runs.width >= VEC:
        move_long(runs, UNCHANGED, NULL, streams)
    elif runs.width >= 32:
        copy_short(runs, 32)
    elif runs.width >= 16:
        copy_short(runs, 16)
    elif runs.width >= 8:
        copy_short(runs, 8)
    elif runs.width >= 4:
        copy_short(runs, 4)
    elif runs.width >= 2:
        copy_short(runs, 2)
    else:
        copy_short(runs, 1)


cdef void map_runs(const Runs* runs, const Conversion* conversion, bint streams) noexcept nogil:
    cdef Mapper m
    cdef Py_ssize_t row, i
    if runs.width < VEC:
        for row in range(runs.count):
            for i in range(runs.width):
                runs.target[row * runs.target_pitch + i] = conversion.table[
                    <uint8_t>runs.source[row * runs.source_pitch + i]]
    elif USES_LINES and conversion.is_line:
        m.slope, m.intercept = f_splat(conversion.slope), f_splat(conversion.intercept)
        m.flips = sign_flips(conversion.target_type)
        if conversion.source_type == INT8:
            move_long(runs[0], LINE_FROM_INT8, &m, streams)
        else:
            move_long(runs[0], LINE_FROM_UINT8, &m, streams)
    else:
        m.table = v_table(conversion.table)
        move_long(runs[0], LOOKUP, &m, streams)
