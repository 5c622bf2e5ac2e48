"""What each command does."""

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import quant
from quant._types import Tensor
from quant._views import data_of
from quant.cli.outcome import Outcome
from quant.cli.progress import progress
from quant.cli.sources import Source, is_bare, with_scales
from quant.io.containers import SUFFIXES, suffix_of
from quant.io.files import open_tensors
from quant.io.replace import replacing
from quant.text import describe, table

# The library's advice, in the command's terms.
OPTIONS = {
    'qparams="keep"': "--keep",
    'dtype="int16"': "--dtype int16",
    'dtype="float32"': "--dtype float32",
}


def join(arguments: Namespace) -> Outcome:
    output, sources = Source.parse(arguments.output), list(map(Source.parse, arguments.inputs))
    is_npy = suffix_of(output.path, SUFFIXES) == ".npy"
    name = output.name or "result"
    with progress(len(sources) + 2) as step:
        names, tensors = _read(sources, step)
        joined_here = {
            held
            for held, source in zip(names, sources, strict=True)
            if output.path.exists() and output.path.samefile(source.path)
        }
        step("joining")
        result = _joined(with_scales(tensors, arguments), arguments)
        del tensors
        step(f"writing {output.path.name}")
        if is_npy:
            if isinstance(result, quant.QTensor) and arguments.out_scale is None:
                raise ValueError(
                    f"{output.path} could not hold the result's scale; write .safetensors or "
                    ".npz, or set the grid with --out-scale"
                )
            with replacing(output.path) as draft, draft.open("wb") as file:
                np.save(file, data_of(result))
        else:
            others = _other_tensors(output.path, joined_here) if joined_here else {}
            if name in others and output.name is None:
                raise ValueError(f"{output.path} holds another {name!r}; name the result, OUT:NAME")
            quant.save(output.path, {**others, name: result})
    qparams, layout = getattr(result, "qparams", None), getattr(result, "layout", None)
    facts = {"dtype": result.dtype.name, **describe(result.shape, qparams), "layout": layout}
    return Outcome(
        f"wrote {output.path}: shape {result.shape}, {qparams or result.dtype}",
        {"path": str(output.path), "name": None if is_npy else name, **facts},
    )


def _read(sources: list[Source], step: Callable[[str], None]) -> tuple[list[str], list[Tensor]]:
    names, tensors = [], []
    for source in sources:
        step(f"reading {source.path.name}")
        name, tensor = source.read()
        names.append(name)
        tensors.append(tensor)
    return names, tensors


def _other_tensors(path: Path, joined: set[str]) -> dict[str, Tensor]:
    """What a file that is both input and output holds besides the inputs, which must survive."""
    with open_tensors(path) as file:
        return {name: file.read(name) for name in file.names if name not in joined}


def _out_grid(arguments: Namespace, dtype: Callable[[], Any]) -> quant.QParams | None:
    if arguments.out_scale is not None:
        return quant.QParams(arguments.out_scale, arguments.out_zero_point or 0, dtype())
    if arguments.out_zero_point is not None:
        raise ValueError("--out-zero-point needs --out-scale")
    return None


def _joined(tensors: list[Tensor], arguments: Namespace) -> Any:
    if (arguments.keep or arguments.out_scale is not None) and any(map(is_bare, tensors)):
        raise ValueError("some inputs are bare codes; give their scales with --scale")
    quantized = [tensor for tensor in tensors if isinstance(tensor, quant.QTensor)]
    grid = _out_grid(
        arguments,
        lambda: arguments.dtype or (quant.shared_qparams(quantized).dtype if quantized else "int8"),
    )
    if arguments.keep and grid is not None:
        raise ValueError("--keep and --out-scale contradict each other")
    try:
        return getattr(quant, arguments.command)(
            tensors,
            arguments.axis,
            qparams="keep" if arguments.keep else grid,
            dtype=arguments.dtype,
            rounding=arguments.rounding,
        )
    except quant.PrecisionLossError as error:
        advice = _as_options(str(error).rpartition("; qparams=")[0])
        raise ValueError(f"{advice}; --out-scale and --out-zero-point accept the loss") from error


def _as_options(advice: str) -> str:
    for keyword, option in OPTIONS.items():
        advice = advice.replace(keyword, option)
    return advice


def validate(arguments: Namespace) -> Outcome:
    texts = [*arguments.inputs, arguments.result, *(arguments.reference or [])]
    count = len(arguments.inputs)
    with progress(len(texts) + 2) as step:
        _, tensors = _read(list(map(Source.parse, texts)), step)
        inputs, result = with_scales(tensors[:count], arguments), tensors[count]
        grid = _out_grid(arguments, lambda: result.dtype)
        if grid is not None:
            if not is_bare(result):
                raise ValueError("--out-scale is for bare codes, but the result has its own scale")
            result = quant.QTensor(result, grid.scale, grid.zero_point)
        elif is_bare(result) and not all(map(is_bare, inputs)):
            raise ValueError("the result is bare codes; give its scale with --out-scale")
        step("comparing")
        report = quant.validate(
            inputs,
            result,
            arguments.axis,
            reference=tensors[count + 1 :] or None,
            tolerance=arguments.tolerance,
        )
        step("trying each rounding")
        matches = report.matches
    if arguments.plot:
        suffix_of(Path(arguments.plot), (".png", ".svg", ".pdf"))
        with replacing(Path(arguments.plot)) as draft:
            report.plot().savefig(draft)
    text = (
        f"{_as_options(str(report))}\nreproduced bit for bit by: {', '.join(matches) or 'no rule'}"
    )
    return Outcome(text, {**report.to_dict(), "matches": matches}, report.ok)


def info(arguments: Namespace) -> Outcome:
    if arguments.file is None:
        facts = quant.runtime_info()
        rows = [
            [name, " ".join(value) if isinstance(value, list) else str(value)]
            for name, value in facts.items()
        ]
        return Outcome("\n".join(table(rows)), facts)
    facts, rows = {}, [["name", "shape", "dtype", "layout", "grid"]]
    with open_tensors(Path(arguments.file)) as file:
        for name in file.names:
            entry, spec = file.entries[name], file.quantized_spec(name)
            qparams, layout = (spec.qparams, spec.layout) if spec else (None, None)
            facts[name] = {"dtype": entry.dtype, **describe(entry.shape, qparams), "layout": layout}
            rows.append([name, str(entry.shape), entry.dtype, layout or "-", str(qparams or "-")])
    return Outcome("\n".join(table(rows)), facts)
