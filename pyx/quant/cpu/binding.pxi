# Part of run.pyx: describing where a recipe's inputs and result lie, as the kernels' Job.

cdef Py_ssize_t cache_size = last_level_cache()
cdef Part sample
cdef object PART_DTYPE = np.asarray(<Part[:1]>&sample).dtype

# The bytes that an array spans.
cdef struct Extent:
    size_t first
    size_t end


@cython.final
@cython.no_gc
cdef class Workspace:
    """A job's descriptors. One is kept between calls, as acquiring its view is slow."""

    cdef bint in_use
    cdef uint8_t events[<int>EVENTS]
    cdef bint spoils_inputs  # whether writing the result changes an input
    cdef Job job
    cdef Part[::1] parts
    cdef Py_ssize_t* strides
    cdef Py_ssize_t strides_used, strides_room, cost
    cdef list copies  # of inputs that overlap the result
    cdef list left_to_numpy  # pairs of index and array

    def __cinit__(self, Py_ssize_t count):
        self.parts = np.empty(count, PART_DTYPE)

    def __dealloc__(self):
        PyMem_Free(self.strides)


cdef inline bint lay_out(Workspace work, Recipe recipe, const Array* out,
                         const int* order) except -1:
    """Describe the result as rows. Returns whether it has any elements."""
    cdef const Geometry* geometry = &recipe.geometry
    cdef Job* job = &work.job
    cdef int added = geometry.kind == CONVERT, position, axis
    job.axis, job.shape[0], job.result_axes[0], job.input_axes[0] = 0, 1, -1, -1
    job.ndim = geometry.ndim + added
    for position in range(added, job.ndim):
        axis = order[position - added] if order else position - added
        job.shape[position] = geometry.shape[axis]
        job.result_axes[position], job.input_axes[position] = axis, input_axis(geometry, axis)
        if axis == geometry.axis:
            job.axis = position
    job.conversions, job.count, job.itemsize = recipe.conversions, 0, itemsize_of(out)
    job.out = <size_t>address_of(out)
    job.rows = product(job.shape, 0, job.axis)
    job.row_length = product(job.shape, job.axis, job.ndim)
    job.pitch, job.strides_at = job.row_length * job.itemsize, IN_ROWS
    cdef Py_ssize_t size = job.rows * job.pitch
    job.access = PLAIN
    if size > PREFETCHED_SIZE:
        job.access = PREFETCHED if 8 * size < STREAMED_EIGHTHS * cache_size else STREAMED
    work.strides_used = work.cost = work.spoils_inputs = 0
    job.events = <uint8_t*>memset(work.events, 0, EVENTS)
    if order:
        job.strides_at = find_rows(work, out, job.result_axes, job.shape[job.axis], &job.pitch)
    job.is_dense = job.strides_at == IN_ROWS and job.pitch == job.row_length * job.itemsize
    return job.rows and job.row_length


cdef Py_ssize_t keep_strides(Workspace work, const Array* array, const int* axes) except -1:
    """Note an array's strides along the job's axes, and return where they are."""
    cdef Py_ssize_t start = work.strides_used, position
    cdef void* grown
    work.strides_used += work.job.ndim
    if work.strides_used > work.strides_room:
        grown = PyMem_Realloc(work.strides, 2 * work.strides_used * sizeof(Py_ssize_t))
        if not grown:
            raise MemoryError()
        work.strides, work.strides_room = <Py_ssize_t*>grown, 2 * work.strides_used
    for position in range(work.job.ndim):
        work.strides[start + position] = 0 if axes[position] < 0 else strides_of(array)[
            axes[position]]
    return start


cdef Py_ssize_t find_rows(Workspace work, const Array* array, const int* axes, Py_ssize_t length,
                          Py_ssize_t* pitch) except -2:
    """IN_ROWS and a pitch, if the array is equally spaced runs; else where its strides are."""
    cdef Py_ssize_t shape[MAX_DIMS]
    cdef Py_ssize_t start = keep_strides(work, array, axes), position
    for position in range(work.job.ndim):
        shape[position] = length if position == work.job.axis else work.job.shape[position]
    if not find_pitch(shape, work.strides + start, work.job.ndim, work.job.axis,
                      itemsize_of(array), pitch):
        return start
    work.strides_used = start
    return IN_ROWS


cdef inline Extent extent_of(const Array* array) noexcept:
    cdef Extent extent = Extent(<size_t>address_of(array), <size_t>address_of(array))
    cdef Py_ssize_t reach
    cdef int axis
    extent.end += itemsize_of(array)
    for axis in range(ndim_of(array)):
        reach = (shape_of(array)[axis] - 1) * strides_of(array)[axis]
        extent.first += min(reach, 0)
        extent.end += max(reach, 0)
    return extent


cdef bint is_its_slot(Workspace work, const Array* array, const Array* out,
                      size_t slot) noexcept:
    cdef int position, axis
    if <size_t>address_of(array) != slot or itemsize_of(array) != itemsize_of(out):
        return False
    for position in range(work.job.ndim):
        axis = work.job.input_axes[position]
        if (axis >= 0 and shape_of(array)[axis] > 1
                and strides_of(array)[axis] != strides_of(out)[work.job.result_axes[position]]):
            return False
    return True


cdef Array* separate(Workspace work, Array* array, const Array* out) except NULL:
    """`array`, or a copy if writing the result could change it."""
    if not np.may_share_memory(<object>array, <object>out, 1000):
        return array
    copy = np.array(<object>array)
    if work.copies is None:
        work.copies = []
    work.copies.append(copy)
    return <Array*>copy


cdef inline int bind(Workspace work, Recipe recipe, Operands inputs, const Array* out,
                     bint in_c_order, bint may_overlap) except -1:
    """Make a part for each input that the kernels move."""
    cdef Job* job = &work.job
    cdef Py_ssize_t inner = product(job.shape, job.axis + 1, job.ndim), rows = job.rows
    cdef Py_ssize_t slot_stride = 0 if recipe.geometry.axis < 0 else strides_of(out)[
        recipe.geometry.axis]
    cdef Py_ssize_t index, length, start = 0, itemsize = job.itemsize
    cdef Extent written = extent_of(out) if may_overlap else Extent(0, 0)
    cdef Part* part = &work.parts[0]
    cdef const Operand* items = inputs.items
    cdef const Conversion* conversions = recipe.conversions
    cdef Array* array
    job.only_copies = True
    for index in range(inputs.count):
        array, length = items[index].array, conversions[index].length
        if length == 0:
            continue
        # Most inputs are contiguous and only copied, so a part starts out as that.
        part.index, part.offset, part.run = index, start * inner, length * inner
        part.source, part.slot = <size_t>address_of(array), start * slot_stride
        part.pitch, part.strides_at, part.swapped = part.run * itemsize, IN_ROWS, False
        start += length
        if (conversions[index].method == COPY and in_c_order and is_c_ordered(array)
                and not is_swapped(array)
                and not meets(Extent(part.source, part.source + rows * part.pitch), written)):
            part += 1
        else:
            part += bind_unusual(work, part, array, out, written, in_c_order)
    job.count, job.strides = part - &work.parts[0], work.strides
    work.cost += job.row_length * itemsize + min(job.row_length, job.count * RUN_COST)
    work.cost *= rows
    job.has_strides = work.strides_used > 0
    return 0


cdef inline bint meets(Extent a, Extent b) noexcept:
    return a.first < b.end and b.first < a.end


cdef int bind_unusual(Workspace work, Part* part, Array* array, const Array* out, Extent written,
                      bint in_c_order) except -1:
    """Correct the part of an input that is more than a plain copy. Returns 0 if it needs none."""
    cdef const Conversion* c = &work.job.conversions[part.index]
    cdef bint overlaps = written.end and meets(extent_of(array), written)
    cdef bint is_in_slot = overlaps and is_its_slot(work, array, out, work.job.out + part.slot)
    cdef bint converts_in_slot = is_in_slot and c.method in (TABLE, DIRECT)
    work.job.only_copies = False
    if is_in_slot and c.method == COPY and not is_swapped(array):
        return leave_out(work, part)
    work.spoils_inputs |= overlaps
    work.job.is_dense &= not converts_in_slot
    if overlaps and not converts_in_slot:
        array = separate(work, array, out)
    if c.method == NUMPY:
        work.left_to_numpy = work.left_to_numpy or []
        work.left_to_numpy.append((part.index, <object>array))
        return leave_out(work, part)
    part.source, part.swapped = <size_t>address_of(array), is_swapped(array)
    part.pitch = part.run * itemsize_of(array)
    if part.swapped or converts_in_slot:  # strides make the kernels gather it first
        part.strides_at = keep_strides(work, array, work.job.input_axes)
    elif not (in_c_order and is_c_ordered(array)):
        part.strides_at = find_rows(work, array, work.job.input_axes, c.length, &part.pitch)
    work.cost += extra_cost(&work.job, part, c)
    return 1


cdef inline int leave_out(Workspace work, const Part* part) noexcept:
    work.job.is_dense = False
    work.cost -= part.pitch
    return 0


cdef inline Py_ssize_t extra_cost(const Job* job, const Part* part, const Conversion* c) noexcept:
    """What a part's run costs beyond a plain copy."""
    cdef Py_ssize_t cost = job.itemsize
    if c.method == TABLE:
        cost = kernels.lookup_cost if c.table.mapping == THROUGH_TABLE else LINE_COST
    elif c.method == DIRECT:
        cost = max(DIRECT_COST, job.itemsize)
    if part.strides_at != IN_ROWS or job.strides_at != IN_ROWS:
        cost += STRIDED_COST
    return (cost - job.itemsize) * part.run
