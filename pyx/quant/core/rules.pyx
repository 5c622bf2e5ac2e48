"""The named rounding rules: each one's formulas, and the conversions that it applies to."""
cimport cython
from libc.float cimport FLT_MIN
from libc.math cimport INFINITY

from quant.core.dtypes cimport dtype_of
from quant.kernels.granularity cimport varies
from quant.kernels.job cimport (
    AFFINE_AWAY, DIV_AWAY, DIV_EVEN, MUL_EVEN, Q8_UP, Q15_UP, Q31_DOUBLE, ZP_FMA_EVEN,
)
from quant.kernels.types cimport UINT8, is_code, size_of


@cython.final
cdef class Rule:
    def __init__(self, name, from_codes, from_floats, is_8_bit=False, is_uint8=False,
                 keeps_type=False, ratios=(0, INFINITY)):
        self.name, self.from_codes, self.from_floats = name, from_codes, from_floats
        self.is_8_bit, self.is_uint8, self.keeps_type = is_8_bit, is_uint8, keeps_type
        self.lowest_ratio, self.highest_ratio = ratios

    cdef int apply(self, Conversion* c, Py_ssize_t index) except -1:
        """Set the formula of a conversion to codes, or refuse it."""
        c.formula = self.from_codes if is_code(c.source_type) else self.from_floats
        if not self.is_8_bit:
            return 0
        unmet = unmet_limit(self, c)
        if unmet is None:
            return 0
        if is_code(c.source_type) and not varies(&c.source) and c.source.scale <= FLT_MIN:
            c.formula = DIV_EVEN  # padding converts under every rule
            return 0
        raise ValueError(f"rounding={self.name!r} cannot convert input {index} from "
                         f"{dtype_of(c.source_type)} to {dtype_of(c.target_type)}: "
                         f"it needs {unmet}")


cdef str unmet_limit(Rule rule, const Conversion* c):
    cdef bint from_codes = is_code(c.source_type)
    cdef float ratio = c.source.scale / c.target.scale
    if varies(&c.source) or varies(&c.target):
        return "per-tensor grids"
    if rule.is_uint8 and (c.target_type != UINT8 or from_codes and c.source_type != UINT8):
        return "uint8 codes"
    if size_of(c.target_type) != 1 or from_codes and size_of(c.source_type) != 1:
        return "8-bit codes"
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
    Rule("tflite-reference", Q31_DOUBLE, DIV_AWAY, is_8_bit=True),
    Rule("tflite-concat", AFFINE_AWAY, DIV_AWAY, is_8_bit=True, is_uint8=True),
    Rule("xnnpack", Q8_UP, MUL_EVEN, is_8_bit=True, keeps_type=True, ratios=XNNPACK_RATIOS),
    Rule("xnnpack-2.5", Q15_UP, MUL_EVEN, is_8_bit=True, keeps_type=True, ratios=XNNPACK_RATIOS),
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
