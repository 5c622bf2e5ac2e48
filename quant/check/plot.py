"""A picture of a report."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from quant.api.aliases import Array, Tensor
from quant.api.join import QTensor
from quant.core.dtypes import every_code
from quant.core.pieces import pieces
from quant.platform.extras import require

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PANELS = 8
BINS = 64
MOST_LINES = 300
GOOD, BAD, GRID = "#4c78a8", "#d1495b", "#222222"


def plot(rows: Sequence[Any], tensors: Sequence[Tensor], parts: Sequence[Tensor]) -> "Figure":
    worst = sorted(range(len(rows)), key=lambda index: (rows[index].ok, rows[index].levels))
    shown = sorted(worst[:MOST_PANELS])
    figure: Figure = require("matplotlib.figure", "plot").Figure(
        figsize=(8, 0.7 + 1.4 * len(shown)), layout="constrained"
    )
    for index, panel in zip(shown, figure.subplots(len(shown), squeeze=False).flat, strict=True):
        row = rows[index]
        color = GOOD if row.ok else BAD
        counts, edges = _histogram(tensors[index])
        panel.stairs(counts, edges, fill=True, color=color, alpha=0.75)
        margin = (edges[-1] - edges[0]) / 25
        panel.set(xlim=(edges[0] - margin, edges[-1] + margin), yticks=[])
        _draw_grid(panel, parts[index], edges[0] - margin, edges[-1] + margin)
        title = f"input {index}: {row.status}, {row.levels:.1f} levels, {row.zeroed} zeroed"
        panel.set_title(title, loc="left", color=color, fontsize=11)
    caption = "real value (bars: the input's values; ticks: the values that the result can hold)"
    if len(shown) < len(rows):
        caption += f"\nthe worst {len(shown)} of {len(rows)} inputs"
    figure.supxlabel(caption, fontsize=9)
    return figure


def _histogram(tensor: Tensor) -> tuple[Array, Array]:
    def finite_pieces() -> Any:
        for _, (piece,) in pieces(tensor):
            values = np.asarray(piece, np.float64)
            yield values[np.isfinite(values)]

    ends = [(values.min(initial=0), values.max(initial=0)) for values in finite_pieces()]
    edges = np.histogram_bin_edges(ends, BINS)
    counts = [np.histogram(values, BINS, (edges[0], edges[-1]))[0] for values in finite_pieces()]
    return np.sum(counts, axis=0), edges


def _draw_grid(panel: Any, part: Tensor, low: float, high: float) -> None:
    """Mark the result's values from `low` to `high`; of several channels, the coarsest's."""
    if not isinstance(part, QTensor) or part.size == 0:
        return
    channel = np.argmax(np.abs(part.scale))
    scale, zero, offset = (np.ravel(x)[channel] for x in (part.scale, part.zero_point, part.offset))
    with np.errstate(invalid="ignore"):
        values = np.sort((every_code(part.dtype).astype(float) - zero) * scale + offset)
    values = values[(low <= values) & (values <= high)]
    if len(values) > MOST_LINES:
        panel.axvspan(values[0], values[-1], ymax=0.2, color=GRID, alpha=0.6, linewidth=0)
    else:
        width = 2.5 if len(values) < 16 else 0.6
        panel.vlines(values, 0, 0.2, GRID, linewidth=width, transform=panel.get_xaxis_transform())
