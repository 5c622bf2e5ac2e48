"""Turning an ONNX model into the neutral graph."""

from collections import ChainMap
from dataclasses import replace
from functools import partial
from operator import index
from pathlib import Path
from typing import Any

import numpy as np

from quant.models import bounds, routes
from quant.models import onnx_operators as table
from quant.models.graph import Graph, Kind, Op, Tensor
from quant.models.grids import Grid
from quant.models.onnx_data import array_of, onnx, subgraphs
from quant.models.onnx_shapes import typed_twin
from quant.models.report import Shape

UINT8 = onnx.TensorProto.UINT8
MOVES_CODES = (Kind.MOVE, Kind.PICK, Kind.POOL, Kind.JOIN, Kind.MERGE)


def graph_of(model: Any, folder: Path) -> Graph:
    reader = Reader(folder)
    graph = reader.graph
    graph.outputs = reader.read(model.graph, typed_twin(model))
    tensors = [reader.tensor(value.name) for value in model.graph.input]
    graph.inputs = {tensor: [tensor.name] for tensor in tensors if not tensor.load}
    return graph


class Reader:
    def __init__(self, folder: Path) -> None:
        self.folder, self.graph = folder, Graph()
        self.scope: ChainMap[str, Tensor] = ChainMap()
        self.types: ChainMap[str, tuple[Shape, Any]] = ChainMap()
        self.grids: dict[tuple[Any, ...], Grid] = {}
        self.uncast: dict[Tensor, Any] = {}  # the loader at the start of a chain of casts
        self.place = 0  # of the main graph's node that is being read

    @property
    def is_nested(self) -> bool:
        return len(self.scope.maps) > 1

    def read(self, graph: Any, twin: Any) -> list[Tensor]:
        """Returns the graph's outputs. `twin` has the same nodes, and their results' types."""
        for value in (*twin.output, *twin.value_info, *twin.input):
            self.types[value.name] = _type_of(value.type.tensor_type)
        for value in graph.input:
            self.define(value.name)
        for item in graph.initializer:
            self.set_constant(self.define(item.name), item)
        for place, (node, typed) in enumerate(zip(graph.node, twin.node, strict=True)):
            if not self.is_nested:
                self.place = place
            results = []
            for branch, typed_branch in zip(subgraphs(node), subgraphs(typed), strict=True):
                self.scope, self.types = self.scope.new_child(), self.types.new_child()
                results.append(self.read(branch, typed_branch))
                self.scope, self.types = self.scope.parents, self.types.parents
            self.read_node(node, results)
        return [self.tensor(value.name) for value in graph.output]

    def define(self, name: str) -> Tensor:
        if not isinstance(name, str):
            raise ValueError(f"the name {name!r} is not text")
        shape, dtype = self.types.get(name, (None, None))
        if shape is None:  # ONNX Runtime's quantizer leaves the float tensors' shapes in the file
            shape = self.types.get(name.removesuffix("_quantized"), (None, None))[0]
        self.scope[name] = Tensor(name, name, shape, dtype)
        return self.scope[name]

    def tensor(self, name: str) -> Tensor:
        return self.scope.get(name) or self.define(name)

    def set_constant(self, tensor: Tensor, value: Any) -> None:
        if isinstance(value, onnx.TensorProto):
            tensor.shape, tensor.dtype = tuple(value.dims), _dtype(value.data_type)
            if value.data_type != onnx.TensorProto.STRING:
                tensor.load = partial(array_of, value, self.folder)
        elif (array := np.asarray(value)).dtype.kind in "if":
            array = array.astype(np.float32) if array.dtype.kind == "f" else array
            tensor.shape, tensor.dtype, tensor.load = array.shape, array.dtype, lambda: array

    def read_node(self, node: Any, branch_results: list[list[Tensor]]) -> None:
        slots = [self.tensor(name) if name else None for name in node.input]
        operands = [*filter(None, slots), *(t for results in branch_results for t in results)]
        outputs = [self.define(name) for name in node.output if name]
        name = str(node.name or (outputs[0].name if outputs else ""))
        op = Op(str(node.op_type), name, self.place, operands, outputs, operands, self.is_nested)
        op.is_sampled = not self.is_nested
        if node.domain not in table.DOMAINS or not outputs:
            return self.graph.add(op)
        options = {item.name: onnx.helper.get_attribute_value(item) for item in node.attribute}
        if op.type == "If":
            for output, *results in zip(outputs, *branch_results, strict=True):
                merge = replace(op, kind=Kind.MERGE, inputs=results, outputs=[output])
                self.pass_codes_on(merge)
                self.graph.add(merge)
        elif not self.fold_constant(op, options):
            if op.type in table.QUANTIZED:
                self.read_grids(op, slots, options)
            _classify(op, partial(_setting, options, slots))
            if op.kind is Kind.JOIN:
                is_renamed = op.type in table.QUANTIZED
                op.exclude_as = str(node.name).removesuffix("_quant" if is_renamed else "")
            if op.type == "DynamicQuantizeLinear":
                outputs[0].grid = Grid(lambda: None, per_tensor=True)
            elif op.kind in MOVES_CODES and op.type not in table.QUANTIZED:
                self.pass_codes_on(op)
            self.graph.add(op)

    def fold_constant(self, op: Op, options: dict[str, Any]) -> bool:
        output = op.outputs[0]
        if op.type == "Constant" and options:
            self.set_constant(output, next(iter(options.values())))
        elif op.type == "ConstantOfShape":  # as one value, spread out
            value = Tensor(output.name, None)
            self.set_constant(value, options.get("value", 0.0))
            self.graph.add(replace(op, kind=Kind.MOVE, route=routes.lost, inputs=[value]))
        elif op.type in ("Identity", "Cast") and (source := op.operands[0]).load:
            load = self.uncast[output] = self.uncast.get(source, source.load)
            dtype = _dtype(options["to"]) if op.type == "Cast" else source.dtype
            output.shape, output.dtype = source.shape, dtype
            output.load = lambda: None if (array := load()) is None else array.astype(dtype)
        else:
            return False
        return True

    def read_grids(self, op: Op, slots: list[Tensor | None], options: dict[str, Any]) -> None:
        row, output = table.QUANTIZED[op.type], op.outputs[0]
        padded = [*slots, *[None] * 9]
        inputs = []
        for at in range(len(slots))[row.codes]:
            codes = self.tensor("") if (slot := slots[at]) is None else slot
            grid = self.grid(padded[at + 1], padded[at + 2], codes, options)
            inputs.append(self.as_read(op, codes, grid))
        op.inputs = inputs or op.operands[:1]
        op.operands = [*op.operands, *inputs]
        if row.result is not None and padded[row.result]:
            scale, zero = padded[row.result : row.result + 2]
            default = inputs[0].dtype if inputs else _dtype(options.get("output_dtype") or UINT8)
            output.dtype = zero.dtype if zero else default
            output.grid, op.has_free_grid = self.grid(scale, zero, output, options), True
        elif op.type == "DequantizeLinear" and padded[1] and not options.get("output_dtype"):
            output.dtype = padded[1].dtype

    def grid(self, scale: Any, zero: Any, codes: Tensor, options: dict[str, Any]) -> Grid:
        dtype = (zero.dtype if zero else None) or codes.dtype
        per_tensor = routes.size_of(scale.shape) == 1
        axis = None if per_tensor else options.get("axis", 1)
        key = scale, zero, dtype, axis, options.get("block_size", 0)
        if key not in self.grids:
            self.grids[key] = Grid(partial(_grid_arguments, *key), per_tensor)
        return self.grids[key]

    def as_read(self, reader: Op, codes: Tensor, grid: Grid) -> Tensor:
        """`codes`, or a twin on `grid` if they were written on another one."""
        waiting = [codes]
        for tensor in waiting:  # codes that nothing quantized mean what their first reader says
            if tensor.grid is None:
                tensor.grid, producer = grid, self.graph.producers.get(tensor)
                if producer and producer.kind in MOVES_CODES and grid.per_tensor:
                    waiting += producer.inputs
                elif producer and producer.kind is not Kind.JOIN and _is_bare(producer.inputs):
                    producer.kind, producer.bound = Kind.COMPUTE, None  # it worked on integers
                    producer.clamp = bounds.ANYTHING
        if codes.grid is grid or (codes.grid and codes.grid.qparams == grid.qparams):
            return codes
        twin = replace(codes, grid=grid)
        self.graph.add(
            replace(reader, kind=Kind.REREAD, inputs=[codes], operands=[codes], outputs=[twin])
        )
        return twin

    def pass_codes_on(self, op: Op) -> None:
        grid = next((tensor.grid for tensor in op.inputs if tensor.grid), None)
        if grid and grid.per_tensor:
            op.inputs = [self.as_read(op, tensor, grid) for tensor in op.inputs]
            op.operands = [*op.operands, *op.inputs]
            for tensor in op.outputs:
                tensor.grid, tensor.dtype = grid, op.inputs[0].dtype


def _classify(op: Op, setting: table.Setting) -> None:
    is_quantized = op.type in table.QUANTIZED and op.type not in table.CONVERSIONS
    plain = table.QUANTIZED[op.type].plain if is_quantized else op.type
    mode = setting("mode", None, b"nearest") if plain in ("Resize", "Upsample") else b"nearest"
    if setting("channels_last", None, 0):  # no plain operator does the same
        return
    if plain == "Concat":
        op.kind, op.axis = Kind.JOIN, index(setting("axis", None, None))
    elif plain in table.CARRIERS and mode == b"nearest":
        kind, route = table.CARRIERS[plain]
        clamp = table.clamp_of(plain, setting) if kind is Kind.CLIP else bounds.ANYTHING
        # Integers may turn out to be codes, to which casts and limits do not apply.
        is_real = all(map(_may_be_real, (op.inputs[0], op.outputs[0])))
        if clamp and (is_real or not (kind is Kind.CLIP or plain.startswith("Cast"))):
            op.kind, op.clamp, op.inputs = kind, clamp, op.inputs[:1]
            op.route = table.ROUTES[plain](setting) if plain in table.ROUTES else route
            if kind is not Kind.PICK:  # further outputs are masks and positions
                op.outputs = op.outputs[:1]
    elif plain == "ReduceSum":
        op.inputs = op.inputs[:1]
        op.bound = bounds.total(op.inputs[0].shape, op.outputs[0].shape)
    elif plain == "LeakyRelu":
        op.bound = bounds.leaky_relu(setting("alpha", None, 0.01))
    elif (
        plain in table.BOUNDED
        and mode != b"cubic"
        and (is_quantized or _may_be_real(op.outputs[0]))
    ):
        op.bound, operands = table.BOUNDED[plain]
        op.inputs = op.inputs[operands]


def _is_bare(tensors: list[Tensor]) -> bool:
    return not any(tensor.grid for tensor in tensors)


def _may_be_real(tensor: Tensor) -> bool:
    return tensor.grid is None and (tensor.dtype is None or tensor.dtype.kind not in "iubO")


def _setting(
    options: dict[str, Any], slots: list[Tensor | None], name: str, at: int | None, default: Any
) -> Any:
    tensor = slots[at] if at is not None and at < len(slots) else None
    if name in options or tensor is None:
        return options.get(name, default)
    array = tensor.load() if tensor.load else None
    return table.RUN_TIME if array is None else array.tolist()


def _grid_arguments(
    scale: Tensor, zero: Tensor | None, dtype: Any, axis: int | None, block_size: int
) -> dict[str, Any] | None:
    scales = scale.load() if scale.load else None
    zeros = np.zeros(()) if zero is None else zero.load() if zero.load else None
    if scales is None or zeros is None or dtype is None:
        return None
    scales, zeros, block = scales.astype(np.float32), zeros.astype(np.float64), None
    if block_size and axis is not None:
        rank = scales.ndim
        axis, block = None, tuple(block_size if at == axis % rank else 1 for at in range(rank))
    else:
        scales, zeros = scales.squeeze(), zeros.squeeze()
    return {"scale": scales, "zero_point": zeros, "dtype": dtype, "axis": axis, "block": block}


def _dtype(element_type: int) -> Any:
    return onnx.helper.tensor_dtype_to_np_dtype(element_type) if element_type else None


def _type_of(tensor_type: Any) -> tuple[Shape, Any]:
    lengths = [dim.dim_value if dim.HasField("dim_value") else -1 for dim in tensor_type.shape.dim]
    shape = tuple(None if length < 0 else length for length in lengths)
    return shape if tensor_type.HasField("shape") else None, _dtype(tensor_type.elem_type)
