"""The bytes of files, without holding them in memory."""

import io
import mmap
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any, BinaryIO

SPARE_DESCRIPTORS = 12
SYNC_BYTES = 1 << 25


def version_of(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns


class DiskFile:
    """A file to read. It is mapped, unless the process is short of descriptors or addresses."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._map: memoryview | None = None
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            self.size, self._version = status.st_size, version_of(status)
            with suppress(OSError, ValueError):  # an empty file cannot be mapped
                _check_spare_descriptors(file)  # a map keeps one
                self._map = _map(file, 0, self.size)

    def view(self, start: int, length: int) -> memoryview:
        if self._map is not None:
            return self._map[start : start + length]
        with self.path.open("rb") as file:
            if version_of(os.fstat(file.fileno())) != self._version:
                raise ValueError("another program wrote it meanwhile")
            file.seek(start)
            return memoryview(file.read(max(min(length, self.size - start), 0)))

    def stream(self) -> IO[bytes]:
        return io.BufferedReader(_Reader(self))

    def close(self) -> None:
        """The map ends with the last view of it."""
        self._map = None


def _check_spare_descriptors(file: BinaryIO) -> None:
    with ExitStack() as stack:
        for _ in range(SPARE_DESCRIPTORS):
            stack.callback(os.close, os.dup(file.fileno()))


def _map(file: IO[bytes], start: int, length: int) -> memoryview:
    before = start % mmap.ALLOCATIONGRANULARITY
    whole = mmap.mmap(
        file.fileno(), before + length, access=mmap.ACCESS_READ, offset=start - before
    )
    return memoryview(whole)[before:]


class _Reader(io.RawIOBase):
    def __init__(self, file: DiskFile) -> None:
        self._file, self._position = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._file.size)[whence]
        if not 0 <= position < 1 << 62:
            raise OSError(f"it has no position {position}")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        found = self._file.view(self._position, len(buffer))
        buffer[: len(found)] = found
        self._position += len(found)
        return len(found)


class Scratch:
    """A temporary file, made on first use, for bytes that would fill the memory."""

    def __init__(self, folder: Path | None = None) -> None:
        self.path = folder or Path(tempfile.gettempdir())
        self._file: IO[bytes] | None = None

    def append(self, pieces: Iterable[bytes | memoryview]) -> int:
        """Returns where they start."""
        self._file = self._file or tempfile.TemporaryFile(dir=self.path)  # noqa: SIM115
        start = self._file.seek(0, os.SEEK_END)
        self._file.writelines(pieces)
        self._file.flush()
        return start

    def view(self, start: int, length: int) -> memoryview:
        return _map(self._file, start, length) if self._file and length else memoryview(b"")

    def close(self) -> None:
        if self._file is not None:
            with suppress(OSError):  # it would try the write that failed again
                self._file.close()


@contextmanager
def writing(path: Path, on_write: Callable[[int], None]) -> Iterator[BinaryIO]:
    """A new file. The disk takes its first bytes while the later ones are being made."""
    with ThreadPoolExecutor(1) as syncer:
        raw = _Syncing(path, on_write, syncer)
        with io.BufferedWriter(raw, 1 << 16) as file:
            try:
                yield file
            finally:
                raw.wait()


class _Syncing(io.FileIO):
    def __init__(
        self, path: Path, on_write: Callable[[int], None], syncer: ThreadPoolExecutor
    ) -> None:
        super().__init__(path, "w")
        self._on_write, self._syncer = on_write, syncer
        self._unsynced = 0
        self._sync: Future[None] | None = None

    def write(self, content: Any) -> int:
        count = super().write(content)
        self._on_write(count)
        self._unsynced += count
        if self._unsynced >= SYNC_BYTES and (self._sync is None or self._sync.done()):
            self.wait()
            with suppress(RuntimeError):  # a cap on memory may leave no room for a thread
                self._sync = self._syncer.submit(os.fsync, self.fileno())
        return count

    def wait(self) -> None:
        """A system reports a failed write to one sync only."""
        sync, self._sync, self._unsynced = self._sync, None, 0
        if sync is not None:
            sync.result()
