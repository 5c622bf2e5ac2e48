"""Planning a repair: which operators run in float, and which producers get a new grid."""

from dataclasses import dataclass, field

import numpy as np

from quant.core.grid import QParams
from quant.models import bounds
from quant.models.graph import CARRIES_VALUES, Graph, Kind, Op, Tensor
from quant.models.grids import coincide
from quant.models.history import Histories, History
from quant.models.ranges import least
from quant.models.verdicts import Finding, Verdict
from quant.planner.collapse import FEWEST_LEVELS
from quant.planner.cover import choose_qparams

MOVES = {Kind.CONVERT, Kind.MOVE, Kind.PICK}
TAIL = MOVES | {Kind.JOIN}


class BeyondRepairError(Exception):
    def __init__(self, join: Op, reason: str) -> None:
        super().__init__(f"the join {join.name!r} collapses an input, and {reason}")


@dataclass
class Tail:
    graph: Graph
    replaced: set[Op]  # from the collapsed joins to the outputs
    bypassed: set[Op] = field(default_factory=set)  # before those joins; others may read them
    grids: dict[Tensor, QParams] = field(default_factory=dict)
    rectified: set[Tensor] = field(default_factory=set)  # whose grid did the work of a Relu


def plan_tail(graph: Graph, verdicts: list[Verdict]) -> Tail:
    blamed = _follow(graph, [verdict.join for verdict in verdicts if verdict.is_collapsed])
    tail = Tail(graph, set(graph.downstream(blamed.values(), TAIL)))
    histories = Histories(graph, blamed)
    order = {op: position for position, op in enumerate(graph.ops)}
    requantizers, homes = _trace(graph, histories)

    since: dict[Tensor, int] = {}  # the first operator to bypass, on the way to each tensor
    for verdict in verdicts:
        for finding in verdict.findings if verdict.join in tail.replaced else ():
            tensor = start = finding.tensor
            if tensor in blamed:
                continue
            if _is_lost(finding):
                start = homes.get(tensor, tensor)
                _restore(tail, histories[start], start, finding, verdict.join)
            elif tensor in requantizers and coincide(finding.history.last, finding.grid):
                start = requantizers[tensor].inputs[0]
            if start is not tensor:
                since[tensor] = order[graph.producers[start]] + 1 if start in graph.producers else 0
            if start.grid and not start.grid.qparams:
                raise BeyondRepairError(verdict.join, f"the grid of {start.name!r} cannot be read")

    for op in reversed(graph.ops):
        first = min((since[tensor] for tensor in op.outputs if tensor in since), default=None)
        if first is not None and first <= order[op]:
            tail.bypassed.add(op)
            since[op.inputs[0]] = min(first, since.get(op.inputs[0], first))
    for op in tail.replaced | tail.bypassed:
        for which, tensor in enumerate(op.outputs):
            extent = tensor.grid.extent if tensor.grid and tensor.grid.per_tensor else None
            # ONNX Runtime's quantizer drops a Relu whose grid starts at zero.
            if (
                extent
                and not extent.low
                and histories.result(op, which).range.hull[0] < -extent.step
            ):
                tail.rectified.add(tensor)
    return tail


def _follow(graph: Graph, collapsed: list[Op]) -> dict[Tensor, Op]:
    """Every tensor behind the collapsed joins, and the join that it is behind."""
    blamed = {join.outputs[0]: join for join in collapsed}
    for op in graph.ops:
        behind = [tensor for tensor in (*op.operands, *op.outputs) if tensor in blamed]
        if not behind:
            continue
        join = blamed[behind[0]]
        if op.is_nested:
            raise BeyondRepairError(join, "its result is used in a branch or a loop")
        if op.kind is Kind.MEASURE:
            continue
        if op.kind not in TAIL or not set(behind) <= {*op.inputs, *op.outputs}:
            raise BeyondRepairError(join, f"{op.type} {op.name!r} computes with its result")
        for tensor in op.outputs:
            blamed.setdefault(tensor, join)
    return blamed


def _trace(graph: Graph, histories: Histories) -> tuple[dict[Tensor, Op], dict[Tensor, Tensor]]:
    """For each tensor, its last requantization, and where its values were first on a grid."""
    requantizers: dict[Tensor, Op] = {}
    homes: dict[Tensor, Tensor] = {}
    for op in graph.ops:
        is_average = op.bound in (bounds.among, bounds.padded_average) and len(op.inputs) == 1
        if op.is_nested or not (op.kind in CARRIES_VALUES or is_average):
            continue
        before = op.inputs[0]
        if before not in histories or not (histories[before].is_quantized or before in homes):
            continue
        last = histories[before].last
        for tensor in op.outputs:
            homes[tensor] = homes.get(before, before)
            if op.kind in MOVES and last and tensor.grid and not coincide(tensor.grid, last):
                requantizers[tensor] = op
            elif op.kind in MOVES and before in requantizers:
                requantizers[tensor] = requantizers[before]
    return requantizers, homes


def _is_lost(finding: Finding) -> bool:
    """Whether the input has collapsed before it reaches the join."""
    if finding.status != "collapsed":
        return False
    limits = finding.history.range
    return finding.levels is None or limits.levels < FEWEST_LEVELS or not np.ptp(limits.hull)


def _restore(tail: Tail, history: History, home: Tensor, finding: Finding, join: Op) -> None:
    """Give `home` a grid for its proven range, unless the values are still whole there."""
    lost = BeyondRepairError(join, f"its values are lost before {home.name!r}")
    if finding.levels is None or history.is_starved:  # samples prove no range
        raise lost
    coarsest = finding.history.range.least_span / (FEWEST_LEVELS - 1)
    if least(history.range.step) <= coarsest:
        return
    old, producer = home.grid.qparams if home.grid else None, tail.graph.producers.get(home)
    if not (old and producer and producer.has_free_grid) or producer.is_nested:
        raise lost
    is_symmetric = old.dtype.kind == "i" and not np.any(old.zero_point)
    tail.grids[home] = choose_qparams(*history.range.hull, old.dtype, symmetric=is_symmetric)
    if tail.grids[home].scale > coarsest:
        raise lost
