"""The tests that rest on regressions: Fisher's z, and the likelihood ratio of additive families."""

import numpy as np
from scipy.special import log_ndtr

from gpubn._arrays import Floats, Positions
from gpubn._errors import GpubnError
from gpubn._families import ascending, unpadded
from gpubn._independence import Questions
from gpubn._regression.design import VARIANCE_FLOOR
from gpubn._scoring.independence.statistics import Statistics, chi_squared
from gpubn._scoring.packed import PackedTable
from gpubn._scoring.regressed.logistic import MAX_COEFFICIENTS
from gpubn._scoring.regressed.sizes import Sizes, max_columns


def fisher_z(table: PackedTable, questions: Questions, share: float) -> Statistics:
    """√(N − 3 − given) · artanh of the partial correlation, which is standard normal.

    The rows count as `share` of their weight. A column that the given ones fix is independent.
    """
    pairs = np.column_stack([questions.x, questions.y])
    left = table.samples.distinct[0].linear.residuals(pairs, questions.given)
    variances = np.maximum(left.diagonal(axis1=1, axis2=2), VARIANCE_FLOOR)
    varies = (variances > VARIANCE_FLOOR).all(axis=1)
    correlations = np.where(varies, left[:, 0, 1] / np.sqrt(variances.prod(axis=1)), 0.0)
    largest = np.sqrt(1 - VARIANCE_FLOOR)
    n_rows, n_used = np.full(len(pairs), table.total * share), questions.given.shape[1] + 3
    dof = np.maximum(n_rows - n_used, 0)
    z = np.sqrt(dof) * np.arctanh(np.clip(correlations, -largest, largest))
    log_p_values = np.log(2) + log_ndtr(-np.abs(z))
    return Statistics(z, dof, log_p_values, n_rows, np.full(len(pairs), n_used + 1.0))


def likelihood_ratio(table: PackedTable, questions: Questions, share: float) -> Statistics:
    """Twice what y adds to the log-likelihood of x's linear or logistic regression.

    A regression with more than half as many columns as rows tests nothing.
    """
    design, (x, y, given) = table.samples.design, questions
    larger = ascending(np.column_stack([given, y]))
    n_columns = Sizes.of(design, larger).n_columns[:, 0]
    has_rows = n_columns <= max_columns(np.array(table.total))
    is_logistic = ~design.is_continuous[x]
    is_too_large = has_rows & is_logistic & (n_columns * design.widths[x] > MAX_COEFFICIENTS)
    if is_too_large.any():
        raise GpubnError(
            f"A test of {table.dataset.names[x[is_too_large][0]]!r} needs a logistic regression "
            f"with more than {MAX_COEFFICIENTS:,} coefficients. Use fewer states or fewer given "
            "variables, or bin the continuous columns."
        )
    gains = np.zeros(len(x))
    for fit, chosen in ((_linear, has_rows & ~is_logistic), (_logistic, has_rows & is_logistic)):
        if chosen.any():
            before = fit(table, x[chosen], given[chosen])
            gains[chosen] = fit(table, x[chosen], larger[chosen]) - before
    dof = 1.0 * design.widths[x] * design.widths[y]
    found = chi_squared(2 * gains * share, dof, table.total * share)
    return found._replace(n_needed=np.maximum(found.n_needed, 2 * n_columns))


def _linear(table: PackedTable, children: Positions, parents: Positions) -> Floats:
    return -table.total / 2 * table.samples.distinct[0].linear.families(children, parents).residual


def _logistic(table: PackedTable, children: Positions, parents: Positions) -> Floats:
    families = list(zip(children.tolist(), unpadded(parents), strict=True))
    fits = table.samples.distinct[0].logistic.fits(families)
    return np.array([fit.log_likelihood for fit in fits])
