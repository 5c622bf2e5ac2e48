"""A command changes only the tensors that it names."""

import os
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from raw_files import append, contents, metadata

import quant
from quant import QParams, QTensor
from quant.platform import files

save_file = pytest.importorskip("safetensors.numpy").save_file
ml_dtypes = pytest.importorskip("ml_dtypes")
CODES = np.arange(12, dtype=np.int8).reshape(3, 4)
A, B = QTensor(CODES, 0.5), QTensor(CODES + 1, 0.5)
ROWS = np.full((3, 1), 0.5, ml_dtypes.bfloat16)
both_formats = pytest.mark.parametrize("suffix", [".safetensors", ".npz"])


def save_checkpoint(path, **more):
    """As compressed-tensors names them, with a layer of bitsandbytes' that quant cannot read."""
    arrays = {f"{name}{end}": x for name in "qko" for end, x in [("", CODES), ("_scale", ROWS)]}
    arrays |= {"fp8": CODES.astype(ml_dtypes.float8_e4m3fn), "fp8_scale": ROWS}
    arrays |= {"bnb.weight": CODES, "bnb.SCB": ROWS.ravel()}
    save_file(arrays | more, path, {"format": "pt", "author": "someone"})


@both_formats
def test_results_accumulate_beside_the_inputs(command, suffix):
    m, out = f"m{suffix}", f"out{suffix}"
    quant.save(m, {"a": A, "b": B})
    Path(out).touch()
    for target in (f"{out}:emb", f"{out}:ids", f"{m}:ab"):
        assert command(f"concat {m}:a {m}:b -o {target}")[0] == 0
    assert quant.load(out).keys() == {"emb", "ids"}
    assert quant.load(m).keys() == {"a", "b", "ab"}


def test_only_the_result_is_new_in_someone_elses_file(command):
    save_checkpoint("m.safetensors")
    before = contents("m.safetensors")
    assert command("concat m.safetensors:q m.safetensors:k -o m.safetensors:qk")[0] == 0
    after = contents("m.safetensors")
    assert after.keys() - before.keys() == {"qk", "qk_scale"}
    assert {name: after[name] for name in before} == before
    assert metadata("m.safetensors") == {"format": "pt", "author": "someone"}
    assert after["qk"] == ("I8", [6, 4], CODES.tobytes() * 2)
    assert after["qk_scale"] == ("BF16", [6, 1], ROWS.tobytes() * 2)


@pytest.mark.parametrize("scheme", ["w8a8", "fp8", "fp8_block", "w4a16_asym", "bnb", "torchao"])
def test_real_checkpoints_pass_through(command, recorded, scheme):
    original = recorded / "checkpoints" / f"{scheme}.safetensors"
    shutil.copyfile(original, "m.safetensors")
    quant.save("a.npz", {"a": A})
    assert command("concat a.npz a.npz -o m.safetensors:new")[0] == 0
    assert contents(original).items() <= contents("m.safetensors").items()
    assert metadata("m.safetensors") == metadata(original)


def test_any_member_of_an_npz_passes_through(command):
    odd = {"objects": np.array([{}]), "records": np.zeros(2, "i2,f4"), "text": np.array("é")}
    np.savez_compressed("m.npz", a=np.asfortranarray(CODES.astype(">i2")), **odd)
    with zipfile.ZipFile("m.npz", "a") as archive:
        archive.comment = b"mine"
        for name in ("notes.txt", "folder/", "__MACOSX/._a.npy"):
            archive.writestr(name, "" if name.endswith("/") else "no array")
    before = contents("m.npz")
    assert command("concat m.npz:a m.npz:a -o m.npz:aa")[0] == 0
    after = contents("m.npz")
    assert after.pop("aa") and after == before
    with zipfile.ZipFile("m.npz") as archive:
        assert archive.comment == b"mine"


@pytest.mark.parametrize("save", [quant.save, lambda path, arrays: np.savez(path, **arrays)])
def test_a_replaced_tensor_takes_its_parameters_along(command, save):
    is_ours = save is quant.save
    theirs = {"w": CODES, "w_scale": 2.0, "w_zero_point": 3}
    save("m.npz", {"w": QTensor(CODES, 2, 3)} if is_ours else theirs)
    np.save("codes.npy", CODES)
    assert command("concat codes.npy --scale 0.5 -o m.npz:w")[0] == 0
    assert quant.load("m.npz")["w"].qparams == QParams(0.5)
    assert command("concat codes.npy -o m.npz:w")[0] == 0
    assert contents("m.npz").keys() == ({"w", "__quant__"} if is_ours else {"w"})


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("ours.npz:a -o ours.npz:a_scale", "'a_scale' is needed"),
        ("ours.npz:a -o ours.npz:lone", "'lone_scale' is needed"),
        ("ours.npz:a -o m.safetensors:q_scale", "'q_scale' is needed"),
        ("floats.npy -o m.safetensors:q_zero_point", "'q' would be misread"),
        ("floats.npy -o m.safetensors:ids_scale", "'ids' would be misread"),
        ("codes.npy -o m.safetensors:lone", "'lone' would be misread"),
        ("ours.npz:a -o m.safetensors:shifted", "'shifted' would be misread"),
        ("floats.npy -o m.safetensors:bnb.weight", "'bnb.SCB' behind"),
        ("ours.npz:image -o m.safetensors:image", "layout"),
        ("ours.npz:a -o ours.npz", "another 'result'"),
        ("ours.npz:a --fuse -o new.npz", "another 'result'"),
        ("ours.npz:a --fuse -o new.npy", "one array"),
        ("m.safetensors:q --fuse -o new.npz", "cannot store"),
        ("ours.npz:a -o damaged.npz", "cannot read damaged.npz"),
        ("ours.npz:a -o ours.npz:__quant__", "name"),
        ("ours.npz:a -o ours.npz:\udcff", "name"),
        ("ours.npz:a -o m.safetensors:\udcff", "name"),
        ("ours.npz:a -o m.safetensors:__metadata__", "name"),
    ],
)
def test_what_a_file_cannot_hold_is_refused(refusal, line, cause):
    one, image = np.float32([2]), QTensor(CODES, 1, layout="HW")
    quant.save("ours.npz", {"a": A, "lone_scale": one, "image": image, "result": CODES})
    save_checkpoint("m.safetensors", ids=CODES, lone_scale=one, shifted_zero_point=np.int8([3]))
    np.save("codes.npy", CODES)
    np.save("floats.npy", one)
    Path("damaged.npz").write_bytes(Path("ours.npz").read_bytes()[:-9])
    assert cause in refusal(f"concat {line}")


@pytest.mark.parametrize("output", ["m.safetensors", "new.safetensors", "link.safetensors"])
def test_fuse(command, output):
    save_checkpoint("m.safetensors")
    os.link("m.safetensors", "link.safetensors")
    before = contents("m.safetensors")
    assert command(f"concat m.safetensors:q link.safetensors:k --fuse -o {output}:qk")[0] == 0
    after = contents(output)
    assert after.pop("qk") and after.pop("qk_scale")
    assert after == {name: item for name, item in before.items() if name[0] not in "qk"}
    assert metadata(output) == {"format": "pt", "author": "someone"}
    assert contents("m.safetensors" if output[0] != "m" else "link.safetensors") == before


@both_formats
def test_fuse_across_formats_and_conventions(command, suffix):
    quant.save("a.safetensors", {"w": A, "same": CODES, "b": B}, {"from": "a"})
    big_endian = np.asfortranarray(CODES.astype(">i2"))
    np.savez("b.npz", w=CODES, w_scale=0.5, same=CODES, c=big_endian, c_scale=np.float16(2))
    quant.save(f"old{suffix}", {"image": QTensor(CODES, 1, layout="HW")})
    for output, own in [(f"new{suffix}", set()), (f"old{suffix}", {"image"})] * 2:
        assert command(f"concat a.safetensors:w b.npz:w --fuse -o {output}:w")[0] == 0
        loaded = quant.load(output)
        assert loaded.keys() == {"w", "same", "b", "c", *own} and loaded["w"].shape == (6, 4)
        assert np.array_equal(loaded["c"], 2 * CODES) and np.array_equal(loaded["b"], B)
        if suffix == ".safetensors":
            assert {"from": "a", "format": "pt"}.items() <= metadata(output).items()


@both_formats
def test_fused_files_must_agree(refusal, suffix):
    quant.save(f"a{suffix}", {"w": A, "bias": A}, {"step": "1"})
    line = f"concat a{suffix}:w b{suffix}:w --fuse -o"
    for bias in (B, QTensor(CODES, 0.25), CODES):
        quant.save(f"b{suffix}", {"w": A, "bias": bias})
        assert "'bias' differs" in refusal(f"{line} new{suffix}")
        assert "'bias' differs" in refusal(f"{line} a{suffix}")
    quant.save(f"b{suffix}", {"w": A}, {"step": "2"})
    assert "'step' differs" in refusal(f"{line} new{suffix}")


# Windows itself stops a rename over an open file.
@pytest.mark.parametrize("write", [shutil.copyfile] + [os.replace] * (os.name == "posix"))
def test_a_file_that_another_program_wrote_meanwhile_is_left_alone(command, monkeypatch, write):
    def interfere(*_):
        quant.save("theirs.npz", {"a": A, "theirs": B})
        write("theirs.npz", "m.npz")

    quant.save("m.npz", {"a": A})
    monkeypatch.setattr(files, "inherit", interfere)
    status, text = command("concat m.npz:a -o m.npz:ours")
    assert status == 2 and "meanwhile" in text and quant.load("m.npz").keys() == {"a", "theirs"}


@pytest.fixture
def fails_at(refusal):
    """Runs a command on a disk that takes only `length` bytes of a file."""
    resource = pytest.importorskip("resource", reason="Windows has no limit on a file's size")

    def run(length, line):
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (length, limits[1]))
        try:
            assert "too large" in refusal(line)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    return run


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".safetensors"])
def test_a_write_that_fails_at_any_length_leaves_the_old_file(command, fails_at, suffix):
    np.save("y.npy", CODES)
    assert command(f"concat y.npy -o x{suffix}")[0] == 0
    line = f"concat x{suffix} y.npy -o x{suffix}"
    old = Path(f"x{suffix}").read_bytes()
    assert command(line)[0] == 0
    size = Path(f"x{suffix}").stat().st_size
    Path(f"x{suffix}").write_bytes(old)
    for length in range(size):
        fails_at(length, line)


def test_a_failed_plot_leaves_the_old_one(command, fails_at):
    pytest.importorskip("matplotlib")
    quant.save("a.npz", {"a": A})
    line = "validate a.npz --result a.npz --plot report.png"
    assert command(line)[0] == 0
    fails_at(Path("report.png").stat().st_size - 1, line)


NAMES = ["w", "w_scale", "w_zero_point", "w_scale_scale", "v", "v_scale", "file", "a/b:c", "重\n"]
OPAQUE = [("F4", [2, 3], 3), ("F6_E2M3", [4], 3), ("F8_E5M2", [5], 5), ("BF16", [0, 2], 0)]


def save_at_random(rng, path):
    """Returns the entries that make up each of two tensors that can be joined."""
    tensors = {name: QTensor(rng.integers(-99, 99, (2, 3), np.int8), 0.5) for name in "xy"}
    is_ours = rng.random() < 0.5
    if not is_ours:
        tensors = {name: tensor.data for name, tensor in tensors.items()}
        tensors |= {f"{name}_scale": np.array(0.5, "f2") for name in "xy"}
    for name in rng.permutation(NAMES)[:5].tolist():
        shape = [(), (1,), (2, 1), (2, 3), (0, 3)][rng.integers(5)]
        tensors[name] = np.full(shape, rng.integers(1, 9), rng.choice(["i1", "f2", "f8", "i8"]))
    if is_ours:
        quant.save(path, tensors)
    elif path.endswith(".npz"):
        with zipfile.ZipFile(path, "w", rng.choice([0, zipfile.ZIP_DEFLATED])) as archive:
            for name, array in tensors.items():
                with archive.open(f"{name}.npy", "w") as member:
                    np.save(member, array)
    else:
        save_file(tensors, path, {"note": "é"} if rng.random() < 0.5 else None)
    if path.endswith(".safetensors"):
        dtype, shape, size = OPAQUE[rng.integers(len(OPAQUE))]
        append(path, "opaque", dtype, shape, rng.bytes(size))


@both_formats
def test_random_commands_change_only_what_they_name(command, refusal, fails_at, rng, suffix):
    source, written = f"in{suffix}", 0
    for _ in range(150):
        output, name = rng.choice([source, f"out{suffix}"]), rng.choice([*NAMES, "x", "new"])
        for path in sorted({source, output}):
            save_at_random(rng, path)
        if is_fused := rng.random() < 0.3:
            output = source
        line = [rng.choice(["concat", "stack"]), f"{source}:x", f"{source}:y"]
        line += ["-o", f"{output}:{name}", *["--fuse"] * is_fused]
        line += [[], ["--keep"], ["--dtype", "float32"], ["--dtype", "uint8"]][rng.integers(4)]
        old, before = Path(output).read_bytes(), contents(output)
        notes = metadata(output) if suffix == ".safetensors" else None
        if command(line)[0] != 0:
            assert Path(output).read_bytes() == old and "_" in refusal(line)
            continue
        written += 1
        after, size = contents(output), Path(output).stat().st_size
        named = [name, *["x", "y"] * is_fused]
        may_change = {one + end for one in named for end in ("", "_scale", "_zero_point")}
        is_ours = "__quant__" in (notes or before)
        if is_ours and name not in "xy":  # a plain tensor there has no parameters
            may_change -= {f"{name}_scale", f"{name}_zero_point"} & before.keys()
        changed = {key for key in before | after if before.get(key) != after.get(key)}
        assert name in after and changed <= {"__quant__", *may_change}
        assert ("__quant__" in before) == ("__quant__" in after)
        if suffix == ".safetensors":
            assert metadata(output).keys() == notes.keys() if is_ours else metadata(output) == notes
        Path(output).write_bytes(old)
        fails_at(int(rng.integers(size)), line)
    assert written > 75
