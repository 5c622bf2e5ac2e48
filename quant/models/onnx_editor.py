"""The edits that a repair makes to an ONNX model."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from quant.core.dtypes import traits_of
from quant.core.grid import QParams
from quant.models.graph import Kind, Op, Tensor
from quant.models.grids import Grid
from quant.models.onnx_data import graphs, names_read, onnx
from quant.models.onnx_operators import QUANTIZED
from quant.models.onnx_shapes import set_nodes

FLOAT32 = np.dtype(np.float32)
# This opset added 4-bit and 16-bit codes, and QuantizeLinear's `output_dtype`.
WIDER_OPSET = 21
# ONNX Runtime carries a DequantizeLinear's grid through these.
PASS_GRIDS_ON = ("MaxPool", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze")
MAY_VANISH = ("Identity", "Cast", "Dropout", "Expand")  # its optimizer removes them first


class OnnxEditor:
    def __init__(self, model: Any) -> None:
        self.model, self.graph = model, model.graph
        self.added: dict[int, list[Any]] = defaultdict(list)
        self.outputs = {value.name: value for value in self.graph.output}
        self.opset = max(i.version for i in model.opset_import if i.domain in ("", "ai.onnx"))
        self.names: set[str] = set()
        for graph in graphs(self.graph):
            self.names |= {item.name for item in (*graph.input, *graph.initializer, *graph.node)}
            self.names |= {name for node in graph.node for name in node.output}

    def new_name(self, stem: str) -> str:
        name = stem
        while name in self.names:
            name = f"{stem}{len(self.names)}" if name == stem else f"{name}_"
        self.names.add(name)
        return name

    def new_tensor(self, like: Tensor, qparams: QParams | None = None) -> Tensor:
        name = self.new_name(f"{like.name}_{'float' if qparams is None else 'regridded'}")
        if qparams is None:
            return Tensor(name, name, like.shape, FLOAT32)
        return Tensor(name, name, like.shape, qparams.dtype, Grid.of(qparams))

    def make_float(self, tensor: Tensor) -> None:
        for value in self.graph.output:
            if value.name == tensor.key:
                value.type.tensor_type.elem_type = onnx.TensorProto.FLOAT

    def add(self, at: Op, op_type: str, inputs: list[str], target: Tensor, **options: Any) -> None:
        name = self.new_name(f"{target.name}_{op_type}")
        node = onnx.helper.make_node(op_type, inputs, [target.key], name, **options)
        self.added[at.place].append(node)

    def add_grid(self, codes: Tensor, scale_type: Any = FLOAT32) -> list[str]:
        assert codes.grid and codes.grid.qparams
        qparams = codes.grid.qparams
        arrays = {
            self.new_name(f"{codes.name}_scale"): np.asarray(qparams.scale, scale_type),
            self.new_name(f"{codes.name}_zero_point"): np.asarray(
                qparams.zero_point, qparams.dtype
            ),
        }
        for name, array in arrays.items():
            self.graph.initializer.append(item := onnx.numpy_helper.from_array(array, name))
            if self.model.ir_version < 4:  # where every initializer is an input too
                value = onnx.helper.make_tensor_value_info(name, item.data_type, item.dims)
                self.graph.input.append(value)
        return list(arrays)

    def convert(self, at: Op, source: Tensor, target: Tensor) -> None:
        if source.grid and (qparams := source.grid.qparams):
            is_standard = traits_of(qparams.dtype).bits == 8 or self.opset >= WIDER_OPSET
            inputs = [source.key, *self.add_grid(source)]
            domain = None if is_standard else "com.microsoft"
            cut = {"axis": qparams.axis}
            if qparams.block is not None:  # ONNX has blocks along one axis
                sizes = [size or 1 for size in qparams.block]
                cut = {"axis": sizes.index(max(sizes)), "block_size": max(sizes)}
            self.add(at, "DequantizeLinear", inputs, target, domain=domain, **cut)
        else:
            element_type = onnx.helper.np_dtype_to_tensor_dtype(target.dtype)
            self.add(at, "Cast", [source.key], target, to=element_type)

    def relu(self, at: Op, source: Tensor, target: Tensor) -> None:
        self.add(at, "Relu", [source.key], target)

    def copy_of(self, op: Op) -> Any:
        node = onnx.NodeProto()
        node.CopyFrom(self.graph.node[op.place])
        return node

    def repeat(self, op: Op, inputs: list[Tensor], outputs: list[Tensor]) -> None:
        node = self.copy_of(op)
        if op.type in QUANTIZED:
            options = [item for item in node.attribute if item.name != "channels_last"]
            plain = QUANTIZED[op.type].plain
            node = onnx.NodeProto(op_type=plain, name=node.name, attribute=options)
        node.input[: len(inputs)] = [tensor.key for tensor in inputs]
        unread = [self.new_name(name) for name in node.output[len(outputs) :] if name]
        node.output[:] = [*(tensor.key for tensor in outputs), *unread]
        if op.kind not in (Kind.JOIN, Kind.MEASURE):  # the original may stay
            node.name = self.new_name(f"{op.name}_float")
        # Limits and padding have the type of the data.
        for at in {"Pad": [2], "Clip": [1, 2]}.get(op.type, []):
            if node.input[at:] and node.input[at] and op.inputs[0].dtype not in (None, FLOAT32):
                old = replace(op.inputs[0], name=node.input[at], key=node.input[at])
                self.convert(op, old, new := self.new_tensor(old))
                node.input[at] = new.key
        self.added[op.place].append(node)

    def regrid(self, op: Op, output: Tensor) -> None:
        node, at = self.copy_of(op), QUANTIZED[op.type].result
        assert at is not None
        scale = next(tensor for tensor in op.operands if tensor.key == node.input[at])
        node.input[at : at + 2] = self.add_grid(output, scale.dtype)
        node.output[0], node.name = output.key, self.new_name(f"{op.name}_regridded")
        self.added[op.place].append(node)

    def finish(self, replaced: set[Op], spare: set[Op]) -> None:
        gone, optional = {op.place for op in replaced}, {op.place for op in spare}
        used, freed, kept = set(self.outputs), set[str](), []
        for place, old in reversed(list(enumerate(self.graph.node))):
            is_optional = place in optional or not freed.isdisjoint(old.output)
            nodes = self.added[place][::-1]
            if place in gone or (is_optional and used.isdisjoint(old.output)):
                freed.update(old.input, old.output)
            else:
                nodes.insert(0, old)
            for node in nodes:
                kept.append(node)
                used.update(names_read(node))
        changed = freed | {n for nodes in self.added.values() for new in nodes for n in new.output}
        set_nodes(self.graph, list(self.fenced(kept[::-1], changed)))
        inputs = {value.name for value in self.graph.input}
        stale = (freed - used - inputs) | (freed & self.outputs.keys())
        for items in (self.graph.initializer, self.graph.value_info):
            _remove(items, stale)

    def fenced(self, nodes: list[Any], changed: set[str]) -> Iterator[Any]:
        """`nodes`, with a Sum of one term between a DequantizeLinear and a move that stays float.

        Otherwise ONNX Runtime quantizes the move's result again. From opset 21, with int8 codes,
        it then rejects the node that it added, and the model does not load.
        """
        dequantized: set[str] = set()
        for node in nodes:
            if node.op_type == "DequantizeLinear" or (
                node.op_type in MAY_VANISH and node.input[0] in dequantized
            ):
                dequantized.add(node.output[0])
            is_exposed = node.op_type in PASS_GRIDS_ON and node.input[0] in dequantized
            if is_exposed and node.output[0] in changed and self.opset >= WIDER_OPSET:
                name = self.new_name(f"{node.input[0]}_fence")
                yield onnx.helper.make_node("Sum", node.input[:1], [name], name)
                node.input[0] = name
            yield node


def _remove(items: Any, names: set[str]) -> None:
    """In linear time, and without copying the weights."""
    count = sum(item.name in names for item in items)
    items.sort(key=lambda item: item.name in names)
    del items[len(items) - count :]
