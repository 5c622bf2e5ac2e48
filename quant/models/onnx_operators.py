"""What ONNX's operators mean to the audit."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from quant.models import bounds, routes
from quant.models.graph import Kind

DOMAINS = ("", "ai.onnx", "com.microsoft")
FIRST, EVERY, LAST_TWO = slice(1), slice(None), slice(1, 3)


class Quantized(NamedTuple):
    """An operator on codes. Each of its grids is a scale, followed by a zero point."""

    plain: str  # what it does to real values
    codes: slice  # the inputs that are followed by their grid
    result: int | None  # where its result's grid is


UNARY, BINARY = slice(1), slice(0, 4, 3)
QUANTIZED = {
    "QuantizeLinear": Quantized("Identity", slice(0), 1),
    "DequantizeLinear": Quantized("Identity", UNARY, None),
    "QLinearConcat": Quantized("Concat", slice(2, None, 3), 0),
    "QLinearAdd": Quantized("Add", BINARY, 6),
    "QLinearMul": Quantized("Mul", BINARY, 6),
    "QLinearWhere": Quantized("Mean", slice(1, 5, 3), 7),  # which has the same bounds
    "QLinearSigmoid": Quantized("Sigmoid", UNARY, 3),
    "QLinearSoftmax": Quantized("Softmax", UNARY, 3),
    "QLinearLeakyRelu": Quantized("LeakyRelu", UNARY, 3),
    "QLinearAveragePool": Quantized("AveragePool", UNARY, 3),
    "QLinearGlobalAveragePool": Quantized("GlobalAveragePool", UNARY, 3),
    "QLinearConv": Quantized("Conv", UNARY, 6),
    "QLinearConvTranspose": Quantized("ConvTranspose", UNARY, 6),
    "QLinearMatMul": Quantized("MatMul", BINARY, 6),
    "QGemm": Quantized("Gemm", BINARY, 7),
}
CONVERSIONS = ("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear", "Cast", "CastLike")
CARRIERS = {
    name: (kind, route)
    for names, kind, route in [
        (" ".join(CONVERSIONS), Kind.CONVERT, routes.in_place),
        ("Relu Clip", Kind.CLIP, routes.in_place),
        ("Identity Dropout", Kind.MOVE, routes.in_place),
        ("Reshape Flatten Squeeze Unsqueeze", Kind.MOVE, routes.reshaped),
        ("Pad Tile Expand Resize Upsample", Kind.MOVE, routes.resized),
        ("Transpose DepthToSpace SpaceToDepth ReverseSequence", Kind.MOVE, routes.lost),
        ("Slice Split Gather GatherElements GatherND Compress", Kind.PICK, routes.lost),
        ("MaxPool GlobalMaxPool", Kind.POOL, routes.resized),
        ("ReduceMax ReduceMin TopK", Kind.POOL, routes.lost),
        ("Shape Size", Kind.MEASURE, routes.lost),
    ]
    for name in names.split()
}
# The bound, and the operands that it takes.
BOUNDS: list[tuple[str, bounds.Bound, slice]] = [
    ("Sigmoid", bounds.sigmoid, FIRST),
    ("Softmax Hardmax HardSigmoid", bounds.probability, FIRST),
    ("Tanh", bounds.tanh, FIRST),
    ("Sin Cos Erf Softsign LpNormalization", bounds.signed_unit, FIRST),
    ("HardSwish", bounds.hard_swish, FIRST),
    ("Gelu Mish", bounds.smooth_relu, FIRST),
    ("Softplus", bounds.softplus, FIRST),
    ("Exp", bounds.exp, FIRST),
    ("Sqrt", bounds.root, FIRST),
    ("Abs", bounds.absolute, FIRST),
    ("Neg", bounds.negate, FIRST),
    ("AveragePool", bounds.padded_average, FIRST),
    ("GlobalAveragePool ReduceMean Resize Upsample", bounds.among, FIRST),
    ("Mean", bounds.among, EVERY),
    ("Where", bounds.among, LAST_TWO),
    ("Add Sum", bounds.add, EVERY),
    ("Sub", bounds.subtract, EVERY),
    ("Mul", bounds.multiply, EVERY),
    ("Div", bounds.divide, EVERY),
    ("Pow", bounds.power, EVERY),
    ("Max", bounds.maximum, EVERY),
    ("Min", bounds.minimum, EVERY),
]
BOUNDED = {name: (bound, taken) for names, bound, taken in BOUNDS for name in names.split()}

# Looks up an attribute by name, or else the constant input at a position, where later opsets have
# it. Gives the default if there is neither, and RUN_TIME if the input is not a constant.
Setting = Callable[[str, int | None, Any], Any]
RUN_TIME = object()


def _slice(setting: Setting) -> routes.Route:
    names = enumerate(["starts", "ends", "axes", "steps"], 1)
    starts, ends, axes, steps = limits = [setting(name, at, None) for at, name in names]
    if starts is None or any(item is RUN_TIME for item in limits):
        return routes.lost
    cuts = map(slice, starts, ends, steps or [1] * len(starts))
    return routes.indexed(dict(zip(axes or range(len(starts)), cuts, strict=True)))


def _gather(setting: Setting) -> routes.Route:
    positions = setting("indices", 1, RUN_TIME)
    if positions is RUN_TIME or np.ndim(positions) > 1:
        return routes.lost
    return routes.indexed({setting("axis", None, 0): positions})


ROUTES: dict[str, Callable[[Setting], routes.Route]] = {
    "Transpose": lambda setting: routes.transposed(setting("perm", None, None)),
    "Split": lambda setting: routes.split(setting("axis", None, 0)),
    "Slice": _slice,
    "Gather": _gather,
}


def clamp_of(op_type: str, setting: Setting) -> bounds.Interval | None:
    """None if a Clip's limits are computed at run time."""
    if op_type == "Relu":
        return bounds.NOT_NEGATIVE
    low, high = setting("min", 1, -np.inf), setting("max", 2, np.inf)
    if low is RUN_TIME or high is RUN_TIME:
        return None
    return float(np.ravel(low)[0]), float(np.ravel(high)[0])
