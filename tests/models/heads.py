"""Small detector heads, described once, and exported with the real quantizers.

A head takes a builder and the size of the picture. It returns its result, whose last channels
are the scores. Boxes in 640 pixels leave those no room on an 8-bit grid; boxes in 0..1 do.
"""

import model_builders
import numpy as np
import pytest

ROWS, FEATURES, SCORES = 96, 8, 3


def boxes(net, size):
    return net.scale(net.op("Sigmoid", net.dense(4)), size)


def scores(net, count=SCORES):
    return net.op("Sigmoid", net.dense(count))


def sigmoid(net, size):
    return net.concat(boxes(net, size), scores(net))


def linear_boxes(net, size):
    return net.concat(net.dense(4, size / 8), scores(net))


def softmax(net, size):
    return net.concat(boxes(net, size), net.op("Softmax", net.dense(SCORES)))


def product(net, size):
    return net.concat(boxes(net, size), net.op("Mul", scores(net), scores(net, 1)))


def softmax_product(net, size):
    classes = net.op("Softmax", net.dense(SCORES))
    return net.concat(boxes(net, size), net.op("Mul", classes, scores(net, 1)))


def mean_score(net, size):
    return net.concat(boxes(net, size), net.scale(net.op("Add", scores(net), scores(net)), 0.5))


def nested(net, size):
    return net.concat(boxes(net, size), net.concat(scores(net, 1), scores(net)))


def two_levels(net, size):
    levels = sigmoid(net, size), sigmoid(net, size / 2)
    return net.concat(*levels, axis=0)


def keypoints(net, size):
    points = net.concat(net.dense(2, size / 8), scores(net, 1))
    return net.concat(boxes(net, size), net.reshape(points), scores(net))


def moved_scores(net, size):
    return net.concat(boxes(net, size), net.reshape(net.slice(scores(net, 5), 2, 5)))


def sliced_join(net, size):
    """As in YOLOX, the scores pass through a healthy join first."""
    raw = net.concat(net.dense(4), scores(net))
    decoded = net.scale(net.op("Sigmoid", net.slice(raw, 0, 4)), size / 4)
    return net.concat(decoded, net.slice(raw, 4, 4 + SCORES))


def logits(net, size):
    return net.concat(net.dense(4, 2), net.dense(SCORES))


HEADS = [
    sigmoid, linear_boxes, softmax, product, softmax_product, mean_score, nested, two_levels,
    keypoints, moved_scores, sliced_join, logits,
]  # fmt: skip


class Net:
    """Values are (key, channels). Every tensor has the shape (rows, channels)."""

    def __init__(self, seed=0):
        self.rng = np.random.default_rng(seed)

    def weights(self, channels, gain):
        return np.float32(self.rng.normal(0, gain / FEATURES**0.5, (FEATURES, channels)))


class OnnxNet(Net):
    def __init__(self, seed=0):
        super().__init__(seed)
        self.nodes, self.constants = [], {}

    def constant(self, array):
        self.constants[name := f"c{len(self.constants)}"] = array
        return name, None

    def op(self, op_type, *inputs, channels=None, **options):
        name = f"{op_type}{len(self.nodes)}"
        options["name"] = name
        self.nodes.append((op_type, [key for key, _ in inputs], f"{name}_out", options))
        return f"{name}_out", channels or inputs[0][1]

    def dense(self, channels, gain=1):
        weights = self.constant(self.weights(channels, gain))
        return self.op("MatMul", ("x", None), weights, channels=channels)

    def scale(self, value, factor):
        return self.op("Mul", value, self.constant(np.float32([factor])))

    def reshape(self, value):
        for shape in [(ROWS // 2, -1), (ROWS, -1)]:
            value = self.op("Reshape", value, self.constant(np.int64(shape)))
        return value

    def slice(self, value, start, end):
        limits = [self.constant(np.int64([number])) for number in (start, end, 1)]
        return self.op("Slice", value, *limits, channels=end - start)

    def concat(self, *inputs, axis=1):
        channels = sum(count for _, count in inputs) if axis else None
        return self.op("Concat", *inputs, channels=channels, axis=axis)

    def save(self, result, path):
        inputs, outputs = {"x": ("f4", (ROWS, FEATURES))}, {result[0]: ("f4", (None, result[1]))}
        model = model_builders.onnx_model(self.nodes, inputs, outputs, self.constants)
        del model.opset_import[1:]
        path.write_bytes(model.SerializeToString())


class TfliteNet(Net):
    def __init__(self, seed=0):
        super().__init__(seed)
        self.tensors, self.operators = [((ROWS, FEATURES), None)], []

    def constant(self, array):
        self.tensors.append((array.shape, None, array))
        return len(self.tensors) - 1, None

    def op(self, op_type, *inputs, shape=None, options=None):
        name = {"Sigmoid": "LOGISTIC"}.get(op_type, op_type.upper())
        if op_type in ("Add", "Mul", "Softmax"):
            options = model_builders.tflite_table(f"{op_type}Options", beta=1.0)
        self.tensors.append((shape := shape or self.tensors[inputs[0][0]][0], None))
        result = len(self.tensors) - 1
        self.operators.append((name, [key for key, _ in inputs], [result], options))
        return result, shape[1]

    def dense(self, channels, gain=1):
        operands = self.weights(channels, gain).T, np.zeros(channels, np.float32)
        options = model_builders.tflite_table("FullyConnectedOptions")
        inputs = (0, None), *map(self.constant, operands)
        return self.op("FULLY_CONNECTED", *inputs, shape=(ROWS, channels), options=options)

    def scale(self, value, factor):
        return self.op("Mul", value, self.constant(np.float32([factor])))

    def reshape(self, value):
        for shape in [(ROWS // 2, 2 * value[1]), (ROWS, value[1])]:
            value = self.op("RESHAPE", value, self.constant(np.int32(shape)), shape=shape)
        return value

    def slice(self, value, start, end):
        shape = ROWS, end - start
        limits = [self.constant(np.int32(numbers)) for numbers in ((0, start), shape)]
        return self.op("SLICE", value, *limits, shape=shape)

    def concat(self, *inputs, axis=1):
        shape = np.concatenate([np.empty(self.tensors[key][0]) for key, _ in inputs], axis).shape
        return self.op("CONCATENATION", *inputs, shape=shape, options=axis)

    def save(self, result, path):
        path.write_bytes(
            model_builders.tflite_model(self.tensors, self.operators, [0], [result[0]])
        )


def samples():
    """All have the same rows, or ai-edge-quantizer's moving average would clip some of them."""
    rng = np.random.default_rng(1)
    rows = np.float32(rng.normal(size=(ROWS, FEATURES)))
    return np.array([rng.permutation(rows) for _ in range(2)])


def export_with_onnxruntime(head, size, folder, form, **options):
    tools = pytest.importorskip("onnxruntime.quantization")

    class Reader(tools.CalibrationDataReader):
        feeds = iter({"x": sample} for sample in samples())

        def get_next(self):
            return next(self.feeds, None)

    net, original, path = OnnxNet(), folder / "float.onnx", folder / "model.onnx"
    net.save(head(net, size), original)
    codes = tools.QuantType.QInt8 if form == "QDQ" else tools.QuantType.QUInt8
    options = {"quant_format": tools.QuantFormat[form], "activation_type": codes} | options
    tools.quantize_static(original, path, Reader(), **options)
    return original, path


def export_with_ai_edge_quantizer(head, size, folder, recipe="static_wi8_ai8"):
    tools = pytest.importorskip("ai_edge_quantizer.quantizer")
    recipes = pytest.importorskip("ai_edge_quantizer.recipe")
    net, original, path = TfliteNet(), folder / "float.tflite", folder / "model.tflite"
    net.save(head(net, size), original)
    quantizer = tools.Quantizer(str(original), getattr(recipes, recipe)())
    feeds = {"serving_default": [{"s0": sample} for sample in samples()]}
    result = quantizer.quantize(quantizer.calibrate(feeds, num_threads=1))
    path.write_bytes(result.quantized_model)
    return original, path
