"""Patterns, sharded inputs, dumps, and results in their inputs' convention."""

import json
import shutil
from pathlib import Path

import formats
import numpy as np
import pytest
from raw_files import contents, metadata

import quant
from quant import QTensor
from quant.cli import progress

save_file = pytest.importorskip("safetensors.numpy").save_file
BF16, FP8 = formats.ml_dtypes.bfloat16, formats.ml_dtypes.float8_e4m3fn
CODES = np.arange(12, dtype=np.int8).reshape(3, 4)
QKV = " ".join(f"m.safetensors:*.{part}_proj.weight" for part in "qkv")
FUSED = "out/m.safetensors:*.qkv_proj.weight"


@pytest.fixture
def theirs():
    """compressed-tensors' own writer and reader."""
    pytest.importorskip("compressed_tensors")
    import their_tools

    return their_tools


def fuse_and_compare(command, theirs, scheme, axis=0):
    """Their reader must decode the fused layer to the join of what it decodes the inputs to."""
    Path("out").mkdir()
    status, text = command(f"concat {QKV} --fuse -o {FUSED} --axis {axis}")
    assert status == 0, text
    before, after = contents("m.safetensors"), contents("out/m.safetensors")
    (prefix,) = {name.partition(".q_proj")[0] for name in before if "q_proj" in name}
    kept = {name: item for name, item in before.items() if "_proj.weight" not in name}
    new = {name.replace("q_proj", "qkv_proj"): item for name, item in before.items()
           if "q_proj.weight" in name}  # fmt: skip
    assert after.keys() == kept.keys() | new.keys() and kept.items() <= after.items()
    for name, (dtype, shape, _) in new.items():
        assert (after[name][0], len(after[name][1])) == (dtype, len(shape))
    assert metadata("out/m.safetensors") == {"format": "pt"}
    parts = [theirs.decoded("m.safetensors", f"{prefix}.{part}_proj", scheme) for part in "qkv"]
    for part, wanted in zip("qkv", parts, strict=True):
        loaded = quant.load("m.safetensors")[f"{prefix}.{part}_proj.weight"]
        assert np.array_equal(loaded.dequantize().astype(BF16), wanted)
    fused = theirs.decoded("out/m.safetensors", f"{prefix}.qkv_proj", scheme)
    wanted = np.concatenate(parts, axis)
    if scheme.weights.strategy == "tensor":
        assert "0 lossless" in text and abs(fused - wanted).max() < abs(wanted).max() / 13
    else:
        assert "1 join, 1 lossless" in text and np.array_equal(fused, wanted)
    shutil.copy("config.json", "out")
    ours = quant.load("out/m.safetensors")[f"{prefix}.qkv_proj.weight"]
    assert np.array_equal(ours.dequantize().astype(BF16), fused)
    assert command(f"validate {QKV} --result {FUSED} --axis {axis}")[0] == 0


SCHEMES = ["w8a8", "fp8", "fp8_dynamic", "fp8_block", "w4a16", "w4a16_asym"]


@pytest.mark.parametrize("scheme", SCHEMES)
def test_recorded_checkpoints_load_to_what_their_library_decodes(command, recorded, scheme):
    loaded = quant.load(recorded / f"checkpoints/{scheme}.safetensors")
    decoded = quant.load(recorded / f"checkpoints/{scheme}.decompressed.safetensors")
    weights = [name for name in decoded if name.endswith("weight")]
    assert len(weights) == 3
    for name in weights:
        assert np.array_equal(loaded[name].dequantize().astype(BF16), decoded[name])


@pytest.mark.parametrize("scheme", SCHEMES)
def test_their_library_reads_fused_recorded_checkpoints(command, recorded, theirs, scheme):
    shutil.copyfile(recorded / f"checkpoints/{scheme}.safetensors", "m.safetensors")
    shutil.copyfile(recorded / f"checkpoints/{scheme}.config.json", "config.json")
    fuse_and_compare(command, theirs, theirs.configured_scheme())


@pytest.mark.parametrize(
    ("weights", "is_packed", "rows", "columns", "axis"),
    [
        ({"num_bits": 4, "group_size": 32, "symmetric": False}, True, [5, 3, 12], 96, 0),
        ({"num_bits": 4, "group_size": 12, "symmetric": False}, True, [9, 9, 9], 36, 1),
        ({"num_bits": 4, "group_size": 64}, True, [8, 8, 8], 64, 1),
        ({"num_bits": 4, "strategy": "channel", "symmetric": False}, True, [7, 1, 2], 45, 0),
        ({"num_bits": 8, "group_size": 16, "symmetric": False}, True, [5, 3, 2], 48, 0),
        ({"num_bits": 8, "strategy": "channel"}, True, [5, 3, 2], 19, 0),
        ({"num_bits": 4, "strategy": "block", "block_structure": [8, 8], "symmetric": False},
         True, [8, 16, 9], 16, 0),
        ({"num_bits": 8, "group_size": 16, "symmetric": False}, False, [5, 3, 2], 48, 0),
        ({"num_bits": 8, "strategy": "channel", "symmetric": False}, False, [4, 4, 4], 12, 0),
        ({"type": "float", "strategy": "block", "block_structure": [32, 32]},
         False, [32, 32, 8], 32, 0),
        ({"type": "float", "strategy": "tensor"}, False, [9, 9, 9], 32, 1),
    ],
)  # fmt: skip
def test_other_layers_by_their_writer(command, theirs, weights, is_packed, rows, columns, axis):
    shapes = {f"0.{part}_proj": (count, columns) for part, count in zip("qkv", rows, strict=True)}
    theirs.write_checkpoint(shapes, weights, is_packed)
    fuse_and_compare(command, theirs, theirs.configured_scheme(), axis)


def test_experts_stack_with_their_zero_points(command, theirs):
    shapes = dict.fromkeys(["a", "b"], (9, 32))
    theirs.write_checkpoint(shapes, {"num_bits": 4, "group_size": 16, "symmetric": False}, True)
    assert (
        command("stack m.safetensors:a.weight m.safetensors:b.weight -o m.safetensors:c.weight")[0]
        == 0
    )
    after = contents("m.safetensors")
    for suffix in ("packed", "scale", "zero_point"):
        a, b, c = (after[f"{name}.weight_{suffix}"] for name in "abc")
        assert c == (a[0], [2, *a[1]], a[2] + b[2])
    loaded = quant.load("m.safetensors")
    assert np.array_equal(
        loaded["c.weight"], np.stack([np.asarray(loaded[f"{n}.weight"]) for n in "ab"])
    )


@pytest.mark.parametrize(
    ("codes", "more", "options", "wanted"),
    [
        (FP8, {"_scale_inv": np.array(2, "f4")}, "", {"": "F8_E4M3", "_scale_inv": ("F32", [])}),
        ("i1", {"_scale": np.ones((1, 1), "f2")}, "", {"": "I8", "_scale": ("F16", [1, 1])}),
        ("i1", {"_scale": np.ones(3, BF16)}, "", {"": "I8", "_scale": ("BF16", [6])}),
        ("i1", {"_scale": np.ones(1, BF16)}, "--keep", {"": "I8", "_scale": ("BF16", [6, 1])}),
        ("i1", {"_scale": np.ones(1, BF16)}, "--out-scale 1/7", {"": "I8", "_scale": ("F32", [1])}),
        ("i1", {"_scale": np.ones(1, BF16)}, "--dtype bfloat16", {"": "BF16"}),
        ("i1", {"_scale": np.ones(1, "f4")}, "--dtype uint8",
         {"": "U8", "_scale": ("F32", [1]), "_zero_point": ("U8", [1])}),
        ("i1", {"_scale": np.ones(1, "f4"), "_zero_point": np.zeros(1, "i4")}, "",
         {"": "I8", "_scale": ("F32", [1]), "_zero_point": ("I32", [1])}),
        ("f4", {}, "", {"": "F32"}),
    ],
)  # fmt: skip
def test_a_new_file_follows_its_inputs(command, codes, more, options, wanted):
    save_file(
        {f"w{end}": x for end, x in {"": CODES.astype(codes), **more}.items()}, "m.safetensors"
    )
    assert command(f"concat m.safetensors m.safetensors {options} -o y.safetensors:y")[0] == 0
    found = {
        name[1:]: item[:2] if name != "y" else item[0]
        for name, item in contents("y.safetensors").items()
    }
    assert found == wanted and metadata("y.safetensors") == {"format": "pt"}
    assert command("validate m.safetensors m.safetensors --result y.safetensors")[0] == 0


def test_row_parallel_shards_get_blocks_that_read_back(command, rng):
    codes, scales = rng.integers(-99, 99, (2, 3, 96), np.int8), rng.random((2, 3, 1), np.float32)
    for part in (0, 1):
        save_file({"w": codes[part], "w_scale": scales[part]}, f"{part}.safetensors")
    assert command("concat 0.safetensors 1.safetensors --axis 1 --keep -o y.safetensors")[0] == 0
    assert np.array_equal(quant.load("y.safetensors")["result"], np.hstack(codes * scales))


def test_blocks_that_would_be_misread_without_their_config_are_refused(command, refusal):
    save_file({"w": np.ones((2, 91), FP8), "w_scale": np.ones((2, 2), "f4")}, "m.safetensors")
    Path("config.json").write_text('{"quantization_config": {"weight_block_size": [1, 48]}}')
    Path("out").mkdir()
    assert "config.json" in refusal("concat m.safetensors -o out/y.safetensors")
    shutil.copy("config.json", "out")
    assert command("concat m.safetensors -o out/y.safetensors")[0] == 0


def test_what_their_convention_cannot_hold(command, refusal):
    save_file(
        {"w": CODES.astype(FP8), "w_scale": np.ones(1, BF16), "f": CODES / 2}, "m.safetensors"
    )
    quant.save("ours.npz", {"w": QTensor(CODES, 1, offset=0.5)})
    assert "offset" in refusal("concat ours.npz -o m.safetensors:new")
    assert "uint4" in refusal("concat m.safetensors:w --dtype uint4 --shared -o y.safetensors")
    assert command("concat m.safetensors:f --dtype uint4 -o y.safetensors")[0] == 0
    assert command("concat m.safetensors:w -o y.npz")[0] == 0
    assert np.array_equal(quant.load("y.npz")["result"], CODES)
    assert command("concat m.safetensors:f --fuse -o y.npz:f")[0] == 0
    assert np.array_equal(quant.load("y.npz")["w"], CODES)


@pytest.mark.parametrize(
    ("codes", "parameters"),
    [
        ("0.weight", "0.SCB"),
        ("0._weight_qdata", "0._weight_scale"),
        ("0.weight:qdata", "0.weight:scale"),
        ("0.weight._data", "0.weight._scale"),
        ("0.weight", "0.weight.absmax"),
        ("0.qweight", "0.scales"),
        ("qweight", "scales"),
        ("0.weight_packed", "0.weight_shape"),
        ("0.up_blocks", "0.up_scales"),
    ],
)
def test_codes_with_unread_parameters_are_refused(command, refusal, codes, parameters):
    save_file({codes: CODES, parameters: np.ones(3, "f4"), "0.bias": CODES}, "m.safetensors")
    for line in ("concat {0} {0} -o y.npz", "validate {0} --result {0}"):
        assert repr(parameters) in refusal(line.format(f"m.safetensors:{codes}"))
    assert command("concat m.safetensors:0.bias -o y.npz")[0] == 0


@pytest.mark.parametrize(
    ("library", "codes", "parameters"),
    [("bnb", "weight", "SCB"), ("quanto", "weight._data", "weight._scale"),
     ("torchao", "_weight_qdata", "_weight_scale")],
)  # fmt: skip
def test_recorded_codes_of_other_libraries(refusal, recorded, library, codes, parameters):
    path = recorded / f"checkpoints/{library}.safetensors"
    line = ["concat", f"{path}:0.{codes}", f"{path}:1.{codes}", "-o", "y.safetensors"]
    assert f"'0.{parameters}'" in refusal(line)


@pytest.fixture
def shards(command):
    for part, scale in enumerate([1, 0.6]):
        tensors = {"0.w": QTensor(CODES, scale), "1.w": QTensor(CODES, 2), "norm": CODES / 2}
        quant.save(f"{part}.safetensors", tensors)
    return "0.safetensors:* 1.safetensors:*"


def test_merging_and_its_summary(command, shards):
    status, text = command(f"concat {shards} -o y.safetensors:*")
    assert status == 0 and "3 joins, 2 lossless" in text and "by 0.4, in 0.w" in text
    joins = json.loads(command(f"concat {shards} -o y.npz:all.* --json")[1])["joins"]
    assert [(join["name"], join["lossless"]) for join in joins] == [
        ("all.0.w", False), ("all.1.w", True), ("all.norm", True),
    ]  # fmt: skip
    assert command("concat 0.safetensors:norm -o y.npz:all.other")[0] == 0
    status, text = command(f"validate {shards} --result y.npz:all.*")
    assert status == 0 and "ok: 3 joins, 2 lossless" in text
    status, text = command("validate 1.safetensors:* 0.safetensors:* --result y.safetensors:*")
    assert status == 1 and text.startswith("0.w\n") and "FAILED: 1 of 3 joins" in text


def test_an_input_without_a_star_is_in_every_join(command, shards):
    assert command("stack 0.safetensors:*.w 1.safetensors:1.w --keep -o y.npz:*")[0] == 0
    assert {name: t.scale.tolist() for name, t in quant.load("y.npz").items()} == {
        "0": [1, 2],
        "1": [2, 2],
    }


def test_a_name_with_a_star_stands_for_itself(command):
    quant.save("m.npz", {"a*": CODES, "ab": CODES + 1})
    assert command("concat m.npz:a* -o y.npz")[0] == 0
    assert np.array_equal(quant.load("y.npz")["result"], CODES)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0.safetensors:* fewer.npz:* -o y.npz:*", "fewer.npz has no tensor '1.w'"),
        ("fewer.npz:* 0.safetensors:* -o y.npz:*", "fewer.npz has no tensor '1.w'"),
        ("0.safetensors:*.q -o y.npz:*", "no tensor '*.q'"),
        ("0.safetensors:*.w_scale -o y.npz:*", "part of '0.w'"),
        ("0.safetensors:*.* -o y.npz:*", "more than one *"),
        ("0.safetensors:* -o y.npz", "needs a name"),
        ("0.safetensors:* -o y.npy", "needs a name"),
        ("0.safetensors:norm -o y.npz:*", "no input's"),
        ("0.safetensors:* -o y.npz:* --axis 2", "where * is '0.w'"),
        ("d.bin -o y.npz", "d.bin:int8:"),
        ("d.bin:int8:3x5 -o y.npz", "12 bytes, but int8 of shape 3x5 needs 15"),
        ("d.bin:int8:-3x-4 -o y.npz", "dtype and shape"),
        ("d.bin:object:12 -o y.npz", "'object'"),
    ],
)
def test_refusals(refusal, shards, line, cause):
    quant.save("fewer.npz", {"0.w": QTensor(CODES, 1)})
    CODES.tofile("d.bin")
    assert cause in refusal(f"concat {line}")


def test_dumps(command):
    CODES.tofile("a.bin")
    CODES.astype("<f4").tofile("b.RAW")
    np.vstack([CODES, CODES]).tofile("y.raw")
    inputs = "a.bin:int8:3x4 b.RAW:float32:3x4 --scale 1"
    assert command(f"concat {inputs} -o y.npy")[0] == 0
    assert np.array_equal(np.load("y.npy"), np.vstack([CODES, CODES]))
    assert command(f"validate {inputs} --result y.raw:int8:6x4 --out-scale 1")[0] == 0
    assert "(12,)" in command("info a.bin:uint8:12")[1]


def test_fusing_across_the_shards_of_an_index(command):
    scale = np.ones((3, 1), BF16)
    files = {
        "a": {"0.q": CODES, "0.k_scale": scale},
        "b": {"0.k": CODES, "0.q_scale": scale, "n": scale},
    }
    for stem, arrays in files.items():
        save_file(arrays, f"{stem}.safetensors", {"format": "pt"})
    homes = {name: f"{stem}.safetensors" for stem in files for name in files[stem]}
    Path(index := "m.safetensors.index.json").write_text(json.dumps({"weight_map": homes}))
    assert command(f"concat {index}:*.q {index}:*.k --fuse -o y.safetensors:*.qk")[0] == 0
    assert contents("y.safetensors").keys() == {"0.qk", "0.qk_scale", "n"}
    assert metadata("y.safetensors") == {"format": "pt"}


def test_info_lists_new_grids_and_what_it_cannot_read(command):
    arrays = {"w": CODES.astype(FP8), "w_scale": np.ones((3, 2), BF16)}
    save_file(arrays | {"mx": arrays["w"], "mx_scale": np.ones((3, 2), "u1")}, "m.safetensors")
    facts = json.loads(command("info m.safetensors --json")[1])
    assert facts["w"]["block"] == [1, 2] and "'mx_scale' is uint8" in facts["mx"]["error"]
    assert "float8_e4m3fn" in command("info m.safetensors")[1]


def test_progress_counts_bytes(command, shards, monkeypatch):
    counts = []
    monkeypatch.setattr(progress.Meter, "begin", lambda *_: counts.clear())
    monkeypatch.setattr(progress.Meter, "advance", lambda _, count: counts.append(count))
    assert command(f"concat {shards} -o y.safetensors:*")[0] == 0
    assert sum(counts) == Path("y.safetensors").stat().st_size


def test_no_map_outlives_the_old_file(command, shards, monkeypatch):
    """Windows would refuse to replace it."""
    maps, mapped_at_the_end = Path("/proc/self/maps"), []
    if not maps.exists():
        pytest.skip("needs Linux's list of maps")
    monkeypatch.setattr("os.replace", lambda *_: mapped_at_the_end.append(maps.read_text()))
    for line in (
        f"{shards} -o 0.safetensors:*",
        "0.safetensors:0.w 1.safetensors:0.w -o 0.safetensors:w",
    ):
        assert command(f"concat {line} --axis 1")[0] == 0
    assert [str(Path.cwd()) in text for text in mapped_at_the_end] == [False, False]
