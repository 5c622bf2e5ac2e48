from typing import Any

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
    def add(self, given: Any, result: Any, reference: Any, tolerance: float) -> int: ...
