"""Dumps without a header, whose dtype and shape the user gives."""

import math
import re

from quant.core.dtypes import ML_DTYPES, as_dtype
from quant.io import numpy_formats
from quant.io.disk import DiskFile
from quant.io.entries import Container, Span

SUFFIXES = (".bin", ".raw")


def read_raw(file: DiskFile, form: str | None) -> Container:
    """`form` is DTYPE:SHAPE."""
    dtype, _, lengths = (form or "").partition(":")
    if not re.fullmatch(r"[0-9]+([xX][0-9]+)*", lengths):
        raise ValueError(
            f"{file.path} has no header; give its dtype and shape, as in "
            f"{file.path.name}:int8:1x84x8400"
        )
    if dtype not in (*numpy_formats.DTYPES, *ML_DTYPES):
        raise ValueError(f"{dtype!r} is not a dtype's name, such as int8, uint8 or float32")
    shape = tuple(map(int, lengths.lower().split("x")))
    needed = math.prod(shape) * as_dtype(dtype).itemsize
    if needed != file.size:
        raise ValueError(
            f"{file.path} has {file.size} bytes, but {dtype} of shape {lengths} needs {needed}"
        )
    return Container({file.path.stem: Span(shape, dtype, needed, file.path.stem, file, 0)})
