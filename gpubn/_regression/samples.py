"""The rows that count towards each family, with the regressions that have been fitted to them."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats, Integers, Positions
from gpubn._families import Family, Parents, as_batch, without_parent
from gpubn._memory import require_memory
from gpubn._regression.additive import AdditiveRegressions
from gpubn._regression.design import VARIANCE_FLOOR, Design, Moments
from gpubn._regression.grouped import GroupedRegressions
from gpubn._regression.linear import Regressions
from gpubn._regression.logistic import RIDGE, LogisticRegressions
from gpubn._table import Tally

# In nats. The last step is taken and counted, so what is left is about the square of this.
TOLERANCE, _FINEST = 1e-5, 1e-8
# Real tables have rare states, which some parent mostly rules out. A weak ridge takes many steps to
# stop their coefficients, and this one few. Elsewhere it moves a likelihood by about 1e-6 nats.
_DAMPED_RIDGE, _DAMPED_TOLERANCE = 1e-2, 1e-3
# Of each child, so many of the latest families are searched for a start.
_N_RECENT = 16


class Fit(NamedTuple):
    log_likelihood: float
    # [state but the first, column], on the standardised columns, with the intercept first.
    coefficients: Floats


class LogisticFamilies:
    """Each is fitted once, starting from the fit of a similar one. Its parents are terms."""

    def __init__(
        self,
        design: Design,
        weights: Floats | None,
        ridge: float = RIDGE,
        tolerance: float = TOLERANCE,
    ) -> None:
        self._design, self._regressions = design, LogisticRegressions(design, weights, ridge)
        self._tolerance = tolerance
        self._widths: list[int] = design.term_widths.tolist()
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

    def expected_gains(self, family: Family) -> Floats:
        """About what each further parent would add to the log-likelihood, with no further fit."""
        columns = self._design.columns_of(as_batch([family])[1])[0]
        coefficients = self.fits([family])[0].coefficients
        return self._regressions.expected_gains(family[0], columns, coefficients)

    def _fit(self, families: Sequence[Family], *, exactly: bool = False) -> None:
        by_shape, widths = defaultdict(list), self._widths
        tolerance = _FINEST if exactly else self._tolerance
        for child, parents in families:
            by_shape[widths[child], sum(widths[x] for x in parents)].append((child, parents))
        for alike in by_shape.values():
            children, sets = as_batch(alike)
            start = np.array([self._start(family) for family in alike]) if sets.size else None
            found = self._regressions.fit(children, self._design.columns_of(sets), start, tolerance)
            fits = map(Fit, found.log_likelihoods.tolist(), found.coefficients)
            self._known.update(zip(alike, fits, strict=True))
            for child, parents in alike:
                self._recent[child].append(parents)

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

    def __init__(self, design: Design, weights: Floats | None) -> None:
        self.design, self.weights = design, weights
        self.total = float(design.n_rows if weights is None else weights.sum())
        self._tie_chances: dict[int, float] = {}

    def tie_chance(self, variable: int) -> float:
        """The chance that two rows, drawn at random, have the same value of this number."""
        if variable not in self._tie_chances:
            values = self.design.numbers[self.design.starts[variable]]
            shares = Tally.of(values, self.weights).counts / (self.total or 1.0)
            self._tie_chances[variable] = float(shares @ shares)
        return self._tie_chances[variable]

    @cached_property
    def moments(self) -> Moments:
        size = self.design.n_columns
        require_memory(24.0 * size**2, f"The covariance of {size:,} columns", "Use fewer columns.")
        return self.design.moments(self.weights)

    @property
    def covariance(self) -> Floats:
        return self.moments.covariance

    @cached_property
    def linear(self) -> Regressions:
        floors = np.full(self.design.n_columns, VARIANCE_FLOOR)
        return Regressions(self.design, self.covariance, floors)

    @cached_property
    def grouped(self) -> GroupedRegressions:
        return GroupedRegressions(self.design, self.weights)

    @cached_property
    def additive(self) -> AdditiveRegressions:
        return AdditiveRegressions(self.design, self.moments)

    @cached_property
    def logistic(self) -> LogisticFamilies:
        return LogisticFamilies(self.design, self.weights)

    @cached_property
    def damped_logistic(self) -> LogisticFamilies:
        return LogisticFamilies(self.design, self.weights, _DAMPED_RIDGE, _DAMPED_TOLERANCE)


class Samples:
    """The sample of each variable. Those without a mask share the first."""

    def __init__(self, design: Design, weights: Floats | None, masks: Mapping[int, Flags]) -> None:
        """`masks` holds the rows that count for a variable: those in which nobody set it."""
        self.design = design
        masked = (np.where(kept, 1.0 if weights is None else weights, 0) for kept in masks.values())
        self.distinct = [Sample(design, own) for own in (weights, *masked)]
        # For each variable, its sample's place in `distinct`, and the weight of its rows.
        self.place_of = np.zeros(design.n, dtype=np.int32)
        self.place_of[list(masks)] = np.arange(1, len(self.distinct))
        self.totals = np.array([sample.total for sample in self.distinct])[self.place_of]

    def of(self, child: int) -> Sample:
        return self.distinct[self.place_of.item(child)]

    def split(self, children: Positions) -> Iterator[tuple[Sample, Integers]]:
        """Each sample, with the places in `children` that rest on it."""
        places = self.place_of[children]
        for place in np.unique(places).tolist():
            yield self.distinct[place], np.flatnonzero(places == place)
