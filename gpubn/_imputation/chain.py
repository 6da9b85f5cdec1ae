"""Networks for a table with missing values, by stochastic EM (Celeux and Diebolt 1985).

Each step learns a network from the completed rows, and draws their missing values afresh from it.
Every family is a linear or logistic regression, which can take many parents on few rows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from gpubn._arrays import Floats, Positions
from gpubn._families import Dag, Form, padded
from gpubn._learning.plan import make_plan
from gpubn._memory import require_memory
from gpubn._names import Name
from gpubn._network.fitting import Estimator
from gpubn._network.inference.rows import completed, copies
from gpubn._network.model import Model
from gpubn._regression.samples import Sample
from gpubn._scoring.packed import PackedTable
from gpubn._table import FEW_VALUES, TIME_KINDS, Dataset, Scale, Tally, Variable
from gpubn.scores import BDeu, Custom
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
# A positive number that is more skewed than this is modelled by its logarithm.
_LONG_TAIL = 1.0

# Beyond so many variables the penalty grows, which keeps the number of chance parents level.
_MANY_VARIABLES = 20
# Each indicator gets the variance of so many more rows, or two rare states would seem to be one.
_NOISE_ROWS = 2.0
_NOISE_OF_A_NUMBER = 1e-9
# A larger logistic regression takes too long to fit at every step.
_MAX_COEFFICIENTS = 300


class Chain:
    """It learns from these `rows`, which `filled` holds as last completed, on its `scales`."""

    def __init__(
        self, dataset: Dataset, backend: str, threads: int, rng: np.random.Generator
    ) -> None:
        self._backend, self._threads, self._rng = backend, threads, rng
        rows, everything = np.sort(rng.permutation(dataset.n_rows)[:_MAX_ROWS]), dataset.values()
        self.scales = Scales.suiting(dataset.variables, everything)
        everything = self.scales.inward(everything)
        self.rows, self._values, self.filled = rows, everything[:, rows], everything[:, rows]
        self.dataset = dataset.detached().take(rows)
        self._weights = self.dataset.row_weights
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

    def posteriors(self, values: Floats, intervened: Positions | None = None) -> dict[int, Floats]:
        """For each variable, [row, state] or a column of means, in the rows that lack it."""
        lacking = np.isnan(values).any(axis=0)
        incomplete = self.scales.inward(values[:, lacking])
        intervened = None if intervened is None else intervened[lacking]
        is_missing = np.isnan(incomplete)
        places, widths = np.cumsum(is_missing, axis=1) - 1, np.maximum(self.dataset.arities, 1)
        found = {at: np.zeros((n, widths[at])) for at, n in enumerate(is_missing.sum(axis=1)) if n}
        for _ in range(_N_NETWORKS):
            model = self._advance(1)
            for part in copies(model, incomplete, intervened, _COPIES_IN_AN_ANSWER, rough=True):
                lines = self.scales.outward(part.values)
                for at, own in found.items():
                    kept = np.flatnonzero(is_missing[at, part.rows])
                    rows, shares = places[at, part.rows[kept]], part.shares[kept] / _N_NETWORKS
                    if model.arities[at]:
                        np.add.at(own, (rows, lines[at, kept].astype(np.intp)), shares)
                    else:
                        np.add.at(own[:, 0], rows, shares * lines[at, kept])
        return found

    def drawn(self, values: Floats, intervened: Positions | None) -> Floats:
        """The rows as a network completes them that is itself drawn from its posterior.

        Each fit is to newly resampled rows, which makes this Tanner and Wong's data augmentation.
        """
        model = self._advance(self._n_steps + 1, resample=True)
        values = self.scales.inward(values)
        return self.scales.outward(
            completed(model, values, self._rng, intervened, _COPIES_IN_AN_ANSWER)
        )

    def _resampled(self) -> Floats:
        """Weights by Rubin's Bayesian bootstrap."""
        if self.dataset.schema.weight_kind == "frequency":
            drawn = self._rng.gamma(self._weights)
        else:
            drawn = self._rng.exponential(self._weights)
        return np.asarray(drawn * (self._weights.sum() / drawn.sum()))

    def _advance(self, n_steps: int, *, resample: bool = False) -> Model:
        """Search for a graph, and then fit it and fill the rows so many times."""
        # A score would take the bootstrap's weights for rows, and find edges in their noise.
        table = self._packed(self._weights)
        problem = make_plan(table.dataset, score=_indicator_score(table)).problem(table)
        self._dag = climb(problem, Monitor(None), self._dag)
        forms = [Form(is_additive=bool(parents)) for parents in self._dag]
        for _ in range(n_steps):
            weights = self._resampled() if resample else self._weights
            estimator = Estimator(self._packed(weights), BDeu(), ridge=_RIDGE)
            model = estimator.model(self._dag, forms)
            self.filled = completed(
                model, self._values, self._rng, self.dataset.intervened, _COPIES_IN_A_STEP
            )
        return model

    def _packed(self, weights: Floats) -> PackedTable:
        dataset = self.dataset.with_values(self.filled).reweighted(weights)
        return PackedTable(dataset, self._backend, self._threads)


@dataclass(frozen=True)
class Scales:
    """Logarithms for positive numbers with a long tail, which no normal distribution fits."""

    # For each variable on the logarithmic scale, the logarithm of its largest number.
    ceilings: dict[int, float]
    # What a column cannot pass, such as 0 or 100%, if it has enough numbers to tell.
    limits: dict[int, tuple[float, float]]

    @classmethod
    def suiting(cls, variables: Sequence[Variable], values: Floats) -> "Scales":
        ceilings, limits = {}, {}
        for at, variable in enumerate(variables):
            seen = values[at][~np.isnan(values[at])]
            if not variable.continuous or variable.kind in TIME_KINDS:
                continue
            if len(seen) > FEW_VALUES:
                limits[at] = Scale.fit("linear", Tally.of(seen)).limits
            if seen.min() > 0:
                skewness, logs = _skewness(seen), np.log(seen)
                if skewness > _LONG_TAIL and abs(_skewness(logs)) < skewness / 2:
                    ceilings[at] = float(logs.max())
        return cls(ceilings, limits)

    def inward(self, values: Floats) -> Floats:
        scaled = values.copy()
        for at in self.ceilings:
            # A row that was not learned from, for its weight of zero, may hold any number.
            scaled[at] = np.log(np.maximum(values[at], np.finfo(float).tiny))
        return scaled

    def outward(self, scaled: Floats) -> Floats:
        """An outlier among the parents could otherwise give a number that is far too large."""
        values = scaled.copy()
        for at, ceiling in self.ceilings.items():
            values[at] = np.exp(np.minimum(scaled[at], ceiling + 1))
        for at, (low, high) in self.limits.items():
            values[at] = values[at].clip(low, high)
        return values


def _skewness(numbers: Floats) -> float:
    return float(np.mean(((numbers - numbers.mean()) / (numbers.std() or 1)) ** 3))


def _indicator_score(table: PackedTable) -> Custom:
    """A quick score for graphs of regressions, which takes each state's indicator for a number.

    This is the degenerate Gaussian score of Andrews, Ramsey and Cooper (2019), with AIC's penalty,
    since prediction gains from weak edges too. It needs one covariance matrix and no logistic fit.
    """
    samples, index = table.samples, table.dataset.index
    design = samples.design
    n_bytes = 24.0 * design.n_columns * (design.n_rows + design.n_columns)
    require_memory(n_bytes, "Learning from so many labels", "Leave some columns out with drop=.")
    columns = {x: design.columns_of(padded([[at]]))[0].tolist() for at, x in enumerate(index.names)}
    cost = 1 + max(math.log(design.n / _MANY_VARIABLES), 0)

    @cache
    def covariance(sample: Sample) -> Floats:
        noise = np.full(design.n_columns, _NOISE_ROWS / sample.total)
        noise[: design.n_continuous] = _NOISE_OF_A_NUMBER
        return np.asarray(sample.covariance + np.diag(noise))

    @cache
    def log_volume(sample: Sample, names: frozenset[Name]) -> float:
        own = sorted(at for name in names for at in columns[name])
        return float(np.linalg.slogdet(covariance(sample).take(own, 0).take(own, 1))[1])

    def score(child: Name, parents: tuple[Name, ...]) -> float:
        sample, n_columns = samples.of(index.position(child)), sum(len(columns[x]) for x in parents)
        size, n_slopes = sample.total, n_columns * len(columns[child])
        if parents and (3 * n_columns > size - 3 or n_slopes > _MAX_COEFFICIENTS):
            return -math.inf
        if not size:
            return 0.0
        given = frozenset(parents)
        residual = log_volume(sample, given | {child}) - log_volume(sample, given)
        # The last factor corrects AIC for few rows (Hurvich and Tsai 1989).
        return -size / 2 * residual - cost * n_slopes * size / max(size - n_columns - 2, 1)

    return Custom(score)
