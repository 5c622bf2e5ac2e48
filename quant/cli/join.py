"""`quant concat` and `quant stack`."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from quant.check.loss import Loss
from quant.cli import options
from quant.cli.outcome import Outcome
from quant.cli.progress import progress
from quant.cli.sources import Named, Source, filled, naming, resolve
from quant.cli.summary import Done, summarize
from quant.core.dtypes import FLOATS
from quant.core.grid import QParams
from quant.core.spec import TensorSpec
from quant.cpu.threads import get_num_threads, set_num_threads
from quant.io.containers import SUFFIXES, suffix_of
from quant.io.editing import Edit, editing
from quant.io.files import TensorFile
from quant.io.joining import Request, join_lazily, viewed
from quant.io.stored import Lazy
from quant.planner.shared import shared_qparams

DEFAULT_NAME = "result"


def join(arguments: Namespace) -> Outcome:
    output, sources = Source.parse(arguments.output), list(map(Source.parse, arguments.inputs))
    is_npy = suffix_of(output.path, SUFFIXES) == ".npy"
    if arguments.keep + arguments.shared + (arguments.out_scale is not None) > 1:
        raise ValueError("--keep, --shared and --out-scale contradict each other; give one")
    with progress() as meter, editing(output.path) as edit:
        joins = resolve(sources, edit.files)
        pattern = DEFAULT_NAME if is_npy else output.name or DEFAULT_NAME
        _check_pattern(pattern, joins)
        joined: dict[TensorFile, set[str]] = {}
        for inputs in joins.values():
            for file, name in inputs:
                joined.setdefault(file, set()).add(name)
        edit.follow(joined, arguments.fuse)
        if not output.name:
            _check_default_name(edit, joined)
        meter.begin("checking", sum(one.nbytes for inputs in joins.values() for one in inputs))
        done = []
        for match, inputs in joins.items():
            with naming(match):
                done.append(_put(edit, filled(pattern, match), inputs, match, arguments))
            meter.advance(sum(one.nbytes for one in inputs))
        contents = edit.contents()
        total = sum(entry.nbytes for entry in contents.entries.values())
        meter.begin(f"writing {output.path.name}", total)
        with _sparing_a_core():
            edit.write(contents, meter.advance)
    return summarize(output.path, done, arguments.json)


@contextmanager
def _sparing_a_core() -> Iterator[None]:
    """The system needs one to feed the disk, and the join's threads would wait for it."""
    count = get_num_threads()
    set_num_threads(max(count - 1, 1))
    try:
        yield
    finally:
        set_num_threads(None)
        if get_num_threads() != count:
            set_num_threads(count)


def _check_pattern(name: str, joins: dict[str | None, list[Named]]) -> None:
    if None not in joins and name.count("*") != 1:
        raise ValueError(
            "the inputs have a *, so the output needs a name with one, as in OUT.safetensors:'*'"
        )
    if None in joins and "*" in name and not any("*" in one.name for one in joins[None]):
        raise ValueError(f"the output's name {name!r} has a *, but no input's has")


def _check_default_name(edit: Edit, joined: dict[TensorFile, set[str]]) -> None:
    """It may replace an earlier result, but nothing of an input's file."""
    own = [names for file, names in joined.items() if edit.is_same_file(file)]
    is_unjoined = own and not any(DEFAULT_NAME in names for names in own)
    if DEFAULT_NAME in edit.tensors and (DEFAULT_NAME in edit.absorbed or is_unjoined):
        raise ValueError(
            f"{edit.path} would lose another {DEFAULT_NAME!r}; name the result, OUT:NAME"
        )


def _put(
    edit: Edit, name: str, inputs: list[Named], match: str | None, arguments: Namespace
) -> Done:
    reopen = partial(_opened, inputs, arguments)
    tensors, loss = reopen(), Loss(arguments.rounding)
    if match is None:  # the only join, so a .npz need not be read twice
        tensors = [tensor.in_memory() for tensor in tensors]
        reopen = partial(list, tensors)
    request = _request(tensors, arguments)
    result = join_lazily(tensors, reopen, request, loss)
    if arguments.out_scale is not None and arguments.out_zero_point is None:
        options.refuse_assumed_zero_point(viewed(tensors), request.qparams)
    is_npy = edit.path.suffix.lower() == ".npy"
    if is_npy and arguments.out_scale is None and _has_new_grid(result, tensors):
        raise ValueError(
            f"{edit.path} could not hold the result's scale; write .safetensors or .npz, "
            "or set the grid with --out-scale"
        )
    edit.put(name, result, [one.stored for one in inputs])
    return Done.of(
        None if is_npy else name, [one.name for one in inputs], result, loss, match is None
    )


def _opened(inputs: list[Named], arguments: Namespace) -> list[Lazy]:
    return options.with_scales([one.open() for one in inputs], arguments)


def _request(tensors: list[Lazy], arguments: Namespace) -> Request:
    has_scale = arguments.out_scale is not None
    qparams = "keep" if arguments.keep else "shared" if arguments.shared else None
    if qparams or has_scale or arguments.dtype in FLOATS:
        options.refuse_bare(tensors)
    dtype = arguments.dtype
    if has_scale and dtype is None:
        dtype = _shared_dtype(tensors)
    grid = options.out_grid(arguments, dtype)
    is_stack = arguments.command == "stack"
    return Request(is_stack, arguments.axis, qparams or grid, arguments.dtype, arguments.rounding)


def _shared_dtype(tensors: list[Lazy]) -> str:
    """That of the grid which `tensors` would share."""
    dtypes = [tensor.qparams.dtype for tensor in tensors if tensor.qparams]
    specs = [TensorSpec((1,), dtype, QParams(1, 0, dtype)) for dtype in dtypes]
    return shared_qparams(specs).dtype.name if specs else "int8"


def _has_new_grid(result: Lazy, inputs: list[Lazy]) -> bool:
    """Whether the result's codes mean something else than those of the inputs."""
    if result.qparams is None:
        return False
    grid, *others = {tensor.qparams for tensor in inputs}
    return bool(others) or grid is None or grid.dtype != result.qparams.dtype
