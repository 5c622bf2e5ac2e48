# Filling a share of a job in tiles of rows, input by input.
# Functions that return an index give that of an input that holds NaN, or -1.

cdef bint scatter(const Job* job, const Part* part, const Walk* walk, Py_ssize_t start,
                  Py_ssize_t count) noexcept nogil:
    """Convert consecutive elements of an input in scratch memory, and copy them to its slot."""
    cdef vbyte stage[STAGED_VECTORS]
    cdef Py_ssize_t size = job.itemsize, piece, most = STAGED // size
    if part.run < most:
        most -= most % part.run
    while count:
        piece = min(count, most)
        if not convert(job, part, start, piece, <char*>stage, staged_access(job)):
            return False
        transfer(walk, start * size, piece * size, <size_t>stage - start * size,
                 job.out + part.slot, STREAMED if job.access == STREAMED else PLAIN)
        start, count = start + piece, count - piece
    return True


cdef bint place_generally(const Job* job, const Part* part, Py_ssize_t row, Py_ssize_t rows,
                          Py_ssize_t first, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t size = job.itemsize, i
    cdef bint is_copy = job.conversions[part.index].method == COPY and not part.swapped
    cdef bint is_one_stretch = width == part.run and job.pitch == width * size
    cdef Walk walk
    if not is_copy and job.strides_at == IN_ROWS and (
            rows == 1 or is_one_stretch or width * size >= LONG_RUN):
        if is_one_stretch:
            rows, width = 1, rows * width
        for i in range(row, row + rows):
            if not convert(job, part, i * part.run + first, width,
                           <char*>job.out + part.slot + i * job.pitch + first * size, job.access):
                return False
        return True
    note(job, GATHER)
    plan_walk(&walk, job, part, size,
              Side(part.pitch, part.strides_at) if is_copy else dense_side(part, size),
              Side(job.pitch, job.strides_at))
    if width == part.run:
        rows, width = 1, rows * width
    for i in range(row, row + rows):
        if is_copy:
            transfer(&walk, (i * part.run + first) * size, width * size, part.source,
                     job.out + part.slot, job.access)
        elif not scatter(job, part, &walk, i * part.run + first, width):
            return False
    return True


cdef inline bint place(const Job* job, const Part* part, Py_ssize_t row, Py_ssize_t rows,
                       Py_ssize_t first, Py_ssize_t width) noexcept nogil:
    """Write `width` elements of an input's runs, from `first` on, in `rows` rows."""
    cdef const Conversion* c = &job.conversions[part.index]
    cdef Runs runs
    if part.strides_at != IN_ROWS or job.strides_at != IN_ROWS or c.method == DIRECT:
        return place_generally(job, part, row, rows, first, width)
    runs = Runs(<char*>job.out + part.slot + row * job.pitch + first * job.itemsize,
                job.pitch, <char*>part.source + row * part.pitch + first * job.itemsize,
                part.pitch, width * job.itemsize, rows)
    if c.method == COPY:
        copy_runs(runs, job.access)
    else:
        map_runs(job, &runs, c, job.access)
    return True


cdef Py_ssize_t join_tiles(const Job* job, const Part* parts, Share share) noexcept nogil:
    cdef Py_ssize_t row = share.first_row, rows = share.end_row - row, i, first, end
    cdef Py_ssize_t row_bytes = job.row_length * job.itemsize, visit
    if job.count > 1 and rows > 1 and rows * row_bytes > TILE:
        visit = FAR_VISIT if job.rows * row_bytes > FAR_JOB else NEAR_VISIT
        rows = max(TILE // row_bytes, min(visit * job.count // row_bytes, VISITED_ROWS), 1)
        if job.has_strides:
            rows = max(rows, TRANSPOSED_SIDE)
    while row < share.end_row:
        rows = min(rows, share.end_row - row)
        for i in range(job.count):
            first = max(share.first_column - parts[i].offset, 0)
            end = min(share.end_column - parts[i].offset, parts[i].run)
            if first < end and not place(job, &parts[i], row, rows, first, end - first):
                return parts[i].index
        row += rows
    return -1


cdef void copy_end_to_end(char* out, const Part* parts, Py_ssize_t count,
                          Py_ssize_t itemsize) noexcept nogil:
    """A batch of small inputs, for which the tiles' bookkeeping would take as long as the copy."""
    cdef Py_ssize_t i, ahead
    cdef Runs run
    for i in range(count):
        run = Runs(out + parts[i].slot, 0, <char*>parts[i].source, 0, parts[i].run * itemsize, 1)
        if 4 * VEC < run.width <= PREFETCH_DISTANCE:  # the CPU cannot guess where an input lies
            ahead = parts[min(i + 2, count - 1)].source - parts[i].source
            move_many(run, UNCHANGED, NULL, ahead, False)
        else:
            copy_runs(run, PLAIN)
