# Which of a grid's parameters an element or a run uses.

cdef struct Grid:
    float scale  # of a per-axis grid, the largest
    float zero
    int axis  # -1 for a per-tensor grid, which leaves the rest unset
    Py_ssize_t channels
    const float* scales
    const float* zeros

# Where an element lies among the channels, when `repeat` consecutive elements share one.
cdef struct Place:
    Py_ssize_t channel
    Py_ssize_t used  # elements of the channel that come before it


cdef inline bint varies(const Grid* grid) noexcept nogil:
    return grid.axis >= 0


cdef inline Py_ssize_t channels_of(const Grid* grid) noexcept nogil:
    return grid.channels if varies(grid) else 1


cdef inline float scale_at(const Grid* grid, Py_ssize_t channel) noexcept nogil:
    return grid.scales[channel] if varies(grid) else grid.scale


cdef inline float zero_at(const Grid* grid, Py_ssize_t channel) noexcept nogil:
    return grid.zeros[channel] if varies(grid) else grid.zero


cdef inline Place locate(const Grid* grid, Py_ssize_t repeat, Py_ssize_t element) noexcept nogil:
    return Place(element // repeat % grid.channels, element % repeat)


cdef inline Place next_channel(const Grid* grid, Place place) noexcept nogil:
    return Place(place.channel + 1 if place.channel + 1 < grid.channels else 0, 0)
