"""Other people's conventions do not store a block's size, so check how it will be read."""

from dataclasses import replace

from quant.core import granularity
from quant.core.granularity import Block, Shape
from quant.io import conventions
from quant.io.config import Config
from quant.io.stored import Lazy, Stored, Style


def readable_form(name: str, tensor: Lazy, style: Style, config: Config) -> Stored:
    """A form that is read rightly beside `config`, or will be once the models' is copied there."""
    if tensor.qparams is None:
        return conventions.write(tensor, style)
    configs = [config, *(model.notes for model in style.models[:1])]
    grid, shape = tensor.qparams, tensor.data.shape
    try:
        return _checked(name, tensor, style, configs)
    except ValueError:
        schemes = [scheme for beside in configs[1:] for scheme in beside.schemes]
        if grid.block is None or any(scheme.block == grid.block[-2:] for scheme in schemes):
            raise  # their tools expect these blocks and no finer ones
    # The same values, in blocks whose sizes are the powers of two that a reader guesses.
    block = tuple(size and size & -size for size in _cuts(grid.block, shape))
    finer = granularity.blocked(grid.dtype, granularity.refined(grid, shape, block), block)
    return _checked(name, tensor._replace(qparams=finer), style, configs)


def _checked(name: str, tensor: Lazy, style: Style, configs: list[Config]) -> Stored:
    stored, codes, grid = conventions.write(tensor, style), tensor.data, tensor.qparams
    assert grid is not None
    meant = codes.dtype, _cuts(grid.block or grid.axis, codes.shape)
    errors = []
    for config in configs:
        try:
            dtype, place = conventions.interpretation(name, stored, codes, config)
        except ValueError as error:
            errors.append(error)
            continue
        if (dtype, _cuts(place, codes.shape)) != meant:
            raise ValueError("it would be misread without the model's config.json beside it")
        return replace(stored, notes=config)
    raise errors[0]


def _cuts(place: int | Block | None, shape: Shape) -> Block:
    """The blocks' size on each axis that has more than one."""
    if not isinstance(place, tuple):
        place = tuple(1 if axis == place else None for axis in range(len(shape)))
    return tuple(size if size and size < n else None for size, n in zip(place, shape, strict=True))
