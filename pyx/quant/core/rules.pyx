"""The named rounding rules: each one's formulas, and the conversions that it applies to."""
cimport cython
from libc.float cimport FLT_MIN
from libc.math cimport INFINITY

from quant.core.dtypes cimport dtype_of
from quant.kernels.granularity cimport varies
from quant.kernels.job cimport (
    AFFINE_AWAY, DIV_AWAY, DIV_EVEN, MUL_EVEN, Q8_UP, Q15_UP, Q31_DOUBLE, ZP_FMA_EVEN,
)
from quant.kernels.types cimport INT8, INT16, OTHER, UINT8, is_code, is_float_code


@cython.final
cdef class Rule:
    def __init__(self, name, from_codes, from_floats, types=(), keeps_type=False,
                 ratios=(0, INFINITY)):
        self.name, self.from_codes, self.from_floats = name, from_codes, from_floats
        self.types, self.keeps_type = sum([1 << row for row in types]), keeps_type
        self.lowest_ratio, self.highest_ratio = ratios

    cdef bint takes(self, Type type) noexcept:
        return not self.types or self.types >> type & 1

    cdef int apply(self, Conversion* c, Py_ssize_t index) except -1:
        """Set the formula of a conversion to codes, or refuse it."""
        c.formula = self.from_codes if is_code(c.source_type) else self.from_floats
        if self is DEFAULT:
            return 0
        unmet = unmet_limit(self, c)
        if unmet is None:
            return 0
        if is_code(c.source_type) and c.source.scale <= FLT_MIN and not c.source.offset:
            c.formula = DIV_EVEN  # a blank input converts under every rule
            return 0
        raise ValueError(f"rounding={self.name!r} cannot convert input {index} from "
                         f"{dtype_of(c.source_type)} to {dtype_of(c.target_type)}: "
                         f"it needs {unmet}")


cdef str unmet_limit(Rule rule, const Conversion* c):
    cdef bint from_codes = is_code(c.source_type)
    cdef float ratio = c.source.scale / c.target.scale
    if (is_float_code(c.source_type) or is_float_code(c.target_type)
            or c.source.offset or c.target.offset):
        return "integer codes and no offset; only rounding='onnx' does not"
    if not rule.types:
        return None
    if varies(&c.source) or varies(&c.target):
        return "per-tensor grids"
    if not rule.takes(c.target_type) or from_codes and not rule.takes(c.source_type):
        names = [dtype_of(row).name for row in range(OTHER) if rule.takes(row)]
        return f"{' or '.join(names)} codes"
    if from_codes and rule.keeps_type and c.source_type != c.target_type:
        return "the same dtype on both sides"
    if from_codes and not rule.lowest_ratio <= ratio <= rule.highest_ratio:
        return (f"a ratio of input to output scale from {rule.lowest_ratio:g} to "
                f"{rule.highest_ratio:g}, not {ratio:.9g}")
    return None


cdef tuple XNNPACK_RATIOS = (2 ** -8.0, 2 ** 7)
cdef dict RULES = {(<Rule>rule).name: rule for rule in [
    Rule("onnx", DIV_EVEN, DIV_EVEN),
    Rule("armnn", DIV_AWAY, DIV_AWAY),
    Rule("torch-2.12", MUL_EVEN, MUL_EVEN),
    Rule("torch-2.13", ZP_FMA_EVEN, ZP_FMA_EVEN),
    Rule("tflite-reference", Q31_DOUBLE, DIV_AWAY, [INT8, UINT8, INT16]),
    Rule("tflite-concat", AFFINE_AWAY, DIV_AWAY, [UINT8]),
    Rule("xnnpack", Q8_UP, MUL_EVEN, [INT8, UINT8], keeps_type=True, ratios=XNNPACK_RATIOS),
    Rule("xnnpack-2.5", Q15_UP, MUL_EVEN, [INT8, UINT8], keeps_type=True, ratios=XNNPACK_RATIOS),
]}
cdef Rule DEFAULT = RULES["onnx"]
ROUNDINGS = tuple(RULES)


cdef Rule find_rule(object name):
    if name is DEFAULT.name:  # spares the usual call a look-up
        return DEFAULT
    rule = RULES.get(name) if isinstance(name, str) else None
    if rule is None:
        raise ValueError(f"rounding is {name!r}; it must be one of {', '.join(ROUNDINGS)}")
    return <Rule>rule


cdef str formula_name(Formula formula):
    return ("div_even", "div_away", "mul_even", "zp_fma_even", "affine_away", "q31_double",
            "q8_up", "q15_up")[formula]
