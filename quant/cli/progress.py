"""Progress on a terminal, for jobs that turn out to be slow."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from quant.core.text import printable
from quant.platform.extras import require

DELAY = 1.0  # seconds
REFRESH = 0.2


@contextmanager
def progress(total: int) -> Iterator[Callable[[str], None]]:
    """Yields a function to call as each of `total` steps begins."""
    steps: list[str] = []
    if sys.stderr is None or not sys.stderr.isatty():
        yield steps.append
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
        layout = "{desc} {bar} {n}/{total} [{elapsed}]"
        with tqdm(total=total, leave=False, bar_format=layout) as bar:
            while not finished.is_set():
                bar.n = max(len(steps) - 1, 0)
                bar.set_description_str(printable("".join(steps[-1:])))
                finished.wait(REFRESH)

    thread = threading.Thread(target=draw)
    thread.start()
    try:
        yield steps.append
    finally:
        finished.set()
        thread.join()
