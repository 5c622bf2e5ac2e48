"""quant against itself: threads on a busy or idle machine, rounding rules, and growth.

python benchmarks/behaviour.py [--write]
"""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial

import cases
import numpy as np
from measuring import Call, contest, micros, publish, seconds, size_text, table

import quant


def join_of(size: int) -> Call:
    case = cases.rows("", "", size // 256, [192, 64], "~uint8")
    tensors, grid = case.tensors(case.arrays()), case.grids[-1]
    return partial(quant.concat, tensors, 3, qparams=grid)


def mean_over_a_second(call: Call) -> float:
    start, count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < 1:
        call()
        count += 1
    return elapsed / count


def after_a_pause(call: Call) -> float:
    times = []
    for _ in range(20):
        time.sleep(0.03)
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.mean(times)


def against_one_thread(label: str, measure: Callable[[Call], float], size: int) -> list[str]:
    call = join_of(size)
    times: dict[int | None, list[float]] = {1: [], None: []}
    for threads in [1, None] * 5:
        quant.set_num_threads(threads)
        call()
        times[threads].append(measure(call))
    one, default = map(statistics.median, times.values())
    return [label, size_text(size), micros(one), micros(default), f"{default / one:.2f}"]


def threads() -> str:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as rival:
        try:
            label = "another process busy, mean over a second"
            rows = [against_one_thread(label, mean_over_a_second, n * 10**6) for n in (1, 8)]
        finally:
            rival.kill()
    for size in (10**5, 10**6, 4 * 10**6, 8 * 10**6, 16 * 10**6):
        rows.append(against_one_thread("after a 30 ms pause", after_a_pause, size))
    return table(["situation", "size", "one thread", "default", "default / one"], rows)


def roundings() -> str:
    join = join_of(10**6)
    times = contest({name: partial(join, rounding=name) for name in quant.ROUNDINGS}, rounds=10)
    return table(list(times), [[micros(time) for time in times.values()]])


def growth() -> str:
    rows = []
    for size in (10**7, 10**8, 10**9):
        time_taken = seconds(join_of(size))
        rows.append(
            [f"{size_text(size)} result", micros(time_taken), f"{size / time_taken / 1e9:.0f} GB/s"]
        )
    for count in (1000, 10_000, 100_000):
        tensors = [quant.QTensor(np.int8([[9]]), 1 + index / count) for index in range(count)]
        time_taken = seconds(partial(quant.concat, tensors))
        each = f"{time_taken / count * 1e9:.0f} ns each"
        rows.append([f"{count:,} inputs, each with its own scale", micros(time_taken), each])
    for size in (10**3, 10**8):
        plan = quant.plan_concat([quant.TensorSpec((size // 100, 50), "int8")] * 2, 1)
        out = plan.empty()
        time_taken = seconds(partial(plan, plan.views(out), out=out))
        rows.append([f"{size_text(size)} joined in place", micros(time_taken), ""])
    return table(["join", "time", "rate"], rows)


if __name__ == "__main__":
    publish("threads", threads())
    publish("roundings", roundings())
    publish("growth", growth())
