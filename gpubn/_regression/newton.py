"""Newton's method for one concave function, which is mostly a sum over blocks of rows."""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from gpubn._arrays import Floats
from gpubn._regression.elimination import DAMPING

_MAX_STEPS = 200


class Derivatives(NamedTuple):
    """They add up over rows."""

    value: float
    slope: Floats
    # Minus the Hessian.
    information: Floats

    @classmethod
    def impossible(cls, parameters: Floats) -> Self:
        return cls(-math.inf, np.zeros(len(parameters)), np.zeros((len(parameters),) * 2))


def newton(
    derivatives: Callable[[Floats], Derivatives], start: Floats, penalty: Floats, tolerance: float
) -> tuple[Floats, Floats]:
    """The top of the function less x·penalty·x/2, and a last step worth under `tolerance`."""
    best, best_value, step = start, -math.inf, np.zeros(len(start))
    for _ in range(_MAX_STEPS):
        value, slope, information = derivatives(trial := best + step)
        value -= float(trial @ penalty @ trial) / 2
        if not value > best_value - 1e-12 * abs(best_value):
            step /= 2
            continue
        best, best_value, slope = trial, value, slope - penalty @ trial
        step[:] = np.linalg.solve(information * (1 + DAMPING * np.eye(len(best))) + penalty, slope)
        if slope @ step / 2 < tolerance:
            return best, step
    return best, np.zeros(len(start))
