"""Expectation-maximisation (Dempster, Laird and Rubin 1977).

Both steps are arguments. The M-step fits the distributions of a given graph, updates those of a
fitted network or, in structural EM, also searches for the graph.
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
    """EM has converged after `patience` steps in a row that each gain too little."""

    max_steps: int
    # A gain counts if it exceeds both so many nats and this share of the objective.
    nats: float
    share: float = 0.0
    patience: int = 1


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
    """Climb the log-likelihood plus `log_prior`, from a `model` that makes no row impossible.

    An M-step that finds nothing to change returns the model that it was given.
    """
    best, n_idle = -math.inf, 0
    for step in range(1, stop.max_steps + 1):
        report_progress()
        expected = expect(model)
        objective = expected.log_likelihood + log_prior(model)
        has_gained = objective > best + max(stop.nats, stop.share * abs(objective))
        best, n_idle = max(best, objective), 0 if has_gained else n_idle + 1
        if n_idle == stop.patience:
            return Ending(expected, True)
        if step < stop.max_steps and (model := maximise(expected)) is expected.model:
            return Ending(expected, True)
    return Ending(expected, False)
