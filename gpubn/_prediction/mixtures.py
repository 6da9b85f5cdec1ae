"""Each class as a mixture of components, fitted by EM (Hastie and Tibshirani 1996).

Within a component the numbers are jointly normal, and the discrete features are independent. As a
network, the class and a latent variable for the component are parents of every feature. With one
component there is no latent variable, and this is regularised quadratic discriminant analysis.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dtrtri

from gpubn._arrays import Floats
from gpubn._families import Parents
from gpubn._network.conditionals import Conditional, LinearGaussian, ProbabilityTable, plain_terms
from gpubn._network.model import Model
from gpubn._regression.design import centres_and_sds
from gpubn._regression.shrinkage import softmax
from gpubn._table import Dataset, Variable

_K_MEANS_ROUNDS, _EM_ROUNDS = 5, 5
# EM runs once for all amounts of noise, with this one.
_NOISE_IN_EM = 0.03
# How many rows the classes' shared covariance is worth in each component's own.
_SHARED_ROWS = 2.0
# A row with a smaller share in a component is left out of its covariance.
_NEGLIGIBLE = 1e-3


class _ClassRows(NamedTuple):
    numbers: Floats
    indicators: Floats
    weights: Floats


class _Components(NamedTuple):
    """Those of one class. The first axis of each is the component."""

    weights: Floats
    means: Floats
    covariances: Floats
    # For every state of every discrete feature.
    chances: Floats

    def whiteners(self, noise: Floats) -> Floats:
        """Lower triangular. Each turns distances from the mean into independent normals."""
        lower = np.linalg.cholesky(self.covariances + np.diag(noise))
        return np.array([dtrtri(x, lower=True)[0] for x in lower] if lower.size else lower, float)

    def log_joint(self, numbers: Floats, indicators: Floats, noise: Floats) -> Floats:
        """[component, row], up to a constant that all classes share."""
        logs = np.log(self.chances) @ indicators.T + np.log(self.weights)[:, None]
        for at, whitener in enumerate(self.whiteners(noise) if numbers.size else ()):
            residuals = (numbers - self.means[at]) @ whitener.T
            distances = np.einsum("ij,ij->i", residuals, residuals)
            logs[at] += np.log(whitener.diagonal()).sum() - distances / 2
        return np.asarray(logs)


class Mixtures:
    """Fits mixtures of any size to one set of complete rows."""

    def __init__(self, dataset: Dataset, target: int, seed: int) -> None:
        self._dataset, self._target, self._seed = dataset, target, seed
        self._discrete = [at for at in np.flatnonzero(dataset.arities).tolist() if at != target]
        weights, classes = dataset.row_weights, dataset.codes[target]
        self._centres, self._sds = centres_and_sds(dataset.values()[dataset.continuous], weights)
        numbers, indicators = self._matrices(dataset)
        members = [np.flatnonzero(classes == at) for at in range(dataset.arities[target])]
        self._classes = [_ClassRows(numbers[x], indicators[x], weights[x]) for x in members]
        within = numbers.copy()
        for rows in filter(len, members):
            within[rows] -= np.average(numbers[rows], axis=0, weights=weights[rows])
        self._shared = (within.T * weights) @ within / weights.sum()
        arities = dataset.arities[self._discrete]
        counts = weights @ indicators + 1 / arities.repeat(arities)
        self._margins = counts / (weights.sum() + 1)
        self._by_size: dict[int, list[_Components]] = {}

    def chances(self, n_components: int, noise: float, rows: Dataset) -> Floats:
        """[row, class]. `noise` is added to each variance, as a share of that in all rows."""
        given = *self._matrices(rows), self._noise(noise)
        by_class = [np.logaddexp.reduce(own.log_joint(*given)) for own in self._fit(n_components)]
        return softmax(np.array(by_class))[0].T

    def model(self, n_components: int, noise: float) -> Model:
        """The same as a network, in which any latent variable comes last."""
        dataset, target, fitted = self._dataset, self._target, self._fit(n_components)
        weights, means, _, chances = map(np.array, zip(*fitted, strict=True))
        families: dict[int, tuple[Parents, Conditional]] = {}
        families[target] = (), ProbabilityTable.from_counts(weights.sum(axis=1), 0.0)
        variables, given, shape = dataset.variables, [target], [len(fitted)]
        if n_components > 1:
            families[len(variables)] = (target,), ProbabilityTable.from_counts(weights, 0.0)
            given, shape = [target, len(variables)], [*shape, n_components]
            variables += (component_variable(dataset, n_components),)
        tables = np.split(chances, dataset.arities[self._discrete].cumsum(), axis=2)
        for at, table in zip(self._discrete, tables, strict=False):
            families[at] = tuple(given), ProbabilityTable(table.reshape(*shape, -1))
        # A row of the whitener, solved for its last number, is that one's regression on the rest.
        whiteners = np.concatenate([x.whiteners(self._noise(noise)) for x in fitted]) / self._sds
        means = np.concatenate(means) * self._sds + self._centres
        for place, at in enumerate(dataset.continuous):
            sd = 1 / whiteners[:, place, place]
            slopes = -whiteners[:, place, :place] * sd[:, None]
            intercepts = means[:, place] - (slopes * means[:, :place]).sum(axis=1)
            terms = plain_terms((*shape, *[0] * place))
            own = LinearGaussian(terms, np.c_[intercepts, slopes], sd, is_conditional=True)
            families[at] = (*given, *dataset.continuous[:place]), own
        parents, conditionals = zip(*(families[at] for at in range(len(variables))), strict=True)
        return Model(variables, parents, conditionals, n_rows=dataset.total_weight)

    def _matrices(self, rows: Dataset) -> tuple[Floats, Floats]:
        """[row, column]: the standardised numbers, and an indicator for each state."""
        numbers = (rows.values()[rows.continuous].T - self._centres) / self._sds
        states = [np.eye(rows.arities[at])[rows.codes[at]] for at in self._discrete]
        return numbers, np.hstack([numbers[:, :0], *states])

    def _noise(self, share: float) -> Floats:
        """Whole numbers keep the variance of rounding, so a density is about a probability."""
        scales = (self._dataset.variables[at].scale for at in self._dataset.continuous)
        are_whole = np.array([bool(x and x.is_whole and x.is_identity) for x in scales])
        return np.asarray(np.maximum(share, are_whole / 12 / self._sds**2))

    def _fit(self, n_components: int) -> list[_Components]:
        if n_components not in self._by_size:
            rng = np.random.default_rng(self._seed)
            self._by_size[n_components] = [self._em(x, n_components, rng) for x in self._classes]
        return self._by_size[n_components]

    def _em(self, rows: _ClassRows, n_components: int, rng: np.random.Generator) -> _Components:
        if n_components == 1 or not len(rows.weights):
            return self._estimated(rows, np.ones((n_components, len(rows.weights))))
        components = self._estimated(rows, _k_means(rows, n_components, rng))
        for _ in range(_EM_ROUNDS):
            logs = components.log_joint(rows.numbers, rows.indicators, self._noise(_NOISE_IN_EM))
            components = self._estimated(rows, softmax(logs)[0])
        return components

    def _estimated(self, rows: _ClassRows, shares: Floats) -> _Components:
        """`shares` is [component, row]."""
        weights = shares * rows.weights
        totals = weights.sum(axis=1)[:, None]
        means = weights @ rows.numbers / np.maximum(totals, 1e-9)
        # Together, the components are to fill the volume of one class.
        narrowing = len(means) ** (-2 / max(means.shape[1], 1))
        scatters = np.tile(_SHARED_ROWS * narrowing * self._shared, (len(means), 1, 1))
        for at, mean in enumerate(means if means.size else ()):
            own = np.flatnonzero(shares[at] > _NEGLIGIBLE)
            centred = rows.numbers[own] - mean
            scatters[at] += (centred.T * weights[at, own]) @ centred
        covariances = scatters / (totals[:, None] + _SHARED_ROWS)
        chances = (weights @ rows.indicators + self._margins) / (totals + 1)
        # A trace of a row keeps a class or a component possible that has none.
        return _Components(totals[:, 0] + 0.01 / len(totals), means, covariances, chances)


def component_variable(rows: Dataset, n_states: int) -> Variable:
    name = "(component)"
    while name in rows.index:
        name += "_"
    return Variable(name, tuple(range(n_states)), kind="integer")


def _k_means(rows: _ClassRows, k: int, rng: np.random.Generator) -> Floats:
    """[cluster, row]: 1 where the row belongs. The clusters start from rows drawn at random."""
    weights, parts = rows.weights, [x for x in (rows.numbers, rows.indicators) if x.shape[1]]
    shares = np.zeros((len(weights), k))
    firsts = rng.choice(len(weights), min(k, len(weights)), False, weights / weights.sum())
    shares[firsts, np.arange(len(firsts))] = 1
    for _ in range(_K_MEANS_ROUNDS):
        weighed = shares * weights[:, None]
        totals = weighed.sum(axis=0)
        nearness = np.tile(np.where(totals > 0, 0, -np.inf), (len(weights), 1))
        for part in parts:
            centres = part.T @ weighed / np.where(totals > 0, totals, 1)
            nearness += part @ centres - (centres**2).sum(axis=0) / 2
        shares = np.eye(k)[nearness.argmax(axis=1)]
    return shares.T
