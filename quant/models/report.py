"""What an audit found."""

import math
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias

from quant.core.grid import QParams
from quant.core.spec import TensorSpec
from quant.core.text import describe, printable, table

Shape: TypeAlias = tuple[int | None, ...] | None
Status: TypeAlias = Literal["collapsed", "unknown", "ok"]

WORST_FIRST: tuple[Status, ...] = ("collapsed", "unknown", "ok")


@dataclass(frozen=True)
class Input:
    shape: Shape
    qparams: QParams | None  # its earliest grid
    levels: float | None
    status: Status
    name: str = ""
    distinct: int | None = None
    source: str = ""  # the tensor that its values come from
    producer: str | None = None  # the operator that writes that one
    target: QParams | None = None  # the coarsest grid that it meets

    @property
    def ok(self) -> bool:
        return self.status != "collapsed"

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "ok" in state:  # pickled by version 0.1
            passed = "ok" if state["qparams"] else "unknown"
            state["status"] = passed if state.pop("ok") else "collapsed"
        self.__dict__.update(state)


@dataclass(frozen=True)
class Node:
    name: str
    op: str
    axis: int
    inputs: tuple[Input, ...]
    output: TensorSpec
    output_name: str
    exclude_as: str = ""  # its name for ONNX Runtime's quantizer

    @property
    def status(self) -> Status:
        return min((item.status for item in self.inputs), key=WORST_FIRST.index, default="ok")

    @property
    def ok(self) -> bool:
        return self.status != "collapsed"

    @property
    def levels(self) -> float:
        """Those of the input that has the fewest."""
        return min((item.levels or math.inf for item in self.inputs), default=math.inf)


@dataclass(frozen=True)
class Audit:
    """A model's quantized joins, worst first."""

    nodes: tuple[Node, ...]
    hidden: tuple[str, ...] = ()
    repairable: bool | None = None  # None in a pickle from version 0.1
    path: str = field(default="MODEL", compare=False)
    repaired: tuple[str, ...] = field(default=(), compare=False)
    now_float: tuple[str, ...] = field(default=(), compare=False)

    @property
    def ok(self) -> bool:
        return all(node.ok for node in self.nodes)

    def to_dict(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "unknown": self._unknown(),
            "hidden": list(self.hidden),
            "repairable": self.repairable,
            "repaired": list(self.repaired),
            "now_float": list(self.now_float),
            "nodes": list(map(_facts, self.nodes)),
        }

    def __str__(self) -> str:
        return self.text()

    def text(self, all_joins: bool = False) -> str:
        """The report. Healthy joins share a line unless `all_joins` is set."""
        if not self.nodes:
            return "no quantized joins"
        shown = [node for node in self.nodes if all_joins or node.status != "ok"]
        lines = list(_table(sorted(shown, key=lambda node: WORST_FIRST.index(node.status))))
        if healthy := len(self.nodes) - len(shown):
            other = "other " if shown else ""
            lines.append(f"{_count(healthy, f'{other}join')} ok (--all lists every join)")
        if advice := list(self._advice()):
            lines += ["", *advice]
        return "\n".join(map(printable, [*lines, self._last_line()]))

    def _unknown(self) -> int:
        return sum(item.status == "unknown" for node in self.nodes for item in node.inputs)

    def _advice(self) -> Iterator[str]:
        path = Path(self.path)
        if self.hidden:
            yield f"The audit cannot see into {', '.join(self.hidden)}: audit before compiling."
        if not self.ok:
            yield "A collapsed input keeps almost none of its values."
            if self.repairable:
                out = path.with_stem(f"{path.stem}-repaired")
                yield "To write a model without the collapse:"
                yield "  " + shlex.join(["quant", "repair", str(path), "-o", str(out)])
            elif self.repairable is not None:
                yield "This model cannot be repaired from its file alone."
            lead = "Or export" if self.repairable else "Export"
            yield from how_to_export(lead, [node.exclude_as for node in self.nodes if not node.ok])
        if self._unknown():
            yield "The file does not show the range of an input marked ?."
            if all(item.distinct is None for node in self.nodes for item in node.inputs):
                yield "To measure it on inputs of the model:"
                yield "  " + shlex.join(["quant", "audit", str(path), "--samples", "samples.npz"])

    def _last_line(self) -> str:
        failed = sum(not node.ok for node in self.nodes)
        verdict = f"FAILED: {failed} of {len(self.nodes)} joins" if failed else "ok"
        if unknown := self._unknown():
            return f"{verdict}, {'and' if failed else 'but'} {_count(unknown, 'input')} unknown"
        return verdict


def how_to_export(lead: str, exclude_as: list[str]) -> Iterator[str]:
    yield f"{lead} it again with the join's inputs as separate outputs, with similar ranges before"
    yield "the join (boxes in 0..1, say), or with the join and all that follows it in float."
    if names := [name for name in exclude_as if name]:
        yield f"For ONNX Runtime's quantizer, that starts with nodes_to_exclude={names}."


def _table(nodes: list[Node]) -> Iterator[str]:
    if not nodes:
        return
    rows = [["join", "op", "axis", "status", "levels of each input", "codes seen"]]
    for node in nodes:
        levels = " ".join(map(_levels, node.inputs))
        seen = " ".join("-" if i.distinct is None else str(i.distinct) for i in node.inputs)
        rows.append([node.name, node.op, str(node.axis), node.status, levels, seen])
    is_sampled = any(item.distinct is not None for node in nodes for item in node.inputs)
    title, *lines = table(rows if is_sampled else [row[:-1] for row in rows])
    yield title
    for line, node in zip(lines, nodes, strict=True):
        yield line
        for index, item in enumerate(node.inputs):
            if not item.ok:
                yield from _explanation(index, item, item.target or node.output.qparams)


def _levels(item: Input) -> str:
    if item.levels is None:
        return "-" if item.status == "ok" and item.distinct is None else "?"
    return f"{item.levels:.1f}"


def _explanation(index: int, item: Input, target: QParams | None) -> Iterator[str]:
    name = f", {item.name!r}," if item.name else ""
    if item.producer:
        origin = f" comes from {item.producer}"
    else:
        origin = f" comes from {item.source!r}" if item.source else ""
    yield f"  -> input {index}{name}{origin}"
    if item.qparams in (None, target):
        yield f"     and is put straight onto {target or 'a grid'}"
    else:
        yield f"     and goes from {item.qparams} to {target}"


def _facts(node: Node) -> dict[str, Any]:
    members = ("name", "status", "ok", "levels", "distinct", "source", "producer")
    return {
        "name": node.name,
        "op": node.op,
        "axis": node.axis,
        "status": node.status,
        "ok": node.ok,
        "inputs": [
            describe(item.shape, item.qparams) | {key: getattr(item, key) for key in members}
            for item in node.inputs
        ],
        "output": {"name": node.output_name} | describe(node.output.shape, node.output.qparams),
    }


def _count(number: int, noun: str) -> str:
    return f"1 {noun} is" if number == 1 else f"{number} {noun}s are"
