"""Checkpoints in the current folder, written and read by compressed-tensors itself."""

import json
from pathlib import Path

import torch
from compressed_tensors.compressors.base import BaseCompressor
from compressed_tensors.quantization import QuantizationScheme
from compressed_tensors.quantization.utils import calculate_qparams
from safetensors.torch import load_file, save_file

import quant


def configured_scheme():
    config = json.loads(Path("config.json").read_text())
    return QuantizationScheme(**config["quantization_config"]["config_groups"]["group_0"])


def compressor_of(scheme):
    return BaseCompressor.get_value_from_registry(getattr(scheme.format, "value", scheme.format))


def decoded(path, module, scheme):
    state = {
        name.removeprefix(f"{module}."): tensor
        for name, tensor in load_file(path).items()
        if name.startswith(f"{module}.")
    }
    return quant.from_torch(compressor_of(scheme).decompress(state, scheme)["weight"].bfloat16())


def ranges(weight, arguments):
    """The lowest and highest value under each scale."""
    if arguments.strategy == "tensor":
        return weight.min().reshape(1), weight.max().reshape(1)
    block = arguments.block_structure or (1, arguments.group_size or weight.shape[1])
    pool = torch.nn.MaxPool2d(tuple(block), ceil_mode=True)
    return -pool(-weight[None])[0], pool(weight[None])[0]


def compressed(weight, scheme):
    scale, zero_point = calculate_qparams(*ranges(weight, scheme.weights), scheme.weights)
    state = {"weight": weight, "weight_scale": scale, "weight_zero_point": zero_point}
    return compressor_of(scheme).compress(state, scheme)


def write_checkpoint(shapes, weights, is_packed):
    form = "pack-quantized" if is_packed else "naive-quantized"
    scheme = QuantizationScheme(targets=["Linear"], weights=weights, format=form)
    groups = {"group_0": scheme.model_dump(mode="json")}
    Path("config.json").write_text(json.dumps({"quantization_config": {"config_groups": groups}}))
    generator, state = torch.Generator().manual_seed(0), {}
    for module, shape in shapes.items():
        weight = torch.randn(shape, generator=generator).bfloat16()
        state |= {f"{module}.{name}": x for name, x in compressed(weight, scheme).items()}
    save_file(state, "m.safetensors", {"format": "pt"})
