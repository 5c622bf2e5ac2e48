from typing import Any

from quant._params import QParams

class PrecisionLossError(ValueError): ...

def judge(tensor: Any, target: QParams) -> tuple[float, bool]: ...
