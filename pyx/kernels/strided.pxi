# Gathering from and scattering to arrays with any strides.

# An array as contiguous units of bytes along `ndim` axes, the fastest first.
cdef struct View:
    char* data
    Py_ssize_t unit
    int ndim
    Py_ssize_t shape[MAX_DIMS]
    Py_ssize_t strides[MAX_DIMS]


cdef inline void add_axis(View* view, Py_ssize_t length, Py_ssize_t stride) noexcept nogil:
    """Add the next slower axis, merged into the last where their strides allow."""
    cdef int last = view.ndim - 1
    if length == 1:
        return
    if last < 0 and stride == view.unit:
        view.unit *= length
    elif last >= 0 and stride == view.shape[last] * view.strides[last]:
        view.shape[last] *= length
    else:
        view.shape[last + 1], view.strides[last + 1] = length, stride
        view.ndim += 1


cdef inline void view_part(View* view, const Job* job, const Part* part, size_t address,
                           Py_ssize_t itemsize, Py_ssize_t pitch,
                           Py_ssize_t strides_at) noexcept nogil:
    cdef int axis
    view.data, view.unit, view.ndim = <char*>address, itemsize, 0
    if strides_at == IN_ROWS:
        view.unit *= part.run
        add_axis(view, job.rows, pitch)
        return
    for axis in reversed(range(job.ndim)):
        add_axis(view, job.conversions[part.index].length if axis == job.axis else job.shape[axis],
                 job.strides[strides_at + axis])


cdef inline char* locate(const View* view, Py_ssize_t unit, Py_ssize_t* position) noexcept nogil:
    """The address of the `unit`th unit. Its index along each axis goes to `position`."""
    cdef char* address = view.data
    cdef int axis
    for axis in range(view.ndim):
        if unit < view.shape[axis]:
            position[axis], unit = unit, 0
        else:
            position[axis], unit = unit % view.shape[axis], unit // view.shape[axis]
        address += position[axis] * view.strides[axis]
    return address


cdef inline char* contiguous(const View* view, Py_ssize_t start, Py_ssize_t size) noexcept nogil:
    """The address of `size` bytes from `start`, or NULL if they lie apart."""
    cdef Py_ssize_t position[MAX_DIMS]
    if view.ndim == 0:
        return view.data + start
    if size > view.unit or start % view.unit + size > view.unit:
        return NULL
    return locate(view, start // view.unit, position) + start % view.unit


cdef void transfer(const View* view, Py_ssize_t start, Py_ssize_t size, char* buffer,
                   bint gathers) noexcept nogil:
    """Copy `size` bytes, from the view's byte `start` on, into `buffer` or out of it."""
    cdef Py_ssize_t position[MAX_DIMS]
    cdef Py_ssize_t unit = view.unit, first = start // unit, within = start % unit, piece
    if within:
        piece = min(unit - within, size)
        exchange(locate(view, first, position) + within, 0, buffer, 0, piece, 1, gathers)
        first, buffer, size = first + 1, buffer + piece, size - piece
    cdef Py_ssize_t end = first + size // unit
    while first < end:
        piece = transfer_lines(view, locate(view, first, position), position, end - first,
                               buffer, gathers)
        first, buffer = first + piece, buffer + piece * unit
    if size % unit:
        exchange(locate(view, end, position), 0, buffer, 0, size % unit, 1, gathers)


cdef inline Py_ssize_t transfer_lines(const View* view, char* address, const Py_ssize_t* position,
                                      Py_ssize_t most, char* buffer, bint gathers) noexcept nogil:
    """Transfer as many units as the two fastest axes hold, up to `most`, and say how many."""
    if view.ndim == 0:
        exchange(address, 0, buffer, 0, view.unit, 1, gathers)
        return 1
    cdef Py_ssize_t unit = view.unit, length = view.shape[0], stride = view.strides[0], lines, i
    if view.ndim == 1 or position[0] or most < length:
        length = min(length - position[0], most)
        exchange(address, stride, buffer, unit, unit, length, gathers)
        return length
    lines = min(most // length, view.shape[1] - position[1])
    if lines > length:  # the longer loop goes inside
        for i in range(length):
            exchange(address + i * stride, view.strides[1], buffer + i * unit, length * unit,
                     unit, lines, gathers)
    else:
        for i in range(lines):
            exchange(address + i * view.strides[1], stride, buffer + i * length * unit, unit,
                     unit, length, gathers)
    return lines * length


cdef void swap_bytes(char* data, Py_ssize_t size, int itemsize) noexcept nogil:
    cdef Py_ssize_t item, i
    cdef char* element
    for item in range(size // itemsize):
        element = data + item * itemsize
        for i in range(itemsize // 2):
            element[i], element[itemsize - 1 - i] = element[itemsize - 1 - i], element[i]
