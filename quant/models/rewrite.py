"""Carrying out a repair, whatever the format."""

from dataclasses import replace

import numpy as np

from quant.models.formats import Editor
from quant.models.graph import Kind, Op, Tensor
from quant.models.tail import Tail


def rewrite(tail: Tail, editor: Editor) -> tuple[str, ...]:
    """Returns the names of the outputs that were codes and are now float32."""
    graph = tail.graph
    outputs = [t for t in dict.fromkeys(graph.outputs) if graph.producers.get(t) in tail.replaced]
    now_float = [tensor for tensor in outputs if tensor.grid]
    for tensor in now_float:
        editor.make_float(tensor)
    writer = Writer(tail, editor, [*outputs])
    for op in graph.ops:
        if op in tail.replaced or op in tail.bypassed:
            writer.in_float(op)
        elif op.kind is Kind.MEASURE and graph.producers.get(op.inputs[0]) in tail.replaced:
            editor.repeat(op, [writer.floats[op.inputs[0]]], op.outputs)
            writer.replaced.add(op)
    regridded = {graph.producers[tensor] for tensor in tail.grids}
    editor.finish(writer.replaced, tail.bypassed | regridded)
    return tuple(tensor.name for tensor in now_float)


class Writer:
    def __init__(self, tail: Tail, editor: Editor, outputs: list[Tensor]) -> None:
        self.tail, self.editor, self.replaced = tail, editor, set(tail.replaced)
        self.floats: dict[Tensor, Tensor] = {}  # the float32 tensor that stands for each old one
        self.outputs = {t: replace(t, grid=None, dtype=_float_type(t)) for t in outputs}
        # Conversions vanish, so the operator before them writes the output itself.
        self.targets = {t: new for t, new in self.outputs.items() if new.dtype == np.float32}
        for op in reversed(tail.graph.ops):
            if op in tail.replaced and self.vanishes(op) and op.outputs[0] in self.targets:
                self.targets.setdefault(op.inputs[0], self.targets[op.outputs[0]])

    def vanishes(self, op: Op) -> bool:
        return op.kind is Kind.CONVERT and op.outputs[0] not in self.tail.rectified

    def in_float(self, op: Op) -> None:
        inputs = [self.float_of(tensor, op) for tensor in op.inputs]
        results = inputs
        if op.kind is not Kind.CONVERT:
            results = [
                self.editor.new_tensor(old) if old in self.tail.rectified else self.target(old)
                for old in op.outputs
            ]
            self.editor.repeat(op, inputs, results)
        for old, new in zip(op.outputs, results, strict=False):
            self.floats[old] = new
            if old in self.tail.rectified:
                self.floats[old] = self.target(old)
                self.editor.relu(op, new, self.floats[old])
            if old in self.outputs and self.floats[old] is not self.outputs[old]:
                self.editor.convert(op, self.floats[old], self.outputs[old])

    def target(self, old: Tensor) -> Tensor:
        return self.targets.get(old) or self.editor.new_tensor(old)

    def float_of(self, old: Tensor, reader: Op) -> Tensor:
        if old not in self.floats:
            self.floats[old] = source = old
            if old in self.tail.grids:
                source = self.editor.new_tensor(old, self.tail.grids[old])
                self.editor.regrid(self.tail.graph.producers[old], source)
            if source.grid or _float_type(source) != np.float32:
                self.floats[old] = self.editor.new_tensor(old)
                self.editor.convert(reader, source, self.floats[old])
        return self.floats[old]


def _float_type(tensor: Tensor) -> np.dtype[np.generic]:
    return np.dtype(np.float32) if tensor.grid or tensor.dtype is None else tensor.dtype
