"""Joins of per-axis tensors, and lossless joins."""

import draw
import numpy as np
import pytest
import reference
from reference import assert_same

import quant
from quant import QTensor


@pytest.fixture
def weights(rng):
    return [draw.tensor(rng, (8, 4), "int8", 1) for _ in range(3)]


def test_along_the_channels_codes_are_untouched(weights):
    result = quant.concat(weights, 1)
    assert_same(result, np.hstack([w.data for w in weights]))
    assert_same(result.scale, np.hstack([w.scale for w in weights]))
    assert result.qparams == quant.concat(weights, 1, qparams="keep").qparams


@pytest.mark.parametrize(("op", "axis", "channel_axis"), [("concat", 0, 1), ("stack", 0, 2)])
def test_across_the_channels_each_gets_a_shared_grid(rng, weights, op, axis, channel_axis):
    tensors = [*weights, draw.tensor(rng, (8, 4), "int8"), draw.tensor(rng, (8, 4), "float32")]
    result = getattr(quant, op)(tensors, axis, dtype="int8")
    assert result.axis == channel_axis
    assert_same(result, reference.join(op, tensors, axis, result.qparams))
    assert_same(quant.shared_qparams(tensors).scale, result.scale)
    for column in range(4):
        assert result[..., column].qparams == quant.shared_qparams([t[:, column] for t in tensors])


def test_channels_on_different_axes_share_one_grid(rng):
    tensors = [draw.tensor(rng, (3, 4), "int8", axis) for axis in (0, 1)]
    result = quant.concat(tensors)
    assert result.axis is None and quant.validate(tensors, result, tolerance=0.5).ok


@pytest.mark.parametrize("rounding", quant.ROUNDINGS)
def test_keep_loses_nothing(rng, rounding):
    for _ in range(30):
        op, axis = draw.pick(rng, ["concat", "stack"]), int(rng.integers(2))
        own_axes = [None, axis] if op == "concat" else [None]
        tensors = [
            draw.tensor(rng, (20, 30), draw.pick(rng, draw.CODES), draw.pick(rng, own_axes))
            for _ in range(3)
        ]
        result = getattr(quant, op)(tensors, axis, qparams="keep", rounding=rounding)
        assert result.axis == axis
        assert_same(result.dequantize(), reference.join(op, tensors, axis, dtype="float32"))


def test_keep_at_scales_that_overflow():
    tensors = [QTensor(np.uint8([0, 200]), 3e38, 1), QTensor(np.int8([-5, 5]), 1e-44)]
    assert quant.concat(tensors, qparams="keep").data.tolist() == [-128, 72, -5, 5]


def test_keep_refuses_what_it_would_change(weights):
    for tensors, options, message in [
        ([weights[0], np.ones((8, 1))], {"axis": 1}, "input 1 is a float array"),
        ([QTensor(np.int16([1]), 1)], {"dtype": "int8"}, "too wide"),
        (weights, {"axis": 1, "dtype": "float32"}, "holds no codes"),
    ]:
        with pytest.raises(ValueError, match=message):
            quant.concat(tensors, qparams="keep", **options)
