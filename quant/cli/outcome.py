"""What a command hands back."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Outcome:
    text: str
    facts: Any
    ok: bool = True
