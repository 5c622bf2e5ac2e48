"""Other people's conventions do not store a block's size, so check how it will be read."""

from collections.abc import Iterator
from dataclasses import replace

from quant.core import granularity
from quant.io import conventions
from quant.io.config import Config
from quant.io.stored import Lazy, Stored, Style


def readable_form(name: str, tensor: Lazy, style: Style, config: Config) -> Stored:
    """A form that is read rightly beside `config`, or will be once the models' is copied there."""
    problem = ""
    for candidate in _candidates(tensor):
        stored = conventions.write(candidate, style)
        if stored.convention is None:
            return stored
        for beside in [config, *(model.notes for model in style.models[:1])]:
            stored = replace(stored, notes=beside)
            try:
                found = stored.convention.read(name, stored) if stored.convention else candidate
            except ValueError as error:
                problem = problem or str(error)
                continue
            if _outline(found) == _outline(candidate):
                return stored
            problem = problem or "it would be misread without the model's config.json beside it"
            if _is_configured(candidate, style):
                raise ValueError(problem)
            break
    raise ValueError(problem)


def _candidates(tensor: Lazy) -> Iterator[Lazy]:
    """The tensor, and then the same values in blocks whose sizes any reader would guess."""
    yield tensor
    grid, shape = tensor.qparams, tensor.data.shape
    if grid is not None and grid.block is not None:
        block = tuple(size and size & -size for size in _outline(tensor)[1])
        arrays = granularity.refined(grid, shape, block)
        yield tensor._replace(qparams=granularity.blocked(grid.dtype, arrays, block))


def _is_configured(tensor: Lazy, style: Style) -> bool:
    """Whether the models' tools expect these blocks and no finer ones."""
    block = tensor.qparams and tensor.qparams.block
    schemes = [scheme for model in style.models[:1] for scheme in model.notes.schemes]
    return block is not None and any(scheme.block == block[-2:] for scheme in schemes)


def _outline(tensor: Lazy) -> tuple[str, granularity.Block]:
    """The dtype, and the blocks' size on each axis that has more than one."""
    assert tensor.qparams is not None
    shape = tensor.data.shape
    sizes = zip(granularity.block_of(tensor.qparams, len(shape)), shape, strict=True)
    return tensor.data.dtype, tuple(size if size and size < n else None for size, n in sizes)
