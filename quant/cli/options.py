"""From the command's options to the library's arguments, and back."""

from argparse import Namespace
from typing import Any

import numpy as np

from quant.api.aliases import Tensor
from quant.api.join import QTensor
from quant.core.dtypes import CODES, traits_of
from quant.core.grid import QParams
from quant.cpu.scan import value_range
from quant.io.stored import Lazy


def spell(keyword: str, value: Any) -> str:
    """A library argument, as it is typed here."""
    return f"--{value}" if keyword == "qparams" else f"--{keyword} {value}"


def with_scales(tensors: list[Lazy], arguments: Namespace) -> list[Lazy]:
    """The inputs, with --scale and --zero-point given to those that are bare codes."""
    if arguments.scale is None:
        if arguments.zero_point is not None:
            raise ValueError("--zero-point needs --scale")
        if any(map(is_real, tensors)):
            refuse_bare(tensors)
        return tensors
    bare = [index for index, tensor in enumerate(tensors) if is_bare(tensor)]
    scales = _one_each(arguments.scale, "--scale", len(bare))
    zero_points = _one_each(arguments.zero_point or [0], "--zero-point", len(bare))
    scaled = list(tensors)
    for index, scale, zero_point in zip(bare, scales, zero_points, strict=True):
        try:
            grid = QParams(scale, zero_point, tensors[index].data.dtype)
        except ValueError as error:
            raise ValueError(f"input {index}: {error}") from error
        scaled[index] = tensors[index]._replace(qparams=grid)
    return scaled


def is_bare(tensor: Lazy) -> bool:
    return tensor.qparams is None and tensor.data.dtype in CODES


def is_real(tensor: Lazy) -> bool:
    is_float = tensor.data.dtype.startswith(("float", "bfloat")) and not is_bare(tensor)
    return tensor.qparams is not None or is_float


def refuse_bare(inputs: list[Lazy]) -> None:
    """For where the codes would count as real values."""
    for index, tensor in enumerate(inputs):
        if is_bare(tensor):
            raise ValueError(f"input {index} is bare codes; give its scale with --scale")


def _one_each(values: list[float], option: str, count: int) -> list[float]:
    if count == 0 or len(values) not in (1, count):
        raise ValueError(
            f"{option} has {len(values)} values, but {count} inputs are codes without a scale"
        )
    return values * (count // len(values))


def out_grid(arguments: Namespace, dtype: Any) -> QParams | None:
    if arguments.out_scale is not None:
        return QParams(arguments.out_scale, arguments.out_zero_point or 0, dtype)
    if arguments.out_zero_point is not None:
        raise ValueError("--out-zero-point needs --out-scale")
    return None


def refuse_assumed_zero_point(inputs: list[Tensor], grid: QParams) -> None:
    """Refuse a grid that clips because its zero point was left at 0, and not for its scale."""
    codes = traits_of(grid.dtype)
    if codes.is_float_code:  # it has no other zero point
        return
    ranges = np.hstack([value_range(tensor, -1) for tensor in inputs])
    low, high = np.rint(np.array([ranges[0].min(), ranges[1].max()]) / grid.scale)
    below, above = (
        codes.lowest - low,
        high - codes.highest,
    )  # negative where there are codes to spare
    is_lopsided = min(below, above) < 0 < max(below, above)
    could_fit = high - low <= codes.highest - codes.lowest
    had_one = any(isinstance(tensor, QTensor) and np.any(tensor.zero_point) for tensor in inputs)
    if (is_lopsided and (could_fit or had_one)) or low < 0 == codes.lowest:
        raise ValueError(
            f"the values span {ranges[0].min():g} to {ranges[1].max():g}, and would clip with a "
            "zero point of 0; give --out-zero-point"
        )
