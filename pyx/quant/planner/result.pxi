# Part of prepare.pyx: choosing the result's type and grid.

cdef inline int set_dtype(Recipe recipe, cnp.dtype dtype) except -1:
    recipe.type = type_from_number(dtype.type_num)
    recipe.dtype = dtype.newbyteorder("=") if recipe.type == OTHER else dtype_of(recipe.type)
    return 0


cdef int choose_for_plain(Recipe recipe, Rule rule) except -1:
    """As NumPy, except that floats are quantized to a code type and integers never narrowed."""
    cdef Operands inputs = recipe.inputs
    cdef Py_ssize_t index
    cdef Type first = inputs.items[0].type
    cdef bint all_float = is_float(first), one_type = first != OTHER
    for index in range(inputs.count):
        if inputs.items[index].type != first:
            all_float &= is_float(inputs.items[index].type)
            one_type = False
    if one_type and (recipe.dtype is None or recipe.type == first):
        recipe.type, recipe.dtype = first, dtype_of(first)
        return 0
    if all_float and is_code(recipe.type):
        return choose_grid(recipe, rule)
    if all_float and is_float(recipe.type):
        return 0
    dtypes = [native_dtype(&inputs.items[index]) for index in range(inputs.count)]
    if recipe.dtype is None:
        return set_dtype(recipe, np.result_type(*set(dtypes)))
    for index, dtype in enumerate(dtypes):
        is_exact = dtype.kind in "biu" or is_code(inputs.items[index].type)
        if not np.can_cast(dtype, recipe.dtype, "safe" if is_exact else "same_kind"):
            raise TypeError(f"input {index} is plain {dtype}, which {recipe.dtype} cannot hold; "
                            "if it holds codes, wrap it in a QTensor with its scale")
    if recipe.dtype.kind not in "biufc" and recipe.dtype.isbuiltin != 2:
        raise TypeError(f"dtype is {recipe.dtype}; it must be numeric")
    return 0


cdef int choose_for_quantized(Recipe recipe, object qparams, Rule rule) except -1:
    cdef Operands inputs = recipe.inputs
    cdef Type float_type = FLOAT32
    cdef Py_ssize_t index
    cdef const Operand* item
    for index in range(inputs.count if inputs.quantized < inputs.count else 0):
        item = &inputs.items[index]
        if item.type == FLOAT64:
            float_type = FLOAT64
        elif not item.qparams and not is_float(item.type):
            raise TypeError(f"input {index} is plain {native_dtype(item)}, which has no scale; it "
                            f"must be a QTensor, or an array of {', '.join(FLOATS)}")
    if isinstance(qparams, QParams):
        if recipe.dtype is not None and recipe.type != (<QParams>qparams).type:
            raise ValueError(f"dtype or out is {recipe.dtype}, but the grid is for {qparams.dtype}")
        if (<QParams>qparams).parameters is None:
            return set_grid(recipe, qparams)
        refuse_unmoved_channels(inputs, &recipe.geometry, qparams)
        return set_grid(recipe, fit(qparams, recipe.shape))
    if qparams is not None:
        return choose_by_name(recipe, qparams)
    if recipe.dtype is None and inputs.quantized < inputs.count:
        return set_dtype(recipe, dtype_of(float_type))
    if is_float(recipe.type):
        return 0
    if recipe.dtype is not None and not is_code(recipe.type):
        raise TypeError(f"dtype or out is {recipe.dtype}; quantized inputs join into "
                        f"{', '.join(CODES + FLOATS)}")
    return choose_grid(recipe, rule)


cdef inline int set_grid(Recipe recipe, QParams qparams) except -1:
    recipe.qparams, recipe.type, recipe.dtype = qparams, qparams.type, dtype_of(qparams.type)
    return 0


cdef int choose_by_name(Recipe recipe, object option) except -1:
    if (not isinstance(option, str) or option not in ("keep", "shared")
            or recipe.geometry.kind == CONVERT):
        raise (ValueError if isinstance(option, str) else TypeError)(
            f'qparams is {option!r}; it must be a QParams or, in a join, "keep" or "shared"')
    if recipe.dtype is not None and not is_code(recipe.type):
        raise ValueError(f'qparams="{option}" is not possible: dtype or out is {recipe.dtype}, '
                         "which holds no codes")
    if option == "shared":
        return choose_grid(recipe, None)
    cdef Type type = widest_type(recipe.inputs) if recipe.dtype is None else recipe.type
    reason = why_not_kept(recipe.inputs, type)
    if reason is not None:
        raise ValueError(f'qparams="keep" is not possible: {reason}')
    cdef Py_ssize_t index
    cdef const Grid* own
    for index in range(recipe.inputs.count):
        own = grid_of(&recipe.inputs.items[index])
        if varies(own) and (is_blocked(own)
                            or result_axis(&recipe.geometry, own.axis) != recipe.geometry.axis):
            return keep_blocks(recipe, type)
    return set_grid(recipe, shared_grid(recipe.inputs, &recipe.geometry, type,
                                        recipe.geometry.axis, None))


cdef int choose_grid(Recipe recipe, Rule rule) except -1:
    """The shared grid. With the rule that will convert to it, a collapse is refused."""
    cdef Operands inputs = recipe.inputs
    cdef const Geometry* geometry = &recipe.geometry
    cdef QParams grid = common_grid(inputs, recipe.type)
    if grid is not None:
        return set_grid(recipe, grid)
    cdef Type type = widest_type(inputs) if recipe.dtype is None else recipe.type
    if have_one_block(recipe, type):
        return join_one_block(recipe, type)
    if has_blocks(recipe):
        reason = why_not_kept(inputs, type) or blocks.why_not_lined_up(
            grids_and_shapes(recipe), -1 if geometry.kind == STACK else geometry.axis)
        if reason is None:
            return keep_blocks(recipe, type)
        if rule is not None:
            ways_out = ["keep"] * (why_not_kept(inputs, type) is None) + ["float32", "shared"]
            raise Refusal.because(f"the inputs' blocks cannot be joined as they are: {reason}",
                                  ways_out)
    cdef int axis = channel_axis(inputs, geometry)
    ranges = value_ranges(inputs, geometry, axis, False)
    grid = shared_grid(inputs, geometry, type, axis, ranges)
    if rule is not None:
        refuse_collapse(inputs, geometry, grid, ranges, rule.takes(INT16))
    return set_grid(recipe, grid)
