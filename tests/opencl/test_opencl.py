"""Joins on an OpenCL device. Under Oclgrind, these also check every kernel's memory accesses."""

import os
import subprocess
import sys

import draw
import numpy as np
import pytest
import reference
from reference import assert_same

import quant
from quant import QParams, QTensor

cl = pytest.importorskip("pyopencl")
from quant.opencl import to_device, to_host  # noqa: E402
from quant.opencl.device import device_of  # noqa: E402


@pytest.fixture(autouse=True, params=["cpu tiles", "gpu tiles"])
def device(request, queue, monkeypatch):
    """Runs a test with the work cut up both ways."""
    device = device_of(queue)
    monkeypatch.setattr(device, "is_cpu", request.param == "cpu tiles")
    monkeypatch.setattr(device, "group_size", 1 if device.is_cpu else 64)
    if "Oclgrind" in device.name:  # it divides exactly, but does not say so
        monkeypatch.setattr(device, "divides_exactly", True)
    return device


def scattered_on_device(data):
    """A device array with the strides and the alignment of `data`."""
    data = data if data.dtype.isnative else data.astype(data.dtype.newbyteorder())
    if data.size == 0:
        return to_device(data)
    storage = data if data.base is None else data.base
    memory = to_device(storage.ravel("K").view(np.uint8))
    offset = data.ctypes.data - storage.ctypes.data
    return cl.array.Array(
        memory.queue, data.shape, data.dtype, data=memory.data, offset=offset, strides=data.strides
    )


def moved(tensor, move=to_device):
    return (
        draw.on(tensor.qparams, move(tensor.data)) if isinstance(tensor, QTensor) else move(tensor)
    )


def check(case):
    result = getattr(quant, case.op)(list(map(moved, case.tensors)), case.axis, **case.options)
    assert_same(to_host(result), case.expected())


def test_random_joins(rng):
    for _ in range(150):
        check(draw.join(rng, per_axis=False))


def test_plans_on_views_into_views(rng):
    for _ in range(150):
        case = draw.join(rng, per_axis=False, view=lambda data: draw.scattered(rng, data))
        tensors = [moved(tensor, scattered_on_device) for tensor in case.tensors]
        out = scattered_on_device(draw.scattered(rng, np.zeros_like(case.expected())))
        getattr(quant, f"plan_{case.op}")(tensors, case.axis, **case.options)(tensors, out=out)
        assert_same(to_host(out), case.expected())


def test_narrow_rows_and_long_runs(rng):
    for _ in range(25):
        check(draw.narrow(rng))
    for width in [*range(1, 35), 32767, 32769]:
        check(draw.rows(rng, 2, [width, 1], converts=width % 3))


@pytest.mark.parametrize("rounding", quant.ROUNDINGS)
def test_every_rounding_at_ties_and_overflow(rng, rounding):
    x = np.append(draw.array(rng, 200, "float32"), np.float32([np.inf, -np.inf, 1e10, 0]))
    tensors = [x, x[:200].astype(np.float16), QTensor(np.arange(256, dtype=np.uint8), 0.125, 9)]
    for scale in (1 / 16, 0.03):
        options = {"qparams": QParams(scale, 7, "uint8"), "rounding": rounding}
        check(draw.Join("concat", tensors, 0, options))


def test_chosen_grids_are_the_cpus(rng):
    tensors = [draw.tensor(rng, (333,), dtype) for dtype in ("int8", "float16", "float32", "uint8")]
    on_device = list(map(to_device, tensors))
    expected = quant.concat(tensors, dtype="int8")
    result = to_host(quant.concat(on_device, dtype="int8"))
    assert result.qparams == expected.qparams
    assert_same(result, expected.data)
    observed = quant.shared_qparams(tensors, observed=True)
    assert quant.shared_qparams(on_device, observed=True) == observed


def test_collapse_and_nan_are_refused():
    boxes, blank, scores = (
        to_device(QTensor(np.int8([code] * 20), scale))
        for code, scale in [(9, 2.5), (0, 0.004), (1, 0.004)]
    )
    assert quant.concat([boxes, blank]).scale == 2.5
    with pytest.raises(quant.PrecisionLossError, match="input 1"):
        quant.concat([boxes, scores])
    for options in ({"dtype": "int8"}, {"qparams": QParams(1)}):
        with pytest.raises(ValueError, match="input 1 holds NaN"):
            quant.concat([boxes, to_device(np.float16([1, np.nan, -1]))], **options)


def test_out_may_overlap_and_producers_write_in_place(rng):
    host = draw.tensor(rng, (6, 40), "int8")
    out = to_device(host)
    assert quant.concat([out[:, 30:], out[:, :30]], 1, out=out) is out
    rolled = np.roll(host.data, 10, 1)
    assert_same(to_host(out), rolled)
    plan = quant.plan_concat([host[:, :7], host[:, 7:]], 1)
    assert_same(to_host(plan(plan.views(out), out=out)), rolled)
    out[:2] = to_device(np.float32([[0.5] * 40] * 2))
    assert_same(to_host(out[:2]), reference.codes(np.full((2, 40), 0.5), host.qparams))


def test_events_order_work_across_queues(queue, device):
    if "Oclgrind" in device.name:
        pytest.skip("Oclgrind runs one queue at a time")
    gate, late = cl.UserEvent(queue.context), to_device(np.zeros(99, np.float32))
    producer = cl.CommandQueue(queue.context)
    late.add_event(
        cl.enqueue_fill_buffer(producer, late.data, np.float32(7), 0, late.nbytes, wait_for=[gate])
    )
    result = quant.concat([quant.concat([late]), late])
    assert result.events
    gate.set_status(cl.command_execution_status.COMPLETE)
    producer.flush()
    assert (result.get(cl.CommandQueue(queue.context)) == 7).all()


def test_programs_are_built_once_per_context(queue, device):
    assert device_of(cl.CommandQueue(queue.context)) is device


def test_contexts_cannot_be_mixed(queue, device):
    if "Oclgrind" in device.name:
        pytest.skip("a second context would erase Oclgrind's log")
    elsewhere = cl.CommandQueue(cl.Context([queue.device]))
    with pytest.raises(ValueError, match="input 1 is in another OpenCL context"):
        quant.concat([to_device([1.0], queue), to_device([1.0], elsewhere)])


def test_what_a_device_cannot_do_is_an_error(device, monkeypatch):
    host = QTensor(np.ones((2, 2), np.int8), 1)
    codes, floats = to_device(host), to_device(np.ones((2, 2), np.float32))
    for tensors, options, error, message in [
        ([codes, host], {}, TypeError, "input 1 is on the host"),
        ([codes], {"out": host}, TypeError, "out is on the host"),
        ([host], {"out": codes}, TypeError, "input 0 is on the host"),
        ([to_device(QTensor(host.data, [1, 2], axis=0))], {}, ValueError, "per-axis"),
        ([codes, codes], {"qparams": "keep"}, ValueError, "per-axis"),
        ([codes], {"dtype": "float64"}, TypeError, "not float64"),
    ]:
        with pytest.raises(error, match=message):
            quant.concat(tensors, **options)
    for call in (lambda: np.asarray(codes), lambda: quant.validate([codes], codes)):
        with pytest.raises(TypeError, match="to_host"):
            call()
    monkeypatch.setattr(device, "divides_exactly", False)
    with pytest.raises(ValueError, match="correctly rounded division"):
        quant.concat([floats], qparams=QParams(1))
    assert quant.concat([codes], qparams=QParams(2)).scale == 2  # a table needs none
    monkeypatch.setattr(device, "has_subnormals", False)
    with pytest.raises(ValueError, match="subnormals"):
        QTensor(codes.data, 1e-40).dequantize()


def test_a_missing_driver_is_a_clear_error():
    script = "import quant.opencl; quant.opencl.to_device([1.0])"
    environment = {"PYOPENCL_CTX": "no such platform", "PYTHONPATH": os.pathsep.join(sys.path)}
    run = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert b"no OpenCL device was found" in run.stderr.splitlines()[-1]


def test_values_that_all_become_zero_are_refused():
    wide = to_device(QTensor(np.int8([-128, 127]), 20 / 255, -128))
    corner = to_device(QTensor(np.arange(-128, -120, dtype=np.int8), 1 / 256, -128))
    assert quant.concat([wide, corner[:7]]).qparams == wide.qparams
    with pytest.raises(quant.PrecisionLossError, match="all its values to zero"):
        quant.concat([wide, corner])


def test_a_cast_that_overflows_warns():
    with np.errstate(over="raise"):
        quant.concat([to_device(np.float32([65519, np.inf]))], dtype="float16")
    with pytest.warns(RuntimeWarning, match="overflow"):
        quant.concat([to_device(np.float32([1e6]))], dtype="float16")


@pytest.fixture
def unordered(queue, device):
    if "Oclgrind" in device.name:
        pytest.skip("Oclgrind runs commands in order")
    out_of_order = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
    return cl.CommandQueue(queue.context, properties=out_of_order)


def test_overlapping_inputs_on_an_out_of_order_queue(rng, unordered):
    host = draw.array(rng, (64, 20_000), "int8")
    for _ in range(10):
        out = to_device(host, unordered)
        quant.concat([out[row : row + 1] for row in reversed(range(64))], out=out)
        assert_same(to_host(out), host[::-1])


def test_a_write_waits_for_pending_reads(queue, unordered):
    gate = cl.UserEvent(queue.context)
    a, late, other = (to_device(np.full(99, value, np.int8), unordered) for value in (1, 2, 3))
    late.add_event(cl.enqueue_marker(unordered, wait_for=[gate]))
    pending = [quant.concat([a, late]) for _ in range(20)]
    quant.concat([other], out=a)
    gate.set_status(cl.command_execution_status.COMPLETE)
    assert all(to_host(result).tolist() == [1] * 99 + [2] * 99 for result in pending)
    assert (to_host(a) == 3).all()


def test_a_kernels_own_work_group_limit_is_respected(rng, device, monkeypatch):
    monkeypatch.setattr(device, "group_size", 1 << 30)
    monkeypatch.setattr(device, "group_limits", dict.fromkeys(device.group_limits, 8))
    check(draw.rows(rng, 9, [50, 3]))


def test_new_types_run_as_copies_and_tables_or_are_refused_by_name(rng):
    formats = pytest.importorskip("formats")
    for dtype in formats.BYTES:
        tensors = [formats.tensor(rng, (5, 70), dtype, offset=bool(n)) for n in range(2)]
        result = to_host(quant.concat(list(map(to_device, tensors)), 1, qparams="shared"))
        assert_same(result, quant.concat(tensors, 1, qparams="shared").data)
    codes = formats.codes(rng, 99, "float8_e4m3fn")
    fp8 = [to_device(QTensor(codes, scale)) for scale in (1, 0.01, 1e-9)]
    assert quant.concat(fp8[:2]).scale == 1
    with pytest.raises(quant.PrecisionLossError):
        quant.concat(fp8)
    halves = np.arange(9).astype("bfloat16")
    assert_same(to_host(quant.concat([to_device(halves)] * 2)), np.tile(halves, 2))
    for tensor, options, name in [
        (halves, {"qparams": QParams(1)}, "bfloat16"),
        (QTensor(codes, 1), {"dtype": "float32"}, "float8_e4m3fn"),
        (QTensor(codes, 1), {"qparams": QParams(1)}, "float8_e4m3fn"),
        (QTensor(np.int8([1]), 1, offset=2), {"dtype": "float32"}, "offset"),
        (QTensor(np.int8([1]), [1], block=(4,)), {}, "blocks"),
        (QTensor(np.int16([1]), 1), {"qparams": QParams(2), "rounding": "tflite-reference"}, "q31"),
    ]:
        with pytest.raises((TypeError, ValueError), match=name):
            quant.concat([to_device(tensor)], **options)
