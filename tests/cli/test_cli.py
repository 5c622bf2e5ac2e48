"""The command `quant`."""

import json
import shlex
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import quant
from quant import QParams, QTensor
from quant.cli import main, parser, progress

pytest.importorskip("safetensors")
A = QTensor(np.int8([[1, 3, 5, -1]]), 0.5, layout="NC")
B = QTensor(np.int8([[10, 20, 30, 40]]), 1)
SCORES = QTensor(B.data, 0.001)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder of files, and returns its status and output."""
    monkeypatch.chdir(tmp_path)
    quant.save("a.npz", {"a": A})
    quant.save("b.safetensors", {"b": B})
    quant.save("my all:1.NPZ", {"a": A, "x:b": B, "scores": SCORES})
    np.save("a.npy", A.data)
    np.save("b.npy", B.data)

    def run(line):
        try:
            status = main(shlex.split(line))
        except SystemExit as stop:
            status = stop.code
        output = capsys.readouterr()
        return status, output.out + output.err

    return run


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
    line = "concat 'my all:1.NPZ:x:b' 'my all:1.NPZ:scores' -o y.npz:heads"
    status, text = run(line)
    assert status == 2 and "input 1" in text and "--keep" in text and "qparams=" not in text
    assert json.loads(run(f"{line} --keep --json")[1])["axis"] == 0
    assert run(f"{line} --dtype float16")[0] == 0
    assert quant.load("y.npz")["heads"].dtype == np.float16


def test_the_output_may_be_an_input_and_its_other_tensors_survive(run):
    assert run("concat a.npz a.npz -o a.npz")[0] == 0
    assert [tensor.shape for tensor in quant.load("a.npz").values()] == [(2, 4)]
    assert run("concat 'my all:1.NPZ:a' b.safetensors -o 'my all:1.NPZ'")[0] == 0
    assert quant.load("my all:1.NPZ").keys() == {"x:b", "scores", "result"}


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "COMMAND"),
        ("concat a.npz", "-o"),
        ("concat a.npz -o b.safetensors --axis 1.5", "--axis"),
        ("concat a.npz -o b.safetensors --axis 5", "axis 5"),
        ("concat gone.npz -o b.safetensors", "gone.npz"),
        ("concat 'my all:1.NPZ' -o b.safetensors", "a, x:b, scores"),
        ("concat a.npz:z -o b.safetensors", "no tensor 'z'"),
        ("concat a.npz b.npy -o b.safetensors", "--scale"),
        ("concat a.npy b.npy --scale 1 2 3 -o b.safetensors", "3 values"),
        ("concat a.npy --scale 0 -o b.safetensors", "positive"),
        ("concat a.npy --zero-point 3 -o b.safetensors", "--scale"),
        ("concat a.npz --keep --out-scale 1 -o b.safetensors", "contradict"),
        ("concat a.npz -o b.npy", "scale"),
        ("concat a.npz -o b.txt", ".npz"),
        ("concat a.npz -o gone/b.npz", "no folder"),
        ("validate a.npz --result a.npy", "--out-scale"),
        ("audit a.npz", ".onnx"),
    ],
)
def test_errors_are_one_line_and_change_nothing(run, line, cause):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, text = run(line)
    assert status == 2 and text.count("\n") == 1 and cause in text
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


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
    monkeypatch.setattr(sys.stderr, "write", lambda text: "writing" in text and shown.set())
    with progress.progress(1) as step:
        step("writing")
        assert shown.wait(60)


def test_the_plot_shows_the_worst_inputs():
    pytest.importorskip("matplotlib")
    tensors = [B] * 9 + [SCORES, np.zeros((0, 4)), np.full((1, 4), np.inf)]
    figure = quant.validate(tensors, quant.concat(tensors, qparams=B.qparams)).plot()
    titles = [panel.get_title("left") for panel in figure.axes]
    assert len(titles) == 8 and titles[-2].startswith("input 9: collapsed")
