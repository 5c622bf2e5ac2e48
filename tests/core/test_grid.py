"""QParams, and the choice of grids."""

import itertools
import pickle

import draw
import numpy as np
import pytest

import quant
from quant import QParams, QTensor

TINY = float(np.finfo(np.float32).tiny)


def test_qparams_are_values():
    a = QParams(0.1, np.int64(3), "uint8")
    assert (a.scale, a.zero_point, a.dtype, a.axis) == (float(np.float32(0.1)), 3, np.uint8, None)
    assert (type(a.scale), type(a.zero_point)) == (float, int)
    assert len({a, QParams(np.float32(0.1), 3.0, np.uint8), pickle.loads(pickle.dumps(a))}) == 1
    assert a not in (QParams(0.1, 3), QParams(0.1, 4, "uint8"), QParams([0.1], 3, "uint8", 0), 0.1)
    assert repr(a) == "QParams(scale=0.1, zero_point=3, dtype='uint8')"
    with pytest.raises(AttributeError):
        a.scale = 1


def test_per_axis_qparams_own_read_only_vectors():
    scales = np.float32([0.5, 2])
    a = QParams(scales, 1, axis=1)
    scales[0] = 9
    assert (a.scale.tolist(), a.zero_point.tolist()) == ([0.5, 2], [1, 1])
    assert QParams(3, [1, 2], axis=0).scale.tolist() == [3, 3]
    assert len({a, pickle.loads(pickle.dumps(a)), QParams([0.5, 2], [1, 1], axis=1)}) == 1
    assert QParams([1, 2], -0.0, axis=0) == QParams([1, 2], 0, axis=0) != QParams([1, 2], axis=1)
    for vector in (a.scale, a.zero_point):
        with pytest.raises(ValueError, match="read-only"):
            vector[0] = 1


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        *[((s,), ValueError, "finite and positive") for s in (0, -1, np.nan, np.inf, 1e-60, 1e60)],
        (([1, np.inf], 0, "int8", 0), ValueError, "finite"),
        ((1, 300, "uint8"), ValueError, "from 0 to 255"),
        ((1, [0, 128], "int8", 0), ValueError, "from -128 to 127"),
        ((1, 0.5), ValueError, "whole number"),
        ((1, np.nan), ValueError, "whole number"),
        (([1, 2],), ValueError, "an axis"),
        (([1, 2], [0, 0, 0], "int8", 0), ValueError, "one length"),
        (("1",), TypeError, "real number"),
        ((None,), TypeError, "real number"),
        ((1, 0, "float32"), TypeError, "not float32"),
    ],
)
def test_bad_qparams(arguments, error, message):
    with pytest.raises(error, match=message):
        QParams(*arguments)


def test_choose_qparams():
    assert quant.choose_qparams(-1, 1) == QParams(2 / 255, 0)
    assert quant.choose_qparams(2, 5.1, "uint8") == QParams(0.02, 0, "uint8")
    assert quant.choose_qparams(-5.1, -2) == QParams(0.02, 127)
    assert quant.choose_qparams(-1, 3, "uint16") == QParams(4 / 65535, 16384, "uint16")
    assert quant.choose_qparams(-1, 3, "uint8", symmetric=True) == QParams(6 / 255, 128, "uint8")
    assert quant.choose_qparams(0, 0) == QParams(TINY)
    for bounds in [(1, 0), (np.nan, 1), (0, np.inf), (0, 1e60)]:
        with pytest.raises(ValueError, match="range"):
            quant.choose_qparams(*bounds)


def test_the_shared_grid_ignores_order_and_moves_values_half_a_step(rng):
    for _ in range(100):
        tensors = [draw.tensor(rng, (99,), draw.pick(rng, draw.CODES + draw.FLOATS)) for _ in "abc"]
        (grid,) = {quant.shared_qparams(order) for order in itertools.permutations(tensors)}
        report = quant.validate(tensors, quant.concat(tensors, qparams=grid), tolerance=0.5)
        assert report.first_wrong is None and max(row.max_steps for row in report.inputs) < 0.52


def test_a_covering_input_keeps_its_grid():
    wide, narrow = QTensor(np.int8([1]), 0.3, 5), QTensor(np.int8([1]), 0.1, -7)
    assert quant.shared_qparams([narrow, wide]) == wide.qparams
    apart = [QTensor(np.int8([1]), 1, -128), QTensor(np.int8([1]), 1, 127)]
    assert quant.shared_qparams(apart) == QParams(2, 0)
    assert quant.shared_qparams(apart, "int16") == quant.choose_qparams(-255, 255, "int16")


@pytest.mark.parametrize(
    ("dtypes", "expected"),
    [("u1 u1", "u1"), ("u1 i1", "i1"), ("u1 u2", "i2"), ("u2 u2", "u2"), ("i1 u2 i1", "i2")],
)
def test_mixed_code_types(dtypes, expected):
    tensors = [QTensor(np.ones(1, dtype), 1 + i) for i, dtype in enumerate(dtypes.split())]
    assert quant.shared_qparams(tensors).dtype == expected


def test_observed_covers_the_values_present():
    tensors = [QTensor(np.int8([-10, 4]), 0.5), QTensor(np.int8([3, 20]), 1, 2)]
    assert quant.shared_qparams(tensors, observed=True) == quant.choose_qparams(-5, 18)


@pytest.mark.parametrize("rounding", quant.ROUNDINGS)
def test_a_blank_input_never_widens_or_collapses_and_always_converts(rounding):
    real = QTensor(np.uint8([9]), 0.1, 3)
    for dtype in ("uint8", "int8"):
        blank = quant.quantize(np.zeros(300), dtype=dtype)
        result = quant.concat([blank, real], dtype="uint8", rounding=rounding)
        assert result.qparams == real.qparams and result.data.tolist() == [3] * 300 + [9]
        assert quant.validate([blank, real], result).ok


def test_quantize_chooses_a_grid(rng):
    x = rng.standard_normal((5, 40)).astype(np.float32)
    assert quant.quantize(x, dtype="uint8").qparams == quant.choose_qparams(x.min(), x.max(), "u1")
    x[2] = 0
    rows = quant.quantize(x, axis=-2, symmetric=True)
    assert rows.axis == 0 and quant.validate([x], rows).ok
    for row, values in zip(rows, x, strict=True):
        assert row.qparams == quant.choose_qparams(values.min(), values.max(), symmetric=True)
    assert quant.quantize(np.float32(2.55), dtype="uint8").data == 255
    assert quant.quantize(np.zeros((0, 3)), axis=1).shape == (0, 3)
    with pytest.raises(ValueError, match="infinity"):
        quant.quantize([1, np.inf])


@pytest.mark.parametrize("axis", [None, 0])
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_zero_points_of_zero_stay_zero_in_int16(dtype, axis):
    codes = np.arange(256).astype(dtype).reshape(2, 128)
    tensors = [QTensor(codes, scale, axis=axis) for scale in (0.3, 0.001)]
    result = quant.concat(tensors, 1, dtype="int16")
    assert not np.any(result.zero_point) and quant.validate(tensors, result, 1).ok
    assert not np.any(quant.shared_qparams(tensors, "int16", observed=True).zero_point)


def test_a_refused_zero_point_is_shown_as_given():
    for zero_point in (127.99999, 1234567):
        with pytest.raises(ValueError, match=f"zero_point is {zero_point};"):
            QParams(1, zero_point, "uint8")


def test_options_that_contradict_a_given_grid():
    x, grid = np.ones((2, 2), np.float32), QParams(0.5, 3)
    for options in ({"dtype": "uint8"}, {"axis": 0}, {"symmetric": True}):
        for given in ({"qparams": grid}, {"out": QTensor(np.int8(x), 0.5, 3)}):
            with pytest.raises(ValueError, match="but the grid is"):
                quant.quantize(x, **given, **options)
    agreeing = quant.quantize(x, QParams([1, 1], axis=-1), dtype="int8", axis=1, symmetric=True)
    assert agreeing.data.all()
