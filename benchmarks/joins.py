"""Joins, beside the fastest of six libraries.

python benchmarks/joins.py typical|real|random [--seed N] [--write]
"""

import argparse
import math
import os
import sys
from dataclasses import dataclass
from functools import partial
from statistics import geometric_mean

import cases
import numpy as np
import torch
from matplotlib.figure import Figure
from measuring import DOCS, Call, micros, publish, seconds, size_text, table
from peers import PEERS, with_quant

import quant

MODES = ("new", "into")
CORES = len(os.sched_getaffinity(0))


@dataclass
class Result:
    case: cases.Case
    ours: list[float]  # by mode
    best: list[tuple[float, str]]
    flat_copy: float

    @property
    def ratios(self) -> list[float]:
        return [theirs / ours for (theirs, _), ours in zip(self.best, self.ours, strict=True)]

    def row(self) -> list[str]:
        cells = [self.case.name, size_text(self.case.nbytes)]
        for ours, (theirs, who), ratio in zip(self.ours, self.best, self.ratios, strict=True):
            cells += [micros(ours), f"{micros(theirs)} {who}", f"{ratio:.2f}x"]
        return [*cells, micros(self.flat_copy)]


HEADER = [
    "join",
    "size",
    "new",
    "fastest peer",
    "ratio",
    "into",
    "fastest peer",
    "ratio",
    "flat copy",
]


def check(call: Call, expected: np.ndarray, who: str) -> None:
    """Peers may round otherwise, so they may be one code off."""
    result = np.asarray(getattr(call, "fetch", lambda result: result)(call())).ravel()
    sample = slice(None, None, expected.size // 100_003 + 1)
    worst = np.abs(result[sample].astype(float) - expected.ravel()[sample]).max()
    assert worst <= (expected.dtype.kind != "f"), f"{who} is {worst} off"


def race(case: cases.Case) -> Result:
    arrays, out = case.arrays(), case.out()
    ours = with_quant(case, arrays, out, CORES)
    expected = out.copy()
    result = Result(case, [math.inf] * 2, [(math.inf, "")] * 2, math.inf)
    copy = partial(torch.from_numpy(out).view(-1).copy_, torch.from_numpy(expected).view(-1))
    running = [(who, build, threads) for who, build in PEERS for threads in {1, CORES}]
    for _ in range(3):
        times = {}
        for who, build, threads in running:
            if calls := build(case, arrays, out, threads):
                check(calls[0], expected, who)
                times[who, build, threads] = [seconds(call) for call in calls]
            del calls  # with its thread pool
        torch.set_num_threads(CORES)  # it is quant's limit too
        for mode in (0, 1):
            fastest = min((pair[mode], who) for (who, *_), pair in times.items())
            result.best[mode] = min(result.best[mode], fastest)
            result.ours[mode] = min(result.ours[mode], seconds(ours[mode]))
        result.flat_copy = min(
            result.flat_copy, seconds(copy), seconds(partial(np.copyto, out, expected))
        )
        close = [1.5 * min(pair[mode] for pair in times.values()) for mode in (0, 1)]
        running = [peer for peer, pair in times.items() if np.less(pair, close).any()]
    print(*result.row(), sep="  ", file=sys.stderr)
    return result


def mean_ratio(results: list[Result]) -> float:
    return geometric_mean(ratio for result in results for ratio in result.ratios)


def summary(results: list[Result]) -> str:
    groups = {r.case.group: [s for s in results if s.case.group == r.case.group] for r in results}
    means = ", ".join(f"{name} **{mean_ratio(group):.2f}x**" for name, group in groups.items())
    over = [r.ours[1] / r.flat_copy for r in results if r.case.nbytes >= 10_000]
    return (
        f"Geometric mean over {len(results)} joins and both modes: {means}. From 10 kB on, a "
        f"prepared join takes {geometric_mean(over):.2f} times a flat copy, and at worst "
        f"{max(over):.1f}."
    )


def draw_chart(results: list[Result]) -> None:
    figure = Figure(figsize=(8, 6.5), layout="constrained")
    panel, places = figure.subplots(), np.arange(len(results))
    for mode, (label, color) in enumerate(
        [("new result", "#4c78a8"), ("plan, into out", "#f2a541")]
    ):
        ratios = np.array([result.ratios[mode] for result in results])
        bars = panel.barh(places + 0.4 * mode - 0.2, ratios - 1, 0.4, 1, color=color, label=label)
        panel.bar_label(bars, [f"{ratio:.1f}" for ratio in ratios], padding=2, fontsize=7)
    panel.axvline(1, color="black", linewidth=1)
    panel.set_xscale("log", base=2)
    panel.xaxis.set_major_formatter("{x:g}x")
    panel.set_yticks(places, [f"{r.case.group}: {r.case.name}" for r in results])
    panel.set(
        xlabel="the fastest peer's time over quant's", xlim=(0.7, 48), ylim=(len(results), -1)
    )
    panel.legend(loc="lower right")
    figure.savefig(DOCS / "speed.png", dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=["typical", "real", "random"])
    parser.add_argument("--seed", type=int, default=np.random.default_rng().integers(10_000))
    parser.add_argument("--write", action="store_true", help="update docs/")
    options = parser.parse_args()
    suite = {
        "typical": cases.typical,
        "real": cases.real,
        "random": lambda: cases.random(options.seed),
    }
    results = [race(case) for case in suite[options.suite]()]
    if not results:
        sys.exit("the real joins need QUANT_TEST_DATA")
    isa = quant.runtime_info()["isa"]
    text, shown = summary(results), results
    if options.suite != "typical" or "QUANT_ISA" in os.environ:
        ranked = sorted(results, key=lambda result: min(result.ratios))
        shown = ranked[: max(3, sum(min(result.ratios) < 1 for result in results))]
        seed = f" Seed {options.seed}." if options.suite == "random" else ""
        text += f"{seed} The worst, with every row that we lose:"
    elif options.write:
        draw_chart(results)
    section = options.suite + (f" {isa}" if "QUANT_ISA" in os.environ else "")
    text += f"\n\n{table(HEADER, [result.row() for result in shown])}"
    if options.suite == "real":  # its data is not in the repository
        print(text)
    else:
        publish(section, text)


if __name__ == "__main__":
    main()
