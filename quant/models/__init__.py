"""Finding and repairing the joins in a model that collapse an input."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from quant.models.report import Audit

__all__ = ["Audit", "audit", "repair"]


def audit(path: str | os.PathLike[str], samples: Iterable[Any] | None = None) -> Audit:
    """The quantized joins of a .tflite or .onnx model, worst first.

    `samples` are inputs of the model: an array each, or a dict by input name. With them the model
    is run, which settles the inputs whose range the file does not show.
    """
    from quant.models.jobs import audit_file

    return audit_file(Path(path), samples)


def repair(path: str | os.PathLike[str], out: str | os.PathLike[str]) -> Audit:
    """Write the model without its collapse to `out`, and return the audit of that.

    A collapse that the file alone cannot undo is a ValueError, and nothing is written.
    """
    from quant.models.jobs import repair_file

    return repair_file(Path(path), Path(out))
