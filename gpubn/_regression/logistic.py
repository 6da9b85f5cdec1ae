"""Multinomial logistic regression with a ridge.

`fit_logistic` is Newton's method on a batch. It serves scores, tests, networks and effects. Its
coefficients have a row for each state of the outcome but the first, and the intercept comes first.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gpubn._arrays import Flags, Floats, Integers, Positions
from gpubn._progress import report_progress
from gpubn._regression.batches import batches
from gpubn._regression.design import Design
from gpubn._regression.elimination import DAMPING, explained
from gpubn._regression.rows import Rows

# Each standardised coefficient β costs RIDGE · β²/2. That keeps it finite under separation and
# collinearity, and otherwise moves it by about RIDGE / N of itself.
RIDGE = 1e-5
_MAX_STEPS, _FEW_LOGITS = 200, 3
# exp() of a log-odds stays finite below this.
_MAX_LOGIT = 600.0
# A long table's sample is fitted to within so many nats. On all rows a step's expected gain is far
# more nearly right than on few, so the tolerance is so many times as wide.
_ROUGHLY, _WIDER = 1.0, 30
# One pass brings back about so many sums.
_CELLS_A_PASS = 1 << 22


class LogisticFits(NamedTuple):
    # Without the ridge's penalty.
    log_likelihoods: Floats
    # [fit, state, column]
    coefficients: Floats


class Batch(NamedTuple):
    """Regressions on a design, of children with equally many states."""

    children: Positions
    # [fit, column], without the intercept.
    columns: Positions
    coefficients: Floats | None


class Derivatives(NamedTuple):
    """Of each fit's log-likelihood, without the ridge. They add up across rows."""

    values: Floats
    slopes: Floats
    information: Floats


class _Newton:
    """The steps of a batch of fits. `trial` has the coefficients of those that are `active`."""

    def __init__(self, start: Floats, ridge: Floats | float, tolerance: float) -> None:
        self.fits = LogisticFits(np.empty(len(start)), np.empty(start.shape))
        self.active: Integers = np.arange(len(start))
        self.trial = start
        self._ridges, self._tolerance = np.zeros(start.shape[1:]) + ridge, tolerance
        self._best, self._best_values = start, np.full(len(start), -np.inf)
        self._steps_left = _MAX_STEPS

    def step(self, found: Derivatives) -> Flags:
        """From the derivatives at `trial`. It says which of the fits go on."""
        trial, best, ridges = self.trial, self._best, self._ridges
        pull, information = ridges * trial, found.information
        values, slope = found.values - _dot(trial, pull) / 2, found.slopes - pull
        information.reshape(len(trial), -1)[:, :: ridges.size + 1] += ridges.ravel()
        step = np.linalg.solve(information, slope.reshape(len(slope), -1, 1)).reshape(slope.shape)
        gains = _dot(slope, step) / 2
        improved = values >= self._best_values * (1 + 1e-12)
        if not improved.all():
            # A step that overshot is tried again at half its length.
            is_kept = improved[:, None, None]
            step = np.where(is_kept, step, (trial - best) / 2)
            trial = np.where(is_kept, trial, best)
            values = np.where(improved, values, self._best_values)
            gains = np.where(improved, gains, np.inf)
        best, trial = trial, trial + step
        if not self._steps_left:
            trial, gains = best, np.zeros(len(gains))
        self._steps_left -= 1
        if not (going := ~(gains < self._tolerance)).all():
            likelihoods = values + gains + _dot(trial, ridges * trial) / 2
            self.fits.log_likelihoods[self.active] = np.minimum(likelihoods, 0.0)
            self.fits.coefficients[self.active] = trial
            self.active = self.active[going]
            best, values, trial = best[going], values[going], trial[going]
        self._best, self._best_values, self.trial = best, values, trial
        report_progress()
        return going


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
    if start is None:
        counts, least = observed[:, :, 0], np.ravel(ridge)[0]
        of_first = weights.sum(axis=1, keepdims=True) - counts.sum(axis=1, keepdims=True)
        start = np.zeros(observed.shape)
        start[:, :, 0] = np.log((counts + least) / (np.maximum(of_first, 0.0) + least))
    newton = _Newton(start, ridge, tolerance)
    while (going := newton.step(_derivatives(inputs, observed, weights, newton.trial))).any():
        if not going.all():
            inputs, observed = inputs[going], observed[going]
            weights = weights[going] if len(weights) > 1 else weights
    return newton.fits


def _derivatives(inputs: Floats, observed: Floats, weights: Floats, trial: Floats) -> Derivatives:
    chances, normalisers = _probabilities(trial @ inputs)
    expected = chances * weights[:, None]
    losses = (weights[:, None] @ normalisers[:, :, None])[:, 0, 0]
    return Derivatives(
        _dot(trial, observed) - losses,
        observed - expected @ inputs.swapaxes(1, 2),
        logistic_information(inputs, chances, expected),
    )


class LogisticRegressions:
    """Regressions of a design's discrete variables on its columns, under one weighting."""

    def __init__(self, rows: Rows, ridge: float = RIDGE) -> None:
        self._rows, self._design, self._ridge = rows, rows.design, ridge

    def fit(
        self, asked: Iterable[Batch], tolerance: float, are_near: bool
    ) -> Iterable[LogisticFits]:
        """Unless the coefficients `are_near` the end, a long table's sample is fitted first."""
        if self._rows.few is self._rows:
            return (self._on_few(batch, tolerance) for batch in asked)
        return self._in_passes(list(asked), tolerance, are_near)

    def _in_passes(
        self, asked: list[Batch], tolerance: float, are_near: bool
    ) -> list[LogisticFits]:
        starts = [
            x.coefficients
            if are_near and x.coefficients is not None
            else self._on_few(x, _ROUGHLY).coefficients
            for x in asked
        ]
        fits = [LogisticFits(np.zeros(len(start)), start) for start in starts]
        # Each is a place in `asked`, some of its fits, and their steps.
        going = [
            (at, part, _Newton(start[part], self._ridge, _WIDER * tolerance))
            for at, start in enumerate(starts)
            for part in batches(len(start) if start.size else 0, start[0].size ** 2)
        ]
        while going:
            sizes = np.cumsum([x.trial.size * x.trial[0].size for _, _, x in going])
            now = going[: np.searchsorted(sizes, _CELLS_A_PASS) + 1]
            trials = [
                Batch(
                    asked[at].children[part][x.active], asked[at].columns[part][x.active], x.trial
                )
                for at, part, x in now
            ]
            answers = self._rows.summed(partial(newton_sums, trials))
            for (at, part, newton), found in zip(now, answers, strict=True):
                if not newton.step(found).any():
                    fits[at].log_likelihoods[part], fits[at].coefficients[part] = newton.fits
            going = [each for each in going if len(each[2].active)]
        return fits

    def _on_few(self, batch: Batch, tolerance: float) -> LogisticFits:
        (children, columns, start), rows = batch, self._rows.few
        n_logits, width = int(self._design.widths[children[0]]), columns.shape[1] + 1
        fits = LogisticFits(np.zeros(len(children)), np.zeros((len(children), n_logits, width)))
        for part in _parts(rows.design, batch) if n_logits else ():
            fits.log_likelihoods[part], fits.coefficients[part] = fit_logistic(
                _inputs(rows.design, columns[part]),
                _outcomes(rows, children[part]),
                rows.row_weights[None],
                ridge=self._ridge,
                tolerance=tolerance,
                start=None if start is None else start[part],
            )
        return fits

    def expected_gains(self, fitted: Sequence[Batch]) -> Floats:
        """[family, y]: about what y would add to the log-likelihood. Each batch is one family.

        This is half of Rao's score statistic, which needs no further fit.
        """
        gains = np.zeros((len(fitted), self._design.n))
        n_logits = np.array([self._design.widths[x.children[0]] for x in fitted], np.int64)
        sizes = n_logits**2 * [x.columns.size + 3 for x in fitted] * self._design.n_columns
        passes = np.where(n_logits > 0, np.cumsum(sizes) // _CELLS_A_PASS, -1)
        for number in np.unique(passes[passes >= 0]):
            places = np.flatnonzero(passes == number).tolist()
            found = self._rows.summed(partial(_score_sums, [fitted[at] for at in places]))
            gains[places] = [self._score_test(*sums) for sums in found]
        return gains

    def _score_test(
        self, slopes: Floats, by_pair: Floats, squares: Floats, information: Floats
    ) -> Floats:
        design, n_logits, width = self._design, len(slopes), by_pair.shape[1]
        crossed: Floats = np.empty((n_logits, width, n_logits, design.n_columns))
        own = np.empty((n_logits, n_logits, design.n_columns))
        for at, (a, b) in enumerate(combinations_with_replacement(range(n_logits), 2)):
            crossed[a, :, b] = crossed[b, :, a] = by_pair[at]
            own[a, b] = by_pair[at, 0]
            own[a, b, : design.n_continuous] = squares[at]
            own[b, a] = own[a, b]
        crossed = crossed.reshape(n_logits * width, n_logits, -1)
        information = information + self._ridge * np.eye(len(information))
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


def newton_sums(trials: Sequence[Batch], rows: Rows) -> list[Derivatives]:
    """The derivatives of each batch at its coefficients, over these rows."""

    def of_part(batch: Batch, part: slice) -> Derivatives:
        assert batch.coefficients is not None
        inputs = _inputs(rows.design, batch.columns[part])
        observed = _outcomes(rows, batch.children[part]) @ inputs.swapaxes(1, 2)
        return _derivatives(inputs, observed, rows.row_weights[None], batch.coefficients[part])

    found = ([of_part(batch, part) for part in _parts(rows.design, batch)] for batch in trials)
    return [Derivatives._make(map(np.concatenate, zip(*own, strict=True))) for own in found]


def _score_sums(fitted: Sequence[Batch], rows: Rows) -> list[tuple[Floats, Floats, Floats, Floats]]:
    """For each family, what `_score_test` takes."""
    design, found = rows.design, []
    for children, columns, coefficients in fitted:
        assert coefficients is not None
        inputs, (_, n_logits, width) = _inputs(design, columns), coefficients.shape
        chances, _ = _probabilities(coefficients @ inputs)
        expected = chances * rows.row_weights
        residuals = (_outcomes(rows, children) - expected)[0]
        pairs = list(combinations_with_replacement(range(n_logits), 2))
        curvatures = np.stack([_curvature(chances, expected, a, b)[0] for a, b in pairs])
        weighted = (curvatures[:, None] * inputs).reshape(len(pairs) * width, design.n_rows)
        # One product, since reading the whole design is most of the work.
        sums = (design.matrix @ np.concatenate([residuals, weighted]).T).T
        slopes, by_pair = sums[:n_logits], sums[n_logits:].reshape(len(pairs), width, -1)
        information = logistic_information(inputs, chances, expected)[0]
        found.append((slopes, by_pair, curvatures @ design.squares.T, information))
    return found


def _parts(design: Design, batch: Batch) -> Iterator[slice]:
    n_logits, width = int(design.widths[batch.children[0]]), batch.columns.shape[1] + 1
    cells = design.n_rows * (width + n_logits) * 3 + (n_logits * width) ** 2
    return batches(len(batch.children), cells)


def _inputs(design: Design, columns: Positions) -> Floats:
    inputs = design.take(np.column_stack([np.full(len(columns), design.padding), columns]))
    inputs[:, 0] = 1.0
    return inputs


def _outcomes(rows: Rows, children: Positions) -> Floats:
    """The indicators of the children's states, times the rows' weights."""
    design = rows.design
    indicators = design.take(
        design.starts[children, None] + 1 + np.arange(design.widths[children[0]])
    )
    return indicators if rows.weights is None else indicators * rows.weights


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
    if float(logits.max(initial=0.0)) < _MAX_LOGIT:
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
