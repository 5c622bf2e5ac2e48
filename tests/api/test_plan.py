"""Plans."""

import mmap
from concurrent.futures import ThreadPoolExecutor

import draw
import numpy as np
import pytest
import reference
from guard import forbid
from reference import assert_same

import quant
from quant import QParams, QTensor, TensorSpec

GRID = QParams(0.5, 3)


def spec(*shape, qparams=GRID, layout=None):
    return TensorSpec(shape, qparams.dtype, qparams, layout)


def test_the_output_is_known_without_data():
    specs = [spec(4, 3, layout="NC"), spec(4, 2, qparams=QParams(0.1), layout="NC")]
    plan = quant.plan_concat(specs, "C")
    assert plan.output == spec(4, 5, layout="NC")
    assert (plan.empty().qparams, plan.empty().layout) == (GRID, "NC")
    assert quant.plan_stack([TensorSpec(3, "float16")] * 2, 1).output == TensorSpec((3, 2), "f2")
    assert quant.plan_concat([spec(1 << 40, 3)] * 2).output.shape == (1 << 41, 3)


def test_plain_arrays_stand_for_planned_codes(rng):
    tensors = [draw.tensor(rng, (40, width), "int8") for width in (30, 7)]
    plan = quant.plan_concat(tensors, 1)
    expected = quant.concat(tensors, 1)
    frames = [np.asfortranarray(tensor.data) for tensor in tensors]
    for result in (plan(frames), plan(frames, np.empty((40, 37), "i1")), plan(tensors=frames)):
        assert result.qparams == expected.qparams
        assert_same(result, expected.data)


def test_what_was_not_planned_is_refused():
    plan, codes = quant.plan_concat([spec(2, 3, layout="NC")]), np.zeros((2, 3), np.int8)
    for tensors, out in [
        ([codes, codes], None),
        ([codes[:1]], None),
        ([codes.astype(np.uint8)], None),
        ([QTensor(codes, 0.5, 4)], None),
        ([QTensor(codes, 0.5, 3, layout="CN")], None),
        ([codes], QTensor(codes, 1)),
        ([codes], codes.T),
        ([codes], codes.astype(np.float32)),
    ]:
        with pytest.raises(ValueError, match="but the"):
            plan(tensors, out=out)
    with pytest.raises(ValueError, match="pass qparams="):
        quant.plan_concat([np.ones(3)], dtype="int8")
    with pytest.raises(TypeError):
        plan([codes], output=codes)


def test_threads_share_a_plan(rng):
    frames = [[draw.array(rng, (3000, width), "int8") for width in (30, 7)] for _ in range(8)]
    specs = [spec(3000, 30), spec(3000, 7, qparams=QParams(0.2))]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(quant.plan_concat(specs, 1), frames * 10))
    for (first, second), result in zip(frames * 10, results, strict=True):
        assert_same(result, np.hstack([first, reference.codes(QTensor(second, 0.2), GRID)]))


@pytest.mark.parametrize("alignment", [None, 16])
@pytest.mark.parametrize(("op", "axis"), [("concat", 0), ("concat", 2), ("stack", 1)])
def test_producers_write_in_place(rng, op, axis, alignment):
    tensors = [draw.tensor(rng, (4, 5, 6), "int8") for _ in range(3)]
    plan = getattr(quant, f"plan_{op}")(tensors, axis, qparams="keep", alignment=alignment)
    out = plan.empty()
    views = plan.views(out)
    for view, tensor in zip(views, tensors, strict=True):
        assert view.qparams == tensor.qparams
        view.data[...] = tensor.data
    assert_same(plan(views, out=out), getattr(np, op)([t.data for t in tensors], axis))


def test_an_in_place_run_touches_no_bytes():
    # Any access to this memory would crash the test.
    out = np.frombuffer(mmap.mmap(-1, 1 << 20), np.int8).reshape(1024, 1024)
    forbid(out)
    plan = quant.plan_concat([spec(1024, 1000), spec(1024, 24)], 1)
    assert plan(plan.views(out), out=out).qparams == GRID


def test_views_need_the_outputs_grid():
    plan = quant.plan_concat([spec(2), spec(2, qparams=QParams(0.4))])
    with pytest.raises(ValueError, match="input 1"):
        plan.views(plan.empty())


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("qparams", [GRID, "keep"])
def test_alignment_pads_rows_with_zero(rng, axis, qparams):
    tensors = [draw.tensor(rng, (300, 5), "int8") for _ in range(2)]
    result = quant.plan_concat(tensors, axis, qparams=qparams, alignment=16)(tensors)
    assert_same(result, quant.concat(tensors, axis, qparams=qparams).data)
    assert result.data.strides == (16, 1)
    padding = result.data.base[:, result.shape[1] :]
    assert (padding == (0 if result.axis == 1 else np.reshape(result.zero_point, (-1, 1)))).all()
    with pytest.raises(ValueError, match="alignment"):
        quant.plan_concat(tensors, alignment=0)


@pytest.mark.parametrize("alignment", [4, 64, 4096])
def test_aligned_storage_starts_on_a_boundary(alignment):
    plans = [quant.plan_concat([spec(rows, 3)], alignment=alignment) for rows in range(1, 20)]
    results = [plan.empty() for plan in plans]
    assert {result.data.ctypes.data % max(alignment, 64) for result in results} == {0}


def test_a_plan_that_has_run_checks_each_later_call(rng):
    tensors = [draw.tensor(rng, (6, width), "int8") for width in (4, 2, 6)]
    tensors[0] = QTensor(tensors[0].data, GRID.scale, GRID.zero_point, layout="HW")
    plan = quant.plan_concat(tensors, 1, qparams=GRID)
    out = plan(tensors)
    first, second, third = tensors
    for wrong in [
        [first, second],
        [first, third, second],
        [first, second[:5], third],
        [first, second.reshape(6, 2, 1), third],
        [first, second.data.view(np.uint8), third],
        [first, QTensor(second.data, 9.0), third],
        [QTensor(first.data, GRID.scale, GRID.zero_point, layout="WH"), second, third],
    ]:
        with pytest.raises(ValueError, match="the plan"):
            plan(wrong, out=out)
    locked = plan.empty()
    locked.data.flags.writeable = False
    turned = QTensor(out.data, GRID.scale, GRID.zero_point, layout="WH")
    for wrong in [out[:5], out.data.view(np.uint8), QTensor(out.data, 9.0), turned, locked]:
        with pytest.raises(ValueError, match="out"):
            plan(tensors, out=wrong)


@pytest.mark.usefixtures("isa", "three_threads")
def test_a_plan_follows_its_arrays_wherever_they_lie(rng):
    for case in [draw.narrow(rng) for _ in range(20)] + [draw.join(rng) for _ in range(100)]:
        plan = getattr(quant, f"plan_{case.op}")(case.tensors, case.axis, **case.options)
        expected = case.expected()
        for is_scattered in rng.random(5) < 0.3:
            arrays = [t.data if isinstance(t, QTensor) else t for t in case.tensors]
            arrays = [draw.scattered(rng, x) if is_scattered else x.copy() for x in arrays]
            assert_same(plan(arrays, out=plan.empty() if rng.random() < 0.5 else None), expected)


def test_a_plan_that_has_run_sees_an_input_inside_out():
    plan = quant.plan_concat([np.zeros(300, "i1")] * 2)
    out = plan([np.zeros(300, "i1"), np.ones(300, "i1")])
    assert_same(plan([out[300:], out[:300]], out=out), np.int8([1, 0]).repeat(300))


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("widths", [(1, 1, 1), (3, 3, 1), (1,) * 20])
def test_a_narrow_input_is_converted_in_its_own_slot(rng, widths):
    case = draw.rows(rng, 20_001, widths)
    case.tensors[0] = QTensor(case.tensors[0].data, 0.013, 5)
    expected, out = case.expected(), np.empty((20_001, sum(widths)), "i1")
    out[:, : widths[0]] = case.tensors[0].data
    inside = [QTensor(out[:, : widths[0]], 0.013, 5), *case.tensors[1:]]
    assert_same(quant.concat(inside, 1, out=out, **case.options), expected)
