"""The rows that count towards a family: all of them, less those in which its child was set."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from gpubn._arrays import Floats, Integers, Positions
from gpubn._memory import require_memory
from gpubn._regression.arrays import Array, equal_keys
from gpubn._regression.design import VARIANCE_FLOOR, Design
from gpubn._regression.grouped import GroupedRegressions
from gpubn._regression.linear import Regressions
from gpubn._scoring.regressed.logistic import LogisticFamilies
from gpubn._table.dataset import Dataset


class Sample:
    """One weighting of a design's rows. Each kind of regression is set up when first needed."""

    def __init__(self, design: Design, weights: Floats | None) -> None:
        self.design, self.weights = design, weights
        self.total = float(design.n_rows if weights is None else weights.sum())

    @cached_property
    def covariance(self) -> Array:
        size = self.design.n_columns
        require_memory(24.0 * size**2, f"The covariance of {size:,} columns", "Use fewer columns.")
        rows = None if self.weights is None else np.flatnonzero(self.weights)
        return self.design.moments(self.weights, rows).covariance

    @cached_property
    def linear(self) -> Regressions:
        floors = np.full(self.design.n_columns, VARIANCE_FLOOR)
        return Regressions(self.design, self.covariance, floors)

    @cached_property
    def grouped(self) -> GroupedRegressions:
        return GroupedRegressions(self.design, self.weights)

    @cached_property
    def logistic(self) -> LogisticFamilies:
        return LogisticFamilies(self.design, self.weights)


class Samples:
    """The sample of each variable. All that nobody intervened on share one."""

    def __init__(self, design: Design, dataset: Dataset, intervened_on: list[int]) -> None:
        self.design = design
        self.distinct = [Sample(design, dataset.weights)]
        weights = np.ones(design.n_rows) if dataset.weights is None else dataset.weights
        self.distinct += [
            Sample(design, weights * (dataset.intervened != x)) for x in intervened_on
        ]
        # For each variable, its sample's place in `distinct`, and the weight of its rows.
        self.place_of = np.zeros(design.n, dtype=np.int32)
        self.place_of[intervened_on] = np.arange(1, len(self.distinct))
        self.totals = np.array([sample.total for sample in self.distinct])[self.place_of]

    def of(self, child: int) -> Sample:
        return self.distinct[self.place_of.item(child)]

    def split(self, children: Positions) -> Iterator[tuple[Sample, Integers]]:
        """Each sample, with the places in `children` that rest on it."""
        for place, rows in equal_keys(self.place_of[children]):
            yield self.distinct[place], rows
