"""Outputs recorded from the runtimes, and joins from inside real models."""

import numpy as np
import pytest
from reference import FORMULAS, assert_same

import quant
from quant import QParams, QTensor

pytestmark = pytest.mark.usefixtures("isa")


@pytest.mark.parametrize("rounding", [name for name in quant.ROUNDINGS if name != "xnnpack-2.5"])
def test_requantize_tables(recorded, rounding):
    """LiteRT 2.5 has no recording; `test_litert` runs it."""
    golden = dict(np.load(recorded / f"golden/requantize_{FORMULAS[rounding][0]}.npz"))
    for i, table in enumerate(golden["table"]):
        codes = np.sort(np.arange(256).astype(golden["in_dtype"][i]))
        tensor = QTensor(codes, golden["in_scale"][i], golden["in_zero_point"][i])
        grid = QParams(golden["out_scale"][i], golden["out_zero_point"][i], golden["out_dtype"][i])
        for parts in ([tensor], [tensor[:100], tensor[100:]]):
            result = quant.concat(parts, qparams=grid, rounding=rounding)
            assert_same(result, table.astype(grid.dtype))


@pytest.mark.parametrize("rounding", quant.ROUNDINGS)
def test_quantize_values(recorded, rounding):
    golden = dict(np.load(recorded / f"golden/quantize_{FORMULAS[rounding][1]}.npz"))
    for i, x in enumerate(golden["x"]):
        grid = QParams(golden["out_scale"][i], golden["out_zero_point"][i], golden["out_dtype"][i])
        if rounding != "tflite-concat" or grid.dtype == np.uint8:
            result = quant.quantize(x, grid, rounding=rounding)
            assert_same(result, golden["q"][i].astype(grid.dtype))


def load_case(recorded, name):
    case = np.load(recorded / f"cases/{name}.npz")
    grids = enumerate(zip(case["scales"], case["zero_points"], strict=True))
    inputs = [QTensor(case[f"x{i}"], *grid) for i, grid in grids]
    result = QTensor(case["y"], case["y_scale"], case["y_zero_point"])
    return getattr(quant, str(case["op"])), inputs, int(case["axis"]), result


@pytest.mark.parametrize(
    ("name", "rounding"),
    [
        ("deeplab_aspp_u8", "tflite-reference"),
        ("movenet_keypoints_s8", "tflite-reference"),
        ("movenet_stack_s8", "tflite-reference"),
        ("ssd_v3_boxes_s8", "tflite-reference"),
        ("traffic_ssd_boxes_u8", "tflite-concat"),
        ("yolov8_head_pixels_qdq_s8", "onnx"),
        ("yolox_head_qlinearconcat_u8", "onnx"),
    ],
)
def test_real_joins(recorded, name, rounding):
    join, inputs, axis, result = load_case(recorded, name)
    assert_same(join(inputs, axis, qparams=result.qparams, rounding=rounding), result.data)
    assert rounding in quant.validate(inputs, result, axis).matches
    for joined in (result, join(inputs, axis, qparams=result.qparams)):
        assert "wrong" not in [row.status for row in quant.validate(inputs, joined, axis).inputs]


def test_the_yolov8_collapse(recorded):
    join, inputs, axis, result = load_case(recorded, "yolov8_head_pixels_qdq_s8")
    with pytest.raises(quant.PrecisionLossError, match="input 1"):
        join(inputs, axis)
    assert quant.validate(inputs, result, axis).inputs[1].status == "collapsed"

    kept = join(inputs, axis, qparams="keep")
    assert [row.status for row in quant.validate(inputs, kept, axis).inputs] == ["exact"] * 2
    parts = quant.split(kept, [tensor.shape[axis] for tensor in inputs], axis)
    for part, tensor in zip(parts, inputs, strict=True):
        assert part.qparams == tensor.qparams and np.shares_memory(part.data, kept.data)
        assert_same(part, tensor.data)
