# Part of prepare.pyx: how each input gets onto the result's type and grid.

cdef Grid UNIT = Grid(1, 0, 0, -1, 1, NULL, NULL, NULL, NULL, False)


cdef int plan_conversions(Recipe recipe, Rule rule) except -1:
    cdef Operands inputs = recipe.inputs
    cdef Py_ssize_t index, offset = 0
    cdef const Operand* item
    cdef Conversion* c
    for index in range(inputs.count):
        item, c = &inputs.items[index], &recipe.conversions[index]
        c.method, c.length = COPY, length_along(&recipe.geometry, item)
        if (item.type != recipe.type or item.type == OTHER
                or item.qparams and not is_same_tensor_grid(grid_of(item), &recipe.qparams.grid)):
            plan_conversion(recipe, rule, index, offset)
        offset += c.length
    return 0


cdef inline bint is_same_tensor_grid(const Grid* a, const Grid* b) noexcept:
    return (not (varies(a) or varies(b)) and a.scale == b.scale and a.zero == b.zero
            and a.offset == b.offset)


cdef int plan_conversion(Recipe recipe, Rule rule, Py_ssize_t index, Py_ssize_t offset) except -1:
    """Plan an input that may need more than a copy. It starts at `offset` on the join axis."""
    cdef const Operand* item = &recipe.inputs.items[index]
    cdef Conversion* c = &recipe.conversions[index]
    if (item.type == OTHER or recipe.type == OTHER
            or item.type == FLOAT64 and recipe.qparams is None):
        c.method = COPY if <object>descr_of(item.array) == recipe.dtype else NUMPY
        return 0
    c.source_type, c.target_type, c.formula = item.type, recipe.type, DIV_EVEN
    c.source = grid_of(item)[0] if item.qparams else UNIT
    c.target, c.start = UNIT if recipe.qparams is None else recipe.qparams.grid, offset
    cdef Py_ssize_t size = elements_in(item.array)
    if size == 0:
        return 0
    cdef bint keeps_steps = item.qparams and recipe.qparams is not None and (
        recipe.keeps_blocks or has_same_steps(recipe, item, c))
    if keeps_steps and item.type == recipe.type:
        return 0
    c.method = DIRECT
    c.may_overflow = is_float(recipe.type) and overflow_from(recipe.type) <= (
        c.source.scale * (traits(item.type).highest - traits(item.type).lowest) + c.source.offset
        if is_code(item.type) else traits(item.type).highest)
    if keeps_steps and (is_blocked(&c.target) or recipe.keeps_blocks
                        or c.target.axis == recipe.geometry.axis >= 0):
        c.source = c.target = UNIT  # only the code type changes, which no rule governs
        c.target.zero = code_shift(item.type, recipe.type)
    elif recipe.qparams is not None:
        rule.apply(c, index)
    cdef bint is_reused = recipe.inputs.residences == NOWHERE  # by a plan
    cdef Py_ssize_t repays_table = 4 if kernels.lookup_cost == 1 else TABULATED
    if (size >= repays_table or is_reused) and fits_table(c):
        kernels.build_table(c, new_table(recipe))
    return 0


cdef inline Table* new_table(Recipe recipe) except NULL:
    """One at a time, they are small enough for Python's own quick allocator."""
    cdef OwnedTable* owned = <OwnedTable*>PyMem_Malloc(sizeof(OwnedTable))
    if not owned:
        raise MemoryError()
    owned.earlier, recipe.tables = recipe.tables, owned
    return &owned.table


cdef bint has_same_steps(Recipe recipe, const Operand* item, const Conversion* c) except -1:
    """Whether the input's slot has the input's grid, at most in another code type."""
    cdef const Geometry* geometry = &recipe.geometry
    if not (varies(&c.source) or varies(&c.target) or c.source.scale == c.target.scale):
        return False
    if not holds_all_codes(c.target_type, c.source_type):
        return False
    cdef int shift = code_shift(c.source_type, c.target_type)
    if is_blocked(&c.source) or is_blocked(&c.target):
        slot = [slice(None)] * geometry.ndim
        if geometry.kind != CONVERT:
            slot[geometry.axis] = c.start if geometry.kind == STACK else slice(c.start,
                                                                               c.start + c.length)
        return blocks.is_own_grid(<object>item.qparams, (<object>item.array).shape, shift,
                                  recipe.qparams, recipe.shape, slot)
    cdef Py_ssize_t channel, first = 0, channels = c.source.channels
    if varies(&c.target):
        if varies(&c.source) and result_axis(geometry, c.source.axis) != c.target.axis:
            return False
        first, channels = 0, c.target.channels
        if c.target.axis == geometry.axis:
            first, channels = c.start, c.length
    for channel in range(channels):
        if (scale_at(&c.source, channel) != scale_at(&c.target, first + channel)
                or zero_at(&c.source, channel) + shift != zero_at(&c.target, first + channel)
                or offset_at(&c.source, channel) != offset_at(&c.target, first + channel)):
            return False
    return True
