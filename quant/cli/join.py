"""`quant concat` and `quant stack`."""

from argparse import Namespace
from typing import Any

import quant
from quant.api.aliases import Tensor
from quant.cli import options
from quant.cli.outcome import Outcome
from quant.cli.progress import progress
from quant.cli.sources import Source, read_all
from quant.core.tensor import data_of
from quant.core.text import describe, printable
from quant.io.containers import SUFFIXES, suffix_of
from quant.io.editing import editing
from quant.planner.refusal import Refusal

DEFAULT_NAME = "result"


def join(arguments: Namespace) -> Outcome:
    output, sources = Source.parse(arguments.output), list(map(Source.parse, arguments.inputs))
    is_npy = suffix_of(output.path, SUFFIXES) == ".npy"
    name = DEFAULT_NAME if is_npy else output.name or DEFAULT_NAME
    with progress(len(sources) + 2) as step, editing(output.path) as edit:
        tensors, names = read_all(sources, step)
        tensors = options.with_scales(tensors, arguments)
        if arguments.fuse:
            edit.absorb(names)
        if name in edit.tensors and not output.name:
            # The default name may replace an earlier result, but nothing of an input's file.
            own = [joined for path, joined in names.items() if edit.is_same_file(path)]
            if name in edit.absorbed or (own and not any(name in joined for joined in own)):
                raise ValueError(
                    f"{output.path} would lose another {name!r}; name the result, OUT:NAME"
                )
        step("joining")
        result = _joined(tensors, arguments)
        if is_npy and arguments.out_scale is None and _has_new_grid(result, tensors):
            raise ValueError(
                f"{output.path} could not hold the result's scale; write .safetensors or .npz, "
                "or set the grid with --out-scale"
            )
        del tensors
        step(f"writing {output.path.name}")
        edit.put(name, data_of(result) if is_npy else result)
    qparams, layout = getattr(result, "qparams", None), getattr(result, "layout", None)
    facts = {"dtype": result.dtype.name, **describe(result.shape, qparams), "layout": layout}
    return Outcome(
        printable(f"wrote {output.path}: shape {result.shape}, {qparams or result.dtype}"),
        {"path": str(output.path), "name": None if is_npy else name, **facts},
    )


def _has_new_grid(result: Tensor, inputs: list[Tensor]) -> bool:
    """Whether the result's codes mean something else than those of the inputs."""
    if not isinstance(result, quant.QTensor):
        return False
    grid, *others = {getattr(tensor, "qparams", None) for tensor in inputs}
    return bool(others) or grid is None or grid.dtype != result.dtype


def _joined(tensors: list[Tensor], arguments: Namespace) -> Any:
    has_scale = arguments.out_scale is not None
    if arguments.keep + arguments.shared + has_scale > 1:
        raise ValueError("--keep, --shared and --out-scale contradict each other; give one")
    qparams: Any = "keep" if arguments.keep else "shared" if arguments.shared else None
    if qparams or has_scale or str(arguments.dtype).startswith("float"):
        options.refuse_bare(tensors)
    dtype = arguments.dtype
    if has_scale and dtype is None:
        quantized = [tensor for tensor in tensors if isinstance(tensor, quant.QTensor)]
        dtype = quant.shared_qparams(quantized).dtype if quantized else "int8"
    grid = options.out_grid(arguments, dtype)
    try:
        result = getattr(quant, arguments.command)(
            tensors,
            arguments.axis,
            qparams=qparams or grid,
            dtype=arguments.dtype,
            rounding=arguments.rounding,
        )
    except Refusal as error:
        raise ValueError(error.explain(options.spell)) from error
    if grid is not None and arguments.out_zero_point is None:
        options.refuse_assumed_zero_point(tensors, grid)
    return result
