"""The commands that only look: `validate` and `info`."""

import io
from argparse import Namespace
from pathlib import Path

import quant
from quant.cli.options import is_bare, is_real, out_grid, refuse_bare, spell, with_scales
from quant.cli.outcome import Outcome
from quant.cli.progress import progress
from quant.cli.sources import Source, read_all
from quant.core.text import describe, table
from quant.io.containers import suffix_of
from quant.io.conventions import DATA
from quant.io.files import open_tensors
from quant.io.replace import replacing


def validate(arguments: Namespace) -> Outcome:
    texts = [*arguments.inputs, arguments.result, *(arguments.reference or [])]
    count = len(arguments.inputs)
    picture = arguments.plot and suffix_of(Path(arguments.plot), (".png", ".svg", ".pdf"))
    with progress(len(texts) + 2) as step:
        tensors, _ = read_all(list(map(Source.parse, texts)), step)
        inputs, result = with_scales(tensors[:count], arguments), tensors[count]
        grid = out_grid(arguments, result.dtype)
        if grid is not None:
            if not is_bare(result):
                raise ValueError("--out-scale is for bare codes, but the result has its own scale")
            result = quant.QTensor(result, grid.scale, grid.zero_point)
        elif is_bare(result) and not all(map(is_bare, inputs)):
            raise ValueError("the result is bare codes; give its scale with --out-scale")
        if is_real(result):
            refuse_bare(inputs)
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
    if picture:
        drawn = io.BytesIO()  # an image library may not notice a failed write
        report.plot().savefig(drawn, format=picture[1:])
        with replacing(Path(arguments.plot)) as draft:
            draft.write_bytes(drawn.getvalue())
    text = f"{report.explain(spell)}\nreproduced bit for bit by: {', '.join(matches) or 'no rule'}"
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
        for name in file.tensors:
            entry, spec = file.tensors[name].parts[DATA], file.quantized_spec(name)
            qparams, layout = (spec.qparams, spec.layout) if spec else (None, None)
            facts[name] = {"dtype": entry.dtype, **describe(entry.shape, qparams), "layout": layout}
            rows.append([name, str(entry.shape), entry.dtype, layout or "-", str(qparams or "-")])
    return Outcome("\n".join(table(rows)), facts)
