"""The JSON files that come with a checkpoint."""

import json
from pathlib import Path
from typing import Any

LARGEST = 100_000_000  # bytes, as for a .safetensors header


def read_json(path: Path) -> Any:
    if path.stat().st_size > LARGEST:
        raise ValueError(f"it is larger than {LARGEST:,} bytes")
    try:
        return json.loads(path.read_bytes(), object_pairs_hook=_without_contradictions)
    except MemoryError as error:
        raise ValueError("it does not fit in memory") from error


def _without_contradictions(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    merged = dict(pairs)
    for key, value in pairs if len(merged) < len(pairs) else ():
        if value is not merged[key] and value != merged[key]:
            raise ValueError(f"it gives two values for {key!r:.200}")
    return merged
