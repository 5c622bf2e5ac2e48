# Planes: inputs of one width, a power of two up to 16 bytes, are interleaved a vector at a time.
# Zipping n vectors takes log2(n) shuffles for each, where the weave takes n.

cdef enum:
    SPILLED_ROWS = 2  # the most that a store can reach into


cdef inline bint can_zip(const Job* job, const Part* parts, Py_ssize_t rows) noexcept nogil:
    cdef Py_ssize_t unit = parts[0].run * job.itemsize, i
    if (unit > 16 or unit & unit - 1 or (rows - SPILLED_ROWS) * unit < VEC
            or not SHUFFLE_REACH and job.pitch in (3, 5, 6, 7)):
        return False
    for i in range(job.count):
        if parts[i].run != parts[0].run:
            return False
    return True


cdef inline void zip_block(const char** sources, Py_ssize_t at, int count, int unit, bint has_gaps,
                           vbyte closed, char* target, Py_ssize_t step) noexcept nogil:
    """Zip a vector from each source. The tiles' stores are `step` apart, and may overlap."""
    cdef vbyte vectors[16]
    cdef vtile tile
    cdef int which, i
    for i in range(count):
        vectors[i] = v_load(sources[i] + at)
    zip_tiles(&vectors[0], count, unit)
    for i in range(count if has_gaps else 0):
        vectors[i] = v_shuffle(vectors[i], closed)
    for which in range(VEC // 16):
        for i in range(count):
            tile = v_tile(vectors[i], which)
            memcpy(target, &tile, 16)
            target += step


cdef inline void zip_group(const char** given, int inputs, int count, int unit, bint has_gaps,
                           char* target, Py_ssize_t pitch, Py_ssize_t rows) noexcept nogil:
    """Zip `count` inputs at a time. Fewer leave gaps in a tile, or spill into the next row."""
    cdef const char* sources[MAX_STRANDS]
    cdef uint8_t index[VEC]
    cdef Py_ssize_t side = VEC // unit, step = 16 // unit // count * pitch, row = 0, end, first
    cdef int inverse = 256 // <int>pitch + 1, i  # divides the bytes of a tile exactly
    for i in range(max(inputs, count) if count * unit == 16 else count):
        sources[i] = given[min(i, inputs - 1)]
    for i in range(VEC if has_gaps else 0):
        index[i] = i & -16 | (i + ((i & 15) * inverse >> 8) * (count * unit - <int>pitch)) & 15
    cdef vbyte closed = v_load(index) if has_gaps else v_zero()
    while row < rows:  # twice if the last block steps back
        row = min(row, rows - side)
        end = row + (rows - row) // side * side
        while row < end:
            first = 0
            while True:
                zip_block(sources + first, row * unit, count, unit, has_gaps, closed,
                          target + row * pitch + first * unit, step)
                if count * unit < 16 or first + count >= inputs:
                    break
                first = min(first + count, inputs - count)
            row += side


cdef inline void zip_units(const char** sources, int inputs, int unit, char* target,
                           Py_ssize_t pitch, Py_ssize_t rows) noexcept nogil:
    cdef int half = 8 // unit
    if pitch > 8 or half < 2:
        zip_group(sources, inputs, 16 // unit, unit, False, target, pitch, rows)
    elif pitch == 8:
        zip_group(sources, inputs, half, unit, False, target, pitch, rows)
    elif pitch == 2 * unit:
        zip_group(sources, inputs, 2, unit, False, target, pitch, rows)
    elif pitch > 4:
        zip_group(sources, inputs, half, unit, True, target, pitch, rows)
    elif pitch == 4:
        zip_group(sources, inputs, 4, 1, False, target, pitch, rows)
    else:
        zip_group(sources, inputs, 4, 1, True, target, pitch, rows)


cdef void zip_strands(const char** sources, int inputs, int unit, char* target, Py_ssize_t pitch,
                      Py_ssize_t rows) noexcept nogil:
    if unit == 1:
        zip_units(sources, inputs, 1, target, pitch, rows)
    elif unit == 2:
        zip_units(sources, inputs, 2, target, pitch, rows)
    elif unit == 4:
        zip_units(sources, inputs, 4, target, pitch, rows)
    elif unit == 8:
        zip_units(sources, inputs, 8, target, pitch, rows)
    else:
        zip_units(sources, inputs, 16, target, pitch, rows)


cdef Py_ssize_t join_zipped(const Job* job, const Part* parts, Share share) noexcept nogil:
    """Zip tiles of rows, a cache line of each at a time. Ragged ends step back."""
    cdef Strands strands
    cdef int unit = parts[0].run * job.itemsize, group = 16 // unit
    cdef int most = min(job.count, ZIPPED_WIDTH // unit), count
    cdef bint spills = job.pitch < 16 and job.pitch & job.pitch - 1
    cdef Py_ssize_t row = share.first_row, end = share.end_row - SPILLED_ROWS * spills
    cdef Py_ssize_t tile = WOVEN_TILE // (most * unit) & -VEC, rows, first, nan_input
    while row < end:
        row, first = min(row, end - VEC // unit), 0
        rows = min(tile, end - row)
        while first < job.count:
            first = max(min(first, job.count - group), 0)
            count = min(most, job.count - first)
            nan_input = lay_strands(&strands, job, parts + first, count, row, rows, False)
            if nan_input >= 0:
                return nan_input
            zip_strands(strands.sources, count, unit,
                        <char*>job.out + row * job.pitch + first * unit, job.pitch, rows)
            first += count
        row += rows
    return join_tiles(job, parts, Share(end, share.end_row, 0, job.row_length))
