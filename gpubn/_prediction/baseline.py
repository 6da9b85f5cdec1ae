"""The plain logistic or linear regression beside which a network is judged."""

from collections.abc import Sequence

import numpy as np

from gpubn._arrays import Floats
from gpubn._prediction.folds import pooled
from gpubn._prediction.regression import outcome_of, thinned, with_ones
from gpubn._regression.design import centres_and_sds
from gpubn._regression.shrinkage import fit_shrunk, softmax
from gpubn._table import MAX_MAGNITUDE, MISSING_CODE, Dataset


def baseline(train: Dataset, test: Dataset, target: int) -> Floats:
    """[test row, state], or one column of means, by a regression on the columns as they stand.

    Numbers enter as straight lines, and a missing value counts as the training rows' mean.
    """
    train = thinned(pooled(train, None))
    both, n, weights = (train, test), train.n_rows, train.row_weights
    parts = [
        _plain_columns(both, at, weights) for at in range(len(train.variables)) if at != target
    ]
    matrix, child = with_ones(parts, n + test.n_rows), train.variables[target]
    if not child.is_measurement:
        outcome = outcome_of(child.without_missing_state(), train.codes[target], weights)
        found = fit_shrunk(matrix[:, :n], outcome, np.ones(len(matrix) - 1)).coefficients
        chances = softmax(found @ matrix[:, n:])[0]
        return (
            chances.T if len(chances) > 1 else np.c_[1 - chances[0], chances[0]][:, : child.arity]
        )
    roots = np.sqrt(weights)
    slopes = np.linalg.lstsq((matrix[:, :n] * roots).T, train.numbers_of(target) * roots)[0]
    return np.asarray(slopes @ matrix[:, n:])[:, None]


def _plain_columns(both: Sequence[Dataset], at: int, weights: Floats) -> Floats:
    """A standardised number, or an indicator for each state. `weights` are of the first rows."""
    train, variable = both[0], both[0].variables[at]
    codes = np.concatenate([rows.codes[at] for rows in both])
    is_number = train.is_numeric(at) and (variable.is_measurement or variable.arity > 2)
    if is_number := is_number and not train.is_declared(at):
        lines = np.concatenate([rows.numbers_of(at) for rows in both])[None]
        is_seen = np.abs(lines[0]) < MAX_MAGNITUDE
    else:
        lines, is_seen = (codes == np.arange(variable.arity)[:, None]) * 1.0, codes != MISSING_CODE
    if not len(seen := np.flatnonzero(is_seen[: len(weights)])):
        return lines[:0]
    centres, sds = centres_and_sds(lines[:, seen], weights[seen])
    return np.where(is_seen, (lines - centres[:, None]) / (sds if is_number else 1), 0)
