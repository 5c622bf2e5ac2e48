"""What a join cost, measured on its pieces as they are made."""

import numpy as np

from quant.api.aliases import Array, Tensor
from quant.api.join import QTensor, concat, wrap
from quant.check.compare import is_table
from quant.core.dtypes import every_code, holds_floats
from quant.core.grid import QParams
from quant.core.views import slots
from quant.cpu.tally import Tally

FEW = 1 << 15  # values, which are compared sooner than their codes are ranked
HALF_STEP = 0.52  # with room for float32's rounding
SEARCHES = 24  # for a code, which cost about as much as comparing the values


class Loss:
    """The furthest that any value moved, in real units."""

    def __init__(self, rounding: str) -> None:
        self._rounding = rounding
        self._tally = Tally()
        self._suspects: dict[QParams, Array] = {}  # codes that may move further, the worst first

    @property
    def is_lossless(self) -> bool:
        return not self._tally.changed

    @property
    def max_error(self) -> float:
        return self._tally.max_error

    def add(self, inputs: list[Tensor], joined: Tensor, axis: int) -> None:
        if not (isinstance(joined, QTensor) or holds_floats(joined.dtype)):
            return  # plain integers are only ever widened
        lengths = [tensor.shape[axis] for tensor in inputs]
        parts = slots(joined, axis, lengths) if len(inputs) > 1 else [joined]
        for given, part in zip(inputs, parts, strict=True):
            if given.size <= FEW:
                self._compare(given, part)
            elif isinstance(part, QTensor) and _rounds_by_channel(part):
                self._compare_coarsest(given, part)
            elif not (
                isinstance(given, QTensor)
                and is_table(given, part)
                and self._found_worst_code(given, part)
            ):
                self._compare(given, part)

    def _compare(self, given: Tensor, part: Tensor) -> None:
        self._tally.add(given, part, None, np.inf)

    def _compare_coarsest(self, given: Tensor, part: QTensor) -> None:
        """A few channels, and then those whose steps are coarse enough to do worse."""
        bounds, before = HALF_STEP * abs(part.scale), (slice(None),) * (part.axis or 0)
        for channels in np.split(np.argsort(-bounds), [len(bounds) // 32 + 1]):
            if len(channels := channels[bounds[channels] > self.max_error]):
                self._compare(given[(*before, channels)], part[(*before, channels)])

    def _found_worst_code(self, given: QTensor, part: Tensor) -> bool:
        """A code's error is the same everywhere, and to look for one is quick."""
        grid = given.qparams
        if grid not in self._suspects:
            self._suspects[grid] = self._ranked(grid, part)
        suspects = self._suspects[grid]
        if not len(suspects):
            return True
        places = np.arange(len(suspects))
        if given.dtype.kind in "iu":
            places = places[(given.data.min() <= suspects) & (suspects <= given.data.max())]
        bits = given.data.view(np.uint8)
        for place in places[:SEARCHES]:
            worst = suspects[place : place + 1]
            if (bits == worst.view(np.uint8)[0]).any():
                trial = wrap(worst, grid)
                self._compare(trial, self._converted(trial, part))
                self._suspects[grid] = suspects[:place]
                return True
        return len(places) <= SEARCHES

    def _ranked(self, grid: QParams, part: Tensor) -> Array:
        codes = every_code(grid.dtype)
        with np.errstate(invalid="ignore", over="ignore"):
            trial = wrap(codes[codes == codes], grid)
            errors = abs(_exact_values(self._converted(trial, part)) - _exact_values(trial))
        order = np.argsort(-errors)
        ranked: Array = trial.data[order[errors[order] > 0]]
        return ranked

    def _converted(self, trial: QTensor, like: Tensor) -> Tensor:
        grid = getattr(like, "qparams", None)
        converted: Tensor = concat([trial], qparams=grid, dtype=like.dtype, rounding=self._rounding)
        return converted


def _rounds_by_channel(result: QTensor) -> bool:
    """Only a join chooses such a grid, so nothing is clipped."""
    return result.axis is not None and result.dtype.kind in "iu" and not result.offset.any()


def _exact_values(tensor: Tensor) -> Array:
    if not isinstance(tensor, QTensor):
        return tensor.astype(float)
    values: Array = (tensor.data.astype(float) - tensor.zero_point) * tensor.scale + tensor.offset
    return values
