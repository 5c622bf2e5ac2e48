"""audit, on models built here and on public ones."""

import json
import pickle

import model_builders
import numpy as np
import pytest

import quant
from quant import QParams, QTensor
from quant.cli import main
from quant.models.report import Input, Node

onnx = pytest.importorskip("onnx")
BOXES, SCORES = QParams(2.5, -128), QParams(1 / 256, -128)
HEADS = [
    QTensor(np.zeros((1, n, 9), np.int8), g.scale, -128) for n, g in [(4, BOXES), (80, SCORES)]
]


def detector(is_old=False):
    """The scores reach the join through a QUANTIZE, a SPLIT and a RESHAPE."""
    tensors = [((1, 4, 9), BOXES), ((720,), SCORES), ((720,), BOXES), ((), None), ((720,), BOXES)]
    tensors += [((1, 80, 9), BOXES), ((1, 84, 9), BOXES), ((1, 4, 9, 2), BOXES), ((2,), None)]
    operators = [
        ("CUSTOM", [3], [1], None),
        ("QUANTIZE", [1], [2], None),
        ("SPLIT", [3, 2], [4], None),
        ("RESHAPE", [4], [5], None),
        ("PACK", [0, 0], [7], 3),
        ("PACK", [3, 3], [8], 0),
        ("CONCATENATION", [0, 5], [6], -2),
    ]
    return model_builders.tflite_model(tensors, operators, [0, 3], [6], is_old)


def assert_finds_the_collapse(path, name, capsys):
    node = quant.audit(path).nodes[0]
    assert (node.name, node.op, node.axis, node.ok) == (name, "concat", 1, False)
    assert [item.qparams for item in node.inputs] == [BOXES, SCORES]
    assert [item.levels for item in node.inputs] == [256, 1 + 255 / 640]
    assert node.output.qparams == BOXES
    assert main(["audit", str(path)]) == 1
    assert name in (text := capsys.readouterr().out) and "input 1" in text
    assert main(["audit", str(path), "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["nodes"][0]["inputs"][1]["ok"] is False


@pytest.mark.parametrize("is_old", [False, True])
def test_tflite(tmp_path, capsys, is_old):
    (path := tmp_path / "model.TFLITE").write_bytes(detector(is_old))
    assert_finds_the_collapse(path, "op6", capsys)
    assert [(node.op, node.ok) for node in quant.audit(path).nodes[1:]] == [("stack", True)]


@pytest.mark.parametrize("form", ["qdq", "qoperator"])
def test_onnx(tmp_path, capsys, form):
    onnx.save(model_builders.onnx_join(HEADS, 1, BOXES, form), tmp_path / "model.onnx")
    assert_finds_the_collapse(tmp_path / "model.onnx", "head", capsys)


def test_onnx_with_dynamic_shapes_custom_operators_and_external_data(tmp_path, capsys):
    boxes, scores = ["b_s", "b_z"], ["s_s", "s_z"]
    nodes = [
        ("Mystery", ["x", "weights"], "raw", {"domain": "custom"}),
        ("QuantizeLinear", ["raw", *scores], "s0", {}),
        ("DequantizeLinear", ["s0", *scores], "s1", {}),
        ("Transpose", ["s1"], "s2", {}),
        ("QuantizeLinear", ["s2", *boxes], "s3", {}),
        ("DequantizeLinear", ["s3", *boxes], "s4", {}),
        ("DequantizeLinear", ["x", *boxes], "b", {}),
        ("Concat", ["b", "s4"], "joined", {"axis": 1}),
        ("Identity", ["joined"], "same", {}),
        ("QuantizeLinear", ["same", *boxes], "y", {}),
    ]
    constants = (
        model_builders.onnx_grid("b", BOXES)
        | model_builders.onnx_grid("s", SCORES)
        | {"weights": np.ones(9)}
    )
    model = model_builders.onnx_model(
        nodes, {"x": ("i1", ["batch", 4])}, {"y": ("i1", None)}, constants
    )
    path = tmp_path / "model.onnx"
    onnx.save(
        model, path, save_as_external_data=True, all_tensors_to_one_file=False, size_threshold=0
    )
    (tmp_path / "weights").unlink()  # weights are never needed
    assert_finds_the_collapse(path, "joined", capsys)
    assert [item.shape for item in quant.audit(path).nodes[0].inputs] == [(None, 4), None]


def test_a_scale_for_each_channel_passes(tmp_path):
    kept = quant.concat(HEADS, 1, qparams="keep").qparams
    onnx.save(model_builders.onnx_join(HEADS, 1, kept), tmp_path / "model.onnx")
    assert quant.audit(tmp_path / "model.onnx").nodes[0].levels == 256


@pytest.mark.parametrize("suffix", [".tflite", ".onnx"])
def test_damaged_models(rng, tmp_path, suffix):
    kinds = {
        ".tflite": detector(),
        ".onnx": model_builders.onnx_join(HEADS, 1, BOXES).SerializeToString(),
    }
    whole, path = kinds.pop(suffix), tmp_path / f"model{suffix}"
    for content in [b"", b"text", *kinds.values(), whole[: len(whole) // 2]]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match="cannot read"):
            quant.audit(path)
    for position in range(len(whole)):  # a flipped byte may go unnoticed, but never crashes
        path.write_bytes(whole[:position] + rng.bytes(1) + whole[position + 1 :])
        try:
            assert json.dumps(quant.audit(path).to_dict())
        except ValueError as error:
            assert "cannot read" in str(error)


def test_public_models(recorded):
    known = json.loads((recorded / "real_nodes.json").read_text())
    paths = [path for path in (recorded / "models").iterdir() if path.suffix != ".md"]
    assert len(paths) == 7
    statuses = []
    for path in paths:
        found = quant.audit(path)
        statuses += [item.status for node in found.nodes for item in node.inputs]
        expected = {
            node["node"]: [(tuple(i["shape"]), i["scale"], i["zero_point"]) for i in node["inputs"]]
            for node in known
            if node["model"] == path.name and node["output"]["scale"]
        }
        assert found.ok and expected == {
            node.name: [(i.shape, i.qparams.scale, i.qparams.zero_point) for i in node.inputs]
            for node in found.nodes
        }
    assert (len(statuses), statuses.count("unknown")) == (120, 4)


@pytest.mark.parametrize(
    ("name", "repairable"),
    [
        *[(name, True) for name in ("v8_qdq.onnx", "x_qop.onnx", "aeq_a8w8.tflite")],
        *[(name, True) for name in ("tf_v8.tflite", "tf_mul.tflite")],
        *[(name, False) for name in ("tf_yolox.tflite", "head_nncf.onnx")],
        ("head_ort_convonly.onnx", False),
    ],
)
def test_dead_models(recorded, name, repairable):
    found = quant.audit(recorded / "collapsed" / name)
    assert (found.ok, found.nodes[0].status, found.repairable) == (False, "collapsed", repairable)
    assert ("quant repair" in str(found)) == repairable


@pytest.mark.parametrize("name", ["tf_v8_vela.tflite", "split_concat_edgetpu.tflite"])
def test_compiled_models(recorded, name, capsys):
    assert main(["audit", str(recorded / "collapsed" / name)]) == 2
    assert "audit the model before compiling it" in capsys.readouterr().err


def test_a_partly_compiled_model(net):
    compiled = net("EPContext", net.input(), domain="com.microsoft")
    with pytest.raises(ValueError, match=r"EPContext.*before compiling"):
        quant.audit(net.save(compiled))
    found = quant.audit(net.save(net.concat(compiled, net.on(BOXES))))
    assert found.hidden == ("EPContext",) and "cannot see into EPContext" in str(found)


def audit_tflite(path, grids, edit=lambda model: None):
    """Of a join of two inputs."""
    tensors = [((1, n), grid) for n, grid in zip((2, 2, 4), grids, strict=True)]
    model = model_builders.tflite_object(tensors, [("CONCATENATION", [0, 1], [2], 1)], [0, 1], [2])
    edit(model)
    (path / "model.tflite").write_bytes(model_builders.tflite_bytes(model))
    return quant.audit(path / "model.tflite")


def test_a_tflite_scale_of_zero_means_no_grid(tmp_path):
    def zero_scales(model):
        for tensor in model.subgraphs[0].tensors:
            tensor.quantization.scale = [0.0]

    assert str(audit_tflite(tmp_path, [BOXES] * 3, zero_scales)) == "no quantized joins"


def test_tflite_uint16(tmp_path):
    coarse, fine = QParams(1, 0, "uint16"), QParams(2**-16, 0, "uint16")
    assert audit_tflite(tmp_path, [coarse, fine, coarse]).nodes[0].status == "collapsed"


def test_tflite_with_only_the_new_operator_code(tmp_path):
    def clear(model):
        model.operatorCodes[0].deprecatedBuiltinCode = 0

    assert not audit_tflite(tmp_path, [BOXES, SCORES, BOXES], clear).ok


@pytest.mark.parametrize("fate", ["absent", "linked"])
def test_external_files_that_are_absent_or_links(net, tmp_path, fate):
    weights = net("DequantizeLinear", np.ones((9, 9), "i1"), np.ones(9, "f4"))
    scores = net.qdq(net("MatMul", net.input(), weights), SCORES)
    model = net.model(net.qdq(net.concat(net.on(BOXES), scores), BOXES))
    threshold = 0 if fate == "linked" else 60
    onnx.save(model, net.path, save_as_external_data=True, location="w", size_threshold=threshold)
    (tmp_path / "blobs").mkdir()
    (tmp_path / "w").rename(tmp_path / "blobs/w")
    if fate == "linked":
        (tmp_path / "w").symlink_to("blobs/w")
    assert [item.status for item in quant.audit(net.path).nodes[0].inputs] == ["ok", "collapsed"]


def test_external_data_outside_the_folder_is_not_read(net, tmp_path):
    model = net.model(net.qdq(net.head(), BOXES))
    onnx.save(model, net.path, save_as_external_data=True, location="w", size_threshold=0)
    for item in model.graph.initializer:
        item.external_data[0].value = "../w"
    (path := tmp_path / "inner/model.onnx").parent.mkdir()
    path.write_bytes(model.SerializeToString())
    assert quant.audit(path).nodes[0].status == "unknown"
    with pytest.raises(ValueError, match="outside the model's folder"):
        quant.repair(path, tmp_path / "out.onnx")


def test_the_report(net, capsys):
    healthy = [net.concat(net.on(BOXES), net.on(SCORES)) for _ in range(2)]
    unknown = net.concat(net.on(BOXES), net.on(BOXES))
    scores = net("Sigmoid", net.input(), name="red\x1b[31m\n")
    dead = net.qdq(net.concat(net.on(BOXES), scores), BOXES)
    path = str(net.save(*healthy, unknown, dead))
    assert main(["audit", path]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert lines[1].split() == ["Concat11", "concat", "1", "collapsed", "256.0", "1.4"]
    assert lines[2] == r"  -> input 1, 'Sigmoid9:0', comes from Sigmoid red\x1b[31m\n"
    assert lines[4].split()[-3:] == ["unknown", "?", "?"]
    assert lines[5].startswith("2 other joins are ok")
    assert lines[-1] == "FAILED: 1 of 4 joins, and 2 inputs are unknown"
    main(["audit", path, "--all"])
    assert capsys.readouterr().out.count(" concat ") == 4


def test_unknown_inputs_do_not_fail(net, capsys):
    assert main(["audit", str(net.save(net.concat(net.on(BOXES), net.on(BOXES))))]) == 0
    assert capsys.readouterr().out.endswith("ok, but 2 inputs are unknown\n")


def test_pickles(net):
    found = quant.audit(net.save(net.qdq(net.head(), BOXES)))
    assert pickle.loads(pickle.dumps(found)) == found

    def released(kind, **state):
        vars(item := object.__new__(kind)).update(state)
        return item

    inputs = [
        released(Input, shape=(1,), qparams=grid, levels=levels, ok=ok)
        for grid, levels, ok in [(BOXES, 256.0, True), (SCORES, 1.4, False), (None, None, True)]
    ]
    members = {"op": "concat", "axis": 0, "output": found.nodes[0].output, "output_name": "y"}
    node = released(Node, name="head", inputs=tuple(inputs), **members)
    old = pickle.loads(pickle.dumps(released(quant.Audit, nodes=(node,))))
    assert [item.status for item in old.nodes[0].inputs] == ["ok", "collapsed", "unknown"]
    assert "cannot be repaired" not in str(old)
    assert "input 1" in str(old) and old.to_dict()["ok"] is False
