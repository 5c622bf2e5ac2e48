"""Errors for joins that would lose something, with their ways out."""

from collections.abc import Callable, Iterable
from typing import Self

# By the option's value: its keyword, and what it does.
WAYS_OUT = {
    "keep": ("qparams", "gives each input its own scale"),
    "int16": ("dtype", "has a finer grid"),
    "float32": ("dtype", "needs no grid"),
    "shared": ("qparams", "accepts the loss"),
}


def as_keyword(keyword: str, value: str) -> str:
    return f'{keyword}="{value}"'


class Refusal(ValueError):
    """A join that would lose something that its caller has not accepted."""

    cause: str
    ways_out: tuple[str, ...]

    @classmethod
    def because(cls, cause: str, ways_out: Iterable[str]) -> Self:
        error = cls()
        error.cause, error.ways_out = cause, tuple(ways_out)
        error.args = (error.explain(as_keyword),)
        return error

    def explain(self, spell: Callable[[str, str], str]) -> str:
        """The message, with each option written as `spell(keyword, value)` writes it."""
        ways = [f"{spell(WAYS_OUT[way][0], way)} {WAYS_OUT[way][1]}" for way in self.ways_out]
        return f"{self.cause}. Ways out: {'; '.join(ways)}"


class PrecisionLossError(Refusal):
    """A join on the grid that `quant` chose would collapse the input at the position `input`."""

    __module__ = "quant"
    input: int
    levels: float
