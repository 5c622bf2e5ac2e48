"""Joins that would leave an input too few levels."""

import pickle

import draw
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
    assert 'qparams="shared"' in message
    assert quant.concat(heads, qparams="shared").qparams == quant.shared_qparams(heads)
    assert "int16" not in refusal(quant.concat, [BOXES, QTensor(SCORES.data, 1e-9)])
    assert "int16" in refusal(quant.concat, heads, rounding="tflite-reference")
    assert "int16" not in refusal(quant.concat, heads, rounding="xnnpack")


def test_the_threshold_is_eight_levels():
    wide = QTensor(np.int8([1]), 255)
    assert quant.concat([wide, QTensor(np.int8([1]), 7)]).scale == 255
    assert "input 1" in refusal(quant.concat, [wide, QTensor(np.int8([1]), 6.99)])


def test_values_that_do_not_change_do_not_collapse_except_in_a_plan():
    blank = QTensor(np.full((1, 3), -128, np.int8), SCORES.scale, -128)
    assert quant.validate([BOXES, blank], quant.concat([BOXES, blank])).ok
    assert "input 1" in refusal(quant.plan_concat, [BOXES, blank])


def test_a_few_floats_show_no_range():
    assert quant.concat([BOXES[0], np.full(63, 0.01)], dtype="int8").qparams == BOXES.qparams
    assert "input 1" in refusal(quant.concat, [BOXES[0], np.full(64, 0.01)], dtype="int8")


def test_a_given_grid_is_obeyed():
    assert quant.concat([BOXES, SCORES], qparams=QParams(2.5, -128)).data[1].tolist() == [-128] * 3


def test_the_worst_channel_decides():
    codes = np.ones((2, 2), np.int8)
    tensors = [QTensor(codes, [1, 1], axis=1), QTensor(codes, [1, 0.001], axis=1)]
    message = refusal(quant.concat, tensors)
    assert "input 1" in message and "keep" in message
    assert 'qparams="shared"' in refusal(quant.stack, tensors)
    assert quant.stack(tensors, qparams="shared").axis == 2


WIDE = QTensor(np.int8([[-128], [127]]), 20 / 255, -128)


def statuses(tensors, **options):
    result = quant.concat(tensors, qparams="shared", **options)
    return [row.status for row in quant.validate(tensors, result).inputs]


@pytest.mark.parametrize("axis", [None, 0])
@pytest.mark.parametrize("size", [10, 1000, 3_000_000])
def test_codes_in_a_corner_of_their_range(rng, size, axis):
    codes = draw.scattered(rng, np.resize(np.arange(-128, -118, dtype=np.int8), (1, size)))
    wide = QTensor(np.resize(WIDE.data, (1, size)), WIDE.scale, -128)
    tensors = [wide, QTensor(codes, 1 / 256, -128, axis=axis)]
    assert "all its values to zero" in refusal(quant.concat, tensors, axis=1)
    report = quant.validate(tensors, quant.concat(tensors, 1, qparams="shared"), 1)
    assert [row.status for row in report.inputs] == ["exact", "collapsed"]
    assert quant.plan_concat(tensors, 1).output.shape == (1, 2 * size)  # it reads no values
    codes[0, -1] = 0  # one survivor
    assert quant.validate(tensors, quant.concat(tensors, 1), 1).ok


def test_seven_values_may_all_become_zero():
    def corner(count):
        return [WIDE, QTensor(np.arange(-128, -128 + count, dtype=np.int8)[:, None], 1 / 256, -128)]

    assert quant.concat(corner(7)).scale == WIDE.scale and statuses(corner(7))[1] == "rounded"
    assert "input 1" in refusal(quant.concat, corner(8)) and statuses(corner(8))[1] == "collapsed"


@pytest.mark.parametrize("dtype", draw.FLOATS)
def test_a_short_float_input_that_becomes_zero(dtype):
    heads = [np.linspace(0, 640, 99), np.linspace(0.3, 0.99, 63).astype(dtype)]
    assert "input 1" in refusal(quant.concat, heads, dtype="int8")
    assert statuses(heads) == ["rounded", "collapsed"]
    heads[1] = heads[1] * np.array(0.004, dtype)
    assert "int16" not in refusal(quant.concat, heads, dtype="int8")


def test_the_error_has_the_facts_and_pickles():
    with pytest.raises(PrecisionLossError) as caught:
        quant.concat([BOXES, SCORES])
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert (error.input, error.levels) == (1, 255 / 256 / 2.5 + 1)
        assert type(error) is PrecisionLossError and str(error) == str(caught.value)
    nearly = [QTensor(np.int8([1]), 255), QTensor(np.int8([1]), 6.9999)]
    assert "7.99 levels" in refusal(quant.concat, nearly)


@pytest.mark.parametrize("op", ["concat", "stack"])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_shared_is_right_on_every_axis(rng, op, axis):
    tensors = [draw.tensor(rng, (3, 3), "int8", 0) for _ in range(3)]
    for join in (getattr(quant, op), getattr(quant, f"plan_{op}")):
        result = join(tensors, axis, qparams="shared")
        result = result(tensors) if callable(result) else result
        assert result.qparams == getattr(quant, op)(tensors, axis).qparams
        assert quant.validate(tensors, result, axis, tolerance=0.5).ok


def test_shared_always_gives_codes():
    floats = np.float32([[0, 1, 2]])
    assert quant.concat([floats], qparams="shared").qparams == quant.choose_qparams(0, 2)
    assert quant.concat([BOXES, floats], qparams="shared").qparams == BOXES.qparams
    assert quant.stack([floats], qparams="shared", dtype="uint16").dtype == np.uint16
    with pytest.raises(ValueError, match="holds no codes"):
        quant.concat([BOXES], qparams="shared", dtype="float32")


@pytest.mark.parametrize("observed", [False, True])
def test_a_stack_never_takes_the_inputs_channels_for_its_own_axis(rng, observed):
    tensors = [quant.quantize(rng.uniform(0, [[1], [10], [100]], (3, 100)), axis=0) for _ in "abc"]
    grid = quant.shared_qparams(tensors, observed=observed)
    for same in [grid] if observed else [grid, pickle.loads(pickle.dumps(grid))]:
        for join in (quant.stack, quant.plan_stack):
            with pytest.raises(ValueError, match='on axis 1; pass qparams="shared"'):
                join(tensors, qparams=same)
    assert quant.validate(tensors, quant.stack(tensors, 1, qparams=grid), 1).ok
