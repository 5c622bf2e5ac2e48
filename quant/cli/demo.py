"""`quant demo`."""

import textwrap
from argparse import Namespace

import numpy as np

import quant
from quant.cli.outcome import Outcome


def detector_heads() -> tuple[quant.QTensor, quant.QTensor, quant.QTensor]:
    """Seeded, synthetic outputs: boxes in image widths, boxes in pixels, and class scores."""
    rng = np.random.default_rng(0)
    boxes, scores = rng.beta(2, 3, (1, 2100, 4)), rng.beta(0.6, 4, (1, 2100, 80))
    return quant.quantize(1.6 * boxes), quant.quantize(640 * boxes), quant.quantize(scores)


def demo(arguments: Namespace) -> Outcome:
    boxes, pixel_boxes, scores = detector_heads()
    joined = quant.concat([boxes, scores], axis=-1)
    good = quant.validate([boxes, scores], joined, axis=-1)

    heads, refusal = [pixel_boxes, scores], ""
    try:
        quant.concat(heads, axis=-1)
    except quant.PrecisionLossError as error:
        refusal = f"{type(error).__name__}: {error}"
    forced = quant.validate(heads, quant.concat(heads, -1, qparams="shared"), -1)
    kept = quant.validate(heads, quant.concat(heads, -1, qparams="keep"), -1)

    lines = [
        f"1. Synthetic detector heads: boxes at scale {boxes.scale:.3g}, "
        f"scores at {scores.scale:.3g}.",
        f"   concat puts both on scale {joined.scale:.3g}, and validate reports:",
        textwrap.indent(str(good), "   "),
        "",
        f"2. With the boxes in pixels (scale {pixel_boxes.scale:.3g}), concat refuses:",
        textwrap.fill(refusal, 80, initial_indent="   ", subsequent_indent="   "),
        "",
        "3. What it caught, with the shared grid forced:",
        textwrap.indent(str(forced), "   "),
        "",
        f'4. With qparams="keep": {", ".join(row.status for row in kept.inputs)}.',
    ]
    reports = {"shared": good.to_dict(), "forced": forced.to_dict(), "keep": kept.to_dict()}
    return Outcome("\n".join(lines), {"synthetic": True, "refusal": refusal, **reports})
