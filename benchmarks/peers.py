"""Each library's quickest way to run a case: one call for a new result, one into a given array.

A contender returns those two calls, or None if it cannot run the case.
"""

import math
import os
import sys
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.path.append(str(Path(__file__).parent.parent / "tests"))

import cv2
import model_builders
import numpy as np
import onnxruntime
import openvino
import torch
from ai_edge_litert.interpreter import Interpreter
from cases import Case
from measuring import Call
from openvino import opset13

import quant

Calls = tuple[Call, Call] | None
Arrays = list[np.ndarray]


def with_quant(case: Case, arrays: Arrays, out: np.ndarray, threads: int) -> Calls:
    tensors, axis, grid = case.tensors(arrays), case.axis, case.grids and case.grids[-1]
    plan, concat = quant.plan_concat(tensors, axis, qparams=grid), quant.concat
    target = plan(tensors, out=out)
    return lambda: concat(tensors, axis, qparams=grid), lambda: plan(tensors, out=target)


def tables(case: Case) -> list[np.ndarray | None]:
    """A 256-entry table for each input that needs converting."""
    if not case.converts:
        return [None] * len(case.shapes)
    *grids, target = case.grids
    codes = [np.arange(256).astype(grid.dtype) for grid in grids]
    return [
        None if tensor.qparams == target else quant.requantize(tensor, target).data
        for tensor in case.tensors(codes)
    ]


def as_rows(case: Case, arrays: Arrays) -> Arrays:
    return [array.reshape(math.prod(case.shape[: case.axis]), -1) for array in arrays]


def with_numpy(case: Case, arrays: Arrays, out: np.ndarray, threads: int) -> Calls:
    axis, concatenate = case.axis, np.concatenate
    if threads > 1:
        return None
    if not case.converts:
        return lambda: concatenate(arrays, axis), lambda: concatenate(arrays, axis, out)
    pairs = list(zip(tables(case), arrays, strict=True))

    def join(out: np.ndarray | None = None) -> np.ndarray:
        return concatenate([x if t is None else t.take(x.view("u1")) for t, x in pairs], axis, out)

    return join, lambda: join(out)


def with_numpy_records(case: Case, arrays: Arrays, out: np.ndarray, threads: int) -> Calls:
    """Assigning each run as one opaque field is quicker than `concatenate` for short runs."""
    if threads > 1 or case.converts:
        return None
    runs = [x.view(f"V{x[0].nbytes}")[:, 0] for x in as_rows(case, arrays)]
    row, shape = np.dtype([("", run.dtype) for run in runs]), case.shape

    def join(out: np.ndarray) -> np.ndarray:
        records = out.ravel().view(row)
        for field, run in zip(row.names, runs, strict=True):
            records[field] = run
        return out

    return lambda: join(np.empty(shape, case.dtype)), lambda: join(out)


def with_pytorch(case: Case, arrays: Arrays, out: np.ndarray, threads: int) -> Calls:
    torch.set_num_threads(threads)
    axis = case.axis
    if not case.converts:
        tensors, target = list(map(torch.from_numpy, arrays)), torch.from_numpy(out)
        return lambda: torch.cat(tensors, axis), lambda: torch.cat(tensors, axis, out=target)
    tensors, grid, order = list(map(quant.to_torch, case.tensors(arrays))), case.grids[-1], None
    if (axis, out.ndim) == (3, 4):  # its channels-last kernel is much the quickest
        tensors, axis, order = [t.permute(0, 3, 1, 2) for t in tensors], 1, (0, 2, 3, 1)
    cat, scale, zero_point = torch.ops.quantized.cat, grid.scale, grid.zero_point

    def join() -> Any:
        return cat(tensors, axis, scale, zero_point)

    join.fetch = lambda result: (result.permute(order) if order else result).int_repr()
    return join, join


def with_onnx_runtime(case: Case, arrays: Arrays, out: np.ndarray, threads: int) -> Calls:
    feed = {f"x{index}": array for index, array in enumerate(arrays)}
    if case.converts:
        model = model_builders.onnx_join(
            case.tensors(arrays), case.axis, case.grids[-1], "qoperator"
        )
    else:
        inputs = {name: (array.dtype, array.shape) for name, array in feed.items()}
        nodes = [("Concat", list(feed), "y", {"axis": case.axis})]
        model = model_builders.onnx_model(nodes, inputs, {"y": (out.dtype, out.shape)}, {})
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    binding = session.io_binding()
    for name, array in feed.items():
        binding.bind_cpu_input(name, array)
    binding.bind_output("y", "cpu", 0, out.dtype.type, out.shape, out.ctypes.data)
    return lambda: session.run(None, feed)[0], lambda: session.run_with_iobinding(binding)


def with_openvino(case: Case, arrays: Arrays, out: np.ndarray, threads: int) -> Calls:
    if case.nbytes < 1 << 20 or len(arrays) > 16 or out.dtype.kind == "f":
        return None  # it is slow to compile, and has been the quickest only on large 8-bit joins
    nodes = inputs = [opset13.parameter(list(array.shape), array.dtype.type) for array in arrays]
    if case.converts:
        *grids, target = case.grids
        ends = np.float32([np.iinfo(out.dtype).min, np.iinfo(out.dtype).max])
        limits = [*(ends - target.zero_point) * target.scale, *ends]
        nodes = []
        for node, grid in zip(inputs, grids, strict=True):
            centred = opset13.subtract(opset13.convert(node, "f32"), np.float32(grid.zero_point))
            real = opset13.multiply(centred, np.float32(grid.scale))
            nodes.append(opset13.convert(opset13.fake_quantize(real, *limits, 256), out.dtype.type))
    model = openvino.Model([opset13.concat(nodes, case.axis)], inputs)
    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "ENABLE_CPU_PINNING": False,
    }
    request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
    for index, array in enumerate(arrays):
        request.set_input_tensor(index, openvino.Tensor(array, shared_memory=True))
    request.set_output_tensor(0, openvino.Tensor(out, shared_memory=True))
    return lambda: request.infer()[0], lambda: request.infer(share_outputs=True)


def with_litert(case: Case, arrays: Arrays, out: np.ndarray, threads: int) -> Calls:
    """The second call is `invoke` alone, with the inputs already in the interpreter."""
    if case.dtype == "float16" or case.nbytes > 1 << 29:
        return None
    *grids, target = case.grids or [None] * (len(arrays) + 1)
    tensors, result = [*zip(case.shapes, grids, strict=True), (case.shape, target)], len(arrays)
    operators, joined = [], list(range(result))
    for index, grid in enumerate(grids):
        if grid != target:
            joined[index] = len(tensors)
            operators.append(("QUANTIZE", [index], [len(tensors)], None))
            tensors.append((case.shapes[index], target))
    operators.append(("CONCATENATION", joined, [result], case.axis))
    content = model_builders.tflite_model(tensors, operators, range(result), [result])
    interpreter = Interpreter(model_content=content, num_threads=threads)
    interpreter.allocate_tensors()

    def join() -> np.ndarray:
        for index, array in enumerate(arrays):
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return interpreter.get_tensor(result)

    return join, lambda: interpreter.invoke()


def with_opencv(case: Case, arrays: Arrays, out: np.ndarray, threads: int) -> Calls:
    cv2.setNumThreads(threads)
    *images, target = as_rows(case, [*arrays, out])
    widths, combine = [image.shape[1] for image in images], cv2.hconcat
    if max(widths) <= 4 and sum(widths) <= 16 and len(target) > 100:  # as channels of an image
        height = math.gcd(len(target), 32)
        *images, target = (x.reshape(height, -1, x.shape[1]) for x in [*images, target])
        combine = cv2.merge
        if widths == [3, 1] and case.dtype in ("uint8", "float32"):

            def combine(parts: Arrays, out: np.ndarray | None = None) -> np.ndarray:
                return cv2.insertChannel(
                    parts[1], cv2.cvtColor(parts[0], cv2.COLOR_RGB2RGBA, out), 3
                )

    if not case.converts:
        return lambda: combine(images), lambda: combine(images, target)
    pairs = list(zip(tables(case), images, strict=True))

    def join(out: np.ndarray | None = None) -> np.ndarray:
        return combine([x if t is None else cv2.LUT(x.view("u1"), t) for t, x in pairs], out)

    return join, lambda: join(target)


PEERS = [
    ("NumPy", with_numpy),
    ("NumPy", with_numpy_records),
    ("PyTorch", with_pytorch),
    ("ONNX Runtime", with_onnx_runtime),
    ("OpenVINO", with_openvino),
    ("LiteRT", with_litert),
    ("OpenCV", with_opencv),
]
