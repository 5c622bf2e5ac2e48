"""What each format of model provides."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np

from quant.core.grid import QParams
from quant.core.text import printable
from quant.io.containers import suffix_of
from quant.models.graph import Graph, Op, Tensor

FORMATS = {".tflite": "quant.models.tflite_model", ".onnx": "quant.models.onnx_model"}

# From the model's inputs to the contents of the watched tensors.
Run: TypeAlias = Callable[[dict[Tensor, Any]], Sequence[Any]]


class Editor(Protocol):
    """New operators go where `at` or `op` is, in the order of the calls."""

    def new_tensor(self, like: Tensor, qparams: QParams | None = None) -> Tensor:
        """A float32 tensor, or one of codes."""

    def make_float(self, tensor: Tensor) -> None: ...
    def convert(self, at: Op, source: Tensor, target: Tensor) -> None:
        """Dequantize, cast or copy into a float tensor."""

    def relu(self, at: Op, source: Tensor, target: Tensor) -> None: ...
    def repeat(self, op: Op, inputs: list[Tensor], outputs: list[Tensor]) -> None:
        """Add a copy of `op` that works on floats."""

    def regrid(self, op: Op, output: Tensor) -> None:
        """Add a copy of `op` that writes onto the grid of `output`."""

    def finish(self, replaced: set[Op], spare: set[Op]) -> None:
        """Remove `replaced`, and those of `spare` whose results are no longer read."""


class Model(Protocol):
    def graph(self) -> Graph: ...
    def running(self, watched: list[Tensor]) -> AbstractContextManager[Run]: ...
    def editor(self) -> Editor: ...
    def save(self, out: Path) -> None: ...


def open_model(path: Path) -> Model:
    module = import_module(FORMATS[suffix_of(path, tuple(FORMATS))])
    with reading(path):
        model: Model = module.load(path)
    return model


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Blames the file for what goes wrong. Unbounded ranges make infinities, which is no fault."""
    lead = f"cannot read {path} as {path.suffix.lower()}"
    try:
        with np.errstate(all="ignore"):
            yield
    except ValueError as error:
        raise ValueError(f"{lead}: {printable(str(error))}") from error
    except (LookupError, TypeError, AttributeError, ArithmeticError) as error:
        raise ValueError(f"{lead}: it is cut short or damaged ({printable(str(error))})") from error


@contextmanager
def running_in(runtime: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the runtimes' errors have no other base in common
        message = printable(" ".join(str(error).split()))
        raise ValueError(f"{runtime} cannot run the model: {message}") from error
