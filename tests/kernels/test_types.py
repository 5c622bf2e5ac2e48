"""bfloat16, float codes and narrow integers on every instruction set, bit for bit."""

import draw
import formats
import numpy as np
import pytest
from formats import BYTES, FLOAT_CODES, every_code, is_nan, quantized, real
from reference import assert_same

import quant
from quant import QParams, QTensor

pytestmark = [pytest.mark.usefixtures("isa"), pytest.mark.filterwarnings("error")]


def assert_same_or_nan(actual, expected):
    actual = actual.data if isinstance(actual, QTensor) else actual
    assert (is_nan(actual) == is_nan(expected)).all()
    assert_same(actual[~is_nan(expected)], expected[~is_nan(expected)])


def all_halves(dtype):
    halves = np.arange(1 << 16, dtype=np.uint16).view(dtype)
    return halves[~is_nan(halves)]


@pytest.mark.parametrize("source", BYTES)
@pytest.mark.parametrize("target", BYTES)
def test_every_code_to_every_type(rng, source, target):
    codes = every_code(source)
    if not target.startswith("float8") and is_nan(codes).any():
        for length in (1, 300):
            with pytest.raises(ValueError, match="input 0 holds NaN"):
                nan = QTensor(np.repeat(codes[is_nan(codes)][:1], length), 1)
                quant.requantize(nan, QParams(1, 0, target))
        codes = codes[~is_nan(codes)]
    pairs = [(QParams(scale, 0, source), QParams(1, 0, target)) for scale in (0.5, 3, 1e-3)]
    for offset in (False, False, True):
        pairs.append([formats.grid(rng, dtype, offset=offset) for dtype in (source, target)])
    for own, grid in pairs:
        tensor = formats.on(own, np.resize(codes, 512))
        # On its own grid a code is copied, even an infinite one.
        expected = tensor.data if own == grid else quantized(real(tensor), grid)
        assert_same_or_nan(quant.requantize(tensor, grid), expected)
        # Too short for a table.
        assert_same_or_nan(quant.concat(list(tensor.reshape(-1, 2)), qparams=grid), expected)


@pytest.mark.parametrize("source", BYTES)
@pytest.mark.parametrize("target", ["bfloat16", "float16", "float32", "float64"])
def test_every_byte_dequantizes(source, target):
    """Also those with stray high bits, which mean what they mean to ml_dtypes."""
    tensor = QTensor(np.arange(256, dtype=np.uint8).view(source), 0.3)
    with np.errstate(invalid="ignore"):
        expected = real(tensor).astype(target)
    assert_same_or_nan(tensor.dequantize(target), expected)
    assert quant.validate([tensor], expected).ok


@pytest.mark.parametrize("source", ["bfloat16", "float16"])
@pytest.mark.parametrize("target", formats.CODES)
def test_every_half_to_every_type(rng, source, target):
    halves = all_halves(source)
    grids = [QParams(scale, 0, target) for scale in (1, 0.37, 1e-25)]
    for grid in [*grids, formats.grid(rng, target, offset=True)]:
        assert_same(quant.quantize(halves, grid), quantized(real(halves), grid))
    with pytest.raises(ValueError, match="input 0 holds NaN"):
        quant.quantize(np.array([1, np.nan], source), grids[0])


@pytest.mark.parametrize("dtype", FLOAT_CODES)
def test_float_codes_beside_every_tie(rng, dtype):
    values = np.unique(real(formats.codes(rng, 9999, dtype)))
    for scale in np.float32([1, *np.exp(rng.uniform(-9, 3, 20))]):
        bits = ((values[1:] + values[:-1]) / 2 * scale).view(np.int32)
        x, grid = (bits + np.int32([[-1], [0], [1]])).view(np.float32), QParams(scale, 0, dtype)
        assert_same(quant.quantize(x, grid), quantized(x, grid))


def test_every_bfloat16():
    halves = all_halves("bfloat16")
    assert_same(quant.concat([halves], dtype="float32"), real(halves))
    bits = real(halves[np.isfinite(real(halves))]).view(np.int32)
    near = (bits + np.int32([[0], [0x7FFF], [0x8000], [0x8001]])).view(np.float32)
    with pytest.warns(RuntimeWarning, match="overflow"):
        result = quant.concat([near], dtype="bfloat16")
    with np.errstate(over="ignore"):
        assert_same(result, near.astype("bfloat16"))
    nan = np.uint32([0x7F800001, 0x7FFFFFFF, 0xFFFFFFFF]).view(np.float32)
    for dtype in ("bfloat16", "float16"):
        assert is_nan(quant.concat([nan], dtype=dtype)).all()


def scattered(rng, tensor):
    """Bytes have no order to swap."""
    if not isinstance(tensor, QTensor):
        return tensor if tensor.dtype.itemsize == 1 else draw.scattered(rng, tensor)
    bits = draw.scattered(rng, tensor.data.view(f"u{tensor.dtype.itemsize}"))
    return formats.on(
        tensor.qparams, bits.view(tensor.dtype) if bits.dtype.isnative else tensor.data
    )


def random_inputs(rng):
    op = draw.pick(rng, ["concat", "stack"])
    shape = [int(n) for n in rng.integers(1, 6, rng.integers(1, 4))]
    shape[rng.integers(len(shape))] = draw.pick(rng, [0, 7, 64, 130, 257, 1300, 2500])
    axis, tensors = int(rng.integers(len(shape) + (op == "stack"))), []
    for _ in range(rng.integers(1, 4)):
        if op == "concat":
            shape[axis] = draw.pick(rng, [0, 1, 5, 32, 40, 130])
        block = formats.random_block(rng, shape) if rng.random() < 0.8 else None
        options = {"offset": rng.random() < 0.3, "signed": rng.random() < 0.3}
        tensor = formats.tensor(rng, tuple(shape), draw.pick(rng, formats.CODES), block, **options)
        tensors.append(
            scattered(rng, real(tensor).astype("bfloat16") if rng.random() < 0.1 else tensor)
        )
    return op, tensors, axis


@pytest.mark.usefixtures("three_threads")
def test_random_blocked_joins(rng):
    for _ in range(250):
        op, tensors, axis = random_inputs(rng)
        values = getattr(np, op)([real(tensor) for tensor in tensors], axis)
        join, plan = getattr(quant, op), getattr(quant, f"plan_{op}")
        assert_same(join(tensors, axis, dtype="float32"), values)
        block = formats.random_block(rng, values.shape)
        options = {"offset": rng.random() < 0.3, "signed": rng.random() < 0.3}
        grid = formats.grid(rng, draw.pick(rng, formats.CODES), values.shape, block, **options)
        expected = formats.on(grid, quantized(values, grid))
        out = scattered(rng, formats.on(grid, np.zeros_like(expected.data)))
        results = [join(tensors, axis, qparams=grid), join(tensors, axis, out=out)]
        for result in [*results, plan(tensors, axis, qparams=grid)(tensors)]:
            assert result.qparams == grid
            formats.assert_same_values(result, real(expected))
        assert quant.validate(tensors, out, axis).first_wrong is None


@pytest.mark.usefixtures("three_threads")
@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32", "float64"])
def test_grids_are_chosen_block_by_block(rng, dtype):
    for shape in [(5,), (7, 300), (130, 33), (3, 4, 70), (1100, 1000)]:
        for _ in range(1 if shape[0] > 999 else 8):
            x, block = draw.array(rng, shape, "float32"), formats.random_block(rng, shape)
            x, block = scattered(rng, x.astype(dtype)), (128, 50) if shape[0] > 999 else block
            lows = highs = x.astype(float)
            for axis, size in enumerate(block):
                starts = np.arange(0, shape[axis], size or shape[axis])
                lows = np.minimum.reduceat(lows, starts, axis)
                highs = np.maximum.reduceat(highs, starts, axis)
            result = quant.quantize(x, dtype="uint4", block=block, offset=True)
            assert result.block == block
            assert_same(result.offset, np.float32(lows) + 0)
            assert_same(result.scale, np.float32(np.maximum((highs - lows) / 15, 2.0**-126)))
            assert_same(result, quantized(real(x), result.qparams))
            scale = np.maximum(np.maximum(-lows, highs) / 448, 2.0**-126)
            assert_same(
                quant.quantize(x, dtype="float8_e4m3fn", block=block).scale, np.float32(scale)
            )


@pytest.mark.usefixtures("three_threads")
@pytest.mark.parametrize("size", [16, 32, 64, 128, 256])
def test_groups_of_whole_vectors(rng, size):
    """Their parameters are read in place, wherever a thread or a row starts."""
    for dtype, shape, rows in [("int4", (37, 2048), 1), ("float8_e4m3fn", (19, 3003), 8)]:
        for offset in (False, True):
            tensor = formats.tensor(rng, shape, dtype, (rows, size), offset=offset, signed=offset)
            grid = formats.grid(rng, "uint4", shape, (rows, 32), offset=offset)
            assert_same(tensor.dequantize(), real(tensor))
            assert_same(quant.requantize(tensor, grid), quantized(real(tensor), grid))
