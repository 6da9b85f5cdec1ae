"""A quick score for graphs of regressions, which takes each state's indicator for a number.

This is the degenerate Gaussian score of Andrews, Ramsey and Cooper (2019), with AIC's penalty,
since prediction gains from weak edges too. It needs one covariance matrix and no logistic fit.
"""

import math
from functools import cache
from itertools import accumulate, pairwise

import numpy as np

from gpubn._memory import require_memory
from gpubn._names import Name
from gpubn._table.dataset import Dataset
from gpubn.scores import Custom

# Beyond so many variables the penalty grows, which keeps the number of chance parents level.
_MANY_VARIABLES = 20
# Each indicator gets the variance of so many more rows, or two rare states would seem to be one.
_NOISE_ROWS = 2.0
_NOISE_OF_A_NUMBER = 1e-9
# A larger logistic regression takes too long to fit at every step.
_MAX_COEFFICIENTS = 300


def indicator_score(dataset: Dataset) -> Custom:
    """`dataset` has no missing values."""
    size = dataset.n_rows if dataset.weights is None else float(dataset.weights.sum())
    widths = [x.arity - 1 if x.arity else 1 for x in dataset.variables]
    spans = pairwise(accumulate(widths, initial=0))
    columns = {name: range(*span) for name, span in zip(dataset.names, spans, strict=True)}
    n_bytes = 24 * sum(widths) * (dataset.n_rows + sum(widths))
    require_memory(n_bytes, "Learning from so many labels", "Leave some columns out with drop=.")
    lines = np.vstack(
        [
            line == np.arange(1, arity)[:, None] if arity else line / (line.std() or 1)
            for line, arity in zip(dataset.values(), dataset.arities, strict=True)
        ]
    )
    noise = np.where(dataset.arities > 0, _NOISE_ROWS / size, _NOISE_OF_A_NUMBER).repeat(widths)
    covariance = np.cov(lines, aweights=dataset.weights, bias=True) + np.diag(noise)
    cost = 1 + max(math.log(len(widths) / _MANY_VARIABLES), 0)

    @cache
    def log_volume(names: frozenset[Name]) -> float:
        own = sorted(at for name in names for at in columns[name])
        return float(np.linalg.slogdet(covariance.take(own, 0).take(own, 1))[1])

    def score(child: Name, parents: tuple[Name, ...]) -> float:
        n_columns = sum(len(columns[name]) for name in parents)
        n_slopes = n_columns * len(columns[child])
        if parents and (3 * n_columns > size - 3 or n_slopes > _MAX_COEFFICIENTS):
            return -math.inf
        spread = log_volume(frozenset((child, *parents))) - log_volume(frozenset(parents))
        # The last factor corrects AIC for few rows (Hurvich and Tsai 1989).
        return -size / 2 * spread - cost * n_slopes * size / max(size - n_columns - 2, 1)

    return Custom(score)
