"""Tensors named on the command line."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from quant.api.aliases import Tensor
from quant.io.containers import SUFFIXES
from quant.io.files import TensorFile, open_tensors
from quant.platform.files import can_name_a_file, identity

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
        readings = [one for one in readings if can_name_a_file(one.path)] or readings
        return next((one for one in readings if os.path.isfile(one.path)), readings[0])

    def name_in(self, file: TensorFile) -> str:
        if self.name is None and len(file.tensors) == 1:
            return next(iter(file.tensors))
        if self.name in file.tensors:
            return self.name
        names = list(file.tensors)
        listed = ", ".join(names[:8]) + (", ..." if len(names) > 8 else "")
        problem = "needs a :NAME" if self.name is None else f"has no tensor {self.name!r}"
        raise ValueError(f"{self.path} {problem}; it holds {listed or 'no tensors'}")


def read_all(
    sources: list[Source], step: Callable[[str], None]
) -> tuple[list[Tensor], dict[Path, set[str]]]:
    """The tensors, and the names that were read from each file. Each file is opened once."""
    by_file: dict[object, list[int]] = {}
    for index, source in enumerate(sources):
        suffix = source.path.suffix.lower()
        label = source.path.stem if suffix == ".npy" else suffix  # a .npy's name is its array's
        by_file.setdefault((identity(source.path), label), []).append(index)
    tensors: dict[int, Tensor] = {}
    names: dict[Path, set[str]] = {}
    for indices in by_file.values():
        with open_tensors(sources[indices[0]].path) as file:
            for index in indices:
                step(f"reading {file.path.name}")
                name = sources[index].name_in(file)
                tensors[index] = file.read(name)
                names.setdefault(file.path, set()).add(name)
    return [tensors[index] for index in range(len(sources))], names
