"""Least squares, mostly by Cholesky elimination in batches, past collinear columns."""

from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Floats, Positions
from gpubn._blocks import Blocks

# Under very large weights a ridge is lost in rounding, so a diagonal also grows by this share.
DAMPING = 1e-13
_FEW_COLUMNS = 16
# A residual variance that is a smaller share of the whole has lost digits in the covariances.
_CLOSE_FIT = 1e-4


class Eliminated(NamedTuple):
    # [..., step, column]: rows of the Cholesky factor. A collinear column's row is zero.
    factor: Floats
    # [..., step]: the variance of each eliminated column given the earlier ones; 1 if collinear.
    pivots: Floats


def eliminate(rows: Floats, square: Floats, floors: Floats | float) -> Eliminated:
    """Regress every column on k of them, in turn.

    `rows[..., k, :]` are those k columns' covariances with all columns, and `square[..., k, k]`
    with each other. A column whose residual variance is at most its floor is passed over.
    """
    k = square.shape[-1]
    work = np.concatenate([square, rows], axis=-1)
    pivots = np.ones(square.shape[:-1])
    for step in range(k):
        row = work[..., step, :]
        if step:
            row -= (work[..., None, :step, step] @ work[..., :step, :])[..., 0, :]
        counts = row[..., step] > (floors if isinstance(floors, float) else floors[..., step])
        pivots[..., step] = np.where(counts, row[..., step], 1.0)
        row *= (counts / np.sqrt(pivots[..., step]))[..., None]
    return Eliminated(work[..., k:], pivots)


def eliminate_many(rows: Floats, square: Floats, floor: float) -> Eliminated:
    """`eliminate` for many columns, by LAPACK. A trace of a ridge stands in for passing over."""
    if square.shape[-1] > _FEW_COLUMNS:
        from scipy.linalg.blas import dtrsm

        damped = square.copy()
        diagonals = np.einsum("...ii->...i", damped)
        diagonals += DAMPING * (diagonals + 1)
        with suppress(np.linalg.LinAlgError):
            lower = np.linalg.cholesky(damped)
            factor = np.array(
                [dtrsm(1.0, x.T, y.T, side=1).T for x, y in zip(lower, rows, strict=True)]
            )
            return Eliminated(factor, np.einsum("...ii->...i", lower) ** 2)
    return eliminate(rows, square, floor)


def explained(square: Floats, covariances: Floats, floors: Floats | float) -> Floats:
    """cᵀ S⁻¹ c: how much variance the columns of `square` explain of one further variable."""
    factor = eliminate(covariances[..., None], square, floors).factor
    return np.asarray((factor[..., 0] ** 2).sum(axis=-1))


def least_squares(square: Floats, covariances: Floats, floor: float) -> tuple[Floats, Floats]:
    """The slopes S⁻¹ c, with 0 for each collinear column, and how many columns are not."""
    identity = np.broadcast_to(np.eye(square.shape[-1]), square.shape)
    inverse = eliminate(identity, square, floor).factor
    slopes = np.swapaxes(inverse, -1, -2) @ (inverse @ covariances[..., None])
    return slopes[..., 0], inverse.any(axis=-1).sum(axis=-1)


def submatrices(matrix: Floats, rows: Positions, columns: Positions) -> Floats:
    """For each list of rows and its list of columns, that part of the matrix."""
    return matrix[rows[..., :, None], columns[..., None, :]]


def weighted_least_squares(
    blocks: Blocks[tuple[Floats, Floats]], floor: float, *, unbiased: bool
) -> Floats:
    """The slopes, then the intercept and the residual variance, of the last line on the others.

    Each block has its lines[line, row] and its rows' weights.
    """
    total, means, scatter = blocks.summed(_scatter, add=_joined)
    slopes, rank = least_squares(scatter[:-1, :-1] / total, scatter[:-1, -1] / total, floor)
    factors = np.append(-slopes, 1.0)
    if (squares := factors @ scatter @ factors) < _CLOSE_FIT * abs(
        factors
    ) ** 2 @ scatter.diagonal():
        squares = blocks.summed(partial(_squared_residuals, means, factors))
    dof = max(total - int(rank) - 1, min(total, 1.0)) if unbiased else total
    return np.append(slopes, [factors @ means, squares / dof])


class _Scatter(NamedTuple):
    total: float
    means: Floats
    # The sums of products around those.
    products: Floats


def _scatter(block: tuple[Floats, Floats]) -> _Scatter:
    lines, weights = block
    means = lines @ weights / ((total := float(weights.sum())) or 1.0)
    centred = lines - means[:, None]
    return _Scatter(total, means, (centred * weights) @ centred.T)


def _joined(one: _Scatter, other: _Scatter) -> _Scatter:
    total, gaps = one.total + other.total, other.means - one.means
    shifts = gaps * (other.total / (total or 1.0))
    between = one.total * np.outer(gaps, shifts)
    return _Scatter(total, one.means + shifts, one.products + other.products + between)


def _squared_residuals(means: Floats, factors: Floats, block: tuple[Floats, Floats]) -> float:
    lines, weights = block
    return float((factors @ (lines - means[:, None])) ** 2 @ weights)
