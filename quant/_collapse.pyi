from collections.abc import Callable
from typing import Any

from quant._params import QParams

FEWEST_LEVELS: int

class PrecisionLossError(ValueError):
    input: int
    levels: float
    ways_out: tuple[str, ...]
    def explain(self, spell: Callable[[str, str], str]) -> str: ...

def as_keyword(keyword: str, value: str) -> str: ...
def judge(tensor: Any, target: QParams) -> tuple[float, bool]: ...
