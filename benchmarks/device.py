"""Joins on an OpenCL device, beside the two usual ways to write them.

python benchmarks/device.py [--write]
"""

import math
from collections.abc import Iterable
from statistics import geometric_mean
from typing import Any

import cases
import numpy as np
import pyopencl as cl
from measuring import Call, contest, micros, publish, size_text, table

import quant
from quant.opencl import to_device

PER_ELEMENT = """
kernel void place(global ELEMENT *out, global const ELEMENT *in, global const uchar *table,
                  uint run, uint row_length, uint offset) {
    uint i = get_global_id(0);
    out[i / run * row_length + offset + i % run] = VALUE;
}
"""


def per_element(case: cases.Case, tensors: list[Any], arrays: list[Any], out: Any) -> Call:
    """One launch for each input, one element for each work item, as in OpenCV's DNN module."""
    element = {1: "uchar", 2: "ushort", 4: "uint"}[out.dtype.itemsize]
    options = [f"-DELEMENT={element}", f"-DVALUE={'table[in[i]]' if case.converts else 'in[i]'}"]
    program, rows = (
        cl.Program(out.context, PER_ELEMENT).build(options),
        math.prod(case.shape[: case.axis]),
    )
    launches, offset = [], 0
    for tensor, array in zip(tensors, arrays, strict=True):
        lookup = np.arange(256).astype(out.dtype)
        if case.converts:
            codes = quant.QTensor(lookup, tensor.scale, tensor.zero_point)
            lookup = quant.requantize(codes, case.grids[-1]).data
        kernel, entries, run = cl.Kernel(program, "place"), to_device(lookup), array.size // rows
        kernel.set_args(
            out.data, array.data, entries.data, *np.uint32([run, out.size // rows, offset])
        )
        launches.append((kernel, array.size, entries))
        offset += run
    return lambda: [
        cl.enqueue_nd_range_kernel(out.queue, k, (size,), None) for k, size, _ in launches
    ]


def rectangles(case: cases.Case, arrays: list[Any], out: Any) -> Call:
    rows = math.prod(case.shape[: case.axis])

    def join() -> None:
        offset = 0
        for array in arrays:
            run = array.nbytes // rows
            cl.enqueue_copy(
                out.queue, out.data, array.data, src_origin=(0, 0), dst_origin=(offset, 0),
                region=(run, rows), src_pitches=(run,), dst_pitches=(out.nbytes // rows,),
            )  # fmt: skip
            offset += run

    return join


def race(case: cases.Case) -> dict[str, float]:
    host = case.arrays()
    arrays, out, spare = list(map(to_device, host)), to_device(case.out()), to_device(case.out())
    tensors = case.tensors(arrays)
    plan = quant.plan_concat(tensors, case.axis, qparams=case.grids and case.grids[-1])
    calls = {
        "quant": lambda: plan(tensors, out=out),
        "per element": per_element(case, tensors, arrays, out),
    }
    if not case.converts:
        calls["rectangles"] = rectangles(case, arrays, out)
    expected = plan(case.tensors(host))
    for call in calls.values():
        out.set(case.out())
        call()
        assert out.get().tobytes() == bytes(expected.data)
    calls["copy"] = lambda: cl.enqueue_copy(out.queue, out.data, spare.data)
    return contest(
        {name: lambda call=call: (call(), out.queue.finish()) for name, call in calls.items()}
    )


def report(suite: Iterable[cases.Case]) -> str:
    rows, ratios = [], []
    for case in suite:
        if case.nbytes > 10**6:
            times = race(case)
            ours, copy = times.pop("quant"), times.pop("copy")
            best = min(times, key=times.__getitem__)
            ratios.append(times[best] / ours)
            cells = [
                micros(ours),
                f"{micros(times[best])} {best}",
                f"{ratios[-1]:.2f}x",
                f"{copy / ours:.0%}",
            ]
            rows.append([case.name, size_text(case.nbytes), *cells])
    header = ["join", "size", "quant", "faster baseline", "ratio", "of a buffer copy's speed"]
    platform = to_device(np.zeros(1)).queue.device.platform.name
    return (
        f"On {platform}: geometric mean **{geometric_mean(ratios):.2f}x**.\n\n{table(header, rows)}"
    )


if __name__ == "__main__":
    publish("device", report(cases.typical()))
