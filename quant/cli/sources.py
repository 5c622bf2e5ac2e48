"""Tensors named on the command line."""

import re
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path

from quant._tensor import QTensor
from quant._types import Tensor
from quant.io.containers import SUFFIXES
from quant.io.files import CODE_DTYPES, open_tensors

SEPARATOR = re.compile(f"({'|'.join(map(re.escape, SUFFIXES))}):", re.IGNORECASE)


@dataclass(frozen=True)
class Source:
    path: Path
    name: str | None

    @classmethod
    def parse(cls, text: str) -> "Source":
        """FILE[:NAME]. Both may hold colons, so a reading under which the file exists wins."""
        whole = cls(Path(text), None)
        readings = [
            cls(Path(text[: match.end(1)]), text[match.end() :])
            for match in SEPARATOR.finditer(text)
        ]
        readings.insert(0 if text.lower().endswith(SUFFIXES) else len(readings), whole)
        return next((reading for reading in readings if reading.path.is_file()), readings[0])

    def read(self) -> tuple[str, Tensor]:
        with open_tensors(self.path) as file:
            name = file.names[0] if self.name is None and len(file.names) == 1 else self.name
            if name is not None and name in file.names:
                return name, file.read(name)
        listed = ", ".join(file.names[:8]) + (", ..." if len(file.names) > 8 else "")
        problem = "needs a :NAME" if name is None else f"has no tensor {name!r}"
        raise ValueError(f"{self.path} {problem}; it holds {listed or 'no tensors'}")


def with_scales(tensors: list[Tensor], arguments: Namespace) -> list[Tensor]:
    """The inputs, with --scale and --zero-point given to those that are bare codes."""
    bare = [index for index, tensor in enumerate(tensors) if is_bare(tensor)]
    if arguments.scale is None:
        if arguments.zero_point is not None:
            raise ValueError("--zero-point needs --scale")
        if bare and any(isinstance(tensor, QTensor) for tensor in tensors):
            raise ValueError(f"input {bare[0]} is bare codes; give its scale with --scale")
        return tensors
    scales = _one_each(arguments.scale, "--scale", len(bare))
    zero_points = _one_each(arguments.zero_point or [0], "--zero-point", len(bare))
    scaled = list(tensors)
    for index, scale, zero_point in zip(bare, scales, zero_points, strict=True):
        try:
            scaled[index] = QTensor(tensors[index], scale, zero_point)
        except ValueError as error:
            raise ValueError(f"input {index}: {error}") from error
    return scaled


def is_bare(tensor: Tensor) -> bool:
    return not isinstance(tensor, QTensor) and tensor.dtype.name in CODE_DTYPES


def _one_each(values: list[float], option: str, count: int) -> list[float]:
    if count == 0 or len(values) not in (1, count):
        raise ValueError(
            f"{option} has {len(values)} values, but {count} inputs are 8- or 16-bit codes "
            "without a scale"
        )
    return values * (count // len(values))
