"""Which elements each of a checkpoint's scales is for. Only the shapes and a config.json tell."""

from quant.core.granularity import Block, Shape
from quant.core.grid import block_counts
from quant.io.config import Config, meant_for
from quant.io.entries import UnreadableError


def may_cover(scales: Shape, shape: Shape) -> bool:
    """Whether parameters of the shape `scales` could be those of codes of the shape `shape`."""
    if len(scales) == len(shape) > 1:
        return all(
            count == 1 or bool(length) <= count <= length
            for count, length in zip(scales, shape, strict=True)
        )
    return set(scales) <= {1} or bool(_axes_of(scales, shape))


def placement(name: str, scales: Shape, shape: Shape, config: Config) -> int | Block | None:
    """The axis or the block of the scales; None if one serves all the codes."""
    if not may_cover(scales, shape):
        raise ValueError(f"scales of shape {scales} do not fit codes of shape {shape}")
    if len(scales) == len(shape) > 1:
        if block := _configured(name, scales, shape, config):
            return len(shape) - 2 if block == (1, None) else block
        if set(scales) != {1} and not _axes_of(scales, shape):
            return tuple(_size(*pair) for pair in zip(scales, shape, strict=True))
    if set(scales) <= {1}:
        return None
    axis, *others = _axes_of(scales, shape)
    if others:
        raise ValueError(
            f"its scales fit both axis {axis} and axis {others[0]} of the shape {shape}; store "
            "them shaped to broadcast, such as (n, 1)"
        )
    return axis


def _axes_of(scales: Shape, shape: Shape) -> list[int]:
    """Those along which there is one scale for each position."""
    padded = (1,) * (len(shape) - len(scales)) + scales
    return [
        axis
        for axis, length in enumerate(shape)
        if scales == (length,) or padded == (1,) * axis + (length,) + (1,) * (len(shape) - axis - 1)
    ]


def _configured(name: str, scales: Shape, shape: Shape, config: Config) -> Block | None:
    try:
        schemes = config.schemes
    except UnreadableError:
        if all(count in (1, length) for count, length in zip(scales, shape, strict=True)):
            return None  # no size could give these scales another meaning
        raise
    leading = (1,) * (len(shape) - 2)  # experts
    fitting = [
        scheme
        for scheme in schemes
        if scheme.block and block_counts(leading + scheme.block, shape) == scales
    ]
    blocks = [leading + scheme.block for scheme in meant_for(name, fitting) if scheme.block]
    cuts = {
        tuple(size if count > 1 else None for size, count in zip(block, scales, strict=True))
        for block in blocks
    }
    if len(cuts) > 1:
        raise ValueError(
            f"its scales fit several blocks in config.json: {sorted(set(blocks), key=str)}"
        )
    return next(iter(blocks), None)


def _size(count: int, length: int) -> int | None:
    if count in (1, length):
        return None if count == 1 else 1
    power = 1 << (-(-length // count) - 1).bit_length()
    sizes = sorted({size for size in (length // count, power) if -(-length // size) == count})
    sizes = [size for size in sizes if size == power or length % count == 0]
    if len(sizes) != 1:
        found = f"blocks of {sizes[0]} or of {sizes[1]}" if sizes else "blocks of no usual size"
        raise ValueError(
            f"{count} scales along a length of {length} mean {found}; put the model's config.json "
            "beside the file"
        )
    return sizes[0]
