"""Tensors from and to PyTorch and LiteRT."""

import sys
from types import SimpleNamespace

import draw
import model_builders
import numpy as np
import pytest
import reference
from reference import assert_same

import quant
from quant import QParams, QTensor


@pytest.mark.filterwarnings("ignore:.*quantized tensor:UserWarning")
@pytest.mark.parametrize("axis", [None, 1])
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_torch_round_trip(rng, dtype, axis):
    pytest.importorskip("torch")
    for _ in range(20):
        tensor = draw.tensor(rng, (2, 3, 4, 5), dtype, axis, lambda x: draw.scattered(rng, x))
        theirs = quant.to_torch(tensor)
        np.testing.assert_allclose(theirs.dequantize(), reference.real(tensor), rtol=1e-6)
        back = quant.from_torch(theirs)
        assert back.qparams == tensor.qparams
        assert_same(back, tensor.data)


def test_plain_torch_tensors():
    torch = pytest.importorskip("torch")
    codes = torch.arange(6, dtype=torch.int8).reshape(2, 3).T
    assert np.shares_memory(QTensor(codes, 0.5).data, codes.numpy())
    assert_same(quant.from_torch(torch.ones(2, requires_grad=True)), np.ones(2, np.float32))
    with pytest.raises(TypeError, match="int16"):
        quant.to_torch(QTensor(np.int16([1]), 1))


def test_litert_details():
    codes, floats = np.int8([[1, 2]]), np.float32([1])
    assert quant.from_litert(floats, {"quantization": (0.0, 0)}) is floats
    assert quant.from_litert(codes, {"quantization": (0.0, 0)}) is codes
    assert quant.from_litert(codes, {"quantization": (0.5, 3)}).qparams == QParams(0.5, 3)
    channels = {"scales": [1, 2], "zero_points": [0, 0], "quantized_dimension": 1}
    details = {"quantization": (0.0, 0), "quantization_parameters": channels}
    assert quant.from_litert(codes, details).qparams == QParams([1, 2], axis=1)
    with pytest.raises(TypeError, match="uint8"):
        quant.from_litert(codes, {"dtype": np.uint8, "quantization": (0.5, 3)})


def save_litert_model(folder, grid):
    tensors = [((1, 2), grid), ((1, 2), grid), ((1, 4), grid)]
    model = model_builders.tflite_model(tensors, [("CONCATENATION", [0, 1], [2], 1)], [0, 1], [2])
    (folder / "m.tflite").write_bytes(model)
    return str(folder / "m.tflite")


def test_the_interpreters_details(tmp_path):
    litert, codes = pytest.importorskip("ai_edge_litert.interpreter"), np.int8([[1, 2, 3, 4]])
    grid = QParams(0.5, 3)
    (details,) = litert.Interpreter(save_litert_model(tmp_path, grid)).get_output_details()
    assert quant.from_litert(codes, details).qparams == grid
    unset = SimpleNamespace(scale=0.0, zero_point=0, dtype=grid.dtype, axis=None)
    (details,) = litert.Interpreter(save_litert_model(tmp_path, unset)).get_output_details()
    assert details["quantization_parameters"]["scales"].tolist() == [0]
    assert quant.from_litert(codes, details) is codes


def test_a_compiled_models_details_hold_no_grid(tmp_path):
    litert = pytest.importorskip("ai_edge_litert.compiled_model")
    model = litert.CompiledModel.from_file(save_litert_model(tmp_path, QParams(0.5, 3)))
    (signature,) = model.get_signature_list()
    (of_model,) = model.get_output_tensor_details(signature).values()
    for details in (of_model, model.create_output_buffers(0)[0].get_tensor_details()):
        with pytest.raises(ValueError, match="Interpreter"):
            quant.from_litert(np.int8([[1, 2, 3, 4]]), details)
    for plain in (np.float32([1]), np.int32([1])):
        assert quant.from_litert(plain, {**of_model, "dtype": plain.dtype.name}) is plain


def test_a_missing_dependency_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ImportError, match=r"quant-tensor\[torch\]"):
        quant.to_torch(np.ones(1))


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2fnuz"])
def test_torch_tensors_of_types_that_numpy_lacks(name):
    torch = pytest.importorskip("torch")
    theirs = torch.tensor([[1.0, -2], [0.5, 3]]).to(getattr(torch, name)).T
    ours = quant.from_torch(theirs)
    assert ours.dtype.name == name and ours.astype(float).tolist() == theirs.tolist()
    assert quant.to_torch(ours).dtype == theirs.dtype
    assert quant.to_torch(quant.concat([theirs])).tolist() == theirs.tolist()
    scale = torch.full((2, 1), 2, dtype=torch.bfloat16)
    tensor = quant.quantize(theirs, QParams(0.5)) if name == "bfloat16" else QTensor(theirs, scale)
    assert tensor[0, 1] == (0.5 if name == "bfloat16" else 1)


@pytest.mark.filterwarnings("ignore:.*quantized tensor:UserWarning")
def test_fractional_zero_points_become_offsets():
    torch = pytest.importorskip("torch")
    scales, zero_points = torch.tensor([0.1, 0.2]), torch.tensor([3.25, -300.5])
    theirs = torch.quantize_per_channel(torch.rand(2, 9) * 70, scales, zero_points, 0, torch.quint8)
    ours = quant.from_torch(theirs)
    assert_same(ours.offset, (-zero_points * scales).numpy())
    np.testing.assert_allclose(ours, theirs.dequantize(), atol=1e-5)
    with pytest.raises(TypeError, match="offset="):
        quant.to_torch(ours)
