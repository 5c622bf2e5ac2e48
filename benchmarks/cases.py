"""The joins that are timed."""

import json
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from quant import QParams, QTensor


@dataclass(frozen=True)
class Case:
    """A concat. `grids` has each input's and then the result's; floats have none."""

    group: str
    name: str
    shapes: list[tuple[int, ...]]
    axis: int
    dtype: str
    grids: list[QParams] | None
    misalignment: int = 0  # of `out`, in elements

    @property
    def converts(self) -> bool:
        return len(set(self.grids or ())) > 1

    @property
    def shape(self) -> tuple[int, ...]:
        first, length = self.shapes[0], sum(shape[self.axis] for shape in self.shapes)
        return (*first[: self.axis], length, *first[self.axis + 1 :])

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    def arrays(self) -> list[np.ndarray]:
        pattern = np.random.default_rng(0).integers(0, 256, 65521).astype(self.dtype)
        return [np.resize(pattern, shape).copy() for shape in self.shapes]

    def tensors(self, arrays: list[Any]) -> list[Any]:
        if self.grids is None:
            return arrays
        return [QTensor(x, g.scale, g.zero_point) for x, g in zip(arrays, self.grids, strict=False)]

    def out(self) -> np.ndarray:
        storage = np.ones(math.prod(self.shape) + self.misalignment, self.dtype)
        return storage[self.misalignment :].reshape(self.shape)


def rows(group: str, name: str, count: int, widths: list[int], kind: str, shift: int = 0) -> Case:
    """A join of `count` rows. `kind` is a dtype, with "~" in front if the scales differ."""
    dtype, rng = kind.lstrip("~"), np.random.default_rng(count)
    grids = None
    if np.dtype(dtype).kind != "f":
        middle = 128 if dtype == "uint8" else 0
        grids = [QParams(0.11, middle, dtype)] * (len(widths) + 1)
        if kind.startswith("~"):
            grids[:-1] = [
                QParams(rng.uniform(0.02, 0.1), middle + rng.integers(-25, 25), dtype)
                for _ in widths
            ]
    return Case(group, name, [(1, 1, count, width) for width in widths], 3, dtype, grids, shift)


def typical() -> list[Case]:
    """Shapes from common models and pipelines."""
    return [
        rows("requant", "four branches, 35x35", 35 * 35, [64, 64, 96, 32], "~uint8"),
        rows("requant", "feature pyramid, 40x40", 1600, [256, 128], "~int8"),
        rows("requant", "boxes, objectness, classes", 10647, [4, 1, 80], "~int8"),
        rows("requant", "skip connection, NCHW", 1, [128 * 128 * 128] * 2, "~int8"),
        rows(
            "requant",
            "anchors of five levels",
            1,
            [90 * n for n in (1444, 361, 100, 25, 9)],
            "~uint8",
        ),
        rows("requant", "table shards", 1, [50_000 * 512] * 3, "~int8"),
        rows("narrow", "RGB and alpha", 1024 * 768, [3, 1], "uint8"),
        rows("narrow", "stereo pair", 376 * 672, [3, 3], "~uint8"),
        rows("narrow", "planes to pixels", 720 * 1280, [1, 1, 1], "uint8"),
        rows("narrow", "points and normals", 60_000, [3, 3], "float32"),
        rows("narrow", "interleaved pairs", 400_000, [1, 1], "float16"),
        rows("narrow", "thin channels", 112 * 112, [24, 12, 12], "int8"),
        rows("narrow", "six spectral bands", 512 * 512, [1] * 6, "~uint8"),
        rows("narrow", "four small features", 90_000, [4, 3, 1, 4], "int8"),
        rows("small", "two vectors", 1, [48, 80], "float32"),
        rows("small", "keypoints and scores", 17, [2, 1], "~int8"),
        rows("small", "batch of 200 vectors", 1, [96] * 200, "float32"),
        rows("wide", "dense block", 28 * 28, [480, 32], "int8"),
        rows("wide", "cache append", 12, [1500 * 64, 64], "float16"),
        rows("wide", "batch of frames", 1, [512 * 512 * 3] * 8, "uint8"),
        rows("wide", "float features", 8, [256 * 64 * 64] * 2, "float32"),
    ]


def real() -> Iterator[Case]:
    """The quantized joins of public models, if QUANT_TEST_DATA has them."""
    if "QUANT_TEST_DATA" not in os.environ:
        return
    for node in json.loads(Path(os.environ["QUANT_TEST_DATA"], "real_nodes.json").read_text()):
        if node["output"]["scale"]:
            axis = node["axis"] % len(node["output"]["shape"])
            items = [*node["inputs"], node["output"]]
            added = [1] if node["op"] == "stack" else []
            shapes = [(*i["shape"][:axis], *added, *i["shape"][axis:]) for i in node["inputs"]]
            grids = [QParams(item["scale"], item["zero_point"], item["dtype"]) for item in items]
            name = f"{node['model']} {node['node']}"
            yield Case("real", name, shapes, axis, node["output"]["dtype"], grids)


def random(seed: int, count: int = 60) -> Iterator[Case]:
    """2 to 500 inputs, runs of one element to 1 MB, 100 bytes to 1 GB, `out` at any address."""
    rng = np.random.default_rng(seed)

    def between(low: float, high: float) -> int:
        return round(math.exp(rng.uniform(math.log(low), math.log(max(low, high)))))

    for size in np.geomspace(100, 1e9, count):
        kind = str(rng.choice(["int8", "~int8", "~uint8", "float16", "float32"]))
        elements = size / np.dtype(kind.lstrip("~")).itemsize
        inputs = between(2, min(rng.choice([8, 500]), elements))
        run = between(1, min(1e6 * elements / size, elements / inputs))
        widths = [between(max(run / 3, 1), run * 1.5) for _ in range(inputs)]
        height = max(round(elements / sum(widths)), 1)
        name = f"{height} rows, {inputs} runs of {min(widths)}-{max(widths)} {kind}"
        yield rows("random", name, height, widths, kind, int(rng.integers(16)))
