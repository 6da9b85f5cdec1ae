"""Multinomial logistic regression: the solver, and the families of a design that it fits.

Coefficients have a row for each state of the outcome but the first, and the intercept comes first.
"""

from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from gpubn._arrays import Floats, Positions
from gpubn._progress import report_progress
from gpubn._regression.arrays import Array, batches, to_host
from gpubn._regression.design import Design
from gpubn._regression.elimination import explained

# Each standardised coefficient β costs RIDGE · β²/2. That keeps it finite under separation and
# collinearity, and otherwise moves it by about RIDGE / N of itself.
RIDGE = 1e-5
_MAX_STEPS = 200
# exp() of a log-odds stays finite below this.
_MAX_LOGIT = 600.0
# Under very large weights the ridge is lost in rounding, and collinear columns need this instead.
_DAMPING = 1e-13


class LogisticFits(NamedTuple):
    # Without the ridge's penalty.
    log_likelihoods: Array
    # [fit, state, column]
    coefficients: Array


def fit_logistic(
    xp: Any,
    inputs: Array,
    outcomes: Array,
    weights: Array,
    *,
    ridge: Array | float,
    tolerance: float,
    start: Array | None = None,
) -> LogisticFits:
    """Maximise a batch of penalised likelihoods by Newton's method.

    Args:
        inputs: [fit, column, row], with a first column of ones.
        outcomes: [fit, state but the first, row]: indicators, times the rows' `weights`.
        ridge: Each coefficient β costs ridge · β²/2. One number, or one for each column.
        tolerance: A fit ends with the step that is expected to gain fewer nats than this.
        start: By default, the coefficients that ignore all inputs but the first.
    """
    observed = outcomes @ xp.swapaxes(inputs, 1, 2)
    penalties = xp.zeros(observed.shape[1:]) + ridge
    if start is None:
        counts, least = observed[:, :, 0], penalties[:, 0]
        of_first = xp.maximum(weights.sum() - counts.sum(axis=1, keepdims=True), 0.0)
        start = xp.zeros(observed.shape)
        start[:, :, 0] = xp.log((counts + least) / (of_first + least))
    values, fitted = xp.empty(len(start)), xp.empty(start.shape)
    active, step = xp.arange(len(start)), xp.zeros(start.shape)
    best, best_value = start, xp.full(len(start), -np.inf)
    for steps_left in range(_MAX_STEPS, -1, -1):
        trial = best + step
        chances, normalisers = _probabilities(xp, trial @ inputs)
        pull = penalties * trial
        value = _dot(trial, observed - pull / 2) - normalisers @ weights
        slope = observed - (chances * weights) @ xp.swapaxes(inputs, 1, 2) - pull
        information = _information(xp, inputs, chances, weights, penalties.reshape(-1))
        onward = xp.linalg.solve(information, slope.reshape(len(slope), -1, 1))
        onward = onward.reshape(slope.shape)
        # A step that overshot is tried again at half its length.
        improved = value >= best_value - 1e-12 * xp.abs(value)
        best = xp.where(improved[:, None, None], trial, best)
        best_value = xp.where(improved, value, best_value)
        step = xp.where(improved[:, None, None], onward, step / 2)
        gain = _dot(slope, onward) / 2
        is_done = improved & (gain < tolerance)
        n_done = int(is_done.sum())
        if n_done or not steps_left:
            last = xp.where(is_done[:, None, None], best + step, best)
            fitted[active] = last
            penalty = _dot(last, penalties * last) / 2
            values[active] = best_value + xp.where(is_done, gain, 0) + penalty
            if n_done == len(active):
                break
            state = active, inputs, observed, best, best_value, step
            active, inputs, observed, best, best_value, step = (x[~is_done] for x in state)
        report_progress()
    return LogisticFits(xp.minimum(values, 0.0), fitted)


def predict_logistic(coefficients: Floats, inputs: Floats) -> Floats:
    """[fit, state but the first, row]: the probabilities that `fit_logistic` has fitted."""
    return np.asarray(_probabilities(np, coefficients @ inputs)[0])


class LogisticRegressions:
    """Regressions of a design's discrete variables on its columns, under one weighting."""

    def __init__(self, design: Design, weights: Floats | None, ridge: float = RIDGE) -> None:
        self._design, self._xp, self._ridge = design, design.xp, ridge
        self._weights = self._xp.asarray(np.ones(design.n_rows) if weights is None else weights)

    def fit(
        self, children: Positions, columns: Positions, start: Floats | None, tolerance: float
    ) -> LogisticFits:
        """The children have equally many states. The answer is on the host."""
        xp, design = self._xp, self._design
        n_logits, width = int(design.widths[children[0]]), columns.shape[1] + 1
        fits = LogisticFits(np.zeros(len(children)), np.zeros((len(children), n_logits, width)))
        if not n_logits:
            return fits
        cells = design.n_rows * (width + n_logits) * 3 + (n_logits * width) ** 2
        for part in batches(xp, len(children), cells):
            found = fit_logistic(
                xp,
                self._inputs(columns[part]),
                self._outcomes(children[part]),
                self._weights,
                ridge=self._ridge,
                tolerance=tolerance,
                start=None if start is None else xp.asarray(start[part]),
            )
            fits.log_likelihoods[part], fits.coefficients[part] = map(to_host, found)
        return fits

    def expected_gains(self, child: int, columns: Positions, coefficients: Floats) -> Floats:
        """For each variable, about what it would add to a fitted family's log-likelihood.

        This is half of Rao's score statistic, which needs no further fit.
        """
        xp, design = self._xp, self._design
        if not coefficients.size:
            return np.zeros(design.n)
        inputs = self._inputs(columns[None])
        chances, _ = _probabilities(xp, xp.asarray(coefficients[None]) @ inputs)
        outcomes = self._outcomes(np.array([child], dtype=np.int32))
        residuals = (outcomes - chances * self._weights)[0]
        n_logits, width = coefficients.shape
        pairs = list(combinations_with_replacement(range(n_logits), 2))
        curvatures = xp.stack([_curvature(chances, self._weights, a, b)[0] for a, b in pairs])
        weighted = (curvatures[:, None] * inputs).reshape(-1, design.n_rows)
        # One product, since reading the whole design is most of the work.
        sums = (design.matrix @ xp.concatenate([residuals, weighted]).T).T
        slopes, by_pair = sums[:n_logits], sums[n_logits:].reshape(len(pairs), width, -1)
        squares = curvatures @ design.squares.T
        crossed = xp.empty((n_logits, width, n_logits, design.n_columns))
        own = xp.empty((n_logits, n_logits, design.n_columns))
        for at, (a, b) in enumerate(pairs):
            crossed[a, :, b] = crossed[b, :, a] = by_pair[at]
            own[a, b] = by_pair[at, 0]
            own[a, b, : design.n_continuous] = squares[at]
            own[b, a] = own[a, b]
        crossed = crossed.reshape(n_logits * width, n_logits, -1)
        information = _information(xp, inputs, chances, self._weights, self._ridge)[0]
        solved = xp.linalg.solve(information, crossed.reshape(len(crossed), -1))
        solved = solved.reshape(crossed.shape)

        gains = np.zeros(design.n)
        for variables, blocks in design.by_width:
            added, size = xp.asarray(blocks), n_logits * blocks.shape[1]
            left, right = (
                xp.moveaxis(each[:, :, added], 2, 0).reshape(len(added), -1, size)
                for each in (crossed, solved)
            )
            # Two indicators of one variable are never 1 together, so their own block is diagonal.
            diagonal = own[:, :, added, None] * xp.eye(blocks.shape[1])
            square = diagonal.transpose(2, 0, 3, 1, 4).reshape(-1, size, size)
            square = square - xp.swapaxes(left, 1, 2) @ right
            slope = xp.moveaxis(slopes[:, added], 1, 0).reshape(-1, size)
            gains[variables] = to_host(explained(xp, square, slope, RIDGE)) / 2
        return gains

    def _inputs(self, columns: Positions) -> Array:
        design = self._design
        with_intercept = np.column_stack([np.full(len(columns), design.padding), columns])
        inputs = design.matrix[self._xp.asarray(with_intercept)]
        inputs[:, 0] = 1.0
        return inputs

    def _outcomes(self, children: Positions) -> Array:
        """The indicators of the children's states, times the rows' weights."""
        design = self._design
        columns = design.starts[children, None] + 1 + np.arange(design.widths[children[0]])
        return design.matrix[self._xp.asarray(columns)] * self._weights


def _curvature(chances: Array, weights: Array, a: int, b: int) -> Array:
    return chances[:, a] * (float(a == b) - chances[:, b]) * weights


def _information(
    xp: Any, inputs: Array, chances: Array, weights: Array, ridge: Array | float
) -> Array:
    """[fit, coefficient, coefficient]: minus the Hessian of the penalised log-likelihood."""
    (n_fits, width, _), n_logits = inputs.shape, chances.shape[1]
    blocks = xp.empty((n_fits, n_logits, width, n_logits, width))
    for a, b in combinations_with_replacement(range(n_logits), 2):
        weighted = inputs * _curvature(chances, weights, a, b)[:, None]
        blocks[:, a, :, b] = blocks[:, b, :, a] = weighted @ xp.swapaxes(inputs, 1, 2)
    size = n_logits * width
    diagonals = blocks.reshape(n_fits, -1)[:, :: size + 1]
    diagonals += _DAMPING * diagonals + ridge
    return blocks.reshape(n_fits, size, size)


def _probabilities(xp: Any, logits: Array) -> tuple[Array, Array]:
    """The probabilities of every state but the first, and the logarithm of their denominator."""
    if float(logits.max()) < _MAX_LOGIT:
        odds = xp.exp(logits, out=logits)
        totals = odds.sum(axis=1) + 1.0
        odds /= totals[:, None]
        return odds, xp.log(totals)
    top = xp.maximum(logits.max(axis=1), 0.0)
    odds = xp.exp(logits - top[:, None])
    totals = odds.sum(axis=1) + xp.exp(-top)
    return odds / totals[:, None], xp.log(totals) + top


def _dot(left: Array, right: Array) -> Array:
    return (left * right).sum(axis=(1, 2))
