"""What is asked of a posterior, and what is known of it when the work ends."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpubn._arrays import Floats
from gpubn._draws import Draws
from gpubn._families import stacked_sets
from gpubn._notes import Note
from gpubn.search._method import StopReason

USUAL_PRECISION = 0.0125
# Scoring every set, the first search and the scouts may each take this share of a time limit.
SHARE_OF_LIMIT = 0.3


@dataclass(frozen=True)
class Goal:
    precision: float = USUAL_PRECISION
    exact: bool | None = None
    effort: float = 1.0
    # Where so many posteriors are to be pooled, each needs less work. This one's number is `run`.
    n_runs: int = 1
    run: int = 0

    @property
    def own_precision(self) -> float:
        return self.precision * math.sqrt(self.n_runs)

    @property
    def n_draws(self) -> int:
        """So many that keeping no more adds only an eighth to an arc's variance."""
        return math.ceil(2 / min(self.own_precision, 0.04) ** 2)


@dataclass(frozen=True, eq=False)
class Estimate:
    draws: Draws
    # Whether every arc has the precision that was asked for.
    converged: bool = True
    # The largest standard error of any arc; NaN if the work ended before it could be told.
    standard_error: float = 0.0
    # [child, parent] and [descendant, ancestor], where they were summed and not counted in draws.
    arcs: Floats | None = None
    ancestors: Floats | None = None
    # The pairs of variables on which the chains disagree, the worst first.
    unsettled: tuple[tuple[int, int], ...] = ()
    # "converged" says only that neither the time limit nor Ctrl-C ended the work.
    stop_reason: StopReason = "converged"
    notes: tuple[Note, ...] = ()


def pooled(estimates: Sequence[Estimate]) -> Estimate:
    """The mean of posteriors on several tables, which were worked out independently."""
    n_draws = min(len(x.draws) for x in estimates)
    starts = np.cumsum([0, *(len(x.draws.sets) for x in estimates)], dtype=np.int32)
    rows = [
        x.draws.rows[np.arange(n_draws) * len(x.draws) // n_draws] + start
        for x, start in zip(estimates, starts, strict=False)
    ]
    draws = Draws.among(stacked_sets([x.draws.sets for x in estimates]), np.vstack(rows))
    # An exact sum is now known only by its draws.
    errors = [
        0.5 / math.sqrt(n_draws) if x.arcs is not None else x.standard_error for x in estimates
    ]
    return Estimate(
        draws,
        all(x.converged for x in estimates),
        math.hypot(*errors) / len(estimates),
        unsettled=tuple(dict.fromkeys(pair for x in estimates for pair in x.unsettled)),
        notes=tuple({note.kind: note for x in estimates for note in x.notes}.values()),
    )
