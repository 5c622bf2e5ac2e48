# Which of a grid's parameters an element or a run uses. Every grid is a set of blocks: a
# per-tensor one has one, and a per-axis one has a slice for each channel.

cdef enum:
    MAX_DIMS = 65  # NumPy's 64, and the axis that a conversion is joined along

# How one axis is divided.
cdef struct Cut:
    Py_ssize_t block  # positions that share parameters
    Py_ssize_t stride  # from one block's parameters to the next's; 0 if the axis is whole

cdef struct Grid:
    # Of a grid that varies: the largest magnitudes, and the first zero point.
    float scale
    float offset
    float zero
    int axis  # of a per-axis grid, else -1
    Py_ssize_t channels  # sets of parameters
    const float* scales  # NULL for a per-tensor grid
    const float* zeros  # NULL where all are `zero`
    const float* offsets  # NULL where all are `offset`
    const Cut* cuts  # one for each axis of a blocked grid, else NULL
    bint has_zero_scale

# Neighbouring axes that are cut as one. `phase` positions of the first block lie before the start.
cdef struct Level:
    Py_ssize_t length
    Py_ssize_t block
    Py_ssize_t stride
    Py_ssize_t phase

# A grid's blocks over consecutive elements, the fastest level first. That one makes a line.
cdef struct Blocks:
    Py_ssize_t first_channel
    int depth
    Level levels[MAX_DIMS]

cdef struct Place:
    Py_ssize_t channel
    Py_ssize_t in_block  # elements from this one on that share the channel
    Py_ssize_t in_line
    Py_ssize_t in_repeats  # and that lie in lines with this one's channels


cdef inline bint varies(const Grid* grid) noexcept nogil:
    return grid.scales != NULL


cdef inline bint is_blocked(const Grid* grid) noexcept nogil:
    return grid.cuts != NULL


cdef inline float scale_at(const Grid* grid, Py_ssize_t channel) noexcept nogil:
    return grid.scales[channel] if grid.scales else grid.scale


cdef inline float zero_at(const Grid* grid, Py_ssize_t channel) noexcept nogil:
    return grid.zeros[channel] if grid.zeros else grid.zero


cdef inline float offset_at(const Grid* grid, Py_ssize_t channel) noexcept nogil:
    return grid.offsets[channel] if grid.offsets else grid.offset


cdef inline void start_blocks(Blocks* blocks) noexcept nogil:
    blocks.first_channel, blocks.depth, blocks.levels[0] = 0, 1, Level(1, 1, 0, 0)


cdef inline void add_level(Blocks* blocks, const Grid* grid, int axis, Py_ssize_t origin,
                           Py_ssize_t length) noexcept nogil:
    """Add the next slower axis: `length` positions from `origin` on the grid's `axis`, or -1."""
    cdef Level* last = &blocks.levels[blocks.depth - 1]
    cdef Level level = Level(length, length, 0, 0)
    cdef Cut cut = Cut(1, axis == grid.axis >= 0)
    if grid.cuts and axis >= 0:
        cut = grid.cuts[axis]
    if cut.stride:
        blocks.first_channel += origin // cut.block * cut.stride
        if origin % cut.block + length > cut.block:
            level = Level(length, cut.block, cut.stride, origin % cut.block)
    if last.stride == 0:  # a whole level only makes the next one's blocks longer
        last[0] = Level(last.length * length, last.length * level.block, level.stride,
                        last.length * level.phase)
    elif (level.block == 1 and last.phase == 0
          and level.stride * last.block == last.stride * last.length):
        last.length *= length
    elif length > 1:
        blocks.levels[blocks.depth] = level
        blocks.depth += 1


cdef inline bint repeats_one_line(const Blocks* blocks) noexcept nogil:
    return blocks.depth == 1 or blocks.levels[1].stride == 0


cdef inline bint changes_each_element(const Blocks* blocks) noexcept nogil:
    return blocks.levels[0].block == 1 == blocks.levels[0].stride


cdef inline Place locate(const Blocks* blocks, Py_ssize_t element) noexcept nogil:
    cdef const Level* level = &blocks.levels[0]
    cdef Py_ssize_t at = element % level.length, rest = element // level.length, left
    cdef Place place
    cdef int depth
    place.channel = blocks.first_channel + (at + level.phase) // level.block * level.stride
    place.in_line = place.in_repeats = level.length - at
    place.in_block = min(level.block - (at + level.phase) % level.block, place.in_line)
    for depth in range(1, blocks.depth):
        level = &blocks.levels[depth]
        at, rest = rest % level.length, rest // level.length
        place.channel += (at + level.phase) // level.block * level.stride
        if depth == 1:
            left = min(level.block - (at + level.phase) % level.block, level.length - at)
            place.in_repeats += (left - 1) * blocks.levels[0].length
    return place


cdef inline Place next_block(const Blocks* blocks, Place place, Py_ssize_t element) noexcept nogil:
    """The place of `element`, which is the first after the block at `place`."""
    cdef Py_ssize_t in_line = place.in_line - place.in_block
    if in_line == 0:
        return locate(blocks, element)
    return Place(place.channel + blocks.levels[0].stride, min(blocks.levels[0].block, in_line),
                 in_line, place.in_repeats - place.in_block)
