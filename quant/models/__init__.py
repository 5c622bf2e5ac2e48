"""Finding the joins in a model that collapse an input, without running it."""

import os
from pathlib import Path

from quant.io.containers import suffix_of
from quant.models.graph import joins_of
from quant.models.onnx_graph import read_onnx
from quant.models.report import Audit
from quant.models.tflite_graph import read_tflite

__all__ = ["Audit", "audit"]

READERS = {".tflite": read_tflite, ".onnx": read_onnx}


def audit(path: str | os.PathLike[str]) -> Audit:
    """The quantized joins of a .tflite or .onnx model, worst first, judged on levels alone."""
    model = Path(path)
    suffix = suffix_of(model, tuple(READERS))
    try:
        nodes = [node for graph in READERS[suffix](model) for node in joins_of(graph)]
    except ValueError as error:
        raise ValueError(f"cannot read {model} as {suffix}: {error}") from error
    return Audit(tuple(sorted(nodes, key=lambda node: node.levels)))
