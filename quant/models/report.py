"""What an audit found."""

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

from quant.core.grid import QParams
from quant.core.spec import TensorSpec
from quant.core.text import describe, table

Shape: TypeAlias = tuple[int | None, ...] | None

REMEDY = """\
A collapsed input keeps almost none of its values. Make these inputs separate outputs of the model,
bring them to similar ranges before the join (boxes in 0..1, say), or leave the join in float."""
BLIND_SPOT = """\
Not visible here: a converter that gave a producer the shared scale leaves no trace in the file."""


@dataclass(frozen=True)
class Input:
    """`qparams` and `levels` are None for a float input, whose range the file does not give."""

    shape: Shape
    qparams: QParams | None
    levels: float | None
    ok: bool


@dataclass(frozen=True)
class Node:
    name: str
    op: str
    axis: int
    inputs: tuple[Input, ...]
    output: TensorSpec
    output_name: str

    @property
    def ok(self) -> bool:
        return all(item.ok for item in self.inputs)

    @property
    def levels(self) -> float:
        """Those of the input that has the fewest."""
        return min((item.levels or math.inf for item in self.inputs), default=math.inf)


@dataclass(frozen=True)
class Audit:
    """A model's quantized joins, worst first."""

    nodes: tuple[Node, ...]

    @property
    def ok(self) -> bool:
        return all(node.ok for node in self.nodes)

    def to_dict(self) -> dict[str, Any]:
        nodes = [
            {
                "name": node.name,
                "op": node.op,
                "axis": node.axis,
                "ok": node.ok,
                "inputs": [
                    {**describe(item.shape, item.qparams), "levels": item.levels, "ok": item.ok}
                    for item in node.inputs
                ],
                "output": {"name": node.output_name}
                | describe(node.output.shape, node.output.qparams),
            }
            for node in self.nodes
        ]
        return {"ok": self.ok, "nodes": nodes}

    def __str__(self) -> str:
        if not self.nodes:
            return "no quantized joins"
        cells = [
            [
                node.name,
                node.op,
                str(node.axis),
                "ok" if node.ok else "collapsed",
                " ".join(
                    "-" if item.levels is None else f"{item.levels:.1f}" for item in node.inputs
                ),
            ]
            for node in self.nodes
        ]
        title, *rows = table([["join", "op", "axis", "status", "levels of each input"], *cells])
        lines = [title]
        for line, node in zip(rows, self.nodes, strict=True):
            lines.append(line)
            lines += [
                f"  -> input {index} of {node.output_name!r} goes from {item.qparams} "
                f"to {node.output.qparams}"
                for index, item in enumerate(node.inputs)
                if not item.ok
            ]
        failed = sum(not node.ok for node in self.nodes)
        verdict = [REMEDY, f"FAILED: {failed} of {len(rows)} joins"] if failed else ["ok"]
        return "\n".join([*lines, "", BLIND_SPOT, *verdict])
