"""The edits that a repair makes to a TFLite model."""

import copy
from collections import defaultdict
from typing import Any

import numpy as np

from quant.core.grid import QParams
from quant.models.graph import Op, Tensor
from quant.models.tflite_graph import DATA_COMES_SECOND, listed, schema, tensor_of

# The first version of DEQUANTIZE that takes each type of code.
DEQUANTIZE_VERSIONS = {"uint8": 1, "int8": 2, "int16": 3}
PER_AXIS_VERSION = 5


class TfliteEditor:
    def __init__(self, model: Any) -> None:
        self.model = model
        self.added: dict[tuple[int, int], list[Any]] = defaultdict(list)

    def stored(self, tensor: Tensor) -> Any:
        return self.model.subgraphs[tensor.key[0]].tensors[tensor.key[1]]

    def operator(self, op: Op) -> Any:
        return self.model.subgraphs[op.place[0]].operators[op.place[1]]

    def new_tensor(self, like: Tensor, qparams: QParams | None = None) -> Tensor:
        tensors, new = self.model.subgraphs[like.key[0]].tensors, copy.copy(self.stored(like))
        new.name, new.buffer = f"{like.name}/repair{len(tensors)}".encode(), 0
        if qparams is None:
            new.type, new.quantization = schema.TensorType.FLOAT32, None
        else:
            new.quantization = schema.QuantizationParametersT()
            new.quantization.scale = np.array([qparams.scale], np.float32)
            new.quantization.zeroPoint = np.array([qparams.zero_point], np.int64)
        tensors.append(new)
        return tensor_of(self.model, new, (like.key[0], len(tensors) - 1))

    def make_float(self, tensor: Tensor) -> None:
        stored = self.stored(tensor)
        stored.type, stored.quantization = schema.TensorType.FLOAT32, None

    def convert(self, at: Op, source: Tensor, target: Tensor) -> None:
        if source.grid is None:
            self.add(at, "CAST", source, target)
        elif source.grid.per_tensor:
            self.add(
                at, "DEQUANTIZE", source, target, DEQUANTIZE_VERSIONS.get(str(source.dtype), 1)
            )
        else:
            self.add(at, "DEQUANTIZE", source, target, PER_AXIS_VERSION)

    def relu(self, at: Op, source: Tensor, target: Tensor) -> None:
        self.add(at, "RELU", source, target)

    def repeat(self, op: Op, inputs: list[Tensor], outputs: list[Tensor]) -> None:
        new = copy.copy(self.operator(op))
        new.inputs, new.outputs = listed(new.inputs), [tensor.key[1] for tensor in outputs]
        first = int(op.type in DATA_COMES_SECOND)
        new.inputs[first : first + len(inputs)] = [tensor.key[1] for tensor in inputs]
        if op.type == "PADV2" and (filler := op.operands[2]).grid:
            self.convert(op, filler, real := self.new_tensor(filler))
            new.inputs[2] = real.key[1]
        self.added[op.place].append(new)

    def regrid(self, op: Op, output: Tensor) -> None:
        new = copy.copy(self.operator(op))
        new.outputs = [output.key[1]]
        self.added[op.place].append(new)

    def add(self, at: Op, name: str, source: Tensor, target: Tensor, version: int = 1) -> None:
        number, codes = getattr(schema.BuiltinOperator, name), self.model.operatorCodes
        known = [(max(c.builtinCode, c.deprecatedBuiltinCode), c.version) for c in codes]
        if (number, version) not in known:
            codes.append(code := schema.OperatorCodeT())
            code.builtinCode, code.deprecatedBuiltinCode, code.version = number, number, version
            known.append((number, version))
        new = schema.OperatorT()
        new.opcodeIndex = known.index((number, version))
        new.inputs, new.outputs = [source.key[1]], [target.key[1]]
        self.added[at.place].append(new)

    def finish(self, replaced: set[Op], spare: set[Op]) -> None:
        gone, optional = {op.place for op in replaced}, {op.place for op in spare}
        for number, subgraph in enumerate(self.model.subgraphs):
            used, kept = set(listed(subgraph.outputs)), []
            for index, old in reversed(list(enumerate(listed(subgraph.operators)))):
                place = number, index
                is_idle = place in optional and used.isdisjoint(listed(old.outputs))
                for operator in [old] * (place not in gone and not is_idle) + self.added[place][
                    ::-1
                ]:
                    kept.append(operator)
                    used.update(listed(operator.inputs))
            subgraph.operators = kept[::-1]
