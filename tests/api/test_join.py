"""What concat and stack return, and what they refuse."""

import array
import sys

import draw
import numpy as np
import pytest
import reference
from reference import assert_same

import quant
from quant import QParams, QTensor

CODES = QTensor(np.arange(6, dtype=np.int8).reshape(2, 3), 0.5)
FLOATS = np.ones((2, 3), np.float32)


def test_scales_are_not_dropped():
    a, b = QTensor(np.uint8([100]), 0.1), QTensor(np.uint8([100]), 1)
    assert quant.concat([a, b]).dequantize().tolist() == [10, 100]
    assert quant.concat([b, a]).dequantize().tolist() == [100, 10]
    assert quant.concat([a, b]).qparams == quant.concat([b, a]).qparams


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_one_grid_in_two_code_types_is_exact(dtype):
    tensors = [QTensor(np.uint8([0, 128, 255]), 0.1, 128), QTensor(np.int8([-128, 0, 127]), 0.1)]
    expected = reference.join("concat", tensors, 0, dtype="float32")
    assert_same(quant.concat(tensors, dtype=dtype).dequantize(), expected)


@pytest.mark.parametrize("op", ["concat", "stack"])
@pytest.mark.parametrize(
    "dtypes",
    ["i1 i1", "u1 i1", "f2 f4", "f2 u1", "f8 f2", "i8 i8", "? ?", "c16 c16", "i4 f4", ">i4 >i4"],
)
def test_plain_arrays_join_as_in_numpy(rng, op, dtypes):
    arrays = [rng.integers(0, 99, (300, 2, 3)).astype(dtype) for dtype in dtypes.split()]
    for axis in (0, 1, -1):
        assert_same(getattr(quant, op)(arrays, axis), getattr(np, op)(arrays, axis))


def test_numpy_conveniences():
    assert_same(quant.concat([FLOATS, FLOATS.T], None), np.ones(12, np.float32))
    assert_same(quant.concat(iter([[1, 2], (3,)])), np.array([1, 2, 3]))
    assert_same(quant.stack([np.float32(1), np.float32(2)]), np.float32([1, 2]))
    assert_same(quant.concat(CODES), np.arange(6, dtype=np.int8))
    assert_same(quant.stack([np.ones((1,) * 63, "i1")] * 2, -1), np.ones((1,) * 63 + (2,), "i1"))


def test_result_types():
    assert quant.concat([CODES, CODES]).qparams == CODES.qparams
    for floats, expected in [("f2", "f4"), ("f4", "f4"), ("f8", "f8")]:
        result = quant.concat([CODES, FLOATS.astype(floats)])
        assert_same(result, np.vstack([CODES.data / 2, FLOATS]).astype(expected))
    assert quant.concat([FLOATS], dtype="uint8").qparams == QParams(1 / 255, 0, "uint8")
    assert_same(quant.concat([CODES.data], dtype="int16"), CODES.data.astype(np.int16))


def test_one_input_is_copied():
    result = quant.concat([CODES])
    assert_same(result, CODES.data)
    assert not np.shares_memory(result.data, CODES.data)


@pytest.mark.parametrize("count", [19, 300, 100_000])
def test_many_inputs(count):
    tensors = [QTensor(np.int8([[100]]), 1 + i / count) for i in range(count)]
    result = quant.concat(tensors, 1)
    expected = np.rint(100 * np.float32([[t.scale for t in tensors]]) / np.float32(result.scale))
    assert_same(result, expected.astype(np.int8))


def test_empty_inputs():
    empty = QTensor(np.zeros((0, 3), np.int16), 1000)
    assert quant.concat([CODES, empty, CODES[:1]]).qparams == CODES.qparams
    assert quant.concat([empty, CODES[:0]]).shape == (0, 3)
    assert quant.stack([empty, empty], 2).shape == (0, 3, 2)


def test_data_however_it_is_held(tmp_path):
    values = np.uint8([1, 2, 3, 250])

    class OnlyDLPack:
        def __dlpack__(self, **options):
            return values.__dlpack__(**options)

    values.tofile(tmp_path / "codes")
    for data in [
        np.frombuffer(values.tobytes(), np.uint8),
        np.memmap(tmp_path / "codes", np.uint8, "r"),
        values.tobytes(),
        array.array("B", values),
        OnlyDLPack(),
        values[::-1].copy()[::-1],
    ]:
        assert_same(quant.concat([QTensor(data, 1)], dtype="float32"), values.astype(np.float32))
    wide = np.broadcast_to(values, (500, 4))
    assert_same(quant.concat([wide, wide], 1), np.hstack([wide, wide]))


def test_subnormal_float16_with_other_types():
    halves = np.float16([6e-8, -3e-6, 1])
    result = quant.concat([halves, np.float32([1e-40]), CODES[1]])
    assert_same(result, np.float32([*halves, 1e-40, 1.5, 2, 2.5]))


def test_the_common_memory_order_is_kept(rng):
    last = [draw.array(rng, (2, 5, 6, c), "int8").transpose(0, 3, 1, 2) for c in (3, 1, 4)]
    for result in (quant.concat(last, 1), quant.plan_concat(last, 1).empty()):
        assert result.transpose(0, 2, 3, 1).flags.c_contiguous
    assert quant.stack([last[0]] * 2).transpose(0, 1, 3, 4, 2).flags.c_contiguous
    assert quant.concat([last[0], last[2].copy()], 1).flags.c_contiguous


def test_out_is_filled_and_returned():
    out = QTensor(np.zeros((4, 3), np.uint8), 0.25, 10)
    assert quant.concat([CODES, FLOATS], out=out) is out
    assert out.data.ravel().tolist() == [10, 12, 14, 16, 18, 20] + [14] * 6
    storage = np.zeros((2, 3), np.int8)
    assert quant.concat([CODES], out=storage).data is storage
    halves = np.zeros((2, 3), np.float16)
    assert quant.dequantize(CODES, out=halves) is halves and halves[1, 2] == 2.5
    assert quant.quantize(FLOATS, out=out[:2]).data.tolist() == [[14] * 3] * 2


@pytest.mark.parametrize("size", [5, 30_000])
@pytest.mark.parametrize("scale", [1, 0.7])
def test_out_may_overlap_the_inputs(rng, size, scale):
    for view in [lambda x: x, lambda x: x[::-1], lambda x: np.roll(x, 1), lambda x: x[:, ::-1]]:
        for axis, shift in [(0, 0), (1, 0), (0, 1)]:
            storage = draw.array(rng, (size + 1, 4), "int8")
            out = QTensor(storage[:size], 1)
            parts = np.array_split(view(storage[shift : size + shift]), 2, axis)
            tensors = [QTensor(part, scale) for part in parts]
            expected = reference.join("concat", tensors, axis, out.qparams)
            assert_same(quant.concat(tensors, axis, out=out), expected)


@pytest.mark.parametrize(
    ("tensors", "options", "error", "message"),
    [
        ([], {}, ValueError, "no inputs"),
        ([FLOATS, np.ones((2, 50))], {}, ValueError, r"input 1 has shape \(2, 50\).*\(2, 3\)"),
        ([FLOATS, FLOATS[0]], {}, ValueError, "input 1 has shape"),
        ([np.float32(1)], {}, ValueError, "no axes"),
        ([FLOATS], {"axis": 2}, np.exceptions.AxisError, "axis 2"),
        ([FLOATS], {"axis": "C"}, np.exceptions.AxisError, "no layout"),
        ([FLOATS], {"axis": 1.0}, TypeError, "integer"),
        ([CODES, CODES.data], {}, TypeError, "input 1 is plain int8"),
        ([CODES.data], {"qparams": QParams(1)}, TypeError, "input 0 is plain int8"),
        ([CODES.data], {"out": CODES}, TypeError, "input 0 is plain int8"),
        ([np.int16([1])], {"dtype": "int8"}, TypeError, "input 0 is plain int16"),
        ([CODES], {"dtype": "int32"}, TypeError, "int32"),
        ([FLOATS], {"dtype": "int32"}, TypeError, "int32"),
        ([FLOATS, None], {}, TypeError, "input 1 has dtype object"),
        ([np.ma.masked_equal([1, 2], 1)], {}, TypeError, "mask"),
        ([quant.TensorSpec((1,), "int8")], {}, TypeError, "no data"),
        ([CODES], {"qparams": "kep"}, ValueError, "keep"),
        ([CODES], {"qparams": (1, 0)}, TypeError, "QParams"),
        ([CODES], {"qparams": QParams(1), "dtype": "uint8"}, ValueError, "uint8"),
        ([CODES], {"qparams": QParams([1, 2], axis=1)}, ValueError, "2 scales"),
        ([CODES], {"rounding": "nearest"}, ValueError, "onnx, armnn"),
        ([FLOATS], {"out": FLOATS[:1]}, ValueError, r"out has shape \(1, 3\)"),
        ([FLOATS], {"out": FLOATS, "dtype": "float16"}, ValueError, "out is float32"),
        ([CODES], {"out": CODES, "qparams": QParams(1)}, ValueError, "out is on"),
        ([FLOATS], {"out": FLOATS, "qparams": QParams(1)}, ValueError, "float32"),
        ([FLOATS], {"out": np.broadcast_to(FLOATS, (2, 3))}, ValueError, "read-only"),
        ([FLOATS], {"out": FLOATS.tolist()}, TypeError, "out is list"),
    ],
)
def test_bad_calls(tensors, options, error, message):
    with pytest.raises(error, match=message):
        quant.concat(tensors, **options)
    assert (FLOATS == 1).all() and CODES.data.ravel().tolist() == list(range(6))


def test_bad_conversions():
    for call in [
        lambda: quant.quantize(CODES),
        lambda: quant.quantize(CODES.data),
        lambda: quant.dequantize(FLOATS),
        lambda: quant.dequantize(CODES, "int8"),
        lambda: quant.requantize(FLOATS, QParams(1)),
        lambda: quant.requantize(CODES, None),
    ]:
        with pytest.raises(TypeError):
            call()


@pytest.mark.parametrize("size", [100, 2 << 10, 2 << 20])
@pytest.mark.parametrize("hold", [lambda result: result[5:9], lambda result: result.data[5:9]])
def test_a_result_is_not_reused_while_a_view_lives(size, hold):
    views = [hold(quant.concat([np.full(size, value, np.int8)])) for value in range(9)]
    assert all(quant.concat([np.full(size, -1, np.int8)])[5] == -1 for _ in range(9))
    assert [view.tolist() for view in views] == [[value] * 4 for value in range(9)]


@pytest.mark.parametrize("size", [2 << 10, 2 << 20])
def test_a_result_can_be_locked_and_unlocked_whatever_became_of_the_last(size):
    for _ in range(9):
        result = quant.concat([np.ones(size, np.int8)])
        result.flags.writeable = False
        result.flags.writeable = True
        result[0] = 3
        assert result[:2].tolist() == [3, 1]
        if isinstance(result.base, np.ndarray):
            result.base.flags.writeable = False


def test_a_view_of_a_locked_large_result_can_be_unlocked():
    view = quant.concat([np.ones(2 << 20, np.int8)])[5:9]
    view.flags.writeable = view.base.flags.writeable = False
    view.flags.writeable = True
    assert view.tolist() == [1] * 4


def test_calls_keep_no_references():
    tensors, out = [CODES, CODES[::-1]], np.empty((4, 3), np.float32)
    watched = [CODES, CODES.data, CODES.qparams, out, out.dtype]
    before = [sys.getrefcount(item) for item in watched]
    for _ in range(100):
        quant.concat(tensors, out=out)
        quant.plan_concat(tensors, dtype="float32")(tensors)
    assert [sys.getrefcount(item) for item in watched] == before


@pytest.mark.usefixtures("isa", "three_threads")
@pytest.mark.parametrize("size", [1, 70, 200_000])
def test_a_cast_that_overflows_warns_as_numpys_does(size):
    x = np.full(size, 65519, np.float32)
    x[::3] = np.inf
    with np.errstate(over="raise"):
        assert_same(quant.concat([x], dtype="float16"), x.astype(np.float16))
        assert not QTensor(np.full(size, 9, np.int8), 1e37, 9).dequantize().any()
    x[-1] = -1e6
    codes = np.full((1, size), -100, np.int8)
    for tensor, dtype in [
        (x, "float16"),
        (QTensor(codes, [1e3], axis=0), "float16"),
        (QTensor(codes, 1e37), "float32"),
        (QTensor(codes, 1e37), "float64"),
    ]:
        with pytest.warns(RuntimeWarning, match="overflow encountered in cast"):
            assert quant.concat([tensor], dtype=dtype).flat[-1] == -np.inf
        with np.errstate(over="raise"), pytest.raises(FloatingPointError):
            quant.concat([tensor], dtype=dtype)


def test_nan_does_not_cost_an_input_that_lies_in_out():
    out = QTensor(np.arange(8, dtype=np.int8), 1)
    with pytest.raises(ValueError, match="input 1 holds NaN"):
        quant.concat([QTensor(out.data[:4], 0.5), np.float32([1, 2, 3, np.nan])], out=out)
    assert out.data.tolist() == list(range(8))


def test_a_tensor_that_requires_grad():
    torch = pytest.importorskip("torch")
    weight = torch.nn.Parameter(torch.tensor([0.0, 2.55]))
    codes = quant.quantize(weight, dtype="uint8")
    assert codes.data.tolist() == [0, 255] and quant.validate([weight], codes).ok
    codes[...] = weight.flip(0)
    assert codes.data.tolist() == [255, 0]
