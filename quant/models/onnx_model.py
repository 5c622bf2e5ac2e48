"""Reading, running and writing .onnx files."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from quant.io.replace import replacing
from quant.models.formats import Run, running_in
from quant.models.graph import Graph, Tensor
from quant.models.onnx_data import external_tensors, gather, graphs, locate, onnx
from quant.models.onnx_editor import OnnxEditor
from quant.models.onnx_graph import graph_of
from quant.models.onnx_shapes import FAILURES, inlined, sort_nodes
from quant.platform.extras import require

DecodeError = require("google.protobuf.message", "onnx").DecodeError


def load(path: Path) -> "OnnxModel":
    return OnnxModel(path)


@contextmanager
def _parsing() -> Iterator[None]:
    try:
        yield
    except (DecodeError, *FAILURES) as error:
        raise ValueError(f"it is cut short or damaged ({error})") from error


class OnnxModel:
    def __init__(self, path: Path) -> None:
        self.path, self.is_edited, self.is_faithful = path, False, True
        with _parsing():
            self.model = onnx.load_model_from_string(path.read_bytes())  # not its external data
            if not self.model.graph.node or not self.model.opset_import:
                raise ValueError("it holds no graph, or was cut short")
            if self.model.functions:
                self.model, self.is_faithful = inlined(self.model)
        for graph in list(graphs(self.model.graph))[::-1]:
            sort_nodes(graph)

    def graph(self) -> Graph:
        with _parsing():
            return graph_of(self.model, self.path.parent)

    def start_editing(self) -> None:
        if not self.is_faithful:
            raise ValueError(
                f"{self.path} has a local function that onnx cannot convert to the model's opset; "
                "export it without functions"
            )
        self.is_edited = True

    def editor(self) -> OnnxEditor:
        self.start_editing()
        return OnnxEditor(self.model)

    @contextmanager
    def running(self, watched: list[Tensor]) -> Iterator[Run]:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        runtime = require("onnxruntime", "onnx")
        self.start_editing()
        names = list(dict.fromkeys(tensor.key for tensor in watched))
        outputs = {value.name for value in self.model.graph.output}
        for name in names:
            if name not in outputs:
                self.model.graph.output.add(name=name)
        options, levels = runtime.SessionOptions(), runtime.GraphOptimizationLevel
        options.log_severity_level = 4  # its errors arrive as exceptions too
        start = partial(runtime.InferenceSession, providers=["CPUExecutionProvider"])
        with tempfile.TemporaryDirectory() as folder:
            self.save(copy := Path(folder, "model.onnx"))
            with running_in("ONNX Runtime"):
                try:
                    session = start(copy, options)
                except runtime.capi.onnxruntime_pybind11_state.Fail:  # its optimizer's, at times
                    options.graph_optimization_level = levels.ORT_DISABLE_ALL
                    session = start(copy, options)

            def run(feed: dict[Tensor, Any]) -> list[Any]:
                with running_in("ONNX Runtime"):
                    results = session.run(names, {t.key: array for t, array in feed.items()})
                contents = dict(zip(names, results, strict=False))
                return [contents[tensor.key] for tensor in watched]

            yield run

    def save(self, out: Path) -> None:
        """External data goes into a file of its own beside `out`, unless that is the model."""
        # Inlining and sorting are no reason to change a model.
        model = (
            self.model if self.is_edited else onnx.load_model_from_string(self.path.read_bytes())
        )
        folder, tensors = self.path.parent, external_tensors(model)
        if out.parent.resolve() / out.name == folder.resolve() / self.path.name:
            tensors = []
        if tensors and out.resolve() == self.path.resolve():
            return self.save(self.path)  # a link to the model, whose data is beside the model
        sources = {locate(tensor, folder)[0].resolve() for tensor in tensors}
        data = out.with_name(f"{out.name}.data")
        while data.resolve() in sources:  # the original still needs it
            data = data.with_name(f"{data.name}.data")
        with ExitStack() as stack:
            draft = stack.enter_context(replacing(out))
            if tensors:
                with stack.enter_context(replacing(data)).open("wb") as file:
                    gather(tensors, folder, file, data.name)
            if tensors or self.is_edited:
                draft.write_bytes(model.SerializeToString())
            else:
                shutil.copyfile(self.path, draft)
