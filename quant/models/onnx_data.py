"""The tensors of an ONNX model, wherever their bytes are."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any

from quant.platform.extras import require

onnx = require("onnx", "onnx")

PIECE = 2**24  # bytes copied at a time
ALIGNMENT = 2**16  # runtimes map large tensors, and Windows maps only from such offsets


def subgraphs(node: Any) -> list[Any]:
    return [item.g for item in node.attribute if item.type == onnx.AttributeProto.GRAPH]


def graphs(graph: Any) -> Iterator[Any]:
    """A graph and those inside its If and Loop nodes."""
    yield graph
    for node in graph.node:
        for inner in subgraphs(node):
            yield from graphs(inner)


def names_read(node: Any) -> list[str]:
    """A node's inputs, and whatever its branches use."""
    inner = [graph for branch in subgraphs(node) for graph in graphs(branch)]
    results = [value.name for graph in inner for value in graph.output]
    return [*node.input, *results, *(n for g in inner for item in g.node for n in item.input)]


def external_tensors(model: Any) -> list[Any]:
    tensors = []
    for body in (body for top in (model.graph, *model.functions) for body in graphs(top)):
        tensors += [a.t for node in body.node for a in node.attribute if a.HasField("t")]
        if isinstance(body, onnx.GraphProto):
            tensors += body.initializer
            tensors += [t for item in body.sparse_initializer for t in (item.values, item.indices)]
    return list(filter(is_external, tensors))


def is_external(tensor: Any) -> bool:
    return bool(tensor.data_location == onnx.TensorProto.EXTERNAL)


def locate(tensor: Any, folder: Path) -> tuple[Path, int, int]:
    """The file, offset and length. Links are followed, since Hugging Face's cache uses them."""
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = PurePosixPath(entries.get("location", ""))
    if location.is_absolute() or ".." in location.parts:
        raise ValueError(f"the data of {tensor.name!r} lies outside the model's folder")
    path, offset = folder / location, int(entries.get("offset", 0))
    if not path.is_file():
        raise FileNotFoundError(
            f"the data of {tensor.name!r} is in {str(path)!r}, which is missing"
        )
    available = path.stat().st_size - offset
    length = int(entries.get("length", 0)) or available
    if offset < 0 or not 0 <= length <= available:
        raise ValueError(f"{str(path)!r} is cut short")
    return path, offset, length


def array_of(tensor: Any, folder: Path) -> Any:
    """None if its external data is out of reach."""
    if is_external(tensor):
        try:
            path, offset, length = locate(tensor, folder)
        except (FileNotFoundError, ValueError):
            return None
        with path.open("rb") as file:
            file.seek(offset)
            content = file.read(length)
        tensor = onnx.TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=content)
    return onnx.numpy_helper.to_array(tensor)


def gather(tensors: list[Any], folder: Path, target: IO[bytes], name: str) -> None:
    """Copy the tensors' data into one file, which they then refer to as `name`."""
    for tensor in tensors:
        path, offset, length = locate(tensor, folder)
        target.write(bytes(-target.tell() % (ALIGNMENT if length > 16 * ALIGNMENT else 64)))
        entries = {"location": name, "offset": target.tell(), "length": length}
        with path.open("rb") as source:
            source.seek(offset)
            for start in range(0, length, PIECE):
                target.write(source.read(min(PIECE, length - start)))
        del tensor.external_data[:]
        for key, value in entries.items():
            tensor.external_data.add(key=key, value=str(value))
