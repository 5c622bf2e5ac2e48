"""A sharded checkpoint's index, which names the file that holds each entry."""

from collections.abc import Callable
from pathlib import Path, PureWindowsPath

from quant.io.entries import Container, Entry, Unreadable, reading
from quant.io.json_files import read_json

SUFFIX = ".safetensors.index.json"


def is_index(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIX)


def read_shards(path: Path, read: Callable[[Path], Container]) -> list[Container]:
    """No entry is in two of them. One that a shard should have and lacks is `Unreadable`."""
    path.stat()  # a missing file is an OSError, as for the other formats
    with reading(path):
        homes = _weight_map(path)
    listed: dict[str, list[str]] = {}
    for name, home in homes.items():
        listed.setdefault(home, []).append(name)
    shards = []
    for home, names in listed.items():
        try:
            shard, problem = read(path.parent / home), f"its shard {home} does not hold it"
        except (OSError, ValueError) as error:
            shard, problem = Container(), str(error)
        entries: dict[str, Entry] = dict.fromkeys(names, Unreadable.because(problem))
        # What the index forgot still counts: it may be a scale.
        entries |= {
            name: entry
            for name, entry in shard.entries.items()
            if homes.setdefault(name, home) == home
        }
        shards.append(Container(entries, shard.metadata))
    return shards


def _weight_map(path: Path) -> dict[str, str]:
    index = read_json(path)
    homes = index.get("weight_map") if isinstance(index, dict) else None
    if not isinstance(homes, dict) or not all(isinstance(home, str) for home in homes.values()):
        raise ValueError("it needs a weight_map from the tensors' names to the shards' names")
    for home in set(homes.values()):
        spelled = PureWindowsPath(home)  # which knows both slashes, and drives
        if spelled.anchor or ".." in spelled.parts:
            raise ValueError(f"the shard {home!r:.200} lies outside the index's folder")
        if spelled.suffix.lower() != ".safetensors":
            raise ValueError(f"the shard {home!r:.200} is not a .safetensors file")
    return homes
