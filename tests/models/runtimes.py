"""Running a model with its runtime's default settings."""

import numpy as np
import pytest

import quant


def run(path, *inputs):
    """The real values of its outputs. Floats are quantized for a TFLite model that takes codes."""
    if path.suffix == ".onnx":
        session = pytest.importorskip("onnxruntime").InferenceSession(path)
        names = [item.name for item in session.get_inputs()]
        return session.run(None, dict(zip(names, inputs, strict=True)))
    interpreter = pytest.importorskip("ai_edge_litert.interpreter").Interpreter(str(path))
    interpreter.allocate_tensors()
    for details, array in zip(interpreter.get_input_details(), inputs, strict=True):
        if array.dtype != details["dtype"]:
            grid = quant.QParams(*details["quantization"], details["dtype"])
            array = quant.quantize(array, grid).data
        interpreter.set_tensor(details["index"], array)
    interpreter.invoke()
    return [
        np.asarray(quant.from_litert(interpreter.get_tensor(details["index"]), details))
        for details in interpreter.get_output_details()
    ]


def check(path):
    """The format's own checker. LiteRT verifies a flatbuffer as it loads it."""
    if path.suffix == ".onnx":
        pytest.importorskip("onnx").checker.check_model(path, full_check=True)
    else:
        pytest.importorskip("ai_edge_litert.interpreter").Interpreter(str(path)).allocate_tensors()
