"""The rounding rules: worked examples, their limits, and the live runtimes."""

import itertools
from importlib.metadata import version

import draw
import model_builders
import numpy as np
import pytest
import reference
from reference import assert_same

import quant
from quant import QParams, QTensor

pytestmark = pytest.mark.filterwarnings("ignore:.*quantized tensor:UserWarning")


def test_ties():
    tensor, grid = QTensor(np.int8([1, 3, 5, -1]), 0.5), QParams(1, 7)
    assert quant.requantize(tensor, grid).data.tolist() == [7, 9, 9, 7]
    assert quant.requantize(tensor, grid, rounding="armnn").data.tolist() == [8, 9, 10, 6]


EXAMPLE_GRID = QParams(0.6, 101, "uint8")
EXAMPLES = [  # a code, its scale and zero point; what each of ROUNDINGS makes of it
    (99, 0.3, 100, (101, 100, 101, 100, 101, 100, 101, 101)),  # -0.5 steps
    (97, 0.3, 100, (99, 99, 99, 100, 100, 99, 100, 100)),  # -1.5 steps
    (70, 0.15, 100, (94, 94, 93, 94, 93, 93, 94, 94)),  # -7.5 steps
    (243, 0.06, 100, (115, 115, 115, 115, 115, 115, 116, 115)),  # 14.3 steps
]


def test_worked_examples_tell_every_rule_apart():
    inputs = [QTensor(np.uint8([code]), scale, zero) for code, scale, zero, _ in EXAMPLES]
    results = list(zip(*(codes for *_, codes in EXAMPLES), strict=True))
    assert all(a != b for a, b in itertools.combinations(results, 2))
    for rounding, codes in zip(quant.ROUNDINGS, results, strict=True):
        result = quant.concat(inputs, qparams=EXAMPLE_GRID, rounding=rounding)
        assert tuple(result.data) == codes
        assert quant.validate(inputs, result).matches == (rounding,)


@pytest.mark.parametrize(
    ("rounding", "tensor", "grid", "needed"),
    [
        ("tflite-reference", QTensor(np.uint16([1]), 1), QParams(2), "int8 or uint8 or int16"),
        ("tflite-reference", np.float32([1]), QParams(2, 0, "uint16"), "int8 or uint8 or int16"),
        ("tflite-reference", QTensor(np.int8([1]), [1], axis=0), QParams(2), "per-tensor"),
        ("tflite-concat", QTensor(np.int8([1]), 1), QParams(2, 0, "uint8"), "uint8"),
        ("xnnpack", QTensor(np.uint8([1]), 1), QParams(2), "same dtype"),
        ("xnnpack", QTensor(np.int8([1]), 1), QParams(257), "ratio"),
        ("xnnpack", QTensor(np.int8([1]), 129), QParams(1), "ratio"),
        ("xnnpack-2.5", QTensor(np.uint8([1]), 1), QParams(2), "same dtype"),
        ("xnnpack-2.5", QTensor(np.int8([1]), 1), QParams(257), "ratio"),
        ("xnnpack-2.5", QTensor(np.int8([1]), 128.0001), QParams(1), r"not 128\.0001"),
    ],
)
def test_conversions_outside_a_rule_are_refused(rounding, tensor, grid, needed):
    with pytest.raises(ValueError, match=f"input 0.*{needed}"):
        quant.concat([tensor], qparams=grid, rounding=rounding)


@pytest.mark.parametrize("rounding", quant.ROUNDINGS)
def test_an_input_on_the_grid_is_copied_under_every_rule(rounding):
    tensor = QTensor(np.int16([[-32768, 5, 32767]]), [1e37, 1, 1e-44], 3, axis=1)
    assert_same(quant.concat([tensor], qparams=tensor.qparams, rounding=rounding), tensor.data)


def joins(rng, dtype):
    """Every code, on grids that make ties and on others."""
    codes = np.arange(256).astype(dtype).reshape(1, 256)
    for _ in range(25):
        yield [draw.on(draw.grid(rng, dtype), codes) for _ in range(2)], draw.grid(rng, dtype)


@pytest.mark.parametrize("form", ["qdq", "qoperator"])
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_onnx_runtime(rng, dtype, form):
    onnxruntime = pytest.importorskip("onnxruntime")
    for tensors, grid in joins(rng, dtype):
        model = model_builders.onnx_join(tensors, 1, grid, form).SerializeToString()
        feed = {f"x{index}": tensor.data for index, tensor in enumerate(tensors)}
        (theirs,) = onnxruntime.InferenceSession(model).run(None, feed)
        assert_same(quant.concat(tensors, 1, qparams=grid), theirs)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_pytorch(rng, dtype):
    torch = pytest.importorskip("torch")
    rounding = "torch-" + ".".join(torch.__version__.split(".")[:2])
    if rounding not in quant.ROUNDINGS:
        pytest.skip(f"no rule is named for PyTorch {torch.__version__}")
    for tensors, grid in joins(rng, dtype):
        inputs = [quant.to_torch(tensor) for tensor in tensors]
        theirs = torch.ops.quantized.cat(inputs, 1, grid.scale, grid.zero_point)
        assert_same(
            quant.concat(tensors, 1, qparams=grid, rounding=rounding), theirs.int_repr().numpy()
        )
        x = draw.array(rng, 512, "float32")
        theirs = torch.quantize_per_tensor(
            torch.from_numpy(x), grid.scale, grid.zero_point, theirs.dtype
        )
        assert_same(quant.quantize(x, grid, rounding=rounding), theirs.int_repr().numpy())


def litert(described, operators, arrays, result, resolver="AUTO"):
    """What LiteRT leaves in the tensor `result`, when the first tensors hold `arrays`."""
    module = pytest.importorskip("ai_edge_litert.interpreter")
    model = model_builders.tflite_model(described, operators, list(range(len(arrays))), [result])
    interpreter = module.Interpreter(
        model_content=model, experimental_op_resolver_type=module.OpResolverType[resolver]
    )
    interpreter.allocate_tensors()
    for index, array in enumerate(arrays):
        interpreter.set_tensor(index, array)
    interpreter.invoke()
    return quant.from_litert(interpreter.get_tensor(result), interpreter.get_output_details()[0])


def installed_xnnpack():
    pytest.importorskip("ai_edge_litert")
    release = tuple(map(int, version("ai-edge-litert").split(".")[:2]))
    return "xnnpack" if release < (2, 5) else "xnnpack-2.5"


@pytest.mark.parametrize(
    ("rounding", "dtype", "resolver"),
    [
        ("tflite-concat", "uint8", "BUILTIN_WITHOUT_DEFAULT_DELEGATES"),
        ("tflite-reference", "int8", "BUILTIN_REF"),
        ("tflite-reference", "uint8", "BUILTIN_REF"),
        ("xnnpack", "int8", "AUTO"),
        ("xnnpack", "uint8", "AUTO"),
    ],
)
def test_litert(rng, rounding, dtype, resolver):
    rounding = installed_xnnpack() if rounding == "xnnpack" else rounding
    for tensors, grid in joins(rng, dtype):
        described = [(tensor.shape, tensor.qparams) for tensor in tensors] + [((1, 512), grid)]
        operators = [("CONCATENATION", [0, 1], [2], 1)]
        if rounding != "tflite-concat":
            described += [((1, 256), grid)] * 2
            operators = [("QUANTIZE", [i], [i + 3], None) for i in (0, 1)]
            operators.append(("CONCATENATION", [3, 4], [2], 1))
        theirs = litert(described, operators, [tensor.data for tensor in tensors], 2, resolver)
        assert theirs.qparams == grid
        assert_same(quant.concat(tensors, 1, qparams=grid, rounding=rounding), theirs.data)


@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_xnnpack_at_every_ratio_and_from_floats(rng, dtype):
    codes, rounding = np.arange(256).astype(dtype), installed_xnnpack()
    for ratio in [2.0**-8, 1, 2.0**7, *2 ** rng.uniform(-8, 7, 40)]:
        grid = draw.grid(rng, dtype)
        tensor = QTensor(codes, grid.scale * ratio, draw.array(rng, (), dtype))
        ties = np.float32((np.arange(-128, 128) + 0.5) * grid.scale)
        for source, own in [(tensor, tensor.qparams), (ties, None)]:
            data = ties if own is None else codes
            theirs = litert(
                [((256,), own), ((256,), grid)], [("QUANTIZE", [0], [1], None)], [data], 1
            )
            assert_same(quant.concat([source], qparams=grid, rounding=rounding), theirs.data)


def test_q31_at_extreme_ratios():
    for power in range(-60, 61, 3):
        tensor, grid = QTensor(np.arange(256).astype(np.int8), 1.3 * 2.0**power, 5), QParams(1, -3)
        expected = reference.codes(tensor, grid, "tflite-reference")
        assert_same(quant.requantize(tensor, grid, rounding="tflite-reference"), expected)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize(
    ("source", "target"),
    [("int16", "int16"), ("int16", "int8"), ("int8", "int16"), ("float32", "int16")],
)
def test_litert_on_every_int16(rng, source, target):
    codes = np.arange(-32768, 32768).astype(source)
    for ratio in [0.5, 1 / 256, 256, *2 ** rng.uniform(-12, 12, 12)]:
        grid = QParams(0.01, 0 if target == "int16" else -9, target)
        own = (
            None if "f" in source else QParams(0.01 * ratio, 0 if source == "int16" else 5, source)
        )
        data = np.float32(codes * min(ratio, 2) / 100) if own is None else codes
        described = [(codes.shape, own), (codes.shape, grid)]
        theirs = litert(described, [("QUANTIZE", [0], [1], None)], [data], 1, "BUILTIN_REF")
        tensor = data if own is None else draw.on(own, data)
        assert_same(quant.concat([tensor], qparams=grid, rounding="tflite-reference"), theirs.data)


@pytest.mark.usefixtures("isa")
def test_int16_under_q31_saturates():
    for power in range(-40, 41, 4):
        tensor = QTensor(np.arange(0, 65536, 37).astype(np.int16), 1.3 * 2.0**power, -32768)
        expected = reference.codes(tensor, QParams(1, 9, "int16"), "tflite-reference")
        result = quant.requantize(tensor, QParams(1, 9, "int16"), rounding="tflite-reference")
        assert_same(result, expected)
