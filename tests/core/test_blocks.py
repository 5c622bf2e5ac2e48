"""Grids with blocks, offsets, and scales of zero or less; and views of them."""

import operator
import pickle
import subprocess
import sys

import draw
import formats
import numpy as np
import pytest
from formats import assert_same_values, real
from reference import assert_same

import quant
from quant import QParams, QTensor

CODES = np.arange(24, dtype=np.int8).reshape(4, 6)


def test_scales_of_the_datas_rank_read_back_as_what_they_are():
    rows = QTensor(CODES, np.float32([[1], [2], [3], [4]]))
    assert rows.qparams == QParams([1, 2, 3, 4], axis=0) and rows.block is None
    assert QTensor(CODES, np.full((1, 1), 2)).qparams == QParams(2)
    assert QTensor(CODES[0, :2], [1, 2]).axis == 0
    assert QTensor(CODES, 2, np.zeros((1, 6)), offset=3).qparams == QParams(
        [2] * 6, 0, "i1", 1, offset=3
    )
    heads = QTensor(CODES.reshape(4, 2, 3), np.ones((4, 2, 1)))
    assert (heads.axis, heads.block, heads.scale.shape) == (None, (1, 1, None), (4, 2, 1))
    single = QTensor(CODES, [[2]], block=(128, 128))
    assert (single.axis, single.block, single.offset.shape) == (None, (128, 128), (1, 1))


def test_grids_are_values(rng):
    grids = [
        QParams(1, 0, "float8_e5m2"),
        QParams(1, offset=2),
        QParams([1, 0, -1], axis=0, offset=[1, 2, 3]),
        QParams([[1, 2]], block=(None, 4)),
        QParams([[1, 2]], block=(None, 3)),
        QParams([[1], [2]], block=(3, 3)),
        QParams([[1, 2]], block=(3, 3)),
    ]
    assert pickle.loads(pickle.dumps(grids)) == grids and len(set(grids)) == len(grids)
    assert repr(grids[1]) == "QParams(scale=1.0, zero_point=0, offset=2.0, dtype='int8')"
    for dtype in formats.CODES:
        tensor = formats.tensor(rng, (3, 5), dtype, (2, 2), offset=True)
        assert_same_values(pickle.loads(pickle.dumps(tensor)), real(tensor))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scale": np.ones((4, 2)), "block": (1, 4), "axis": 0}, "one or the other"),
        (
            {"scale": np.ones((4, 3)), "block": (1, 4)},
            r"\(4, 3\).*\(1, 4\).*\(4, 6\) need \(4, 2\)",
        ),
        ({"scale": np.ones((4, 3))}, r"\(4, 3\).*need \(4, 6\)"),
        ({"scale": np.ones(4), "block": (1, 4)}, "each of the 1 axes"),
        ({"scale": np.ones(4), "block": (1,)}, "need 2 axes"),
        ({"scale": np.ones((4, 2)), "block": (1, 0)}, "positive length"),
        ({"scale": np.ones((4, 2)), "block": (1, None)}, "length of 1"),
        ({"scale": np.ones((4, 1, 1))}, "the data's rank"),
        ({"scale": np.ones((4, 2)), "block": (1, 4), "offset": np.ones(3)}, "broadcast"),
        ({"scale": np.full((4, 1), np.nan)}, "scale is nan"),
        ({"scale": 1, "offset": np.inf}, "offset is inf"),
        ({"scale": -1}, "positive"),
    ],
)
def test_bad_parameters(options, message):
    with pytest.raises(ValueError, match=message):
        QTensor(CODES, **options)


def test_zero_points_must_fit_the_type():
    with pytest.raises(ValueError, match="zero_point is 1; for float8_e4m3fn it must be 0"):
        QParams(1, 1, "float8_e4m3fn")
    with pytest.raises(ValueError, match="from -8 to 7"):
        QParams(1, 8, formats.ml_dtypes.int4)


def test_without_ml_dtypes_the_error_names_the_extra():
    script = "import sys, quant; sys.modules['ml_dtypes'] = None; quant.QParams(1, 0, 'int4')"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "quant-tensor[ml_dtypes]" in done.stderr.splitlines()[-1]


def random_key(rng, shape):
    def item(n):
        start = int(rng.integers(n))
        slices = [np.s_[:], np.s_[start:], np.s_[: start + 1], np.s_[start::2], np.s_[::-1]]
        arrays = [rng.integers(-n, n, 3), rng.integers(n, size=(2, 1))]
        return draw.pick(rng, [start - n, np.s_[:0], *slices, *slices, *arrays])

    key, start = [item(n) for n in shape], int(rng.integers(len(shape)))
    if rng.random() < 0.15:
        return (*[np.s_[1:]] * start, rng.random(shape[start : start + 2]) < 0.5)
    extra = draw.pick(rng, [[], [], [...], [None], [True]])
    key[start : start + (extra == [...]) * int(rng.integers(2))] = extra
    return tuple(key)


def test_views_keep_every_value(rng):
    for _ in range(1500):
        shape = (5, 7, 12)
        block = tuple(draw.pick(rng, [None, None, 1, 1, 2, 3, 4, 16]) for _ in shape)
        tensor = formats.tensor(rng, shape, "int4", block, offset=True, signed=True)
        if rng.random() < 0.3 and set(block) <= {None, 1} and tensor.scale.size > 1:
            tensor = QTensor(tensor.data, tensor.scale, tensor.zero_point, offset=tensor.offset)
        values, key, order = real(tensor), random_key(rng, shape), rng.permutation(3)
        assert_same_values(tensor.transpose(order), values.transpose(order))
        try:
            assert_same_values(tensor[key], values[key])
        except ValueError as error:
            assert values[key].ndim == 0 and "a single value cannot have the scale" in str(error)
        for new in [(5, 84), (35, 12), (5, 7, 3, 4), (1, 5, 7, 12)]:
            try:
                assert_same_values(tensor.reshape(new), values.reshape(new))
            except ValueError as error:
                assert "stay whole" in str(error) and new[0] != 1


def test_splitting_on_boundaries_keeps_the_blocks(rng):
    tensor = formats.tensor(rng, (10, 70), "uint4", (4, 32))
    for sizes, axis in [([4, 6], 0), ([32, 0, 32, 6], 1)]:
        parts = quant.split(tensor, sizes, axis)
        assert {part.block for part in parts} == {(4, 32)}
        assert quant.concat(parts, axis).qparams == tensor.qparams


def test_a_view_of_a_pruned_row_stays_per_axis():
    tensor = QTensor(CODES, [1, 0, -2, 1], 3, axis=0)
    for row in (1, 2):
        assert tensor[row].axis == 0 == quant.split(tensor, [1] * 4)[row].axis
        assert_same_values(tensor[row], real(tensor)[row])
        assert tensor.item(row, 4) == real(tensor)[row, 4]
    tensor[...] = np.inf
    assert tensor.data[:, 0].tolist() == [127, 3, -128, 127]


def test_assigning_into_blocks(rng):
    tensor = formats.tensor(rng, (6, 40), "int4", (2, 16))
    row = formats.tensor(rng, (1, 25), "float8_e4m3fn", (1, 4))
    values = real(tensor)
    values[1:4, 5:30] = real(row)
    tensor[1:4, 5:30] = row
    assert_same(tensor, formats.quantized(values, tensor.qparams))


@pytest.mark.parametrize("offset", [False, True])
@pytest.mark.parametrize("dtype", formats.BYTES)
def test_comparisons_and_extremes(rng, dtype, offset):
    highest = 15 if dtype == "float4_e2m1fn" else 255  # the other types ignore their spare bits
    every_byte = (np.arange(1000) & highest).astype(np.uint8).view(dtype)
    tensor = formats.on(formats.grid(rng, dtype, offset=offset), every_byte)
    values = real(tensor)
    for other in (0, values[3], -0.3, np.inf, np.nan):
        for test in (operator.lt, operator.ge, operator.eq, operator.ne):
            assert_same(test(tensor, other), test(values, other))
    assert tensor[:99].max() == values[:99].max() and tensor[:99].argmin() == values[:99].argmin()
