"""Multinomial logistic regressions: Newton's method on a batch, and score tests for more parents.

Coefficients have a row for each state of the child but the first, and the intercept comes first.
"""

from itertools import combinations_with_replacement
from typing import NamedTuple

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


class LogisticFits(NamedTuple):
    log_likelihoods: Floats
    # [family, state, column]
    coefficients: Floats


class LogisticRegressions:
    def __init__(self, design: Design, weights: Floats | None, ridge: float = RIDGE) -> None:
        self._design, self._xp, self._ridge = design, design.xp, ridge
        self._weights = self._xp.asarray(np.ones(design.n_rows) if weights is None else weights)

    def fit(
        self, children: Positions, columns: Positions, start: Floats | None, tolerance: float
    ) -> LogisticFits:
        """The children have equally many states, and `columns` has no padding.

        Newton's method ends with the step that is expected to gain under `tolerance` nats.
        """
        xp, design = self._xp, self._design
        n_logits, width = int(design.widths[children[0]]), columns.shape[1] + 1
        fits = LogisticFits(np.zeros(len(children)), np.zeros((len(children), n_logits, width)))
        if not n_logits:
            return fits
        cells = design.n_rows * (width + n_logits) * 3 + (n_logits * width) ** 2
        for part in batches(xp, len(children), cells):
            inputs, outcomes = self._inputs(columns[part]), self._outcomes(children[part])
            first = self._margins(outcomes, width) if start is None else xp.asarray(start[part])
            values, coefficients = self._newton(inputs, outcomes, first, tolerance)
            fits.log_likelihoods[part] = to_host(values)
            fits.coefficients[part] = to_host(coefficients)
        return fits

    def expected_gains(self, child: int, columns: Positions, coefficients: Floats) -> Floats:
        """For each variable, about what it would add to a fitted family's log-likelihood.

        This is half of Rao's score statistic, which needs no further fit.
        """
        xp, design = self._xp, self._design
        if not coefficients.size:
            return np.zeros(design.n)
        inputs = self._inputs(columns[None])
        chances, _ = _chances(xp, xp.asarray(coefficients[None]) @ inputs)
        outcomes = self._outcomes(np.array([child], dtype=np.int32))
        residuals = (outcomes - chances * self._weights)[0]
        n_logits, width = coefficients.shape
        pairs = list(combinations_with_replacement(range(n_logits), 2))
        curvatures = xp.stack([self._curvature(chances, a, b)[0] for a, b in pairs])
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
        information = self._information(inputs, chances)[0]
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

    def _margins(self, outcomes: Array, width: int) -> Array:
        """Coefficients that ignore the parents."""
        xp, counts = self._xp, outcomes.sum(axis=2)
        of_first = xp.maximum(self._weights.sum() - counts.sum(axis=1, keepdims=True), 0.0)
        coefficients = xp.zeros((*counts.shape, width))
        coefficients[:, :, 0] = xp.log((counts + self._ridge) / (of_first + self._ridge))
        return coefficients

    def _newton(
        self, inputs: Array, outcomes: Array, start: Array, tolerance: float
    ) -> tuple[Array, Array]:
        xp, n_families = self._xp, len(start)
        observed = outcomes @ xp.swapaxes(inputs, 1, 2)
        values, fitted = xp.empty(n_families), xp.empty(start.shape)
        active, step = xp.arange(n_families), xp.zeros(start.shape)
        best, best_value = start, xp.full(n_families, -np.inf)
        for steps_left in range(_MAX_STEPS, -1, -1):
            trial = best + step
            chances, normalisers = _chances(xp, trial @ inputs)
            value = _dot(trial, observed - self._ridge / 2 * trial) - normalisers @ self._weights
            expected = (chances * self._weights) @ xp.swapaxes(inputs, 1, 2)
            slope = observed - expected - self._ridge * trial
            information = self._information(inputs, chances)
            onward = xp.linalg.solve(information, slope.reshape(len(slope), -1, 1))
            onward = onward.reshape(slope.shape)
            # A step that overshot is tried again at half its length.
            improved = value >= best_value - 1e-12 * xp.abs(value)
            best = xp.where(improved[:, None, None], trial, best)
            best_value = xp.where(improved, value, best_value)
            step = xp.where(improved[:, None, None], onward, step / 2)
            gain = xp.where(improved, _dot(slope, onward) / 2, np.inf)
            is_done = gain < tolerance
            last = xp.where(is_done[:, None, None], best + step, best)
            values[active] = (
                best_value + xp.where(is_done, gain, 0) + self._ridge / 2 * _dot(last, last)
            )
            fitted[active] = last
            n_done = int(is_done.sum())
            if n_done == len(active) or not steps_left:
                break
            if n_done:
                state = active, inputs, observed, best, best_value, step
                active, inputs, observed, best, best_value, step = (x[~is_done] for x in state)
            report_progress()
        return xp.minimum(values, 0.0), fitted

    def _curvature(self, chances: Array, a: int, b: int) -> Array:
        return chances[:, a] * (float(a == b) - chances[:, b]) * self._weights

    def _information(self, inputs: Array, chances: Array) -> Array:
        xp, (n_families, width, _), n_logits = self._xp, inputs.shape, chances.shape[1]
        blocks = xp.empty((n_families, n_logits, width, n_logits, width))
        for a, b in combinations_with_replacement(range(n_logits), 2):
            weighted = inputs * self._curvature(chances, a, b)[:, None]
            blocks[:, a, :, b] = blocks[:, b, :, a] = weighted @ xp.swapaxes(inputs, 1, 2)
        size = n_logits * width
        return blocks.reshape(n_families, size, size) + self._ridge * xp.eye(size)


def _chances(xp: Array, logits: Array) -> tuple[Array, Array]:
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
