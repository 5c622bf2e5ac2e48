"""ONNX graphs written as calls, for the cases that no exporter makes on demand."""

import model_builders
import numpy as np

import quant
from quant import QParams

BOXES, MIDDLE, SCORES = (QParams(scale, -128) for scale in (2.5, 0.1, 1 / 256))


class Sketch:
    """Values are tensors' names. `domain` is that of QuantizeLinear and DequantizeLinear."""

    def __init__(self, folder, domain=""):
        self.path, self.domain = folder / "model.onnx", domain
        self.nodes, self.inputs, self.constants = [], {}, {}

    def __call__(self, op, *inputs, outputs=1, **options):
        inputs = [item if isinstance(item, str) else self.constant(item) for item in inputs]
        name = f"{op}{len(self.nodes)}"
        results = [f"{name}:{index}" for index in range(outputs)]
        self.nodes.append((op, inputs, results, {"name": name, **options}))
        return results if outputs > 1 else results[0]

    def constant(self, value):
        array = np.float32(value) if isinstance(value, float) else np.asarray(value)
        self.constants[name := f"c{len(self.constants)}"] = array
        return name

    def input(self, shape=(1, 4, 9), dtype="f4"):
        self.inputs[name := f"x{len(self.inputs)}"] = dtype, shape
        return name

    def convert(self, op, value, grid):
        parameters = model_builders.onnx_grid("", grid).values()
        return self(op, value, *parameters, axis=grid.axis, domain=self.domain)

    def q(self, value, grid):
        return self.convert("QuantizeLinear", value, grid)

    def dq(self, value, grid):
        return self.convert("DequantizeLinear", value, grid)

    def qdq(self, value, grid):
        return self.dq(self.q(value, grid), grid)

    def on(self, grid, shape=(1, 4, 9)):
        """An input of codes, dequantized."""
        return self.dq(self.input(shape, grid.dtype), grid)

    def concat(self, *inputs, axis=1):
        return self("Concat", *inputs, axis=axis)

    def head(self):
        return self.concat(self.on(BOXES), self.on(SCORES))

    def model(self, *outputs, dtype="f4", rank=None):
        shape = None if rank is None else [None] * rank
        described = dict.fromkeys(outputs, (dtype, shape))
        return model_builders.onnx_model(self.nodes, self.inputs, described, self.constants)

    def save(self, *outputs, **options):
        self.path.write_bytes(self.model(*outputs, **options).SerializeToString())
        return self.path

    def statuses(self, *outputs, samples=None):
        """Those of each join's inputs, in the graph's order."""
        order = {options["name"]: at for at, (*_, options) in enumerate(self.nodes)}
        found = quant.audit(self.save(*outputs), samples)
        nodes = sorted(found.nodes, key=lambda node: order[node.name])
        return [" ".join(item.status for item in node.inputs) for node in nodes]

    def sample(self, rng):
        def draw(dtype, shape):
            if np.dtype(dtype).kind == "f":
                return rng.normal(size=shape).astype(dtype)
            return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)

        return {name: draw(*described) for name, described in self.inputs.items()}
