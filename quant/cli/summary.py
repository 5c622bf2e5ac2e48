"""What `concat` and `stack` say they did."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from quant.check.loss import Loss
from quant.cli.outcome import Outcome
from quant.core.granularity import varies
from quant.core.grid import QParams
from quant.core.text import describe, printable
from quant.io.stored import Lazy


@dataclass(frozen=True)
class Done:
    """One join. Its loss is known once the file is written."""

    facts: dict[str, Any]
    loss: Loss
    grid: QParams | None  # kept only for a run's single join
    is_single: bool

    @classmethod
    def of(
        cls, name: str | None, inputs: list[str], result: Lazy, loss: Loss, is_single: bool
    ) -> "Done":
        data, grid = result.data, result.qparams
        facts: dict[str, Any] = {"name": name, "inputs": inputs, "dtype": data.dtype}
        facts["layout"] = result.layout
        if grid is not None and varies(grid):  # a model's scales are too many to list
            facts |= {"shape": list(data.shape), "axis": grid.axis, "block": grid.block}
        else:
            facts |= describe(data.shape, grid)
        return cls(facts, loss, grid if is_single else None, is_single)

    def to_dict(self) -> dict[str, Any]:
        error = self.loss.max_error if math.isfinite(self.loss.max_error) else None
        return {**self.facts, "lossless": self.loss.is_lossless, "max_error": error}


def summarize(path: Path, joins: list[Done], wants_json: bool) -> Outcome:
    lossless = sum(join.loss.is_lossless for join in joins)
    summary = f"{len(joins)} join{'s' * (len(joins) != 1)}, {lossless} lossless"
    if lossless < len(joins):
        worst = max(joins, key=lambda join: join.loss.max_error)
        summary += f"; the worst moved a value by {worst.loss.max_error:.3g}"
        if not worst.is_single:
            summary += f", in {worst.facts['name']}"
    facts: dict[str, Any] = {"path": str(path)}
    if (first := joins[0]).is_single:
        shape, dtype = tuple(first.facts["shape"]), first.facts["dtype"]
        if wants_json:
            facts |= {key: first.facts[key] for key in ("name", "dtype", "layout")}
            facts |= describe(shape, first.grid)
        result = f"shape {shape}, {first.grid or dtype}"
        summary = result if lossless else f"{result}; {summary}"
    facts |= {"lossless": lossless, "joins": [join.to_dict() for join in joins]}
    return Outcome(printable(f"wrote {path}: {summary}"), facts)
