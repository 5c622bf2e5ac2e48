"""Files as bytes, read and written without quant."""

import json
import struct
import zipfile
from pathlib import Path

import pytest

safetensors = pytest.importorskip("safetensors")


def contents(path):
    """By name, each entry's stored form."""
    if Path(path).suffix == ".npz":
        with zipfile.ZipFile(path) as archive:
            return {
                info.filename.removesuffix(".npy"): (info.compress_type, archive.read(info))
                for info in archive.infolist()
            }
    return {
        name: (item["dtype"], item["shape"], bytes(item["data"]))
        for name, item in safetensors.deserialize(Path(path).read_bytes())
    }


def metadata(path):
    with safetensors.safe_open(path, "np") as file:
        return file.metadata()


def append(path, name, dtype, shape, data):
    """Add a tensor of any dtype to a .safetensors file; the library's writer lacks some."""
    whole = Path(path).read_bytes()
    end = 8 + struct.unpack("<Q", whole[:8])[0]
    header, body = json.loads(whole[8:end]), whole[end:]
    offsets = [len(body), len(body) + len(data)]
    text = json.dumps({**header, name: {"dtype": dtype, "shape": shape, "data_offsets": offsets}})
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text.encode() + body + data)
