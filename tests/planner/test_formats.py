"""The grids that joins choose for float codes, narrow integers, blocks and offsets."""

import draw
import formats
import numpy as np
import pytest
from formats import assert_same_values, real
from reference import assert_same

import quant
from quant import QParams, QTensor

FP8 = "float8_e4m3fn"


def statuses(tensors, result, axis=0):
    return [row.status for row in quant.validate(tensors, result, axis).inputs]


def test_float_codes_share_the_largest_scale(rng):
    tensors = [QTensor(formats.codes(rng, 999, FP8), scale) for scale in (0.01, 0.3, 1e-3)]
    result = quant.concat(tensors)
    assert result.qparams == tensors[1].qparams
    assert statuses(tensors, result) == ["rounded", "exact", "rounded"]
    assert quant.validate(tensors, result).matches == ("onnx",)
    with pytest.raises(quant.PrecisionLossError, match="input 1"):
        quant.concat([tensors[0], QTensor(tensors[0].data, 1e-8)])


def test_levels_count_the_results_codes(rng):
    for dtype in formats.FLOAT_CODES:
        values = np.unique(real(formats.codes(rng, 9999, dtype)))
        for high in (0.3, 1, 5.9, 1e6):
            x = np.linspace(-high / 3, high, 99)
            (row,) = quant.validate([x], quant.quantize(x, QParams(1, 0, dtype))).inputs
            assert row.levels == ((-high / 3 <= values) & (values <= high)).sum()


def test_an_input_with_as_many_levels_as_codes_is_not_collapsed():
    pair = QTensor(formats.every_code("int2"), 1)
    assert quant.concat([pair, QTensor(np.int8([1]), 0.9)]).dtype == np.int8
    with pytest.raises(quant.PrecisionLossError, match=r"2\.5 levels, and 4 are needed"):
        quant.concat([pair, QTensor(pair.data, 2)])


@pytest.mark.parametrize(
    ("dtypes", "expected"),
    [
        ("int4 uint4", "int4"),
        ("uint2 int4", "int4"),
        ("uint4 uint8", "int8"),
        ("int2 uint2", "int2"),
    ],
)
def test_mixed_narrow_types(rng, dtypes, expected):
    tensors = [formats.tensor(rng, (9,), dtype) for dtype in dtypes.split()]
    result = quant.concat(tensors, qparams="keep")
    assert result.dtype.name == expected
    assert_same_values(result, np.hstack([real(tensor) for tensor in tensors]))


@pytest.mark.parametrize("other", ["float8_e5m2", "int8"])
def test_float_codes_beside_another_type_need_a_dtype(rng, other):
    tensors = [formats.tensor(rng, (99,), dtype) for dtype in (FP8, other)]
    for options in ({}, {"qparams": "keep"}):
        with pytest.raises(ValueError, match="pass dtype= or qparams="):
            quant.concat(tensors, **options)
    for dtype in (FP8, "int16", "bfloat16"):
        assert quant.validate(tensors, quant.concat(tensors, dtype=dtype)).ok


def test_only_onnx_rounds_float_codes_and_offsets():
    x = np.float32([1, 2])
    for grid in (QParams(1, 0, FP8), QParams(1, offset=0.5)):
        with pytest.raises(ValueError, match="only rounding='onnx'"):
            quant.quantize(x, grid, rounding="armnn")
    assert quant.quantize(x / 2, QParams(1, 0, "int4"), rounding="armnn").data.tolist() == [1, 1]


def test_plain_arrays_of_the_new_types(rng):
    codes, halves = formats.codes(rng, 9, FP8), np.arange(9).astype("bfloat16")
    assert_same(quant.concat([codes, codes]), np.hstack([codes, codes]))
    assert_same(quant.concat([halves, halves.astype("f4")]), np.tile(real(halves), 2))
    assert_same(quant.concat([np.arange(9.0)], dtype="bfloat16"), halves)
    assert quant.validate([codes], codes).ok
    assert quant.validate([q := quant.quantize(halves)], q, reference=[halves]).ok
    for other in (QTensor(codes, 1), halves):
        with pytest.raises(TypeError, match="input 0 is plain float8"):
            quant.concat([codes, other], qparams=QParams(1))
    with pytest.raises(TypeError, match="gives floats"):
        QTensor(codes, 1).dequantize("float8_e5m2")


@pytest.mark.parametrize("dtype", ["int4", FP8])
def test_blocks_that_line_up_are_copied(rng, dtype):
    for shapes, op, axis, block in [
        ([(8, 70), (4, 70), (3, 70)], "concat", 0, (4, 32)),
        ([(5, 64), (5, 0), (5, 40)], "concat", 1, (4, 32)),
        ([(5, 70)] * 2, "stack", 1, (4, 1, 32)),
    ]:
        tensors = [formats.tensor(rng, shape, dtype, (4, 32), signed=True) for shape in shapes]
        plan = getattr(quant, f"plan_{op}")(tensors, axis, alignment=16)
        result = getattr(quant, op)(tensors, axis, rounding="xnnpack")
        assert result.block == block and plan.output.qparams == result.qparams
        assert_same(result, getattr(np, op)([tensor.data for tensor in tensors], axis))
        assert_same(result.scale, getattr(np, op)([tensor.scale for tensor in tensors], axis))
        assert set(statuses(tensors, result, axis)) == {"exact"}
        views = getattr(quant, f"plan_{op}")(tensors, axis, qparams=result.qparams).views(
            plan(tensors)
        )
        assert all((view == tensor).all() for view, tensor in zip(views, tensors, strict=True))


@pytest.mark.parametrize(
    ("second", "axis", "cause"),
    [((4, 32), 0, "6 on axis 0"), ((4, 16), 1, r"blocks of \(4, 16\)"), (None, 1, "no blocks")],
)
def test_blocks_that_do_not_line_up_are_refused(rng, second, axis, cause):
    tensors = [formats.tensor(rng, (6, 64), "int4", block) for block in ((4, 32), second)]
    with pytest.raises(ValueError, match=f'{cause}.*"keep".*"float32".*"shared"'):
        quant.concat(tensors, axis)
    shared = quant.concat(tensors, axis, qparams="shared")
    assert shared.qparams == quant.shared_qparams(tensors) and shared.block is None
    assert quant.validate(tensors, shared, axis, tolerance=0.5).first_wrong is None


def test_keep_gives_the_coarsest_blocks(rng):
    rows = [draw.tensor(rng, (8, 16), "int8", 0) for _ in range(4)]
    experts = quant.stack(rows, qparams="keep")
    assert experts.scale.shape == (4, 8, 1)
    assert [part.qparams for part in quant.unstack(experts)] == [row.qparams for row in rows]
    assert quant.concat(rows, 1, qparams="keep").block == (1, 16)
    assert quant.concat([rows[0], rows[1][:, :12], rows[2][:, :3]], 1, qparams="keep").block == (
        1,
        4,
    )
    tiles = [formats.tensor(rng, (n, 200), FP8, (128, 128)) for n in (576, 192, 192)]
    assert quant.concat(tiles, qparams="keep").block == (64, 128)


def test_keep_takes_any_grids(rng):
    for _ in range(400):
        op, dtype = draw.pick(rng, ["concat", "stack"]), draw.pick(rng, formats.CODES)
        shape, axis, tensors = [int(n) for n in rng.integers(1, 9, 3)], int(rng.integers(3)), []
        for _ in range(rng.integers(1, 4)):
            shape[axis] = int(rng.integers(9)) if op == "concat" else shape[axis]
            block = draw.pick(rng, [None, formats.random_block(rng, shape)])
            tensor = formats.tensor(
                rng, shape, dtype, block, offset=rng.random() < 0.3, signed=True
            )
            if dtype in draw.CODES and rng.random() < 0.5:
                tensor = draw.tensor(rng, shape, dtype, int(rng.integers(3)))
            tensors.append(tensor)
        result = getattr(quant, op)(tensors, axis, qparams="keep")
        assert_same(result, getattr(np, op)([tensor.data for tensor in tensors], axis))
        assert_same_values(result, getattr(np, op)([real(tensor) for tensor in tensors], axis))
        assert set(statuses(tensors, result, axis)) == {"exact"}


@pytest.mark.parametrize("axis", [None, 1])
@pytest.mark.parametrize("steps", [0.3, -300, 500_000])
def test_offsets_share_the_union_of_their_ranges(rng, steps, axis):
    size = () if axis is None else 50
    shards = [
        QTensor(
            formats.codes(rng, (300, 50), "uint8"),
            rng.uniform(0.009, 0.011, size),
            axis=axis,
            offset=steps / 100 + rng.uniform(0, 1, size),
        )
        for _ in range(2)
    ]
    result = quant.concat(shards)
    assert result.axis == axis and np.max(result.scale) < 0.016
    assert (abs(real(result) - np.vstack([real(x) for x in shards])) <= 0.6 * result.scale).all()
    assert (
        quant.validate(shards, result).ok and quant.shared_qparams(shards[::-1]) == result.qparams
    )
    assert set(statuses(shards, quant.concat(shards, dtype="float32"))) == {"exact"}
    floats = quant.concat([shards[0], real(shards[1])], dtype="uint8")
    assert np.max(floats.scale) < 0.016
    result.data[5, 5] ^= 2
    assert quant.validate(shards, result).first_wrong == (5, 5)


def test_values_that_all_fall_on_the_code_nearest_zero_are_collapsed():
    wide = QTensor(np.uint8([0, 255]), 0.08, offset=-0.03)
    corner = QTensor(np.arange(9, dtype=np.uint8), 1 / 256, 8)
    with pytest.raises(quant.PrecisionLossError, match="input 1"):
        quant.concat([wide, corner])
    assert (
        statuses([wide, corner], quant.concat([wide, corner], qparams="shared"))[1] == "collapsed"
    )


def test_pruned_and_negative_channels(rng):
    codes = formats.codes(rng, (4, 50), "int8")
    tensors = [QTensor(codes, scales, axis=0) for scales in ([1, 0, -2, 0], [-1, 3, 1, 0])]
    assert quant.concat(tensors).scale.tolist() == [1, 0, -2, 0, -1, 3, 1, 0]
    result = quant.concat(tensors, 1)
    assert quant.validate(tensors, result, 1, tolerance=0.5).ok
    assert result.qparams == quant.concat(tensors[::-1], 1).qparams
    with pytest.raises(quant.PrecisionLossError, match="input 1"):
        quant.concat([tensors[0], QTensor(codes, [-0.001, 1, 2, 1], axis=0)], 1)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("dtype", formats.BYTES)
def test_validate_finds_any_code_that_is_off_by_one(rng, dtype):
    codes = formats.codes(rng, 9999, dtype)
    codes = codes[np.unique(real(codes), return_index=True)[1]]
    for index in range(len(codes) - 1):
        low, high = (QTensor(codes[at : at + 1], 0.3) for at in (index, index + 1))
        assert statuses([low], high) == statuses([high], low) == ["wrong"]


def test_validate_judges_blocks_one_by_one(rng):
    x = rng.standard_normal((1100, 1024)).astype(np.float32)
    groups = quant.quantize(x, dtype="int4", block=(1, 32), symmetric=True)
    (row,) = quant.validate([x], groups).inputs
    assert row.status == "rounded"
    assert row.max_error == pytest.approx(abs(real(groups) - x).max(), 1e-5)
    columns = quant.quantize(real(groups), axis=1)
    assert statuses([groups], columns) == ["rounded"]
    scale = groups.scale.copy()
    scale[1099, 31] /= 1000
    assert statuses([QTensor(groups.data, scale, block=(1, 32))], columns, 0) == ["wrong"]
    faint = QTensor(groups.data, scale, block=(1, 32))
    assert statuses([faint], quant.requantize(faint, columns.qparams)) == ["collapsed"]
