# The inputs of the weave and the zip: each a dense stretch, in the result's type.

cdef enum:
    MAX_STRANDS = ZIPPED_WIDTH
    STRAND_VECTORS = WOVEN_TILE // VEC + MAX_STRANDS + 2  # with room for loads to overreach

cdef struct Strands:
    const char* sources[MAX_STRANDS]
    vbyte stage[STRAND_VECTORS]


cdef inline bint is_flat(const Job* job, const Part* part, Method method) noexcept nogil:
    return (job.conversions[part.index].method == method and part.strides_at == IN_ROWS
            and part.pitch == part.run * job.itemsize)


cdef inline bint is_ready(const Job* job, const Part* part, bint maps) noexcept nogil:
    """Whether an input can be loaded as it is, by a loop that `maps` through tables or not."""
    return is_flat(job, part, COPY) or maps and is_flat(job, part, TABLE)


cdef Py_ssize_t lay_strands(Strands* strands, const Job* job, const Part* parts, int count,
                            Py_ssize_t row, Py_ssize_t rows, bint maps) noexcept nogil:
    """Point at `rows` rows of each input, after staging those that are not ready."""
    cdef vbyte* room = &strands.stage[1]
    cdef const Part* part
    cdef Runs run
    cdef int i
    for i in range(count):
        part = &parts[i]
        run = Runs(<char*>room, 0, <char*>part.source + row * part.pitch, 0,
                   rows * part.run * job.itemsize, 1)
        if is_ready(job, part, maps):
            strands.sources[i] = run.source
            continue
        if is_flat(job, part, TABLE):
            map_runs(job, &run, &job.conversions[part.index], staged_access(job))
        elif not convert(job, part, row * part.run, rows * part.run, run.target,
                         staged_access(job)):
            return part.index
        strands.sources[i] = run.target
        room += (run.width + VEC - 1) // VEC
    return -1
