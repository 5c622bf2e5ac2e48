"""Our own files, for the types and grids that version 1 cannot hold."""

import json
from pathlib import Path

import draw
import formats
import numpy as np
import pytest

import quant
from quant import QTensor
from quant.core import pieces

safe_open = pytest.importorskip("safetensors").safe_open
ml_dtypes = formats.ml_dtypes
CODES = np.arange(-7, 8, dtype=np.int8).reshape(3, 5)
VERSION_2 = {
    "groups": QTensor(CODES.astype(ml_dtypes.int4), [[1, 2], [3, 4], [0, -5]], -1, block=(1, 4)),
    "fp8": QTensor(CODES.astype(ml_dtypes.float8_e4m3fn), 0.5, layout="HW"),
    "ranges": QTensor(CODES, [1, 2, 3], axis=0, offset=[0.5, 0, -9]),
    "bare": (CODES & 3).astype(ml_dtypes.uint2),
    "brain": CODES.astype(ml_dtypes.bfloat16),
    "old": QTensor(CODES, 2, 3),
}


@pytest.fixture(params=[".safetensors", ".npz"])
def path(request, tmp_path):
    return tmp_path / f"m{request.param}"


def assert_holds(loaded, tensors):
    assert loaded.keys() == tensors.keys()
    for name, tensor in tensors.items():
        for attribute in ("qparams", "layout", "dtype", "shape"):
            assert getattr(loaded[name], attribute, None) == getattr(tensor, attribute, None)
        found, wanted = (t.data if isinstance(t, QTensor) else t for t in (loaded[name], tensor))
        assert found.tobytes() == wanted.tobytes()


def version_of(path):
    if path.suffix == ".npz":
        with np.load(path) as file:
            return json.loads(str(file["__quant__"]))["version"]
    with safe_open(path, "np") as file:
        return json.loads(file.metadata()["__quant__"])["version"]


@pytest.mark.parametrize("mmap", [False, True])
def test_any_tensor_survives(rng, path, monkeypatch, mmap):
    monkeypatch.setattr(pieces, "PIECE_ELEMENTS", 7)
    tensors = {}
    for index in range(300):
        shape = tuple(rng.choice([0, 1, 2, 3, 5, 9], rng.integers(4)).tolist())
        block = formats.random_block(rng, shape) if shape and index % 2 else None
        dtype = draw.pick(rng, formats.CODES)
        tensor = formats.tensor(rng, shape, dtype, block, offset=index % 3 == 0, signed=True)
        tensors[f"t{index}"] = tensor.T if index % 5 else tensor.data
    quant.save(path, tensors)
    assert_holds(quant.load(path, mmap=mmap), tensors)


def test_saved_files_keep_opening(path):
    assert_holds(quant.load(Path(__file__).parent / f"data/version-2{path.suffix}"), VERSION_2)


@pytest.mark.parametrize("name", VERSION_2)
def test_version_1_is_written_where_it_is_enough(path, name):
    quant.save(path, {name: VERSION_2[name]})
    is_enough = name == "old" or (name, path.suffix) == ("brain", ".safetensors")
    assert version_of(path) == (1 if is_enough else 2)


@pytest.mark.parametrize("dtype", ["int4", "uint4", "float4_e2m1fn", "int2", "uint2"])
def test_narrow_codes_are_packed(rng, path, dtype):
    quant.save(path, {"w": formats.tensor(rng, (80_000, 1), dtype)})
    assert 0 < path.stat().st_size - 10_000 * formats.limits(dtype)[2] < 2000


def test_the_documented_packing(tmp_path):
    quant.save(tmp_path / "m.npz", {"w": np.array([1, -2, 3], ml_dtypes.int4)})
    with np.load(tmp_path / "m.npz") as file:
        assert file["w"].tolist() == [0xE1, 0x03]


@pytest.mark.parametrize(
    "change",
    [{"shape": [3, 7]}, {"shape": [-3, -5]}, {"dtype": "int2"}, {"dtype": "object"}, {"block": [1]},
     {"offset": True}, {"shape": None}],
)  # fmt: skip
def test_a_damaged_description_blocks_no_other_tensor(tmp_path, change):
    quant.save(path := tmp_path / "m.npz", VERSION_2)
    with np.load(path) as file:
        arrays = dict(file)
    description = json.loads(str(arrays["__quant__"]))
    description["tensors"]["groups"] |= change
    np.savez(path, **arrays | {"__quant__": json.dumps(description)})
    with pytest.raises(ValueError, match="'groups'"):
        quant.load(path)
    assert_holds(quant.load(path, ["fp8"]), {"fp8": VERSION_2["fp8"]})


def test_maps_are_read_only_and_copies_are_not(tmp_path):
    quant.save(path := tmp_path / "m.safetensors", VERSION_2)
    mapped, read = quant.load(path, mmap=True), quant.load(path)
    assert not mapped["fp8"].data.flags.writeable and not mapped["brain"].flags.writeable
    assert read["fp8"].data.flags.writeable and read["groups"].data.flags.writeable
    with path.open("r+b") as file:
        file.seek(path.read_bytes().index(VERSION_2["fp8"].data.tobytes()))
        file.write(b"\0")
    assert float(mapped["fp8"][0, 0]) == 0 and float(read["fp8"][0, 0]) == -3.5


def test_names(path):
    quant.save(path, VERSION_2)
    assert list(quant.load(path, iter(["old", "fp8"]))) == ["old", "fp8"]
    assert list(quant.load(path, "old")) == ["old"] and quant.load(path, []) == {}
    with pytest.raises(ValueError, match="no tensor 'new'"):
        quant.load(path, ["new"])
    with pytest.raises(ValueError, match="part of 'old'"):
        quant.load(path, ["old_scale"])
