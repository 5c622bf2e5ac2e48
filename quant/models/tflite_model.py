"""Reading, running and writing .tflite files."""

import io
import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from quant.io.replace import replacing
from quant.models.formats import Run, running_in
from quant.models.graph import Graph, Tensor
from quant.models.tflite_editor import TfliteEditor
from quant.models.tflite_graph import graph_of, listed, schema
from quant.platform.extras import require

flatbuffers = require("flatbuffers", "tflite")

ALIGNMENT = 16  # the schema demands it of buffers, and its Python writer forgets


def load(path: Path) -> "TfliteModel":
    return TfliteModel(path.read_bytes())


class TfliteModel:
    def __init__(self, content: bytes) -> None:
        if content[4:8] != b"TFL3":
            raise ValueError("it does not begin as a TFLite model does")
        self.content, self.is_edited = content, False
        try:
            self.model = schema.ModelT.InitFromPackedBuf(content, 0)
            # Large models keep their data behind the flatbuffer. An offset of 1 stands for none.
            for buffer in listed(self.model.buffers):
                if buffer.offset > 1:
                    buffer.data = np.frombuffer(content, np.uint8, buffer.size, buffer.offset)
                buffer.offset = buffer.size = 0
            for subgraph in self.model.subgraphs:
                for op in listed(subgraph.operators):
                    if op.largeCustomOptionsOffset > 1:
                        place = op.largeCustomOptionsSize, op.largeCustomOptionsOffset
                        op.customOptions = np.frombuffer(content, np.uint8, *place)
                    op.largeCustomOptionsOffset = op.largeCustomOptionsSize = 0
        except (struct.error, ValueError) as error:
            raise ValueError(f"it is cut short or damaged ({error})") from error

    def graph(self) -> Graph:
        return graph_of(self.model)

    def editor(self) -> TfliteEditor:
        self.is_edited = True
        return TfliteEditor(self.model)

    @contextmanager
    def running(self, watched: list[Tensor]) -> Iterator[Run]:
        litert = require("ai_edge_litert.interpreter", "tflite")
        main = self.model.subgraphs[0]
        # Only outputs are sure to survive a run.
        computed = [tensor.key[1] for tensor in watched if not tensor.load]
        main.outputs = list(dict.fromkeys([*listed(main.outputs), *computed]))
        content = self.packed()
        with running_in("LiteRT"):
            try:
                interpreter = litert.Interpreter(model_content=content)
                interpreter.allocate_tensors()
            except RuntimeError:  # XNNPACK refuses extreme ratios of scales
                plain = litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
                interpreter = litert.Interpreter(
                    model_content=content, experimental_op_resolver_type=plain
                )
        shapes: dict[Tensor, Any] = {}

        def run(feed: dict[Tensor, Any]) -> list[Any]:
            with running_in("LiteRT"):
                for tensor, array in feed.items():
                    if shapes.get(tensor, tensor.shape) != array.shape:
                        interpreter.resize_tensor_input(tensor.key[1], array.shape)
                        shapes[tensor] = array.shape
                interpreter.allocate_tensors()
                for tensor, array in feed.items():
                    interpreter.set_tensor(tensor.key[1], array)
                interpreter.invoke()
                return [t.load() if t.load else interpreter.get_tensor(t.key[1]) for t in watched]

        yield run

    def packed(self) -> bytes:
        buffers = listed(self.model.buffers)
        self.model.buffers = [AlignedBuffer(buffer.data) for buffer in buffers]
        try:
            builder = flatbuffers.Builder(min(len(self.content) + 2**16, 2**31 - 1))
            builder.Finish(self.model.Pack(builder), b"TFL3")
        except flatbuffers.builder.BuilderSizeError as error:
            raise ValueError("a TFLite model beyond 2 GB cannot be run or repaired") from error
        return bytes(builder.Output())

    def save(self, out: Path) -> None:
        content = self.packed() if self.is_edited else self.content
        with replacing(out) as draft:
            draft.write_bytes(content)
            if self.is_edited:
                self.append_files(draft)

    def append_files(self, draft: Path) -> None:
        """The metadata's files, such as labels, are a zip archive at the end of the model."""
        try:
            old = zipfile.ZipFile(io.BytesIO(self.content))
        except zipfile.BadZipFile:
            return
        with old, zipfile.ZipFile(draft, "a") as new:
            for item in old.infolist():
                new.writestr(item, old.read(item))


class AlignedBuffer:
    def __init__(self, data: Any) -> None:
        self.data = data

    def Pack(self, builder: Any) -> Any:
        if self.data is not None:
            builder.Prep(ALIGNMENT, len(self.data))
        buffer = schema.BufferT()
        buffer.data = self.data
        return buffer.Pack(builder)
