"""Replacing a file only once its successor is complete."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` only if the block succeeds."""
    target = path.resolve()  # a link keeps pointing at the file
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    with tempfile.TemporaryDirectory(prefix=".quant-", dir=target.parent) as folder:
        draft = Path(folder, path.name)
        draft.touch()
        mode = (target if target.exists() else draft).stat().st_mode
        yield draft
        draft.chmod(mode & 0o7777)
        os.replace(draft, target)
