"""What a save does to the file that was there."""

import os
import signal
import stat
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import quant

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX's owners, FIFOs or fsync")
OLD, NEW = {"old": np.int8([1])}, {"new": np.int8([2])}
NOBODY = 65534


@pytest.fixture
def path():
    with tempfile.TemporaryDirectory() as folder:  # pytest's own is closed to other users
        quant.save(Path(folder, "m.npz"), OLD)
        yield Path(folder, "m.npz")


@contextmanager
def not_root():
    own = os.geteuid()
    os.seteuid(own or NOBODY)
    try:
        yield
    finally:
        os.seteuid(own)


def test_a_read_only_file_is_refused(path):
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        quant.save(path, NEW)
    assert quant.load(path).keys() == OLD.keys()


@posix
def test_a_read_only_folder_is_refused_by_the_files_name(path):
    path.parent.chmod(0o555)
    with not_root(), pytest.raises(PermissionError, match=r"m\.npz"):
        quant.save(path, NEW)
    assert quant.load(path).keys() == OLD.keys()


@posix
def test_a_fifo_is_refused(path):
    os.mkfifo(pipe := path.with_stem("pipe"))
    with pytest.raises(OSError, match="regular file"):
        quant.save(pipe, NEW)
    assert pipe.is_fifo()


@posix
def test_the_owner_stays(path):
    if os.geteuid():
        pytest.skip("only root can give a file away")
    os.chown(path, NOBODY, NOBODY - 1)
    os.utime(path, (0, 0))
    quant.save(path, NEW)
    assert (path.stat().st_uid, path.stat().st_gid) == (NOBODY, NOBODY - 1)
    assert path.stat().st_mtime > 0


@posix
def test_the_draft_is_on_the_disk_before_the_rename(path, monkeypatch):
    synced = []

    def record(descriptor):
        status = os.fstat(descriptor)
        synced.append(
            ("folder" if stat.S_ISDIR(status.st_mode) else status.st_size, *quant.load(path))
        )

    monkeypatch.setattr(os, "fsync", record)
    quant.save(path, NEW)
    assert synced == [(path.stat().st_size, "old"), ("folder", "new")]


def test_a_draft_that_came_out_short_is_noticed(path, monkeypatch):
    pytest.importorskip("safetensors")
    quant.save(path := path.with_suffix(".safetensors"), OLD)
    monkeypatch.setattr(quant.io.entries.InMemory, "pieces", lambda _: [])
    with pytest.raises(OSError, match="does not read back"):
        quant.save(path, NEW)
    assert quant.load(path).keys() == OLD.keys() and len(os.listdir(path.parent)) == 2


def test_saving_leaves_signals_as_they_were_and_works_on_any_thread(path):
    before = signal.signal(signal.SIGINT, print), signal.getsignal(signal.SIGTERM)
    quant.save(path, OLD)
    assert signal.signal(signal.SIGINT, before[0]) is print
    assert signal.getsignal(signal.SIGTERM) == before[1]
    with ThreadPoolExecutor() as pool:
        pool.submit(quant.save, path, NEW).result()
    assert quant.load(path).keys() == NEW.keys()
