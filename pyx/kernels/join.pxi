# One thread's share of a join: tiles of rows, input by input, or woven if the rows are narrow.
# Functions that return an index give that of an input that holds NaN, or -1.

cdef enum:
    TILE = 16384  # bytes of the result that stay in the cache while each input adds its runs
    # With many inputs a tile grows, until each adds enough rows or bytes to repay the call or,
    # in a job too large for the caches, the wait for memory.
    VISITED_ROWS = 256
    NEAR_VISIT = 8192
    FAR_VISIT = 65536
    FAR_JOB = 8 << 20
    STAGED = 8192  # bytes converted at once on their way to a scattered slot
    STAGED_VECTORS = STAGED // VEC
    LONG_RUN = 1024  # bytes; such a run is converted straight into its slot
    BUFFERED = 256 << 10  # bytes; this fits a second-level cache
    WOVEN_ROWS = 256  # fewer do not repay the planning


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
    cdef bint is_copy = job.conversions[part.index].route == COPY and not part.swapped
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
    if part.strides_at != IN_ROWS or job.strides_at != IN_ROWS or c.route == DIRECT:
        return place_generally(job, part, row, rows, first, width)
    runs = Runs(<char*>job.out + part.slot + row * job.pitch + first * job.itemsize,
                job.pitch, <char*>part.source + row * part.pitch + first * job.itemsize,
                part.pitch, width * job.itemsize, rows)
    if c.route == COPY:
        copy_runs(runs, job.access)
    else:
        map_runs(&runs, c, job.access)
    return True


cdef Py_ssize_t join_tiles(const Job* job, const Part* parts, Share share) noexcept nogil:
    cdef Py_ssize_t row = share.first_row, rows = share.end_row - row, i, first, end
    cdef Py_ssize_t row_bytes = job.row_length * job.itemsize, visit
    if job.count > 1 and rows > 1 and rows * row_bytes > TILE:
        visit = FAR_VISIT if job.rows * row_bytes > FAR_JOB else NEAR_VISIT
        rows = max(TILE // row_bytes, min(visit * job.count // row_bytes, VISITED_ROWS), 1)
        if job.has_strides:
            rows = max(rows, TRANSPOSED_BLOCK)
    while row < share.end_row:
        rows = min(rows, share.end_row - row)
        for i in range(job.count):
            first = max(share.first_column - parts[i].offset, 0)
            end = min(share.end_column - parts[i].offset, parts[i].run)
            if first < end and not place(job, &parts[i], row, rows, first, end - first):
                return parts[i].index
        row += rows
    return -1


cdef Py_ssize_t join_narrow(const Job* job, const Part* parts, Share share) noexcept nogil:
    cdef Weave weave
    if not plan_weave(&weave, job, parts):
        return join_tiles(job, parts, share)
    cdef Py_ssize_t first = max(share.first_row, weave.margin if PIVOT else 0), row
    for row in range(first, first + weave.block_rows):
        if (job.out + row * job.pitch) % VEC == 0:
            first = row
            break
    cdef Py_ssize_t end = min(share.end_row, job.rows - weave.margin)
    cdef Py_ssize_t blocks = max(end - first, 0) // weave.block_rows
    if blocks == 0:
        return join_tiles(job, parts, share)
    end = first + blocks * weave.block_rows
    return max(join_tiles(job, parts, Share(share.first_row, first, 0, job.row_length)),
               weave_rows(&weave, job, parts, first, blocks),
               join_tiles(job, parts, Share(end, share.end_row, 0, job.row_length)))


cdef inline Py_ssize_t join_rows(const Job* job, const Part* parts, Share share) noexcept nogil:
    if (SHUFFLE_REACH and share.end_row - share.first_row >= WOVEN_ROWS and job.is_dense
            and 1 < job.count <= MAX_STRANDS and job.pitch <= MAX_COLUMNS * VEC
            and share.end_column - share.first_column == job.row_length):
        return join_narrow(job, parts, share)
    return join_tiles(job, parts, share)


cdef Py_ssize_t join_through_cache(const Job* job, const Part* parts, Share share) noexcept nogil:
    """Runs too short to stream are joined in a buffer, which is then streamed whole."""
    cdef char* buffer = <char*>malloc(BUFFERED + 64)
    cdef Py_ssize_t end = share.end_row, nan_input = -1, start
    cdef Job cached = job[0]
    cdef Runs whole
    if not buffer:
        return join_rows(job, parts, share)
    cached.access = PREFETCHED
    while share.first_row < end and nan_input < 0:
        share.end_row = min(share.first_row + BUFFERED // job.pitch, end)
        start = share.first_row * job.pitch
        whole = Runs(<char*>job.out + start, 0, buffer + (job.out + start - <size_t>buffer) % 64, 0,
                     (share.end_row - share.first_row) * job.pitch, 1)
        cached.out = <size_t>whole.source - start
        nan_input = join_rows(&cached, parts, share)
        move_runs(&whole, STREAMED)
        share.first_row = share.end_row
    free(buffer)
    return nan_input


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


cdef Py_ssize_t join(const Job* job, const Part* parts, const Share* share) noexcept nogil:
    if (job.only_copies and job.is_dense and job.rows == 1 and job.access == PLAIN
            and share.end_column - share.first_column == job.row_length):
        copy_end_to_end(<char*>job.out, parts, job.count, job.itemsize)
        return -1
    if job.access != STREAMED:
        return join_rows(job, parts, share[0])
    cdef Py_ssize_t nan_input
    if (job.is_dense and job.pitch <= min(BUFFERED, STREAMED_RUN * job.count)
            and share.end_column - share.first_column == job.row_length):
        nan_input = join_through_cache(job, parts, share[0])
    else:
        nan_input = join_rows(job, parts, share[0])
    v_fence()
    return nan_input
