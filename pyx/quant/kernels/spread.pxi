# A chunk's scales, zero points and offsets: one of each, or one for each element.

cdef enum:
    SCALES = 0
    ZEROS = 1
    OFFSETS = 2
    GRANULE = 16  # elements, a multiple of LANES

# One parameter of a chunk's elements. A mask of 0 gives them all the first vector.
cdef struct Column:
    const float* values
    Py_ssize_t mask

cdef struct Spread:
    const Grid* grid
    bint varies  # within the chunk
    Py_ssize_t period  # unless 0, `many` holds a chunk that starts anywhere in one of these
    # Unless 0, a column has one value for each block of 2^shift elements, and no granule spans two.
    int shift
    Py_ssize_t phase  # elements of the first block that lie before the chunk
    Column columns[3]
    float one[3][LANES]
    Blocks blocks
    float many[3][2 * CHUNK + LANES]


cdef inline vfloat load_column(Column column, Py_ssize_t at, int shift,
                               Py_ssize_t phase) noexcept nogil:
    if shift:
        return f_splat(column.values[at + phase >> shift & column.mask])
    return f_load(column.values + (at & column.mask))


cdef inline const float* parameters(const Grid* grid, int kind) noexcept nogil:
    return grid.scales if kind == SCALES else grid.zeros if kind == ZEROS else grid.offsets


cdef inline void set_one(Spread* spread, int kind, float value) noexcept nogil:
    f_store(spread.one[kind], f_splat(value))
    spread.columns[kind] = Column(&spread.one[kind][0], 0)


cdef inline void start_spread(Spread* spread, const Grid* grid) noexcept nogil:
    spread.grid, spread.period, spread.varies, spread.shift, spread.phase = grid, 0, False, 0, 0
    set_one(spread, SCALES, grid.scale)
    set_one(spread, ZEROS, grid.zero)
    set_one(spread, OFFSETS, grid.offset)


cdef void lay_blocks(Spread* spread, const Job* job, const int* axes, Py_ssize_t origin,
                     Py_ssize_t length, Py_ssize_t count) noexcept nogil:
    """Prepare a grid that varies for `count` elements. A line that recurs is spread only once."""
    cdef Blocks* blocks = &spread.blocks
    cdef int position, kind
    start_blocks(blocks)
    for position in reversed(range(job.ndim)):
        add_level(blocks, spread.grid, axes[position], origin if position == job.axis else 0,
                  length if position == job.axis else job.shape[position])
    if count > 2 * CHUNK and repeats_one_line(blocks) and blocks.levels[0].length <= CHUNK:
        spread.period = blocks.levels[0].length
        for kind in range(3):
            if parameters(spread.grid, kind):
                fill_lines(parameters(spread.grid, kind), blocks, 0, locate(blocks, 0),
                           CHUNK + spread.period, spread.many[kind])


cdef inline Py_ssize_t longest_chunk(const Spread* spread, Py_ssize_t start) noexcept nogil:
    if not varies(spread.grid):
        return LONG_CHUNK
    if spread.blocks.levels[0].block >= LONG_CHANNEL:
        return min(locate(&spread.blocks, start).in_block, LONG_CHUNK)
    return CHUNK


cdef void move_spread(Spread* spread, Py_ssize_t start, int count) noexcept nogil:
    """Point the columns of a grid that varies at the chunk from `start` on."""
    cdef Place place = locate(&spread.blocks, start)
    cdef const float* values
    cdef int kind
    cdef Level line = spread.blocks.levels[0]
    spread.varies = count > place.in_block
    spread.shift, spread.phase = 0, line.block - place.in_block
    if (spread.varies and line.stride == 1 and line.block & line.block - 1 == 0
            and place.in_block % GRANULE == 0 and max(count, VEC) <= place.in_line):
        while 1 << spread.shift < line.block:
            spread.shift += 1
    for kind in range(3):
        values = parameters(spread.grid, kind)
        if not values:
            continue
        if not spread.varies:
            set_one(spread, kind, values[place.channel])
        elif spread.shift:
            spread.columns[kind] = Column(values + place.channel, -1)
        elif spread.period:
            spread.columns[kind] = Column(&spread.many[kind][start % spread.period], -1)
        else:
            fill_lines(values, &spread.blocks, start, place, max(count, VEC), spread.many[kind])
            spread.columns[kind] = Column(&spread.many[kind][0], -1)


cdef void fill_lines(const float* values, const Blocks* blocks, Py_ssize_t start, Place place,
                     Py_ssize_t count, float* out) noexcept nogil:
    """Write the values of `count` elements from `start` on. Past the last they start again."""
    cdef Py_ssize_t length = blocks.levels[0].length, at = 0, first, end, some
    while at < count:
        if at:
            place = locate(blocks, start + at)
        first, end = at, count if repeats_one_line(blocks) else min(at + place.in_repeats, count)
        some = min(place.in_line, end - at)
        fill_line(values, &blocks.levels[0], place, some, out + at)
        at += some
        some = min(length - some, end - at)
        if some:  # the start of the next line completes one, which is then repeated
            fill_line(values, &blocks.levels[0], locate(blocks, start + at), some, out + at)
            at += some
        while at < end:
            some = min(at - first, end - at)
            memcpy(out + at, out + first, some * sizeof(float))
            at += some


cdef inline void fill_line(const float* values, const Level* level, Place place, Py_ssize_t count,
                           float* out) noexcept nogil:
    cdef Py_ssize_t at = 0, end = min(place.in_block, count)
    cdef Py_ssize_t block = level.block, stride = level.stride
    cdef vfloat value
    values += place.channel
    if block == 1 == stride:
        memcpy(out, values, count * sizeof(float))
        return
    while at < count:
        value = f_splat(values[0])
        while at < end:
            f_store(out + at, value)
            at += LANES
        at, end, values = end, min(end + block, count), values + stride
