"""Reading other people's checkpoints: their blocks, their config.json and their index."""

import json

import formats
import numpy as np
import pytest

import quant

save_file = pytest.importorskip("safetensors.numpy").save_file
FP8 = formats.ml_dtypes.float8_e4m3fn
ONE = np.ones((1, 1), np.float32)
PACKED = {"w_packed": np.zeros((1, 8), np.int32), "w_scale": ONE, "w_shape": np.int64([1, 64])}


def configured(*weights, targets=None):
    targets = targets or [["Linear"]] * len(weights)
    groups = {f"g{n}": {"weights": one, "targets": targets[n]} for n, one in enumerate(weights)}
    return {"quantization_config": {"config_groups": groups}}


def groups_of(size, bits=8):
    return {"strategy": "group", "group_size": size, "num_bits": bits}


@pytest.fixture
def load(tmp_path):
    def run(arrays, config=None, names=None):
        if config is not None:
            text = config if isinstance(config, bytes) else json.dumps(config).encode()
            (tmp_path / "config.json").write_bytes(text)
        save_file(arrays, tmp_path / "m.safetensors")
        return quant.load(tmp_path / "m.safetensors", names)

    return run


def layer(shape, scales, name="w", suffix="_scale"):
    return {name: np.ones(shape, FP8), name + suffix: np.ones(scales, np.float32)}


@pytest.mark.parametrize(
    ("shape", "scales", "config", "place"),
    [
        ((4, 576), (4, 9), None, (1, 64)),
        ((4, 288), (4, 3), configured(groups_of(96)), (1, 96)),
        ((4, 480), (4, 5), None, (1, 96)),
        ((320, 100), (3, 1), None, (128, None)),
        ((4, 128), (4, 1), None, 0),
        ((4, 128), (1, 1), None, None),
        ((2, 4, 9), (2, 4, 1), None, (1, 1, None)),
        ((4, 128), (4, 1), configured(groups_of(128)), (1, 128)),
        ((4, 128), (4, 1), configured(groups_of("128.0")), (1, 128)),
        ((4, 128), (4, 1), configured(groups_of(64)), 0),
        ((1, 128), (1, 1), configured({"strategy": "channel", "group_size": -1}), 0),
        ((2, 4, 200), (2, 4, 2), configured(groups_of(100)), (1, 1, 100)),
        ((9, 9), (1, 1), configured({"strategy": "block", "block_structure": "16x32"}), (16, 32)),
        ((192, 9), (2, 1), {"quantization_config": {"weight_block_size": [128, 128]}}, (128, 128)),
        ((4, 200), (4, 2), {"text_config": configured(groups_of(128))}, (1, 128)),
        ((4, 200), (4, 2), configured(groups_of(64), groups_of(100)), (1, 100)),
        ((4, 200), (4, 2), json.dumps(configured(groups_of(100))).encode("utf-16"), (1, 100)),
        ((4, 200), (4, 1), b"{ not JSON", 0),
    ],
)
@pytest.mark.parametrize("suffix", ["_scale", "_scale_inv"])
def test_where_the_scales_lie(load, shape, scales, config, place, suffix):
    (tensor,) = load(layer(shape, scales, suffix=suffix), config).values()
    assert (tensor.block or tensor.axis) == place


def test_targets_decide_between_blocks_that_both_fit(load):
    config = configured(groups_of(100), groups_of(128), targets=[["Linear"], ["re:.*mlp"]])
    arrays = layer((4, 200), (4, 2), "0.mlp.weight") | layer((4, 200), (4, 2), "0.q.weight")
    assert [tensor.block for tensor in load(arrays, config).values()] == [(1, 128), (1, 100)]


@pytest.mark.parametrize(
    ("arrays", "config", "cause"),
    [
        (layer((4, 200), (4, 2)), None, "100 or of 128.*config.json"),
        (layer((4, 100), (4, 3)), None, "no usual size"),
        (layer((4, 200), (4, 2)), configured(groups_of(100), groups_of(128)), "several blocks"),
        (layer((4, 256), (4, 2)), b"{ not JSON", "config.json"),
        (layer((4, 256), (4, 2)), b"[" * 99_999, "config.json"),
        (layer((4, 256), (4, 2)), b'{"a": 1, "a": 2}', "two values"),
        (layer((4, 256), (4, 2)), {"quantization_config": [1]}, "must be an object"),
        *[(layer((4, 256), (4, 2)), configured(groups_of(size)), "group_size")
          for size in (0, True, 1.5, "1,28", None)],
        (layer((4, 64), (4, 2)) | {"w_scale": np.ones((4, 2), "u1")}, None, "'w_scale' is uint8"),
        (layer((4, 64), (4, 2)) | {"w_g_idx": np.zeros(64, np.int32)}, None, "w_g_idx"),
        (layer((4, 64), (1,)) | {"w_scale_inv": ONE}, None, "both"),
        (PACKED | {"w_g_idx": np.zeros(64, np.int32)}, None, "w_g_idx"),
        ({"w_packed": np.zeros((1, 8), np.uint8), "w_scale": ONE.astype(FP8),
          "w_global_scale": ONE}, None, "w_global_scale"),
        (PACKED | {"w_shape": np.int64([1, 128])}, None, "2 bits"),
        (PACKED | {"w_shape": np.int64([2, 64])}, None, "w_shape"),
        (PACKED | {"w_shape": np.int64([1, 1 << 50])}, None, "no known width"),
        (PACKED | {"w_zero_point": np.zeros((2, 1), np.int32)}, None, "w_zero_point"),
        ({"w_packed": PACKED["w_packed"], "w_scale": ONE}, None, "w_shape"),
        (PACKED | {"w_packed": np.zeros((1, 2), np.int32), "w_shape": np.int64([1, 16])},
         configured(groups_of(16, 3)), "3 bits"),
        (PACKED | {"w_packed": np.zeros((1, 1), np.int32), "w_shape": np.int64([1, 4])},
         None, "4 or 8 bits"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)  # fmt: skip
def test_what_cannot_be_read_is_named_and_blocks_no_other(load, arrays, config, cause):
    arrays = arrays | layer((2, 2), (1,), "fine")
    with pytest.raises(ValueError, match=cause):
        load(arrays, config)
    assert load(arrays, config, ["fine"])["fine"].scale == 1


def test_bytes_with_groups_and_no_zero_point_may_be_packed_so_stay_plain(load):
    arrays = {"w": np.ones((4, 64), np.uint8), "w_scale": np.ones((4, 2), np.float32)}
    assert load(arrays).keys() == arrays.keys()
    assert load(arrays | {"w_zero_point": np.ones((4, 2), np.uint8)})["w"].block == (1, 32)


@pytest.fixture
def index(tmp_path):
    """Its shards part a tensor from its scale."""
    save_file({"w": np.int8([1, 2]), "bias": ONE}, tmp_path / "a.safetensors")
    save_file({"w_scale": np.float32([3]), "bias": ONE * 2}, tmp_path / "b.safetensors")

    def write(**changes):
        homes = {"w": "a.safetensors", "w_scale": "b.safetensors", "bias": "b.safetensors"}
        homes = {name: home for name, home in (homes | changes).items() if home}
        path = tmp_path / "model.safetensors.index.json"
        path.write_text(json.dumps({"metadata": {}, "weight_map": homes}))
        return path

    return write


@pytest.mark.parametrize("changes", [{}, {"w_scale": None}, {"w": "./a.safetensors"}])
def test_an_index(index, changes):
    loaded = quant.load(index(**changes), mmap=True)
    assert {name: np.asarray(t).tolist() for name, t in loaded.items()} == {
        "w": [3, 6],
        "bias": [[2]],
    }


@pytest.mark.parametrize(
    "home",
    ["../a.safetensors", "/a.safetensors", "..\\a.safetensors", "C:a.safetensors", "a.bin", 7],
)
def test_an_index_names_only_shards_in_its_folder(index, home):
    with pytest.raises(ValueError, match=r"outside|not a \.safetensors|weight_map"):
        quant.load(index(w=home), ["bias"])


@pytest.mark.parametrize("home", ["gone.safetensors", "a.safetensors"])
def test_a_scale_that_its_shard_lacks_is_not_left_out(index, home):
    with pytest.raises(ValueError, match=home):
        quant.load(index(w_scale=home), ["w"])
    assert quant.load(index(w_scale=home), ["bias"])["bias"] == 2


def test_an_index_of_our_own_files(tmp_path):
    tensors = {name: quant.QTensor(np.int8([1]), 2, layout=name) for name in "ab"}
    for name, tensor in tensors.items():
        quant.save(tmp_path / f"{name}.safetensors", {name: tensor})
    path = tmp_path / "m.safetensors.index.json"
    path.write_text(json.dumps({"weight_map": {name: f"{name}.safetensors" for name in "ab"}}))
    assert [tensor.layout for tensor in quant.load(path).values()] == ["a", "b"]
