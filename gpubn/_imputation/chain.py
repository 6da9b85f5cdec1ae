"""Networks for a table with missing values, by stochastic EM (Celeux and Diebolt 1985).

Each step learns a network from the completed rows, and draws their missing values afresh from it.
Every family is a linear or logistic regression, which can take many parents on few rows.
"""

import math
from dataclasses import replace

import numpy as np

from gpubn._arrays import Floats
from gpubn._families import Dag
from gpubn._imputation.indicators import indicator_score
from gpubn._imputation.scales import Scales
from gpubn._learning.plan import make_plan
from gpubn._network.fitting import Estimator
from gpubn._network.inference.rows import completed, copies
from gpubn._network.model import Model
from gpubn._scoring.packed import PackedTable
from gpubn._table.dataset import Dataset
from gpubn.scores import BDeu
from gpubn.search._climb import climb
from gpubn.search._monitor import Monitor

# The best guesses are averaged over so many networks.
_N_NETWORKS = 4
# How many weighted copies may stand for a row: in a step, and in an answer.
_COPIES_IN_A_STEP, _COPIES_IN_AN_ANSWER = 16, 32
# A longer table is learned from a sample of so many rows.
_MAX_ROWS = 5000
# A standard normal prior on the log-odds, so that no state gets the probability 0.
_RIDGE = 1.0
# The chain runs until about this share of its start is left, but for no more than so many steps.
_LEFT_OF_THE_START, _MAX_STEPS = 0.05, 20
# A random start spoils a close relation, however few values are missing.
_MORE_STEPS_AT_FIRST = 2


class Chain:
    """It learns from these `rows`, which `filled` holds as last completed, on its `scales`."""

    def __init__(
        self, dataset: Dataset, backend: str, threads: int, rng: np.random.Generator
    ) -> None:
        self.dataset, self._backend, self._threads, self._rng = dataset, backend, threads, rng
        rows, everything = np.sort(rng.permutation(dataset.n_rows)[:_MAX_ROWS]), dataset.values()
        self.scales = Scales.suiting(dataset.variables, everything)
        everything = self.scales.inward(everything)
        self.rows, self._values, self.filled = rows, everything[:, rows], everything[:, rows]
        self._weights = np.ones(len(rows)) if dataset.weights is None else dataset.weights[rows]
        self._dag: Dag = [()] * len(everything)
        is_missing = np.isnan(self._values)
        for at, line in enumerate(everything):
            seen = line[~np.isnan(line)]
            start = rng.choice(seen if len(seen) else dataset.arities[at], is_missing[at].sum())
            self.filled[at, is_missing[at]] = start
        # A step keeps about as much of the last one as the emptiest column lacks.
        share = np.clip(is_missing.mean(axis=1).max(), _LEFT_OF_THE_START, 0.99)
        self._n_steps = min(math.ceil(math.log(_LEFT_OF_THE_START) / math.log(share)), _MAX_STEPS)
        self._advance(self._n_steps + _MORE_STEPS_AT_FIRST)

    def posteriors(self, values: Floats) -> dict[int, Floats]:
        """For each variable, [row, state] or a column of means, in the rows that lack it."""
        gapped = self.scales.inward(values[:, np.isnan(values).any(axis=0)])
        is_missing = np.isnan(gapped)
        places, widths = np.cumsum(is_missing, axis=1) - 1, np.maximum(self.dataset.arities, 1)
        found = {at: np.zeros((n, widths[at])) for at, n in enumerate(is_missing.sum(axis=1)) if n}
        for _ in range(_N_NETWORKS):
            model = self._advance(1)
            for part in copies(model, gapped, limit=_COPIES_IN_AN_ANSWER):
                lines = self.scales.outward(part.values)
                for at, own in found.items():
                    kept = np.flatnonzero(is_missing[at, part.rows])
                    rows, shares = places[at, part.rows[kept]], part.shares[kept] / _N_NETWORKS
                    if model.arities[at]:
                        np.add.at(own, (rows, lines[at, kept].astype(np.intp)), shares)
                    else:
                        np.add.at(own[:, 0], rows, shares * lines[at, kept])
        return found

    def drawn(self, values: Floats) -> Floats:
        """The rows as a network completes them that is itself drawn from its posterior.

        Each fit is to newly resampled rows, which makes this Tanner and Wong's data augmentation.
        """
        model = self._advance(self._n_steps + 1, resample=True)
        filled = self._completed(model, self.scales.inward(values), _COPIES_IN_AN_ANSWER)
        return self.scales.outward(filled)

    def _resampled(self) -> Floats:
        """Weights by Rubin's Bayesian bootstrap."""
        if self.dataset.recipe.weight_kind == "frequency":
            drawn = self._rng.gamma(self._weights)
        else:
            drawn = self._rng.exponential(self._weights)
        return np.asarray(drawn * (self._weights.sum() / drawn.sum()))

    def _advance(self, n_steps: int, *, resample: bool = False) -> Model:
        """Search for a graph, and then fit it and fill the rows so many times."""
        # A score would take the bootstrap's weights for rows, and find edges in their noise.
        table = self._packed(self._weights)
        problem = make_plan(table.dataset, score=indicator_score(table.dataset)).problem(table)
        self._dag = climb(problem, Monitor(None), self._dag)
        is_regression = np.array([len(parents) > 0 for parents in self._dag])
        for _ in range(n_steps):
            weights = self._resampled() if resample else self._weights
            estimator = Estimator(self._packed(weights), BDeu(), ridge=_RIDGE)
            model = estimator.model(self._dag, is_regression)
            self.filled = self._completed(model, self._values, _COPIES_IN_A_STEP)
        return model

    def _completed(self, model: Model, values: Floats, limit: int) -> Floats:
        filled, gapped = values.copy(), np.isnan(values).any(axis=0)
        filled[:, gapped] = completed(model, values[:, gapped], self._rng, limit=limit)
        return filled

    def _packed(self, weights: Floats) -> PackedTable:
        dataset = replace(self.dataset.with_values(self.filled), weights=weights)
        return PackedTable(dataset, self._backend, self._threads)
