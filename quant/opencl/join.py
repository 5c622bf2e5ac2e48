"""Running a recipe on a device."""

import math
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

from quant.api.join import QTensor
from quant.core.backends import is_on_device
from quant.core.dtypes import holds_floats
from quant.core.granularity import varies
from quant.core.recipe import Recipe, Step, row_pitch
from quant.core.tensor import data_of
from quant.cpu.run import nan_error, refuse_broadcast, report_overflow
from quant.opencl.device import (
    FORMULAS,
    METHODS,
    Device,
    cl,
    cl_array,
    device_of,
    not_per_tensor,
    queue_of,
    type_number,
)
from quant.opencl.scan import extremes

PARTS_PER_LAUNCH = 16
PART = struct.Struct("=4q5i5f256s")  # as join.cl declares it
# Bytes of the result for one work item. A CPU's loops over a tile; a GPU's moves one vector.
CPU_TILE, GPU_TILE = 32768, 16
SMALLEST_SAFE_SCALE = 2.0**-100  # above it, flushing subnormals to zero changes no result
NO_INPUT = np.iinfo(np.int32).max


@dataclass
class Part:
    """One input. `first` and `width` are bytes of a row of the result."""

    index: int
    step: Step
    array: Any
    first: int
    width: int


def run(recipe: Recipe, tensors: list[Any], out: Any) -> Any:
    """Fill `out` or a new device array, and return that array."""
    arrays: list[Any] = [data_of(tensor) for tensor in tensors]
    queue = _checked_queue(recipe, tensors, out)
    device = device_of(queue)
    if out is None:
        result = cl_array.empty(queue, recipe.shape, recipe.dtype, allocator=arrays[0].allocator)
    else:
        result = data_of(out)
    axis = recipe.axis or 0
    unit = math.prod(recipe.shape[axis + (recipe.axis is not None) :]) * recipe.dtype.itemsize
    parts, first = [], 0
    for index, array in enumerate(arrays):
        step = recipe.step(index)
        _check_step(device, step, index, array.dtype, recipe.dtype)
        if array.size:
            parts.append(Part(index, step, array, first, step.length * unit))
        first += step.length * unit

    is_direct = _pitch(result, axis) is not None
    if out is not None:
        parts = _apart_from(result, parts, recipe, is_direct, device, queue)
    target = result if is_direct else cl_array.empty(queue, recipe.shape, recipe.dtype)
    _fill(device, queue, target, parts, axis)
    if not is_direct:
        device.copy(queue, result, target)
    return result


def _checked_queue(recipe: Recipe, tensors: list[Any], out: Any) -> Any:
    """The queue of `out` or else of the first input, once all are known to suit it."""
    queue = None
    for index, tensor in [*([] if out is None else [(-1, out)]), *enumerate(tensors)]:
        array: Any = data_of(tensor)
        name = "out" if index < 0 else f"input {index}"
        if not is_on_device(array):
            raise TypeError(
                f"{name} is on the host, but other tensors are on a device; "
                "move it with quant.opencl.to_device"
            )
        if isinstance(tensor, QTensor) and varies(tensor.qparams):
            raise not_per_tensor(name)
        queue = queue_of(array) if queue is None else queue
        if array.queue is not queue and array.context != queue.context:
            raise ValueError(f"{name} is in another OpenCL context than the other tensors")
        if not array.dtype.isnative:
            raise TypeError(f"{name} is {array.dtype}, but a device needs the native byte order")
    if recipe.qparams is not None and varies(recipe.qparams):
        raise not_per_tensor("the result")
    return queue


def _check_step(device: Device, step: Step, index: int, source: Any, target: Any) -> None:
    if step.method in ("copy", "table"):
        return
    type_number(source)
    type_number(target)
    if step.source[2] or step.target[2]:
        raise ValueError(f"input {index} needs an offset, which a device has only between bytes")
    if step.formula not in FORMULAS:
        raise ValueError(f"input {index} needs {step.formula}, which a device has only for bytes")
    if target.kind != "f" and step.formula.startswith("div") and not device.divides_exactly:
        raise ValueError(
            f"input {index} needs correctly rounded division, which {device.name} lacks; "
            'rounding="torch-2.12" multiplies instead'
        )
    scales = [step.source[0], step.target[0], 1 / step.target[0]]
    if min(scales) < SMALLEST_SAFE_SCALE and not device.has_subnormals:
        raise ValueError(
            f"input {index} has scales that need subnormals, which {device.name} lacks"
        )


def _pitch(array: Any, axis: int) -> int | None:
    """The bytes between rows, if the array is aligned and in even runs from `axis` on."""
    pitch = row_pitch(array, axis)
    is_aligned = not (array.offset % array.dtype.itemsize or (pitch or 0) % array.dtype.itemsize)
    return pitch if is_aligned else None


def _allocation(array: Any) -> Any:
    """What identifies the memory behind an array, for a sub-buffer too."""
    memory = array.base_data
    if isinstance(memory, cl.MemoryObjectHolder):
        return (memory.get_info(cl.mem_info.ASSOCIATED_MEMOBJECT) or memory).int_ptr
    return memory.svm_ptr


def _apart_from(
    out: Any, parts: list[Part], recipe: Recipe, is_direct: bool, device: Device, queue: Any
) -> list[Part]:
    """Drop the inputs that already are their slot of `out`, and copy others that share with it."""
    refuse_broadcast(out)
    if not parts:
        return parts
    remaining, allocation, views, spoils_inputs = [], _allocation(out), None, False
    for part in parts:
        if _allocation(part.array) == allocation:
            views = views or recipe.slots(out)
            slot, array = views[part.index], part.array
            place = (array.base_data, array.offset, array.strides)
            is_in_place = place == (slot.base_data, slot.offset, slot.strides)
            if is_direct and is_in_place and part.step.method == "copy":
                _follow(out, array)
                continue
            part.array = device.copy_of(queue, array)
            _follow(out, array)  # no launch may write before this copy has read
            spoils_inputs = True
        remaining.append(part)
    if spoils_inputs and recipe.qparams is not None:
        for part in remaining:
            if holds_floats(part.array.dtype) and np.isnan(extremes(part.array, False, 0)).any():
                raise nan_error(part.index)
    return remaining


def _follow(later: Any, earlier: Any) -> None:
    if later.events is not earlier.events:
        later.events += earlier.events


def _fill(device: Device, queue: Any, target: Any, parts: list[Part], axis: int) -> None:
    """Launch the join, a group of inputs at a time."""
    # The first input with NaN for a code, or with a value too large for a float.
    culprit = None
    if any(
        part.step.method == "direct"
        and (part.step.may_overflow if target.dtype.kind == "f" else part.array.dtype.kind == "f")
        for part in parts
    ):
        culprit = cl_array.to_device(queue, np.array(NO_INPUT, np.int32))
    rows, itemsize = math.prod(target.shape[:axis]), target.dtype.itemsize
    for start in range(0, len(parts), PARTS_PER_LAUNCH):
        group = parts[start : start + PARTS_PER_LAUNCH]
        for part in group:
            if _pitch(part.array, axis) is None:
                part.array = device.copy_of(queue, part.array)
        first, end = group[0].first, group[-1].first + group[-1].width
        converts = any(part.step.method == "direct" for part in group)
        tile = CPU_TILE if device.is_cpu else GPU_TILE * (itemsize if converts else 1)
        tile_rows, across = max(tile // (end - first), 1), -(-(end - first) // tile)
        described = b"".join(_described(part, axis, target.dtype) for part in group)
        buffers = [part.array.base_data for part in group]
        device.launch(
            "join", queue, across * -(-rows // tile_rows),
            [target, *(part.array for part in group), *([] if culprit is None else [culprit])],
            target.base_data, target.offset, _pitch(target, axis), len(group),
            rows, tile_rows, first, tile, across,
            device.constant(described), itemsize, None if culprit is None else culprit.data,
            *buffers, *[None] * (PARTS_PER_LAUNCH - len(group)),
        )  # fmt: skip
    if culprit is not None and (index := int(culprit.get())) != NO_INPUT:
        if target.dtype.kind != "f":
            raise nan_error(index)
        report_overflow()


def _described(part: Part, axis: int, dtype: np.dtype[Any]) -> bytes:
    step, array = part.step, part.array
    kinds, grids = [0, 0, 0], [0.0] * 5
    if step.method == "direct":
        kinds = [type_number(array.dtype), type_number(dtype), FORMULAS.index(step.formula)]
        with np.errstate(over="ignore"):
            grids = [*step.source[:2], *step.target[:2], float(1 / np.float32(step.target[0]))]
    return PART.pack(
        array.offset, _pitch(array, axis), part.first, part.width,
        part.index, METHODS.index(step.method), *kinds, *grids, step.table or b"",
    )  # fmt: skip
