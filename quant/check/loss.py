"""What a join cost, measured on its pieces as they are made."""

import numpy as np

from quant.api.aliases import Tensor
from quant.api.join import QTensor, concat, wrap
from quant.core.dtypes import every_code, holds_floats, traits_of
from quant.core.granularity import varies
from quant.core.views import slots
from quant.cpu.scan import value_range
from quant.cpu.tally import Tally

FEW = 1 << 14  # values, which are compared sooner than they are ruled out


class Loss:
    """The largest error of any value: in real units, and in the result's steps."""

    def __init__(self, rounding: str) -> None:
        self._rounding = rounding
        self._tally = Tally()

    @property
    def is_lossless(self) -> bool:
        return not self._tally.changed

    @property
    def max_error(self) -> float:
        return self._tally.max_error

    @property
    def max_steps(self) -> float:
        return self._tally.max_steps

    def add(self, inputs: list[Tensor], joined: Tensor, axis: int) -> None:
        if not (isinstance(joined, QTensor) or holds_floats(joined.dtype)):
            return  # plain integers are only ever widened
        parts = slots(joined, axis, [tensor.shape[axis] for tensor in inputs])
        for given, part in zip(inputs, parts, strict=True):
            if self._may_be_worse(given, part):
                self._tally.add(given, part, None, np.inf)

    def _may_be_worse(self, given: Tensor, part: Tensor) -> bool:
        """Trying the codes within an 8-bit input's range is far quicker than trying its values."""
        if not (isinstance(given, QTensor) and given.size > FEW and given.dtype.itemsize == 1):
            return True
        grid = getattr(part, "qparams", None)
        if grid == given.qparams:
            return False
        if varies(given.qparams) or (grid and varies(grid)):
            return True
        codes = every_code(given.dtype)
        if traits_of(given.dtype).is_float_code:
            codes = codes[~np.isnan(codes.astype(np.float32))]
        else:
            low, high = value_range(given.data, -1, None, False).ravel()
            codes = codes[(low <= codes.astype(int)) & (codes.astype(int) <= high)]
        trial, tally = wrap(codes, given.qparams), Tally()
        result = concat([trial], qparams=grid, dtype=part.dtype, rounding=self._rounding)
        tally.add(trial, result, None, np.inf)
        return tally.max_error > self.max_error or tally.max_steps > self.max_steps
