"""The commands that only look: `validate` and `info`."""

import io
from argparse import Namespace
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import quant
from quant.check.report import Report
from quant.cli.options import is_bare, is_real, out_grid, refuse_bare, spell, with_scales
from quant.cli.outcome import Outcome
from quant.cli.progress import progress
from quant.cli.sources import Named, Source, naming, resolve
from quant.core.rules import ROUNDINGS
from quant.core.text import describe, printable, table
from quant.io.containers import suffix_of
from quant.io.entries import Unreadable
from quant.io.files import OpenFiles, TensorFile
from quant.io.joining import viewed
from quant.io.replace import replacing


class Verdict(NamedTuple):
    """What is kept of a report, which holds its tensors."""

    name: str
    text: str
    facts: dict[str, Any]
    badness: tuple[bool, float]


def validate(arguments: Namespace) -> Outcome:
    texts = [*arguments.inputs, arguments.result, *(arguments.reference or [])]
    picture = arguments.plot and suffix_of(Path(arguments.plot), (".png", ".svg", ".pdf"))
    with progress() as meter, closing(OpenFiles()) as files:
        joins = resolve(list(map(Source.parse, texts)), files, len(arguments.inputs))
        meter.begin("comparing", sum(one.nbytes for named in joins.values() for one in named))
        verdicts = {}
        for match, named in joins.items():
            with naming(match):
                verdicts[match] = _verdict(named, arguments)
            meter.advance(sum(one.nbytes for one in named))
        if picture:
            worst = max(verdicts, key=lambda match: verdicts[match].badness)
            drawn = io.BytesIO()  # an image library may not notice a failed write
            _report(joins[worst], arguments).plot().savefig(drawn, format=picture[1:])
            with replacing(Path(arguments.plot)) as draft:
                draft.write_bytes(drawn.getvalue())
    if None in verdicts:
        text, facts = verdicts[None].text, verdicts[None].facts
    else:
        text, facts = _summary(list(verdicts.values()))
    text += f"\nreproduced bit for bit by: {', '.join(facts['matches']) or 'no rule'}"
    return Outcome(text, facts, facts["ok"])


def _report(named: list[Named], arguments: Namespace) -> Report:
    count, tensors = len(arguments.inputs), [one.open() for one in named]
    inputs, result = with_scales(tensors[:count], arguments), tensors[count]
    grid = out_grid(arguments, result.data.dtype)
    if grid is not None:
        if not is_bare(result):
            raise ValueError("--out-scale is for bare codes, but the result has its own scale")
        result = result._replace(qparams=grid)
    elif is_bare(result) and not all(map(is_bare, inputs)):
        raise ValueError("the result is bare codes; give its scale with --out-scale")
    if is_real(result):
        refuse_bare(inputs)
    views = viewed([*inputs, result, *tensors[count + 1 :]])
    return quant.validate(
        views[:count],
        views[count],
        arguments.axis,
        reference=views[count + 1 :] or None,
        tolerance=arguments.tolerance,
    )


def _verdict(named: list[Named], arguments: Namespace) -> Verdict:
    report = _report(named, arguments)
    facts = {**report.to_dict(), "matches": report.matches}
    badness = not report.ok, max(row.max_error for row in report.inputs)
    return Verdict(named[len(arguments.inputs)].name, report.explain(spell), facts, badness)


def _summary(verdicts: list[Verdict]) -> tuple[str, dict[str, Any]]:
    """The reports of the joins that failed, and a line for all."""
    failed = [one for one in verdicts if not one.facts["ok"]]
    exact = sum(all(row["status"] == "exact" for row in one.facts["inputs"]) for one in verdicts)
    total = f"{len(verdicts)} join{'s' * (len(verdicts) != 1)}"
    line = f"FAILED: {len(failed)} of {total}" if failed else f"ok: {total}, {exact} lossless"
    if not failed and exact < len(verdicts):
        worst = max(verdicts, key=lambda one: one.badness)
        line += f"; the worst moved a value by {worst.badness[1]:.3g}, in {printable(worst.name)}"
    matches = [rule for rule in ROUNDINGS if all(rule in one.facts["matches"] for one in verdicts)]
    joins = [{"name": one.name, **one.facts} for one in verdicts]
    text = "".join(f"{printable(one.name)}\n{one.text}\n\n" for one in failed) + line
    return text, {"ok": not failed, "lossless": exact, "matches": matches, "joins": joins}


def info(arguments: Namespace) -> Outcome:
    if arguments.file is None:
        facts = quant.runtime_info()
        rows = [
            [name, " ".join(value) if isinstance(value, list) else str(value)]
            for name, value in facts.items()
        ]
        return Outcome("\n".join(table(rows)), facts)
    source = Source.parse(arguments.file)
    facts, rows = {}, [["name", "shape", "dtype", "layout", "grid"]]
    with closing(OpenFiles()) as files:
        file = source.open(files)
        names = (
            file.tensors
            if source.name is None
            else [named.name for (named,) in resolve([source], files).values()]
        )
        for name in names:
            facts[name], row = _listed(file, name, arguments.json)
            rows.append([name, *row])
    return Outcome("\n".join(table(rows)), facts)


def _listed(file: TensorFile, name: str, wants_json: bool) -> tuple[dict[str, Any], list[str]]:
    """A tensor that quant cannot represent is listed with the reason, but damage is an error."""
    stored = file.tensors[name]
    try:
        data, grid, layout = file.open(name)
    except ValueError as error:
        if file.is_ours or any(isinstance(part, Unreadable) for part in stored.parts.values()):
            raise
        data, problem = next(iter(stored.parts.values())), str(error.__cause__ or error)
        facts = {"dtype": data.dtype, "shape": list(data.shape), "error": problem}
        return facts, [str(data.shape), data.dtype, "-", f"unreadable: {problem}"]
    facts = {"dtype": data.dtype, **describe(data.shape, grid if wants_json else None)}
    return facts | {"layout": layout}, [
        str(data.shape),
        data.dtype,
        layout or "-",
        str(grid or "-"),
    ]
