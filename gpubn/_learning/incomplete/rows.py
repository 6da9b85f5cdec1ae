"""A table with missing values, laid out so that it can be completed again and again."""

import math
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats, Integers
from gpubn._learning.incomplete import latent
from gpubn._learning.incomplete.chained_equations import chained
from gpubn._network.conditionals.base import Values
from gpubn._network.model import Model
from gpubn._scoring.definitions import has_regressions, needs_counts
from gpubn._scoring.packed import PackedTable
from gpubn._table import MISSING_CODE, Dataset
from gpubn.scores import Score

# A table with no larger share of incomplete rows is nearly complete.
_SLIGHT_SHARE = 0.05
# A table of more rows is long, and a sample of it has half as many.
_LONG = 40_000
# Counting takes about so many times less than a regression does.
_SPEED_OF_COUNTS = 6
# Fitting a regression costs as much again as so many rows would.
_OVERHEAD_ROWS = 1500
# A wider table has room for fewer rows.
_MANY_VARIABLES = 40
# A row that stands for many has a copy for each, within so many cells. Heavy weights are no reason
# for endless work, so all copies are also no more than so many, or so many for each row.
_MAX_CELLS, _ENOUGH_COPIES, _ENOUGH_A_ROW = 1 << 23, 1 << 14, 16


class Effort(NamedTuple):
    """How much work EM may take. It is counted in cells, so that no clock decides a result."""

    # An incomplete row has so many copies, or fewer where the table would pass so many rows.
    n_copies: int
    n_rows: int
    # For all steps together, though there is always room for so many steps.
    n_cells: float
    min_steps: int
    # Exact EM has converged when a step gains less than this.
    nats: float


FOR_A_SCORE = Effort(4, 3000, 3e5, 2, 0.1)
# Multiple imputation needs single draws, whose scatter carries the doubt.
FOR_AN_IMPUTATION = FOR_A_SCORE._replace(n_copies=1)
FOR_A_FIT = Effort(16, 6000, 1.2e6, 4, 1e-9)


class IncompleteRows:
    """A completion has the complete rows, and then copies of the others, which share their weight.

    Only the copies are filled. Their order ignores the table's, so no answer depends on that.
    """

    def __init__(self, table: PackedTable, local: str, effort: Effort, seed: int) -> None:
        self.table, self.local, self.effort, self.seed = table, local, effort, seed
        self.dataset = dataset = _with_constants_filled(table.dataset.detached())
        self.has_regressions = has_regressions(dataset, local)
        self._speed = 1 if self.has_regressions else _SPEED_OF_COUNTS
        weighs, is_complete = dataset.row_weights > 0, dataset.codes.max(axis=0) != MISSING_CODE
        self._complete, others = (np.flatnonzero(x & weighs) for x in (is_complete, ~is_complete))
        self._others = others[dataset.take(others).rows_by_content()]
        if dataset.n_rows <= _LONG:
            # Then not even the rounding depends on the order, which a draw could magnify.
            self._complete = self._complete[dataset.take(self._complete).rows_by_content()]
        self.n_complete, self.incomplete = len(self._complete), dataset.take(self._others)
        self.incomplete_weight = float(self.incomplete.row_weights.sum())
        # Then one step of EM will do, and one round of search.
        self.is_nearly_complete = self.incomplete_weight <= _SLIGHT_SHARE * table.total
        # For each variable, whether some row lacks it.
        self.is_lacking: Flags = self.incomplete.codes.max(axis=1, initial=0) == MISSING_CODE
        is_unseen = self.incomplete.codes.min(axis=1, initial=MISSING_CODE) == MISSING_CODE
        self.has_latent = not self.n_complete and bool(is_unseen.any())
        times = self._n_copies()
        # For each row of a completion: the table's row behind it, and its share of that row.
        self.sources = np.append(self._complete, self._others.repeat(times))
        self.shares = np.append(np.ones(self.n_complete), (1 / times).repeat(times))

    @classmethod
    def for_score(
        cls,
        table: PackedTable,
        score: Score,
        local: str,
        effort: Effort = FOR_A_SCORE,
        seed: int = 0,
    ) -> "IncompleteRows":
        """With a fixed seed, so that a graph has one score."""
        local = "conditional" if needs_counts(score) else local
        return cls(table.as_scored_by(score), local, effort, seed)

    @cached_property
    def unfilled(self) -> Dataset:
        """The rows of a completion, with their missing values."""
        return self._weighted(self.sources, self.shares)

    @cached_property
    def copies(self) -> Dataset:
        return self.unfilled.take(slice(self.n_complete, None))

    @cached_property
    def is_missing(self) -> Flags:
        """[variable, copy]."""
        return np.asarray(self.copies.codes == MISSING_CODE)

    @cached_property
    def complete(self) -> Dataset:
        return self.dataset.take(self._complete)

    @cached_property
    def distinct(self) -> Dataset:
        """Each incomplete row once, with its total weight."""
        return self.incomplete.distinct()

    @cached_property
    def first_values(self) -> Floats:
        """The copies as they are filled without a graph."""
        share = self.is_missing.mean(axis=0) @ self.copies.row_weights / self.table.total
        # The more is missing, the longer the chain takes to settle. On tables, EM does the rest.
        n_sweeps, random = 2 + round(10 * share) if self.has_regressions else 1, self.random()
        values = chained(self.unfilled, self.n_complete, n_sweeps, random)
        is_latent = np.isnan(values).any(axis=1)
        for at in np.flatnonzero(is_latent):
            values[at] = latent.equal_groups(values[~is_latent], self.table.arities[at], random)
        return values

    @cached_property
    def first(self) -> PackedTable:
        return self.completed(self.first_values)

    @cached_property
    def first_sample(self) -> PackedTable | None:
        """Where a long table lacks little, the model that fills it needs only some of its rows."""
        is_long = len(self.sources) > _LONG
        return self.first.sample(_LONG // 2) if is_long and self.is_nearly_complete else None

    def completed(self, values: Values, only_for: Model | None = None) -> PackedTable:
        """The table with these values in its copies.

        With `only_for`, a value stays missing if it has no observed descendant in that model.
        It says nothing about any parameter, and would only slow EM down.
        """
        return self._filled(self.unfilled, self.copies, values, only_for)

    def with_points(
        self, rows: Integers, shares: Floats, values: Floats, only_for: Model
    ) -> PackedTable:
        """As `completed`, with other copies of these `incomplete` rows."""
        sources = np.append(self._complete, self._others[rows])
        unfilled = self._weighted(sources, np.append(np.ones(self.n_complete), shares))
        return self._filled(unfilled, self.incomplete.take(rows), values, only_for)

    def packed(self, dataset: Dataset) -> PackedTable:
        return PackedTable(dataset, self.table.backend_name, self.table.threads)

    def n_steps(self, model: Model, n_rows: int) -> int:
        """How often the effort allows this model to be fitted to so many rows."""
        n_families = max(sum(map(bool, model.parents)), 1)
        n_cells = n_families * (n_rows + _OVERHEAD_ROWS / self._speed) / self._speed
        return max(int(self.effort.n_cells / n_cells), self.effort.min_steps)

    def random(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def _n_copies(self) -> Integers:
        """In proportion to the weights, so that no one draw counts for many rows."""
        effort, n, weight = self.effort, len(self.is_lacking), max(self.incomplete_weight, 1.0)
        room = self._speed * effort.n_rows * min(_MANY_VARIABLES / n, 1) - self.n_complete
        enough = self._speed * max(_ENOUGH_COPIES, _ENOUGH_A_ROW * self.incomplete.n_rows)
        needed = min(1, max(min(_MAX_CELLS / n, enough), self.incomplete.n_rows) / weight)
        # Halves and quarters are counted almost as quickly as whole rows.
        rate = 2.0 ** math.floor(math.log2(max(min(effort.n_copies, room / weight), needed)))
        return np.maximum(np.rint(rate * self.incomplete.row_weights), 1).astype(np.int64)

    def _weighted(self, sources: Integers, shares: Floats) -> Dataset:
        return self.dataset.take(sources, self.dataset.row_weights[sources] * shares)

    def _filled(
        self, unfilled: Dataset, copies: Dataset, values: Values, only_for: Model | None
    ) -> PackedTable:
        filled = (
            copies.with_codes(values) if values.dtype == np.uint8 else copies.with_values(values)
        )
        codes, numbers = np.hstack([unfilled.codes[:, : self.n_complete], filled.codes]), None
        if unfilled.numbers is not None and filled.numbers is not None:
            numbers = unfilled.numbers.copy()
            # An observed number is not taken to its scale and back.
            own = numbers[:, self.n_complete :]
            np.copyto(own, filled.numbers, where=np.isnan(own))
        if only_for and self._has_rows_for_all:
            is_needed = copies.codes != MISSING_CODE
            for child in reversed(only_for.order):
                is_needed[list(only_for.parents[child])] |= is_needed[child]
            codes[:, self.n_complete :][~is_needed] = MISSING_CODE
        return self.packed(replace(unfilled.with_codes(codes), numbers=numbers))

    @cached_property
    def _has_rows_for_all(self) -> bool:
        rows = self.unfilled
        return all(rows.counts_for(at).any() for at in np.flatnonzero(self.is_lacking).tolist())


def _with_constants_filled(dataset: Dataset) -> Dataset:
    """A constant number stays one. EM would shrink its variance without end."""
    if (numbers := dataset.numbers) is None:
        return dataset
    least = np.fmin.reduce(numbers, axis=1)
    if not (is_constant := least == np.fmax.reduce(numbers, axis=1)).any():
        return dataset
    codes, numbers = dataset.codes.copy(), numbers.copy()
    codes[np.array(dataset.continuous)[is_constant]] = 0
    numbers[is_constant] = least[is_constant, None]
    return replace(dataset.with_codes(codes), numbers=numbers)
