"""The kernels, built once for each context and device, and how they are launched."""

import functools
import threading
from collections.abc import Sequence
from importlib import resources
from typing import Any

import numpy as np

from quant.platform.extras import require

cl = require("pyopencl", "opencl")
cl_array = require("pyopencl.array", "opencl")

# The kernels get these as macros, numbered in this order.
TYPES = ("int8", "uint8", "int16", "uint16", "float16", "float32")
METHODS = ("copy", "table", "direct")
FORMULAS = ("div_even", "div_away", "mul_even", "zp_fma_even")
SOURCES = ("elements.cl", "join.cl", "helpers.cl")
SCALARS = {  # each kernel's arguments; None is a buffer
    "join": [None, "i8", "i8", "i4", "i8", "i8", "i8", "i8", "i8", None, "i4", None, *[None] * 16],
    "copy_strided": [None, "i8", None, "i8", None, "i4", "i4", "i8"],
    "mark_codes": [None, "i8", "i8", "i8", None],
    "scan": [None, "i8", "i8", "i8", None, "i4", "f4", "f4", "f4", "f4"],
}


class Device:
    def __init__(self, context: Any, device: Any) -> None:
        features = cl.device_fp_config
        self.context, self.name = context, device.name
        self.divides_exactly = bool(
            device.single_fp_config & features.CORRECTLY_ROUNDED_DIVIDE_SQRT
        )
        self.has_subnormals = bool(device.single_fp_config & features.DENORM)
        self.is_cpu = device.type & (cl.device_type.CPU | cl.device_type.GPU) == cl.device_type.CPU
        self.group_size = 1 if self.is_cpu else min(64, device.max_work_item_sizes[0])
        options = [
            f"-D{name.upper()}={number}"
            for names in (TYPES, METHODS, FORMULAS)
            for number, name in enumerate(names)
        ]
        if self.divides_exactly:
            options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        folder = resources.files("quant.opencl")
        source = "".join(folder.joinpath(name).read_text() for name in SOURCES)
        program = cl.Program(context, source).build([*options, "-w"], [device])
        self._kernels = {name: cl.Kernel(program, name) for name in SCALARS}
        for name, scalars in SCALARS.items():
            self._kernels[name].set_scalar_arg_dtypes(scalars)
        self.group_limits = {
            name: kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, device)
            for name, kernel in self._kernels.items()
        }
        self._lock = threading.Lock()  # a kernel holds its arguments until it is enqueued
        self.constant = functools.lru_cache(64)(self._upload)

    def _upload(self, content: bytes) -> Any:
        flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
        return cl.Buffer(self.context, flags, hostbuf=content)

    def launch(self, name: str, queue: Any, items: int, arrays: Sequence[Any], *args: Any) -> None:
        """Run a kernel on at least `items` work items. It ignores those that it does not need.

        It comes after the events of the `arrays` that it reads or writes, and joins them, so that
        a later write waits for this read too.
        """
        group = min(self.group_size, self.group_limits[name])
        histories = {id(array.events): array.events for array in arrays}.values()  # views share one
        with self._lock:
            after = [event for events in histories for event in events]
            flush_others(queue, after)
            size = -(-items // group) * group
            event = self._kernels[name](queue, (size,), (group,), *args, wait_for=after)
            queue.flush()
            # Ours stands for the earlier ones. `add_event` would block once there are a dozen.
            for events in histories:
                events[:] = [*filter(_guards_host_memory, events), event]

    def copy(self, queue: Any, target: Any, source: Any) -> None:
        """Copy between arrays of one shape and dtype, with any strides."""
        if source.size == 0:
            return
        axes = np.array([source.shape, target.strides, source.strides], np.int64).T[::-1]
        self.launch(
            "copy_strided", queue, source.size, [target, source],
            target.base_data, target.offset, source.base_data, source.offset,
            self.constant(axes.tobytes() or b"\0"), source.ndim, source.dtype.itemsize, source.size,
        )  # fmt: skip

    def copy_of(self, queue: Any, array: Any) -> Any:
        copy = cl_array.empty(queue, array.shape, array.dtype)
        self.copy(queue, copy, array)
        return copy

    def dense(self, queue: Any, array: Any) -> Any:
        """`array`, or a copy, that is C-contiguous and aligned."""
        is_dense = array.flags.c_contiguous and array.offset % array.dtype.itemsize == 0
        return array if is_dense else self.copy_of(queue, array)


def flush_others(queue: Any, events: Sequence[Any]) -> None:
    """A command that waits for another queue's event hangs unless that queue is flushed."""
    for other in {event.command_queue for event in events} - {None, queue}:
        other.flush()


def _guards_host_memory(event: Any) -> bool:
    """Such an event waits for its command when it is dropped."""
    return isinstance(event, cl.NannyEvent) and (
        event.command_execution_status > cl.command_execution_status.COMPLETE
    )


_device = require("pyopencl.tools", "opencl").first_arg_dependent_memoize(
    lambda context, device: Device(context, device)
)


def device_of(queue: Any) -> Device:
    device: Device = _device(queue.context, queue.device)
    return device


def queue_of(array: Any) -> Any:
    if array.queue is None:
        raise ValueError("the device array has no queue; give it one with with_queue()")
    return array.queue


def not_per_tensor(name: str) -> ValueError:
    return ValueError(f"{name} is per-axis or in blocks, but a device joins only per-tensor grids")


def type_number(dtype: np.dtype[Any]) -> int:
    if dtype.name not in TYPES or not dtype.isnative:
        raise TypeError(f"a device converts {', '.join(TYPES)}, but not {dtype}")
    return TYPES.index(dtype.name)
