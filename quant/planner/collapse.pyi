from typing import Any

from quant.core.grid import QParams

FEWEST_LEVELS: int

def judge(tensor: Any, target: QParams | None) -> tuple[float, bool]: ...
def has_many_values(tensor: Any) -> bool: ...
