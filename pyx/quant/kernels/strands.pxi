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
    cdef int i
    for i in range(count):
        strands.sources[i] = <char*>parts[i].source + row * parts[i].pitch
        if not is_ready(job, &parts[i], maps):
            if not convert(job, &parts[i], row * parts[i].run, rows * parts[i].run, <char*>room,
                           staged_access(job)):
                return parts[i].index
            strands.sources[i] = <char*>room
            room += (rows * parts[i].run * job.itemsize + VEC - 1) // VEC
    return -1
