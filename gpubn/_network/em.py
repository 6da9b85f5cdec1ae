"""Expectation-maximisation (Dempster, Laird and Rubin 1977).

Both steps are arguments. The M-step fits the distributions of a given graph, or updates those of a
fitted network.
"""

import math
from collections.abc import Callable
from typing import Generic, NamedTuple, Protocol, TypeVar

from gpubn._network.model import Model
from gpubn._progress import report_progress


class Expectation(Protocol):
    """What the E-step makes of the rows under one model."""

    @property
    def model(self) -> Model: ...

    @property
    def log_likelihood(self) -> float:
        """Of the observed cells."""


Expected = TypeVar("Expected", bound=Expectation)


class Stop(NamedTuple):
    """EM has converged after a step that gains too little."""

    max_steps: int
    # A gain counts if it exceeds both so many nats and this share of the objective.
    nats: float
    share: float = 0.0


class Ending(NamedTuple, Generic[Expected]):
    expected: Expected
    has_converged: bool


def run_em(
    expect: Callable[[Model], Expected],
    maximise: Callable[[Expected], Model],
    model: Model,
    stop: Stop,
    log_prior: Callable[[Model], float],
) -> Ending[Expected]:
    """Climb the log-likelihood plus `log_prior`, from a `model` that makes no row impossible."""
    last = -math.inf
    for step in range(1, stop.max_steps + 1):
        report_progress()
        expected = expect(model)
        objective = expected.log_likelihood + log_prior(model)
        if not objective > last + max(stop.nats, stop.share * abs(objective)):
            return Ending(expected, True)
        if step < stop.max_steps:
            last, model = objective, maximise(expected)
    return Ending(expected, False)
