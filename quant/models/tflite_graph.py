"""Reading .tflite models."""

import struct
from collections.abc import Hashable
from pathlib import Path
from typing import Any

from quant.models.graph import Graph, Join
from quant.models.report import Shape
from quant.platform.extras import require

KEEP_ALL_VALUES = {
    "QUANTIZE", "DEQUANTIZE", "RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "REVERSE_V2",
    "DEPTH_TO_SPACE", "SPACE_TO_DEPTH",
}  # fmt: skip
MOVE_VALUES = KEEP_ALL_VALUES | {
    "SLICE", "STRIDED_SLICE", "SPLIT", "SPLIT_V", "UNPACK", "GATHER", "GATHER_ND", "TILE", "PAD",
    "PADV2", "MIRROR_PAD", "BROADCAST_TO", "RESIZE_NEAREST_NEIGHBOR", "BATCH_TO_SPACE_ND",
    "SPACE_TO_BATCH_ND", "REVERSE_SEQUENCE",
}  # fmt: skip
JOINS = {"CONCATENATION": ("concat", "ConcatenationOptions"), "PACK": ("stack", "PackOptions")}


def read_tflite(path: Path) -> list[Graph]:
    tflite = require("tflite", "tflite")
    content = path.read_bytes()
    if not tflite.Model.ModelBufferHasIdentifier(content, 0):
        raise ValueError("it does not begin as a TFLite model does")
    try:
        model = tflite.Model.GetRootAs(content, 0)
        for index in range(model.BuffersLength()):
            model.Buffers(index).DataAsNumpy()  # raises if the file was cut short
        codes = [model.OperatorCodes(index) for index in range(model.OperatorCodesLength())]
        # Older models fill only the deprecated field.
        numbers = [max(code.BuiltinCode(), code.DeprecatedBuiltinCode()) for code in codes]
        names = [tflite.BUILTIN_OPCODE2NAME.get(number, "") for number in numbers]
        graphs = [
            _read_subgraph(tflite, model.Subgraphs(index), names, f"{index}/" if index else "")
            for index in range(model.SubgraphsLength())
        ]
    except (struct.error, IndexError, TypeError, ValueError, AttributeError) as error:
        raise ValueError(f"it is cut short or damaged ({error})") from error
    return graphs


def _read_subgraph(tflite: Any, subgraph: Any, op_names: list[str], prefix: str) -> Graph:
    dtypes = {getattr(tflite.TensorType, name.upper()): name for name in ("int8", "uint8", "int16")}
    tensors = [subgraph.Tensors(index) for index in range(subgraph.TensorsLength())]
    shapes: dict[Hashable, Shape] = {}
    grids: dict[Hashable, Any] = {}
    for index, tensor in enumerate(tensors):
        shapes[index] = tuple(tensor.ShapeAsNumpy().tolist()) if tensor.ShapeLength() else ()
        stored = tensor.Quantization()
        if tensor.Type() in dtypes and stored and stored.ScaleLength():
            axis = stored.QuantizedDimension() if stored.ScaleLength() > 1 else None
            zero_point = stored.ZeroPointAsNumpy().squeeze() if stored.ZeroPointLength() else 0
            grids[index] = (stored.ScaleAsNumpy(), zero_point, dtypes[tensor.Type()], axis)
    graph = Graph(grids, shapes)

    for index in range(subgraph.OperatorsLength()):
        operator = subgraph.Operators(index)
        name = op_names[operator.OpcodeIndex()]
        if name not in MOVE_VALUES and name not in JOINS:
            continue
        inputs, outputs = operator.InputsAsNumpy().tolist(), operator.OutputsAsNumpy().tolist()
        if name in MOVE_VALUES:
            for output in outputs:  # SPLIT takes its axis first
                graph.link(inputs[name == "SPLIT"], output, name in KEEP_ALL_VALUES)
            continue
        op, options_type = JOINS[name]
        axis, stored = 0, operator.BuiltinOptions()
        if stored:
            options = getattr(tflite, options_type)()
            options.Init(stored.Bytes, stored.Pos)
            axis = options.Axis()
        output_name = (tensors[outputs[0]].Name() or b"").decode(errors="replace")
        graph.joins.append(Join(f"{prefix}op{index}", op, axis, inputs, outputs[0], output_name))
    return graph
