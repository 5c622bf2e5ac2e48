"""A command joins in pieces, and gives what the whole join in memory gives."""

import json

import draw
import formats
import numpy as np
import pytest

import quant
from quant import QParams, QTensor
from quant.check import loss
from quant.cli.options import spell
from quant.core import pieces
from quant.io import editing, joining
from quant.planner.refusal import Refusal

OPTIONS = [
    ("", {}),
    ("", {}),
    ("--keep", {"qparams": "keep"}),
    ("--shared", {"qparams": "shared"}),
    ("--rounding armnn", {"rounding": "armnn"}),
    *[(f"--dtype {name}", {"dtype": name}) for name in ("bfloat16", "int16", "int4", "int8")],
    ("--dtype float8_e5m2 --shared", {"dtype": "float8_e5m2", "qparams": "shared"}),
    ("--dtype int8 --out-scale 0.2 --out-zero-point 3", {"qparams": QParams(0.2, 3)}),
]


def random_inputs(rng, is_stack):
    shape = rng.choice([1, 2, 3, 8, 12], rng.integers(1, 4)).tolist()
    axis = int(rng.integers(len(shape) + is_stack))
    dtype = draw.pick(rng, ["int8", "int8", "int4", *formats.CODES])
    block = draw.pick(rng, [None, None, [draw.pick(rng, [None, 1, 2, 4]) for _ in shape]])
    channels = draw.pick(rng, [None, int(rng.integers(len(shape)))])
    has_offset, tensors = rng.random() < 0.15, []
    for _ in range(rng.integers(1, 5)):
        if not is_stack:
            shape[axis] = draw.pick(rng, [0, 1, 4, 4, 8, 8, 11])
        tensor = formats.tensor(rng, tuple(shape), dtype, block, offset=has_offset, signed=True)
        shrink = draw.pick(rng, [1, 1, 1, 1, 1, 0.01])
        if rng.random() < 0.1:
            tensor = formats.real(tensor) * np.float32(shrink)
        elif block is None and channels is not None:
            scales = rng.uniform(0.2, 0.4, shape[channels]) * shrink
            tensor = QTensor(tensor.data, scales, axis=channels)
        elif block is None:
            tensor = QTensor(tensor.data, tensor.scale * shrink, tensor.zero_point)
        tensors.append(tensor)
    return tensors, axis


@pytest.mark.parametrize("suffix", [".safetensors", ".npz"])
def test_random_joins(command, rng, monkeypatch, suffix):
    monkeypatch.setattr("os.fsync", lambda _: None)
    monkeypatch.setattr(editing, "HELD_BYTES", 4)
    monkeypatch.setattr(joining, "UNPACKED_BYTES", 99)
    monkeypatch.setattr(joining, "FEW", 9)
    monkeypatch.setattr(loss, "FEW", 4)
    outcomes = []
    for _ in range(200):
        verb = draw.pick(rng, ["concat", "concat", "stack"])
        (tensors, axis), (flags, options) = (
            random_inputs(rng, verb == "stack"),
            draw.pick(rng, OPTIONS),
        )
        quant.save(f"in{suffix}", {f"w{n}": tensor for n, tensor in enumerate(tensors)})
        quant.save(f"out{suffix}", {})
        star = draw.pick(rng, ["w", "*"])
        inputs = " ".join(f"in{suffix}:{star}{n}" for n in range(len(tensors)))
        with monkeypatch.context() as patch:
            patch.setattr(pieces, "PIECE_ELEMENTS", draw.pick(rng, [7, 20, 64]))
            status, text = command(
                f"{verb} {inputs} -o out{suffix}:{star} --axis {axis} {flags} --json"
            )
        outcomes.append(status)
        try:
            whole = getattr(quant, verb)(tensors, axis, **options)
        except (ValueError, TypeError) as error:
            problem = error.explain(spell) if isinstance(error, Refusal) else str(error)
            assert status == 2 and problem in text
            continue
        assert status == 0, text
        found = quant.load(f"out{suffix}")["w"]
        assert (found.shape, found.dtype) == (whole.shape, whole.dtype)
        if isinstance(whole, QTensor):
            assert found.qparams == whole.qparams
        assert bytes(found.data.tobytes() if isinstance(whole, QTensor) else found.tobytes()) == (
            whole.data.tobytes() if isinstance(whole, QTensor) else whole.tobytes()
        )
        (facts,), rows = json.loads(text)["joins"], quant.validate(tensors, whole, axis).inputs
        assert facts["max_error"] == pytest.approx(max(row.max_error for row in rows))
        assert facts["lossless"] == all(row.status == "exact" for row in rows)
    assert outcomes.count(0) > 100 and outcomes.count(2) > 20


def test_values_decide_a_refusal_as_they_do_in_memory(command):
    boxes = QTensor(np.int8([-128, 127]), 20 / 255, -128)
    corner = QTensor(np.arange(-128, -118, dtype=np.int8), 1 / 256, -128)
    spared = QTensor(np.zeros(9, np.int8), 1e-6)
    quant.save("m.safetensors", {"boxes": boxes, "corner": corner, "spared": spared})
    line = "concat m.safetensors:boxes m.safetensors:{} -o out.npz"
    assert "all its values to zero" in command(line.format("corner"))[1]
    assert command(line.format("spared"))[0] == 0


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "float8_e4m3fn", "float8_e5m2"])
@pytest.mark.parametrize("axis", [None, 0])
def test_the_worst_loss_is_measured_on_large_inputs(command, rng, dtype, axis):
    tensors = [
        quant.quantize(rng.normal(0, spread, (1100, 1000)), dtype=dtype, axis=axis)
        for spread in (1, 0.9)
    ]
    quant.save("m.safetensors", dict(zip("ab", tensors, strict=True)))
    text = command("concat m.safetensors:a m.safetensors:b --axis 1 -o y.safetensors --json")[1]
    report = quant.validate(tensors, quant.load("y.safetensors")["result"], 1)
    assert json.loads(text)["joins"][0]["max_error"] == max(row.max_error for row in report.inputs)


def test_a_command_leaves_the_number_of_threads_as_it_was(command, three_threads):
    np.save("a.npy", np.int8([1]))
    before = quant.get_num_threads()
    assert command("concat a.npy -o y.npy")[0] == 0 and quant.get_num_threads() == before


def test_an_error_in_a_piece_names_the_input(refusal, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_ELEMENTS", 2)
    np.savez("m.npz", a=np.float32([1, 2]), b=np.float32([3, np.nan]))
    assert "input 1" in refusal("concat m.npz:a m.npz:b --out-scale 1 --out-zero-point 0 -o y.npz")
