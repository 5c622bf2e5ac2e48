# A chunk's scales and zero points: one of each, or one for each element.

cdef struct Spread:
    bint varies
    float scale
    float zero
    Py_ssize_t period  # unless 0, the arrays hold a chunk that starts anywhere in one of these
    Py_ssize_t first  # the chunk's place in the arrays
    float scales[2 * CHUNK + LANES]
    float zeros[2 * CHUNK + LANES]


cdef inline void start_spread(Spread* spread, const Grid* grid, Py_ssize_t repeat,
                              Py_ssize_t count) noexcept nogil:
    """Prepare for `count` elements. Channels that recur within a chunk are spread only once."""
    spread.period = spread.first = spread.varies = 0
    spread.scale, spread.zero = grid.scale, grid.zero
    if varies(grid) and count > 2 * CHUNK and grid.channels * repeat <= CHUNK:
        spread.period = grid.channels * repeat
        repeat_values(grid.scales, grid, repeat, Place(0, 0), CHUNK + spread.period, spread.scales)
        repeat_values(grid.zeros, grid, repeat, Place(0, 0), CHUNK + spread.period, spread.zeros)


cdef inline void move_spread(Spread* spread, const Grid* grid, Py_ssize_t repeat, Py_ssize_t start,
                             int count) noexcept nogil:
    if not varies(grid):
        return
    cdef Place place = locate(grid, repeat, start)
    spread.varies = place.used + count > repeat
    spread.scale, spread.zero = grid.scales[place.channel], grid.zeros[place.channel]
    if spread.period:
        spread.first = start % spread.period
    elif spread.varies:
        count += -count & (VEC - 1)
        repeat_values(grid.scales, grid, repeat, place, count, spread.scales)
        repeat_values(grid.zeros, grid, repeat, place, count, spread.zeros)


cdef void repeat_values(const float* values, const Grid* grid, Py_ssize_t repeat, Place place,
                        Py_ssize_t count, float* out) noexcept nogil:
    """Write the values of `count` elements, from the one at `place` on."""
    cdef Py_ssize_t at = 0, end, period = min(grid.channels * repeat, count)
    while at < period:
        if repeat == 1:
            end = min(at + grid.channels - place.channel, period)
            memcpy(out + at, values + place.channel, (end - at) * sizeof(float))
            place.channel = 0
        else:
            end = min(at + repeat - place.used, period)
            while at < end:
                f_store(out + at, f_splat(values[place.channel]))
                at += LANES
            place = next_channel(grid, place)
        at = end
    while at < count:
        memcpy(out + at, out, min(at, count - at) * sizeof(float))
        at *= 2


cdef inline Py_ssize_t left_in_channel(const Grid* grid, Py_ssize_t repeat,
                                       Py_ssize_t start) noexcept nogil:
    return repeat - start % repeat if varies(grid) and repeat >= LONG_CHANNEL else CHUNK
