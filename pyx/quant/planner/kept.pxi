# Part of prepare.pyx: a result whose blocks are joined from the inputs' own.

cdef dict grids_and_shapes(Recipe recipe):
    """By index, those of the inputs that take up room in the result, or else of the first."""
    cdef const Operand* items = recipe.inputs.items
    cdef Py_ssize_t index
    indices = [index for index in range(recipe.inputs.count)
               if length_along(&recipe.geometry, &items[index])]
    return {index: (<object>items[index].qparams, (<object>items[index].array).shape)
            for index in indices or [0]}


cdef bint have_one_block(Recipe recipe, Type type) except -1:
    """Whether all inputs have that type and one block shape, which tiles the result too."""
    cdef const Geometry* geometry = &recipe.geometry
    cdef const Operand* items = recipe.inputs.items
    cdef Py_ssize_t index, count = recipe.inputs.count
    if recipe.inputs.quantized < count or geometry.kind == CONVERT:
        return False
    block = (<QParams>items[0].qparams).block
    if block is None or geometry.kind == CONCAT and block[geometry.axis] is None:
        return False
    cdef Py_ssize_t size = block[geometry.axis] if geometry.kind == CONCAT else 1
    for index in range(count):
        if (items[index].type != type or (<QParams>items[index].qparams).block != block
                or index < count - 1 and length_along(geometry, &items[index]) % size):
            return False
    return True


cdef int join_one_block(Recipe recipe, Type type) except -1:
    cdef Operands inputs = recipe.inputs
    cdef int axis = recipe.geometry.axis
    cdef Py_ssize_t index
    block = (<QParams>inputs.items[0].qparams).block
    parts = [(<QParams>inputs.items[index].qparams).parameters for index in range(inputs.count)]
    if recipe.geometry.kind == STACK:
        block = (*block[:axis], 1, *block[axis:])
    joined = (np.stack if recipe.geometry.kind == STACK else np.concatenate)(parts, axis + 1)
    recipe.keeps_blocks = True
    return set_grid(recipe, varying(np.ascontiguousarray(joined), type, -1, block))


cdef int keep_blocks(Recipe recipe, Type type) except -1:
    cdef Py_ssize_t index
    if have_one_block(recipe, type):
        return join_one_block(recipe, type)
    inputs = [(*pair, code_shift(recipe.inputs.items[index].type, type))
              for index, pair in grids_and_shapes(recipe).items()]
    recipe.keeps_blocks = True
    return set_grid(recipe, blocks.joined(inputs, recipe.geometry.axis,
                                          recipe.geometry.kind == STACK, dtype_of(type)))


cdef bint has_blocks(Recipe recipe) noexcept:
    cdef Py_ssize_t index
    cdef const Operand* item
    for index in range(recipe.inputs.count):
        item = &recipe.inputs.items[index]
        if (item.qparams != NULL and is_blocked(grid_of(item))
                and length_along(&recipe.geometry, item) > 0):
            return True
    return False
