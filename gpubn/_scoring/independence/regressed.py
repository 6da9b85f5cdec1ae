"""The statistics of tests that rest on regressions: partial correlations and likelihood ratios.

Where some rows do not count, all tests still share one design matrix. Its missing cells hold
placeholders, which no test reads, since their rows are outside its masks.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Floats, Integers, Positions
from gpubn._errors import GpubnError
from gpubn._families import ascending, equal_sets, unpadded
from gpubn._independence import Questions
from gpubn._names import Name
from gpubn._regression.batches import batches
from gpubn._regression.design import VARIANCE_FLOOR, Design
from gpubn._regression.elimination import eliminate, submatrices
from gpubn._regression.families import MAX_COEFFICIENTS, max_columns
from gpubn._regression.logistic import RIDGE, fit_logistic
from gpubn._regression.rows import Rows
from gpubn._regression.samples import TOLERANCE, Fit, Sample
from gpubn._scoring.designs import design_of
from gpubn._scoring.independence.moments import MaskedMoments
from gpubn._scoring.packed import PackedTable
from gpubn._table import MISSING_CODE, Dataset


class _Group(NamedTuple):
    """Equally wide tests of a batch, with their variables numbered as in the sample."""

    sample: Sample
    names: tuple[Name, ...]
    places: Integers
    questions: Questions
    # For each test: its masks, which have no columns if all the sample's rows count; the weight of
    # its rows; and the covariance of the columns of y and then of x, less what the set explains.
    masks: Positions
    totals: Floats
    residuals: Floats


class RegressionTests:
    """Each method takes a batch of masks, which holds the rows that count towards each test."""

    def __init__(self, table: PackedTable) -> None:
        self._table = table

    def partial_correlations(self, questions: Questions, masks: Positions) -> Floats:
        """With the weight of each test's rows. A column that the given ones fix has none."""
        found = np.zeros((2, len(masks)))
        for group in self._groups(questions, masks):
            variances = np.maximum(group.residuals.diagonal(axis1=1, axis2=2), VARIANCE_FLOOR)
            varies = (variances > VARIANCE_FLOOR).all(axis=1)
            correlations = group.residuals[:, 0, 1] / np.sqrt(variances.prod(axis=1))
            found[:, group.places] = np.where(varies, correlations, 0.0), group.totals
        return found

    def likelihood_gains(self, questions: Questions, masks: Positions) -> Floats:
        """What y adds to x's log-likelihood, its degrees of freedom, and the regression's columns.

        A regression with more than half as many columns as rows gains nothing.
        """
        found = np.zeros((3, len(masks)))
        for group in self._groups(questions, masks):
            design, (x, y, given) = group.sample.design, group.questions
            dof = design.widths[x] * design.widths[y]
            n_columns = 1 + design.widths[given].sum(axis=1) + design.widths[y]
            is_tested = (n_columns <= max_columns(group.totals)) & (dof > 0)
            is_logistic = is_tested & ~design.is_continuous[x]
            if (too_large := is_logistic & (n_columns * design.widths[x] > MAX_COEFFICIENTS)).any():
                raise GpubnError(
                    f"A test of {group.names[x[too_large][0]]!r} needs a logistic regression with "
                    f"more than {MAX_COEFFICIENTS:,} coefficients. Use fewer states or fewer given "
                    "variables, or bin the continuous columns."
                )
            gains = np.zeros(len(x))
            if (is_linear := is_tested & ~is_logistic).any():
                ratios = _variance_ratios(group.residuals[is_linear])
                gains[is_linear] = group.totals[is_linear] / 2 * np.log(ratios)
            if is_logistic.any():
                own = group.questions.only(is_logistic), group.masks[is_logistic]
                gains[is_logistic] = self._logistic_gains(group.sample, *own)
            found[:, group.places] = gains, dof, n_columns
        return found

    def _logistic_gains(self, sample: Sample, questions: Questions, masks: Positions) -> Floats:
        x, y, given = questions
        smaller = _logistic_fits(sample, x, given)
        if not masks.shape[1]:
            larger = _logistic_fits(sample, x, ascending(np.column_stack([given, y])))
            pairs = zip(larger, smaller, strict=True)
            return np.array([a.log_likelihood - b.log_likelihood for a, b in pairs])
        design, gains = sample.design, np.empty(len(x))
        row_weights = self._table.dataset.row_weights
        widths = design.widths[x], design.widths[given].sum(axis=1) + 1, design.widths[y]
        for shape, alike in equal_sets(np.column_stack(widths)):
            for part in batches(len(alike), 3 * design.n_rows * int(shape.sum())):
                own = alike[part]
                columns = design.columns_of(np.column_stack([given[own], y[own]]))
                inputs = design.matrix[np.insert(columns, 0, design.padding, axis=1)]
                inputs[:, 0] = 1.0
                weights = self._table.masks.rows_in_each(masks[own]) * row_weights
                outcomes = design.matrix[design.columns_of(x[own, None])] * weights[:, None]
                fit = partial(fit_logistic, ridge=RIDGE, tolerance=TOLERANCE)
                # The fit to all rows is near enough to start from, and many tests share it.
                start = np.array([smaller[at].coefficients for at in own])
                before = fit(inputs[:, : shape[1]], outcomes, weights, start=start)
                start = np.pad(before.coefficients, [(0, 0), (0, 0), (0, shape[2])])
                after = fit(inputs, outcomes, weights, start=start)
                gains[own] = after.log_likelihoods - before.log_likelihoods
        return gains

    def _groups(self, questions: Questions, masks: Positions) -> Iterator[_Group]:
        """A test that has no rows is in no group."""
        table, names, places = self._table, self._table.dataset.names, np.arange(len(masks))
        if not masks.shape[1]:
            yield from _on_all_rows(table.samples.distinct[0], names, places, questions)
            return
        is_precise = np.empty(len(masks), dtype=np.bool_)
        for part, columns, n_given in _columns(self._sample.design, questions):
            totals, covariances, precise = self._moments.covariances(columns, masks[part])
            is_precise[part], own = precise, places[part][precise]
            tests = own, questions.only(own), masks[own], totals[precise]
            if len(own):
                yield _Group(self._sample, names, *tests, _residuals(covariances[precise], n_given))
        # The few whose rows hold next to none of a column's variance get a design of their own.
        rest = places[~is_precise]
        for own_masks, alike in equal_sets(ascending(masks[rest])):
            asked = questions.only(rest[alike])
            variables = np.unique(asked.members)
            if (subset := table.subset(variables.tolist(), own_masks)) is not None:
                sample = Sample(Rows(design_of(subset), subset.weights))
                asked = Questions(*(np.searchsorted(variables, x).astype(np.int32) for x in asked))
                yield from _on_all_rows(sample, subset.names, rest[alike], asked)

    @cached_property
    def _sample(self) -> Sample:
        dataset = self._table.dataset
        return Sample(Rows(design_of(_with_placeholders(dataset.held())), dataset.weights))

    @cached_property
    def _moments(self) -> MaskedMoments:
        table = self._table
        return MaskedMoments(
            self._sample.design, table.dataset.row_weights, table.masks, table.threads
        )


def _with_placeholders(dataset: Dataset) -> Dataset:
    """The first state or the mean, which keeps the columns well scaled."""
    numbers = dataset.numbers
    if numbers is not None:
        is_missing = np.isnan(numbers)
        means = numbers.sum(axis=1, where=~is_missing) / np.maximum((~is_missing).sum(axis=1), 1)
        numbers = np.where(is_missing, means[:, None], numbers)
    codes = dataset.codes * (dataset.codes != MISSING_CODE)
    return replace(dataset, codes=codes, numbers=numbers, has_missing=False)


def _on_all_rows(
    sample: Sample, names: tuple[Name, ...], places: Integers, questions: Questions
) -> Iterator[_Group]:
    for part, columns, n_given in _columns(sample.design, questions):
        residuals = _residuals(submatrices(sample.covariance, columns, columns), n_given)
        rows = columns[:, :0], np.full(len(columns), sample.total)
        yield _Group(sample, names, places[part], questions.only(part), *rows, residuals)


def _columns(design: Design, questions: Questions) -> Iterator[tuple[Integers, Positions, int]]:
    """Batches of equally wide tests: their places, their columns, and how many are the set's.

    The set's columns come first, then those of y, and then those of x.
    """
    x, y, given = questions
    widths = design.widths[given].sum(axis=1), design.widths[y], design.widths[x]
    for shape, alike in equal_sets(np.column_stack(widths)):
        for part in batches(len(alike), int(shape.sum()) ** 2):
            own = alike[part]
            yield own, design.columns_of(np.column_stack([given[own], y[own], x[own]])), shape[0]


def _residuals(covariances: Floats, n_given: int) -> Floats:
    """What the first columns leave of the covariance of the others."""
    given = covariances[:, :n_given]
    factor = eliminate(given[:, :, n_given:], given[:, :, :n_given], VARIANCE_FLOOR).factor
    return np.asarray(
        covariances[:, n_given:, n_given:] - np.einsum("bki,bkj->bij", factor, factor)
    )


def _variance_ratios(covariances: Floats) -> Floats:
    """The last column's variance, over what the others leave of it."""
    variances = covariances[:, -1, -1], _residuals(covariances, covariances.shape[1] - 1)[:, 0, 0]
    before, after = np.maximum(variances, VARIANCE_FLOOR)
    return np.asarray(before / after)


def _logistic_fits(sample: Sample, children: Positions, parents: Positions) -> list[Fit]:
    return sample.logistic.fits(list(zip(children.tolist(), unpadded(parents), strict=True)))
