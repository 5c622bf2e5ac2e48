"""Joins that would leave an input too few levels."""

import numpy as np
import pytest

import quant
from quant import PrecisionLossError, QParams, QTensor

BOXES = QTensor(np.int8([[-128, 0, 127]]), 2.5, -128)
SCORES = QTensor(np.int8([[-128, -3, 127]]), 1 / 256, -128)


def refusal(join, tensors, **options):
    with pytest.raises(PrecisionLossError) as caught:
        join(tensors, **options)
    return str(caught.value)


def test_float_scores_beside_boxes(rng):
    heads = [rng.uniform(0, 640, (1, 4, 100)), rng.uniform(0, 1, (1, 80, 100))]
    message = refusal(quant.concat, heads, axis=1, dtype="int8")
    assert "input 1" in message and "keep" not in message
    accepted = quant.concat(heads, 1, qparams=quant.shared_qparams(heads))
    report = quant.validate(heads, accepted, 1)
    assert [row.status for row in report.inputs] == ["rounded", "collapsed"]
    assert report.inputs[1].zeroed == 8000


def test_every_named_way_out_works():
    heads = [BOXES, SCORES]
    message = refusal(quant.concat, heads)
    for text, options in [
        ('qparams="keep"', {"qparams": "keep"}),
        ('dtype="int16"', {"dtype": "int16"}),
        ('dtype="float32"', {"dtype": "float32"}),
    ]:
        assert text in message and quant.validate(heads, quant.concat(heads, **options)).ok
    assert "shared_qparams(tensors)" in message
    assert "int16" not in refusal(quant.concat, [BOXES, QTensor(SCORES.data, 1e-9)])
    assert "int16" not in refusal(quant.concat, heads, rounding="tflite-reference")


def test_the_threshold_is_eight_levels():
    wide = QTensor(np.int8([1]), 255)
    assert quant.concat([wide, QTensor(np.int8([1]), 7)]).scale == 255
    assert "input 1" in refusal(quant.concat, [wide, QTensor(np.int8([1]), 6.99)])


def test_values_that_do_not_change_do_not_collapse_except_in_a_plan():
    blank = QTensor(np.full((1, 3), -128, np.int8), SCORES.scale, -128)
    assert quant.validate([BOXES, blank], quant.concat([BOXES, blank])).ok
    assert "input 1" in refusal(quant.plan_concat, [BOXES, blank])


def test_a_few_floats_never_collapse():
    assert quant.concat([BOXES[0], np.full(63, 0.01)], dtype="int8").qparams == BOXES.qparams
    assert "input 1" in refusal(quant.concat, [BOXES[0], np.full(64, 0.01)], dtype="int8")


def test_a_given_grid_is_obeyed():
    assert quant.concat([BOXES, SCORES], qparams=QParams(2.5, -128)).data[1].tolist() == [-128] * 3


def test_the_worst_channel_decides():
    codes = np.ones((2, 2), np.int8)
    tensors = [QTensor(codes, [1, 1], axis=1), QTensor(codes, [1, 0.001], axis=1)]
    message = refusal(quant.concat, tensors)
    assert "input 1" in message and "keep" not in message
    assert "axis=2" in refusal(quant.stack, tensors)
