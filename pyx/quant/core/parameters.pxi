# Part of grid.pyx: checking the parameters that a caller gives.

cdef inline bint is_number(object value) noexcept:
    return (isinstance(value, float) or type(value) is int
            or isinstance(value, (np.float32, np.int32)))


cpdef object as_numbers(object value, str name):
    if hasattr(value, "detach"):  # NumPy cannot read PyTorch's parameters or its bfloat16
        value = value.detach().double() if value.is_floating_point() else value
    numbers = np.asarray(value)
    if numbers.dtype.kind == "b" or not np.can_cast(numbers.dtype, np.float64, "same_kind"):
        raise TypeError(f"{name} is {value!r}; it must be a real number")
    return numbers


cdef tuple arranged(object scale, object zero_point, object offset, object axis, object block):
    """The three parameters as arrays that broadcast together, and the axis or block they lie on."""
    given = [as_numbers(scale, "scale"), as_numbers(zero_point, "zero_point"),
             as_numbers(offset, "offset")]
    shapes = [array.shape for array in given]
    if axis is not None:
        if block is not None:
            raise ValueError("axis and block are both given; a grid has one or the other")
        if [len(shape) for shape in set(shapes) - {()}] != [1]:
            raise misfit(shapes, "with an axis they must be vectors of one length, or scalars")
        return given, operator.index(axis), None
    if block is None and all([array.size == 1 for array in given]):
        return given, None, None
    try:
        shape = np.broadcast_shapes(*shapes)
    except ValueError:
        raise misfit(shapes, "they must broadcast together") from None
    if block is not None:
        block = checked_block(block, len(shapes[0]))
        if shape != shapes[0]:
            raise misfit(shapes, "with a block the others must broadcast to scale")
        if any([size is None and count != 1 for size, count in zip(block, shape)]):
            raise misfit(shapes, f"the block {block} needs a length of 1 wherever it has None")
        return given, None, block or None
    if len(shape) == 1 or any([0 < array.ndim < len(shape) and array.size > 1 for array in given]):
        raise misfit(shapes, "each needs one value, the data's rank, or an axis to lie along")
    block = tuple([None if count == 1 else 1 for count in shape])
    if block.count(1) > 1:
        return given, None, block
    return [array.reshape(-1) for array in given], block.index(1), None


cdef object misfit(list shapes, str needed):
    return ValueError(f"scale has shape {shapes[0]}, zero_point {shapes[1]} and offset "
                      f"{shapes[2]}; {needed}")


cpdef tuple checked_block(object block, int ndim):
    if not np.iterable(block):
        raise TypeError(f"block is {block!r}; it must be a tuple, such as (1, 128)")
    sizes = tuple([size if size is None else operator.index(size) for size in block])
    if len(sizes) != ndim or any([size is not None and size < 1 for size in sizes]):
        raise ValueError(f"block is {sizes}; it needs a positive length or None for each of the "
                         f"{ndim} axes that the data and the scales have")
    return sizes


cdef cnp.ndarray checked(list given, Type type):
    """The parameters of a grid that varies, as one float32 array."""
    shape = np.broadcast(*given).shape
    cdef cnp.ndarray parameters = np.empty((3, *shape), np.float32)
    cdef float* out = <float*>cnp.PyArray_DATA(parameters)
    cdef Py_ssize_t count = cnp.PyArray_SIZE(parameters) // 3, channel, step
    cdef cnp.ndarray exact
    cdef const double* values
    cdef int kind
    for kind in range(3):
        array = given[kind]
        step = array.size != 1
        exact = (np.broadcast_to(array, shape) if step and array.shape != shape
                 else array).astype(np.float64, "C")
        values = <double*>cnp.PyArray_DATA(exact)
        for channel in range(count):  # adding 0 leaves no -0, so equal grids have equal bytes
            out[kind * count + channel] = <float>0 + (
                <float>checked_zero(values[channel * step], type) if kind == 1
                else checked_finite(values[channel * step], "offset" if kind else "scale"))
    return parameters


cdef inline float checked_finite(double value, str name) except? -1:
    if not isfinite(<float>value):
        raise ValueError(f"{name} is {value}; as a float32 it must be finite")
    return <float>value


cdef inline int checked_zero(double zero, Type type) except? -1:
    if zero == 0:
        return 0
    if is_float_code(type) or not (
            lowest_code(type) <= zero <= highest_code(type) and zero == rint(zero)):
        needed = "0" if is_float_code(type) else (
            f"a whole number from {lowest_code(type)} to {highest_code(type)}")
        raise ValueError(f"zero_point is {repr(zero).removesuffix('.0')}; for {dtype_of(type)} it "
                         f"must be {needed}")
    return <int>zero
