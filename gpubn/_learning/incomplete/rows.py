"""A table with missing values, in blocks that can be completed again and again.

A completion has the complete rows, and copies of the others, which share their weight. Only the
copies are filled. `layouts.py` makes them, so that no answer depends on the order of the rows.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter
from typing import NamedTuple, Self

import numpy as np

from gpubn._arrays import Codes, Flags, Floats, Integers, Words
from gpubn._blocks import Blocks
from gpubn._network.conditionals.base import Values
from gpubn._network.model import Model
from gpubn._scoring.definitions import has_regressions
from gpubn._scoring.packed import PackedTable
from gpubn._table import MISSING_CODE, Dataset

# A table with no larger share of incomplete rows is nearly complete.
_SLIGHT_SHARE = 0.05
# Where so many rows lack little, half as many will do for the model that fills them.
_MANY_ROWS = 40_000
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


class Block(NamedTuple):
    """Some complete rows, and then some copies."""

    # As they were last filled.
    rows: Dataset
    # [variable, copy]
    is_missing: Flags
    # What each copy's draws depend on. Without them, that is its place.
    keys: Words | None = None
    # [variable, copy]: what the copies were filled with, with numbers on their scales.
    values: Values = np.empty((0, 0))
    # If that was a sweep, the sum of its surprisals.
    surprisal: float = 0.0

    @classmethod
    def of(cls, unfilled: Dataset, n_complete: int, keys: Words | None = None) -> Self:
        return cls(unfilled, unfilled.codes[:, n_complete:] == MISSING_CODE, keys)

    @property
    def n_complete(self) -> int:
        return self.rows.n_rows - len(self.is_missing.T)

    @property
    def copies(self) -> Dataset:
        return self.rows.part(slice(self.n_complete, None))

    def with_values(self, values: Values) -> Self:
        if not self.is_missing.size:
            return self._replace(values=values)
        rows, first, copies = self.rows, self.n_complete, self.copies
        filled = (
            copies.with_codes(values) if values.dtype == np.uint8 else copies.with_values(values)
        )
        codes, numbers = np.hstack([rows.codes[:, :first], filled.codes]), None
        if rows.numbers is not None and filled.numbers is not None:
            numbers = rows.numbers.copy()
            # An observed number is not taken to its scale and back.
            np.copyto(numbers[:, first:], filled.numbers, where=self.is_missing[rows.continuous])
        return self._replace(rows=replace(rows.with_codes(codes), numbers=numbers), values=values)

    def only_for(self, model: Model) -> Dataset:
        """A value stays missing if it has no observed descendant in the model."""
        is_needed, codes = ~self.is_missing, self.rows.codes.copy()
        for child in reversed(model.order):
            is_needed[list(model.parents[child])] |= is_needed[child]
        codes[:, self.n_complete :][~is_needed] = MISSING_CODE
        return self.rows.with_codes(codes)

    def weight_lacking(self, sets: Sequence[Sequence[int]]) -> Floats:
        """For each set of variables, the weight of the rows that lack any of them."""
        weights = self.copies.row_weights
        return np.array([self.is_missing[list(own)].any(axis=0) @ weights for own in sets])


class IncompleteRows(ABC):
    # None of them is filled.
    blocks: Blocks[Block]
    # The incomplete rows, of which those that repeat much come once, with their total weight.
    distinct: Blocks[Dataset]
    # How many rows each of those two has.
    n_rows: int
    n_distinct: int
    incomplete_weight: float
    # For each variable, whether some row lacks it.
    is_lacking: Flags
    has_latent = False
    # If set, rows that have the same variables missing and observed as all incomplete ones do.
    pattern: Codes | None = None

    def __init__(self, table: PackedTable, local: str, effort: Effort, seed: int) -> None:
        self.table, self.local, self.effort, self.seed = table, local, effort, seed
        self.has_regressions = has_regressions(table.dataset, local)
        self._speed = 1 if self.has_regressions else _SPEED_OF_COUNTS
        self.dataset = self._laid_out(_with_constants_filled(table.dataset))
        # Then one step of EM will do, and one round of search.
        self.is_nearly_complete = self.incomplete_weight <= _SLIGHT_SHARE * table.total

    @abstractmethod
    def _laid_out(self, dataset: Dataset) -> Dataset:
        """Set the attributes above. Completions are kept as the dataset that this returns is."""

    @abstractmethod
    def _first_filler(self, n_sweeps: int) -> Callable[[Block], Values]:
        """What fills the copies without a graph."""

    @cached_property
    def lacking(self) -> Floats:
        """For each variable, the weight of the rows that lack it."""
        sets = [[at] for at in range(len(self.is_lacking))]
        return self.blocks.summed(partial(Block.weight_lacking, sets=sets))

    @cached_property
    def complete(self) -> Dataset:
        return self.dataset.of_blocks(
            self.blocks.viewed(lambda x: x.rows.take(slice(x.n_complete)))
        )

    @cached_property
    def first(self) -> "Completion":
        # The more is missing, the longer the chain takes to settle. On tables, EM does the rest.
        share = self.lacking.mean() / self.table.total
        return self.filled(self._first_filler(2 + round(10 * share) if self.has_regressions else 1))

    @cached_property
    def first_sample(self) -> PackedTable | None:
        """Where a long table lacks little, the model that fills it needs only some of its rows."""
        is_enough = self.n_rows > _MANY_ROWS and self.is_nearly_complete
        return self.first.table.sample(_MANY_ROWS // 2) if is_enough else None

    def filled(self, values_for: Callable[[Block], Values]) -> "Completion":
        return self.completion(self.blocks.mapped(lambda x: x.with_values(values_for(x))))

    def completion(self, blocks: Blocks[Block]) -> "Completion":
        return Completion(blocks, self.dataset, self.table.alike, self._has_rows_for_all)

    def n_steps(self, model: Model, n_rows: int) -> int:
        """How often the effort allows this model to be fitted to so many rows."""
        n_families = max(sum(map(bool, model.parents)), 1)
        n_cells = n_families * (n_rows + _OVERHEAD_ROWS / self._speed) / self._speed
        return max(int(self.effort.n_cells / n_cells), self.effort.min_steps)

    def random(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    def _rate(self, n_rows: int, weight: float, n_others: int) -> float:
        """The copies for each unit of weight, so that no one draw counts for many rows."""
        effort, n, weight = self.effort, len(self.table.arities), max(weight, 1.0)
        room = self._speed * effort.n_rows * min(_MANY_VARIABLES / n, 1) - n_others
        enough = self._speed * max(_ENOUGH_COPIES, _ENOUGH_A_ROW * n_rows)
        needed = min(1, max(min(_MAX_CELLS / n, enough), n_rows) / weight)
        # Halves and quarters are counted almost as quickly as whole rows.
        return 2.0 ** math.floor(math.log2(max(min(effort.n_copies, room / weight), needed)))

    @cached_property
    def _has_rows_for_all(self) -> bool:
        masks = self.table.masks.as_child[:-1][self.is_lacking]
        return bool((self.table.weight_in(masks[:, None]) > 0).all())


@dataclass(frozen=True, eq=False)
class Completion:
    blocks: Blocks[Block]
    # The table that it completes, and how that was packed.
    incomplete: Dataset
    packed: Callable[[Dataset], PackedTable]
    # Whether every variable is observed in some row in which it was not set.
    has_rows_for_all: bool

    @cached_property
    def dataset(self) -> Dataset:
        return self.incomplete.of_blocks(self.blocks.viewed(attrgetter("rows")))

    @cached_property
    def table(self) -> PackedTable:
        return self.packed(self.dataset)

    def table_for(self, model: Model) -> PackedTable:
        """Without the values that say nothing about any parameter, and would only slow EM down."""
        if not self.has_rows_for_all:
            return self.table
        blocks = self.blocks.mapped(partial(Block.only_for, model=model))
        return self.packed(self.incomplete.of_blocks(blocks))


def _with_constants_filled(dataset: Dataset) -> Dataset:
    """A constant number stays one. EM would shrink its variance without end."""
    if not dataset.continuous:
        return dataset
    least, minus_most = dataset.in_blocks().summed(_least, add=lambda x, y: np.fmin(x, y))
    lines: Integers = np.flatnonzero(
        (least == -minus_most) & dataset.is_incomplete[dataset.continuous]
    )

    def filled(block: Dataset) -> Dataset:
        assert block.numbers is not None
        codes, numbers = block.codes.copy(), block.numbers.copy()
        codes[np.array(block.continuous)[lines]], numbers[lines] = 0, least[lines, None]
        return replace(block.with_codes(codes), numbers=numbers)

    return dataset.changed(filled) if len(lines) else dataset


def _least(block: Dataset) -> Floats:
    """Of each column of numbers, and of its negative."""
    assert block.numbers is not None
    least, most = (x.reduce(block.numbers, axis=1, initial=np.nan) for x in (np.fmin, np.fmax))
    return np.array([least, -most])
