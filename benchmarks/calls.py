"""Every other call, beside the faster of NumPy and PyTorch.

python benchmarks/calls.py [--write]
"""

import os
from collections.abc import Iterator
from statistics import geometric_mean
from typing import Any

import numpy as np
import torch
from measuring import Call, contest, micros, publish, table

import quant
from quant import QParams, QTensor

SHAPES = {"1 kB": (4, 8, 32), "100 kB": (40, 40, 64), "10 MB": (280, 280, 128)}  # of int8 codes
GRID = QParams(0.05, 3)
Row = tuple[str, Call, list[Call]]  # ours, then the ways that NumPy and PyTorch offer


def encode(x: np.ndarray, scale: Any = GRID.scale, zero: Any = GRID.zero_point) -> np.ndarray:
    steps = np.divide(x, scale, dtype=np.float32)
    np.rint(steps, out=steps)
    steps += zero
    return np.clip(steps, -128, 127, out=steps).astype(np.int8)


def decode(codes: np.ndarray, scale: Any, zero: Any, dtype: Any = np.float32) -> np.ndarray:
    values = np.subtract(codes, zero, dtype=dtype)
    values *= scale
    return values


def encode_spanning(x: np.ndarray, others: tuple[int, ...] | None = None) -> np.ndarray:
    x = x.astype(np.float32, copy=False)
    low, high = x.min(others, keepdims=True, initial=0), x.max(others, keepdims=True, initial=0)
    scale = (high - low) / 255
    return encode(x, scale, np.rint(-128 - low / scale))


def torch_encode(x: torch.Tensor) -> torch.Tensor:
    return torch.quantize_per_tensor(x, 0.05, 3, torch.qint8)


def torch_spanning(x: torch.Tensor, axis: int | None = None) -> torch.Tensor:
    if axis is None:
        return torch.quantize_per_tensor_dynamic(x, torch.qint8, False)
    others = [other for other in range(x.ndim) if other != axis]
    low, high = x.amin(others).clamp(max=0), x.amax(others).clamp(min=0)
    scale = (high - low) / 255
    return torch.quantize_per_channel(
        x, scale, (-128 - low / scale).round().long(), axis, torch.qint8
    )


def quantizing(x: np.ndarray) -> Iterator[Row]:
    t = torch.from_numpy(x)
    yield (
        f"quantize {x.dtype}, grid given",
        lambda: quant.quantize(x, GRID),
        [lambda: encode(x), lambda: torch_encode(t.float())],
    )
    for label, axis, others in [
        ("", None, None),
        (" per first axis", 0, (1, 2)),
        (" per last axis", 2, (0, 1)),
    ]:
        yield (
            f"quantize {x.dtype}, grid chosen{label}",
            lambda axis=axis: quant.quantize(x, axis=axis),
            [
                lambda others=others: encode_spanning(x, others),
                lambda axis=axis: torch_spanning(t.float(), axis),
            ],
        )


def per_axis(x: np.ndarray, axis: int, label: str) -> Iterator[Row]:
    a, b = quant.quantize(x, axis=axis), quant.quantize(x[::-1] * 0.7, axis=axis)
    shape = [-1 if other == axis else 1 for other in range(3)]
    na, nb = ((t.scale.reshape(shape), np.float32(t.zero_point).reshape(shape)) for t in (a, b))
    ta, tb, tx, grid = quant.to_torch(a), quant.to_torch(b), torch.from_numpy(x), a.qparams
    codes, floats = torch.from_numpy(a.data), [torch.tensor(vector) for vector in na]
    channels = (ta.q_per_channel_scales(), ta.q_per_channel_zero_points(), axis, torch.qint8)
    yield (
        f"quantize float32, grid given per {label} axis",
        lambda: quant.quantize(x, grid),
        [lambda: encode(x, *na), lambda: torch.quantize_per_channel(tx, *channels)],
    )
    yield (
        f"dequantize per {label} axis",
        a.dequantize,
        [lambda: decode(a.data, *na), ta.dequantize, lambda: (codes - floats[1]).mul_(floats[0])],
    )
    yield (
        f"concat per {label} axis",
        lambda: quant.concat([a, b], 1),
        [
            lambda: np.concatenate([a.data, encode(decode(b.data, *nb), *na)], 1),
            lambda: torch.quantize_per_channel(
                torch.cat([ta.dequantize(), tb.dequantize()], 1), *channels
            ),
        ],
    )


def joining(x: np.ndarray) -> Iterator[Row]:
    a, b = quant.quantize(x), quant.quantize(x[::-1] * 0.7 + 1)
    ta, tb, grid = quant.to_torch(a), quant.to_torch(b), quant.shared_qparams([a, b])
    every_code = QTensor(np.arange(256).astype(np.int8), a.scale, a.zero_point)
    lookup = quant.requantize(every_code, GRID).data

    def real(t: QTensor, dtype: Any = np.float32) -> np.ndarray:
        return decode(t.data, t.scale, t.zero_point, dtype)

    def torch_cat(tensors: list[torch.Tensor], axis: int) -> torch.Tensor:
        return torch.ops.quantized.cat(tensors, axis, grid.scale, grid.zero_point)

    yield "dequantize", a.dequantize, [lambda: real(a), ta.dequantize]
    yield (
        "dequantize to float16",
        lambda: a.dequantize("float16"),
        [lambda: real(a).astype(np.float16), lambda: ta.dequantize().half()],
    )
    yield (
        "requantize",
        lambda: quant.requantize(a, GRID),
        [lambda: lookup.take(a.data.view(np.uint8)), lambda: torch_encode(ta.dequantize())],
    )
    yield (
        "concat to float32",
        lambda: quant.concat([a, b], 2, dtype="float32"),
        [
            lambda: np.concatenate([real(a), real(b)], 2),
            lambda: torch.cat([ta.dequantize(), tb.dequantize()], 2),
        ],
    )
    tx = torch.from_numpy(x)
    yield (
        "concat floats, grid chosen",
        lambda: quant.concat([x, x], 2, dtype="int8"),
        [
            lambda: encode_spanning(np.concatenate([x, x], 2)),
            lambda: torch_spanning(torch.cat([tx, tx], 2)),
        ],
    )
    last = [t[None].transpose(0, 3, 1, 2) for t in (a, b)]
    torch_last = [t[None].permute(0, 3, 1, 2) for t in (ta, tb)]
    for label, ours, theirs, axis in [
        ("grid chosen", [a, b], [ta, tb], 2),
        ("channels-last", last, torch_last, 1),
    ]:
        yield (
            f"concat, {label}",
            lambda ours=ours, axis=axis: quant.concat(ours, axis),
            [
                lambda ours=ours, axis=axis: np.concatenate(
                    [lookup.take(t.data.view("u1")) for t in ours], axis
                ),
                lambda theirs=theirs, axis=axis: torch_cat(theirs, axis),
            ],
        )

    result = quant.concat([a, b], 2)
    parts = quant.split(result, [x.shape[2]] * 2, 2)

    def errors(library: Any, convert: Any) -> None:
        for given, part in zip([a, b], parts, strict=True):
            want, got = ((convert(t.data) - t.zero_point) * t.scale for t in (given, part))
            error = abs(got - want).ravel()
            error.max(), error @ error, want.ravel() @ want.ravel()
            library.count_nonzero((got == 0) & (want != 0)), library.count_nonzero(abs(want) > 9)

    yield (
        "validate",
        lambda: quant.validate([a, b], result, 2),
        [
            lambda: errors(np, np.float64),
            lambda: errors(torch, lambda codes: torch.from_numpy(codes).double()),
        ],
    )


def other_types(x: np.ndarray) -> Iterator[Row]:
    x = x.reshape(-1, x.shape[-1])
    t, kind, size = torch.from_numpy(x), torch.float8_e4m3fn, 32
    wide, narrow = (quant.quantize(x * gain, dtype="float8_e4m3fn") for gain in (1, 0.7))
    groups = quant.quantize(x, dtype="int4", block=(1, size), symmetric=True)
    halves, t_halves, t_wide = x.astype("bfloat16"), t.bfloat16(), quant.to_torch(wide.data)
    t_codes = torch.from_numpy(groups.data.astype(np.int8)).view(-1, size)
    t_scales = torch.tensor(groups.scale).view(-1, 1)
    yield (
        "quantize bfloat16, grid given",
        lambda: quant.quantize(halves, GRID),
        [lambda: torch_encode(t_halves.float())],
    )
    yield (
        "quantize to FP8",
        lambda: quant.quantize(x, wide.qparams),
        [lambda: (t / wide.scale).clamp_(-448, 448).to(kind)],
    )
    yield "dequantize FP8", wide.dequantize, [lambda: t_wide.float().mul_(0.01)]
    yield (
        "concat FP8, two scales",
        lambda: quant.concat([wide, narrow]),
        [lambda: torch.cat([t_wide, (t_wide.float() * 0.7).to(kind)])],
    )
    yield (
        f"quantize to int4, groups of {size}",
        lambda: quant.quantize(x, groups.qparams),
        [lambda: (t.view(-1, size) / t_scales).round_().clamp_(-8, 7).to(torch.int8)],
    )
    yield f"dequantize int4, groups of {size}", groups.dequantize, [lambda: t_codes * t_scales]


def strided(data: np.ndarray) -> Iterator[Row]:
    views = {
        "cropped": data[1:, 1:, 1:],
        "every other column": data[:, ::2],
        "every other channel": data[..., ::2],
        "transposed beside plain": data.transpose(2, 0, 1),
    }
    for label, view in views.items():
        arrays = [view, np.ascontiguousarray(view)]
        tensors = list(map(torch.from_numpy, arrays))
        yield (
            f"concat {data.dtype}, {label}",
            lambda arrays=arrays: quant.concat(arrays, 1),
            [
                lambda arrays=arrays: np.concatenate(arrays, 1),
                lambda tensors=tensors: torch.cat(tensors, 1),
            ],
        )


def rows(shape: tuple[int, ...]) -> Iterator[Row]:
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    yield from quantizing(x)
    yield from quantizing(x.astype(np.float16))
    yield from per_axis(x, 0, "first")
    yield from per_axis(x, 2, "last")
    yield from joining(x)
    yield from other_types(x)
    yield from strided(encode(x))
    yield from strided(x)


def main() -> None:
    cells: dict[str, list[str]] = {}
    ratios = []
    for shape in SHAPES.values():
        for name, ours, others in rows(shape):
            times = contest({"quant": ours, **{str(i): call for i, call in enumerate(others)}})
            own = times.pop("quant")
            ratios.append(min(times.values()) / own)
            cells.setdefault(name, [name]).append(f"{micros(own)} ({ratios[-1]:.2f}x)")
    summary = f"Geometric mean **{geometric_mean(ratios):.2f}x**, lowest {min(ratios):.2f}x."
    shown, section = list(cells.values()), "calls"
    if "QUANT_ISA" in os.environ:
        shown = [row for row in shown if any("(0." in cell for cell in row)]
        summary, section = f"{summary} The rows that we lose:", f"calls {os.environ['QUANT_ISA']}"
    publish(section, f"{summary}\n\n{table(['call', *SHAPES], shown)}")


if __name__ == "__main__":
    main()
