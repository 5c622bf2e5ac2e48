"""Running a model to count the codes that each input of a join takes."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from quant.api.join import quantize
from quant.core.granularity import varies
from quant.models.formats import Model
from quant.models.graph import Graph, Tensor
from quant.models.history import real_values
from quant.models.ranges import along
from quant.models.verdicts import Finding, Verdict
from quant.planner.collapse import FEWEST_LEVELS


class Tally:
    """The codes seen so far, in memory that does not grow."""

    def __init__(self, finding: Finding) -> None:
        assert finding.grid and finding.grid.qparams
        self.finding, self.qparams, self.values = finding, finding.grid.qparams, 0
        self.seen = np.zeros(256**self.qparams.dtype.itemsize, bool)

    def add(self, contents: Any) -> None:
        values = np.nan_to_num(np.asarray(real_values(contents, self.finding.tensor), np.float32))
        if not varies(self.qparams):
            codes = quantize(values, self.qparams).data
        else:  # the input meets only some of the channels, so count steps from zero
            side = self.finding.future or self.finding.history.range
            steps = np.rint(values / along(side.step, side.axis, values.ndim))
            codes = np.clip(steps, -len(self.seen), len(self.seen)).astype(np.int64)
        self.seen[codes.view(f"u{codes.itemsize}") % np.uint32(len(self.seen))] = True
        self.values += values.size

    def settle(self) -> None:
        finding = self.finding
        finding.distinct = int(self.seen.sum())
        is_open = finding.status == "unknown" or (finding.is_direct and finding.status == "ok")
        # Fewer values than that could not have shown enough codes.
        if is_open and not finding.is_constant and self.values >= FEWEST_LEVELS:
            finding.status = (
                "ok" if finding.distinct >= finding.history.needed_levels else "collapsed"
            )
            if finding.status == "collapsed":
                finding.levels = None


def settle(model: Model, graph: Graph, verdicts: list[Verdict], samples: Iterable[Any]) -> None:
    if isinstance(samples, Mapping | str | bytes) or not isinstance(samples, Iterable):
        raise TypeError(
            f"samples is a {type(samples).__name__}; it must be an iterable with an array, "
            "or a dict of arrays, for each run of the model"
        )
    tallies = [
        Tally(finding)
        for verdict in verdicts
        if verdict.join.is_sampled
        for finding in verdict.findings
        if _is_countable(finding)
    ]
    watched = list(dict.fromkeys(tally.finding.tensor for tally in tallies))
    count = 0
    with model.running(watched) as run:
        for count, sample in enumerate(samples, 1):
            contents = dict(zip(watched, run(_feed(sample, count - 1, graph)), strict=True))
            for tally in tallies:
                tally.add(contents[tally.finding.tensor])
    if not count:
        raise ValueError("there are no samples")
    for tally in tallies:
        tally.settle()


def _is_countable(finding: Finding) -> bool:
    own, grid, future = finding.tensor.grid, finding.grid, finding.future
    if grid is None or grid.qparams is None or (own and own.qparams is None):
        return False
    is_placed = not future.unplaced if future else finding.history.range.axis is not None
    return grid.per_tensor or is_placed


def _feed(sample: Any, number: int, graph: Graph) -> dict[Tensor, Any]:
    """A sample as the model takes it."""

    def misfit(fault: str) -> ValueError:
        taken = (f"{names[0]!r}: {_signature(tensor)}" for tensor, names in graph.inputs.items())
        return ValueError(f"sample {number} {fault}, but the model takes {'; '.join(taken)}")

    if isinstance(sample, Mapping):
        tensors = {name: tensor for tensor, names in graph.inputs.items() for name in names}
        given = {tensors.get(name): value for name, value in sample.items()}
        if given.keys() != graph.inputs.keys() or len(given) != len(sample):
            raise misfit(f"has the names {list(sample)}")
    elif len(graph.inputs) == 1:
        given = dict.fromkeys(graph.inputs, sample)
    else:
        raise misfit("is a single array")
    feed = {}
    for tensor, names in graph.inputs.items():
        array = np.asarray(given[tensor])
        feed[tensor] = _fitted(array, tensor)
        if feed[tensor] is None:
            raise misfit(f"gives {names[0]!r} {array.dtype} of shape {array.shape}")
    return feed


def _fitted(array: Any, tensor: Tensor) -> Any:
    shape, dtype = tensor.accepts or tensor.shape, tensor.dtype or array.dtype
    if shape is not None and (
        len(shape) != array.ndim
        or any(want not in (None, have) for want, have in zip(shape, array.shape, strict=True))
    ):
        return None
    if array.dtype.kind == "f" and tensor.grid and tensor.grid.qparams:
        return quantize(array.astype(np.float32), tensor.grid.qparams).data
    if array.dtype.kind == dtype.kind == "f":
        return array.astype(dtype, order="C")
    is_wider = array.dtype.kind in "iu" and dtype.kind in "iu" and np.can_cast(array.dtype, dtype)
    is_same = array.dtype.newbyteorder("=") == dtype or dtype.kind == "O"
    return array.astype(dtype, order="C") if is_same or (is_wider and not tensor.grid) else None


def _signature(tensor: Tensor) -> str:
    floats = " codes, or floats," if tensor.grid else ""
    return f"{tensor.dtype}{floats} of shape {tensor.accepts or tensor.shape}"
