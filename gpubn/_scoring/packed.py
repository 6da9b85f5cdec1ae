"""A table packed on a back end, with its weights and row masks."""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cache, cached_property, partial, reduce
from operator import or_
from typing import Literal

import numpy as np

from gpubn._arrays import Flags, Floats, Integers, Positions, to_host
from gpubn._backends import Work, backend_status, build_backend, choose_backend
from gpubn._backends.masks import RowMasks
from gpubn._errors import GpubnError
from gpubn._families import distinct_sets
from gpubn._memory import require_memory
from gpubn._names import listing
from gpubn._regression.design import Design
from gpubn._regression.samples import Samples
from gpubn._regression.splines import MAX_BENDS
from gpubn._scoring.designs import (
    MAX_WITH_CURVES,
    design_of,
    log_slopes_of,
    long_samples_of,
    samples_of,
)
from gpubn._scoring.shards import GatheredMasks, packed_in_blocks, whole_weights
from gpubn._table import MAX_SAMPLE, MISSING_CODE, Dataset, find_repeats, n_rows_if_pooled
from gpubn._threads import usable_threads
from gpubn.scores import Score

_MAX_AXES = 64
_FIRST_ROWS = 2_000
# Finding the rows that repeat takes longer than counting fewer tables than this.
_MIN_TABLES_TO_POOL = 3
# A long table is first searched on a sample so many times shorter, if that is this long at least.
_SAMPLE_RATIO, _MIN_SAMPLE = 8, 10_000


class PackedTable:
    """Back ends know only whole weights, so fractions reach them as multiples of `unit`.

    `n_tables` is roughly how many count tables will be asked for, from which `"auto"` chooses a
    back end. It is one for each column by default.

    Every count leaves out the rows that `masks` rules out, so callers need not ask whether the
    table has missing values or interventions.
    """

    def __init__(
        self,
        dataset: Dataset,
        backend: str = "auto",
        threads: int | None = None,
        n_tables: float | None = None,
    ) -> None:
        self.threads = usable_threads(threads)
        # A continuous column counts as one with a single state.
        self.arities = np.maximum(dataset.arities, 1)
        self.dataset, self._asked = dataset, (backend, n_tables)
        if dataset.is_held:
            self._pack(backend, n_tables)
        else:
            self._pack_in_blocks(backend, n_tables or len(self.arities))
        # A short table's is made when first needed, and shared by every weighting of the rows.
        self._design = cache(partial(_design_of, dataset, self.backend_name))
        self._samples: dict[bool, Samples] = {}
        # False once it is known that every state is used.
        self._compact: PackedTable | Literal[False] | None = None

    def _pack(self, backend: str, n_tables: float | None) -> None:
        dataset = self.dataset
        # They are numbered alike for the table's rows and for those that the back end holds.
        self.masks = self._held_masks = RowMasks.of_table(
            dataset.codes, dataset.intervened, has_missing=dataset.has_missing
        )
        pools = n_tables is None or n_tables >= _MIN_TABLES_TO_POOL
        codes, self._repeats = dataset.codes, find_repeats(dataset) if pools else None
        if self._repeats is not None:
            codes = codes.take(self._repeats.examples, axis=1)
            self._held_masks = self.masks.take(self._repeats.examples)
        # The rows that the back end holds, which are fewer than the table's if many repeat.
        self.n_rows = codes.shape[1]
        work = _work(dataset, self.n_rows, n_tables or len(codes), self.threads)
        self.backend_name = choose_backend(backend, work)
        self._unweighted = build_backend(
            self.backend_name, codes, self.arities, self.threads, self._held_masks
        )
        self._weigh()

    def _pack_in_blocks(self, backend: str, n_tables: float) -> None:
        dataset, self.n_rows = self.dataset, self.dataset.n_rows
        whole = self._find_totals()
        self.masks = GatheredMasks.of(dataset, self.intervened_on)
        work = _work(dataset, self.n_rows, n_tables, self.threads)
        packed = packed_in_blocks(dataset, self.masks, self.unit, whole, backend, work)
        self.backend, self.backend_name = packed

    def alike(self, dataset: Dataset) -> "PackedTable":
        """Other rows on the same back end, unless that is on workers and cannot run here."""
        name, n_tables = self.backend_name, None
        if not self.dataset.is_held and (not dataset.is_held or not backend_status(name).usable):
            name, n_tables = self._asked
        return PackedTable(dataset, name, self.threads, n_tables)

    def reweighted(self, weights: Floats) -> "PackedTable":
        """The same packed rows with `weights` in place of the table's own."""
        dataset = self.dataset.reweighted(np.asarray(weights, dtype=np.float64))
        if not self.dataset.is_held:
            return self.alike(dataset)
        other = copy(self)
        other.dataset, other._samples, other._compact = dataset, {}, None
        vars(other).pop("log_slopes", None)
        other._weigh()
        return other

    def as_scored_by(self, score: Score) -> "PackedTable":
        """The table with the states that the score counts."""
        return self if score.unused_states else self.without_unused_states()

    def without_unused_states(self) -> "PackedTable":
        """With only the states that some row of any weight has. It is itself if all are used."""
        if self._compact is None:
            dataset = without_unused_states(self.dataset)
            if dataset is self.dataset:
                self._compact = False
            else:
                self._compact = self.alike(dataset)
        return self._compact or self

    def sample(self, n_rows: int) -> "PackedTable":
        """So many rows of weight 1, on the same back end, but no more than the weights sum to."""
        rows = self.dataset.sample(max(min(n_rows, round(self.total)), 1), self.threads)
        return self.alike(rows)

    def effective_rows(self) -> int:
        """`n_rows`, made independent of the order of the rows, which can hide their repeats.

        A sample's size must come from this, or the order would change the graph.
        """
        return n_rows_if_pooled(self.dataset, self.threads)

    def subsample(self, *, counted: bool = True) -> "PackedTable | None":
        """A sample to search first, if the table is long. Only counting gains from repeats."""
        # With a margin, since `effective_rows` is an estimate.
        if counted and self.n_rows < 0.9 * _SAMPLE_RATIO * _MIN_SAMPLE:
            return None
        n_rows = (self.effective_rows() if counted else self.dataset.n_rows) // _SAMPLE_RATIO
        return self.sample(min(n_rows, MAX_SAMPLE)) if n_rows >= _MIN_SAMPLE else None

    def counts(self, columns: Sequence[int], child: int = -1, masks: Sequence[int] = ()) -> Floats:
        """The weight in each cell, one axis a column, on the rows that count towards `child`."""
        self.dataset.require_discrete("A table of counts", columns)
        work = f"A table of {listing(self.dataset.names[column] for column in columns)}"
        if len(columns) > _MAX_AXES:
            raise GpubnError(f"{work} has more than {_MAX_AXES} axes. Use fewer columns.")
        cells = math.prod(float(self.arities[column]) for column in columns)
        require_memory(24 * cells, work, "Use fewer columns, or fewer states.")
        counts = self.backend.counts(columns, [self.masks.as_child.item(child), *masks])
        return np.asarray(counts * self.unit)

    def weight_in(self, masks: Positions) -> Floats:
        """For each row of a batch of masks, the weight of the rows that are in all of them."""
        if masks.max(initial=-1) < 0:
            return np.full(len(masks), self.total)
        if not self.dataset.is_held:
            distinct, places = distinct_sets(np.sort(masks, axis=1))
            none = np.zeros((len(distinct), 0), np.int32)
            tables = self.backend.tallies(none, distinct, len(self.arities))
            return np.asarray(tables[places, 0] * self.unit)
        weights = None if self._held_weights is None else self._held_weights.astype(np.float64)
        return self._held_masks.weight_in(masks, weights) * self.unit

    def subset(self, variables: Sequence[int], masks: Positions) -> Dataset | None:
        """Only these variables, in the rows that are in all the masks; None if they weigh nothing.

        A regression needs its rows side by side. Whatever is counted has no use for this copy.
        """
        if not self.dataset.is_held:
            change = partial(_subset, list(variables), RowMasks(*self.masks), masks)
            return part if (part := self.dataset.changed(change, self.threads)).n_rows else None
        kept = self.masks.rows_in(masks)
        if self.dataset.weights is not None:
            kept &= self.dataset.weights > 0
        return self.dataset.select(variables).take(kept) if kept.any() else None

    @property
    def samples(self) -> Samples:
        """What regressions are fitted to. The table must have no missing value."""
        return self._samples_of(curves=False)

    @property
    def samples_with_curves(self) -> Samples:
        return self._samples_of(curves=True)

    def _samples_of(self, *, curves: bool) -> Samples:
        dataset, were_set = self.dataset, self.intervened_on
        if curves not in self._samples and dataset.is_long:
            totals = {
                x: self.total if x is None else self.totals.item(x) for x in (None, *were_set)
            }
            where = self.backend_name, self.threads
            self._samples[curves] = long_samples_of(dataset, totals, *where, curves)
        elif curves not in self._samples:
            self._samples[curves] = samples_of(dataset, self._design(curves), were_set)
        return self._samples[curves]

    @cached_property
    def log_slopes(self) -> Floats:
        return log_slopes_of(self.dataset, self.threads)

    def _weigh(self) -> None:
        self._find_totals()
        whole = whole_weights(self.dataset, self.unit)
        self._held_weights = whole if self._repeats is None else self._repeats.pooled(whole)
        self.backend = self._unweighted
        if self._held_weights is not None:
            self.backend = self._unweighted.reweighted(self._held_weights)

    def _find_totals(self) -> int:
        """Gives the weight of all rows, in units."""
        dataset, empty = self.dataset, self.dataset.empty
        self.unit = 1.0 if empty.weights is None else _unit_of(dataset)
        weights = np.append(dataset.n_rows, np.zeros(len(self.arities)))
        if empty.weights is not None or empty.intervened is not None:
            weights = dataset.in_blocks(on_device=True).summed(
                partial(_weights_by_intervention, self.unit)
            )
        self.total = float(weights.sum()) * self.unit
        # For each variable, the weight of the rows in which it was not set.
        self.totals = self.total - weights[1:] * self.unit
        self.intervened_on: list[int] = np.flatnonzero(weights[1:]).tolist()
        return int(weights.sum())


def without_unused_states(dataset: Dataset) -> Dataset:
    """The same rows, for scores and tests only: a variable with fewer states reads no cells."""
    # The first rows mostly show every state, which spares a pass over a long table.
    doubted = np.flatnonzero(dataset.arities > 1)
    is_used = _used_states(dataset.take(slice(_FIRST_ROWS)), doubted)
    doubted = doubted[is_used.sum(axis=1) < dataset.arities[doubted]]
    if not len(doubted):
        return dataset
    is_used = dataset.in_blocks(on_device=True).summed(partial(_used_states, positions=doubted))
    # A latent variable shows none of its states, and needs them all.
    pairs = zip(doubted.tolist(), map(np.flatnonzero, is_used), strict=True)
    kept = {at: used for at, used in pairs if 0 < len(used) < dataset.arities[at]}
    return dataset.changed(partial(_with_states, kept)) if kept else dataset


def _used_states(block: Dataset, positions: Integers) -> Flags:
    """[variable, code]."""
    rows = slice(None) if block.weights is None else block.weights > 0
    lines = (block.codes[at][rows].astype(np.intp) for at in positions.tolist())
    counts = [to_host(np.bincount(line, None, MISSING_CODE + 1)) for line in lines]
    return np.asarray(np.reshape(counts, (-1, MISSING_CODE + 1))[:, :-1] > 0)


def _with_states(kept: dict[int, Integers], block: Dataset) -> Dataset:
    variables, codes = list(block.variables), block.codes.copy()
    for at, used in kept.items():
        # A row without weight may hold a state that goes, and takes the first instead.
        places = np.zeros(MISSING_CODE + 1, dtype=np.uint8)
        places[used], places[MISSING_CODE] = np.arange(len(used)), MISSING_CODE
        codes[at] = places[codes[at]]
        variables[at] = replace(variables[at], states=tuple(variables[at].states[x] for x in used))
    return replace(block, variables=tuple(variables), codes=codes)


def _design_of(dataset: Dataset, backend: str, curves: bool) -> Design:
    return design_of(dataset.representative(), backend, curves=curves)


def _subset(variables: list[int], numbered: RowMasks, masks: Positions, block: Dataset) -> Dataset:
    if block.n_rows:
        numbered = numbered.for_rows(block.codes, block.intervened)
        block = block.take(numbered.rows_in(masks) & (block.row_weights > 0))
    return block.select(variables)


def sampled_share(n_rows: int) -> float:
    """About what share of so many rows `subsample` takes, or 1 if they are too few."""
    n_sampled = min(n_rows // _SAMPLE_RATIO, MAX_SAMPLE)
    return n_sampled / n_rows if n_sampled >= _MIN_SAMPLE else 1.0


def work_on(dataset: Dataset, n_tables: float, threads: int) -> Work:
    """What a `PackedTable` would choose its back end by, without packing anything."""
    repeats = find_repeats(dataset) if dataset.is_held else None
    n_rows = dataset.n_rows if repeats is None else len(repeats.examples)
    return _work(dataset, n_rows, n_tables, threads)


def _work(dataset: Dataset, n_rows: int, n_tables: float, threads: int) -> Work:
    n, n_numbers, n_columns = len(dataset.variables), len(dataset.continuous), 0
    if n_numbers:
        n_bends = MAX_BENDS * n_numbers * (n_numbers <= MAX_WITH_CURVES)
        # Most of a long table's bends are made for its sample only.
        n_bends = n_bends * MAX_SAMPLE // max(dataset.n_rows, MAX_SAMPLE)
        n_columns = int(dataset.arities.sum()) + n_numbers + n_bends
    # A family is a count table only if its child is discrete.
    return Work(n, n_rows, n_tables * (1 - n_numbers / max(n, 1)), threads, n_columns)


def _unit_of(dataset: Dataset) -> float:
    """A power of two, as whole multiples of which the weights are counted."""
    # From the largest weight, since a sum would depend on the order of the rows.
    most = dataset.weight_range[1] * dataset.n_rows
    unit = 2.0 ** (math.frexp(most)[1] - 52)
    used_bits = reduce(or_, dataset.select([]).in_blocks().listed(partial(_used_bits, unit)))
    # Halves or eighths need few bits, and are then counted almost as quickly as whole rows.
    unit *= used_bits & -used_bits or 1
    return float(min(unit, 1.0) if most < 2**52 else unit)


def _used_bits(unit: float, block: Dataset) -> int:
    return int(np.bitwise_or.reduce(np.rint(block.row_weights / unit).astype(np.int64)))


def _weights_by_intervention(unit: float, block: Dataset) -> Floats:
    """In units: first of the rows in which nothing was set, and then for each variable."""
    targets = np.full(block.n_rows, -1) if block.intervened is None else to_host(block.intervened)
    found = np.bincount(targets + 1, whole_weights(block, unit), len(block.variables) + 1)
    return found.astype(np.float64)
