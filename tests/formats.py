"""The types of ml_dtypes, blocks and offsets: random tensors, and plain NumPy to compare with."""

import draw
import numpy as np
import pytest

from quant import QParams, QTensor

ml_dtypes = pytest.importorskip("ml_dtypes")
F32 = np.float32
FLOAT_CODES = (
    "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz", "float4_e2m1fn",
)  # fmt: skip
BYTES = ("int8", "uint8", "int4", "uint4", "int2", "uint2", *FLOAT_CODES)
CODES = (*BYTES, "int16", "uint16")


def limits(dtype):
    info = (ml_dtypes.finfo if "float" in str(dtype) else ml_dtypes.iinfo)(dtype)
    return float(info.min), float(info.max), info.bits


def every_code(dtype):
    return np.arange(1 << limits(dtype)[2], dtype=np.uint8).view(dtype)


def is_nan(array):
    with np.errstate(invalid="ignore"):
        return np.isnan(array.astype(F32))


def codes(rng, shape, dtype):
    """Finite ones."""
    if dtype not in BYTES:
        return draw.array(rng, shape, dtype)
    every = every_code(dtype)
    with np.errstate(invalid="ignore"):
        finite = every[np.isfinite(every.astype(F32))]
    return np.asarray(finite[rng.integers(len(finite), size=shape)])


def counts(block, shape):
    return tuple(1 if size is None else -(-n // size) for size, n in zip(block, shape, strict=True))


def random_block(rng, shape):
    return tuple(draw.pick(rng, [None, 1, 1, 2, 3, 16, 20, 128, 600]) for _ in shape)


def grid(rng, dtype, shape=(), block=None, offset=False, signed=False):
    """`signed` gives some blocks a scale of zero or less."""
    size = () if block is None else counts(block, shape)
    scale = np.where(rng.random(size) < 0.3, 0.25, rng.uniform(0.1, 0.4, size))
    scale = scale * 64 / (limits(dtype)[1] - limits(dtype)[0])
    if signed and block is not None:
        scale = scale * rng.choice([1, 1, -1, 0], size)
    is_centred = dtype in FLOAT_CODES or rng.random() < 0.3
    zero_point = 0 if is_centred else codes(rng, size, dtype).astype(int)
    offset = rng.uniform(-9, 9, size) if offset else 0.0
    return QParams(scale, zero_point, dtype, block=block, offset=offset)


def on(grid, data):
    options = {"axis": grid.axis, "block": grid.block, "offset": grid.offset}
    return QTensor(data, grid.scale, grid.zero_point, **options)


def tensor(rng, shape, dtype, block=None, **options):
    return on(grid(rng, dtype, shape, block, **options), codes(rng, shape, dtype))


def per_element(grid, shape):
    """The scale, zero point and offset of each element."""
    block = grid.block or [1 if axis == grid.axis else None for axis in range(len(shape))]
    key = np.ix_(*[np.arange(n) // (size or n or 1) for size, n in zip(block, shape, strict=True)])
    given = (grid.scale, grid.zero_point, grid.offset)
    return [np.reshape(F32(values), counts(block, shape))[key] for values in given]


def real(tensor):
    with np.errstate(all="ignore"):
        if not isinstance(tensor, QTensor):
            return tensor.astype(F32)
        scale, zero, offset = per_element(tensor.qparams, tensor.shape)
        scaled = (tensor.data.astype(F32) - zero) * scale
        return np.asarray(scaled + offset if np.any(tensor.offset) else scaled)


def quantized(values, grid):
    scale, zero, offset = per_element(grid, values.shape)
    lowest, highest, _ = limits(grid.dtype)
    with np.errstate(all="ignore"):
        steps = np.where(scale == 0, 0, (values - offset) / scale)
        if grid.dtype.name not in FLOAT_CODES:
            steps = np.rint(steps) + zero
        return np.clip(steps, lowest, highest).astype(grid.dtype)


def assert_same_values(actual, expected):
    """Zero's sign aside, which joining a grid with offsets to one without may change."""
    assert actual.shape == expected.shape
    np.testing.assert_array_equal(real(actual), expected)
