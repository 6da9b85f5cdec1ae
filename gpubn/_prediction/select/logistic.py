"""The class as a logistic child of every feature, with coefficients that a ridge shrinks.

A search would drop the weak features, which together predict much. There may be more coefficients
than rows, so they are fitted from gradients alone, and not by the Newton steps of other families.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import block_diag, csr_array
from scipy.special import chdtrc

from gpubn._arrays import Flags, Floats, Integers
from gpubn._network.conditionals import Logistic, ProbabilityTable, Term
from gpubn._network.model import Model
from gpubn._prediction.select.features import (
    Features,
    Matrices,
    scores_of,
    softmax,
    with_families,
)
from gpubn._regression.design import centres_and_sds
from gpubn._regression.splines import Knots, bends, knots_of
from gpubn._table import Dataset, Variable

# On standardised numbers and on indicators, it does well on most tables without any tuning.
USUAL_RIDGE = 3.0
# The chance that a curve or an interaction is found where there is none. The second is still
# judged by held-out rows.
_FALSE_CURVES, _FALSE_INTERACTIONS = 0.001, 0.1
# It keeps a class that is all but certain in every row from ruling a test.
_LEAST_INFORMATION = 0.3
_MAX_PAIRED_COLUMNS = 500
# L-BFGS ends when a step gains a smaller share of the loss. Components converge slowly.
_MAX_STEPS, _TOLERANCE, _TOLERANCE_WITH_COMPONENTS = 300, 1e-5, 1e-4
# About p(1 − p) in a fitted row. It only scales the steps of L-BFGS.
_TYPICAL_CURVATURE = 0.05


class Inputs:
    """The features' matrices, in which the bends of any curves follow the numbers."""

    def __init__(self, features: Features, curves: dict[int, Knots]) -> None:
        """`curves` go by a feature's place among the continuous ones."""
        self.features, self.curves = features, curves
        self.centres, self.sds = centres_and_sds(self._bends(features.dataset), features.weights)

    @classmethod
    def with_clear_curves(cls, features: Features) -> "Inputs":
        """A number is a curve if the residuals of the straight regression clearly bend with it.

        Where the numbers outnumber the rows, their lines alone can fit anything.
        """
        straight, rows, weights = cls(features, {}), features.dataset, features.weights
        if not 0 < len(rows.continuous) < weights.sum() or features.n_classes < 2:
            return straight
        residuals, variances = RidgePath(straight).fit(USUAL_RIDGE).residuals()
        curves = {}
        for place, line in enumerate(scores_of(rows)):
            if knots := knots_of(line, weights):
                columns = [np.ones(rows.n_rows), features.matrices(rows).numbers[:, place]]
                columns += list(bends(line, knots))
                p_value = _score_test(np.array(columns), residuals, variances)
                if p_value < _FALSE_CURVES / len(rows.continuous):
                    curves[place] = knots
        return cls(features, curves)

    @property
    def owners_of_numbers(self) -> Integers:
        """For each column of numbers, the position of its variable."""
        places = [x for x, knots in self.curves.items() for _ in knots[1:-1]]
        continuous = np.array(self.features.dataset.continuous, np.int64)
        return np.append(continuous, continuous[places])

    def of(self, rows: Dataset) -> Matrices:
        numbers, indicators = self.features.matrices(rows)
        if self.curves:
            numbers = np.hstack([numbers, (self._bends(rows).T - self.centres) / self.sds])
        return Matrices(numbers, indicators)

    def _bends(self, rows: Dataset) -> Floats:
        blocks = (bends(scores_of(rows)[place], knots) for place, knots in self.curves.items())
        return np.vstack([np.empty((0, rows.n_rows)), *blocks])


def _score_test(columns: Floats, residuals: Floats, variances: Floats) -> float:
    """Rao's test of all columns but the first two, from each class's regression on the rest."""
    statistic, n_classes = 0.0, len(residuals)
    for own, variance in zip(residuals, variances, strict=True):
        slope, information = columns @ own, (columns * variance) @ columns.T
        information += _LEAST_INFORMATION * np.eye(len(columns))
        statistic += slope @ np.linalg.solve(information, slope)
        statistic -= slope[:2] @ np.linalg.solve(information[:2, :2], slope[:2])
    n_free = n_classes - 1
    return float(chdtrc(n_free * (len(columns) - 2), max(statistic, 0) * n_free / n_classes))


class LogisticClassifier(NamedTuple):
    """Each array has a last axis for the classes or their components. None is a reference."""

    inputs: Inputs
    intercepts: Floats
    # A row for each of the inputs' numbers, and one for each of their indicators.
    slopes: Floats
    shifts: Floats

    def logits(self, matrices: Matrices) -> Floats:
        """[class or component, row]."""
        logits = np.ascontiguousarray(self.shifts.T @ matrices.indicators.T)
        if len(self.slopes):
            logits += self.slopes.T @ matrices.numbers.T
        logits += self.intercepts[:, None]
        return logits

    def posteriors(self, rows: Dataset) -> Floats:
        chances, n_classes = softmax(self.logits(self.inputs.of(rows)))[0], self._n_classes
        return np.asarray(chances.reshape(n_classes, -1, rows.n_rows).sum(axis=1).T)

    def residuals(self) -> tuple[Floats, Floats]:
        """[class, training row]: the residuals and their variances, times the rows' weights."""
        features = self.inputs.features
        chances, weights = self.posteriors(features.dataset).T, features.weights
        is_own = features.classes == np.arange(len(chances))[:, None]
        return (is_own - chances) * weights, chances * (1 - chances) * weights

    def model(self, of_features: Model) -> Model:
        """The class is the child of every feature, or of a latent component that is."""
        target, latent = self.inputs.features.target, len(of_features.variables)
        family = tuple(at for at in range(latent) if at != target), self._conditional()
        if (n_states := len(self.intercepts)) == self._n_classes:
            return with_families(of_features, {target: family})
        classes = np.eye(self._n_classes).repeat(n_states // self._n_classes, axis=0)
        families = {latent: family, target: ((latent,), ProbabilityTable(classes))}
        return with_families(of_features, families, n_states)

    @property
    def _n_classes(self) -> int:
        return self.inputs.features.n_classes

    def _conditional(self) -> Logistic:
        inputs, features = self.inputs, self.inputs.features
        slopes = self.slopes / np.append(features.sds, inputs.sds)[:, None]
        intercepts = self.intercepts - np.append(features.centres, inputs.centres) @ slopes
        terms, blocks, start = {}, {}, len(features.sds)
        for place, at in enumerate(features.dataset.continuous):
            terms[at], blocks[at] = Term(0, inputs.curves.get(place, ())), slopes[[place]]
            if knots := terms[at].knots:
                # A network holds a curve as its rise from the first knot to each of the others.
                intercepts = intercepts + knots[0] * slopes[place]
                blocks[at] = np.outer(np.subtract(knots[1:], knots[0]), slopes[place])
                blocks[at][:-1] += slopes[start : (start := start + len(knots) - 2)]
        for at, states in features.states.items():
            shifts = self.shifts[states]
            terms[at], blocks[at] = Term(len(shifts)), shifts[1:] - shifts[0]
            intercepts = intercepts + shifts[0]
        coefficients = np.vstack([intercepts, *(blocks[at] for at in sorted(terms))]).T
        return Logistic(
            tuple(map(terms.__getitem__, sorted(terms))), coefficients[1:] - coefficients[0]
        )


def interacting(fitted: LogisticClassifier) -> Flags:
    """For each variable, whether its product with another clearly goes with the residuals."""
    features, n_free = fitted.inputs.features, fitted.inputs.features.n_classes - 1
    dataset, (numbers, indicators) = features.dataset, features.matrices(features.dataset)
    flags, discrete = np.zeros(len(dataset.variables), np.bool_), list(features.states)
    owners = np.append(dataset.continuous, np.repeat(discrete, dataset.arities[discrete]))
    if not n_free or len(owners) > _MAX_PAIRED_COLUMNS:
        return flags
    columns = np.hstack([numbers, csr_array(indicators).toarray()])
    columns -= np.average(columns, axis=0, weights=features.weights)
    squares, statistics = columns**2, np.zeros((len(owners), len(owners)))
    for own, variance in zip(*fitted.residuals(), strict=True):
        information = (squares.T * variance) @ squares + _LEAST_INFORMATION
        statistics += ((columns.T * own) @ columns) ** 2 / information
    is_pair = owners[:, None] != owners
    p_values = chdtrc(n_free, statistics * is_pair * n_free / features.n_classes)
    is_clear = p_values * max(is_pair.sum() / 2, 1) < _FALSE_INTERACTIONS
    flags[owners[is_clear.any(axis=1)].astype(np.intp)] = True
    return flags


class RidgePath:
    """The regression under one ridge after another, each of which starts from the last.

    With several components, each class is so many latent states of the outcome. It can then take
    several separate regions of the features, which is how they come to interact.
    """

    def __init__(
        self, inputs: Inputs, n_components: int = 1, seed: int = 0, free: Flags | None = None
    ) -> None:
        """The components of a class differ only in the variables that are `free`, or in all."""
        features, weights = inputs.features, inputs.features.weights
        self._inputs, self._matrices = inputs, inputs.of(features.dataset)
        codings = [_coding(features.dataset.variables[at]) for at in features.states]
        coded = np.repeat(list(features.states), [own.shape[1] for own in codings])
        owners = np.append(inputs.owners_of_numbers, coded).astype(np.intp)
        self._tied = np.flatnonzero([] if free is None else np.append(False, ~free[owners]))
        self._to_states = csr_array(block_diag([np.zeros((0, 0)), *codings]))
        self._to_codings = self._to_states.T
        self._shares = weights @ self._matrices.indicators / weights.sum()
        means = self._to_codings @ self._shares
        # Of the intercept, the numbers and the coded states.
        self._variances = np.r_[np.ones(1 + self._matrices.numbers.shape[1]), means * (1 - means)]
        # Where each row's own class lies among the logits.
        own = features.classes.astype(np.intp) * n_components + np.arange(n_components)[:, None]
        self._own = own * len(weights) + np.arange(len(weights))
        self._tolerance = _TOLERANCE if n_components == 1 else _TOLERANCE_WITH_COMPONENTS
        # Components that start alike would stay alike.
        sd = (n_components > 1) / np.delete(self._variances, self._tied).sum() ** 0.5
        shape = len(self._variances), features.n_classes * n_components
        self._last = np.random.default_rng(seed).normal(0, sd, shape)
        self._last[self._tied] = 0

    def fit(self, ridge: float) -> LogisticClassifier:
        """By L-BFGS. Each coefficient β costs `ridge` · β²/2."""
        weights = self._inputs.features.weights
        # A trace of a ridge on the intercept keeps it finite for a class that no row has.
        ridges = np.r_[1e-3, np.full(len(self._variances) - 1, ridge)][:, None]
        steps = (_TYPICAL_CURVATURE * weights.sum() * self._variances[:, None] + ridges) ** -0.5

        def loss(scaled: Floats) -> tuple[float, Floats]:
            coefficients = scaled.reshape(self._last.shape) * steps
            logits = self._decoded(coefficients).logits(self._matrices)
            within_class, of_class = softmax(logits.take(self._own))
            errors, of_all = softmax(logits)
            errors.ravel()[self._own] -= within_class
            errors *= weights
            value = (of_all - of_class) @ weights + np.vdot(ridges, (coefficients**2).sum(1)) / 2
            return float(value), ((self._gradient(errors) + ridges * coefficients) * steps).ravel()

        options = {"maxiter": _MAX_STEPS, "ftol": self._tolerance, "maxcor": 5}
        start = (self._last / steps).ravel()
        found = minimize(loss, start, jac=True, method="L-BFGS-B", options=options)  # type: ignore[call-overload]
        self._last = found.x.reshape(self._last.shape) * steps
        return self._decoded(self._last)

    def _decoded(self, coefficients: Floats) -> LogisticClassifier:
        """The indicators count as centred, which parts them from the intercept."""
        first_coded = 1 + self._matrices.numbers.shape[1]
        shifts = self._to_states @ coefficients[first_coded:]
        intercepts = coefficients[0] - self._shares @ shifts
        return LogisticClassifier(self._inputs, intercepts, coefficients[1:first_coded], shifts)

    def _gradient(self, errors: Floats) -> Floats:
        (numbers, indicators), totals = self._matrices, errors.sum(axis=1)
        by_state = (errors @ indicators).T - np.outer(self._shares, totals)
        gradient = np.vstack([totals, (errors @ numbers).T, self._to_codings @ by_state])
        if len(tied := self._tied):  # Their components start alike, and so move alike.
            by_class = gradient[tied].reshape(len(tied), -1, len(self._own)).mean(axis=2)
            gradient[tied] = by_class.repeat(len(self._own), axis=1)
        return gradient


def _coding(variable: Variable) -> Floats:
    """[state, coefficient]. Each state has its own, but a bin or an ordinal state has a step.

    It adds that to the one below, so a ridge keeps neighbours alike.
    """
    coding = np.eye(variable.arity)
    n_steps = variable.arity if variable.ordinal else variable.n_bins
    coding[:n_steps, :n_steps] = np.tri(n_steps)
    return coding[:, 1:] if n_steps else coding
