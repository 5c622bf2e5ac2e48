# Converting consecutive elements of one input, wherever they lie.

cdef bint convert_directly(const Job* job, const Part* part, const char* source,
                           Py_ssize_t start, Py_ssize_t count, char* target,
                           Access access) noexcept nogil:
    cdef const Conversion* c = &job.conversions[part.index]
    cdef Spread decoding, encoding
    cdef char padded_source[8 * VEC]
    cdef char padded_target[8 * VEC]
    cdef int source_size = size_of(c.source_type), target_size = size_of(c.target_type), piece
    cdef Py_ssize_t done = 0, at
    cdef Py_ssize_t most = LONG_CHUNK if FLOAT32 in (c.source_type, c.target_type) else CHUNK
    cdef bint is_number = True
    start_spread(&decoding, &c.source)
    start_spread(&encoding, &c.target)
    if varies(&c.source):
        lay_blocks(&decoding, job, job.input_axes, 0, c.length, count)
    if varies(&c.target):
        lay_blocks(&encoding, job, job.result_axes, c.start, c.length, count)
    while done < count:
        piece = min(count - done, most, longest_chunk(&decoding, start + done),
                    longest_chunk(&encoding, start + done))
        at = done
        if piece >= VEC:
            piece -= piece % VEC
        elif count >= VEC:  # one whole vector, reaching forwards or back
            at, piece = min(done, count - VEC), VEC
        if varies(&c.source):
            move_spread(&decoding, start + at, piece)
        if varies(&c.target):
            move_spread(&encoding, start + at, piece)
        if piece < VEC:
            memset(padded_source, 0, sizeof(padded_source))
            memcpy(padded_source, source + at * source_size, piece * source_size)
            is_number &= convert_chunk(c, padded_source, &decoding, &encoding, piece, padded_target,
                                       PLAIN, job)
            memcpy(target + at * target_size, padded_target, piece * target_size)
        else:
            is_number &= convert_chunk(c, source + at * source_size, &decoding, &encoding, piece,
                                       target + at * target_size, access, job)
        done = at + piece
    return is_number


cdef inline Access staged_access(const Job* job) noexcept nogil:
    """For converting into scratch memory, which must stay in the cache."""
    return PLAIN if job.access == STREAMED else job.access


cdef inline int source_itemsize(const Job* job, const Conversion* c) noexcept nogil:
    return job.itemsize if c.method == COPY else size_of(c.source_type)


cdef inline bint convert_run(const Job* job, const Part* part, const char* source,
                             Py_ssize_t start, Py_ssize_t count, char* target,
                             Access access) noexcept nogil:
    cdef const Conversion* c = &job.conversions[part.index]
    cdef Runs run = Runs(target, 0, source, 0, count, 1)
    if c.method == DIRECT:
        return (convert_usually(c, source, count, target, access)
                or convert_directly(job, part, source, start, count, target, access))
    if c.method == TABLE:
        map_runs(job, &run, c, access)
    else:
        memcpy(target, source, count * job.itemsize)
    return True


cdef bint convert(const Job* job, const Part* part, Py_ssize_t start, Py_ssize_t count,
                  char* target, Access access) noexcept nogil:
    """Write `count` elements of an input, from `start` on, to `target` in the result's type."""
    cdef const Conversion* c = &job.conversions[part.index]
    cdef Py_ssize_t size = source_itemsize(job, c), piece, offset
    cdef vbyte gathered[STAGED_VECTORS]
    cdef Walk walk
    cdef bint is_number = True
    # An input that is converted in its own slot has strides, so it is read before it is written.
    if part.strides_at == IN_ROWS and (job.rows == 1 or part.pitch == part.run * size):
        return convert_run(job, part, <char*>part.source + start * size, start, count, target,
                           access)
    if part.strides_at == IN_ROWS and start % part.run + count <= part.run:
        offset = start // part.run * part.pitch + start % part.run * size
        return convert_run(job, part, <char*>part.source + offset, start, count, target, access)
    note(job, GATHER)
    plan_walk(&walk, job, part, size, Side(part.pitch, part.strides_at), dense_side(part, size))
    if c.method == COPY and not part.swapped:
        transfer(&walk, start * size, count * size, part.source, <size_t>target - start * size,
                 PLAIN)
        return True
    while count:
        piece = min(count, STAGED // size)
        transfer(&walk, start * size, piece * size, part.source, <size_t>gathered - start * size,
                 staged_access(job))
        if part.swapped:
            swap_bytes(<char*>gathered, piece * size, size)
        is_number &= convert_run(job, part, <char*>gathered, start, piece, target, access)
        start, count, target = start + piece, count - piece, target + piece * job.itemsize
    return is_number
