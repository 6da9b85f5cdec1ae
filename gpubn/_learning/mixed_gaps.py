"""The steps of EM where some families are regressions.

A row with missing values stands in as a few complete copies that share its weight, and that have
the means and covariances of its posterior. So in a Gaussian network each step is EM's own.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats, Integers
from gpubn._families import Dag
from gpubn._learning.regressions import Estimator
from gpubn._network.mixed.rows import completions
from gpubn._network.model import Model
from gpubn._scoring.packed import PackedTable
from gpubn.scores import Score

# A copy with a smaller share of its row is dropped.
_MIN_SHARE = 1e-9
_POWER_STEPS = 3


class Step(NamedTuple):
    # The rows as the latest model completes them.
    filled: PackedTable
    # Of the observed cells, under that model.
    log_likelihood: float


class MixedGaps:
    def __init__(self, table: PackedTable) -> None:
        self._table, dataset = table, table.dataset
        weights = np.ones(dataset.n_rows) if dataset.weights is None else dataset.weights
        rows = dataset.rows_by_content()
        rows = rows[weights[rows] > 0]
        self._values, self._weights = dataset.values()[:, rows], weights[rows]
        for at in dataset.continuous:
            # A constant stays one. EM would shrink its variance without end.
            if len(seen := np.unique(self._values[at][~np.isnan(self._values[at])])) == 1:
                self._values[at] = seen[0]
        self._intervened = None if dataset.intervened is None else dataset.intervened[rows]

    def first_filling(self, random: np.random.Generator) -> PackedTable:
        """Each missing value is drawn from its column's observed ones, if it has any."""
        values, is_hidden = self._values.copy(), np.isnan(self._values).all(axis=1)
        for at in np.flatnonzero(~is_hidden):
            is_missing = np.isnan(line := values[at])
            line[is_missing] = random.choice(line[~is_missing], np.count_nonzero(is_missing))
        for at in np.flatnonzero(is_hidden):
            values[at] = _groups(values[~is_hidden], self._table.arities[at], random)
        return self._packed(values, np.arange(values.shape[1]), np.ones(values.shape[1]))

    def steps(
        self, filled: PackedTable, dag: Dag, is_additive: Flags, prior: Score
    ) -> Iterator[Step]:
        """Rounds of EM without end. Under `prior`, no row may be impossible."""
        while True:
            step = self._completed(Estimator(filled, prior, unbiased=False).model(dag, is_additive))
            yield step
            filled = step.filled

    def _completed(self, model: Model) -> Step:
        copies = completions(model, self._values, self._intervened)
        kept = copies.shares > _MIN_SHARE
        filled = self._packed(copies.values[:, kept], copies.rows[kept], copies.shares[kept])
        return Step(filled, math.fsum(copies.log_totals * self._weights[copies.sources]))

    def _packed(self, values: Floats, rows: Integers, shares: Floats) -> PackedTable:
        dataset = replace(
            self._table.dataset.with_values(values),
            weights=self._weights[rows] * shares,
            intervened=None if self._intervened is None else self._intervened[rows],
        )
        return PackedTable(dataset, self._table.backend_name, self._table.threads)


def _groups(values: Floats, n_groups: int, random: np.random.Generator) -> Floats:
    """Equal groups along a direction in which the rows spread, to start a hidden variable from.

    Drawn by itself it would be noise, which no edge would join and EM would hardly move.
    """
    centred = values - values.mean(axis=1, keepdims=True)
    centred /= np.where((spread := centred.std(axis=1, keepdims=True)) > 0, spread, 1.0)
    along = np.asarray(random.normal(size=values.shape[1]))
    for _ in range(_POWER_STEPS):
        along = centred.T @ (centred @ along) / len(along)
    return np.floor(np.argsort(np.argsort(along)) * n_groups / len(along))
