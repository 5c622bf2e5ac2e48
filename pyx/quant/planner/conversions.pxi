# Part of prepare.pyx: how each input gets onto the result's type and grid.

cdef Grid UNIT = Grid(1, 0, -1, 0, NULL, NULL)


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
    return not (varies(a) or varies(b)) and a.scale == b.scale and a.zero == b.zero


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
    c.source.axis = result_axis(&recipe.geometry, c.source.axis)
    c.target = UNIT if recipe.qparams is None else recipe.qparams.grid
    cdef bint has_own_channels = varies(&c.target) and c.target.axis == recipe.geometry.axis
    if has_own_channels:
        c.target.scales += offset
        c.target.zeros += offset
        c.target.channels = c.length
    cdef Py_ssize_t size = elements_in(item.array)
    cdef bint keeps_steps = item.qparams and recipe.qparams is not None and has_same_steps(c)
    if size == 0 or keeps_steps and item.type == recipe.type:
        return 0
    c.method = DIRECT
    c.may_overflow = is_float(recipe.type) and overflow_from(recipe.type) <= (
        <double>c.source.scale * code_count(item.type) if item.qparams
        else FLT_MAX if item.type == FLOAT32 else 0)
    if keeps_steps and has_own_channels:  # only the code type changes, which no rule governs
        c.source = c.target = UNIT
        c.target.zero = code_shift(item.type, recipe.type)
    elif recipe.qparams is not None:
        rule.apply(c, index)
    cdef bint is_reused = recipe.inputs.residences == NOWHERE  # by a plan
    cdef Py_ssize_t repays_table = 4 if kernels.lookup_cost == 1 else TABLE_SIZE  # elements
    if (size >= repays_table or is_reused) and fits_table(c):
        if not recipe.tables:
            recipe.tables = <uint8_t*>PyMem_Malloc(recipe.inputs.count * TABLE_SIZE)
            if not recipe.tables:
                raise MemoryError()
        kernels.build_table(c, recipe.tables + index * TABLE_SIZE)
    return 0


cdef bint has_same_steps(const Conversion* c) noexcept:
    """Whether the target is the source's grid, at most in another code type."""
    cdef Py_ssize_t channel
    cdef int shift = code_shift(c.source_type, c.target_type)
    if not holds_all_codes(c.target_type, c.source_type):
        return False
    if varies(&c.source) and varies(&c.target) and c.source.axis != c.target.axis:
        return False
    for channel in range(channels_of(&c.source if varies(&c.source) else &c.target)):
        if (scale_at(&c.source, channel) != scale_at(&c.target, channel)
                or zero_at(&c.source, channel) + shift != zero_at(&c.target, channel)):
            return False
    return True
