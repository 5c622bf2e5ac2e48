"""The status of each input of each quantized join."""

import math
from dataclasses import dataclass

import numpy as np

from quant.core.grid import QParams
from quant.core.spec import TensorSpec
from quant.models.future import Future, futures_of
from quant.models.graph import Graph, Op, Tensor
from quant.models.grids import Grid, coincide, lie_on
from quant.models.history import Histories, History, real_values
from quant.models.ranges import along, most
from quant.models.report import Input, Node, Status


@dataclass
class Finding:
    """An input of a join."""

    tensor: Tensor
    history: History
    future: Future | None
    status: Status = "ok"
    levels: float | None = None
    is_direct: bool = False  # written straight onto the join's grid
    distinct: int | None = None

    @property
    def grid(self) -> Grid | None:
        """The join's, or for a float result the input's last one."""
        return self.future.first if self.future else self.history.last

    @property
    def is_constant(self) -> bool:
        return self.history.is_constant or self.history.range.hull == (0, 0)


@dataclass
class Verdict:
    join: Op
    future: Future | None
    findings: list[Finding]

    @property
    def is_collapsed(self) -> bool:
        return any(finding.status == "collapsed" for finding in self.findings)


def judge(graph: Graph) -> list[Verdict]:
    """The joins that have a quantized input or result, in running order."""
    histories = Histories(graph, [tensor for join in graph.joins for tensor in join.inputs])
    futures, verdicts = futures_of(graph), []
    for join in graph.joins:
        future, parts = futures[join]
        pairs = zip(join.inputs, parts, strict=True)
        findings = [Finding(tensor, histories[tensor], part) for tensor, part in pairs]
        if future or any(finding.history.is_quantized for finding in findings):
            filled = [finding for finding in findings if not finding.tensor.is_empty]
            for finding in filled:
                _judge_alone(finding)
            _judge_together(filled)
            verdicts.append(Verdict(join, future, findings))
    return verdicts


def _judge_alone(finding: Finding) -> None:
    history, future, limits = finding.history, finding.future, finding.history.range
    levels = min(limits.levels, future.levels(limits)) if future else limits.levels
    if history.is_starved and limits.hull[0] == limits.hull[1]:
        levels = 1
    if levels < math.inf:
        extent = finding.grid.extent if finding.grid else None
        finding.levels = float(min(levels, extent.codes) if extent else levels)
    if levels < history.needed_levels:
        finding.status = "ok" if history.is_constant and _is_unchanged(finding) else "collapsed"
        return
    is_unbounded = not all(map(math.isfinite, limits.hull))
    if history.is_obscure or (
        future and (is_unbounded or future.levels_at_worst(limits) < history.needed_levels)
    ):
        finding.status, finding.levels = "unknown", None


def _judge_together(findings: list[Finding]) -> None:
    """Of the inputs that were written straight onto the shared grid, only one set its range."""
    grids = [finding.grid for finding in findings if finding.grid]
    if not grids or not all(coincide(grid, grids[0]) for grid in grids):
        return
    for finding in findings:
        finding.is_direct = finding.history.is_direct and coincide(finding.history.last, grids[0])
    rivals = [finding for finding in findings if finding.is_direct and _may_set_range(finding)]
    if len({finding.history.source for finding in rivals}) > 1:
        for finding in rivals:
            if not finding.is_constant:
                finding.status, finding.levels = "unknown", None


def _may_set_range(finding: Finding) -> bool:
    if finding.is_constant and finding.grid and finding.grid.extent:
        return (finding.levels or 0) > finding.grid.extent.codes / 2
    return finding.status != "collapsed"


def _is_unchanged(finding: Finding) -> bool:
    """Whether a constant's values lie on the coarsest grids behind and before it."""
    source = finding.history.source
    assert source.load
    values = np.float64(real_values(source.load(), source))
    for side in filter(None, [finding.history.range, finding.future]):
        is_unmoved = np.shape(values) == finding.tensor.shape
        step = along(side.step, side.axis, values.ndim) if is_unmoved else most(side.step)
        if np.all(step) and not lie_on(values, step):
            return False
    return True


def node_of(verdict: Verdict, graph: Graph) -> Node:
    join, result = verdict.join, verdict.join.outputs[0]
    output = _spec_of(result, verdict.future.first.qparams if verdict.future else None)
    inputs = tuple(_input_of(finding, graph) for finding in verdict.findings)
    op = "stack" if join.stacks else "concat"
    return Node(join.name, op, join.join_axis, inputs, output, result.name, join.exclude_as)


def _spec_of(result: Tensor, qparams: QParams | None) -> TensorSpec:
    if qparams is None:
        return TensorSpec(result.shape, result.dtype or np.float32)
    try:
        return TensorSpec(result.shape, qparams.dtype, qparams)
    except ValueError:  # the result is moved before it meets a per-axis grid
        return TensorSpec(None, qparams.dtype, qparams)


def _input_of(finding: Finding, graph: Graph) -> Input:
    history, future = finding.history, finding.future
    own, target = history.first or history.last, future.coarsest if future else history.last
    producer = graph.producers.get(history.origin)
    return Input(
        finding.tensor.shape,
        own.qparams if own else None,
        finding.levels,
        finding.status,
        finding.tensor.name,
        finding.distinct,
        history.origin.name,
        f"{producer.type} {producer.name}" if producer else None,
        target.qparams if target else None,
    )
