"""validate and its report."""

import json

import draw
import numpy as np
import pytest
import reference

import quant
from quant import QParams, QTensor


def statuses(*arguments, **options):
    return [row.status for row in quant.validate(*arguments, **options).inputs]


def exact_values(tensor):
    if not isinstance(tensor, QTensor):
        return tensor.astype(float)
    scale, zero = reference.broadcast(tensor.qparams, tensor.ndim)
    return (tensor.data.astype(float) - zero) * scale


@pytest.mark.usefixtures("isa", "three_threads")
@pytest.mark.parametrize("dtype", draw.CODES + draw.FLOATS)
def test_figures_agree_with_numpy(rng, dtype):
    for shape, axis in [((7, 9), None), ((300, 37), 1), ((5, 3000), 0)]:
        tensor = draw.tensor(rng, shape, dtype, axis, lambda data: draw.scattered(rng, data))
        result = quant.concat([tensor], qparams=QParams(0.07, 20))
        want, got, step = exact_values(tensor), exact_values(result), result.scale
        (row,) = quant.validate([tensor], result).inputs
        assert row.max_error == np.abs(got - want).max()
        assert row.max_steps == row.max_error / step
        ratio = np.sum(want**2) / np.sum((got - want) ** 2)
        assert row.sqnr_db == pytest.approx(10 * np.log10(ratio))
        assert row.clipped == np.sum((want < -149 * step) | (want > 108 * step))
        assert row.zeroed == np.sum((got == 0) & (want != 0))


def test_clipping():
    x = np.float32([-3, 0, 3])
    result = quant.quantize(x, QParams(0.01))
    assert result.data.tolist() == [-128, 0, 127]
    report = quant.validate([x], result)
    assert (report.inputs[0].status, report.inputs[0].clipped, report.ok) == ("clipped", 2, False)


def test_exact_allows_for_float32_alone():
    thirds = QTensor(np.int8([-40, 7, 33]), 0.3)
    assert statuses([thirds], quant.requantize(thirds, QParams(0.1))) == ["exact"]
    assert statuses([thirds], thirds.dequantize()) == ["exact"]
    assert statuses([thirds], thirds.dequantize("float16")) == ["rounded"]
    assert (
        quant.validate([thirds], quant.requantize(thirds, QParams(0.6))).inputs[0].levels == 128.5
    )


@pytest.mark.parametrize(("op", "axis"), [("concat", 0), ("concat", 1), ("stack", -1)])
def test_the_first_wrong_value_is_located(rng, op, axis):
    tensors = [draw.tensor(rng, (1100, 1000), "int8") for _ in range(2)]  # more than one block
    result = getattr(quant, op)(tensors, axis)
    flat = [result.size - 3, result.size - 3001]
    result.data.flat[flat] ^= 0x40
    report = quant.validate(tensors, result, axis)
    assert report.first_wrong == np.unravel_index(flat[1], result.shape)
    assert report.matches == ()
    with pytest.raises(AssertionError, match="wrong"):
        report.raise_if_failed()


def test_one_bad_input_fails_the_report():
    good, bad = QTensor(np.ones(9999, np.int8), 1), QTensor(np.int8([5]), 1)
    result = quant.concat([good, QTensor(np.int8([7]), 1)])
    assert statuses([good, bad], result) == ["exact", "wrong"]
    assert statuses([good, bad], result, tolerance=2) == ["exact", "rounded"]


@pytest.mark.usefixtures("isa")
def test_float_results():
    x = np.float32([1, np.nan, np.inf, -np.inf, 0])
    assert statuses([x], x) == statuses([x], x.astype(np.float16)) == ["exact"]
    assert statuses([x], np.nan_to_num(x)) == statuses([x[:1]], x[1:2]) == ["wrong"]
    assert statuses([x[:1]], x[2:3]) == statuses([x[:1]], x[:1] + 3e-7) == ["wrong"]
    assert statuses([np.float32([1e6])], np.float16([np.inf])) == ["clipped"]
    assert statuses([x[2:]], quant.quantize(x[2:], QParams(1))) == ["clipped"]
    assert statuses([np.int8([1, 2])], np.int8([1, 3])) == ["wrong"]
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    with np.errstate(invalid="ignore"):  # signalling NaN
        assert statuses([halves], halves.astype(np.float32)) == ["exact"]


def test_against_the_original_floats(rng):
    floats = [rng.uniform(-1, 1, 500), rng.uniform(-9, 3, 500)]
    tensors = [quant.quantize(x) for x in floats]
    assert statuses(tensors, quant.concat(tensors), reference=floats) == ["rounded"] * 2
    assert statuses(tensors, quant.concat(tensors, dtype="f4"), reference=floats) == ["rounded"] * 2
    floats[0][0] = 2
    tensors[0][0] = 2
    assert statuses(tensors, quant.concat(tensors), reference=floats) == ["clipped", "rounded"]


def test_text_and_json():
    heads = [QTensor(np.int8([1, 99]), 2.5), QTensor(np.int8([1, 99]), 1 / 256)]
    report = quant.validate(heads, quant.concat(heads, qparams=heads[0].qparams))
    lines = str(report).splitlines()
    assert "exact" in lines[1] and "collapsed" in lines[2] and "keep" in lines[3]
    decoded = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert decoded["ok"] is False and decoded["inputs"][0]["sqnr_db"] is None


def test_bad_calls():
    codes = QTensor(np.zeros((2, 3), np.int8), 1)
    for arguments, options, error, message in [
        (([], codes), {}, ValueError, "no inputs"),
        (([codes, codes], codes), {}, ValueError, "length of 4"),
        (([codes[:, :2]], codes), {}, ValueError, "input 0 has shape"),
        (([codes], codes.data), {}, TypeError, "the result is plain int8"),
        (([codes.data], codes), {}, TypeError, "input 0 is plain int8"),
        (([codes], codes), {"reference": []}, ValueError, "0 references"),
        (([codes], codes), {"reference": [np.ones(3)]}, ValueError, "reference 0 has shape"),
        (([codes], codes), {"tolerance": -1}, ValueError, "tolerance"),
    ]:
        with pytest.raises(error, match=message):
            quant.validate(*arguments, **options)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("dtype", draw.CODES)
def test_codes_that_are_off_by_one_are_wrong(dtype):
    for code in (np.iinfo(dtype).min, 1, np.iinfo(dtype).max - 1):
        codes = np.full(5, code, dtype)
        assert statuses([QTensor(codes, 0.1)], QTensor(codes + 1, 0.1)) == ["wrong"]
        assert statuses([QTensor(codes, 0.1)], QTensor(codes + 1, 0.1), tolerance=1) == ["rounded"]


def test_large_integers_that_are_off_by_one_are_wrong():
    for numbers in (np.int32([5, 2**30]), np.int64([5, 2**60])):
        assert statuses([numbers], numbers) == ["exact"]
        assert quant.validate([numbers], numbers + np.int8([0, 1])).first_wrong == (1,)


@pytest.mark.parametrize("options", [{}, {"dtype": "float32"}, {"qparams": "keep"}])
def test_the_inputs_faults_are_told_from_the_joins(rng, options):
    floats = [rng.uniform(10, 600, 400), rng.uniform(0, 1, 400)]
    tensors = [quant.quantize(x, QParams(2.5, -128)) for x in floats]
    tensors[0].data[...] += 3
    result = quant.concat(tensors, **options)
    report = quant.validate(tensors, result, reference=floats)
    assert [row.status for row in report.inputs] == ["upstream", "collapsed"]
    assert report.first_wrong is None and not report.inputs[0].ok and report.inputs[1].levels < 2
    few = [floats[1][:20]]
    assert statuses([tensors[1][:20]], result[400:420], reference=few) == ["collapsed"]
    result[7] = float(result[7]) + 20
    assert statuses(tensors, result, reference=floats) == ["wrong", "collapsed"]


def test_matches_at_the_highest_rank():
    codes = QTensor(np.ones((1,) * 64, np.int8), 0.5)
    for dtype in ("int8", "float32"):
        assert (
            quant.validate([codes], quant.concat([codes], dtype=dtype)).matches == quant.ROUNDINGS
        )
    assert quant.validate([codes], QTensor(codes.data, 9), tolerance=0.1).first_wrong == (0,) * 64
