"""The audit and the repair of real quantizers' models, against the truth from running them."""

from functools import partial

import heads
import numpy as np
import pytest
from runtimes import check, run

import quant

EXPORTERS = {
    "qdq": partial(heads.export_with_onnxruntime, form="QDQ"),
    "qoperator": partial(heads.export_with_onnxruntime, form="QOperator"),
    "ai-edge-quantizer": heads.export_with_ai_edge_quantizer,
}


def scores_of(path):
    return np.array([run(path, sample)[0][:, -heads.SCORES :] for sample in heads.samples()])


def is_dead(path):
    return len(np.unique(scores_of(path))) < 8


@pytest.mark.parametrize("size", [640, 1])
@pytest.mark.parametrize("head", heads.HEADS, ids=lambda head: head.__name__)
@pytest.mark.parametrize("exporter", EXPORTERS)
def test_the_audit_agrees_with_running_the_model(exporter, head, size, tmp_path):
    original, path = EXPORTERS[exporter](head, size, tmp_path)
    dead = is_dead(path)
    assert dead == (size == 640 and head is not heads.logits)
    assert quant.audit(path).ok == (not dead)
    sampled = quant.audit(path, heads.samples())
    assert {node.status for node in sampled.nodes} - {"ok"} == ({"collapsed"} if dead else set())

    out = path.with_stem("repaired")
    assert quant.repair(path, out).ok
    if dead:
        check(out)
        assert np.abs(scores_of(out) - scores_of(original)).max() < 0.04
        before, after = (run(model, heads.samples()[0])[0][:, :4] for model in (path, out))
        assert np.abs(after - before).max() < 640 / 255
    else:
        assert out.read_bytes() == path.read_bytes()


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_the_remedy_gives_the_name_that_the_quantizer_takes(form, tmp_path):
    _, path = heads.export_with_onnxruntime(heads.sigmoid, 640, tmp_path, form)
    assert "nodes_to_exclude=['Concat5']" in str(quant.audit(path))
    heads.export_with_onnxruntime(heads.sigmoid, 640, tmp_path, form, nodes_to_exclude=["Concat5"])
    assert not is_dead(path) and quant.audit(path).ok


def test_sixteen_bits_have_room_for_both(tmp_path):
    _, path = heads.export_with_ai_edge_quantizer(heads.sigmoid, 640, tmp_path, "static_wi8_ai16")
    assert not is_dead(path) and quant.audit(path).nodes[0].status == "ok"


def test_a_relu_that_the_quantizer_folded_into_the_grid_survives_a_repair(tmp_path):
    def head(net, size):
        return net.op("Relu", heads.linear_boxes(net, size))

    original, path = heads.export_with_onnxruntime(head, 640, tmp_path, "QDQ")
    assert b"Relu" in original.read_bytes() and is_dead(path)
    quant.repair(path, out := tmp_path / "repaired.onnx")
    assert run(out, heads.samples()[0])[0].min() == 0 and not is_dead(out)
