"""Audits that run the model."""

import json
import tracemalloc

import model_builders
import numpy as np
import pytest
from sketches import BOXES, MIDDLE, SCORES

import quant
from quant import QParams
from quant.cli import main

pytest.importorskip("onnxruntime")
WIDE, NARROW = np.linspace(0, 600, 32).reshape(1, 32), np.linspace(0, 5, 32).reshape(1, 32)


@pytest.fixture(params=[".onnx", ".tflite"])
def pair(request, tmp_path):
    """A join of two inputs of codes on one grid, and their names."""
    path = tmp_path / f"pair{request.param}"
    if request.param == ".onnx":
        tensors = [quant.quantize(WIDE.astype("f4"), BOXES)] * 2
        path.write_bytes(model_builders.onnx_join(tensors, 1, BOXES).SerializeToString())
        return path, ("x0", "x1")
    tensors = [((1, 32), BOXES), ((1, 32), BOXES), ((1, 64), BOXES)]
    operators = [("CONCATENATION", [0, 1], [2], 1)]
    path.write_bytes(model_builders.tflite_model(tensors, operators, [0, 1], [2]))
    return path, ("s0", "t1")  # the signature's name, and the tensor's


def seen(found):
    return [(item.status, item.distinct) for item in found.nodes[0].inputs]


def test_samples_settle_unknown_inputs(pair):
    path, (a, b) = pair
    assert seen(quant.audit(path)) == [("unknown", None)] * 2
    assert seen(quant.audit(path, [{a: WIDE, b: NARROW}])) == [("ok", 32), ("collapsed", 3)]
    samples = ({a: WIDE, b: np.full((1, 32), code, "i1")} for code in range(8))
    assert seen(quant.audit(path, samples)) == [("ok", 32), ("ok", 8)]


def test_an_input_with_its_own_range_is_only_counted(net):
    joined = net.qdq(net.concat(net.on(MIDDLE, (1, 32)), net.input((1, 32))), BOXES)
    found = quant.audit(net.save(joined), [{"x0": NARROW, "x1": NARROW}])
    assert seen(found) == [("ok", 3), ("collapsed", 3)]


def test_too_few_values_prove_nothing(net):
    joined = net.qdq(net.concat(net.on(MIDDLE, (1, 1)), net.input((1, 1))), BOXES)
    sample = dict.fromkeys(net.inputs, WIDE[:, -1:])
    assert net.statuses(joined, samples=[sample]) == ["ok unknown"]


def test_a_per_axis_result(net):
    grid = QParams([2.5, 1 / 256], -128, axis=0)
    joined = net.qdq(net.concat(net.input((1, 32)), net.input((1, 32)), axis=0), grid)
    found = quant.audit(net.save(joined), [{"x0": NARROW, "x1": NARROW / 6}])
    assert seen(found) == [("collapsed", 3), ("ok", 32)]


def test_a_per_axis_input_of_a_float_result(net):
    part = net.on(QParams([2.5, 1 / 256], -128, axis=0), (2, 32))
    codes = np.arange(64, dtype="i1").reshape(2, 32)
    assert seen(quant.audit(net.save(net.concat(part)), [codes])) == [("ok", 64)]


def test_samples_that_do_not_fit(pair):
    path, (a, b) = pair
    for sample in [WIDE, {a: WIDE}, {a: WIDE, b: WIDE.T}, {a: WIDE, b: WIDE.astype("u1")}]:
        with pytest.raises(ValueError, match=rf"sample 1 .* takes '{a}': int8 .*\(1, 32\)"):
            quant.audit(path, [{a: WIDE, b: WIDE}, sample])
    with pytest.raises(ValueError, match="no samples"):
        quant.audit(path, [])
    with pytest.raises(TypeError, match="iterable"):
        quant.audit(path, {a: WIDE, b: WIDE})


def test_a_model_that_the_optimizer_breaks(net):
    moved = net("Reshape", net.on(BOXES, (32, 1)), [1, 32])
    joined = net.concat(net.on(BOXES, (1, 32)), moved)
    assert net.statuses(joined, samples=[{"x0": WIDE.T, "x1": NARROW}]) == ["collapsed ok"]


def test_a_model_that_cannot_run(net):
    joined = net.concat(net.on(BOXES), net("Mystery", net.input(), domain="custom"))
    with pytest.raises(ValueError, match=r"ONNX Runtime cannot run the model: .*Mystery"):
        net.statuses(joined, samples=[net.sample(np.random.default_rng(0))])


def test_a_tflite_model_that_can_be_resized(tmp_path):
    tensors = [((1, 32), BOXES), ((1, 64), BOXES)]
    model = model_builders.tflite_object(tensors, [("CONCATENATION", [0, 0], [1], 1)], [0], [1])
    model.subgraphs[0].tensors[0].shapeSignature = [-1, 32]
    (path := tmp_path / "model.tflite").write_bytes(model_builders.tflite_bytes(model))
    assert seen(quant.audit(path, [np.vstack([WIDE, NARROW]), WIDE])) == [("ok", 34)] * 2


@pytest.fixture
def single(net):
    x = net.input(("batch", 4096))
    return str(net.save(net.qdq(net.concat(x, net("Mul", x, 0.001)), SCORES)))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("name", ["samples.npy", "samples.npz"])
def test_the_command(single, rng, tmp_path, capsys, name, order):
    samples, path = np.asarray(rng.random((3, 2, 4096)), "f2", order), tmp_path / name
    np.save(path, samples) if name.endswith("y") else np.savez_compressed(path, any_name=samples)
    assert main(["audit", single, "--samples", str(path), "--json"]) == 1
    inputs = json.loads(capsys.readouterr().out)["nodes"][0]["inputs"]
    assert [(i["status"], i["distinct"]) for i in inputs] == [("ok", 256), ("collapsed", 1)]
    path.write_bytes(path.read_bytes()[:-99])
    assert main(["audit", single, "--samples", str(path)]) == 2
    assert "cannot read samples" in capsys.readouterr().err


def test_the_command_matches_arrays_by_name(pair, tmp_path, capsys):
    path, (a, b) = pair
    command = ["audit", str(path), "--samples", str(tmp_path / "samples.npz")]
    np.savez(command[-1], **{b: [NARROW], a: [WIDE]})
    assert main(command) == 1 and "32 3" in capsys.readouterr().out
    np.savez(command[-1], **{b: [NARROW], a: [WIDE, WIDE]})
    assert main(command) == 2 and "equally many" in capsys.readouterr().err


def test_memory_does_not_grow_with_the_samples(single, tmp_path):
    peaks = []
    for count in (2, 2, 400):
        np.savez(path := tmp_path / "samples.npz", np.ones((count, 1, 4096)))
        tracemalloc.start()
        main(["audit", single, "--samples", str(path)])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + path.stat().st_size / 20


def test_box_convolutions_on_a_coarse_grid(recorded):
    samples = np.load(recorded / "collapsed/features.npz")["x"]
    found = quant.audit(recorded / "collapsed/tf_yolox.tflite", samples)
    boxes = [node.inputs[0] for node in found.nodes if node.name in ("op12", "op25", "op38")]
    assert [(item.status, item.distinct <= 4) for item in boxes] == [("collapsed", True)] * 3
