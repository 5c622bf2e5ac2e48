"""save and load."""

import io
import json
import os
import pickle
import struct
import sys
import zipfile
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import ANY, Mock

import draw
import numpy as np
import pytest
from reference import assert_same

import quant
from quant import QParams, QTensor

safetensors = pytest.importorskip("safetensors.numpy")
safetensors_library = pytest.importorskip("safetensors")
ml_dtypes = pytest.importorskip("ml_dtypes")
CODES = np.arange(12, dtype=np.int8).reshape(3, 4)
DATA = Path(__file__).parent / "data"
RELEASED = {
    "image": QTensor(CODES.astype(np.uint8), 0.25, 128, layout="HW"),
    "weight": QTensor(CODES.astype(np.int16), [0.5, 1, 2], [0, -1, 300], axis=0),
    "bias": np.float16([1.5, -2]),
}


@pytest.fixture(params=[".safetensors", ".npz", ".NPZ", ".SafeTensors"])
def path(request, tmp_path):
    stem = "a b" if sys.platform == "win32" else "a b:c"
    return tmp_path / f"{stem}{request.param}"


def assert_loads_as(path, tensors):
    assert_holds(quant.load(path), tensors)


def assert_holds(loaded, tensors):
    assert loaded.keys() == tensors.keys()
    for name, tensor in tensors.items():
        for attribute in ("qparams", "layout"):
            assert getattr(loaded[name], attribute, None) == getattr(tensor, attribute, None)
        assert_same(loaded[name], tensor.data if isinstance(tensor, QTensor) else tensor)


def test_any_tensor_survives(rng, path):
    tensors = {
        "größe/重み": QTensor(CODES.T, [1, 2, 3], 5, axis=1, layout="NC"),
        "file": QTensor(np.int8(3), 0.1),
        "file.npy": QTensor(CODES[:0], [], axis=0),
        "one channel": QTensor(CODES[:1], [2], axis=0),
        "": np.array([True]),
        "plain": CODES,
        "plain_scale": np.float32([2]),
    }
    for index in range(40):
        dtype, axis = draw.pick(rng, draw.CODES + draw.FLOATS), draw.pick(rng, [None, 0, 2])
        tensors[f"t{index}"] = draw.tensor(
            rng, (3, 3, 3), dtype, axis, lambda x: draw.scattered(rng, x)
        )
    quant.save(path, tensors)
    assert_loads_as(path, tensors)
    assert [file.name for file in path.parent.iterdir()] == [path.name]


def test_files_open_without_quant(path):
    quant.save(path, {"w": QTensor(CODES.T, [1, 2, 4], [0, 1, 2], axis=1)})
    raw = np.load(path) if path.suffix.lower() == ".npz" else safetensors.load_file(path)
    assert ((raw["w"] - raw["w_zero_point"]) * raw["w_scale"])[1].tolist() == [1, 8, 28]


@pytest.mark.parametrize("stem", ["version-1", "0.1.0"])
@pytest.mark.parametrize("suffix", [".safetensors", ".npz"])
def test_released_files_still_open(stem, suffix):
    assert_holds(quant.load(DATA / f"{stem}{suffix}"), RELEASED)


def test_released_pickles_still_open():
    loaded = pickle.loads((DATA / "0.1.0.pickle").read_bytes())
    assert loaded.pop("qparams") == QParams([0.5, 2], [1, -3], "int8", 1)
    spec, report = loaded.pop("spec"), loaded.pop("report")
    assert (spec.shape, spec.qparams, spec.layout) == ((3, 4), RELEASED["image"].qparams, "HW")
    assert [(row.status, row.max_error) for row in report.inputs] == [
        ("rounded", 0.5),
        ("exact", 0),
    ]
    assert report.ok and "onnx" in report.matches and str(report).endswith("ok")
    assert_holds(loaded, RELEASED)


def test_hugging_face_loads_our_files(tmp_path):
    pytest.importorskip("torch")
    hub = pytest.importorskip("huggingface_hub")
    quant.save(tmp_path / "model.safetensors", RELEASED)
    state = hub.load_state_dict_from_file(tmp_path / "model.safetensors")
    assert state["weight"].tolist() == CODES.tolist() and state["image_scale"] == 0.25


def test_metadata(tmp_path):
    path = tmp_path / "m.safetensors"
    for given in [{"é": "\n"}, {"format": "mlx"}, {}]:
        quant.save(path, {}, given)
        with safetensors_library.safe_open(path, "np") as file:
            assert file.metadata() == {"format": "pt", **given, "__quant__": ANY}
    quant.save(tmp_path / "m.npz", RELEASED, {"step": "3"})
    assert_loads_as(tmp_path / "m.npz", RELEASED)
    with np.load(tmp_path / "m.npz") as plain:
        assert json.loads(str(plain["__quant_metadata__"])) == {"step": "3"}
    for bad, error in [({"a": 1}, TypeError), ("a", TypeError), ({"__quant__": ""}, ValueError)]:
        with pytest.raises(error, match="metadata"):
            quant.save(path, {}, bad)


def test_the_library_reads_each_dtype_that_we_write_and_it_is_aligned(tmp_path):
    names = ["bool", "u1", "i2", "bfloat16", "f2", "u4", "f4", "c8", "i8", "f8"]
    arrays = {name: CODES[:, 1].astype(name) for name in names}
    arrays["large"] = np.arange(3 << 20, dtype=">i4").reshape(-1, 3).T
    quant.save(path := tmp_path / "m.safetensors", arrays)
    for loaded in (safetensors.load_file(path), quant.load(path)):
        for name, array in arrays.items():
            assert loaded[name].dtype.name == array.dtype.name
            assert np.array_equal(loaded[name], array)
    whole = path.read_bytes()
    start = 8 + struct.unpack("<Q", whole[:8])[0]
    header = json.loads(whole[8:start])
    assert all((start + header[k]["data_offsets"][0]) % x.itemsize == 0 for k, x in arrays.items())


@pytest.mark.parametrize("dtype", ["float8_e3m4", "float6_e2m3fn"])
def test_a_dtype_that_would_not_load_is_refused_first(path, dtype):
    quant.save(path, {"w": CODES})
    with pytest.raises(TypeError, match=dtype):
        quant.save(path, {"w": CODES.astype(dtype)})
    assert_loads_as(path, {"w": CODES})


@pytest.mark.parametrize("missing", ["image", "image_scale", "image_zero_point"])
def test_our_file_without_a_part_is_damaged(tmp_path, missing):
    with np.load(DATA / "0.1.0.npz") as plain:
        np.savez(tmp_path / "m.npz", **{name: plain[name] for name in plain if name != missing})
    with pytest.raises(ValueError, match=f"damaged.*'{missing}' is missing"):
        quant.load(tmp_path / "m.npz")


def test_the_work_of_loading_grows_as_the_number_of_tensors(tmp_path, monkeypatch):
    """A walk over all the names for each tensor would hash each name once per tensor."""
    hashes = []

    class Name(str):
        def __hash__(self):
            hashes.append(self)
            return super().__hash__()

    opened = safetensors_library.safe_open

    @contextmanager
    def open_with_counted_names(*arguments):
        with opened(*arguments) as file:
            spy = Mock(wraps=file)
            spy.keys.return_value = list(map(Name, file.keys()))
            yield spy

    quant.save(tmp_path / "m.safetensors", {f"t{n}": QTensor(CODES, 1) for n in range(200)})
    monkeypatch.setattr(safetensors_library, "safe_open", open_with_counted_names)
    assert len(quant.load(tmp_path / "m.safetensors")) == 200
    assert 600 <= len(hashes) < 20 * 600


def test_a_refused_or_failed_save_leaves_the_old_file(path, monkeypatch):
    quant.save(path, {"w": CODES})
    for tensors, error in [
        ({"w": QTensor(CODES, 1), "w_scale": CODES}, ValueError),
        ({"w_zero_point": QTensor(CODES, 1), "w": QTensor(CODES, 1)}, ValueError),
        ({"__quant__": CODES}, ValueError),
        ({"w": np.array([None])}, TypeError),
        ([CODES], TypeError),
    ]:
        with pytest.raises(error):
            quant.save(path, tensors)

    def run_out_of_space(_):
        raise OSError("no space")

    monkeypatch.setattr(os, "fsync", run_out_of_space)
    with pytest.raises(OSError, match="no space"):
        quant.save(path, {"other": CODES})
    assert_loads_as(path, {"w": CODES})
    assert len(list(path.parent.iterdir())) == 1


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions and links")
def test_saving_keeps_permissions_and_links(path):
    quant.save(path, {})
    path.chmod(0o640)
    link = path.with_stem("link")
    link.symlink_to(path)
    quant.save(link, {"w": CODES})
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o640
    assert_loads_as(path, {"w": CODES})


def load_foreign(tmp_path, **arrays):
    safetensors.save_file(arrays, tmp_path / "model.safetensors", {"format": "pt"})
    return quant.load(tmp_path / "model.safetensors")


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float16, np.float32])
@pytest.mark.parametrize(
    ("shape", "axis"), [((), None), ((1,), None), ((3, 1), 0), ((3,), 0), ((1, 4), 1), ((4,), 1)]
)
def test_other_peoples_checkpoints(tmp_path, dtype, shape, axis):
    (tensor,) = load_foreign(tmp_path, w=CODES, w_scale=np.full(shape, 0.5, dtype)).values()
    assert tensor.qparams == QTensor(CODES, 0.5, axis=axis).qparams


def test_what_cannot_be_represented_is_never_misread(tmp_path):
    rows = np.ones((3, 1), np.float32)
    for others in [
        {"w_scale": np.ones((3, 5), np.float32)},
        {"w_scale": np.ones(2, np.float32)},
        {"w_scale": rows, "w_zero_point": np.ones((2, 1), np.int32)},
    ]:
        loaded = load_foreign(tmp_path, w=CODES, **others)
        assert loaded.keys() == {"w", *others} and type(loaded["w"]) is np.ndarray
    with pytest.raises(ValueError, match=r"'w'.*both axis 0 and axis 1"):
        load_foreign(tmp_path, w=CODES[:, :3].copy(), w_scale=rows.ravel())
    with pytest.raises(ValueError, match=r"'w' has dtype F8_E8M0"):
        load_foreign(tmp_path, w=CODES.astype(ml_dtypes.float8_e8m0fnu))
    for scale in (rows * np.nan, np.float32([0]), np.float32([-1])):
        with pytest.raises(ValueError, match=r"'w'.*finite"):
            load_foreign(tmp_path, w=CODES, w_scale=scale)
    for scale in (rows * 0, -rows):
        assert_same(load_foreign(tmp_path, w=CODES, w_scale=scale)["w"].dequantize(), CODES * scale)


def test_numpys_own_files(tmp_path):
    arrays = {"w": np.asfortranarray(CODES.astype(">i2")), "w_scale": 0.5, "w_zero_point": 3}
    np.savez_compressed(tmp_path / "w.npz", **arrays)
    assert quant.load(tmp_path / "w.npz")["w"].qparams == QParams(0.5, 3, "int16")
    np.savez(tmp_path / "w.npz", w=np.array([print]))
    with pytest.raises(ValueError, match="'w' has dtype object"):
        quant.load(tmp_path / "w.npz")


def test_damaged_files(rng, path):
    quant.save(path, {"w": QTensor(CODES, 1)})
    whole = path.read_bytes()
    for content in [
        b"",
        b"plain text, long enough",
        *(whole[:end] for end in range(1, len(whole), 7)),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match="cannot read"):
            quant.load(path)
    for position in range(len(whole)):  # a flipped byte may go unnoticed, but never crashes
        path.write_bytes(whole[:position] + rng.bytes(1) + whole[position + 1 :])
        try:
            assert isinstance(quant.load(path), dict)
        except ValueError as error:
            assert path.name in str(error)


def test_headers_that_claim_too_much(tmp_path):
    header = io.BytesIO()
    claim = {"descr": "|i1", "fortran_order": False, "shape": (1 << 40,)}
    np.lib.format.write_array_header_1_0(header, claim)
    (tmp_path / "w.npy").write_bytes(header.getvalue())
    with zipfile.ZipFile(tmp_path / "w.npz", "w") as archive:
        archive.writestr("w.npy", header.getvalue())
    text = json.dumps({"w": {"dtype": "I8", "shape": [1 << 40], "data_offsets": [0, 1 << 40]}})
    (tmp_path / "w.safetensors").write_bytes(struct.pack("<Q", len(text)) + text.encode())
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match="cannot read"):
            quant.load(path)


def test_a_later_format_version_is_refused(tmp_path):
    np.savez(tmp_path / "w.npz", w=CODES, __quant__=json.dumps({"version": 3}))
    with pytest.raises(ValueError, match="upgrade quant"):
        quant.load(tmp_path / "w.npz")
