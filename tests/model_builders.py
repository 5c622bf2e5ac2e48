"""Small ONNX and TFLite models, built in memory."""

import numpy as np
import pytest


def onnx_model(nodes, inputs, outputs, constants):
    """`inputs` and `outputs` map names to (dtype, shape)."""
    onnx = pytest.importorskip("onnx")
    helper = onnx.helper

    def values(described):
        return [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(t)), shape)
            for name, (t, shape) in described.items()
        ]

    graph = helper.make_graph(
        [helper.make_node(op, ins, [out], **options) for op, ins, out, options in nodes],
        "graph",
        values(inputs),
        values(outputs),
        [onnx.numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items()],
    )
    versions = {"": 21, "com.microsoft": 1, "custom": 1}
    opsets = [helper.make_opsetid(*item) for item in versions.items()]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets)


def onnx_grid(name, qparams):
    zero_point = np.asarray(qparams.zero_point, qparams.dtype)
    return {f"{name}_s": np.float32(qparams.scale), f"{name}_z": zero_point}


def onnx_join(tensors, axis, qparams, form="qdq"):
    """A model with the inputs x0, x1, ... and the output y."""
    names = [f"x{index}" for index in range(len(tensors))]
    constants = onnx_grid("y", qparams)
    for name, tensor in zip(names, tensors, strict=True):
        constants |= onnx_grid(name, tensor.qparams)
    triples = [[name, f"{name}_s", f"{name}_z"] for name in names]
    options = {"axis": axis, "name": "head"}
    if form == "qdq":
        nodes = [
            *[("DequantizeLinear", triple, f"{triple[0]}_f", {}) for triple in triples],
            ("Concat", [f"{name}_f" for name in names], "y_f", options),
            ("QuantizeLinear", ["y_f", "y_s", "y_z"], "y", {}),
        ]
    else:
        inputs = ["y_s", "y_z", *np.ravel(triples)]
        nodes = [("QLinearConcat", inputs, "y", {**options, "domain": "com.microsoft"})]
    shapes = {name: (t.dtype, t.shape) for name, t in zip(names, tensors, strict=True)}
    return onnx_model(nodes, shapes, {"y": (qparams.dtype, None)}, constants)


def tflite_model(tensors, operators, inputs, outputs, is_old=False):
    """`tensors` are (shape, QParams or None); `operators` are (name, inputs, outputs, axis)."""
    tflite, flatbuffers = pytest.importorskip("tflite"), pytest.importorskip("flatbuffers")
    builder = flatbuffers.Builder()

    def table(kind, **fields):
        getattr(tflite, f"{kind}Start")(builder)
        for field, value in fields.items():
            getattr(tflite, f"{kind}Add{field}")(builder, value)
        return getattr(tflite, f"{kind}End")(builder)

    def numbers(values, dtype="int32"):
        return builder.CreateNumpyVector(np.array(values, dtype).ravel())

    def tables(offsets):
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    def tensor(index, shape, grid):
        fields = {"Shape": numbers(shape), "Name": builder.CreateString(f"t{index}")}
        if grid is not None:
            fields["Type"] = getattr(tflite.TensorType, grid.dtype.name.upper())
            fields["Quantization"] = table(
                "QuantizationParameters",
                Scale=numbers(grid.scale, "float32"),
                ZeroPoint=numbers(grid.zero_point, "int64"),
            )
        return table("Tensor", **fields)

    def operator(index, name, ins, outs, axis):
        fields = {"OpcodeIndex": index, "Inputs": numbers(ins), "Outputs": numbers(outs)}
        if axis is not None:
            kind = f"{name.title()}Options"
            fields["BuiltinOptionsType"] = getattr(tflite.BuiltinOptions, kind)
            fields["BuiltinOptions"] = table(kind, Axis=axis)
        return table("Operator", **fields)

    codes = [getattr(tflite.BuiltinOperator, name) for name, *_ in operators]
    graph = table(
        "SubGraph",
        Tensors=tables([tensor(index, *item) for index, item in enumerate(tensors)]),
        Operators=tables([operator(index, *item) for index, item in enumerate(operators)]),
        Inputs=numbers(inputs),
        Outputs=numbers(outputs),
    )
    opcodes = [
        table("OperatorCode", DeprecatedBuiltinCode=code, BuiltinCode=0 if is_old else code)
        for code in codes
    ]
    model = table(
        "Model",
        Version=3,
        OperatorCodes=tables(opcodes),
        Subgraphs=tables([graph]),
        Buffers=tables([table("Buffer")]),
    )
    builder.Finish(model, b"TFL3")
    return bytes(builder.Output())
