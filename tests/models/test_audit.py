"""audit, on models built here and on public ones."""

import json

import model_builders
import numpy as np
import pytest

import quant
from quant import QParams, QTensor
from quant.cli import main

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
    for path in paths:
        found = quant.audit(path)
        expected = {
            node["node"]: [(tuple(i["shape"]), i["scale"], i["zero_point"]) for i in node["inputs"]]
            for node in known
            if node["model"] == path.name and node["output"]["scale"]
        }
        assert found.ok and expected == {
            node.name: [(i.shape, i.qparams.scale, i.qparams.zero_point) for i in node.inputs]
            for node in found.nodes
        }
