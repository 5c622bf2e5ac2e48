"""Auditing and repairing, from a file to a report."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from quant.core.text import printable
from quant.io.containers import suffix_of
from quant.models.formats import Model, open_model, reading
from quant.models.graph import Graph
from quant.models.report import Audit, how_to_export
from quant.models.rewrite import rewrite
from quant.models.samples import settle
from quant.models.tail import BeyondRepairError, plan_tail
from quant.models.verdicts import Verdict, judge, node_of


def audit_file(path: Path, samples: Iterable[Any] | None) -> Audit:
    model = open_model(path)
    graph, verdicts = _examine(model, path)
    if samples is not None:
        settle(model, graph, verdicts, samples)
    return _report(graph, verdicts, path)


def repair_file(path: Path, out: Path) -> Audit:
    model = open_model(path)
    suffix_of(out, (path.suffix.lower(),))
    graph, verdicts = _examine(model, path)
    now_float: tuple[str, ...] = ()
    if collapsed := [verdict.join for verdict in verdicts if verdict.is_collapsed]:
        try:
            with np.errstate(all="ignore"):
                now_float = rewrite(plan_tail(graph, verdicts), model.editor())
            graph, verdicts = _examine(model, path)
            for verdict in verdicts:
                if verdict.is_collapsed:
                    raise BeyondRepairError(verdict.join, "a float tail would not bring it back")
        except BeyondRepairError as error:
            advice = how_to_export("Export", [join.exclude_as for join in collapsed])
            message = " ".join([f"cannot repair {path}: {error}.", *advice])
            raise ValueError(printable(message)) from None
    found = _report(graph, verdicts, out)
    model.save(out)
    return replace(found, repaired=tuple(join.name for join in collapsed), now_float=now_float)


def _examine(model: Model, path: Path) -> tuple[Graph, list[Verdict]]:
    with reading(path):
        graph = model.graph()
        verdicts = judge(graph)
    if graph.hidden and not verdicts:
        raise ValueError(
            f"{path} is compiled, and its joins are hidden inside {', '.join(graph.hidden)}: "
            "audit the model before compiling it"
        )
    return graph, verdicts


def _report(graph: Graph, verdicts: list[Verdict], path: Path) -> Audit:
    with reading(path):
        nodes = [node_of(verdict, graph) for verdict in verdicts]
        try:
            repairable = not all(node.ok for node in nodes) and bool(plan_tail(graph, verdicts))
        except BeyondRepairError:
            repairable = False
    nodes.sort(key=lambda node: (node.ok, node.levels))
    return Audit(tuple(nodes), graph.hidden, repairable, str(path))
