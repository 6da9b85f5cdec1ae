"""A first look at which columns go together, by which scales and orders are chosen."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from gpubn._arrays import Floats, Integers
from gpubn._table.repeats import row_hashes
from gpubn._table.variable import MISSING_CODE

if TYPE_CHECKING:
    from gpubn._table.dataset import Dataset

_MAX_ROWS, _MAX_STATES, _MIN_STATE_ROWS = 3000, 24, 5
# A neighbour's correlation is so many standard errors from 0.
_LEAST_EVIDENCE = 3.5
_CELLS_AT_ONCE = 1 << 22


class Neighbours:
    """It works on a sample of a long table, and does not depend on the order of the rows."""

    def __init__(self, dataset: Dataset) -> None:
        self.rows = _sample(dataset.representative().detached())
        self.weights = self.rows.row_weights
        self.total = float(self.weights.sum())
        self._features: dict[int, Floats] = {}

    def is_seen(self, at: int) -> Floats:
        """The rows' weights, with 0 where the variable is missing or was set."""
        return np.where(self.rows.counts_for(at), self.weights, 0)

    def standardised(self, lines: Floats, at: int) -> Floats:
        """[line, row], for lines made from one variable. Where that is missing, they are 0."""
        weights = self.is_seen(at)
        shares, lines = weights / (weights.sum() or 1), np.where(weights > 0, lines, 0)
        lines /= np.abs(lines).max(axis=1, keepdims=True, initial=np.finfo(float).tiny)
        lines = (lines - (lines @ shares)[:, None]) * (weights > 0)
        sizes = np.sqrt(lines**2 @ shares)[:, None]
        return np.asarray(lines / np.where(sizes > 1e-12, sizes, np.inf))

    def features(self, at: int) -> Floats:
        """[feature, row]: a number's normal score and its square, or the commonest states."""
        if at not in self._features:
            variable, codes = self.rows.variables[at], self.rows.codes[at]
            lines = []
            if variable.continuous or (variable.ordered and variable.arity > 2):
                numbers = self.rows.numbers_of(at) if variable.continuous else codes
                scores = normal_scores(numbers, self.is_seen(at))
                lines += [scores, scores**2]
            if not variable.continuous:
                counts = np.bincount(codes, self.weights, MISSING_CODE + 1)[: variable.arity]
                states = np.argsort(-counts, kind="stable")[variable.arity == 2 : _MAX_STATES]
                lines += [codes == x for x in states if counts[x] >= _MIN_STATE_ROWS]
            shaped = np.array(lines, np.float64).reshape(-1, len(codes))
            self._features[at] = self.standardised(shaped, at)
        return self._features[at]

    def closest(self, targets: Sequence[int], most: int) -> list[list[int]]:
        """For each target, the variables that are clearly related to it, the closest first."""
        features, owners = self._all
        found, step = [], _CELLS_AT_ONCE // (len(owners) + 1) // _MAX_STATES + 1
        present, starts = np.unique(owners, return_index=True)
        for first in range(0, len(targets), step):
            own = np.isin(owners, part := targets[first : first + step])
            sizes = np.abs((features[own] * self.weights.astype(np.float32)) @ features.T)
            for target in part:
                strongest = sizes[owners[own] == target].max(axis=0, initial=0)
                by_variable = np.maximum.reduceat(strongest, starts) * (present != target)
                least = _LEAST_EVIDENCE * np.sqrt(self.is_seen(target).sum())
                best = np.argsort(-by_variable, kind="stable")[:most]
                found.append(present[best[by_variable[best] > least]].tolist())
        return found

    @cached_property
    def _all(self) -> tuple[Floats, Integers]:
        """Every feature, and whose it is."""
        blocks = [self.features(at) for at in range(len(self.rows.variables))]
        owners = np.arange(len(blocks)).repeat([len(block) for block in blocks])
        return np.vstack(blocks, dtype=np.float32), owners


def normal_scores(numbers: Floats, weights: Floats) -> Floats:
    """Nearly the normal quantile of each row's mid-rank (Tukey's lambda approximation)."""
    places = np.unique(numbers, return_inverse=True)[1]
    counts = np.bincount(places, weights)
    shares = np.clip((np.cumsum(counts) - counts / 2) / (counts.sum() or 1), 0, 1)
    return np.asarray(4.91 * (shares**0.14 - (1 - shares) ** 0.14))[places]


def _sample(dataset: Dataset) -> Dataset:
    """Priority sampling (Duffield, Lund and Thorup 2007) of the distinct rows, by their hashes."""
    if dataset.n_rows > _MAX_ROWS:
        hashes, firsts, kinds = np.unique(
            row_hashes(dataset), return_index=True, return_inverse=True
        )
        weights = np.bincount(kinds, dataset.weights).astype(np.float64)
        priorities = weights / ((hashes + 1.0) / 2.0**64)
        least = np.partition(np.append(priorities, np.zeros(_MAX_ROWS)), -_MAX_ROWS)[-_MAX_ROWS]
        is_kept = priorities > least
        dataset = dataset.take(firsts[is_kept], np.maximum(weights[is_kept], least))
    weights = dataset.row_weights
    return dataset.reweighted(weights * min(1, _MAX_ROWS / weights.sum()))
