"""What an operator proves about its result's range, given those of its operands."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from quant.models.report import Shape

Interval: TypeAlias = tuple[float, float]
Bound: TypeAlias = Callable[..., Interval]

ANYTHING = (-math.inf, math.inf)
NOT_NEGATIVE = (0.0, math.inf)


def fixed(low: float, high: float) -> Bound:
    return lambda *operands: (low, high)


def piecewise(function: Callable[[Any], Any], *turns: float) -> Bound:
    """For a function of one operand that changes direction only at `turns`."""

    def bound(x: Interval) -> Interval:
        return _hull(function(np.array([*x, *(turn for turn in turns if x[0] < turn < x[1])])))

    return bound


def leaky_relu(slope: float) -> Bound:
    return piecewise(lambda x: np.where(x < 0, slope * x, x), 0)


def smooth_relu(x: Interval) -> Interval:
    """For GELU and Mish, which stay under Relu and dip a little below zero."""
    return -0.31 if x[0] < 0 else 0.0, max(x[1], 0.0)


def among(*operands: Interval) -> Interval:
    """For averages and choices."""
    return _hull(operands)


def padded_average(x: Interval) -> Interval:
    return among(x, (0, 0))


def add(*operands: Interval) -> Interval:
    return _hull(np.sum(operands, axis=0))


def total(shape: Shape, result: Shape) -> Bound | None:
    """For a sum along axes. None unless the shapes tell how many terms it has."""
    if shape is None or result is None or shape.count(None) != result.count(None):
        return None
    terms = math.prod(filter(None, shape)) / math.prod(filter(None, result))
    return lambda x: multiply(x, (terms, terms))


def subtract(x: Interval, y: Interval) -> Interval:
    return add(x, negate(y))


def multiply(x: Interval, y: Interval) -> Interval:
    return _hull([a * b if a and b else 0.0 for a in x for b in y])


def divide(x: Interval, y: Interval) -> Interval:
    return ANYTHING if y[0] <= 0 <= y[1] else multiply(x, (1 / y[1], 1 / y[0]))


def power(x: Interval, y: Interval) -> Interval:
    if y == (2, 2):
        return square(x)
    return _hull(np.power.outer(x, y)) if x[0] >= 0 else ANYTHING


def maximum(*operands: Interval) -> Interval:
    return _hull(np.max(operands, axis=0))


def minimum(*operands: Interval) -> Interval:
    return _hull(np.min(operands, axis=0))


def _hull(values: Any) -> Interval:
    low, high = float(np.min(values)), float(np.max(values))
    return (low, high) if low <= high and low != math.inf and high != -math.inf else ANYTHING


probability = fixed(0, 1)
signed_unit = fixed(-1, 1)
negate = piecewise(np.negative)
absolute = piecewise(np.abs, 0)
square = piecewise(np.square, 0)
root = piecewise(lambda x: np.sqrt(np.maximum(x, 0)))
exp = piecewise(np.exp)
tanh = piecewise(np.tanh)
sigmoid = piecewise(lambda x: 1 / (1 + np.exp(-x)))
softplus = piecewise(lambda x: np.logaddexp(x, 0))
hard_swish = piecewise(lambda x: np.maximum(x, -3) * np.clip(x / 6 + 0.5, 0, 1), -1.5)
