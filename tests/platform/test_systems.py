"""Files and paths, where Windows differs."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest

import quant
from quant.cli import main
from quant.platform import files

windows = pytest.mark.skipif(sys.platform != "win32", reason="only Windows has this")
CODES = np.int8([1, 2])


@pytest.fixture(params=[".npz", ".safetensors"])
def path(request, tmp_path):
    if request.param == ".safetensors":
        pytest.importorskip("safetensors")
    path = tmp_path / f"m{request.param}"  # on Windows, it starts with a drive letter
    quant.save(path, {"a": CODES, "b:0": CODES + 2})
    return path


def test_a_file_is_joined_into_itself_by_its_full_path(path):
    assert main(["concat", f"{path}:a", f"{path}:b:0", "-o", f"{path}:c:0"]) == 0
    assert quant.load(path)["c:0"].tolist() == [1, 2, 3, 4]


def test_a_file_is_replaced_while_tensors_loaded_from_it_live(path):
    loaded = quant.load(path)
    quant.save(path, {"c": loaded["a"]})
    assert quant.load(path)["c"].tolist() == loaded["a"].tolist() == [1, 2]


@windows
def test_a_file_that_the_caller_has_mapped_is_refused_and_kept(path):
    mapped = np.memmap(path, mode="r")
    with pytest.raises(PermissionError, match=r"open, mapped.*m\.(npz|safetensors)"):
        quant.save(path, {"c": CODES})
    assert quant.load(path).keys() == {"a", "b:0"} and os.listdir(path.parent) == [path.name]
    del mapped
    quant.save(path, {"c": CODES})
    assert quant.load(path).keys() == {"c"}


@windows
def test_a_name_that_ends_like_a_file_is_no_hidden_stream(path):
    assert main(["concat", f"{path}:a", "-o", f"{path.with_stem('new')}:x.npz"]) == 0
    assert quant.load(path.with_stem("new")).keys() == {"x.npz"}


def test_files_that_have_no_numbers_are_told_apart(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Path, "stat", lambda *_, **__: os.stat_result([0] * 10))
        a, same, b = (files.identity(tmp_path / name) for name in ("a", "b/../a", "b"))
    assert a == same != b
