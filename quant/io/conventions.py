"""Other people's conventions, in which only the names and shapes tell what is quantized.

Each is a reader and a writer. `find` and `write` choose among them.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from quant.api.aliases import Array
from quant.core.dtypes import CODES, FLOATS, as_dtype
from quant.core.granularity import Block
from quant.core.grid import QParams
from quant.core.tensor import fit
from quant.io.blocks import may_cover, placement
from quant.io.config import Config, meant_for
from quant.io.entries import Entry, InMemory
from quant.io.packing import Packing
from quant.io.stored import (
    DATA,
    SCALE,
    ZERO_POINT,
    Convention,
    Lazy,
    Stored,
    Style,
    Tensors,
    exactly,
    group,
    numbers_in,
    parameter_arrays,
    parts_named,
)

INVERSE, WORDS, SHAPE = "_scale_inv", "_packed", "_shape"
UNSUPPORTED = {"_g_idx": "reorders its groups", "_global_scale": "scales its scales"}
PACKING = Packing("int32", is_biased=True)
PACKED_DTYPES = {4: "int4", 8: "int8"}


def find(entries: dict[str, Entry], config: Config) -> Tensors:
    found = {}
    for key, entry in entries.items():
        name = key.removesuffix(WORDS)
        if name not in entries and name + SCALE in entries and entry.dtype not in FLOATS:
            convention, suffixes = PACKED, [WORDS, SCALE, SHAPE]
        elif entry.dtype in CODES and key + SCALE in entries:
            name, convention, suffixes = key, SCALED, [DATA, SCALE, INVERSE]
        elif entry.dtype.startswith("float8") and key + INVERSE in entries:
            name, convention, suffixes = key, INVERSE_NAMED, [DATA, INVERSE]
        else:
            continue
        parts = parts_named(entries, name, [*suffixes, ZERO_POINT, *UNSUPPORTED])
        if convention is PACKED or _belong_together(parts):
            found[name] = Stored(parts, convention, config)
    return group(entries, found)


def write(tensor: Lazy, style: Style) -> Stored:
    """In the convention of the style's models, if that has such codes."""
    dtype, grid = tensor.data.dtype, tensor.qparams
    if tensor.layout is not None:
        raise ValueError(f"it has the layout {tensor.layout!r}")
    if grid is not None and np.any(grid.offset):
        raise ValueError("it has an offset")
    followed = style.models[0].convention if style.models else None
    if grid is None:
        stored = Stored({DATA: tensor.data})
    elif tensor.data.shape and (dtype == "int4" or (dtype == "int8" and followed is PACKED)):
        stored = PACKED.write(tensor, style)
    elif dtype.startswith("float8") and followed is INVERSE_NAMED:
        stored = INVERSE_NAMED.write(tensor, style)
    else:
        stored = SCALED.write(tensor, style)
    if DATA in stored.parts and dtype not in style.dtypes:
        raise ValueError(f"it is {dtype}")
    return stored


def interpretation(
    name: str, stored: Stored, codes: Entry, config: Config
) -> tuple[str, int | Block | None]:
    """The dtype, and the axis or block, that `stored` would be read with beside `config`."""
    dtype = codes.dtype
    if WORDS in stored.parts:
        dtype = _packed_dtype(name, codes.shape[-1], stored.parts[WORDS].shape[-1], config)
    return dtype, placement(name, _scale_of(stored.parts).shape, codes.shape, config)


def _scale_of(parts: dict[str, Entry]) -> Entry:
    return parts[SCALE if SCALE in parts else INVERSE]


def _belong_together(parts: dict[str, Entry]) -> bool:
    """Otherwise they are plain arrays. Those that are refused later stay together."""
    codes, scale = parts[DATA], _scale_of(parts)
    if scale.dtype not in FLOATS or parts.keys() & UNSUPPORTED:
        return True
    shapes = [part.shape for suffix, part in parts.items() if suffix and part.size != 1]
    if codes.dtype == "uint8" and ZERO_POINT not in parts and 1 not in scale.shape:
        return len(scale.shape) < 2 and may_cover(scale.shape, codes.shape)  # it may be packed
    is_one_shape = len({tuple(n for n in shape if n != 1) for shape in shapes}) < 2
    return is_one_shape and all(may_cover(shape, codes.shape) for shape in shapes)


def _check_supported(name: str, parts: dict[str, Entry]) -> None:
    for suffix, effect in UNSUPPORTED.items():
        if suffix in parts:
            raise ValueError(f"{name + suffix!r} {effect}, which quant cannot represent")
    if SCALE in parts and INVERSE in parts:
        raise ValueError(f"it has both {name + SCALE!r} and {name + INVERSE!r}")
    if (dtype := _scale_of(parts).dtype) not in FLOATS:
        scale = name + (SCALE if SCALE in parts else INVERSE)
        raise ValueError(f"{scale!r} is {dtype}, and quant reads scales of {', '.join(FLOATS)}")


def _with_grid(name: str, codes: Entry, scale: Array, zero_point: Array, config: Config) -> Lazy:
    # A vector does not say its axis, so the parameter of the higher rank decides.
    shape = max(scale, zero_point, key=lambda values: (values.size != 1, values.ndim)).shape
    place = placement(name, shape, codes.shape, config)
    scale, zero_point = (
        values.reshape(() if values.size == 1 else shape) for values in (scale, zero_point)
    )
    if isinstance(place, tuple):
        grid = QParams(np.broadcast_to(scale, shape), zero_point, codes.dtype, block=place)
    elif place is None:
        grid = QParams(scale, zero_point, codes.dtype)
    else:
        zero_point = zero_point.ravel() if zero_point.ndim else zero_point
        grid = QParams(np.broadcast_to(scale, shape).ravel(), zero_point, codes.dtype, place)
    return Lazy(codes, fit(grid, codes.shape))


def _parameters(tensor: Lazy, style: Style) -> tuple[Entry, Array | None]:
    """The scale, with the models' rank and dtype where those can say it, and any zero point."""
    grid, shape = tensor.qparams, tensor.data.shape
    assert grid is not None
    scale, zero_point, _ = parameter_arrays(grid, len(shape))
    models = [_scale_of(model.parts) for model in style.models]
    if models and not scale.ndim:
        scale = scale.reshape((1,) * len(models[0].shape))
    elif models and grid.axis is not None and shape.count(scale.size) == 1:
        is_vector = all(len(model.shape) == 1 and model.size != 1 for model in models)
        scale = scale.ravel() if is_vector else scale
    dtypes = [model.dtype for model in models if model.dtype in style.dtypes]
    entry = exactly(scale.astype(np.float32), [*dtypes, "float32"])
    had_one = any(ZERO_POINT in model.parts for model in style.models)
    is_needed = (had_one if models else style.has_zero_points) or zero_point.any()
    return entry, zero_point.reshape(scale.shape) if is_needed else None


def _zero_point(parts: dict[str, Entry]) -> Array:
    return parts[ZERO_POINT].read() if ZERO_POINT in parts else np.zeros((), np.int8)


# NAME beside NAME_scale, as compressed-tensors has it, or beside DeepSeek's NAME_scale_inv, which
# multiplies all the same.


def _read_scaled(name: str, stored: Stored) -> Lazy:
    parts = stored.parts
    _check_supported(name, parts)
    scale = numbers_in(_scale_of(parts))
    return _with_grid(name, parts[DATA], scale, _zero_point(parts), stored.notes)


def _write_scaled(suffix: str, tensor: Lazy, style: Style) -> Stored:
    scale, zero_point = _parameters(tensor, style)
    parts = {DATA: tensor.data, suffix: scale}
    if zero_point is not None:
        unpacked = [model.parts for model in style.models if model.convention is not PACKED]
        dtypes = [model[ZERO_POINT].dtype for model in unpacked if ZERO_POINT in model]
        dtypes = [dtype for dtype in dtypes if dtype in style.dtypes]
        parts[ZERO_POINT] = exactly(zero_point, [*dtypes, tensor.data.dtype])
    return Stored(parts, SCALED if suffix == SCALE else INVERSE_NAMED)


# NAME_packed holds the codes in int32 along the last axis, and NAME_shape their shape. The zero
# points of rows and groups are packed along the axis before it.


def _read_packed(name: str, stored: Stored) -> Lazy:
    parts = stored.parts
    _check_supported(name, parts)
    words, scale = parts[WORDS], numbers_in(parts[SCALE])
    if words.dtype != PACKING.word or SHAPE not in parts:
        raise ValueError(f"{name + WORDS!r} must be int32 and have a {name + SHAPE!r}")
    lengths = parts[SHAPE]
    is_shape = "int" in lengths.dtype and lengths.shape == (len(words.shape),) != (0,)
    shape = tuple(lengths.view().tolist()) if is_shape else ()
    if not shape or shape[:-1] != words.shape[:-1] or shape[-1] < 0:
        raise ValueError(f"{name + SHAPE!r} does not fit {name + WORDS!r}, of shape {words.shape}")
    dtype = _packed_dtype(name, shape[-1], words.shape[-1], stored.notes)
    zero_point = _zero_point(parts)
    if _has_packed_zero_point(parts):
        turned = scale.swapaxes(-1, -2).shape
        if zero_point.swapaxes(-1, -2).shape != PACKING.shape_of(turned, dtype):
            raise ValueError(f"{name + ZERO_POINT!r} does not fit scales of shape {scale.shape}")
        zero_point = _across(zero_point, partial(PACKING.unpack, shape=turned, dtype=dtype))
    elif zero_point.size != 1 and zero_point.shape != scale.shape:
        raise ValueError(f"{name + ZERO_POINT!r} does not fit scales of shape {scale.shape}")
    return _with_grid(name, PACKING.unpack(words, shape, dtype), scale, zero_point, stored.notes)


def _write_packed(tensor: Lazy, style: Style) -> Stored:
    codes, (scale, zero_point) = tensor.data, _parameters(tensor, style)
    models = [model.parts for model in style.models if model.convention is PACKED]
    shape_dtypes = [*(model[SHAPE].dtype for model in models), "int64"]
    shape = exactly(np.array(codes.shape, np.int64), shape_dtypes)
    parts = {WORDS: PACKING.pack(codes), SCALE: scale, SHAPE: shape}
    if zero_point is not None:
        rows = [model for model in models if ZERO_POINT in model and model[SCALE].size != 1]
        is_by_row = len(scale.shape) > 1 and scale.shape[-2] == codes.shape[-2]
        if is_by_row and all(map(_has_packed_zero_point, rows)):
            packed = _across(zero_point.astype(as_dtype(codes.dtype)), PACKING.pack)
            parts[ZERO_POINT] = InMemory.of(packed)
        else:
            parts[ZERO_POINT] = InMemory.of(zero_point.astype(np.int8))
    return Stored(parts, PACKED)


def _has_packed_zero_point(parts: dict[str, Entry]) -> bool:
    if ZERO_POINT not in parts or parts[ZERO_POINT].dtype != PACKING.word:
        return False
    return min(len(parts[SCALE].shape), len(parts[ZERO_POINT].shape)) > 1


def _across(array: Array, change: Callable[[Entry], Entry]) -> Array:
    """Pack or unpack along the last axis but one."""
    return change(InMemory.of(array.swapaxes(-1, -2))).read().swapaxes(-1, -2)


def _packed_dtype(name: str, length: int, words: int, config: Config) -> str:
    fitting = [bits for bits in range(1, 9) if -(-length * bits // 32) == words]
    schemes = meant_for(name, [scheme for scheme in config.schemes if scheme.bits in fitting])
    configured = {scheme.bits or 0 for scheme in schemes}
    widths = sorted(configured or PACKED_DTYPES.keys() & fitting or fitting)
    if len(widths) == 1 and widths[0] in PACKED_DTYPES:
        return PACKED_DTYPES[widths[0]]
    found = (
        f"codes of {' or '.join(map(str, widths))} bits" if widths else "codes of no known width"
    )
    way_out = "; put the model's config.json beside the file" * (widths == [4, 8] and not schemes)
    raise ValueError(
        f"{name + WORDS!r} holds {found}, and quant reads those known to have 4 or 8{way_out}"
    )


SCALED = Convention(_read_scaled, partial(_write_scaled, SCALE))
INVERSE_NAMED = Convention(_read_scaled, partial(_write_scaled, INVERSE))
PACKED = Convention(_read_packed, _write_packed)
