"""Reading .onnx models."""

from collections.abc import Iterator
from operator import index
from pathlib import Path
from typing import Any

import numpy as np

from quant.core.dtypes import CODES
from quant.models.graph import Graph, Join
from quant.models.report import Shape
from quant.platform.extras import require

KEEP_ALL_VALUES = {
    "QuantizeLinear", "DequantizeLinear", "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze",
    "Transpose", "DepthToSpace", "SpaceToDepth",
}  # fmt: skip
MOVE_VALUES = KEEP_ALL_VALUES | {
    "Slice", "Split", "Gather", "GatherElements", "GatherND", "Tile", "Expand", "Pad", "Resize",
    "Upsample",
}  # fmt: skip
KNOWN_DOMAINS = ("", "ai.onnx", "com.microsoft")


def read_onnx(path: Path) -> list[Graph]:
    onnx = require("onnx", "onnx")
    try:
        model = onnx.load_model_from_string(path.read_bytes())  # leaves external weights alone
        if not model.graph.node or not model.opset_import:
            raise ValueError("it holds no graph, or was cut short")
        if model.functions:
            model = require("onnx.inliner", "onnx").inline_local_functions(model)
        return [Reader(onnx, onnx.shape_inference.infer_shapes(model), path.parent).read()]
    except (
        require("google.protobuf.message", "onnx").DecodeError,
        onnx.shape_inference.InferenceError,
        onnx.checker.ValidationError,
        IndexError,
        KeyError,
        TypeError,
    ) as error:
        raise ValueError(f"it is cut short or damaged ({error})") from error


def _graphs(graph: Any) -> Iterator[Any]:
    """A graph and those inside its If and Loop nodes, which see its names."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _graphs(attribute.g)


def _shape(tensor_type: Any) -> Shape:
    if not tensor_type.HasField("shape"):
        return None
    lengths = [dim.dim_value if dim.HasField("dim_value") else -1 for dim in tensor_type.shape.dim]
    return tuple(None if length < 0 else length for length in lengths)


class Reader:
    def __init__(self, onnx: Any, model: Any, folder: Path) -> None:
        self.onnx, self.folder, self.graph = onnx, folder, Graph({}, {})
        self.nodes: list[Any] = []
        self.constants: dict[str, Any] = {}
        self.types: dict[str, int] = {}
        for part in _graphs(model.graph):
            self.nodes += [node for node in part.node if node.domain in KNOWN_DOMAINS]
            for value in (*part.input, *part.value_info, *part.output):
                self.types[value.name] = value.type.tensor_type.elem_type
                self.graph.shapes[value.name] = _shape(value.type.tensor_type)
            for tensor in part.initializer:
                self.constants[tensor.name], self.types[tensor.name] = tensor, tensor.data_type
                self.graph.shapes[tensor.name] = tuple(tensor.dims)

    def read(self) -> Graph:
        for node in self.nodes:
            op, inputs, output = (
                node.op_type,
                list(node.input),
                node.output[0] if node.output else "",
            )
            options = {
                item.name: self.onnx.helper.get_attribute_value(item) for item in node.attribute
            }
            if op == "Constant" and options:
                (self.constants[output],) = options.values()
            elif op in ("Identity", "Cast") and inputs[0] in self.constants:
                self.constants[output] = self.constants[inputs[0]]
            elif op in ("QuantizeLinear", "DequantizeLinear") and not options.get("block_size"):
                codes = output if op == "QuantizeLinear" else inputs[0]
                scale, zero = [*inputs, ""][1:3]
                self.add_grid(output, codes, scale, zero, options.get("axis", 1))
            elif op == "QLinearConcat":
                self.add_grid(output, output, *inputs[:2])
                for start in range(2, len(inputs), 3):
                    self.add_grid(inputs[start], *inputs[start : start + 3])
                inputs = inputs[2::3]
                # Inference stops at ONNX Runtime's own operators, but its quantizer leaves the
                # float tensors' shapes in the file.
                shapes = self.graph.shapes
                for name in (*inputs, output):
                    shapes[name] = shapes.get(name) or shapes.get(name.removesuffix("_quantized"))
            if op in ("Concat", "QLinearConcat"):
                name, axis = str(node.name or output), index(options["axis"])
                self.graph.joins.append(Join(name, "concat", axis, [*inputs], output, str(output)))
            interpolates = (
                op in ("Resize", "Upsample") and options.get("mode", b"nearest") != b"nearest"
            )
            if op in MOVE_VALUES and not interpolates:
                for target in node.output:
                    self.graph.link(inputs[0], target, op in KEEP_ALL_VALUES)
        return self.graph

    def add_grid(self, tensor: str, codes: str, scale: str, zero: str = "", axis: int = 1) -> None:
        """Note a grid, unless it is computed at run time or is for a type such as int4."""
        if scale not in self.constants or (zero and zero not in self.constants):
            return
        element_type = self.types.get(codes) or self.onnx.TensorProto.UINT8
        default = np.zeros((), self.onnx.helper.tensor_dtype_to_np_dtype(element_type))
        scales, zeros = self.constant(scale), self.constant(zero) if zero else default
        if zeros.dtype.name in CODES and scales.squeeze().ndim <= 1:
            grid = (
                scales.squeeze(),
                zeros.squeeze(),
                zeros.dtype,
                axis if scales.size > 1 else None,
            )
            self.graph.grids.setdefault(tensor, grid)

    def constant(self, name: str) -> Any:
        value = self.constants[name]
        if isinstance(value, self.onnx.TensorProto):
            return self.onnx.numpy_helper.to_array(value, str(self.folder))
        return np.asarray(value)
