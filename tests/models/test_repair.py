"""repair, on models built here and on dead detectors."""

import zipfile

import model_builders
import numpy as np
import pytest
from runtimes import check, run
from sketches import BOXES, MIDDLE, SCORES

import quant
from quant import QParams, QTensor
from quant.cli import main

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")


def real(codes, grid):
    return QTensor(codes, grid.scale, grid.zero_point).dequantize()


def repaired(path):
    out = path.with_stem("repaired")
    found = quant.repair(path, out)
    assert found.ok and found == quant.audit(out)
    check(out)
    return out


def expected_head(sample):
    return np.hstack([real(sample["x0"], BOXES), real(sample["x1"], SCORES)])


@pytest.mark.parametrize(
    ("tail", "expected"),
    [
        (lambda net, y: net.dq(y, BOXES), lambda y: y),
        (lambda net, y: net.dq(net("Transpose", y), BOXES), np.transpose),
        (lambda net, y: net.dq(net("Reshape", y, net("Shape", y)), BOXES), lambda y: y),
        (lambda net, y: net("Slice", net.dq(y, BOXES), [2], [7], [1]), lambda y: y[:, 2:7]),
        (
            lambda net, y: net.dq(net("Pad", y, [0, 0, 0, 0, 0, 1], np.int8(-126)), BOXES),
            lambda y: np.pad(y, [(0, 0), (0, 0), (0, 1)], constant_values=5),
        ),
        (lambda net, y: net.dq(net.concat(y, y), BOXES), lambda y: np.hstack([y, y])),
    ],
)
def test_onnx_tails(net, rng, tail, expected):
    path = net.save(tail(net, net.q(net.head(), BOXES)), rank=3)
    sample = net.sample(rng)
    (result,) = run(repaired(path), *sample.values())
    np.testing.assert_array_equal(result, expected(expected_head(sample)))


@pytest.mark.parametrize("form", ["qdq", "qoperator"])
def test_an_output_of_codes_becomes_float(rng, tmp_path, capsys, form):
    codes = rng.integers(-128, 128, (2, 1, 9), np.int8)
    tensors = [QTensor(codes[0], 2.5, -128), QTensor(codes[1], 1 / 256, -128)]
    onnx.save(model_builders.onnx_join(tensors, 1, BOXES, form), path := tmp_path / "model.onnx")
    assert main(["repair", str(path), "-o", str(path)]) == 0
    assert "The output 'y' is now float32" in capsys.readouterr().out
    np.testing.assert_array_equal(run(path, *codes)[0], np.hstack(tensors))


def test_outputs_keep_their_names_order_and_other_readers(net, rng):
    boxes, coarse = net.on(BOXES), net.qdq(net("Identity", net.on(SCORES)), BOXES)
    joined = net.concat(boxes, net.qdq(net("Reshape", coarse, [1, 4, 9]), BOXES))
    names = [net.qdq(joined, BOXES), net("Neg", coarse), joined]
    model = net.model(*names, rank=3)
    model.metadata_props.add(key="stride", value="32")
    onnx.save(model, net.path)
    new, sample = onnx.load(out := repaired(net.path)), net.sample(rng)
    assert (new.graph.output, new.graph.input) == (model.graph.output, model.graph.input)
    assert new.metadata_props == model.metadata_props
    expected = [expected_head(sample), run(net.path, *sample.values())[1], expected_head(sample)]
    np.testing.assert_equal(run(out, *sample.values()), expected)


@pytest.mark.parametrize("is_quantized", [False, True])
def test_a_bounded_producer_gets_a_grid_of_its_own(net, rng, is_quantized):
    joined = net.concat(net.on(BOXES), net.qdq(net("Sigmoid", net.input()), BOXES))
    path = net.save(net.qdq(joined, BOXES) if is_quantized else joined, rank=3)
    sample = net.sample(rng)
    scores = run(repaired(path), *sample.values())[0][:, 4:]
    np.testing.assert_allclose(scores, 1 / (1 + np.exp(-sample["x1"])), atol=0.51 / 255)


def test_a_move_that_loses_its_grid_still_loads(net, rng):
    moved = net("Transpose", net.on(SCORES), perm=[0, 1, 2])
    path = net.save(net.concat(net.on(BOXES), net.qdq(moved, BOXES)), rank=3)
    sample = net.sample(rng)
    (result,) = run(repaired(path), *sample.values())
    np.testing.assert_array_equal(result[:, 4:], real(sample["x0"], SCORES))


@pytest.mark.parametrize(
    ("choose", "expected"),
    [
        (lambda net, x: net("TopK", x, [1], axis=1, outputs=2)[0], np.max),
        (lambda net, x: net("ReduceMean", x, [1]), np.mean),
    ],
)
def test_pools_between_the_requantization_and_the_join(net, rng, choose, expected):
    pooled = net.qdq(choose(net, net.qdq(net.on(SCORES), BOXES)), BOXES)
    path = net.save(net.qdq(net.concat(net.on(BOXES), pooled), BOXES), rank=3)
    sample = net.sample(rng)
    (result,) = run(repaired(path), *sample.values())
    np.testing.assert_array_equal(result[:, 4], expected(real(sample["x0"], SCORES), axis=1))


def test_a_slice_of_a_float_join_is_taken_before_its_grid(net, rng):
    part = net("Slice", net.head(), [2], [8], [1])
    path = net.save(net.concat(net.qdq(part, BOXES)), rank=3)
    sample = net.sample(rng)
    (result,) = run(repaired(path), *sample.values())
    np.testing.assert_array_equal(result, expected_head(sample)[:, 2:])


def test_float16_outputs_stay_float16(net, rng):
    half = net("Cast", net.qdq(net.head(), BOXES), to=onnx.TensorProto.FLOAT16)
    sample = net.sample(rng)
    (result,) = run(repaired(net.save(half, dtype="f2", rank=3)), *sample.values())
    np.testing.assert_array_equal(result, expected_head(sample).astype("f2"), strict=True)


def computed_with(net):
    return net("Sigmoid", net.qdq(net.head(), BOXES))


def lost_before_a_product(net):
    coarse = net.qdq(net.on(SCORES), BOXES)
    return net.concat(net.on(BOXES), net.qdq(net("Mul", coarse, net.on(SCORES)), BOXES))


def lost_in_an_input(net):
    return net.concat(net.on(BOXES), net("Clip", net.on(BOXES), 0.0, 1.0))


def lost_in_a_limit(net):
    x, limit = net.on(BOXES), net.qdq(net.constant(0.99), BOXES)
    return net.concat(x, net.qdq(net("Min", x, limit), BOXES))


@pytest.mark.parametrize(
    "build", [computed_with, lost_before_a_product, lost_in_an_input, lost_in_a_limit]
)
def test_what_cannot_be_repaired_is_refused(net, tmp_path, build):
    path = net.save(build(net))
    assert not quant.audit(path).repairable
    with pytest.raises(ValueError, match=r"the join 'Concat\d+' .* Export it again"):
        quant.repair(path, tmp_path / "out.onnx")
    assert list(tmp_path.iterdir()) == [path]


def test_the_output_must_be_of_the_same_format(net, tmp_path):
    with pytest.raises(ValueError, match=r"must end in \.onnx"):
        quant.repair(net.save(net.head()), tmp_path / "out.tflite")


@pytest.mark.parametrize("grid", [BOXES, MIDDLE])
@pytest.mark.parametrize("name", ["model.onnx", "out.onnx", "elsewhere/out.onnx"])
def test_external_data(net, rng, tmp_path, name, grid):
    boxes = net.qdq(net("MatMul", net.input(), np.float32(rng.normal(0, 9, (9, 9)))), grid)
    model = net.model(net.qdq(net.concat(boxes, net.on(SCORES)), grid), rank=3)
    data = tmp_path / "out.onnx.data"  # the name that the result's data would get
    onnx.save(model, net.path, save_as_external_data=True, location=data.name, size_threshold=99)
    sample, content = net.sample(rng), data.read_bytes()
    (before,) = run(net.path, *sample.values())
    (tmp_path / "elsewhere").mkdir()
    out = tmp_path / name
    assert quant.repair(net.path, out).ok
    assert data.read_bytes() == content
    if out != net.path:
        data.unlink()
    check(out)
    (after,) = run(out, *sample.values())
    np.testing.assert_array_equal(after[:, :4], before[:, :4])
    expected = real(sample["x1"], SCORES) if grid is BOXES else before[:, 4:]
    np.testing.assert_array_equal(after[:, 4:], expected)


def test_tflite_keeps_all_but_the_tail(rng, tmp_path):
    tensors = [((1, 8), BOXES), ((1, 8), SCORES), ((1, 8), BOXES), ((1, 16), BOXES)]
    tensors += [((2, 2), None, np.int32([[0, 0], [0, 1]])), ((), BOXES, np.int8(-126))]
    tensors += [((1, 17), BOXES), ((1, 17), None), ((1, 17), QParams(2.5, 0, "uint8"))]
    operators = [
        ("QUANTIZE", [1], [2], None),
        ("CONCATENATION", [0, 2], [3], 1),
        ("PADV2", [3, 4, 5], [6], None),
        ("DEQUANTIZE", [6], [7], None),
        ("QUANTIZE", [6], [8], None),
    ]
    model = model_builders.tflite_object(tensors, operators, [0, 1], [8, 2, 7])
    model.buffers.append(model_builders.tflite_table("Buffer", data=list(b"about")))
    model.metadata = [model_builders.tflite_table("Metadata", name="notes", buffer=3)]
    (path := tmp_path / "model.tflite").write_bytes(model_builders.tflite_bytes(model))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("labels.txt", "cat")

    out, codes = repaired(path), rng.integers(-128, 128, (2, 1, 8), np.int8)
    joined = np.hstack([real(codes[0], BOXES), real(codes[1], SCORES), [[5]]])
    np.testing.assert_equal(run(out, *codes), [joined, run(path, *codes)[1], joined])
    assert quant.repair(path, out).now_float == ("t8",)
    assert zipfile.ZipFile(out).read("labels.txt") == b"cat"
    content = out.read_bytes()
    new = model_builders.tflite_schema().ModelT.InitFromPackedBuf(content, 0)
    assert [new.subgraphs[0].tensors[at].name for at in new.subgraphs[0].outputs] == [
        b"t8", b"t2", b"t7"
    ]  # fmt: skip
    assert [item.tensorIndex for item in new.signatureDefs[0].outputs] == [8, 2, 7]
    assert new.buffers[new.metadata[0].buffer].data.tobytes() == b"about"
    assert content.index(b"about") % 16 == 0


@pytest.mark.parametrize("name", ["v8_qdq.onnx", "x_qop.onnx", "tf_v8.tflite", "tf_mul.tflite"])
def test_dead_detectors_find_objects_again(recorded, tmp_path, name):
    folder = recorded / "collapsed"
    (inputs,) = np.load(folder / ("photos.npz" if "onnx" in name else "features.npz")).values()
    found = quant.repair(folder / name, out := tmp_path / name)
    assert found.ok and len(found.now_float) == (name == "tf_mul.tflite")
    check(out)
    for sample in inputs.astype("f4"):
        before, after = (run(path, sample)[0][0] for path in (folder / name, out))
        if len(before) < 100:
            before, after = before.T, after.T
        assert before[:, 4:].max() == 0 and 0.5 < after[:, 4:].max() <= 1
        assert np.abs(after - before).max() < 2.6


@pytest.mark.parametrize("name", ["tf_yolox.tflite", "head_nncf.onnx", "head_ort_convonly.onnx"])
def test_detectors_that_compute_with_the_collapse(recorded, tmp_path, capsys, name):
    assert main(["repair", str(recorded / "collapsed" / name), "-o", str(tmp_path / name)]) == 2
    assert "computes with its result" in capsys.readouterr().err and not any(tmp_path.iterdir())


@pytest.mark.parametrize("dtype", ["int4", "float8_e4m3fn", "int8"])
def test_narrow_codes_and_blocks(net, rng, dtype):
    grid = QParams(np.full((1, 4, 3), 1e-3), 0, dtype, block=(1, 1, 4))
    scores = quant.quantize(rng.uniform(0, 0.007, (1, 4, 9)), grid)
    blocks = net("DequantizeLinear", scores.data, grid.scale, axis=2, block_size=4)
    path = net.save(net.qdq(net.concat(net.on(BOXES), net("Relu", blocks)), BOXES), rank=3)
    sample = net.sample(rng)
    assert not quant.audit(path, [sample]).ok
    (result,) = run(repaired(path), sample["x0"])
    np.testing.assert_array_equal(result, np.hstack([real(sample["x0"], BOXES), scores]))
