"""What the audit concludes from a graph."""

import math

import numpy as np
import pytest
from sketches import BOXES, MIDDLE, SCORES

import quant
from quant import QParams
from quant.models import bounds

onnx = pytest.importorskip("onnx")
FLOAT, HALF = onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16
MIXED = [2.5, 2.5, 1 / 256, 1 / 256]


def per_axis(scales, axis):
    return QParams(scales, -128, axis=axis)


def test_steps_that_grow_over_two_joins(net):
    inner = net.qdq(net.concat(net.on(SCORES), net.on(MIDDLE)), MIDDLE)
    outer = net.qdq(net.concat(inner, net.on(BOXES)), BOXES)
    assert net.statuses(outer) == ["collapsed ok", "collapsed ok"]


def test_a_float_join_into_a_join(net):
    inner = net.concat(net.on(SCORES), net.on(QParams(1 / 128)))
    outer = net.qdq(net.concat(net.on(BOXES), inner), BOXES)
    assert net.statuses(outer) == ["collapsed collapsed", "ok collapsed"]


@pytest.mark.parametrize(
    "between",
    [
        lambda net, x: net("Relu", x),
        lambda net, x: net("Cast", net("Cast", x, to=HALF), to=FLOAT),
        lambda net, x: net("Transpose", net("Flatten", x)),
        lambda net, x: net("Tile", x, [1, 1, 2]),
        lambda net, x: net.qdq(x, QParams(0.01, -32768, "int16")),
    ],
)
def test_a_later_grid(net, between):
    assert net.statuses(net.qdq(between(net, net.head()), BOXES)) == ["ok collapsed"]


def test_a_grid_behind_a_slice_is_not_blamed(net):
    boxes = net("Slice", net.head(), [0], [4], [1])
    assert net.statuses(net.qdq(boxes, BOXES)) == ["ok ok"]


@pytest.mark.parametrize(("start", "status"), [(0, "ok"), (2, "collapsed"), (4, "collapsed")])
def test_a_slice_of_a_join_has_the_range_of_its_part(net, start, status):
    inner = net.qdq(net.concat(net.on(MIDDLE), net.on(SCORES)), MIDDLE)
    part = net("Slice", net("Transpose", inner, perm=[0, 2, 1]), [start], [start + 4], [-1])
    outer = net.qdq(net.concat(net.on(BOXES, (1, 9, 4)), part), BOXES)
    assert net.statuses(outer) == ["ok ok", f"ok {status}"]


def test_a_zero_point_that_comes_through_a_cast(net):
    zero = net("Cast", np.int32(-128), to=onnx.TensorProto.INT8)
    net("QuantizeLinear", joined := net.head(), 2.5, zero)
    assert net.statuses(joined) == ["ok collapsed"]
    assert quant.audit(net.path).nodes[0].output.qparams == BOXES


@pytest.mark.parametrize("order", [1, -1])
def test_two_grids_on_one_result(net, order):
    joined, fine = net.head(), QParams(0.01, -32768, "int16")
    outputs = [net.qdq(joined, grid) for grid in [fine, BOXES][::order]]
    assert net.statuses(*outputs) == ["ok collapsed"]


@pytest.mark.parametrize(
    ("written", "read", "status"), [(BOXES, SCORES, "collapsed"), (SCORES, MIDDLE, "ok")]
)
def test_codes_that_are_read_on_another_grid(net, written, read, status):
    second = net.dq(net.q(net.input(), written), read)
    assert net.statuses(net.qdq(net.concat(net.on(BOXES), second), BOXES)) == [f"ok {status}"]


@pytest.mark.parametrize("order", [1, -1])
def test_branches_that_reuse_names(net, order):
    def branch(grid):
        nodes = [
            onnx.helper.make_node("DequantizeLinear", [codes, "s", "z"], ["a"]),
            onnx.helper.make_node("Concat", [boxes, "a"], ["joined"], axis=1),
        ]
        arrays = {"s": np.float32(grid.scale), "z": np.int8(-128)}
        constants = [onnx.numpy_helper.from_array(array, name) for name, array in arrays.items()]
        result = onnx.helper.make_tensor_value_info("joined", FLOAT, None)
        return onnx.helper.make_graph(nodes, "branch", [], [result], constants)

    codes, boxes = net.input(dtype="i1"), net.on(BOXES)
    first, second = map(branch, [SCORES, MIDDLE][::order])
    chosen = net("If", net.input((), "?"), then_branch=first, else_branch=second)
    found = quant.audit(net.save(net.qdq(chosen, BOXES)))
    assert [node.status for node in found.nodes] == ["collapsed", "ok"]
    with pytest.raises(ValueError, match="branch or a loop"):
        quant.repair(net.path, net.path.with_stem("out"))


@pytest.mark.parametrize("opset", [13, 21])
@pytest.mark.parametrize("before", ["Identity", "Mystery"])
def test_a_local_function(net, opset, before):
    source = net(before, net.input(), domain="custom" * (before == "Mystery"))
    joined = net("Join", net.on(BOXES), net.qdq(source, SCORES), domain="local")
    model = net.model(net.qdq(joined, BOXES))
    body = [onnx.helper.make_node("Concat", ["a", "b"], ["c"], axis=1)]
    opsets = [onnx.helper.make_opsetid("", opset)]
    model.functions.append(onnx.helper.make_function("local", "Join", "ab", "c", body, opsets))
    model.opset_import.add(domain="local", version=1)
    onnx.save(model, net.path)
    assert [item.status for item in quant.audit(net.path).nodes[0].inputs] == ["ok", "collapsed"]


def test_nodes_out_of_order(net):
    result = net.qdq(net.head(), BOXES)
    net.nodes.reverse()
    assert net.statuses(result) == ["ok collapsed"]


def last_axis(net, scales):
    parts = [net.on(per_axis(MIXED, -1), (3, 4)) for _ in range(2)]
    return net.qdq(net.concat(*parts, axis=0), per_axis(scales, -1))


def joined_on_last_axis(net, scales):
    parts = [net.on(grid, (3, 2)) for grid in (BOXES, SCORES)]
    return net.qdq(net.concat(*parts, axis=-1), per_axis(scales, -1))


def transposed_before(net, scales):
    parts = [net("Transpose", net.on(per_axis(MIXED, 0), (4, 4))) for _ in range(2)]
    return net.qdq(net.concat(*parts, axis=0), per_axis(scales, 1))


def transposed_after(net, scales):
    joined = net.concat(net.on(BOXES, (4, 2)), net.on(SCORES, (4, 2)))
    return net.qdq(net("Transpose", joined), per_axis(scales, 0))


def transposed_codes(net, scales):
    codes = net("Transpose", net.q(net.input((4, 3)), per_axis(MIXED, 0)))
    part = net.dq(codes, per_axis(MIXED, 1))
    return net.qdq(net.concat(part, part, axis=0), per_axis(scales, 1))


def split_before(net, scales):
    halves = net("Split", net.on(per_axis(MIXED[::-1], 1), (3, 4)), [2, 2], axis=1, outputs=2)
    return net.qdq(net.concat(*halves[::-1]), per_axis(scales, 1))


def reshaped_after(net, scales):
    joined = net.concat(net.on(BOXES, (1, 2, 3, 3)), net.on(SCORES, (1, 2, 3, 3)))
    return net.qdq(net("Reshape", joined, [4, 9]), per_axis(scales, 0))


@pytest.mark.parametrize("domain", ["", "com.microsoft"])
@pytest.mark.parametrize(("scales", "status"), [(MIXED, "ok"), (MIXED[::-1], "collapsed")])
@pytest.mark.parametrize(
    "build",
    [
        *(last_axis, joined_on_last_axis, transposed_before, transposed_after),
        *(transposed_codes, split_before, reshaped_after),
    ],
)
def test_channels_meet_their_own_scales(net, build, scales, status, domain):
    net.domain = domain
    assert quant.audit(net.save(build(net, scales))).nodes[0].status == status


def test_channels_that_cannot_be_followed_are_unknown(net):
    joined = net.concat(net.on(BOXES, (2, 3)), net.on(SCORES, (2, 3)), axis=0)
    grid = per_axis(np.repeat(MIXED, 3), 0)
    assert net.statuses(net.qdq(net("Reshape", joined, [-1]), grid)) == ["ok unknown"]


def test_a_fine_channel_is_remembered_through_a_reshape(net):
    flat = net("Reshape", net.on(per_axis(MIXED, 0), (4, 3)), [1, -1])
    assert net.statuses(net.qdq(net.concat(flat, flat), BOXES)) == ["collapsed collapsed"]


@pytest.mark.parametrize(
    ("build", "span"),
    [
        (lambda net, x: net("Sigmoid", x), 1),
        (lambda net, x: net("Softmax", x), 1),
        (lambda net, x: net("Tanh", x), 2),
        (lambda net, x: net("Clip", x, 0.0, 6.0), 6),
        (lambda net, x: net("Mul", net("Sigmoid", x), net("Softmax", x)), 1),
        (lambda net, x: net("Add", net("Sigmoid", x), net("Tanh", x)), 3),
        (lambda net, x: net("ReduceSum", net("Sigmoid", x), [1]), 4),
        (lambda net, x: net("Sub", 1.0, net("Sigmoid", x)), 1),
        (lambda net, x: net("Div", net("Sigmoid", x), 4.0), 0.25),
        (lambda net, x: net("Min", net("Relu", x), 3.0), 3),
        (lambda net, x: net("MaxPool", net("Sigmoid", x), kernel_shape=[1]), 1),
        (lambda net, x: net("Relu", net.qdq(x, QParams(1, 123))), 4),
        (lambda net, x: net("Mul", net("Sigmoid", x), 100.0), 100),
    ],
)
def test_what_operators_prove(net, build, span):
    joined = net.concat(net.on(BOXES), build(net, net.input()))
    item = quant.audit(net.save(net.qdq(joined, BOXES))).nodes[0].inputs[1]
    assert item.levels == pytest.approx(1 + span / 2.5)
    assert item.status == ("ok" if span == 100 else "collapsed")


@pytest.mark.parametrize(
    ("bound", "function"),
    [
        (bounds.multiply, np.multiply),
        (bounds.divide, np.divide),
        (bounds.subtract, np.subtract),
        (bounds.power, np.power),
        (bounds.maximum, np.maximum),
        (lambda x, y: bounds.hard_swish(x), lambda x, y: x * np.clip(x + 3, 0, 6) / 6),
        (lambda x, y: bounds.smooth_relu(x), lambda x, y: x * np.tanh(np.logaddexp(x, 0))),
        (lambda x, y: bounds.square(x), lambda x, y: x * x),
        (lambda x, y: bounds.leaky_relu(-2)(x), lambda x, y: np.where(x < 0, -2 * x, x)),
    ],
)
def test_bounds_hold_every_value(rng, bound, function):
    with np.errstate(all="ignore"):
        for x, y in np.sort(rng.normal(0, 3, (300, 2, 2))):
            values = function(np.linspace(*x, 30)[:, None], np.linspace(*y, 30))
            low, high = bound(tuple(x), tuple(y))
            assert not np.any((values < low - 1e-9 * abs(low)) | (values > high + 1e-9 * abs(high)))
        assert bound(bounds.ANYTHING, bounds.ANYTHING)[1] == math.inf


@pytest.mark.parametrize("is_float", [False, True])
def test_inputs_written_straight_onto_the_grid(net, is_float):
    def statuses(*parts):
        joined = net.concat(*[net.qdq(part, BOXES) for part in parts])
        return net.statuses(joined if is_float else net.qdq(joined, BOXES))[-1]

    a, b = net.input(), net.input()
    assert statuses(a, net.on(MIDDLE)) == "ok ok"
    assert statuses(a, b, net.on(MIDDLE)) == "unknown unknown ok"
    assert statuses(a, net("Clip", b, 0.0, 100.0)) == "unknown unknown"
    assert statuses(a, net("Sigmoid", b)) == "ok collapsed"
    assert statuses(a, net("MaxPool", a, kernel_shape=[1])) == "ok ok"
    assert statuses(a, net.on(SCORES)) == "ok collapsed"


def test_float_inputs(net):
    net.concat(net.input(), net.input())
    stays_float = net.concat(net.on(BOXES), net.input(), net.on(SCORES))
    quantized = net.qdq(net.concat(net.on(BOXES), net.input()), BOXES)
    assert net.statuses(stays_float, quantized) == ["ok ok ok", "ok unknown"]


@pytest.mark.parametrize(
    ("values", "status"),
    [([0, 0], "ok"), ([2.5, 5], "ok"), ([1, 99], "ok"), ([99, 99], "ok"), ([0.2, 1], "collapsed")],
)
def test_constants(net, values, status):
    inner = net.qdq(net.concat(net.on(BOXES, (1, 2)), np.float32([values])), BOXES)
    outer = net.qdq(net.concat(inner, net.on(MIDDLE, (1, 2))), BOXES)
    assert net.statuses(outer) == [f"ok {status}", "ok ok"]


def test_zeros_are_dead_only_if_a_grid_made_them(net):
    x, limit = net.on(BOXES), net.qdq(net.constant(0.99), BOXES)
    joined = net.concat(x, net("Min", x, limit), net("Mul", x, 0.0))
    assert net.statuses(net.qdq(joined, BOXES)) == ["ok collapsed ok"]


def test_empty_inputs_have_nothing_to_lose(net):
    joined = net.concat(net.on(BOXES), net.on(SCORES, (1, 0, 9)))
    assert net.statuses(net.qdq(joined, BOXES)) == ["ok ok"]


def test_grids_that_are_computed_at_run_time(net):
    scores = net("DequantizeLinear", net.input(dtype="i1"), net.input(()))
    known = net.qdq(net.concat(net.on(BOXES), scores), BOXES)
    net("DynamicQuantizeLinear", dynamic := net.head(), outputs=3)
    assert net.statuses(known, dynamic) == ["ok unknown", "unknown unknown"]


def test_a_bfloat16_scale(net):
    scale = np.array(2.5, onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16))
    net("QuantizeLinear", joined := net.head(), scale, np.int8(-128))
    node = quant.audit(net.save(joined)).nodes[0]
    assert (node.output.qparams, node.status) == (BOXES, "collapsed")


def test_a_chain_longer_than_the_recursion_limit(net):
    scores = net.on(SCORES)
    for _ in range(1500):
        scores = net("Transpose", scores, perm=[0, 1, 2])
    joined = net.concat(net.on(BOXES), net.qdq(scores, BOXES))
    for _ in range(1500):
        joined = net.concat(joined)
    assert net.statuses(net.qdq(joined, BOXES))[0] == "ok collapsed"
    assert quant.repair(net.path, net.path).ok


@pytest.mark.parametrize(
    ("narrow", "shared", "status"),
    [
        (QParams(0.1, 0, "int4"), QParams(0.2, 0, "int4"), "ok"),
        (QParams(0.1, 0, "int4"), QParams(0.3, 0, "int4"), "collapsed"),
        (QParams(0.3, 1, "uint2"), QParams(0.25), "ok"),
        (QParams(0.1, 1, "uint2"), QParams(0.25), "collapsed"),
        (SCORES, QParams(1.5, 0, "float8_e4m3fn"), "ok"),
        (SCORES, QParams(100, 0, "float8_e4m3fn"), "collapsed"),
        (SCORES, QParams(0.5, 0, "float4_e2m1fn"), "collapsed"),
        (QParams(0.001, 0, "float8_e4m3fn"), BOXES, "collapsed"),
    ],
)
def test_narrow_and_float_codes(net, narrow, shared, status):
    joined = net.qdq(net.concat(net.on(shared), net.on(narrow)), shared)
    assert net.statuses(joined) == [f"ok {status}"]


def test_float_codes_are_sparse_far_from_zero(net):
    shared = QParams(1, 0, "float8_e4m3fn")
    narrow = net("Clip", net.on(QParams(1, 0, "uint8")), 100.0, 140.0)
    assert net.statuses(net.qdq(net.concat(net.on(shared), narrow), shared)) == ["ok collapsed"]


@pytest.mark.parametrize(("scale", "status"), [(-2.0, "ok"), (0.0, "ok"), (0.01, "collapsed")])
@pytest.mark.parametrize("is_constant", [False, True])
def test_blocks(net, scale, status, is_constant):
    scales = np.float32([[[2.5, 2.5, 2.5]], [[2.5, scale, 2.5]]])
    codes = np.resize(np.int8([-128, 0, 127, 5]), (2, 1, 9))
    codes = codes if is_constant else net.input(codes.shape, "i1")
    blocks = net("DequantizeLinear", codes, scales, axis=-1, block_size=4)
    joined = net.qdq(net.concat(net.on(BOXES, (2, 4, 9)), blocks), BOXES)
    assert net.statuses(joined) == [f"ok {status}"]
    assert quant.audit(net.path).to_dict()["nodes"][0]["inputs"][1]["block"] == [1, 1, 4]
