# Planes: inputs of one width, a power of two up to 16 bytes, are interleaved 16 bytes at a time.
#
# Zipping n tiles takes log2(n) shuffles for each, where the weave takes n. Wider vectors are no
# faster, as their lanes must be stored apart.

cdef inline bint can_zip(const Job* job, const Part* parts) noexcept nogil:
    cdef Py_ssize_t unit = parts[0].run * job.itemsize, i
    if unit > 16 or unit & unit - 1 or not SHUFFLE_REACH and job.pitch in (3, 5, 6, 7):
        return False
    for i in range(job.count):
        if parts[i].run != parts[0].run:
            return False
    return True


cdef inline void zip_group(const char** given, int inputs, int count, int unit, bint has_gaps,
                           char* target, Py_ssize_t pitch, Py_ssize_t rows) noexcept nogil:
    """Zip `count` inputs at a time. If there are fewer, each store spills into the next."""
    cdef const char* sources[MAX_STRANDS]
    cdef vtile tiles[16]
    cdef uint8_t index[16]
    cdef vtile closed
    cdef int side = 16 // unit, groups = (inputs + count - 1) // count if count == side else 1
    cdef int group, first, i
    cdef Py_ssize_t block, row
    cdef char* top
    for i in range(groups * count):
        sources[i] = given[min(i, inputs - 1)]
    for i in range(16 if has_gaps else 0):
        index[i] = (i // <int>pitch * count * unit + i % <int>pitch) & 15
    memcpy(&closed, index, 16 if has_gaps else 0)
    for block in range((rows + side - 1) // side):
        row = min(block * side, rows - side)
        for group in range(groups):
            first = min(group * count, inputs - count) if group else 0
            for i in range(count):
                memcpy(&tiles[i], sources[first + i] + row * unit, 16)
            zip_tiles(tiles, count, unit)
            top = target + row * pitch + first * unit
            for i in range(count):
                if has_gaps:
                    tiles[i] = t_shuffle(tiles[i], closed)
                memcpy(top, &tiles[i], 16)
                top += side // count * pitch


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
    cdef int unit = parts[0].run * job.itemsize, side = 16 // unit
    cdef int most = min(job.count, ZIPPED_WIDTH // unit), count
    cdef bint spills = job.pitch < 16 and job.pitch & job.pitch - 1
    cdef Py_ssize_t row = share.first_row, end = share.end_row - 2 * spills, first, nan_input
    cdef Py_ssize_t tile = WOVEN_TILE // (most * unit) & -VEC, rows
    while row < end:
        row, first = min(row, end - side), 0
        rows = min(tile, end - row)
        while first < job.count:
            first = max(min(first, job.count - side), 0)
            count = min(most, job.count - first)
            nan_input = lay_strands(&strands, job, parts + first, count, row, rows, False)
            if nan_input >= 0:
                return nan_input
            zip_strands(strands.sources, count, unit,
                        <char*>job.out + row * job.pitch + first * unit, job.pitch, rows)
            first += count
        row += rows
    return join_tiles(job, parts, Share(end, share.end_row, 0, job.row_length))
