"""ONNX's own tests of QuantizeLinear and DequantizeLinear, from the installed package."""

import warnings

import numpy as np
import pytest

import quant

onnx = pytest.importorskip("onnx")


@pytest.fixture(scope="module")
def cases():
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):  # other operators' examples overflow on purpose
        found = collect_testcases(None)
    ours = (["QuantizeLinear"], ["DequantizeLinear"])
    return [case for case in found if [node.op_type for node in case.model.graph.node] in ours]


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def run(node, dtype, x, scale, zero_point=0):
    attributes = {attribute.name: attribute.i for attribute in node.attribute}
    axis, size = attributes.get("axis", 1), attributes.get("block_size")
    options = {"axis": axis if np.size(scale) > 1 else None}
    if size:
        options = {"block": [size if other == axis else 1 for other in range(x.ndim)]}
    if node.op_type == "DequantizeLinear":
        return quant.QTensor(x, scale, zero_point, **options).dequantize(dtype)
    return quant.quantize(x, quant.QParams(scale, zero_point, dtype, **options)).data


@pytest.mark.usefixtures("isa")
def test_every_node_test(cases):
    assert len(cases) >= 23
    for case in cases:
        for inputs, (output,) in case.data_sets:
            expected = as_array(output)
            result = run(case.model.graph.node[0], expected.dtype, *map(as_array, inputs))
            assert result.dtype == expected.dtype
            np.testing.assert_array_equal(result.astype(float), expected.astype(float), case.name)
