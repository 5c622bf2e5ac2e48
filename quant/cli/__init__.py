"""The command `quant`."""

import json
import os
import sys
from collections.abc import Sequence

from quant.cli.parser import build_parser
from quant.core.text import printable
from quant.platform.files import is_broken_pipe


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0 if all is well, 1 if a check failed, and 2 for bad usage or input."""
    try:
        try:
            arguments = build_parser().parse_args(argv)
        finally:
            _show("")  # --help has printed, and is leaving
        outcome = arguments.run(arguments)
        text = json.dumps(outcome.facts, indent=2) if arguments.json else outcome.text
        _show("".join(f"{printable(line)}\n" for line in text.split("\n")))
    except (ValueError, TypeError, OSError, ImportError, MemoryError) as error:
        problem = str(error)
        if isinstance(error, MemoryError):
            problem = f"out of memory. {problem}".rstrip()
        print("quant: error:", printable(problem), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0 if outcome.ok else 1


def _show(text: str) -> None:
    """Print now. A reader that has left, as `head` does, is no error."""
    if sys.stdout is None:
        return
    encoding = sys.stdout.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), end="", flush=True)
    except OSError as error:
        # Python would try to flush again as it exits, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not is_broken_pipe(error):
            raise
