"""The commands' options and help."""

from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Callable
from typing import Any, NoReturn

from quant.check.validate import TOLERANCE
from quant.cli import commands, models
from quant.cli.demo import demo
from quant.cli.join import join
from quant.cli.outcome import Outcome
from quant.core.dtypes import CODES, FLOATS
from quant.core.rules import ROUNDINGS
from quant.core.text import printable

EXAMPLES = {
    "concat": [
        "a.safetensors b.safetensors -o joined.safetensors --axis 1",
        "heads.npz:boxes heads.npz:scores -o joined.npz:detections --axis -1 --keep",
        "a.npy b.npy --scale 0.5 0.1 --zero-point -128 3 -o joined.npz",
        "m.safetensors:'*.q' m.safetensors:'*.k' --fuse -o fused.safetensors:'*.qk'",
        "part0.safetensors:'*' part1.safetensors:'*' -o whole.safetensors:'*'",
    ],
    "stack": [
        "frame0.npz frame1.npz -o batch.npz",
        "r.npy g.npy b.npy --scale 1/255 -o rgb.npy --axis -1 --dtype float16",
    ],
    "validate": [
        "a.npz b.npz --result joined.npz --axis 1 --plot report.png",
        "a.npy b.npy --scale 0.5 0.1 --result dump.bin:int8:1x84x8400 --out-scale 0.5 --axis 1",
        "part0.safetensors:'*' part1.safetensors:'*' --result whole.safetensors:'*'",
    ],
    **models.EXAMPLES,
    "info": ["", "model.safetensors"],
    "demo": [""],
}


class Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"quant: error: {printable(message)} (see {self.prog} --help)\n")


def build_parser() -> ArgumentParser:
    parser = Parser(
        prog="quant",
        description="Concatenate, stack and check quantized tensors.",
        epilog="Exit status: 0 fine, 1 a check failed, 2 bad usage or input. "
        "Example: quant concat a.npz b.npz -o joined.npz --axis 1",
    )
    subparsers = parser.add_subparsers(required=True, dest="command", metavar="COMMAND")

    def add(name: str, run: Callable[[Any], Outcome], summary: str) -> ArgumentParser:
        examples = "\n".join(f"  quant {name} {rest}".rstrip() for rest in EXAMPLES[name])
        command = subparsers.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=f"examples:\n{examples}",
            formatter_class=RawDescriptionHelpFormatter,
        )
        command.add_argument("--json", action="store_true", help="print JSON")
        command.set_defaults(run=run)
        return command

    _add_join_options(add("concat", join, "join tensors along an existing axis"))
    _add_join_options(add("stack", join, "join tensors along a new axis"))
    _add_validate_options(add("validate", commands.validate, "check a join, input by input"))
    models.add_commands(add)
    info = add("info", commands.info, "list a file's tensors, or describe this installation")
    info.add_argument("file", metavar="FILE", nargs="?", help="any file that concat reads")
    add("demo", demo, "join synthetic detector heads, and catch a collapse")
    return parser


def _add_tensor_options(command: ArgumentParser, result_grid: str) -> None:
    add = command.add_argument
    add(
        "inputs",
        metavar="FILE[:NAME]",
        nargs="+",
        help="a .safetensors, .npz, .npy or .safetensors.index.json file. NAME picks one of "
        "several tensors, and a * in it makes a join for each match. A .bin or .raw dump is "
        "FILE:DTYPE:SHAPE",
    )
    add("--axis", type=axis, default=0, help="a number or a letter of the layout (default: 0)")
    for option, what in [("--scale", "scales"), ("--zero-point", "zero points (default: 0)")]:
        add(
            option,
            type=number if option == "--scale" else float,
            nargs="+",
            action="extend",
            help=f"for inputs that are bare codes, one for each or one for all: their {what}",
        )
    add("--out-scale", type=number, metavar="SCALE", help=result_grid)
    add("--out-zero-point", type=float, metavar="ZERO_POINT", help="its zero point (default: 0)")


def _add_join_options(command: ArgumentParser) -> None:
    add = command.add_argument
    add("-o", "--output", metavar="OUT[:NAME]", required=True, help="NAME defaults to 'result'")
    _add_tensor_options(command, "the result's scale, instead of one that covers the inputs")
    add("--keep", action="store_true", help="lose nothing: keep each input's scale")
    add("--shared", action="store_true", help="use one grid for all, even if an input collapses")
    add(
        "--fuse",
        action="store_true",
        help="also write the rest of the inputs' files, and leave the joined tensors out",
    )
    add(
        "--dtype", choices=[*CODES, *FLOATS], metavar="DTYPE", help="the result's type: %(choices)s"
    )
    add("--rounding", choices=ROUNDINGS, default="onnx", help="whose arithmetic (default: onnx)")


def _add_validate_options(command: ArgumentParser) -> None:
    add = command.add_argument
    add("--result", metavar="FILE[:NAME]", required=True, help="the join to check")
    _add_tensor_options(command, "the scale of a result that is bare codes")
    add("--reference", metavar="FILE[:NAME]", nargs="+", help="the inputs' original floats")
    add("--tolerance", type=float, default=TOLERANCE, help="in steps (default: %(default)s)")
    add("--plot", metavar="FILE", help="draw the report, as .png, .svg or .pdf")


def number(text: str) -> float:
    """A decimal, or a quotient such as 1/255."""
    dividend, slash, divisor = text.partition("/")
    if slash and float(divisor) == 0:
        raise ValueError(text)
    return float(dividend) / float(divisor if slash else 1)


def axis(text: str) -> int | str:
    return text if text.isalpha() else int(text)
