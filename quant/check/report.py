"""What `validate` found."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

from quant.api.aliases import Tensor
from quant.check.compare import matching
from quant.check.plot import plot
from quant.core.rules import ROUNDINGS
from quant.core.text import table
from quant.planner.refusal import as_keyword

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Status = Literal["wrong", "collapsed", "upstream", "clipped", "rounded", "exact"]

REMEDIES = {
    "wrong": "not the join of these: check their order, the axis and the grids",
    "collapsed": "too few levels: use a wider dtype, or {keep} on QTensors",
    "upstream": "the join is right, but this input was already off the reference",
    "clipped": "values lie outside the grid: widen it, as {shared} does",
}


@dataclass(slots=True)
class InputReport:
    """How one input came through. Errors are in real units, steps are the result's."""

    status: Status
    max_error: float
    max_steps: float
    sqnr_db: float
    clipped: int
    zeroed: int
    levels: float

    @property
    def ok(self) -> bool:
        return self.status not in REMEDIES


class Report:
    """A verdict for each input. It keeps the tensors, for `matches` and `plot` to read."""

    def __init__(
        self,
        inputs: tuple[InputReport, ...],
        first_wrong: tuple[int, ...] | None,
        tensors: Sequence[Tensor],
        parts: Sequence[Tensor],
    ) -> None:
        self.inputs = inputs
        self.first_wrong = first_wrong
        self._tensors = tensors
        self._parts = parts

    @property
    def ok(self) -> bool:
        """Whether every input is exact or rounded."""
        return all(row.ok for row in self.inputs)

    @cached_property
    def matches(self) -> tuple[str, ...]:
        """The names in `ROUNDINGS` that reproduce the result bit for bit."""
        names = list(ROUNDINGS)
        for given, part in zip(self._tensors, self._parts, strict=True):
            names = matching(given, part, names)
        return tuple(names)

    def plot(self) -> "Figure":
        """Each input's values against the result's grid. Of many inputs, the worst are shown."""
        return plot(self.inputs, self._tensors, self._parts)

    def raise_if_failed(self) -> None:
        if not self.ok:
            raise AssertionError(str(self))

    def to_dict(self) -> dict[str, Any]:
        """The report as valid JSON: a figure that is not finite becomes None."""
        rows = [
            {name: _finite(value) for name, value in asdict(row).items()} for row in self.inputs
        ]
        first_wrong = None if self.first_wrong is None else list(self.first_wrong)
        return {"ok": self.ok, "first_wrong": first_wrong, "inputs": rows}

    def explain(self, spell: Callable[[str, str], str] = as_keyword) -> str:
        """The table, with each option in a remedy written as `spell(keyword, value)` writes it."""
        options = {value: spell("qparams", value) for value in ("keep", "shared")}
        header = ["input", "status", "levels", "max error", "steps", "SQNR dB", "clipped", "zeroed"]
        cells = [
            [
                str(index),
                row.status,
                f"{row.levels:.1f}",
                f"{row.max_error:.3g}",
                f"{row.max_steps:.3g}",
                f"{row.sqnr_db:.1f}",
                str(row.clipped),
                str(row.zeroed),
            ]
            for index, row in enumerate(self.inputs)
        ]
        title, *rows = table([header, *cells])
        lines = [title]
        for line, row in zip(rows, self.inputs, strict=True):
            lines += (
                [line] if row.ok else [line, f"       -> {REMEDIES[row.status].format(**options)}"]
            )
        failed = sum(not row.ok for row in self.inputs)
        verdict = f"FAILED: {failed} of {len(rows)} inputs" if failed else "ok"
        if self.first_wrong is not None:
            verdict += f"; the first wrong value is at {self.first_wrong}"
        return "\n".join([*lines, verdict])

    def __repr__(self) -> str:
        return self.explain()


def _finite(value: Any) -> Any:
    return None if isinstance(value, float) and not math.isfinite(value) else value
