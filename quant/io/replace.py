"""Replacing a file only once its successor is complete and on the disk."""

import errno
import os
import shutil
import signal
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from quant.core.text import printable
from quant.io.disk import version_of
from quant.platform import files

_draft_folders: set[Path] = set()


@contextmanager
def replacing(path: Path, *, is_edit: bool = False) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` only if the block succeeds.

    The block must raise if a write fails, as Python's files do and `ndarray.tofile` does not.
    It must also have closed and unmapped the old file by its end, or Windows will refuse.
    An edit builds on the old file, so it is refused if another program wrote that meanwhile.
    """
    target = Path(os.path.realpath(path))  # a link keeps pointing at the file
    old = _replaceable(path, target)
    # A folder, since some libraries write a temporary file of their own beside the draft.
    folder = target.parent / f".quant-{os.urandom(6).hex()}"
    try:
        with _temporary(folder):
            draft = folder / path.name
            draft.touch()
            new_mode = stat.S_IMODE(draft.stat().st_mode)
            yield draft
            with draft.open("r+b") as file:
                if old is None:
                    draft.chmod(new_mode)
                else:
                    files.inherit(draft, target, old)
                os.fsync(file.fileno())
            if is_edit and _version(_status(target)) != _version(old):
                raise OSError(errno.EBUSY, "Another program wrote the file meanwhile; try again")
            files.move_over(draft, target)
    except OSError as error:
        if error.errno and str(error.filename or folder).startswith(str(folder)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    files.sync_folder(target.parent)


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except FileNotFoundError:
        return None


def _version(status: os.stat_result | None) -> tuple[int, int, int] | None:
    return None if status is None else version_of(status)


def _replaceable(path: Path, target: Path) -> os.stat_result | None:
    """The old file's status. A rename asks only the folder's permission, so ask the file's here."""
    old, refusal = _status(path), f"cannot write {printable(str(path))}:"
    if old is None:
        if not target.parent.is_dir():
            raise FileNotFoundError(f"{refusal} there is no folder {printable(str(target.parent))}")
    elif stat.S_ISDIR(old.st_mode):
        raise IsADirectoryError(f"{refusal} it is a folder")
    elif not stat.S_ISREG(old.st_mode):
        raise OSError(f"{refusal} it is not a regular file")
    elif not (old.st_mode & 0o222 and os.access(target, os.W_OK)):  # root has access to anything
        raise PermissionError(f"{refusal} it is read-only")
    return old


@contextmanager
def _temporary(folder: Path) -> Iterator[None]:
    """Makes `folder`, and removes it after the block or before a signal ends the process."""
    may_handle = threading.current_thread() is threading.main_thread()
    unhandled = [
        n for n in files.FATAL_SIGNALS if may_handle and signal.getsignal(n) == signal.SIG_DFL
    ]
    try:
        _draft_folders.add(folder)
        for number in unhandled:
            signal.signal(number, _remove_drafts_and_die)
        folder.mkdir(files.DRAFT_FOLDER_MODE)
        yield
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        _draft_folders.discard(folder)
        for number in unhandled:
            signal.signal(number, signal.SIG_DFL)


def _remove_drafts_and_die(number: int, _frame: object) -> None:
    for folder in list(_draft_folders):
        shutil.rmtree(folder, ignore_errors=True)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    raise SystemExit(128 + number)  # a container's first process survives its own signals
