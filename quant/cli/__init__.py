"""The command `quant`."""

import json
import sys
from collections.abc import Sequence

from quant.cli.parser import build_parser


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0 if all is well, 1 if a check failed, and 2 for bad usage or input."""
    arguments = build_parser().parse_args(argv)
    try:
        outcome = arguments.run(arguments)
        text = json.dumps(outcome.facts, indent=2) if arguments.json else outcome.text
        print(text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))
    except (ValueError, TypeError, OSError, ImportError, MemoryError) as error:
        print("quant: error:", *(str(error) or "out of memory").split(), file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0 if outcome.ok else 1
