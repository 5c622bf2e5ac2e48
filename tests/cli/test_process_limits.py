"""The command among signals, pipes, caps and odd paths."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from raw_files import append

import quant

linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's signals and limits")


def child(prelude, line, **options):
    """The command in a process of its own, after some code."""
    script = (
        f"import sys; sys.path[:0] = {sys.path}; import os, signal, safetensors\n"
        f"from quant.cli import main\n{prelude}\nsys.exit(main({line.split()}))"
    )
    run = [sys.executable, "-c", script]
    return subprocess.run(run, stderr=subprocess.PIPE, text=True, timeout=120, **options)


@pytest.fixture(autouse=True)
def files(command):
    quant.save("a.npz", {"a": np.int8([1, 2])})


@linux
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP", "SIGINT"])
def test_a_signal_leaves_no_draft(name):
    old = Path("a.npz").read_bytes()
    prelude = (
        "signal.signal(signal.SIGHUP, signal.SIG_DFL)\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"os.replace = lambda *_: signal.raise_signal(signal.{name})"
    )
    done = child(prelude, "concat a.npz a.npz -o a.npz:b")
    assert done.returncode == (130 if name == "SIGINT" else -getattr(signal, name))
    assert os.listdir() == ["a.npz"] and Path("a.npz").read_bytes() == old and not done.stderr


@pytest.mark.parametrize("line", ["info a.npz", "--help"])
def test_a_reader_that_has_left_is_no_error(line):
    reader, writer = os.pipe()
    os.close(reader)
    done = child("", line, stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, "")


def capped(megabytes, limit="RLIMIT_DATA"):
    """Leaves so much room. Threads' stacks would count."""
    field = {"RLIMIT_AS": 0, "RLIMIT_DATA": 5}[limit]
    return (
        "import resource, ml_dtypes, quant; quant.set_num_threads(1)\n"
        f"used = int(open('/proc/self/statm').read().split()[{field}]) * resource.getpagesize()\n"
        f"resource.setrlimit(resource.{limit}, (used + ({megabytes} << 20),) * 2)\n"
    )


@linux
def test_a_file_beyond_the_cap_on_addresses():
    quant.save("big.safetensors", {})
    append("big.safetensors", "w", "I8", [64 << 20], bytes(64 << 20))
    done = child(capped(32, "RLIMIT_AS"), "concat big.safetensors big.safetensors -o a.npz")
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and "memory" in done.stderr


@linux
@pytest.mark.parametrize(
    ("inputs", "options", "output"),
    [
        ("m.safetensors:a m.safetensors:b", "--axis 0", "out.safetensors"),
        ("m.safetensors:a m.safetensors:b", "--axis 1", "out.safetensors"),
        ("m.safetensors:packed m.safetensors:packed", "--axis 1", "out.safetensors"),
        ("a.npy a.bin:int8:3x16777216", "--axis 1 --scale 1 2 --out-scale 2", "out.npy"),
    ],
)
def test_tensors_larger_than_the_memory_cap(inputs, options, output):
    codes = np.resize(np.arange(-125, 126, dtype=np.int8), (3, 1 << 24))
    if "npy" in inputs:
        np.save("a.npy", codes)
        codes.tofile("a.bin")
    elif "packed" in inputs:
        packed = quant.QTensor((codes & 15).view(pytest.importorskip("ml_dtypes").int4), 1.0)
        quant.save("m.safetensors", {"packed": packed})
    else:
        quant.save("m.safetensors", {"a": quant.QTensor(codes, 1), "b": quant.QTensor(codes, 2)})
    prelude = "import quant.io.joining; quant.io.joining.UNPACKED_BYTES = 1 << 20\n" + capped(40)
    for line in (f"concat {inputs} -o {output}", f"validate {inputs} --result {output}"):
        done = child(prelude, f"{line} {options}", stdout=subprocess.DEVNULL)
        assert (done.returncode, done.stderr) == (0, "")


@linux
@pytest.mark.parametrize(
    "header",
    [
        b'{"w":{"dtype":"I8","data_offsets":[0,0],"shape":[' + b"0," * 5_000_000 + b"0]}}",
        b'{"w":' + b"[" * 1_000_000,
        b"x" * 50_000_000,
    ],
    ids=["long shape", "deep", "junk"],
)
def test_an_oversized_header_is_one_line_under_the_cap(header):
    Path("m.safetensors").write_bytes(len(header).to_bytes(8, "little") + header)
    done = child(capped(100), "info m.safetensors")
    assert done.returncode == 2 and done.stderr.count("\n") == 1 and len(done.stderr) < 999


@linux
@pytest.mark.parametrize("suffix", [".npz", ".safetensors"])
def test_more_inputs_than_a_process_may_have_open(suffix):
    for index in range(60):
        quant.save(f"{index}{suffix}", {"w": np.int8([index]), f"labels{index}": np.arange(3)})
    inputs = " ".join(f"{index}{suffix}:w" for index in range(60))
    prelude = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (30, 30))"
    assert child(prelude, f"concat {inputs} --fuse -o all.npz:w").returncode == 0
    assert quant.load("all.npz")["w"].tolist() == list(range(60))


def test_bfloat16_scales_do_not_wait_for_ml_dtypes_to_be_imported():
    Path("m.safetensors").write_bytes(b"\2\0\0\0\0\0\0\0{}")
    append("m.safetensors", "w", "I8", [1], b"\3")
    append("m.safetensors", "w_scale", "BF16", [], b"\0\x3f")
    line = "concat m.safetensors m.safetensors -o y.safetensors"
    assert child("sys.modules['ml_dtypes'] = None", line).returncode == 0
    assert np.asarray(quant.load("y.safetensors")["result"]).tolist() == [1.5, 1.5]


@linux
def test_outputs_that_are_no_files(refusal):
    os.symlink("loop.npz", "loop.npz")
    os.symlink("loop.png", "loop.png")
    os.mkfifo("pipe.npz")
    os.mkdir("folder.npz")
    assert "symbolic links" in refusal("concat a.npz -o loop.npz")
    assert "symbolic links" in refusal("concat loop.npz -o a.npz")
    assert "regular file" in refusal("concat a.npz -o pipe.npz")
    assert "folder" in refusal("concat a.npz -o folder.npz")
    pytest.importorskip("matplotlib")
    assert "symbolic links" in refusal("validate a.npz --result a.npz --plot loop.png")


@linux
@pytest.mark.parametrize("suffix", [".npy", ".npz", ".safetensors"])
def test_a_file_name_that_is_not_utf8(command, suffix):
    status, text = command(f"concat a.npz -o \udcff{suffix}")
    assert status == 0 and "\\udcff" in text
    assert command(f"concat \udcff{suffix} a.npz -o b.npz")[0] == 0
    assert quant.load("b.npz")["result"].tolist() == [1, 2, 1, 2]
