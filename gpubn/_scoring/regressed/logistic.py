"""Logistic families that are fitted once each, starting from the fit of a similar one."""

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Floats
from gpubn._families import Family, Parents, as_batch, without_parent
from gpubn._regression.design import Design
from gpubn._regression.families import MAX_COEFFICIENTS as MAX_COEFFICIENTS  # FORWARD
from gpubn._regression.logistic import LogisticRegressions

# In nats. The last step is taken and counted, so what is left is about the square of this.
_TOLERANCE = 1e-5
# Of each child, so many of the latest families are searched for a start.
_N_RECENT = 16


class Fit(NamedTuple):
    log_likelihood: float
    # [state but the first, column], on the standardised columns, with the intercept first.
    coefficients: Floats


class LogisticFamilies:
    def __init__(self, design: Design, weights: Floats | None) -> None:
        self._design, self._regressions = design, LogisticRegressions(design, weights)
        self._widths: list[int] = design.widths.tolist()
        self._known: dict[Family, Fit] = {}
        self._recent: dict[int, deque[Parents]] = defaultdict(lambda: deque(maxlen=_N_RECENT))

    def fits(self, families: Sequence[Family]) -> list[Fit]:
        new = [family for family in dict.fromkeys(families) if family not in self._known]
        self._fit([(x, ()) for x in {child for child, _ in new} if (x, ()) not in self._known])
        self._fit([family for family in new if family[1]])
        return [self._known[family] for family in families]

    def expected_gains(self, family: Family) -> Floats:
        """About what each further parent would add to the log-likelihood, with no further fit."""
        columns = self._design.columns_of(as_batch([family])[1])[0]
        coefficients = self.fits([family])[0].coefficients
        return self._regressions.expected_gains(family[0], columns, coefficients)

    def _fit(self, families: Sequence[Family]) -> None:
        by_shape, widths = defaultdict(list), self._widths
        for child, parents in families:
            by_shape[widths[child], sum(widths[x] for x in parents)].append((child, parents))
        for alike in by_shape.values():
            children, sets = as_batch(alike)
            start = np.array([self._start(family) for family in alike]) if sets.size else None
            found = self._regressions.fit(
                children, self._design.columns_of(sets), start, _TOLERANCE
            )
            fits = map(Fit, found.log_likelihoods.tolist(), found.coefficients)
            self._known.update(zip(alike, fits, strict=True))
            for child, parents in alike:
                self._recent[child].append(parents)

    def _start(self, family: Family) -> Floats:
        """The coefficients of the most similar family that is known, with 0 for other parents."""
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
