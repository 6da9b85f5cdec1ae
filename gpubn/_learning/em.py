"""Expectation-maximisation (Dempster, Laird and Rubin 1977).

The E-step is in `missing_values`. The M-step is an argument: it fits the distributions of a given
graph or, in `structural_em`, also searches for the graph.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

from gpubn._network.model import Model
from gpubn._progress import report_progress
from gpubn._scoring.packed import PackedTable
from gpubn.scores import Score


class Expectation(Protocol):
    """What the E-step makes of the rows under one model."""

    @property
    def model(self) -> Model: ...

    @property
    def log_likelihood(self) -> float:
        """Of the observed cells."""

    def refitted(self, prior: Score) -> Model:
        """The same families with the parameters that are likeliest now."""

    def completed(self) -> PackedTable:
        """Weighted rows without missing values, on which any family can be scored."""


class Stop(NamedTuple):
    """EM has converged after `patience` steps in a row that each gain too little."""

    max_steps: int
    # A gain counts if it exceeds both so many nats and this share of the objective.
    nats: float
    share: float = 0.0
    patience: int = 1


class Ending(NamedTuple):
    expected: Expectation
    has_converged: bool


def run_em(
    expect: Callable[[Model], Expectation],
    maximise: Callable[[Expectation], Model],
    model: Model,
    stop: Stop,
    log_prior: Callable[[Model], float],
) -> Ending:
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
