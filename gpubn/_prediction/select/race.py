"""Cross-validation as a race, in which a candidate that cannot win runs no further fold.

The best of many candidates on a few hundred rows is mostly the luckiest. So the first one is the
favourite, and wins unless another is clearly ahead of it.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
import pandas as pd

from gpubn._arrays import Codes, Floats
from gpubn._prediction.select.candidates import Candidate, Ladder

# In standard errors of the difference over the rows seen so far: a clear lead, and how much a
# candidate may still make up while all rows are yet to come.
_CLEAR, _CATCHING_UP = 2.5, 4.0
_ROUNDING = 1e-9


@dataclass
class Record:
    """How a candidate did on each held-out row, fold after fold."""

    # The Brier score. It ranks candidates nearly as accuracy does, with much less noise.
    losses: Floats = field(default_factory=lambda: np.empty(0))
    hits: Floats = field(default_factory=lambda: np.empty(0))

    def add(self, posteriors: Floats, classes: Codes) -> None:
        own = posteriors[np.arange(len(classes)), classes]
        self.losses = np.append(self.losses, (posteriors**2).sum(axis=1) - 2 * own + 1)
        self.hits = np.append(self.hits, posteriors.argmax(axis=1) == classes)


class Race:
    def __init__(self, ladders: list[Ladder], length: float) -> None:
        """`length` is the weight of the rows that are to be held out."""
        self.ladders, self._length, self._favourite = ladders, length, ladders[0][0]
        self.records: dict[Candidate, Record] = {}
        # Of the rows that have been held out.
        self.weights: Floats = np.empty(0)

    @property
    def running(self) -> list[Candidate]:
        return [candidate for ladder in self.ladders for candidate in ladder]

    @property
    def is_over(self) -> bool:
        return len(self.running) == 1 or self.weights.sum() >= self._length

    @property
    def leader(self) -> Candidate:
        # A single row cannot be split into folds.
        challengers = self.running if self.records else []
        ahead = [x for x in challengers if self._lead(x) > _CLEAR]
        return self._best(ahead) if ahead else self._favourite

    def run(
        self,
        posteriors: Callable[[Candidate], Floats],
        classes: Codes,
        weights: Floats,
        is_late: Callable[[], bool],
    ) -> None:
        """One more fold, whose held-out rows have these classes and weights.

        Once time is short, it is left to the candidates that have finished it.
        """
        self.weights, finished = np.append(self.weights, weights), list[Ladder]()
        for ladder in self.ladders:
            if finished and is_late():
                break
            finished.append(climbed := [])
            for candidate in ladder:
                self.records.setdefault(candidate, Record()).add(posteriors(candidate), classes)
                climbed.append(candidate)
                if self._is_behind(candidate, self._best(climbed)) or is_late():
                    break
        best = self._best(chain(*finished))
        needed = _CLEAR - _CATCHING_UP * max(1 - self.weights.sum() / self._length, 0)

        def may_win(x: Candidate) -> bool:
            return x == self._favourite or (self._lead(x) > needed and not self._is_behind(x, best))

        self.ladders = [kept for ladder in finished if (kept := list(filter(may_win, ladder)))]

    def table(self) -> pd.DataFrame:
        """The leader comes first, then those that lasted longest, and of those the best."""
        rows, leader = [], self.leader
        for candidate, record in self.records.items():
            losses, hits = record.losses, record.hits
            n_rows, brier = self.weights[: len(hits)].sum(), self.mean(losses)
            rank = candidate != leader, -n_rows, brier
            rows.append((rank, (*candidate, self.mean(hits), brier, n_rows)))
        columns = [*Candidate._fields, "accuracy", "brier", "rows"]
        return pd.DataFrame([row for _, row in sorted(rows)], columns=columns)

    def mean(self, by_row: Floats) -> float:
        return float(np.average(by_row, weights=self.weights[: len(by_row)]))

    def _best(self, candidates: Iterable[Candidate]) -> Candidate:
        return min(candidates, key=lambda x: self.mean(self.records[x].losses))

    def _is_behind(self, candidate: Candidate, other: Candidate) -> bool:
        return self._lead(candidate, other) < -_CLEAR

    def _lead(self, candidate: Candidate, other: Candidate | None = None) -> float:
        """In standard errors, over the favourite unless another is named."""
        gains = self.records[other or self._favourite].losses - self.records[candidate].losses
        lead = self.mean(gains)
        variance = self.mean((gains - lead) ** 2) / self.weights.sum()
        return float(lead / (variance**0.5 + _ROUNDING))
