"""Where systems differ about files."""

import errno
import os
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path

WINDOWS = sys.platform == "win32"
# On Windows a file keeps the access list of the folder that it was made in, even when it moves.
DRAFT_FOLDER_MODE = 0o777 if WINDOWS else 0o700
# By default these end a process without running its `finally` blocks.
FATAL_SIGNALS = [
    getattr(signal, f"SIG{name}")
    for name in ("TERM", "INT", "HUP", "QUIT", "XCPU", "ALRM", "USR1", "USR2", "BREAK")
    if hasattr(signal, f"SIG{name}")
]


def can_name_a_file(path: Path) -> bool:
    """On Windows, a colon after the drive's names a hidden stream of another file."""
    return not WINDOWS or ":" not in str(path).removeprefix(path.drive)


def identity(path: Path) -> object:
    """Equal for all links to a file and spellings of its name."""
    status = path.stat()
    # Some of Windows' network drives number every file 0.
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()


def inherit(draft: Path, target: Path, old: os.stat_result) -> None:
    """Give the draft the old file's group, owner, permissions and extended attributes."""
    if sys.platform != "win32":
        with suppress(OSError):  # only root may give a file away
            os.chown(draft, -1, old.st_gid)
            os.chown(draft, old.st_uid, -1)
    shutil.copystat(target, draft)
    os.utime(draft)


def move_over(draft: Path, target: Path) -> None:
    """Rename in one step. Windows needs every handle and map of both files closed first."""
    try:
        os.replace(draft, target)
    except PermissionError as error:
        if not WINDOWS:
            raise
        problem = "Windows cannot replace a file that is open, mapped or protected"
        raise PermissionError(errno.EACCES, problem, str(draft)) from error


def sync_folder(folder: Path) -> None:
    with suppress(OSError):  # not every system can, and the file is in place by now
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def is_broken_pipe(error: OSError) -> bool:
    return isinstance(error, BrokenPipeError) or (WINDOWS and error.errno == errno.EINVAL)
