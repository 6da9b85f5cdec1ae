"""The nuisance models: regressions of the treatment and of the outcome on what is adjusted for."""

from collections.abc import Sequence

import numpy as np

from gpubn._arrays import Floats, Integers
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
    codes, numbers, groups = list[Integers](), [], []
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
    """The mean of each line of a target, fitted again for each resample.

    A target of several lines indicates states, so its predictions add up to 1.
    """

    def __init__(self, terms: Floats, *, logistic: bool) -> None:
        self._terms, self._logistic = terms, logistic
        self._ridge = np.full(len(terms), _LOGISTIC_RIDGE if logistic else _LINEAR_RIDGE)
        self._ridge[0] = _INTERCEPT_RIDGE
        # For each line, the first fit's coefficients, from which later ones start.
        self._starts: dict[int, Floats] = {}

    def predict(self, target: Floats, weights: Floats, terms: Floats | None = None) -> Floats:
        """[resample, line, row]: fit under each of `weights[resample, row]`, and predict all rows.

        `target[line, row]`, and any other `terms` to predict for, may have a first axis too.
        """
        is_pair, used = target.shape[-2] == 2, _rows_with_weight(weights)
        inputs, weights = _at_rows(self._terms, used), _at_rows(weights[:, None], used)[:, 0]
        lines = _at_rows(target[..., 1:, :] if is_pair else target, used)
        terms = self._terms if terms is None else terms
        if self._logistic:
            # Each state against the rest, so that the cost grows only in step with the states.
            by_line = enumerate((lines * weights[:, None]).swapaxes(0, 1))
            fits = (self._binary_fits(at, inputs, own, weights) for at, own in by_line)
            means = np.concatenate([predict_logistic(own, terms) for own in fits], axis=1)
        else:
            means = ridge_regression(inputs, lines, weights, self._ridge) @ terms
        if is_pair:
            return np.concatenate([1 - means, means], axis=1)
        if self._logistic and means.shape[1] > 2:
            means /= np.maximum(means.sum(axis=1, keepdims=True), np.finfo(np.float64).tiny)
        return np.asarray(means)

    def _binary_fits(self, line: int, inputs: Floats, outcomes: Floats, weights: Floats) -> Floats:
        n_fits, start = len(weights), self._starts.get(line)
        found = fit_logistic(
            np,
            inputs,
            outcomes[:, None],
            weights,
            ridge=self._ridge,
            tolerance=_TOLERANCE * max(weights.sum() / n_fits, 1),
            start=None if start is None else start.repeat(n_fits, axis=0),
        ).coefficients
        self._starts.setdefault(line, found[:1])
        return found


def _rows_with_weight(weights: Floats) -> Integers:
    """[resample, place]: each one's rows, and then others until all have equally many."""
    is_left_out = weights == 0
    n_used = max(weights.shape[1] - is_left_out.sum(axis=1).min(), 1)
    return np.ascontiguousarray(is_left_out.argsort(axis=1, kind="stable")[:, :n_used])


def _at_rows(lines: Floats, rows: Integers) -> Floats:
    """[resample, line, place], from `lines[line, row]` or `lines[resample, line, row]`."""
    if lines.ndim == 2:
        return lines.take(rows, axis=1).swapaxes(0, 1)
    return np.array([own.take(places, axis=1) for own, places in zip(lines, rows, strict=True)])
