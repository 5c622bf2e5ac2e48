"""The command `quant`."""

import json
import sys
import threading
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

import quant
from quant import QParams, QTensor
from quant.cli import parser, progress

safetensors = pytest.importorskip("safetensors")
A = QTensor(np.int8([[1, 3, 5, -1]]), 0.5, layout="NC")
B = QTensor(np.int8([[10, 20, 30, 40]]), 1)
SCORES = QTensor(B.data, 0.001)
ALL = "my all.NPZ" if sys.platform == "win32" else "my all:1.NPZ"


@pytest.fixture
def run(command):
    """Runs a command line in a folder of files, and returns its status and output."""
    quant.save("a.npz", {"a": A})
    quant.save("b.safetensors", {"b": B})
    quant.save(ALL, {"a": A, "x:b": B, "scores": SCORES})
    np.save("a.npy", A.data)
    np.save("b.npy", B.data)
    np.save("floats.npy", np.float32([[0.5, 1, 2, 3]]))
    np.save("u.npy", np.uint8([0, 64, 128, 255]))
    return command


def test_concat_then_validate(run):
    assert run("concat a.npz b.safetensors -o y.safetensors --axis C")[0] == 0
    result = quant.load("y.safetensors")["result"]
    assert result.data.tolist() == [[0, 2, 2, 0, 10, 20, 30, 40]] and result.layout == "NC"
    status, text = run("validate a.npz b.safetensors --result y.safetensors --axis 1 --json")
    assert status == 0 and "onnx" in json.loads(text)["matches"]
    status, text = run("validate b.safetensors a.npz --result y.safetensors --axis 1")
    assert status == 1 and "wrong" in text


def test_device_dumps(run):
    grids = "--scale 0.5 1 --zero-point 0 -2 --out-scale 1 --out-zero-point 7"
    assert run(f"stack a.npy b.npy {grids} --rounding armnn -o y.npy")[0] == 0
    assert np.load("y.npy").tolist() == [[[8, 9, 10, 6]], [[19, 29, 39, 49]]]
    status, text = run(f"validate a.npy b.npy --result y.npy {grids} --plot report.png")
    assert status == 0 and "armnn" in text and "onnx" not in text
    assert Path("report.png").read_bytes().startswith(b"\x89PNG")


def test_keep_dtype_and_names(run):
    line = f"concat '{ALL}:x:b' '{ALL}:scores' -o y.npz:heads"
    status, text = run(line)
    assert status == 2 and "input 1" in text and "--keep" in text and "qparams=" not in text
    assert json.loads(run(f"{line} --keep --json")[1])["axis"] == 0
    assert run(f"{line} --dtype float16")[0] == 0
    assert quant.load("y.npz")["heads"].dtype == np.float16


def test_fusing_in_place_replaces_the_inputs_and_keeps_the_rest(run):
    assert run("concat a.npz a.npz --fuse -o a.npz")[0] == 0
    assert [tensor.shape for tensor in quant.load("a.npz").values()] == [(2, 4)]
    assert run(f"concat '{ALL}:a' b.safetensors --fuse -o '{ALL}'")[0] == 0
    assert quant.load(ALL).keys() == {"x:b", "scores", "result"}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "COMMAND"),
        ("concat a.npz", "-o"),
        ("concat a.npz -o b.safetensors --axis 1.5", "--axis"),
        ("concat a.npz -o b.safetensors --axis 5", "axis 5"),
        ("concat gone.npz -o b.safetensors", "gone.npz"),
        (f"concat '{ALL}' -o b.safetensors", "a, x:b, scores"),
        ("concat a.npz:z -o b.safetensors", "no tensor 'z'"),
        ("concat a.npz b.npy -o b.safetensors", "--scale"),
        ("concat a.npy b.npy --scale 1 2 3 -o b.safetensors", "3 values"),
        ("concat a.npy --scale 0 -o b.safetensors", "positive"),
        ("concat a.npy --zero-point 3 -o b.safetensors", "--scale"),
        ("concat a.npz --keep --out-scale 1 -o b.safetensors", "contradict"),
        ("concat a.npz --keep --shared -o b.safetensors", "contradict"),
        ("concat a.npz b.safetensors -o b.npy", "scale"),
        ("concat a.npz --dtype int16 -o b.npy", "scale"),
        ("concat floats.npy --shared -o b.npy", "scale"),
        ("concat a.npy floats.npy -o y.npz", "--scale"),
        ("concat a.npy b.npy --dtype float32 -o y.npz", "--scale"),
        ("concat a.npy --shared -o y.npz", "--scale"),
        ("validate a.npy --result floats.npy", "--scale"),
        ("concat a.npy --scale 1/0 -o y.npz", "'1/0'"),
        ("concat a.npy --scale 0,5 -o y.npz", "'0,5'"),
        ("concat u.npy --scale 0.1 --zero-point 128 --out-scale 0.1 -o y.npy", "--out-zero-point"),
        ("concat u.npy --scale 1 --zero-point 128 --out-scale 0.1 -o y.npz", "--out-zero-point"),
        ("concat b.npy --scale 1 --zero-point -128 --out-scale 1 -o y.npz", "--out-zero-point"),
        ("stack floats.npy --out-scale 3/255 -o y.npz", "--out-zero-point"),
        ("concat a.npz -o b.txt", ".npz"),
        ("concat a.npz -o gone/b.npz", "no folder"),
        ("validate a.npz --result a.npy", "--out-scale"),
        ("audit a.npz", ".onnx"),
    ],
)
def test_errors_are_one_line_and_change_nothing(run, refusal, line, cause):
    assert cause in refusal(line)


def test_shared_accepts_a_collapse(run):
    line = f"stack '{ALL}:x:b' '{ALL}:scores' -o y.npz"
    assert "--shared" in run(line)[1]
    assert run(f"{line} --shared")[0] == 0
    assert quant.load("y.npz")["result"].data.tolist() == [[[10, 20, 30, 40]], [[0, 0, 0, 0]]]
    status, text = run(f"validate '{ALL}:x:b' '{ALL}:scores' --result y.npz")
    assert status == 1 and "--keep" in text and "qparams=" not in text
    assert run("concat floats.npy --shared --dtype uint8 -o y.npz")[0] == 0
    assert quant.load("y.npz")["result"].qparams == QParams(3 / 255, 0, "uint8")


def test_codes_that_are_off_by_one_are_wrong(run):
    quant.save("y.npz", {"y": QTensor(B.data + 1, 1)})
    assert run("validate b.safetensors --result y.npz")[0] == 1
    assert run("validate b.safetensors --result y.npz --tolerance 1")[0] == 0


def test_inputs_on_one_grid_need_no_out_scale(run):
    assert run("concat u.npy u.npy --scale 1/255 --zero-point 128 -o y.npy")[0] == 0
    assert np.load("y.npy").tolist() == [0, 64, 128, 255] * 2


@pytest.mark.parametrize("typed", ["1/255", "1.0/255.", "' 1 / 255 '", "2e0/510", "0.00392156863"])
def test_a_scale_may_be_a_quotient(run, typed):
    assert run(f"concat b.npy --scale {typed} --out-scale {typed} -o y.npz")[0] == 0
    assert quant.load("y.npz")["result"].qparams == QParams(1 / 255)


@pytest.mark.parametrize(
    ("options", "codes"),
    [
        ("u.npy --scale 0.1 --zero-point 128 --out-scale 0.1 --out-zero-point 0", [0, 0, 0, 127]),
        ("u.npy --scale 0.1 --zero-point 128 --out-scale 0.1 --dtype int8", [-128, -64, 0, 127]),
        ("u.npy --scale 1 --out-scale 0.5", [0, 128, 255, 255]),
        ("b.npy --scale 1 --out-scale 0.125", [[80, 127, 127, 127]]),
    ],
)
def test_clipping_that_was_asked_for(run, options, codes):
    assert run(f"concat {options} -o y.npy")[0] == 0
    assert np.load("y.npy").tolist() == codes


def test_names_are_printed_escaped(run):
    # Windows has no control characters in the names of files.
    name = "x\u202e" if sys.platform == "win32" else "x\x1b[2J\n\u202e"
    quant.save(f"{name}.npz", {name: A, "other": B})
    for line, lines in [
        (["info", f"{name}.npz"], 3),
        (["concat", f"{name}.npz", "-o", "y.npz"], 1),
        (["concat", "a.npz", "-o", f"{name}.npz:{name}"], 1),
        (["concat", "a.npz", "-o", f"{name}.txt"], 1),
        (["info", "a.npz", name], 1),
    ]:
        text = run(line)[1]
        assert ascii(name)[1:-1] in text and text.count("\n") == lines
        assert text.replace("\n", "").isprintable()


def test_a_file_is_opened_once_for_all_its_names(run, monkeypatch):
    quant.save("m.safetensors", {f"t{n}": QTensor(np.int8([n]), 1) for n in range(50)})
    monkeypatch.setattr(safetensors, "safe_open", spy := Mock(wraps=safetensors.safe_open))
    assert run(["concat", *(f"m.safetensors:t{n}" for n in range(50)), "-o", "y.npz"])[0] == 0
    assert spy.call_count == 1 and quant.load("y.npz")["result"].data.tolist() == list(range(50))


def test_info(run):
    assert json.loads(run("info --json")[1]) == quant.runtime_info()
    assert json.loads(run("info a.npz --json")[1])["a"]["scale"] == 0.5
    assert str(QParams(1)) in run("info b.safetensors")[1]


def test_demo_fits_a_screen(run):
    status, text = run("demo")
    assert status == 0 and "Synthetic" in text and "PrecisionLossError" in text
    assert len(text.splitlines()) <= 24 and max(map(len, text.splitlines())) <= 80


def test_the_examples_in_the_help_parse():
    for command, examples in parser.EXAMPLES.items():
        for rest in examples:
            assert parser.build_parser().parse_args([command, *rest.split()]).command == command


def test_a_slow_job_shows_progress_on_a_terminal(monkeypatch):
    pytest.importorskip("tqdm")
    shown = threading.Event()
    monkeypatch.setattr(progress, "DELAY", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(sys.stderr, "write", lambda text: "writing \\x1b" in text and shown.set())
    with progress.progress(1) as step:
        step("writing \x1b")
        assert shown.wait(60)


def test_the_plot_shows_the_worst_inputs():
    pytest.importorskip("matplotlib")
    tensors = [B] * 9 + [SCORES, np.zeros((0, 4)), np.full((1, 4), np.inf)]
    figure = quant.validate(tensors, quant.concat(tensors, qparams=B.qparams)).plot()
    titles = [panel.get_title("left") for panel in figure.axes]
    assert len(titles) == 8 and titles[-2].startswith("input 9: collapsed")
