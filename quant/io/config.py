"""What the config.json beside a checkpoint says about its weights: their widths and blocks."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from quant.io.entries import reading
from quant.io.json_files import read_json


@dataclass(frozen=True)
class Scheme:
    bits: int | None
    block: tuple[int | None, ...] | None  # of the last two axes; (1, None) is a scale per row
    targets: tuple[str, ...] = ()

    def names(self, tensor: str) -> bool:
        """Whether it picks the tensor's module by name. A checkpoint does not show classes."""
        module = tensor.rpartition(".")[0]
        try:
            return any(
                re.match(target[3:], module) if target.startswith("re:") else target == module
                for target in self.targets
            )
        except re.error as error:
            raise ValueError(
                f"a target in config.json is no regular expression: {error}"
            ) from error

    @property
    def names_a_class(self) -> bool:
        return any(target[:1].isupper() and target.isidentifier() for target in self.targets)


@dataclass(frozen=True)
class Config:
    """Read when a tensor first needs it."""

    folder: Path

    @cached_property
    def schemes(self) -> list[Scheme]:
        path = self.folder / "config.json"
        if not path.is_file():
            return []
        with reading(path):
            return _schemes(_object(read_json(path), "the file"))


def meant_for(name: str, schemes: list[Scheme]) -> list[Scheme]:
    """Of several schemes that fit a tensor's shapes, those that may be its own."""
    if len(schemes) < 2:
        return schemes
    named = [scheme for scheme in schemes if scheme.names(name)]
    return named or [scheme for scheme in schemes if scheme.names_a_class] or schemes


def _schemes(config: dict[str, Any]) -> list[Scheme]:
    text_config = config.get("text_config")
    section = _object(
        config.get("quantization_config")
        or (isinstance(text_config, dict) and text_config.get("quantization_config"))
        or config.get("compression_config"),
        "quantization_config",
    )
    schemes = []
    if section.get("weight_block_size") is not None:
        schemes.append(Scheme(None, _pair(section["weight_block_size"], "weight_block_size")))
    for name, group in _object(section.get("config_groups"), "config_groups").items():
        # A list of targets stands for a preset, whose sizes the file does not give.
        group = {} if isinstance(group, list) else _object(group, name)
        if weights := _object(group.get("weights"), "weights"):
            bits, targets = weights.get("num_bits"), group.get("targets") or []
            if not isinstance(targets, list) or not all(isinstance(one, str) for one in targets):
                raise ValueError(f"targets is {targets!r:.80}; it must be a list of strings")
            bits = None if bits is None else _size(bits, "num_bits")
            schemes.append(Scheme(bits, _block(weights), tuple(targets)))
    return schemes


def _block(weights: dict[str, Any]) -> tuple[int | None, ...] | None:
    strategy, size = str(weights.get("strategy")).lower(), weights.get("group_size")
    if strategy == "channel" or size == -1:
        return (1, None)
    if strategy == "tensor":
        return None
    if strategy == "block" or (size is None and weights.get("block_structure") is not None):
        return _pair(weights.get("block_structure"), "block_structure")
    return None if size is None and strategy != "group" else (1, _size(size, "group_size"))


def _object(value: Any, key: str) -> dict[str, Any]:
    if value is not None and not isinstance(value, dict):
        raise ValueError(f"{key} is {value!r:.80}; it must be an object")
    return value or {}


def _pair(value: Any, key: str) -> tuple[int, int]:
    sizes = value.split("x") if isinstance(value, str) else value  # older files have "128x128"
    if not isinstance(sizes, list) or len(sizes) != 2:
        raise ValueError(f"{key} is {value!r:.80}; it must be two sizes, such as [128, 128]")
    return _size(sizes[0], key), _size(sizes[1], key)


def _size(value: Any, key: str) -> int:
    """compressed-tensors takes 128.0 and "128" too."""
    if not (digits := re.fullmatch(r"([1-9][0-9]{0,17})(\.0*)?", str(value).strip())):
        raise ValueError(f"{key} has {value!r:.80}; it must be a positive whole number")
    return int(digits[1])
