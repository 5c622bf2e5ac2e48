"""Every instruction set against the NumPy reference, bit for bit."""

import mmap

import draw
import numpy as np
import pytest
import reference
from guard import forbid
from reference import assert_same

import quant
from quant import QParams, QTensor
from quant.cpu.scan import value_range

pytestmark = pytest.mark.usefixtures("isa")


def run(case, **options):
    return getattr(quant, case.op)(case.tensors, case.axis, **case.options, **options)


def check(case):
    assert_same(run(case), case.expected())


def test_random_joins(rng):
    for _ in range(300):
        case = draw.join(rng, draw.CODES + draw.FLOATS[:2])
        check(case)
        plan = getattr(quant, f"plan_{case.op}")(case.tensors, case.axis, **case.options)
        assert_same(plan(case.tensors, out=plan.empty()), case.expected())


def test_random_joins_of_views_into_views(rng):
    for _ in range(400):
        case = draw.join(rng, view=lambda data: draw.scattered(rng, data))
        check(case)
        expected = case.expected()
        out = draw.scattered(rng, np.zeros_like(expected))
        run(case, out=out)
        assert_same(out, expected)


def test_narrow_rows(rng):
    for _ in range(150):
        check(draw.narrow(rng))


@pytest.mark.parametrize("converts", [False, True])
def test_every_run_length(rng, converts):
    for width in [*range(1, 140), *draw.EDGES[18:], 8191, 8193, 16385]:
        check(draw.rows(rng, 3, [width, 1, width], converts=converts))
    for width in range(1, 70):
        check(draw.rows(rng, 300, [width, 1 + width % 5], converts=converts))


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "float64"])
def test_transposed_and_stepped_views(rng, dtype):
    for shape in [(15, 16), (16, 16), (17, 33), (65, 130), (3, 700), (700, 3), (4, 5), (300, 70)]:
        x = draw.array(rng, (2, *shape), dtype)
        views = [x.transpose(0, 2, 1), x.transpose(2, 0, 1)]
        views += [x.ravel()[::step].reshape(1, 1, -1) for step in (2, 3, 5, 16, 17, -1, -2, -7)]
        for view in [*views, x[..., :2], x[:, ::-1]]:
            for axis in range(3):
                expected = np.concatenate([view, view], axis)
                assert_same(quant.concat([view, view.copy()], axis), expected)
                out = np.zeros(expected.shape, dtype, order="F")
                assert_same(quant.concat([view, view.copy()], axis, out=out), expected)


def test_nothing_outside_out_is_written(rng):
    for offset in range(70):
        case = draw.narrow(rng) if offset % 2 else draw.rows(rng, 5, [600, 77], converts=True)
        expected = case.expected()
        storage = np.full(expected.nbytes + 200, 0xA5, np.uint8)
        inside = slice(offset, offset + expected.nbytes)
        run(case, out=storage[inside].view(expected.dtype).reshape(expected.shape))
        assert storage[inside].tobytes() == expected.tobytes()
        storage[inside] = 0xA5
        assert (storage == 0xA5).all()


@pytest.mark.parametrize("source", draw.CODES + draw.FLOATS)
@pytest.mark.parametrize("target", draw.CODES + draw.FLOATS)
def test_every_pair_of_types(rng, source, target):
    if source == "float64" and target in draw.FLOATS:
        x = draw.array(rng, 999, source)
        assert_same(quant.concat([x], dtype=target), x.astype(target))
        return
    options = {"dtype": target} if target in draw.FLOATS else {"qparams": draw.grid(rng, target)}
    for size in [1, 2, *draw.EDGES, 5000]:
        check(draw.Join("concat", [draw.tensor(rng, (size,), source)], 0, options))


@pytest.mark.parametrize("rounding", quant.ROUNDINGS[:4])
def test_channels_of_every_length(rng, rounding):
    shapes = [(700, 3, 1), (9, 37, 2), (3, 5, 63), (2, 3, 511), (2, 3, 513), (2, 1500, 1)]
    recurring = [(5, 1023, 1), (5, 1024, 1), (5, 1025, 1), (40, 37, 3), (7, 2, 512), (9, 1, 700)]
    for shape in shapes + recurring:
        tensor, qparams = draw.tensor(rng, shape, "int8", 1), draw.grid(rng, "uint8", 1, shape[1])
        assert_same(tensor.dequantize(), reference.real(tensor))
        expected = reference.codes(tensor, qparams, rounding)
        assert_same(quant.requantize(tensor, qparams, rounding=rounding), expected)


@pytest.mark.parametrize("rounding", quant.ROUNDINGS)
def test_a_table_agrees_with_direct_conversion(rng, rounding):
    every_code = np.arange(256, dtype=np.uint8)
    for _ in range(40):
        tensor, qparams = draw.on(draw.grid(rng, "uint8"), every_code), draw.grid(rng, "uint8")
        expected = reference.codes(tensor, qparams, rounding)
        assert_same(quant.requantize(tensor, qparams, rounding=rounding), expected)
        for pieces in (2, 128):  # the shortest get no table on any instruction set
            parts = list(tensor.reshape(pieces, -1))
            assert_same(quant.concat(parts, qparams=qparams, rounding=rounding), expected)


def test_division_is_exact_beside_every_tie(rng):
    ties = np.arange(-32768, 32768) + 0.5
    awkward = np.nextafter(np.float32([1, 1, 1e-18, 1e18]), np.float32([0, 2, 1, 1]))
    for scale in [*awkward, 1e-30, 1e30, *np.exp(rng.uniform(-9, 3, 20))]:
        qparams = QParams(scale, 0, "int16")
        bits = np.float32(ties * qparams.scale).view(np.int32)
        x = (bits + np.int32([[-1], [0], [1]])).view(np.float32)
        assert_same(quant.quantize(x, qparams), reference.codes(x, qparams))


def test_every_float16():
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    assert np.isnan(quant.concat([halves[np.isnan(halves)]], dtype="float32")).all()
    halves = halves[~np.isnan(halves)]
    singles = halves.astype(np.float32)
    assert_same(quant.concat([halves], dtype="float32"), singles)
    ties = (np.sort(singles)[2:-1] + np.sort(singles)[1:-2]) / 2
    near = np.concatenate([singles, ties, *(np.nextafter(ties, end) for end in (-1e9, 1e9))])
    near = np.append(near, np.float32([65519.99, 65520, 1e30, 1e-30]))
    with np.errstate(over="ignore"):
        assert_same(quant.concat([near], dtype="float16"), near.astype(np.float16))


@pytest.mark.parametrize("rounding", quant.ROUNDINGS)
@pytest.mark.parametrize("value", [1e10, np.inf])
def test_overflow_saturates_in_body_and_tail(value, rounding):
    for length in range(1, 71):
        x = np.full(length, value, np.float32)
        assert (quant.quantize(x, QParams(0.25, 3, "uint8"), rounding=rounding).data == 255).all()
        assert (quant.quantize(-x, QParams(0.25, 3, "uint8"), rounding=rounding).data == 0).all()


@pytest.mark.parametrize("rounding", quant.ROUNDINGS[:6])
@pytest.mark.parametrize("scales", [(1e37, 1.0), (1.0, 1e-44), (3e38, 1e-45), (1e6, 1e-6)])
def test_an_overflowing_step_saturates_and_keeps_zero(scales, rounding):
    for repeats in (1, 100):
        tensor = QTensor(np.uint8([0, 99, 100, 101, 255] * repeats), scales[0], 100)
        result = quant.requantize(tensor, QParams(scales[1], 7, "uint8"), rounding=rounding)
        assert result.data.tolist() == [0, 0, 7, 255, 255] * repeats


@pytest.mark.parametrize("dtype", draw.FLOATS)
def test_nan_is_found_anywhere(dtype):
    for length in [1, 3, 64, 65, 1100]:
        for position in {0, length // 2, length - 1}:
            x = np.ones(length, dtype)
            x[position] = np.nan
            for options in ({"qparams": QParams(0.1)}, {"dtype": "int8"}):
                with pytest.raises(ValueError, match="input 1 holds NaN"):
                    quant.stack([np.ones_like(x), x], 1, **options)


@pytest.mark.parametrize("dtype", draw.CODES + draw.FLOATS)
def test_ranges(rng, dtype):
    shapes = [(1, 1, 1), (1, 3, 5), (300, 3, 1), (5, 7, 9), (3, 4, 200), (2, 900, 1), (2, 600, 31)]
    for shape in shapes:
        for axis in (-1, 0, 1, 2):
            data = draw.scattered(rng, draw.array(rng, shape, dtype))
            tensor = data if dtype in draw.FLOATS else QTensor(data, 0.5, 9)
            values = data if dtype in draw.FLOATS else (data.astype(float) - 9) * 0.5
            others = tuple(other for other in range(3) if other != axis)
            expected = [values.min(others, initial=0), values.max(others, initial=0)]
            found = value_range(tensor, axis)
            np.testing.assert_array_equal(found, np.reshape(expected, (2, -1)))


@pytest.mark.usefixtures("three_threads")
def test_threads_cut_jobs_anywhere(rng):
    for size in (20_000, 131_000, 131_100, 196_500, 196_700):  # around the sizes that add a thread
        check(draw.rows(rng, 1, [size, 1, size], converts=True))
        check(draw.rows(rng, size // 2, [3, 1], converts=True))
        check(draw.rows(rng, 7, [size // 3, 5], "float32"))
        check(draw.rows(rng, size // 100, [200, 13, 64]))
        x = draw.scattered(rng, draw.array(rng, (size // 50, 7, 11), "float32"))
        result = quant.quantize(x, axis=1)
        assert_same(result, reference.codes(x, result.qparams))
        assert quant.quantize(x).qparams == quant.choose_qparams(x.min(), x.max())


def test_results_large_enough_to_stream(rng):
    tensor = draw.tensor(rng, (3, 2_500_001), "int8")
    assert_same(tensor.dequantize(), reference.real(tensor))
    check(draw.rows(rng, 40_001, [3, 50, 128], "float32"))
    check(draw.rows(rng, 2_000_001, [3, 1], "float32"))
    qparams = draw.grid(rng, "int8")
    result = quant.concat([tensor, draw.on(qparams, tensor.data)] * 2, 1, qparams=qparams)
    assert_same(result, np.hstack([reference.codes(tensor, qparams), tensor.data] * 2))


def beside_a_guard_page(data, at_end):
    """A copy of `data` that ends, or begins, at a page that must not be touched."""
    page = mmap.PAGESIZE
    inside = -(-data.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, inside + 2 * page), np.uint8)
    for guard in (0, page + inside):
        forbid(memory[guard : guard + page])
    start = page + (inside - data.nbytes if at_end else 0)
    copy = memory[start : start + data.nbytes].view(data.dtype).reshape(data.shape)
    copy[...] = data
    return copy


@pytest.mark.parametrize("at_end", [False, True])
def test_arrays_beside_inaccessible_pages(rng, at_end):
    def guard(tensor):
        if isinstance(tensor, QTensor):
            return draw.on(tensor.qparams, guard(tensor.data))
        return beside_a_guard_page(tensor, at_end)

    for index in range(200):
        case = draw.narrow(rng) if index % 2 else draw.join(rng)
        case.tensors, expected = [guard(tensor) for tensor in case.tensors], case.expected()
        result = run(case, out=guard(np.zeros_like(expected)))
        assert_same(result, expected)
        assert quant.validate(case.tensors, result, case.axis, tolerance=2).first_wrong is None
    for size in [*range(1, 70), 1000]:
        for step in (2, 3, -1, -4):
            x = guard(draw.array(rng, size * abs(step) - abs(step) + 1, "int8"))[::step]
            assert_same(quant.concat([x]), x)
