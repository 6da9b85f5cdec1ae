"""The statistics of tests that rest on regressions: partial correlations and likelihood ratios."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Floats, Integers, Positions
from gpubn._errors import GpubnError
from gpubn._families import ascending, equal_sets, unpadded
from gpubn._independence import Questions
from gpubn._names import Name
from gpubn._progress import report_progress
from gpubn._regression.design import VARIANCE_FLOOR
from gpubn._regression.elimination import eliminate
from gpubn._regression.families import MAX_COEFFICIENTS, Sizes, max_columns
from gpubn._regression.samples import Sample
from gpubn._scoring.independence.moments import MaskedMoments
from gpubn._scoring.packed import PackedTable, design_of


class _Group(NamedTuple):
    """Tests that rest on the same rows, with their variables numbered as in the sample."""

    sample: Sample
    names: tuple[Name, ...]
    places: Integers
    questions: Questions


class RegressionTests:
    """Each method takes a batch of masks, which holds the rows that count towards each test."""

    def __init__(self, table: PackedTable) -> None:
        self._table = table

    def partial_correlations(self, questions: Questions, masks: Positions) -> tuple[Floats, Floats]:
        """With the weight of each test's rows. A column that the given ones fix has none."""
        left, totals = np.zeros((len(masks), 2, 2)), np.zeros(len(masks))
        rest = np.arange(len(masks))
        if masks.shape[1]:
            totals, correlations, is_precise = self._moments.correlations(questions.members, masks)
            given = correlations[:, :-2]
            factor = eliminate(np, given[:, :, -2:], given[:, :, :-2], VARIANCE_FLOOR).factor
            left = correlations[:, -2:, -2:] - np.einsum("bki,bkj->bij", factor, factor)
            rest = np.flatnonzero(~is_precise)
            left[rest], totals[rest] = 0, 0
        for sample, _, places, (x, y, sets) in self._groups(questions.only(rest), masks[rest]):
            left[rest[places]] = sample.linear.residuals(np.column_stack([x, y]), sets)
            totals[rest[places]] = sample.total
        variances = np.maximum(left.diagonal(axis1=1, axis2=2), VARIANCE_FLOOR)
        varies = (variances > VARIANCE_FLOOR).all(axis=1)
        return np.where(varies, left[:, 0, 1] / np.sqrt(variances.prod(axis=1)), 0.0), totals

    def likelihood_gains(self, questions: Questions, masks: Positions) -> Floats:
        """What y adds to x's log-likelihood, its degrees of freedom, and the regression's columns.

        A regression with more than half as many columns as rows gains nothing.
        """
        found = np.zeros((3, len(masks)))
        for sample, names, places, (x, y, given) in self._groups(questions, masks):
            design, larger = sample.design, ascending(np.column_stack([given, y]))
            n_columns = Sizes.of(design, larger).n_columns[:, 0]
            has_rows = n_columns <= max_columns(np.array(sample.total))
            is_logistic = has_rows & ~design.is_continuous[x]
            if (too_large := is_logistic & (n_columns * design.widths[x] > MAX_COEFFICIENTS)).any():
                raise GpubnError(
                    f"A test of {names[x[too_large][0]]!r} needs a logistic regression with more "
                    f"than {MAX_COEFFICIENTS:,} coefficients. Use fewer states or fewer given "
                    "variables, or bin the continuous columns."
                )
            gains = np.zeros(len(x))
            for fit, chosen in ((_linear, has_rows & ~is_logistic), (_logistic, is_logistic)):
                if chosen.any():
                    before = fit(sample, x[chosen], given[chosen])
                    gains[chosen] = fit(sample, x[chosen], larger[chosen]) - before
            found[:, places] = gains, design.widths[x] * design.widths[y], n_columns
        return found

    @cached_property
    def _moments(self) -> MaskedMoments:
        return MaskedMoments(self._table)

    def _groups(self, questions: Questions, masks: Positions) -> Iterator[_Group]:
        """A test that has no rows is in no group."""
        table = self._table
        if not masks.shape[1]:
            everything = np.arange(len(masks))
            yield _Group(table.samples.distinct[0], table.dataset.names, everything, questions)
            return
        for own_masks, places in equal_sets(ascending(masks)):
            report_progress()
            own = questions.only(places)
            variables = np.unique(own.members)
            if (subset := table.subset(variables.tolist(), own_masks)) is not None:
                sample = Sample(design_of(subset), subset.weights)
                renumbered = (np.searchsorted(variables, x).astype(np.int32) for x in own)
                yield _Group(sample, subset.names, places, Questions(*renumbered))


def _linear(sample: Sample, children: Positions, parents: Positions) -> Floats:
    return -sample.total / 2 * sample.linear.families(children, parents).residual


def _logistic(sample: Sample, children: Positions, parents: Positions) -> Floats:
    families = list(zip(children.tolist(), unpadded(parents), strict=True))
    return np.array([fit.log_likelihood for fit in sample.logistic.fits(families)])
