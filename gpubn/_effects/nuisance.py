"""The nuisance models: regressions of the treatment and of the outcome on what is adjusted for."""

from collections.abc import Sequence

import numpy as np

from gpubn._arrays import Floats
from gpubn._effects.study import Column
from gpubn._regression.design import ROWS_PER_COLUMN, Design
from gpubn._regression.elimination import ridge_regression
from gpubn._regression.logistic import fit_logistic, predict_logistic

# Weak ridges keep collinear terms and separated groups finite. The intercept is nearly free.
_LINEAR_RIDGE, _LOGISTIC_RIDGE, _INTERCEPT_RIDGE = 1e-7, 1e-2, 1e-9
# In nats for each row.
_TOLERANCE = 5e-8


def adjustment_terms(columns: Sequence[Column], weights: Floats, n_rows: float) -> Floats:
    """[term, row], for models that will be fitted to groups of `n_rows` rows or more.

    A missing value is a category, and so is a word among numbers. Such a row has the mean number.
    """
    codes, numbers, groups = [], [], []
    for column in columns:
        categories, first = column.codes.astype(np.intp), len(codes)
        # Whole numbers that were not binned may be mere codes, so each is a category if rows allow.
        has_room = (
            not column.variable.is_measurement and len(column.states) * ROWS_PER_COLUMN <= n_rows
        )
        if column.numbers is not None and column.is_measurement and not has_room:
            known = np.isfinite(column.numbers)
            mean = np.average(column.numbers[known], weights=weights[known]) if known.any() else 0
            numbers.append(np.where(known, column.numbers, mean))
            codes.append(np.full(len(weights), -1))
            categories = np.where(known, 0, categories + 1)
        # The commonest category comes first, as the reference, and those without rows go.
        sizes = np.bincount(categories, weights)
        ranks = np.cumsum((sizes > 0) & (np.arange(len(sizes)) != sizes.argmax()))
        codes.append(np.where(categories == sizes.argmax(), 0, ranks[categories]))
        groups.append(range(first, len(codes)))
    table = np.reshape(codes, (-1, len(weights)))
    arities, lines = table.max(axis=1).astype(np.int32) + 1, np.reshape(numbers, (-1, len(weights)))
    design = Design(table.clip(0).astype(np.uint8), arities, lines, weights=weights)
    return design.polynomial(groups, weights, n_rows)


class Regression:
    """The mean of each column of a target, fitted again for each resample.

    A target of several columns indicates states, so its predictions add up to 1.
    """

    def __init__(self, terms: Floats, *, logistic: bool) -> None:
        self._terms, self._logistic = terms, logistic
        self._ridge = np.full(len(terms), _LOGISTIC_RIDGE if logistic else _LINEAR_RIDGE)
        self._ridge[0] = _INTERCEPT_RIDGE
        # The first fit's coefficients, from which later ones start.
        self._start: Floats | None = None

    def predict(self, target: Floats, weights: Floats, terms: Floats | None = None) -> Floats:
        """Fit to the weighted rows of `target[row, column]`, and predict all, or other `terms`."""
        is_pair, used = target.shape[1] == 2, np.flatnonzero(weights)
        lines = (target[:, 1:] if is_pair else target).take(used, axis=0).T
        inputs, weights = self._terms.take(used, axis=1), weights[used]
        terms = self._terms if terms is None else terms
        if self._logistic:
            means = predict_logistic(self._each_state(inputs, lines, weights), terms)[:, 0].T
        else:
            means = (ridge_regression(inputs, lines, weights, self._ridge) @ terms).T
        if is_pair:
            return np.hstack([1 - means, means])
        if self._logistic and len(lines) > 2:
            means /= np.maximum(means.sum(axis=1, keepdims=True), np.finfo(np.float64).tiny)
        return np.asarray(means)

    def _each_state(self, inputs: Floats, indicators: Floats, weights: Floats) -> Floats:
        """One binary fit for each state against the rest, whose cost grows only with the states."""
        fits = [
            fit_logistic(
                np,
                inputs[None],
                (own * weights)[None, None],
                weights,
                ridge=self._ridge,
                tolerance=_TOLERANCE * weights.sum(),
                start=None if self._start is None else self._start[[at]],
            ).coefficients
            for at, own in enumerate(indicators)
        ]
        found = np.concatenate(fits)
        self._start = found if self._start is None else self._start
        return found
