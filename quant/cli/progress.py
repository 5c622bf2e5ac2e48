"""Progress on a terminal, for jobs that turn out to be slow."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from quant.core.text import printable
from quant.platform.extras import require

DELAY = 1.0  # seconds
REFRESH = 0.2


class Meter:
    """How far a job is, in bytes or in steps."""

    def __init__(self, steps: int | None) -> None:
        self.doing, self.total, self.done = "", steps or 0, 0

    def begin(self, doing: str, total_bytes: int) -> None:
        self.doing, self.total, self.done = doing, total_bytes, 0

    def advance(self, count: int) -> None:
        self.done += count

    def __call__(self, doing: str) -> None:
        """The next step begins."""
        self.done += bool(self.doing)
        self.doing = doing


@contextmanager
def progress(steps: int | None = None) -> Iterator[Meter]:
    """A meter of so many steps, or else of bytes."""
    meter = Meter(steps)
    if sys.stderr is None or not sys.stderr.isatty():
        yield meter
        return
    finished = threading.Event()

    # A thread draws, because a single step, such as writing the result, may be the slow one.
    def draw() -> None:
        if finished.wait(DELAY):
            return
        try:
            tqdm = require("tqdm", "progress").tqdm
        except ModuleNotFoundError as error:
            print(f"quant: working; to show progress, {error}", file=sys.stderr)
            return
        layout = "{desc} {bar} {n_fmt}/{total_fmt}{unit} [{elapsed}]"
        unit = "" if steps else "B"
        with tqdm(total=1, leave=False, bar_format=layout, unit=unit, unit_scale=not steps) as bar:
            while not finished.is_set():
                bar.total, bar.n = meter.total, min(meter.done, meter.total)
                bar.set_description_str(printable(meter.doing))
                finished.wait(REFRESH)

    thread = threading.Thread(target=draw)
    thread.start()
    try:
        yield meter
    finally:
        finished.set()
        thread.join()
