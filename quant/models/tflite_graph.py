"""Turning a TFLite model into the neutral graph."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from quant.models import bounds, routes
from quant.models.graph import Graph, Kind, Op, Tensor
from quant.models.grids import Grid
from quant.platform.extras import require

schema = require("ai_edge_litert.schema_py_generated", "tflite")

OP_NAMES = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
TYPE_NAMES = {
    code: name.lower() for name, code in vars(schema.TensorType).items() if name.isupper()
}
# The types that take whole bytes.
DTYPES = {
    getattr(schema.TensorType, name.upper()): np.dtype(name)
    for name in (
        "bool", "float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8",
        "uint16", "uint32", "uint64",
    )
}  # fmt: skip
FLOATS = {schema.TensorType.FLOAT16, schema.TensorType.FLOAT32, schema.TensorType.FLOAT64}

CLIPS = {
    "RELU": bounds.NOT_NEGATIVE,
    "RELU6": (0.0, 6.0),
    "RELU_N1_TO_1": (-1.0, 1.0),
    "RELU_0_TO_1": (0.0, 1.0),
}
FUSED = {
    code: CLIPS[name] for name, code in vars(schema.ActivationFunctionType).items() if name in CLIPS
}
CARRIERS = {
    name: (kind, route)
    for names, kind, route in [
        ("QUANTIZE DEQUANTIZE CAST", Kind.CONVERT, routes.in_place),
        (" ".join(CLIPS), Kind.CLIP, routes.in_place),
        ("RESHAPE SQUEEZE EXPAND_DIMS", Kind.MOVE, routes.reshaped),
        ("PAD PADV2 MIRROR_PAD TILE BROADCAST_TO", Kind.MOVE, routes.resized),
        ("RESIZE_NEAREST_NEIGHBOR", Kind.MOVE, routes.resized),
        ("TRANSPOSE REVERSE_V2 REVERSE_SEQUENCE FILL", Kind.MOVE, routes.lost),
        (
            "DEPTH_TO_SPACE SPACE_TO_DEPTH SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND",
            Kind.MOVE,
            routes.lost,
        ),
        ("SLICE STRIDED_SLICE SPLIT SPLIT_V UNPACK GATHER GATHER_ND", Kind.PICK, routes.lost),
        ("MAX_POOL_2D", Kind.POOL, routes.resized),
        ("REDUCE_MAX REDUCE_MIN", Kind.POOL, routes.lost),
        ("SHAPE RANK", Kind.MEASURE, routes.lost),
    ]
    for name in names.split()
}
DATA_COMES_SECOND = ("SPLIT", "FILL")
# The bound, and the operands that it takes.
FIRST, BOTH, LAST_TWO = slice(1), slice(None), slice(1, 3)
BOUNDED: dict[str, tuple[bounds.Bound, slice]] = {
    "LOGISTIC": (bounds.sigmoid, FIRST),
    "SOFTMAX": (bounds.probability, FIRST),
    "TANH": (bounds.tanh, FIRST),
    "SIN": (bounds.signed_unit, FIRST),
    "COS": (bounds.signed_unit, FIRST),
    "L2_NORMALIZATION": (bounds.signed_unit, FIRST),
    "HARD_SWISH": (bounds.hard_swish, FIRST),
    "GELU": (bounds.smooth_relu, FIRST),
    "EXP": (bounds.exp, FIRST),
    "SQRT": (bounds.root, FIRST),
    "SQUARE": (bounds.square, FIRST),
    "ABS": (bounds.absolute, FIRST),
    "NEG": (bounds.negate, FIRST),
    "ZEROS_LIKE": (bounds.fixed(0, 0), FIRST),
    "AVERAGE_POOL_2D": (bounds.among, FIRST),
    "RESIZE_BILINEAR": (bounds.among, FIRST),
    "MEAN": (bounds.among, FIRST),
    "SELECT": (bounds.among, LAST_TWO),
    "SELECT_V2": (bounds.among, LAST_TWO),
    "ADD": (bounds.add, BOTH),
    "ADD_N": (bounds.add, BOTH),
    "SUB": (bounds.subtract, BOTH),
    "MUL": (bounds.multiply, BOTH),
    "DIV": (bounds.divide, BOTH),
    "POW": (bounds.power, BOTH),
    "MAXIMUM": (bounds.maximum, BOTH),
    "MINIMUM": (bounds.minimum, BOTH),
}
# Other kernels fix their result's grid, or copy their input's.
FREE_GRID = {
    "QUANTIZE", "ADD", "SUB", "MUL", "DIV", "EXP", "SQRT", "ABS", "MEAN", "SUM", "LEAKY_RELU",
    "HARD_SWISH", "GELU", "CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED",
    *CLIPS,
}  # fmt: skip


def graph_of(model: Any) -> Graph:
    graph, signatures = Graph(), listed(model.signatureDefs)
    entries = {0, *(signature.subgraphIndex for signature in signatures)}
    types = [_type_of(code) for code in listed(model.operatorCodes)]
    for number, subgraph in enumerate(model.subgraphs):
        stored = enumerate(listed(subgraph.tensors))
        tensors = [tensor_of(model, item, (number, index)) for index, item in stored]
        for index, operator in enumerate(listed(subgraph.operators)):
            operands = [tensors[at] for at in listed(operator.inputs) if at >= 0]
            outputs = [tensors[at] for at in listed(operator.outputs)]
            name = f"{number}/op{index}" if number else f"op{index}"
            is_nested = number not in entries
            kind = types[operator.opcodeIndex]
            op = Op(kind, name, (number, index), operands, outputs, operands, is_nested)
            op.is_sampled = not number
            _classify(op, operator.builtinOptions)
            graph.add(op)
        graph.outputs += [tensors[at] for at in listed(subgraph.outputs)]
        if not number:
            graph.inputs = {tensors[at]: [tensors[at].name] for at in listed(subgraph.inputs)}
            for signature in signatures:
                for item in listed(signature.inputs) if not signature.subgraphIndex else ():
                    graph.inputs.get(tensors[item.tensorIndex], []).insert(0, _text(item.name))
    return graph


def listed(vector: Any) -> list[Any]:
    """A flatbuffer's vector, which may be absent."""
    return vector.tolist() if isinstance(vector, np.ndarray) else list(vector or ())


def tensor_of(model: Any, stored: Any, key: tuple[int, int]) -> Tensor:
    shape, dtype = tuple(listed(stored.shape)), DTYPES.get(stored.type)
    tensor = Tensor(_text(stored.name), key, shape, dtype)
    tensor.accepts = tuple(None if n < 0 else n for n in listed(stored.shapeSignature)) or None
    params = stored.quantization
    # Converters leave a scale of zero on tensors that are not quantized.
    if stored.type not in FLOATS and params and params.scale is not None and np.any(params.scale):
        tensor.grid = Grid(partial(_grid_arguments, params, stored.type), len(params.scale) == 1)
    data = model.buffers[stored.buffer].data if stored.buffer else None
    if (
        data is not None
        and dtype
        and 0 < len(data) == (routes.size_of(shape) or 0) * dtype.itemsize
    ):
        tensor.load = lambda: np.frombuffer(data, dtype).reshape(shape)
    return tensor


def _grid_arguments(params: Any, stored_type: int) -> dict[str, Any]:
    return {
        "scale": np.squeeze(params.scale),
        "zero_point": np.squeeze(listed(params.zeroPoint) or 0),
        "dtype": TYPE_NAMES.get(stored_type, "unknown"),
        "axis": params.quantizedDimension if len(params.scale) > 1 else None,
    }


def _type_of(code: Any) -> str:
    # Older writers fill only the deprecated field, and some newer ones only the other.
    name = OP_NAMES.get(max(code.builtinCode, code.deprecatedBuiltinCode), "unknown operator")
    return _text(code.customCode) if name == "CUSTOM" else name


def _text(name: bytes | None) -> str:
    return (name or b"").decode(errors="replace")


def _classify(op: Op, options: Any) -> None:
    op.clamp = FUSED.get(getattr(options, "fusedActivationFunction", 0), bounds.ANYTHING)
    op.has_free_grid = op.type in FREE_GRID
    if op.type in ("CONCATENATION", "PACK"):
        op.kind, op.axis, op.stacks = Kind.JOIN, getattr(options, "axis", 0), op.type == "PACK"
    elif op.type == "CAST" and not all(map(_is_float, op.operands + op.outputs)):
        return
    elif op.type in CARRIERS:
        op.kind, op.route = CARRIERS[op.type]
        op.inputs, op.clamp = (
            [op.operands[op.type in DATA_COMES_SECOND]],
            CLIPS.get(op.type, op.clamp),
        )
        if op.type in ROUTES:
            others = op.operands[:1] if op.type in DATA_COMES_SECOND else op.operands[1:]
            arrays = [tensor.load() if tensor.load else None for tensor in others]
            op.route = ROUTES[op.type](options, *arrays) or routes.lost
    elif op.type == "SUM":
        op.inputs = op.operands[:1]
        op.bound = bounds.total(*(t.accepts or t.shape for t in (op.inputs[0], op.outputs[0])))
    elif op.type == "LEAKY_RELU" and options:
        op.bound = bounds.leaky_relu(options.alpha)
    elif op.type in BOUNDED and (op.outputs[0].grid or _is_float(op.outputs[0])):
        op.bound, operands = BOUNDED[op.type]
        op.inputs = op.operands[operands]


def _is_float(tensor: Tensor) -> bool:
    return tensor.dtype is not None and tensor.dtype.kind == "f"


def _known(make: Callable[..., routes.Route | None]) -> Callable[..., routes.Route | None]:
    """For a route that needs all of the operator's other operands to be constants."""
    return lambda options, *arrays: (
        make(options, *(array.tolist() for array in arrays))
        if arrays and all(array is not None for array in arrays)
        else None
    )


def _slice(options: Any, starts: list[int], sizes: list[int]) -> routes.Route:
    cuts = [slice(at, None if n < 0 else at + n) for at, n in zip(starts, sizes, strict=True)]
    return routes.indexed(dict(enumerate(cuts)))


def _strided_slice(options: Any, *limits: list[int]) -> routes.Route | None:
    if options is None or options.newAxisMask or options.offset:
        return None
    keys: dict[int, Any] = {}
    shift = 0
    for at, (start, end, stride) in enumerate(zip(*limits, strict=True)):
        bit = 1 << at
        first = None if options.beginMask & bit else start
        if options.ellipsisMask & bit:
            shift = -len(limits[0])  # the remaining axes count from the end
        elif options.shrinkAxisMask & bit:
            keys[at + shift] = first or 0
        else:
            keys[at + shift] = slice(first, None if options.endMask & bit else end, stride)
    return routes.indexed(keys)


def _gather(options: Any, positions: Any) -> routes.Route | None:
    if options is None or options.batchDims or np.ndim(positions) > 1:
        return None
    return routes.indexed({options.axis: positions})


ROUTES: dict[str, Callable[..., routes.Route | None]] = {
    "TRANSPOSE": _known(lambda options, order: routes.transposed(order)),
    "SPLIT": _known(lambda options, axis: routes.split(int(np.ravel(axis)[0]))),
    "SPLIT_V": _known(lambda options, sizes, axis: routes.split(int(np.ravel(axis)[0]))),
    "UNPACK": lambda options: routes.unstacked(getattr(options, "axis", 0)),
    "SLICE": _known(_slice),
    "STRIDED_SLICE": _known(_strided_slice),
    "GATHER": _known(_gather),
}
