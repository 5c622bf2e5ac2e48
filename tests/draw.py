"""Seeded random tensors, grids, views and joins."""

from dataclasses import dataclass

import numpy as np
import reference

from quant import ROUNDINGS, QParams, QTensor

CODES = ("int8", "uint8", "int16", "uint16")
FLOATS = ("float16", "float32", "float64")
# Both sides of each vector width, and of the sizes at which the kernels change method.
EDGES = [n + d for n in (4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048) for d in (-1, 0, 1)]


def pick(rng, options):
    return options[rng.integers(len(options))]


def array(rng, shape, dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "f":
        ties = rng.integers(-300, 300, shape) / 32
        return np.where(rng.random(shape) < 0.5, ties, 4 * rng.standard_normal(shape)).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def grid(rng, dtype, axis=None, channels=None):
    """Half of the scales are powers of two, which make ties."""
    size = None if axis is None else channels
    powers = 2.0 ** rng.integers(-5, -1, size)
    scale = np.where(rng.random(size) < 0.5, powers, rng.uniform(0.03, 0.2, size))
    scale = scale / 256 ** (np.dtype(dtype).itemsize - 1)
    return QParams(scale, array(rng, size, dtype), dtype, axis)


def on(qparams, data):
    return QTensor(data, qparams.scale, qparams.zero_point, axis=qparams.axis)


def tensor(rng, shape, dtype, axis=None, view=lambda data: data):
    data = view(array(rng, shape, dtype))
    if dtype in FLOATS:
        return data
    return on(grid(rng, dtype, axis, None if axis is None else shape[axis]), data)


def scattered(rng, data):
    """The same values, stored in one of the ways that arrays are."""
    way = rng.integers(7)
    if way == 0:
        return data.astype(data.dtype.newbyteorder())
    if way == 1:  # unaligned
        view = np.empty(data.nbytes + 1, np.uint8)[1:].view(data.dtype).reshape(data.shape)
    elif way == 2:
        order = rng.permutation(data.ndim)
        view = np.empty([data.shape[i] for i in order], data.dtype).transpose(np.argsort(order))
    elif way == 3:  # padded rows
        view = np.empty((*data.shape[:-1], data.shape[-1] + 3), data.dtype)[..., :-3]
    elif way == 4:
        steps = [pick(rng, [1, 1, 2, 3, -1, -2]) for _ in data.shape]
        storage = np.empty([n * abs(s) for n, s in zip(data.shape, steps, strict=True)], data.dtype)
        view = storage[tuple(slice(None, None, step) for step in steps)]
    else:
        return data
    view[...] = data
    return view


@dataclass
class Join:
    op: str
    tensors: list
    axis: int
    options: dict

    def expected(self):
        return reference.join(self.op, self.tensors, self.axis, **self.options)


def join(rng, dtypes=CODES + FLOATS[:2], per_axis=True, view=lambda data: data):
    """Any rank, axis, types and rounding."""
    op, count = pick(rng, ["concat", "stack"]), rng.integers(1, 6)
    shape = [int(n) for n in rng.integers(1, 6, rng.integers(1, 5))]
    shape[rng.integers(len(shape))] = pick(rng, [0, 1, 3, *EDGES[: 30 - 4 * len(shape)]])
    axis = int(rng.integers(len(shape) + (op == "stack")))
    rounding, target = pick(rng, ROUNDINGS), pick(rng, dtypes)
    if rounding in ("tflite-reference", "tflite-concat", "xnnpack", "xnnpack-2.5"):
        target = "uint8" if rounding == "tflite-concat" else pick(rng, CODES[:2])
        own = CODES[:2] if rounding == "tflite-reference" else (target, target)
        dtypes, per_axis = own + FLOATS[:2], False
    tensors = []
    for _ in range(count):
        if op == "concat" and rng.random() < 0.7:
            shape[axis] = pick(rng, [0, 1, 2, 3, 5, *EDGES[:15]])
        channel = int(rng.integers(len(shape))) if per_axis and rng.random() < 0.25 else None
        tensors.append(tensor(rng, tuple(shape), pick(rng, dtypes), channel, view))
    if target in FLOATS:
        return Join(op, tensors, axis, {"dtype": target})
    joined = reference.join(op, tensors, axis, dtype="float32").shape
    channel = int(rng.integers(len(joined))) if per_axis and rng.random() < 0.25 else None
    qparams = grid(rng, target, channel, None if channel is None else joined[channel])
    first = tensors[0]
    if isinstance(first, QTensor) and first.axis is None and rng.random() < 0.2:
        qparams = first.qparams if first.dtype == target else qparams
    return Join(op, tensors, axis, {"qparams": qparams, "rounding": rounding})


def rows(rng, count, widths, dtype="int8", converts=False):
    """A join of `count` rows along the last axis."""
    qparams = None if dtype in FLOATS else grid(rng, dtype)
    tensors = [tensor(rng, (count, width), dtype) for width in widths]
    if qparams is None:
        return Join("concat", tensors, 1, {"dtype": dtype})
    tensors = [t if converts and rng.random() < 0.8 else on(qparams, t.data) for t in tensors]
    return Join("concat", tensors, 1, {"qparams": qparams})


def narrow(rng):
    """Short runs in many rows."""
    count = pick(rng, [2, 2, 3, 3, 4, 5, 9, 31, 32, 33])
    widths = rng.integers(1, pick(rng, [2, 5, 5, 20, 100]), count)
    if rng.random() < 0.3:
        widths[:] = pick(rng, [1, 1, 2, 3, 4, 8, 16])
    dtype = pick(rng, ["int8", "uint8", "float16", "float32"])
    return rows(rng, pick(rng, [255, 256, 257, 700, 1500]), widths, dtype, rng.random() < 0.5)
