"""The class as the child of every feature: a logistic family with a ridge penalty.

The search's logistic families are fitted by Newton's method, without a penalty to speak of. This
one may have more coefficients than rows, so it is fitted by L-BFGS on sparse indicators.

With several components for each class, the logistic family is that of a hidden variable whose
states are the components, and the class is its child. A class can then take several separate
regions of the features, which is how features come to interact.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import block_diag, csr_array

from gpubn._arrays import Floats
from gpubn._network.conditional import Conditional
from gpubn._network.model import Model
from gpubn._network.probability_table import ProbabilityTable
from gpubn._network.regressions import LinearGaussian, Logistic
from gpubn._prediction.select.features import Features, Indicators, softmax
from gpubn._prediction.select.networks import as_model, with_components
from gpubn._prediction.select.tables import backed_off
from gpubn._table.dataset import Dataset
from gpubn._table.variable import Variable

_MAX_STEPS = 300
# L-BFGS ends when a step gains a smaller share of the loss. Components converge slowly.
_TOLERANCE, _TOLERANCE_WITH_COMPONENTS = 1e-5, 1e-4
# About p(1 − p) in a fitted row. It only scales the steps.
_CURVATURE = 0.05


class RidgePath:
    """Fits for one penalty after another, each starting from the last."""

    def __init__(self, features: Features, n_components: int, seed: int) -> None:
        self.features, weights = features, features.weights
        variables = (features.dataset.variables[at] for at in features.discrete)
        self._to_states = csr_array(block_diag([np.zeros((0, 0)), *map(_coding, variables)]))
        self._shares = weights @ features.indicators / weights.sum()
        means = self._to_states.T @ self._shares
        # Of the columns that are penalised, and so of the intercept, the numbers and the states.
        self._variances = np.r_[1.0, np.ones(len(features.continuous)), means * (1 - means)]
        # Where each row's own class lies among the logits, which are [component, row].
        own = features.classes.astype(np.intp) * n_components + np.arange(n_components)[:, None]
        self._own = own * len(weights) + np.arange(len(weights))
        shape = len(self._variances), features.n_classes * n_components
        self._tolerance = _TOLERANCE if n_components == 1 else _TOLERANCE_WITH_COMPONENTS
        # Components that start alike would stay alike.
        spread = (n_components > 1) / self._variances.sum() ** 0.5
        self._last = np.random.default_rng(seed).normal(0, spread, shape)

    def fit(self, penalty: float) -> "RidgeFit":
        """Each coefficient β of a standardised number or an indicator costs `penalty` · β²/2."""
        features, weights = self.features, self.features.weights
        # A trace of a penalty on the intercept keeps it finite for a class that no row has.
        penalties = np.r_[1e-3, np.full(len(self._variances) - 1, penalty)][:, None]
        steps = (_CURVATURE * weights.sum() * self._variances[:, None] + penalties) ** -0.5

        def loss(scaled: Floats) -> tuple[float, Floats]:
            coefficients = scaled.reshape(self._last.shape) * steps
            logits = self._as_fit(coefficients).logits(features.numbers, features.indicators)
            within_class, of_class = softmax(logits.take(self._own))
            errors, of_all = softmax(logits)
            errors.ravel()[self._own] -= within_class
            errors *= weights
            value = (of_all - of_class) @ weights + np.vdot(penalties, (coefficients**2).sum(1)) / 2
            return float(value), ((self._slopes(errors) + penalties * coefficients) * steps).ravel()

        options = {"maxiter": _MAX_STEPS, "ftol": self._tolerance, "maxcor": 5}
        start = (self._last / steps).ravel()
        found = minimize(loss, start, jac=True, method="L-BFGS-B", options=options)  # type: ignore[call-overload]
        self._last = found.x.reshape(self._last.shape) * steps
        return self._as_fit(self._last)

    def _as_fit(self, coefficients: Floats) -> "RidgeFit":
        """The indicators count as centred, which parts them from the intercept."""
        n_numbers = len(self.features.continuous)
        shifts = self._to_states @ coefficients[1 + n_numbers :]
        intercepts = coefficients[0] - self._shares @ shifts
        return RidgeFit(self.features, intercepts, coefficients[1 : 1 + n_numbers], shifts)

    def _slopes(self, errors: Floats) -> Floats:
        totals = errors.sum(axis=1)
        by_state = (errors @ self.features.indicators).T - np.outer(self._shares, totals)
        return np.vstack([totals, (errors @ self.features.numbers).T, self._to_states.T @ by_state])


def _coding(variable: Variable) -> Floats:
    """[state, coefficient]. A bin adds a step to the one below it, so neighbours stay alike."""
    coding, n_bins = np.eye(variable.arity), len(variable.cuts or ()) + 1
    if variable.cuts is None:
        return coding
    coding[:n_bins, :n_bins] = np.tri(n_bins)
    return coding[:, 1:]


class RidgeFit:
    def __init__(
        self, features: Features, intercepts: Floats, slopes: Floats, shifts: Floats
    ) -> None:
        """Each has a last axis for the components. `shifts` has a row for every state."""
        self._features = features
        self._intercepts, self._slopes, self._shifts = intercepts, slopes, shifts

    def logits(self, numbers: Floats, indicators: Indicators) -> Floats:
        """[component, row], with each class's components together."""
        logits = np.ascontiguousarray(self._shifts.T @ indicators.T)
        if numbers.size:
            logits += self._slopes.T @ numbers.T
        logits += self._intercepts[:, None]
        return logits

    def posteriors(self, rows: Dataset) -> Floats:
        chances = softmax(self.logits(*self._features.of(rows)))[0]
        return np.asarray(chances.reshape(self._features.n_classes, -1, rows.n_rows).sum(axis=1).T)

    def model(self) -> Model:
        """The features are independent roots, by which a missing one is averaged out."""
        features, dataset = self._features, self._features.dataset
        slopes = self._slopes / features.scales[:, None]
        intercepts, blocks = self._intercepts - features.centres @ slopes, [slopes]
        conditionals: dict[int, Conditional] = {}
        for at, centre, scale in zip(
            features.continuous, features.centres, features.scales, strict=True
        ):
            conditionals[at] = LinearGaussian((), False, np.array([[centre]]), np.array([scale]))
        for at, states in zip(features.discrete, features.blocks, strict=True):
            shifts = self._shifts[states]
            intercepts = intercepts + shifts[0]
            blocks.append(shifts[1:] - shifts[0])
            conditionals[at] = backed_off(dataset, [at], 1.0)
        parents = (*features.continuous, *features.discrete)
        coefficients = np.vstack([intercepts, *blocks]).T
        arities = tuple(dataset.arities[list(parents)].tolist())
        variables, child = dataset.variables, features.target
        dag = dict.fromkeys(conditionals, tuple[int, ...]())
        if (n_components := len(intercepts) // features.n_classes) > 1:
            child, variables = len(variables), with_components(variables, len(intercepts))
            dag[features.target] = (child,)
            classes = np.eye(features.n_classes).repeat(n_components, axis=0)
            conditionals[features.target] = ProbabilityTable(classes)
        dag[child] = parents
        conditionals[child] = Logistic(arities, coefficients[1:] - coefficients[0])
        return as_model(variables, dag, conditionals)
