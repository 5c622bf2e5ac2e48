from quant._types import Tensor

class Tally:
    max_error: float
    max_steps: float
    signal: float
    noise: float
    changed: int
    clipped: int
    zeroed: int
    survived: int
    strayed: int
    def add(
        self, given: Tensor, result: Tensor, reference: Tensor | None, tolerance: float
    ) -> int: ...
