"""The commands that work on models."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable

import quant
from quant.cli.outcome import Outcome
from quant.cli.progress import progress

EXAMPLES = {"audit": ["detector.tflite", "detector.onnx --json"]}


def add_commands(add: Callable[..., ArgumentParser]) -> None:
    command = add("audit", audit, "find the joins in a model that collapse an input")
    command.add_argument("model", metavar="MODEL", help="a .tflite or .onnx file")


def audit(arguments: Namespace) -> Outcome:
    with progress(1) as step:
        step("reading the model")
        found = quant.audit(arguments.model)
    return Outcome(str(found), found.to_dict(), found.ok)
