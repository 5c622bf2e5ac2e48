"""The commands that work on models."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import quant
from quant.cli.outcome import Outcome
from quant.cli.progress import progress
from quant.core.text import printable
from quant.models.sample_files import open_samples

EXAMPLES = {
    "audit": ["detector.tflite", "detector.onnx --samples photos.npy --all"],
    "repair": ["detector.tflite -o repaired.tflite"],
}


def add_commands(add: Callable[..., ArgumentParser]) -> None:
    auditing = add("audit", audit, "find the joins in a model that collapse an input")
    repairing = add("repair", repair, "write a model without its collapse")
    for command in (auditing, repairing):
        command.add_argument("model", metavar="MODEL", help="a .tflite or .onnx file")
        command.add_argument("--all", action="store_true", help="list the healthy joins too")
    auditing.add_argument(
        "--samples",
        metavar="FILE",
        help="run the model on a .npy or .npz file, whose first axis counts the samples",
    )
    repairing.add_argument("-o", "--output", metavar="OUT", required=True, help="the new model")


def audit(arguments: Namespace) -> Outcome:
    if arguments.samples is None:
        with progress(1) as step:
            step("reading the model")
            found = quant.audit(arguments.model)
    else:
        with open_samples(Path(arguments.samples)) as (count, samples), progress(count + 1) as step:
            step("reading the model")
            found = quant.audit(arguments.model, _announced(samples, step))
    return Outcome(found.text(arguments.all), found.to_dict(), found.ok)


def _announced(samples: Iterator[Any], step: Callable[[str], None]) -> Iterator[Any]:
    for sample in samples:
        step("running the model")
        yield sample


def repair(arguments: Namespace) -> Outcome:
    with progress(1) as step:
        step("repairing the model")
        found = quant.repair(arguments.model, arguments.output)
    what = f"with a float32 tail from {', '.join(found.repaired)}"
    lines = [f"wrote {arguments.output}, {what if found.repaired else 'a copy: nothing collapses'}"]
    lines += [f"The output {name!r} is now float32, not codes." for name in found.now_float]
    text = "\n".join([*map(printable, lines), found.text(arguments.all)])
    return Outcome(text, found.to_dict(), found.ok)
