"""Multinomial logistic regression with a ridge.

`fit_logistic` is Newton's method on a batch. It serves scores, tests, networks and effects. Its
coefficients have a row for each state of the outcome but the first, and the intercept comes first.
"""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gpubn._arrays import Floats, Positions
from gpubn._progress import report_progress
from gpubn._regression.batches import batches
from gpubn._regression.design import Design
from gpubn._regression.elimination import DAMPING, explained

# Each standardised coefficient β costs RIDGE · β²/2. That keeps it finite under separation and
# collinearity, and otherwise moves it by about RIDGE / N of itself.
RIDGE = 1e-5
_MAX_STEPS, _FEW_LOGITS = 200, 3
# exp() of a log-odds stays finite below this.
_MAX_LOGIT = 600.0


class LogisticFits(NamedTuple):
    # Without the ridge's penalty.
    log_likelihoods: Floats
    # [fit, state, column]
    coefficients: Floats


def fit_logistic(
    inputs: Floats,
    outcomes: Floats,
    weights: Floats,
    *,
    ridge: Floats | float,
    tolerance: float,
    start: Floats | None = None,
) -> LogisticFits:
    """Maximise a batch of penalised likelihoods by Newton's method.

    Args:
        inputs: [fit, column, row], with a first column of ones.
        outcomes: [fit, state but the first, row]: indicators, times the rows' `weights`.
        weights: [fit, row], or [1, row] for all fits alike.
        ridge: Each coefficient β costs ridge · β²/2. One number, or one for each column.
        tolerance: A fit ends with the step that is expected to gain fewer nats than this.
        start: By default, the coefficients that ignore all inputs but the first.
    """
    observed: Floats = outcomes @ inputs.swapaxes(1, 2)
    weights = weights[:, None]
    ridges: Floats = np.zeros(observed.shape[1:]) + ridge
    if start is None:
        counts, least = observed[:, :, 0], ridges[:, 0]
        of_first = np.maximum(weights.sum(axis=2) - counts.sum(axis=1, keepdims=True), 0.0)
        start = np.zeros(observed.shape)
        start[:, :, 0] = np.log((counts + least) / (of_first + least))
    fits = LogisticFits(np.empty(len(start)), np.empty(start.shape))
    active, best_values = np.arange(len(start)), np.full(len(start), -np.inf)
    best = trial = start
    for steps_left in range(_MAX_STEPS, -1, -1):
        chances, normalisers = _probabilities(trial @ inputs)
        expected, pull = chances * weights, ridges * trial
        losses = (weights @ normalisers[:, :, None])[:, 0, 0]
        values = _dot(trial, observed - pull / 2) - losses
        slope = observed - expected @ inputs.swapaxes(1, 2) - pull
        information = logistic_information(inputs, chances, expected, ridges.ravel())
        step = np.linalg.solve(information, slope.reshape(len(slope), -1, 1)).reshape(slope.shape)
        gains = _dot(slope, step) / 2
        improved = values >= best_values * (1 + 1e-12)
        if not improved.all():
            # A step that overshot is tried again at half its length.
            is_kept = improved[:, None, None]
            step = np.where(is_kept, step, (trial - best) / 2)
            trial = np.where(is_kept, trial, best)
            values = np.where(improved, values, best_values)
            gains = np.where(improved, gains, np.inf)
        best, best_values, trial = trial, values, trial + step
        if not steps_left:
            trial, gains = best, np.zeros(len(gains))
        if (is_done := gains < tolerance).any():
            fits.coefficients[active] = trial
            fits.log_likelihoods[active] = values + gains + _dot(trial, ridges * trial) / 2
            if is_done.all():
                break
            active, best_values, going = active[~is_done], values[~is_done], ~is_done
            inputs, observed, best, trial = (x[going] for x in (inputs, observed, best, trial))
            weights = weights[going] if len(weights) > 1 else weights
        report_progress()
    np.minimum(fits.log_likelihoods, 0.0, out=fits.log_likelihoods)
    return fits


def predict_logistic(coefficients: Floats, inputs: Floats) -> Floats:
    """[fit, state but the first, row]: the probabilities that `fit_logistic` has fitted."""
    return np.asarray(_probabilities(coefficients @ inputs)[0])


class LogisticRegressions:
    """Regressions of a design's discrete variables on its columns, under one weighting."""

    def __init__(self, design: Design, weights: Floats | None, ridge: float = RIDGE) -> None:
        self._design, self._ridge = design, ridge
        self._weights = np.ones(design.n_rows) if weights is None else weights

    def fit(
        self, children: Positions, columns: Positions, start: Floats | None, tolerance: float
    ) -> LogisticFits:
        """The children have equally many states."""
        design = self._design
        n_logits, width = int(design.widths[children[0]]), columns.shape[1] + 1
        fits = LogisticFits(np.zeros(len(children)), np.zeros((len(children), n_logits, width)))
        if not n_logits:
            return fits
        cells = design.n_rows * (width + n_logits) * 3 + (n_logits * width) ** 2
        for part in batches(len(children), cells):
            found = fit_logistic(
                self._inputs(columns[part]),
                self._outcomes(children[part]),
                self._weights[None],
                ridge=self._ridge,
                tolerance=tolerance,
                start=None if start is None else start[part],
            )
            fits.log_likelihoods[part], fits.coefficients[part] = found
        return fits

    def expected_gains(self, child: int, columns: Positions, coefficients: Floats) -> Floats:
        """For each variable, about what it would add to a fitted family's log-likelihood.

        This is half of Rao's score statistic, which needs no further fit.
        """
        design = self._design
        if not coefficients.size:
            return np.zeros(design.n)
        inputs = self._inputs(columns[None])
        chances, _ = _probabilities(coefficients[None] @ inputs)
        outcomes = self._outcomes(np.array([child], dtype=np.int32))
        expected = chances * self._weights
        residuals = (outcomes - expected)[0]
        n_logits, width = coefficients.shape
        pairs = list(combinations_with_replacement(range(n_logits), 2))
        curvatures = np.stack([_curvature(chances, expected, a, b)[0] for a, b in pairs])
        weighted = (curvatures[:, None] * inputs).reshape(-1, design.n_rows)
        # One product, since reading the whole design is most of the work.
        sums = (design.matrix @ np.concatenate([residuals, weighted]).T).T
        slopes, by_pair = sums[:n_logits], sums[n_logits:].reshape(len(pairs), width, -1)
        squares = curvatures @ design.squares.T
        crossed: Floats = np.empty((n_logits, width, n_logits, design.n_columns))
        own = np.empty((n_logits, n_logits, design.n_columns))
        for at, (a, b) in enumerate(pairs):
            crossed[a, :, b] = crossed[b, :, a] = by_pair[at]
            own[a, b] = by_pair[at, 0]
            own[a, b, : design.n_continuous] = squares[at]
            own[b, a] = own[a, b]
        crossed = crossed.reshape(n_logits * width, n_logits, -1)
        information = logistic_information(inputs, chances, expected, self._ridge)[0]
        solved = np.linalg.solve(information, crossed.reshape(len(crossed), -1))
        solved = solved.reshape(crossed.shape)

        gains = np.zeros(design.n)
        for variables, added in design.by_width:
            size = n_logits * added.shape[1]
            left, right = (
                np.moveaxis(each[:, :, added], 2, 0).reshape(len(added), -1, size)
                for each in (crossed, solved)
            )
            # Two indicators of one variable are never 1 together, so their own block is diagonal.
            diagonal = own[:, :, added, None] * np.eye(added.shape[1])
            square = diagonal.transpose(2, 0, 3, 1, 4).reshape(-1, size, size)
            square = square - np.swapaxes(left, 1, 2) @ right
            slope = np.moveaxis(slopes[:, added], 1, 0).reshape(-1, size)
            gains[variables] = explained(square, slope, RIDGE) / 2
        return gains

    def _inputs(self, columns: Positions) -> Floats:
        design = self._design
        with_intercept = np.column_stack([np.full(len(columns), design.padding), columns])
        inputs = design.take(with_intercept)
        inputs[:, 0] = 1.0
        return inputs

    def _outcomes(self, children: Positions) -> Floats:
        """The indicators of the children's states, times the rows' weights."""
        design = self._design
        columns = design.starts[children, None] + 1 + np.arange(design.widths[children[0]])
        return design.take(columns) * self._weights


def _curvature(chances: Floats, expected: Floats, a: int, b: int) -> Floats:
    """`expected` is `chances` times the rows' weights."""
    return np.asarray(expected[:, a] * (float(a == b) - chances[:, b]))


def logistic_information(
    inputs: Floats, chances: Floats, expected: Floats, ridge: Floats | float = 0.0
) -> Floats:
    """[fit, coefficient, coefficient]: minus the Hessian of the penalised log-likelihood."""
    (n_fits, width, _), n_logits = inputs.shape, chances.shape[1]
    blocks = np.empty((n_fits, n_logits, width, n_logits, width))
    size = n_logits * width
    if n_logits <= _FEW_LOGITS:
        for a, b in combinations_with_replacement(range(n_logits), 2):
            weighted = inputs * _curvature(chances, expected, a, b)[:, None]
            blocks[:, a, :, b] = blocks[:, b, :, a] = weighted @ inputs.swapaxes(1, 2)
    else:
        # One product for all pairs of states. A state's own block would lose digits in it.
        blocks.fill(0.0)
        for rows in batches(inputs.shape[2], n_fits * size, at_least=512):
            x, p, weighted_p = inputs[..., rows], chances[..., rows], expected[..., rows]
            roots = (np.sqrt(p * weighted_p)[:, :, None] * x[:, None]).reshape(n_fits, size, -1)
            blocks -= (roots @ roots.swapaxes(1, 2)).reshape(blocks.shape)
        for a in range(n_logits):
            weighted = inputs * _curvature(chances, expected, a, a)[:, None]
            blocks[:, a, :, a] = weighted @ inputs.swapaxes(1, 2)
    diagonals = blocks.reshape(n_fits, -1)[:, :: size + 1]
    diagonals += DAMPING * diagonals + ridge
    return blocks.reshape(n_fits, size, size)


def _probabilities(logits: Floats) -> tuple[Floats, Floats]:
    """`softmax` of a batch in place, where the first state has the logit 0 and is left out."""
    if float(logits.max()) < _MAX_LOGIT:
        odds = np.exp(logits, out=logits)
        totals = odds.sum(axis=1) + 1.0
        odds /= totals[:, None]
        return odds, np.log(totals)
    top = np.maximum(logits.max(axis=1), 0.0)
    odds = np.exp(logits - top[:, None])
    totals = odds.sum(axis=1) + np.exp(-top)
    return odds / totals[:, None], np.log(totals) + top


def _dot(left: Floats, right: ArrayLike) -> Floats:
    return np.asarray(np.multiply(left, right).sum(axis=(1, 2)))
