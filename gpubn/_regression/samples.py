"""The rows that count towards each family, with the regressions that have been fitted to them."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Floats, Integers, Positions
from gpubn._families import Family, Parents, as_batch, without_parent
from gpubn._memory import require_memory
from gpubn._regression.additive import AdditiveRegressions
from gpubn._regression.batches import batches
from gpubn._regression.design import VARIANCE_FLOOR, Moments
from gpubn._regression.grouped import GroupedRegressions, GuardedRegressions
from gpubn._regression.linear import Regressions
from gpubn._regression.logistic import RIDGE, Batch, LogisticRegressions
from gpubn._regression.rows import Rows, RowsInBlocks
from gpubn._regression.screen import ScreenedRegressions

# In nats. The last step is taken and counted, so what is left is about the square of this.
TOLERANCE, _FINEST = 1e-5, 1e-8
# Real tables have rare states, which some parent mostly rules out. A weak ridge takes many steps to
# stop their coefficients, and this one few. Elsewhere it moves a likelihood by about 1e-6 nats.
_DAMPED_RIDGE, _DAMPED_TOLERANCE = 1e-2, 1e-3
# Of each child, so many of the latest families are searched for a start.
_N_RECENT = 16
# A long table's sample gives a skew up to this. A larger one rests on a few rows.
_MILD_SKEW = 3.0
# After so many passes that each added a few bends, the next adds them all.
_MAX_PASSES_FOR_BENDS = 3


class Fit(NamedTuple):
    log_likelihood: float
    # [state but the first, column], on the standardised columns, with the intercept first.
    coefficients: Floats


class LogisticFamilies:
    """Each is fitted once, starting from the fit of a similar one. Its parents are terms."""

    def __init__(self, rows: Rows, ridge: float = RIDGE, tolerance: float = TOLERANCE) -> None:
        self._design, self._regressions = rows.design, LogisticRegressions(rows, ridge)
        self._tolerance = tolerance
        self._widths: list[int] = rows.design.term_widths.tolist()
        self._known: dict[Family, Fit] = {}
        self._exact: set[Family] = set()
        self._recent: dict[int, deque[Parents]] = defaultdict(lambda: deque(maxlen=_N_RECENT))

    def fits(self, families: Sequence[Family], *, exactly: bool = False) -> list[Fit]:
        """If `exactly`, they get further steps, after which the start leaves no trace."""
        new = [family for family in dict.fromkeys(families) if family not in self._known]
        self._fit([(x, ()) for x in {child for child, _ in new} if (x, ()) not in self._known])
        self._fit([family for family in new if family[1]])
        if exactly:
            self._fit([x for x in dict.fromkeys(families) if x not in self._exact], exactly=True)
            self._exact.update(families)
        return [self._known[family] for family in families]

    def expected_gains(self, families: Sequence[Family]) -> Floats:
        """[family, y]: about what y would add to the log-likelihood, with no further fit."""
        fits = zip(families, self.fits(families), strict=True)
        return self._regressions.expected_gains(
            [self._batch([family], fit.coefficients[None]) for family, fit in fits]
        )

    def _fit(self, families: Sequence[Family], *, exactly: bool = False) -> None:
        by_shape, widths = defaultdict(list), self._widths
        for child, parents in families:
            by_shape[widths[child], sum(widths[x] for x in parents)].append((child, parents))
        # They are made in turn, so that where a fit is done at once, the next can start from it.
        asked = (
            self._batch(alike, np.array([*map(self._start, alike)]) if width else None)
            for (_, width), alike in by_shape.items()
        )
        answers = self._regressions.fit(asked, _FINEST if exactly else self._tolerance, exactly)
        for alike, found in zip(by_shape.values(), answers, strict=True):
            fits = map(Fit, found.log_likelihoods.tolist(), found.coefficients)
            self._known.update(zip(alike, fits, strict=True))
            for child, parents in alike:
                self._recent[child].append(parents)

    def _batch(self, alike: Sequence[Family], coefficients: Floats | None) -> Batch:
        children, sets = as_batch(alike)
        return Batch(children, self._design.columns_of(sets), coefficients)

    def _start(self, family: Family) -> Floats:
        """The coefficients of the most similar family that is known, with 0 for other parents."""
        if family in self._known:
            return self._known[family].coefficients
        child, parents = family
        smaller = [without_parent(parents, x) for x in parents]
        known = [x for x in smaller if (child, x) in self._known] or [(), *self._recent[child]]
        near = min(
            known, key=lambda x: (len({*x} ^ {*parents}), -self._known[child, x].log_likelihood)
        )
        is_wanted = self._columns_in(parents, near)
        start = np.zeros((self._widths[child], len(is_wanted)))
        start[:, is_wanted] = self._known[child, near].coefficients[
            :, self._columns_in(near, parents)
        ]
        return start

    def _columns_in(self, parents: Parents, others: Parents) -> list[bool]:
        """Which columns of the regression on `parents` that on `others` has too."""
        return [True] + [x in others for x in parents for _ in range(self._widths[x])]


class Sample:
    """One weighting of a design's rows. Each kind of regression is set up when first needed."""

    def __init__(self, rows: Rows) -> None:
        self.rows, self.design, self.total = rows, rows.design, rows.total

    @property
    def few(self) -> Sample:
        """The same on the rows that are at hand, for decisions."""
        return self

    @cached_property
    def moments(self) -> Moments:
        _require_covariance(self.design.n_columns)
        return Moments.of(self.rows.products(self.design), self.total)

    def add_bends(self, variables: Positions) -> None:
        """Make sure that `moments` has the bends of these numbers."""

    @cached_property
    def skews(self) -> Floats:
        """Of each number, without the sign."""
        return _skews(self.rows, np.arange(self.design.n_continuous))

    @property
    def covariance(self) -> Floats:
        return self.moments.covariance

    @cached_property
    def linear(self) -> Regressions:
        floors = np.full(self.design.n_columns, VARIANCE_FLOOR)
        return Regressions(self.design, self.covariance, floors)

    @cached_property
    def grouped(self) -> GroupedRegressions:
        return GroupedRegressions(self.rows)

    @cached_property
    def guarded(self) -> GuardedRegressions:
        return GuardedRegressions(self.rows)

    @cached_property
    def additive(self) -> AdditiveRegressions:
        return AdditiveRegressions(self.design, self.moments)

    @cached_property
    def logistic(self) -> LogisticFamilies:
        return LogisticFamilies(self.rows)

    @cached_property
    def damped_logistic(self) -> LogisticFamilies:
        return LogisticFamilies(self.rows, _DAMPED_RIDGE, _DAMPED_TOLERANCE)


class LongSample(Sample):
    """Its moments have zeros for the bends that nobody has asked for yet."""

    rows: RowsInBlocks

    def __init__(self, rows: RowsInBlocks) -> None:
        super().__init__(rows)
        self._has_bends, self._n_passes = np.zeros(self.design.n_continuous, np.bool_), 0

    @cached_property
    def few(self) -> Sample:
        return Sample(self.rows.few_in_blocks())

    @cached_property
    def moments(self) -> Moments:
        _require_covariance(size := self.design.n_columns)
        moments = Moments(self.total, np.zeros(size), np.zeros((size, size)))
        self._fill(moments, np.zeros(0, np.int64), np.arange(self.design.first_bend))
        return moments

    def add_bends(self, variables: Positions) -> None:
        design, is_wanted = self.design, self._has_bends.copy()
        is_wanted[design.starts[variables[design.n_bends[variables] > 0]]] = True
        if (is_wanted == self._has_bends).all():
            return
        self._n_passes += 1
        # A device makes all bends or none.
        if design.products or self._n_passes > _MAX_PASSES_FOR_BENDS:
            is_wanted[:] = True
        new = design.with_bends_of(np.flatnonzero(is_wanted & ~self._has_bends))[1]
        self._fill(self.moments, np.flatnonzero(is_wanted), new[design.first_bend : -1])
        self._has_bends = is_wanted

    def _fill(self, moments: Moments, curved: Integers, new: Integers) -> None:
        """Only the new columns are written, so that no score changes by a rounding."""
        design, columns = self.design.with_bends_of(curved)
        _, means, covariance = Moments.of(self.rows.products(design), self.total)
        places = np.searchsorted(columns, new)
        moments.means[new] = means[places]
        moments.covariance[np.ix_(new, columns)] = covariance[places]
        moments.covariance[np.ix_(columns, new)] = covariance[places].T

    @cached_property
    def skews(self) -> Floats:
        skews, variances = self.few.skews.copy(), self.covariance.diagonal()
        rough = self.few.covariance.diagonal()
        is_unseen = (variances > 1.1 * rough)[: len(skews)]
        if len(doubted := np.flatnonzero((skews > _MILD_SKEW) | is_unseen)):
            skews[doubted] = _skews(self.rows, doubted)
        return skews

    @cached_property
    def additive(self) -> AdditiveRegressions:
        if not self.design.splines:
            return AdditiveRegressions(self.design, self.moments)
        return ScreenedRegressions(self.design, self.moments, self.few.moments, self.add_bends)


def _require_covariance(size: int) -> None:
    require_memory(24.0 * size**2, f"The covariance of {size:,} columns", "Use fewer columns.")


def _skews(rows: Rows, columns: Integers) -> Floats:
    """The columns are standardised well enough for sums of their powers."""
    means, squares, cubes = rows.summed(partial(_powers, columns)) / (rows.total or 1.0)
    thirds = cubes - 3 * means * squares + 2 * means**3
    return np.asarray(np.abs(thirds) / np.maximum(squares - means**2, 1e-6) ** 1.5)


def _powers(columns: Integers, rows: Rows) -> Floats:
    design, found = rows.design, np.empty((3, len(columns)))
    for part in batches(len(columns), 4 * design.n_rows):
        own = columns[part]
        lines = (design.numbers[own] - design.centres[own, None]) / design.scales[own, None]
        weighted = lines if rows.weights is None else lines * rows.weights
        squares = weighted * lines
        found[:, part] = weighted.sum(axis=1), squares.sum(axis=1), (squares * lines).sum(axis=1)
    return found


class Samples:
    """The sample of each variable. Those that no intervention set share the first."""

    def __init__(self, samples: Mapping[int | None, Sample]) -> None:
        """The first has the key None. Each other one leaves out the rows that set its variable."""
        self.distinct, self.design = list(samples.values()), samples[None].design
        # For each variable, its sample's place in `distinct`, and the weight of its rows.
        self.place_of = np.zeros(self.design.n, dtype=np.int32)
        self.place_of[[x for x in samples if x is not None]] = np.arange(1, len(samples))
        self.totals = np.array([sample.total for sample in self.distinct])[self.place_of]

    def of(self, child: int) -> Sample:
        return self.distinct[self.place_of.item(child)]

    def split(self, children: Positions) -> Iterator[tuple[Sample, Integers]]:
        """Each sample, with the places in `children` that rest on it."""
        places = self.place_of[children]
        for place in np.unique(places).tolist():
            yield self.distinct[place], np.flatnonzero(places == place)
