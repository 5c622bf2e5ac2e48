"""Checking a join against the real values of its inputs."""

import math
from collections.abc import Iterable
from typing import Any

from quant.api.aliases import Tensor
from quant.api.join import QTensor
from quant.check.compare import compare
from quant.check.report import InputReport, Report, Status
from quant.core.backends import refuse_device
from quant.core.dtypes import holds_codes, holds_floats
from quant.core.granularity import simplest
from quant.core.tensor import as_tensor, data_of, find_axis
from quant.core.views import slots
from quant.planner.collapse import has_many_values, judge

TOLERANCE = 0.999  # steps: a code that is off by one is wrong


def validate(
    inputs: Iterable[Any],
    result: Any,
    axis: int | str = 0,
    *,
    reference: Iterable[Any] | None = None,
    tolerance: float = TOLERANCE,
) -> Report:
    """Compare `result` with the join of the inputs' real values, input by input.

    It is a stack if `result` has one more axis. `reference` gives the float arrays that the inputs
    were quantized from. A value is wrong beyond `tolerance` steps.
    """
    if not 0 <= tolerance < math.inf:
        raise ValueError(f"tolerance is {tolerance}; it must be finite and not negative")
    tensors = [_on_host(tensor, f"input {index}") for index, tensor in enumerate(inputs)]
    joined = _on_host(result, "the result")
    if not tensors:
        raise ValueError("there are no inputs; at least one is needed")
    _check_scales([*tensors, joined])
    originals = _originals(reference, tensors)
    is_stack, layout = joined.ndim == tensors[0].ndim + 1, None
    if isinstance(axis, str) and not is_stack:
        layout = next(filter(None, (getattr(t, "layout", None) for t in (joined, *tensors))), None)
    join_axis = find_axis(axis, joined.ndim, layout)
    parts = _parts(tensors, joined, join_axis, is_stack)

    rows, wrong_indices, start = [], [], 0
    for tensor, part, original in zip(tensors, parts, originals, strict=True):
        row, wrong = _check_input(tensor, part, original, tolerance)
        rows.append(row)
        if wrong is not None:
            position = start if is_stack else start + wrong[join_axis]
            wrong_indices.append((*wrong[:join_axis], position, *wrong[join_axis + 1 - is_stack :]))
        start += 1 if is_stack else tensor.shape[join_axis]
    return Report(tuple(rows), min(wrong_indices, default=None), tensors, parts)


def _on_host(value: Any, name: str) -> Tensor:
    tensor: Tensor = as_tensor(value)
    refuse_device(data_of(tensor), name)
    if isinstance(tensor, QTensor):
        return tensor
    if not (tensor.dtype.kind in "biu" or holds_floats(tensor.dtype) or holds_codes(tensor.dtype)):
        raise TypeError(f"{name} has dtype {tensor.dtype}; it must hold real numbers")
    return tensor


def _check_scales(tensors: list[Tensor]) -> None:
    """Plain integers are compared only in a raw join; beside QTensors they are bare codes."""
    plain = [
        not isinstance(tensor, QTensor) and not holds_floats(tensor.dtype) for tensor in tensors
    ]
    if not any(plain):
        return
    if any(isinstance(tensor, QTensor) for tensor in tensors) or (plain[-1] and not all(plain)):
        index = len(plain) - 1 if plain[-1] else plain.index(True)
        name = "the result" if plain[-1] else f"input {index}"
        raise TypeError(
            f"{name} is plain {tensors[index].dtype}, which has no scale; wrap it in a QTensor"
        )


def _originals(reference: Iterable[Any] | None, tensors: list[Tensor]) -> list[Any]:
    if reference is None:
        return [None] * len(tensors)
    originals = [_on_host(array, f"reference {index}") for index, array in enumerate(reference)]
    if len(originals) != len(tensors):
        raise ValueError(f"there are {len(originals)} references for {len(tensors)} inputs")
    for index, (original, tensor) in enumerate(zip(originals, tensors, strict=True)):
        if not holds_floats(original.dtype):
            raise TypeError(f"reference {index} is {original.dtype}; it must be a float array")
        if original.shape != tensor.shape:
            raise ValueError(
                f"reference {index} has shape {original.shape}, but its input has {tensor.shape}"
            )
    return originals


def _parts(tensors: list[Tensor], joined: Tensor, axis: int, is_stack: bool) -> list[Tensor]:
    """Each input's part of the result."""
    before, after = joined.shape[:axis], joined.shape[axis + 1 :]
    lengths = []
    for index, tensor in enumerate(tensors):
        length = () if is_stack else tensor.shape[axis : axis + 1]
        if tensor.shape != before + length + after or not (length or is_stack):
            raise ValueError(
                f"input {index} has shape {tensor.shape}, which does not fit a result of shape "
                f"{joined.shape} joined on axis {axis}"
            )
        lengths.append(1 if is_stack else length[0])
    if sum(lengths) != joined.shape[axis]:
        raise ValueError(
            f"the inputs give axis {axis} a length of {sum(lengths)}, but the result has shape "
            f"{joined.shape}"
        )
    return slots(joined, axis, None if is_stack else lengths)


def _check_input(
    tensor: Tensor, part: Tensor, original: Tensor | None, tolerance: float
) -> tuple[InputReport, tuple[int, ...] | None]:
    tally, first_wrong = compare(tensor, part, original, tolerance)
    levels, too_few = _levels(tensor, part, original)
    has_vanished = tally.changed and not tally.survived
    status: Status
    if first_wrong is not None:
        status = "wrong"
    elif (too_few and tally.changed) or (
        has_vanished and has_many_values(tensor if original is None else original)
    ):
        status = "collapsed"
    elif tally.strayed:
        status = "upstream"
    elif tally.clipped:
        status = "clipped"
    else:
        status = "rounded" if tally.changed else "exact"
    row = InputReport(
        status,
        tally.max_error,
        tally.max_steps,
        _decibels(tally.signal, tally.noise),
        tally.clipped,
        tally.zeroed,
        levels,
    )
    return row, first_wrong


def _levels(tensor: Tensor, part: Tensor, original: Tensor | None) -> tuple[float, bool]:
    """The input's levels, or the reference's on either grid if those are too few."""
    found = judge(tensor, getattr(part, "qparams", None))
    if original is None:
        return found
    grids = [simplest(held.qparams) for held in (tensor, part) if isinstance(held, QTensor)]
    judged = [found, *(judge(original, grid) for grid in grids)]
    return min((pair for pair in judged if pair[1]), default=found)


def _decibels(signal: float, noise: float) -> float:
    if noise == 0:
        return math.inf
    return 10 * math.log10(signal / noise) if signal / noise > 0 else -math.inf
