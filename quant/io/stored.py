"""Tensors as files hold them: codes and parameters, each under the name plus a suffix."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from quant.api.aliases import Array, Tensor
from quant.api.join import wrap
from quant.core.dtypes import as_dtype
from quant.core.granularity import parameters, varies
from quant.core.grid import QParams
from quant.core.tensor import data_of
from quant.io.entries import Entry, InMemory, Streamed, Unreadable, UnreadableError, relabelled

DATA, SCALE, ZERO_POINT = "", "_scale", "_zero_point"


class Lazy(NamedTuple):
    """A tensor whose values have not been read."""

    data: Entry
    qparams: QParams | None = None
    layout: str | None = None

    @classmethod
    def of(cls, tensor: Tensor) -> "Lazy":
        grid, layout = getattr(tensor, "qparams", None), getattr(tensor, "layout", None)
        return cls(InMemory.of(data_of(tensor)), grid, layout)

    def in_memory(self) -> "Lazy":
        """Read now, if each look at the values would read them again."""
        is_read_whole = not (self.data.is_free_to_view or isinstance(self.data, Streamed))
        return self._replace(data=InMemory.of(self.data.read())) if is_read_whole else self

    def holding(self, array: Array) -> Tensor:
        return array if self.qparams is None else wrap(array, self.qparams, self.layout)


@dataclass(frozen=True)
class Stored:
    """Each entry of a file is a part of exactly one. Without a convention it is a plain array."""

    parts: dict[str, Entry]  # by the suffix of their names
    convention: "Convention | None" = None
    notes: Any = None  # what the convention needs beside the parts

    def open(self, name: str) -> Lazy:
        """Reads the parameters only."""
        try:
            for part in self.parts.values():
                if isinstance(part, Unreadable):
                    part.read()
            return self.convention.read(name, self) if self.convention else Lazy(self.parts[DATA])
        except UnreadableError:
            raise
        except (ValueError, TypeError, OverflowError) as error:
            raise ValueError(f"tensor {name!r}: {error}") from error


Tensors = dict[str, Stored]


@dataclass(frozen=True)
class Style:
    """What a writer is to follow."""

    dtypes: Collection[str]  # those that the file can store
    models: list[Stored] = field(default_factory=list)  # the tensors that this one was made from
    has_zero_points: bool = False


@dataclass(frozen=True)
class Convention:
    """A way to name and pack a tensor's parts. Neither function reads the codes."""

    read: Callable[[str, Stored], Lazy]
    write: Callable[[Lazy, Style], Stored]


def parameter_arrays(grid: QParams, ndim: int) -> list[Array]:
    """The scales, zero points and offsets: scalars, or of the data's rank."""
    return parameters(grid, ndim if varies(grid) else 0)


def parts_named(
    entries: dict[str, Entry], name: str, suffixes: Collection[str]
) -> dict[str, Entry]:
    return {suffix: entries[name + suffix] for suffix in suffixes if name + suffix in entries}


def group(entries: dict[str, Entry], found: Tensors) -> Tensors:
    """Every entry in one tensor: a part of one that was found, or a plain array."""
    owners: dict[str, str] = {}
    for name in sorted(found, key=len):  # a zero point may look like codes with a scale
        if name not in owners:
            owners.update({name + suffix: name for suffix in ("", *found[name].parts)})
    tensors = {}
    for name in [*entries, *found]:
        if name not in owners:
            tensors[name] = Stored({DATA: entries[name]})
        else:
            tensors[owners[name]] = found[owners[name]]
    return tensors


def ungroup(tensors: Tensors) -> dict[str, Entry]:
    entries = {}
    for name, stored in tensors.items():
        for suffix, entry in stored.parts.items():
            if suffix and (name + suffix in tensors or name + suffix in entries):
                raise ValueError(
                    f"the name {name + suffix!r} is needed for the parameters of {name!r}"
                )
            entries[name + suffix] = entry
    return entries


def numbers_in(entry: Entry) -> Array:
    """A parameter's values. bfloat16 is the top half of a float32, and slow to import."""
    if entry.dtype != "bfloat16":
        return entry.read()
    bits = relabelled(entry, "uint16").view()
    return np.asarray(bits.astype(np.uint32) << 16).view(np.float32)


def exactly(values: Array, dtypes: Iterable[str]) -> Entry:
    """`values` in the first of `dtypes` that changes none of them, or else in the last."""
    for dtype in dtypes:
        if dtype == "bfloat16":
            bits = np.asarray(values.astype(np.float32).view(np.uint32) >> 16, np.uint16)
            entry = relabelled(InMemory.of(bits), dtype)
        else:
            with np.errstate(all="ignore"):
                entry = InMemory.of(values.astype(as_dtype(dtype)))
        if np.array_equal(numbers_in(entry).astype(values.dtype), values):
            break
    return entry
