# The choice of route for one thread's share of a job.

cdef inline Event choose_route(const Job* job, const Part* parts, Share share,
                               Weave* weave) noexcept nogil:
    if not (job.is_dense and share.end_column - share.first_column == job.row_length):
        return TILES
    if job.only_copies and job.rows == 1 and job.access == PLAIN:
        return END_TO_END
    if job.access == STREAMED and job.pitch <= min(BUFFERED, STREAMED_RUN * job.count):
        return THROUGH_CACHE
    cdef Py_ssize_t rows = share.end_row - share.first_row
    cdef bint may_weave = (SHUFFLE_REACH and rows >= WOVEN_ROWS and 1 < job.count <= MAX_WOVEN
                           and job.pitch <= MAX_COLUMNS * VEC)
    # One pass of picks that reach across a whole wide vector is faster than the zip.
    cdef bint weaves_best = may_weave and SHUFFLE_REACH > 16 and job.count <= PICKS_AT_ONCE
    if job.count > 1 and rows >= ZIPPED_ROWS and not weaves_best and can_zip(job, parts, rows):
        return ZIP
    return WEAVE if may_weave and plan_weave(weave, job, parts) else TILES


cdef Py_ssize_t join(const Job* job, const Part* parts, const Share* share) noexcept nogil:
    cdef Weave weave
    cdef Event route = choose_route(job, parts, share[0], &weave)
    cdef Py_ssize_t nan_input = -1
    note(job, route)
    if route == END_TO_END:
        copy_end_to_end(<char*>job.out, parts, job.count, job.itemsize)
    elif route == THROUGH_CACHE:
        nan_input = join_through_cache(job, parts, share[0])
    elif route == WEAVE:
        nan_input = join_woven(&weave, job, parts, share[0])
    elif route == ZIP:
        nan_input = join_zipped(job, parts, share[0])
    else:
        nan_input = join_tiles(job, parts, share[0])
    if job.access == STREAMED:
        note(job, STREAM)
        v_fence()
    return nan_input


cdef Py_ssize_t join_through_cache(const Job* job, const Part* parts, Share share) noexcept nogil:
    """Runs too short to stream are joined in a buffer, which is then streamed whole."""
    cdef char* buffer = <char*>malloc(BUFFERED + 64)
    cdef Py_ssize_t end = share.end_row, nan_input = -1, start
    cdef Job cached = job[0]
    cdef Runs whole
    if not buffer:
        return join_tiles(job, parts, share)
    cached.access = PREFETCHED
    while share.first_row < end and nan_input < 0:
        share.end_row = min(share.first_row + BUFFERED // job.pitch, end)
        start = share.first_row * job.pitch
        whole = Runs(<char*>job.out + start, 0, buffer + (job.out + start - <size_t>buffer) % 64, 0,
                     (share.end_row - share.first_row) * job.pitch, 1)
        cached.out = <size_t>whole.source - start
        nan_input = join(&cached, parts, &share)
        move_runs(&whole, STREAMED)
        share.first_row = share.end_row
    free(buffer)
    return nan_input
