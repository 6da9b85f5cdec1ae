"""One regression on many columns, whose coefficients have normal priors that the rows tune.

The outcome is a number or a class. With more than two classes each has its own coefficients, so
that none is a reference towards which the others are shrunk.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Floats, Integers
from gpubn._regression.elimination import DAMPING
from gpubn._regression.families import MAX_COEFFICIENTS
from gpubn._regression.logistic import fit_logistic

# It keeps the intercept of a class finite that no row has.
INTERCEPT_RIDGE = 1e-3
# Newton's method ends at a gain of so many nats, and L-BFGS at this share of the loss.
_TOLERANCE, _SHARE, _MAX_STEPS = 1e-7, 1e-5, 300
# About p(1 − p) in a fitted row, which scales the steps of L-BFGS; and the least that it counts as.
_TYPICAL_CURVATURE, _LEAST_CURVATURE = 0.05, 1e-8
_LEAST_NOISE = 1e-12
# How many coefficients the prior of a term's variance is worth, and that of their common scale.
_TERM_DOF, _SCALE_DOF, _N_UPDATES = 8.0, 2.0, 4
# Variances are tuned if the classes times the cube of the matrix's rank are no more.
_MAX_WORK = 2e8


class Outcome(NamedTuple):
    # [1, row] for a standardised number or the second of two classes; otherwise [class, row].
    lines: Floats
    weights: Floats
    is_number: bool


class Fit(NamedTuple):
    # [line, column], with the intercept first.
    coefficients: Floats
    # [line, row]: the log-likelihood's first derivative by each predictor, and minus its second.
    slopes: Floats
    curvatures: Floats
    # A number's residual variance.
    noise: float = 1.0


def fit_shrunk(matrix: Floats, outcome: Outcome, variances: Floats, last: Fit | None = None) -> Fit:
    """The posterior mode. `matrix` is [column, row], with ones and then centred columns."""
    lines, weights, is_number = outcome
    if is_number:
        return _fit_number(matrix, outcome, variances, last.noise if last else 1.0)
    ridge, start = np.append(INTERCEPT_RIDGE, 1 / variances), np.zeros((len(lines), len(matrix)))
    if last:
        start[:, : last.coefficients.shape[1]] = last.coefficients
    if len(lines) == 1 and len(matrix) <= MAX_COEFFICIENTS:
        given = matrix[None], (lines * weights)[None], weights[None]
        found = fit_logistic(*given, ridge=ridge, tolerance=_TOLERANCE, start=start[None])[1][0]
    else:
        observed = (lines * weights) @ matrix.T

        def loss(trial: Floats) -> tuple[float, Floats]:
            chances, normalisers = softmax(trial @ matrix)
            chances *= weights
            value = normalisers @ weights - np.vdot(trial, observed)
            return float(value), chances @ matrix.T - observed

        found = descended(loss, start, ridge, np.einsum("ij,ij,j->i", matrix, matrix, weights))
    chances = softmax(found @ matrix)[0]
    curvatures = np.maximum(chances * (1 - chances), _LEAST_CURVATURE)
    return Fit(found, (lines - chances) * weights, curvatures * weights)


def _fit_number(matrix: Floats, outcome: Outcome, variances: Floats, noise: float) -> Fit:
    """The noise that comes back is what the evidence favours, given the one that went in."""
    lines, weights, _ = outcome
    slopes, dofs = _posterior(_compressed(matrix[1:], lines[0], weights / noise), variances)
    residuals, spare = lines - slopes @ matrix[1:], weights.sum() - 1 - dofs.sum()
    noise = max(float(residuals[0] ** 2 @ weights) / spare, _LEAST_NOISE) if spare > 0 else noise
    precisions = weights[None] / noise
    return Fit(np.append(0, slopes)[None], residuals * precisions, precisions, noise)


def descended(
    loss: Callable[[Floats], tuple[float, Floats]], start: Floats, ridge: Floats, squares: Floats
) -> Floats:
    """The least of a logistic loss and its ridge by L-BFGS, given its value and its gradient.

    It serves where Newton's steps, which cost the square of all coefficients for each row, cannot.
    `squares` is the sum of squares of each coefficient's column.
    """
    from scipy.optimize import minimize

    steps = (_TYPICAL_CURVATURE * squares + ridge) ** -0.5

    def penalised(scaled: Floats) -> tuple[float, Floats]:
        value, slope = loss(trial := scaled.reshape(start.shape) * steps)
        return value + np.vdot(trial, ridge * trial) / 2, ((slope + ridge * trial) * steps).ravel()

    first, options = (start / steps).ravel(), {"maxiter": _MAX_STEPS, "ftol": _SHARE, "maxcor": 5}
    found = minimize(penalised, first, jac=True, method="L-BFGS-B", options=options)  # type: ignore[call-overload]
    return np.asarray(found.x.reshape(start.shape) * steps)


def softmax(logits: Floats) -> tuple[Floats, Floats]:
    """[state, row], and the logarithms of the denominators. A single line stands against 0."""
    tops = logits.max(axis=0, initial=0 if len(logits) == 1 else -np.inf)
    odds = logits - tops
    totals = np.exp(odds, out=odds).sum(axis=0) + (np.exp(-tops) if len(logits) == 1 else 0)
    odds /= totals
    return odds, tops + np.log(totals)


def tuned(matrix: Floats, fit: Fit, terms: Integers, priors: Floats, variances: Floats) -> Floats:
    """Each column's variance after MacKay's (1992) updates, on the likelihood's quadratic at `fit`.

    The columns of one of the `terms` share a variance. It lies near that term's prior times a
    scale that all terms share, unless the rows clearly say otherwise, as under a Student's t.
    """
    if not len(terms) or len(fit.slopes) * min(matrix.shape) ** 2 * len(matrix) > _MAX_WORK:
        return variances
    working = fit.coefficients @ matrix + fit.slopes / fit.curvatures
    each = [_compressed(matrix[1:], *own) for own in zip(working, fit.curvatures, strict=True)]
    scale = float(np.exp(np.log(variances / priors).mean()))
    for _ in range(_N_UPDATES):
        slopes, dofs = np.array([_posterior(own, variances) for own in each]).swapaxes(0, 1)
        sizes, dofs = (slopes**2).sum(axis=0), dofs.sum(axis=0)
        scale = (_SCALE_DOF + scale * (sizes / variances).sum()) / (_SCALE_DOF + dofs.sum())
        sizes, dofs = (np.bincount(terms, x)[terms] for x in (sizes / priors, dofs))
        variances = priors * (_TERM_DOF * scale + sizes) / (_TERM_DOF + dofs)
    return variances


def _compressed(columns: Floats, line: Floats, weights: Floats) -> Floats:
    """Both together, centred and in as few unweighted rows as keep their sums of products."""
    both = np.vstack([columns, line])
    both -= (both @ weights / weights.sum())[:, None]
    both *= np.sqrt(weights)
    if len(both) >= len(weights):
        return both
    sizes, directions = np.linalg.eigh(both @ both.T)
    return np.asarray(directions * np.sqrt(sizes.clip(0)))


def _posterior(both: Floats, variances: Floats) -> tuple[Floats, Floats]:
    """The last line's coefficients on the others, and the share of each that the rows determine."""
    scaled = both[:-1] * (sds := np.sqrt(variances))[:, None]
    square = scaled.T @ scaled
    gains = np.linalg.solve(square + (1 + DAMPING * square.trace()) * np.eye(len(square)), scaled.T)
    return both[-1] @ gains * sds, (gains.T * scaled).sum(axis=1)


def log_evidence(columns: Floats, known: Floats, fit: Fit, variances: Floats) -> Floats:
    """The log Bayes factor for adding `columns` beside the `known` ones, under each variance.

    Like Rao's score test it needs no further fit.
    """
    logs = np.zeros(len(variances))
    for slopes, curvatures in zip(fit.slopes, fit.curvatures, strict=True):
        weighted = known * curvatures
        new = columns - np.linalg.lstsq(weighted @ known.T, weighted @ columns.T)[0].T @ known
        sizes, directions = np.linalg.eigh((new * curvatures) @ new.T)
        widening = 1 + np.outer(variances, sizes.clip(0))
        gains = np.outer(variances, (new @ slopes @ directions) ** 2) / widening
        logs += (gains - np.log(widening)).sum(axis=1) / 2
    return logs
