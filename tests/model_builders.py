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
        [
            helper.make_node(op, ins, [out] if isinstance(out, str) else out, **options)
            for op, ins, out, options in nodes
        ],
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
    """`tensors` are (shape, QParams or None), and then a constant's array if they have one.

    `operators` are (name, inputs, outputs, options); a number for the options is a join's axis.
    """
    return tflite_bytes(tflite_object(tensors, operators, inputs, outputs, is_old))


def tflite_schema():
    return pytest.importorskip("ai_edge_litert.schema_py_generated")


def tflite_table(kind, **fields):
    table = getattr(tflite_schema(), f"{kind}T")()
    vars(table).update(fields)
    return table


def tflite_object(tensors, operators, inputs, outputs, is_old=False):
    schema, buffers, codes = tflite_schema(), [tflite_table("Buffer")], {}

    def tensor(index, shape, grid, array=None):
        stored = tflite_table("Tensor", shape=list(shape), name=f"t{index}")
        if array is not None:
            stored.type, stored.buffer = type_of(array), len(buffers)
            buffers.append(tflite_table("Buffer", data=np.frombuffer(array.tobytes(), np.uint8)))
        if grid is not None:
            stored.type = type_of(grid)
            stored.quantization = tflite_table(
                "QuantizationParameters",
                scale=np.ravel(grid.scale).tolist(),
                zeroPoint=np.ravel(grid.zero_point).tolist(),
                quantizedDimension=grid.axis or 0,
            )
        return stored

    def type_of(item):
        return getattr(schema.TensorType, item.dtype.name.upper())

    def operator(name, ins, outs, options):
        index = codes.setdefault(getattr(schema.BuiltinOperator, name), len(codes))
        stored = tflite_table("Operator", opcodeIndex=index, inputs=ins, outputs=outs)
        if isinstance(options, int):
            options = tflite_table(f"{name.title()}Options", axis=options)
        if options is not None:
            stored.builtinOptions = options
            stored.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__[:-1])
        return stored

    def named(indices):
        return [tflite_table("TensorMap", name=f"s{at}", tensorIndex=at) for at in indices]

    graph = tflite_table(
        "SubGraph",
        tensors=[tensor(index, *item) for index, item in enumerate(tensors)],
        operators=[operator(*item) for item in operators],
        inputs=inputs,
        outputs=outputs,
    )
    opcodes = [
        tflite_table(
            "OperatorCode", deprecatedBuiltinCode=min(code, 127), builtinCode=0 if is_old else code
        )
        for code in codes
    ]
    signature = tflite_table(
        "SignatureDef", signatureKey="serving_default", inputs=named(inputs), outputs=named(outputs)
    )
    return tflite_table(
        "Model",
        version=3,
        operatorCodes=opcodes,
        subgraphs=[graph],
        buffers=buffers,
        signatureDefs=[signature],
    )


def tflite_bytes(model):
    builder = pytest.importorskip("flatbuffers").Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())
