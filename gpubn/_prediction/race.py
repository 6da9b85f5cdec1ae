"""Cross-validation as a race, in which a candidate that cannot win runs no further fold.

The best of many candidates on a few hundred rows is mostly the luckiest. So the first one is the
favourite, and wins unless another is clearly ahead of it.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gpubn._arrays import Codes, Floats, Integers
from gpubn.search._monitor import Monitor

# In standard errors of the difference over the rows seen so far: a clear lead, and how much a
# rival may still make up while all rows are yet to come.
_CLEAR, _CATCHING_UP = 2.5, 4.0
_ENOUGH_HELD_OUT = 5000


class Candidate(NamedTuple):
    structure: str
    # How numeric columns are seen.
    bins: str = "given"
    # The share of each variance that a mixture adds to it.
    smoothing: float = 0.0
    components: int = 1


class Judge(NamedTuple):
    """One fold's held-out rows."""

    # [row, class], by a candidate that has not seen them.
    chances: Callable[[Candidate], Floats]
    classes: Codes
    weights: Floats
    # Each row's, if the rows are not independent.
    subjects: Integers | None = None


def is_late(monitor: Monitor) -> bool:
    """Whether half of the time limit has gone. The rest is for the last fit."""
    return monitor.seconds_spent > monitor.seconds_left


def raced(
    candidates: Sequence[Candidate], folds: Iterable[Judge], total: float, monitor: Monitor
) -> pd.DataFrame:
    """The winner comes first, then those that lasted longest. The folds weigh `total` together."""
    favourite, running, weights = candidates[0], list(candidates), np.empty(0)
    subjects = np.empty(0, np.int64)
    # Each held-out row's hit and Brier score, which ranks as accuracy does but with less noise.
    records = {x: np.empty((2, 0)) for x in candidates}

    def mean(by_row: Floats) -> float:
        return np.average(by_row, weights=weights[: len(by_row)]) if len(by_row) else np.nan

    def lead(one: Candidate, other: Candidate) -> float:
        gain = mean(gains := records[other][1] - records[one][1])
        spread = weights * (gains - gain)
        squares = np.bincount(subjects, spread) ** 2 if len(subjects) else spread**2 / weights
        return float(gain / (squares.sum() ** 0.5 / weights.sum() + 1e-9))

    for fold in folds if candidates[1:] else ():
        weights, finished = np.append(weights, fold.weights), list[Candidate]()
        subjects = subjects if fold.subjects is None else np.append(subjects, fold.subjects)
        for x in running:
            if not (finished and is_late(monitor)):
                chances = fold.chances(x)
                errors = chances - np.eye(chances.shape[1])[fold.classes]
                own = [chances.argmax(axis=1) == fold.classes, (errors**2).sum(axis=1)]
                records[x] = np.hstack([records[x], own])
                finished.append(x)
        best = min(finished, key=lambda x: mean(records[x][1]))
        left = max(1 - weights.sum() / min(total, _ENOUGH_HELD_OUT), 0)
        needed = _CLEAR - _CATCHING_UP * left
        running = [favourite]
        running += [
            x for x in finished[1:] if lead(x, favourite) > needed and lead(best, x) < _CLEAR
        ]
        if not (running[1:] and left) or is_late(monitor):
            break
    ahead = [x for x in running[1:] if len(weights) and lead(x, favourite) > _CLEAR]
    winner = min(ahead or [favourite], key=lambda x: mean(records[x][1]))
    listed: list[tuple[Any, ...]] = [
        (*x, *map(mean, own), weights[: own.shape[1]].sum()) for x, own in records.items()
    ]
    listed.sort(key=lambda row: (row[:-3] != winner, -row[-1], row[-2]))
    return pd.DataFrame(listed, columns=[*Candidate._fields, "accuracy", "brier", "rows"])
