"""Putting an ONNX model in the form that the reader needs: inlined, in order, with shapes."""

import graphlib
import math
from typing import Any

from quant.models.onnx_data import graphs, is_external, names_read, onnx
from quant.models.onnx_operators import QUANTIZED
from quant.platform.extras import require

inliner = require("onnx.inliner", "onnx")

LARGEST_SHAPE = 1024  # elements; a larger constant is a weight, which inference does not read
FAILURES = (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, RuntimeError)


def inlined(model: Any) -> tuple[Any, bool]:
    """The model without local functions, and whether it still means the same to a runtime."""
    versions = {item.domain: item.version for item in model.opset_import}
    imports = [item for function in model.functions for item in function.opset_import]
    differs = any(
        versions.setdefault(item.domain, item.version) != item.version for item in imports
    )
    if differs:
        try:
            typed = onnx.shape_inference.infer_shapes(model)  # the converter needs types
            converted = inliner.inline_local_functions(typed, convert_version=True)
            if not converted.functions:
                return converted, True
        except FAILURES:
            pass
        # The reader takes an operator in any of its versions.
        for item in imports:
            item.version = versions[item.domain]
    return inliner.inline_local_functions(model), not differs


def sort_nodes(graph: Any) -> None:
    """ONNX demands running order, but ONNX Runtime does not, so some tools write any."""
    makers = {name: at for at, node in enumerate(graph.node) for name in node.output if name}
    needs = {
        at: {makers[name] for name in names_read(node) if name in makers} - {at}
        for at, node in enumerate(graph.node)
    }
    if any(max(earlier, default=-1) > at for at, earlier in needs.items()):
        try:
            nodes = [graph.node[at] for at in graphlib.TopologicalSorter(needs).static_order()]
        except graphlib.CycleError:
            raise ValueError("its nodes form a cycle") from None
        set_nodes(graph, nodes)


def set_nodes(graph: Any, nodes: list[Any]) -> None:
    holder = onnx.GraphProto(node=nodes)
    graph.ClearField("node")
    graph.node.extend(holder.node)


def typed_twin(model: Any) -> Any:
    """The model's graph with inferred shapes, no weights, and stand-ins for some nodes."""
    old = model.graph
    twin = onnx.ModelProto(ir_version=max(model.ir_version, 4), opset_import=model.opset_import)
    for part in ("node", "input", "output", "value_info"):
        getattr(twin.graph, part).extend(getattr(old, part))
    inputs = {value.name for value in old.input}
    for item in old.initializer:
        if math.prod(item.dims) <= LARGEST_SHAPE and not is_external(item):
            twin.graph.initializer.append(item)
        elif item.name not in inputs:
            value = onnx.helper.make_tensor_value_info(item.name, item.data_type, item.dims)
            twin.graph.input.append(value)
    for graph in graphs(twin.graph):
        for node in graph.node:
            if node.domain == "com.microsoft" and node.op_type in QUANTIZED:
                _standardize(node)
    return onnx.shape_inference.infer_shapes(twin, data_prop=True).graph


def _standardize(node: Any) -> None:
    """Inference stops at ONNX Runtime's own operators, so use one that gives the same shape."""
    row = QUANTIZED[node.op_type]
    if row.plain != "Identity":
        if any(item.name == "channels_last" and item.i for item in node.attribute):
            return
        node.op_type, node.input[:] = row.plain, node.input[row.codes]
    node.domain = ""
