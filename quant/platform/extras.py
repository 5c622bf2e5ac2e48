"""Optional dependencies, imported on use."""

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {error.name}, from the extra '{extra}': "
            f"pip install 'quant-tensor[{extra}]'",
            name=error.name,
        ) from error
