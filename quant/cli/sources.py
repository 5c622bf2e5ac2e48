"""Tensors named on the command line, one by one or by a pattern."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from quant.cli.options import spell
from quant.io import index, raw
from quant.io.containers import SUFFIXES
from quant.io.files import OpenFiles, TensorFile
from quant.io.sidecars import unread_parameters
from quant.io.stored import Lazy, Stored
from quant.planner.refusal import Refusal
from quant.platform.files import can_name_a_file

ENDINGS = (*SUFFIXES, index.SUFFIX, *raw.SUFFIXES)
SEPARATOR = re.compile(f"({'|'.join(map(re.escape, ENDINGS))}):", re.IGNORECASE)


@dataclass(frozen=True)
class Source:
    path: Path
    name: str | None
    raw_form: str | None = None

    @classmethod
    def parse(cls, text: str) -> "Source":
        """FILE[:NAME]. Both may hold colons, so a reading under which the file exists wins."""
        whole = cls(Path(text), None)
        readings = [
            cls(Path(text[: match.end(1)]), text[match.end() :])
            for match in SEPARATOR.finditer(text)
        ]
        readings.insert(0 if text.lower().endswith(ENDINGS) else len(readings), whole)
        readings = [one for one in readings if can_name_a_file(one.path)] or readings
        found = next((one for one in readings if os.path.isfile(one.path)), readings[0])
        is_raw = found.path.suffix.lower() in raw.SUFFIXES
        return cls(found.path, None, found.name) if is_raw else found

    def open(self, files: OpenFiles) -> TensorFile:
        return files.open(self.path, self.raw_form)


class Named(NamedTuple):
    """A tensor in an open file."""

    file: TensorFile
    name: str

    @property
    def stored(self) -> Stored:
        return self.file.tensors[self.name]

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self.stored.parts.values())

    def open(self) -> Lazy:
        if not self.file.is_ours and (unread := unread_parameters(self.name, self.file.tensors)):
            raise ValueError(
                f"{self.name!r} in {self.file.path} holds codes whose parameters quant cannot "
                f"read: {', '.join(map(repr, unread))}"
            )
        return self.file.open(self.name)


def resolve(
    sources: list[Source], files: OpenFiles, inputs: int | None = None
) -> dict[str | None, list[Named]]:
    """The tensors of each join, by the text that `*` stands for, or by None if there is no `*`.

    The sources after the first `inputs` may have more matches than those.
    """
    opened = [(source.open(files), source.name) for source in sources]
    patterns = [(file, name) for file, name in opened[:inputs] if name and _is_pattern(name, file)]
    matches: dict[str | None, None] = {} if patterns else {None: None}
    for file, pattern in patterns:
        matches |= dict.fromkeys(_matches(pattern, file))
    return {
        match: [
            _named(file, filled(name, match) if name and _is_pattern(name, file) else name)
            for file, name in opened
        ]
        for match in matches
    }


def filled(pattern: str, match: str | None) -> str:
    return pattern if match is None else pattern.replace("*", match)


def _is_pattern(name: str, file: TensorFile) -> bool:
    return "*" in name and name not in file.tensors


def _matches(pattern: str, file: TensorFile) -> list[str]:
    if pattern.count("*") > 1:
        raise ValueError(f"the name {pattern!r} has more than one *")
    regex = re.compile("(.*)".join(map(re.escape, pattern.split("*"))), re.DOTALL)
    matches = [found[1] for found in map(regex.fullmatch, file.tensors) if found]
    if matches:
        return matches
    parts = (name + suffix for name, stored in file.tensors.items() for suffix in stored.parts)
    raise file.lacks(next(filter(regex.fullmatch, parts), pattern))


def _named(file: TensorFile, name: str | None) -> Named:
    if name is None and len(file.tensors) != 1:
        raise ValueError(f"{file.path} needs a :NAME; it holds {file.listing()}")
    if name is not None and name not in file.tensors:
        raise file.lacks(name)
    return Named(file, next(iter(file.tensors)) if name is None else name)


@contextmanager
def naming(match: str | None) -> Iterator[None]:
    """Says which of a pattern's joins an error is about."""
    try:
        yield
    except (ValueError, TypeError) as error:
        problem = error.explain(spell) if isinstance(error, Refusal) else str(error)
        raise ValueError(
            problem if match is None else f"where * is {match!r}: {problem}"
        ) from error
