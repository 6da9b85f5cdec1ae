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
from gpubn._prediction.select.features import Features, Indicators, softmax, with_families
from gpubn._table import Dataset

_K_MEANS_ROUNDS, _EM_ROUNDS = 5, 5
# EM runs once for all amounts of noise, with this one.
_NOISE_IN_EM = 0.03
# How many rows the classes' shared covariance is worth in each component's own.
_SHARED_ROWS = 2.0
# A row with a smaller share in a component is left out of its covariance.
_NEGLIGIBLE = 1e-3


class _ClassRows(NamedTuple):
    numbers: Floats
    indicators: Indicators
    weights: Floats


class _Components(NamedTuple):
    """Those of one class. The first axis of each is the component."""

    weights: Floats
    means: Floats
    covariances: Floats
    # For every state of every discrete feature.
    chances: Floats

    def whiteners(self, noise: float) -> Floats:
        """Lower triangular. Each turns distances from the mean into independent normals."""
        lower = np.linalg.cholesky(self.covariances + noise * np.eye(self.means.shape[1]))
        return np.array([dtrtri(x, lower=True)[0] for x in lower] if lower.size else lower, float)

    def log_joint(self, numbers: Floats, indicators: Indicators, noise: float) -> Floats:
        """[component, row], up to a constant that all classes share."""
        logs = np.log(self.chances) @ indicators.T + np.log(self.weights)[:, None]
        for at, whitener in enumerate(self.whiteners(noise) if numbers.size else ()):
            residuals = (numbers - self.means[at]) @ whitener.T
            distances = np.einsum("ij,ij->i", residuals, residuals)
            logs[at] += np.log(whitener.diagonal()).sum() - distances / 2
        return np.asarray(logs)


class Mixtures:
    """Fits mixtures of any size to one set of rows."""

    def __init__(self, features: Features, seed: int) -> None:
        self._features, self._seed = features, seed
        numbers, indicators = features.matrices(features.dataset)
        weights = features.weights
        members = [np.flatnonzero(features.classes == at) for at in range(features.n_classes)]
        self._classes = [_ClassRows(numbers[x], indicators[x], weights[x]) for x in members]
        within = numbers.copy()
        for rows in filter(len, members):
            within[rows] -= np.average(numbers[rows], axis=0, weights=weights[rows])
        self._shared = (within.T * weights) @ within / weights.sum()
        arities = features.dataset.arities[list(features.states)]
        counts = weights @ indicators + 1 / arities.repeat(arities)
        self._margins = counts / (weights.sum() + 1)
        self._by_size: dict[int, list[_Components]] = {}

    def fit(self, n_components: int, noise: float) -> "MixtureClassifier":
        """`noise` is added to every variance, as a share of that column's variance in all rows."""
        if n_components not in self._by_size:
            rng = np.random.default_rng(self._seed)
            self._by_size[n_components] = [self._em(x, n_components, rng) for x in self._classes]
        return MixtureClassifier(self._features, self._by_size[n_components], noise)

    def _em(self, rows: _ClassRows, n_components: int, rng: np.random.Generator) -> _Components:
        if n_components == 1 or not len(rows.weights):
            return self._estimated(rows, np.ones((n_components, len(rows.weights))))
        components = self._estimated(rows, _k_means(rows, n_components, rng))
        for _ in range(_EM_ROUNDS):
            logs = components.log_joint(rows.numbers, rows.indicators, _NOISE_IN_EM)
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


class MixtureClassifier:
    def __init__(self, features: Features, classes: list[_Components], noise: float) -> None:
        self._features, self._classes, self._noise = features, classes, noise
        self._n_components = len(classes[0].weights)

    def posteriors(self, rows: Dataset) -> Floats:
        matrices = self._features.matrices(rows)
        by_class = [softmax(own.log_joint(*matrices, self._noise))[1] for own in self._classes]
        return softmax(np.array(by_class))[0].T

    def model(self, of_features: Model) -> Model:
        features, latent = self._features, len(of_features.variables)
        weights, means, _, chances = map(np.array, zip(*self._classes, strict=True))
        whiteners = np.concatenate([own.whiteners(self._noise) for own in self._classes])
        families: dict[int, tuple[Parents, Conditional]] = {}
        families[features.target] = (), ProbabilityTable.from_counts(weights.sum(axis=1), 0.0)
        given, shape = [features.target], [features.n_classes]
        if n_components := self._n_components * (self._n_components > 1):
            families[latent] = (features.target,), ProbabilityTable.from_counts(weights, 0.0)
            given, shape = [*given, latent], [*shape, n_components]
        for at, states in features.states.items():
            families[at] = tuple(given), ProbabilityTable(chances[:, :, states].reshape(*shape, -1))
        # A row of the whitener, solved for its last number, is that one's regression on the rest.
        whiteners = whiteners / features.sds
        means = np.concatenate(means) * features.sds + features.centres
        for place, at in enumerate(features.dataset.continuous):
            sd = 1 / whiteners[:, place, place]
            slopes = -whiteners[:, place, :place] * sd[:, None]
            intercepts = means[:, place] - (slopes * means[:, :place]).sum(axis=1)
            coefficients = np.column_stack([intercepts, slopes])
            terms = plain_terms((*shape, *[0] * place))
            own = LinearGaussian(terms, coefficients, sd, is_conditional=True)
            families[at] = (*given, *features.dataset.continuous[:place]), own
        return with_families(of_features, families, n_components)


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
