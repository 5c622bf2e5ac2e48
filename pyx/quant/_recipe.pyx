"""The planner: from described inputs and options to a result's spec and one conversion each."""
from collections import namedtuple

import numpy as np

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.float cimport FLT_MAX

from kernels.interface cimport (
    COPY, DIRECT, DIV_EVEN, FLOAT32, FLOAT64, NUMPY, OTHER, TABLE, Grid, code_count, is_code,
    is_float, overflow_from, scale_at, size_of, zero_at,
)
from quant._arrays cimport descr_of, elements_in, ndim_of, type_from_number
from quant._collapse cimport refuse_collapse
from quant._grids cimport (
    channel_axis, code_shift, common_grid, holds_all_codes, refuse_unmoved_channels,
    shared_grid, value_ranges, why_not_kept, widest_type,
)
from quant._isa cimport kernels
from quant._operands cimport (
    CONVERT, NOWHERE, STACK, grid_of, has_shape, length_along, measure, result_axis, shape_tuple,
)
from quant._params cimport as_dtype, dtype_of
from quant._rules cimport find_rule, formula_name
from quant._tensor cimport fit

cnp.import_array()

cdef enum:
    TABLE_SIZE = 256

cdef Grid UNIT = Grid(1, 0, -1, 0, NULL, NULL)

# One input's conversion, for a runner written in Python. `source` and `target` are pairs of scale
# and zero point, or None where the grid is per-axis; `table` is set for the route "table".
Step = namedtuple("Step", "route length source target formula table may_overflow")


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Recipe:
    """Everything about a join that does not depend on where its data lies. Never changed."""

    def __dealloc__(self):
        PyMem_Free(self.conversions)
        PyMem_Free(self.tables)

    @property
    def shape(self):
        return shape_tuple(self.geometry.shape, self.geometry.ndim)

    @property
    def axis(self):
        """The result's join axis, or None for a conversion."""
        return None if self.geometry.kind == CONVERT else self.geometry.axis

    def step(self, Py_ssize_t index):
        """How input `index` is converted. Every 8-bit conversion is given as a table."""
        cdef uint8_t entries[TABLE_SIZE]
        if not 0 <= index < self.inputs.count:
            raise IndexError(index)
        cdef Conversion c = self.conversions[index]
        if c.route == COPY or c.route == NUMPY:
            return Step("copy" if c.route == COPY else "numpy", c.length, *[None] * 5)
        if c.route == DIRECT and fits_table(&c):
            kernels.build_table(&c, entries)
        return Step("table" if c.route == TABLE else "direct", c.length,
                    (c.source.scale, c.source.zero) if c.source.axis < 0 else None,
                    (c.target.scale, c.target.zero) if c.target.axis < 0 else None,
                    formula_name(c.formula), c.table[:TABLE_SIZE] if c.route == TABLE else None,
                    c.may_overflow)

    cdef int check_out(self, const Operand* out) except -1:
        if not has_shape(out.array, self.geometry.shape, self.geometry.ndim, -1):
            raise ValueError(f"out has shape {(<object>out.array).shape}, but the result has "
                             f"{self.shape}")
        if out.type != self.type or out.type == OTHER and native_dtype(out) != self.dtype:
            raise ValueError(f"out is {native_dtype(out)}, but the result is {self.dtype}")
        if out.qparams != NULL and (self.qparams is None
                                    or not self.qparams.equals(<QParams>out.qparams)):
            raise ValueError(f"out is on {<object>out.qparams}, but the result is on "
                             f"{self.qparams or 'no grid'}")
        if out.layout != NULL and self.layout is not None and self.layout != <str>out.layout:
            raise ValueError(f"out has layout {<str>out.layout!r}, but the inputs have "
                             f"{self.layout!r}")
        return 0


cdef Recipe prepare(Operands inputs, Kind kind, object axis, object qparams, object dtype,
                    object rounding, const Operand* out):
    cdef Recipe recipe = Recipe.__new__(Recipe)
    cdef Rule rule = find_rule(rounding)
    cdef size_t shape_size = (ndim_of(inputs.items[0].array) + 1) * sizeof(Py_ssize_t)
    recipe.conversions = <Conversion*>PyMem_Malloc(inputs.count * sizeof(Conversion) + shape_size)
    if not recipe.conversions:
        raise MemoryError()
    recipe.geometry.shape = <Py_ssize_t*>(recipe.conversions + inputs.count)
    measure(&recipe.geometry, inputs, kind, axis)
    recipe.inputs, recipe.layout = inputs, None if kind == STACK else inputs.layout
    recipe.type = OTHER
    if dtype is not None:
        set_dtype(recipe, as_dtype(dtype))
    elif out:
        set_dtype(recipe, native_dtype(out))
    if qparams is None and out and out.qparams:
        qparams = <object>out.qparams
    if qparams is None and inputs.quantized == 0:
        choose_for_plain(recipe, rule)
    else:
        choose_for_quantized(recipe, qparams, rule)
    if out:
        recipe.check_out(out)
    plan_conversions(recipe, rule)
    return recipe


cdef inline cnp.dtype native_dtype(const Operand* item):
    if item.type != OTHER:
        return dtype_of(item.type)
    return (<object>descr_of(item.array)).newbyteorder("=")


cdef inline int set_dtype(Recipe recipe, cnp.dtype dtype) except -1:
    recipe.type = type_from_number(dtype.type_num)
    recipe.dtype = dtype.newbyteorder("=") if recipe.type == OTHER else dtype_of(recipe.type)
    return 0


cdef int choose_for_plain(Recipe recipe, Rule rule) except -1:
    """As NumPy, except that floats are quantized to a code type and integers never narrowed."""
    cdef Operands inputs = recipe.inputs
    cdef Py_ssize_t index
    cdef bint all_float = True, one_type = True
    for index in range(inputs.count):
        all_float &= is_float(inputs.items[index].type)
        one_type &= inputs.items[index].type == inputs.items[0].type != OTHER
    if one_type and (recipe.dtype is None or recipe.type == inputs.items[0].type):
        recipe.type = inputs.items[0].type
        recipe.dtype = dtype_of(recipe.type)
        return 0
    if all_float and is_code(recipe.type):
        return choose_grid(recipe, rule)
    if all_float and is_float(recipe.type):
        return 0
    dtypes = [native_dtype(&inputs.items[index]) for index in range(inputs.count)]
    if recipe.dtype is None:
        return set_dtype(recipe, np.result_type(*set(dtypes)))
    for index, dtype in enumerate(dtypes):
        if not np.can_cast(dtype, recipe.dtype, "safe" if dtype.kind in "biu" else "same_kind"):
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
                            "must be a QTensor, or an array of float16, float32 or float64")
    if isinstance(qparams, QParams):
        if recipe.dtype is not None and recipe.type != (<QParams>qparams).type:
            raise ValueError(f"dtype or out is {recipe.dtype}, but the grid is for {qparams.dtype}")
        if (<QParams>qparams).scales is None:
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
        raise TypeError(f"dtype or out is {recipe.dtype}; quantized inputs join into int8, uint8, "
                        "int16, uint16, float16, float32 or float64")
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
    reason = why_not_kept(recipe.inputs, &recipe.geometry, type)
    if reason is not None:
        raise ValueError(f'qparams="keep" is not possible: {reason}')
    return set_grid(recipe, shared_grid(recipe.inputs, &recipe.geometry, type,
                                        recipe.geometry.axis, None))


cdef int choose_grid(Recipe recipe, Rule rule) except -1:
    """The shared grid. With the rule that will convert to it, a collapse is refused."""
    cdef Operands inputs = recipe.inputs
    cdef const Geometry* geometry = &recipe.geometry
    cdef QParams grid = common_grid(inputs, recipe.type)
    if grid is not None:
        return set_grid(recipe, grid)
    cdef int axis = channel_axis(inputs, geometry)
    ranges = value_ranges(inputs, geometry, axis, False)
    grid = shared_grid(inputs, geometry, widest_type(inputs) if recipe.dtype is None
                       else recipe.type, axis, ranges)
    if rule is not None:
        refuse_collapse(inputs, geometry, grid, ranges, not rule.is_8_bit)
    return set_grid(recipe, grid)


cdef int plan_conversions(Recipe recipe, Rule rule) except -1:
    cdef Operands inputs = recipe.inputs
    cdef Py_ssize_t index, offset = 0
    cdef const Operand* item
    cdef Conversion* c
    for index in range(inputs.count):
        item, c = &inputs.items[index], &recipe.conversions[index]
        c.route, c.length = COPY, length_along(&recipe.geometry, item)
        if (item.type != recipe.type or item.type == OTHER
                or item.qparams and not is_same_tensor_grid(grid_of(item), &recipe.qparams.grid)):
            plan_conversion(recipe, rule, index, offset)
        offset += c.length
    return 0


cdef inline bint is_same_tensor_grid(const Grid* a, const Grid* b) noexcept:
    return a.axis < 0 and b.axis < 0 and a.scale == b.scale and a.zero == b.zero


cdef int plan_conversion(Recipe recipe, Rule rule, Py_ssize_t index, Py_ssize_t offset) except -1:
    """Plan an input that may need more than a copy. It starts at `offset` on the join axis."""
    cdef const Operand* item = &recipe.inputs.items[index]
    cdef Conversion* c = &recipe.conversions[index]
    if (item.type == OTHER or recipe.type == OTHER
            or item.type == FLOAT64 and recipe.qparams is None):
        c.route = COPY if <object>descr_of(item.array) == recipe.dtype else NUMPY
        return 0
    c.source_type, c.target_type, c.formula = item.type, recipe.type, DIV_EVEN
    c.source = grid_of(item)[0] if item.qparams else UNIT
    c.source.axis = result_axis(&recipe.geometry, c.source.axis)
    c.target = UNIT if recipe.qparams is None else recipe.qparams.grid
    cdef bint has_own_channels = c.target.axis >= 0 and c.target.axis == recipe.geometry.axis
    if has_own_channels:
        c.target.scales += offset
        c.target.zeros += offset
        c.target.channels = c.length
    cdef Py_ssize_t size = elements_in(item.array)
    cdef bint keeps_steps = item.qparams and recipe.qparams is not None and has_same_steps(c)
    if size == 0 or keeps_steps and item.type == recipe.type:
        return 0
    c.route = DIRECT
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


cdef inline bint fits_table(const Conversion* c) noexcept:
    return (size_of(c.source_type) == size_of(c.target_type) == 1
            and c.source.axis < 0 and c.target.axis < 0)


cdef bint has_same_steps(const Conversion* c) noexcept:
    """Whether the target is the source's grid, at most in another code type."""
    cdef Py_ssize_t channel, channels = 1
    cdef int shift = code_shift(c.source_type, c.target_type)
    if not holds_all_codes(c.target_type, c.source_type):
        return False
    if c.source.axis >= 0 and c.target.axis >= 0 and c.source.axis != c.target.axis:
        return False
    if c.source.axis >= 0 or c.target.axis >= 0:
        channels = c.source.channels if c.source.axis >= 0 else c.target.channels
    for channel in range(channels):
        if (scale_at(&c.source, channel) != scale_at(&c.target, channel)
                or zero_at(&c.source, channel) + shift != zero_at(&c.target, channel)):
            return False
    return True
