"""The planner: from described inputs and options to a recipe."""
import numpy as np

from quant.core.dtypes import CODES, FLOATS
from quant.planner import blocks
from quant.planner.refusal import Refusal

cimport numpy as cnp
from cpython.mem cimport PyMem_Malloc

from quant.core.arrays cimport descr_of, elements_in, ndim_of
from quant.core.dtypes cimport as_dtype, dtype_of, type_from_number
from quant.core.grid cimport QParams, varying
from quant.core.operands cimport (
    CONCAT, CONVERT, NOWHERE, STACK, Geometry, describe, grid_of, length_along, measure,
    result_axis,
)
from quant.core.recipe cimport OwnedTable, fits_table, native_dtype
from quant.core.rules cimport Rule, find_rule
from quant.core.tensor cimport fit
from quant.kernels.dispatch cimport kernels
from quant.kernels.granularity cimport Grid, is_blocked, offset_at, scale_at, varies, zero_at
from quant.kernels.job cimport COPY, DIRECT, DIV_EVEN, NUMPY, Conversion, Table
from quant.kernels.tuning cimport TABULATED
from quant.kernels.types cimport (
    FLOAT32, FLOAT64, INT16, OTHER, Type, is_code, is_float, overflow_from, traits,
)
from quant.planner.collapse cimport refuse_collapse
from quant.planner.shared cimport (
    channel_axis, code_shift, common_grid, holds_all_codes, refuse_unmoved_channels, shared_grid,
    value_ranges, why_not_kept, widest_type,
)

cnp.import_array()

include "result.pxi"
include "kept.pxi"
include "conversions.pxi"


def rehearse(tensors, bint is_stack, axis, qparams, dtype, rounding):
    """A join's recipe, or its refusal, without its work. Unlike a plan, it may look at values."""
    return prepare(describe(tensors), STACK if is_stack else CONCAT, axis, qparams, dtype, rounding,
                   NULL)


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
