"""Timing calls, and putting tables into docs/performance.md."""

import math
import re
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

warnings.filterwarnings("ignore", ".*quantized tensor")  # PyTorch deprecates them
DOCS = Path(__file__).parent.parent / "docs"
Call = Callable[[], object]


def seconds(call: Call, batch: float = 0.005, batches: int = 5) -> float:
    """The best mean time over some batches of calls."""
    time.sleep(0.015)  # lets the previous contender's threads stop spinning
    best, count = math.inf, 1
    for attempt in range(batches + 2):
        start = time.perf_counter()
        for _ in range(count):
            call()
        mean = (time.perf_counter() - start) / count
        best, count = min(best, mean), math.ceil(batch / mean)
        if attempt and best > 0.25:
            break
    return best


def contest(calls: dict[str, Call], rounds: int = 3) -> dict[str, float]:
    """Each call's best time, in rounds so that a noisy moment does not decide."""
    times = dict.fromkeys(calls, math.inf)
    for _ in range(rounds):
        for name, call in calls.items():
            times[name] = min(times[name], seconds(call))
    return times


def micros(time: float) -> str:
    return f"{time * 1e6:,.0f}" if time >= 1e-4 else f"{time * 1e6:.3g}"


def size_text(size: float) -> str:
    power = min(int(math.log10(max(size * 1.0005, 1))) // 3, 3)  # as rounded to three digits
    return f"{size / 1000**power:.3g} {('B', 'kB', 'MB', 'GB')[power]}"


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def publish(section: str, text: str) -> None:
    """Print `text`. With --write, it also replaces that section of the performance page."""
    print(text, end="\n\n", flush=True)
    if "--write" in sys.argv:
        page, marker = DOCS / "performance.md", f"<!-- {section} -->"
        pattern = re.compile(f"{marker}.*?<!-- end -->", re.DOTALL)
        content, found = pattern.subn(lambda _: f"{marker}\n{text}\n<!-- end -->", page.read_text())
        assert found == 1, f"{page} has no {marker}"
        page.write_text(content)
