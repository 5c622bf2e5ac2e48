"""Where data lives, if not in this process's memory.

A back end is a module with `owns(data)`, `run(recipe, tensors, out)`, the advice `FETCH`, and the
`extremes`, `changes` and `has_values` that the room `cpu` has for the host.
"""

import importlib
import sys
from typing import Any

import numpy as np

# Back ends' module names, by the library whose arrays they take. One that nobody has imported
# has made no arrays, so its back end is not imported either.
BACKENDS: dict[str, str] = {}


def backend_of(data: object) -> Any:
    """The back end that owns `data`, or None for the host."""
    if not isinstance(data, np.ndarray):
        for library, name in BACKENDS.items():
            if library in sys.modules and (backend := importlib.import_module(name)).owns(data):
                return backend
    return None


def is_on_device(data: object) -> bool:
    return backend_of(data) is not None


def refuse_device(data: object, name: str) -> None:
    if backend := backend_of(data):
        raise TypeError(f"{name} is on a device; {backend.FETCH}")
