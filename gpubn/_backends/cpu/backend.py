"""The `cpu` back end: a call is cut into tasks, and threads count each densely or sparsely."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, Self

import numpy as np

from gpubn._additions import BestAdditions, Wanted, select_additions
from gpubn._arrays import Codes, Floats, Integers, Positions
from gpubn._backends.cpu.dense import (
    MAX_COMMON,
    MAX_KEYS,
    NO_KEY,
    CellCounts,
    SortScratch,
    count_cells,
)
from gpubn._backends.cpu.packing import (
    VECTOR_BITS,
    VECTOR_BYTES,
    Columns,
    Packed,
    aligned_zeros,
    pack,
    rounded_up,
    tile_rows,
    weigh,
)
from gpubn._backends.cpu.sparse import MAX_BASE, SparseScratch, add_counts, answer_sparsely
from gpubn._backends.cpu.summing import SumScratch, Tasks, TermTables, sum_terms, term_table
from gpubn._backends.cpu.tallies import write_lines
from gpubn._backends.cpu.vectors import ROW_GROUP
from gpubn._backends.masks import RowMasks
from gpubn._backends.protocol import Backend, Penalties
from gpubn._backends.terms import Term, combinations, distinct_priors
from gpubn._threads import in_ranges

# Rough seconds: to sort a row; to add one vector of its bits, by a light weight and by a heavy one;
# to look up one count's term; and to tally one variable of one row the sparse way.
_SORT, _LIGHT_VECTOR, _HEAVY_VECTOR, _LOOK_UP, _TALLY = 1.5e-9, 4e-10, 1e-8, 7e-10, 4e-9
# To add a tile's rows to one count.
_UPDATE = 3e-10
# A group's count tables should stay in the cache, and one task's in modest memory.
_BYTES_A_GROUP, _MAX_BYTES_A_TASK = 1 << 21, 1 << 27
# So many tasks share a tile at least, if the table has several.
_MIN_GROUP = 16
_SCORES_AT_ONCE = 1 << 17
# Term tables reach this far, or less far where the prior differs from one family to the next.
_MAX_TABLED, _MAX_TABLED_FOR_SHARED_PRIOR = 1 << 16, 1 << 11


class _Batch(NamedTuple):
    tasks: Tasks
    tables: TermTables
    # For each task: its cells, and how many may hold rows. No slots means the sparse way.
    n_keys: Integers
    n_slots: Integers
    seconds: Floats


def _count_width(columns: Columns, are_heavy: bool) -> int:
    """The length of a row of counts. Heavy weights are added to whole vectors only."""
    return rounded_up(int(columns.column_starts[-1]), VECTOR_BITS if are_heavy else VECTOR_BYTES)


class _Workspace:
    """It is made for one table, and for heavy weights (64-bit counts) or light ones (32-bit)."""

    def __init__(self, table: Packed, columns: Columns, are_heavy: bool) -> None:
        self._n, self._n_rows = table.codes.shape
        self._width = _count_width(columns, are_heavy) if len(table.bit_rows) else 0
        self._dtype: Any = np.int64 if are_heavy else np.int32
        self._counts = aligned_zeros((0, self._width), self._dtype)
        self.histograms = aligned_zeros((256 * VECTOR_BYTES,), np.int64) if are_heavy else None
        size = tile_rows(self._n_rows)
        self.sorting = SortScratch(
            keys=np.zeros(size, dtype=np.uint16),
            unsorted=np.empty(size // 64, dtype=np.int64),
            listed=np.empty(size, dtype=np.uint16),
            tallies=np.empty(MAX_KEYS, dtype=np.uint32),
            rows=np.empty(ROW_GROUP * (size + 4), dtype=np.uint16),
            run_keys=np.empty(size + MAX_COMMON, dtype=np.int64),
            run_starts=np.empty(size + MAX_COMMON, dtype=np.int64),
            run_sizes=np.empty(size + MAX_COMMON, dtype=np.int64),
        )
        self.summing = SumScratch(
            sums=np.zeros(self._n + 1, dtype=np.int64),
            rests=np.empty(self._n + 1, dtype=self._dtype),
            merged=np.empty(self._width, dtype=self._dtype),
            firsts=np.empty(len(columns.arities), dtype=np.int64),
        )

    @cached_property
    def sparse(self) -> SparseScratch:
        return SparseScratch(
            rows=np.empty((2, self._n_rows), dtype=np.uint32),
            endings=np.empty(self._n_rows, dtype=np.uint8),
            digits=np.empty(self._n_rows, dtype=np.uint16),
            digit_starts=np.empty(MAX_BASE, dtype=np.int64),
            tallies=np.zeros((2, 256), dtype=np.int64),
            seen=np.empty((2, 256), dtype=np.uint8),
            sums=self.summing.sums,
        )

    def cell_counts(self, n_keys: Integers, n_slots: Integers, *, extended: bool) -> CellCounts:
        """Empty count tables for a group of tasks. Unless `extended`, they have only totals."""
        size = len(n_keys)
        key_starts, slot_starts = np.zeros(size + 1, np.int64), np.zeros(size + 1, np.int64)
        all_keys = np.add.accumulate(n_keys, out=key_starts[1:]).item(-1)
        all_slots = np.add.accumulate(n_slots, out=slot_starts[1:]).item(-1)
        if extended and len(self._counts) < all_slots:
            self._counts = aligned_zeros((2 * all_slots, self._width), self._dtype)
        return CellCounts(
            key_starts=key_starts,
            slot_starts=slot_starts,
            overflowed=np.zeros(size, dtype=np.bool_),
            next_slots=slot_starts[:-1].copy(),
            common=np.empty((size, MAX_COMMON + 1), dtype=np.int64),
            slots=np.full(all_keys, -1, dtype=np.int32),
            totals=np.empty(all_slots, dtype=np.int64),
            counts=self._counts if extended else np.empty((all_slots, 0), self._dtype),
        )


class _Kept:
    """What one call leaves for the next. Copies of a back end share it, and a pickle has none."""

    def __init__(self) -> None:
        # Workspaces that no thread is using, for light and for heavy weights.
        self.idle: dict[bool, list[_Workspace]] = {False: [], True: []}
        self.term_table = lru_cache(512)(term_table)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Kept, ()


class CpuBackend(Backend):
    def __init__(self, codes: Codes, arities: Positions, masks: RowMasks, threads: int) -> None:
        self._table, self._columns = pack(codes, arities, masks, threads)
        self._masks, self._threads, self._n = masks, threads, len(arities)
        self._kept, self._with_none = _Kept(), np.append(arities, 1)
        self._weights = weigh(None, codes.shape[1])
        # The counts of all rows. It is empty until they are first needed.
        self._whole = np.zeros(0, dtype=np.int64)

    def __getstate__(self) -> dict[str, Any]:
        """A block on disk is unpickled for every call, and must not count its whole each time."""
        self._count_whole()
        return vars(self)

    def reweighted(self, weights: Integers) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        other._weights, other._whole = weigh(weights, len(weights)), self._whole[:0]
        return other

    def counts(self, columns: Sequence[int], masks: Sequence[int] = ()) -> Integers:
        positions = np.array(columns, dtype=np.int32)
        every = np.array([*self._masks.observed[positions], *masks], dtype=np.int32)
        counts = np.zeros(self._table.arities[positions], dtype=np.int64)
        add_counts(self._table, positions, every, self._weights.values, counts.reshape(-1))
        return counts

    def tallies(self, sets: Positions, masks: Positions, first: int) -> Integers:
        arities, masks = self._table.arities, np.ascontiguousarray(masks, np.int32)
        # In a key, the first member varies fastest.
        members, firsts = sets[:, ::-1].copy(), np.full(len(sets), first, dtype=np.int32)
        n_cells = combinations(arities, sets).astype(np.int64)
        starts = np.append(0, np.cumsum(n_cells))
        lines = np.zeros((starts[-1], 1 + arities[first:].sum()), dtype=np.int64)
        n_keys, n_slots = n_cells + 1, np.minimum(n_cells + 1, self._table.codes.shape[1])
        is_dense = (n_keys <= MAX_KEYS) & (len(self._table.bit_rows) > 0)
        extended = first < self._n

        def tally(low: int, high: int) -> None:
            tasks = np.arange(low, high)
            for task in tasks[~is_dense[tasks]]:
                own = lines[starts[task] : starts[task + 1]]
                self._tally_from_bytes(sets[task], masks[task], first, own)
            with self._workspace() as workspace:
                for group in self._groups(n_keys, n_slots, tasks[is_dense[tasks]], extended):
                    cells = workspace.cell_counts(n_keys[group], n_slots[group], extended=extended)
                    self._count(members[group], masks[group], firsts[group], cells, workspace)
                    write_lines(self._table, self._columns, cells, first, starts[group], lines)

        self._count_whole()
        in_ranges(tally, self._costs(n_cells, sets.shape[1], first)[-1], self._threads)
        return lines

    def _tally_from_bytes(
        self, members: Positions, masks: Positions, first: int, lines: Integers
    ) -> None:
        columns, own = members[members >= 0].tolist(), masks.tolist()
        added = [[], *([y] for y in range(first, self._n))]
        np.concatenate(
            [self.counts(columns + y, own).reshape(len(lines), -1) for y in added], 1, out=lines
        )

    def families(
        self, term: Term, children: Positions, parents: Positions, masks: Positions | None = None
    ) -> Integers:
        batch = self._batch(term, children, parents, None, masks=masks)
        return self._answer(batch, self._threads).alone

    def additions(
        self, term: Term, children: Positions, parents: Positions, penalties: Penalties
    ) -> Integers:
        batch = self._batch(term, children, parents, 0, penalties)
        return self._answer(batch, self._threads).extended

    def gains(self, term: Term, children: Positions, parents: Positions) -> Integers:
        # With no missing value, one sum without the added variable serves for all of them.
        batch = self._batch(term, children, parents, 0, as_gains=self._columns.has_missing)
        tasks = self._answer(batch, self._threads)
        return np.subtract(tasks.extended, tasks.alone[:, None], out=tasks.extended)

    def extensions(self, term: Term, sets: Positions, firsts: Positions) -> Integers:
        return self._answer(self._batch(term, -1, sets, firsts), self._threads).extended

    def best_additions(
        self,
        term: Term,
        children: Positions,
        parents: Positions,
        penalties: Penalties,
        wanted: Wanted,
    ) -> BestAdditions:
        """Each thread chooses from a few rows of scores while they are still in its cache."""
        best, step = BestAdditions.empty(len(children), wanted), max(_SCORES_AT_ONCE // self._n, 16)

        def choose(first: int, last: int) -> None:
            for start in range(first, last, step):
                part = slice(start, min(start + step, last))
                own = penalties._replace(by_arity=penalties.by_arity[part])
                rows = self._answer(self._batch(term, children[part], parents[part], 0, own), 1)
                best.put(part, select_additions(children[part], rows.extended, wanted))

        self._count_whole()
        n_cells = combinations(self._table.arities, parents) * self._with_none[children]
        in_ranges(choose, self._costs(n_cells, parents.shape[1] + 1, 0)[-1], self._threads)
        return best

    def _batch(
        self,
        term: Term,
        children: Positions | int,
        sets: Positions,
        firsts: Positions | int | None,
        penalties: Penalties | None = None,
        *,
        masks: Positions | None = None,
        as_gains: bool = False,
    ) -> _Batch:
        """With no `firsts`, no variable is added."""
        size, arities, classes = len(sets), self._table.arities, self._columns.arities
        members = np.empty((size, sets.shape[1] + 1), dtype=np.int32)
        members[:, 0], members[:, 1:] = children, sets
        q, r = combinations(arities, sets), self._with_none[members[:, 0]]
        priors, table_rows = distinct_priors(term, q, r, classes)
        if penalties is None:
            penalties = Penalties(np.zeros((size, len(classes)), np.int64), -1 << 63)
        first = self._n if firsts is None else firsts
        tasks = Tasks(
            members=members,
            masks=np.ascontiguousarray(self._masks.of_families(children, sets, masks), np.int32),
            firsts=np.full(size, first, dtype=np.int32),
            as_gains=as_gains,
            table_rows=table_rows,
            penalties=np.ascontiguousarray(penalties.by_arity),
            floor=int(penalties.floor),
            extended=np.zeros((size, 0 if firsts is None else self._n), dtype=np.int64),
            alone=np.empty(size, dtype=np.int64),
        )
        return _Batch(
            tasks, self._tables(term, priors), *self._costs(q * r, members.shape[1], first)
        )

    def _tables(self, term: Term, priors: Floats) -> TermTables:
        length = min(
            self._weights.total + 1, _MAX_TABLED_FOR_SHARED_PRIOR if term.shared else _MAX_TABLED
        )
        length = 1 if self._weights.are_heavy else length
        rows = [self._kept.term_table(term, prior, length) for prior in priors.tolist()]
        values = rows[0][None] if len(rows) == 1 else np.array(rows, np.int64).reshape(-1, length)
        return TermTables(values, priors, float(term.unit), float(term.scale))

    def _costs(
        self, n_cells: Floats | Integers, n_members: int, firsts: Positions | int
    ) -> tuple[Integers, Integers, Floats]:
        """The last three fields of a `_Batch`."""
        n_rows, n_vectors = self._table.codes.shape[1], len(self._table.last_variables)
        width = _count_width(self._columns, self._weights.are_heavy)
        n_tiles, share = len(self._table.bit_rows), (self._n - firsts) / self._n
        sparse_seconds = n_rows * _TALLY * (self._n * share + n_members)
        a_vector = _HEAVY_VECTOR if self._weights.are_heavy else _LIGHT_VECTOR
        row_seconds = n_rows * (_SORT + a_vector * share * n_vectors)
        seconds_a_slot = _LOOK_UP * (share * (width + self._n) + 8)
        # How many cells hold rows is known only afterwards. Past this many, the sparse way is
        # quicker, and the task is handed over to it.
        most = min(_MAX_BYTES_A_TASK / (8 * width + 8), n_rows)
        limit = np.minimum(2 * sparse_seconds / seconds_a_slot + 8, most)
        is_dense = n_cells < (min(MAX_KEYS, 8 * n_rows + 256) if n_tiles else 0)
        # One more cell takes the rows that do not count.
        n_keys = ((n_cells + 1) * is_dense).astype(np.int64)
        n_filled = n_keys if len(self._masks.bits) else n_keys - is_dense
        n_slots = np.minimum(n_filled, limit).astype(np.int64)
        # Each tile of rows adds to the counts of every slot once more.
        seconds_a_slot += _UPDATE * share * width * n_tiles
        seconds = np.where(is_dense, row_seconds + n_slots * seconds_a_slot, sparse_seconds)
        return n_keys, n_slots, seconds

    def _answer(self, batch: _Batch, threads: int) -> Tasks:
        self._count_whole()
        is_sparse = batch.n_slots == 0
        dense = batch.n_slots.nonzero()[0]
        sizes, extended = (batch.n_keys, batch.n_slots), bool(batch.tasks.extended.size)

        def count_densely(first: int, last: int) -> None:
            with self._workspace() as workspace:
                for group in self._groups(*sizes, dense[first:last], extended):
                    is_sparse[group] = self._count_group(batch, group, workspace)

        in_ranges(count_densely, batch.seconds[dense], threads)
        sparse = is_sparse.nonzero()[0]

        def count_sparsely(first: int, last: int) -> None:
            table, weights = (self._table, self._columns), self._weights.values
            with self._workspace() as workspace:
                group = sparse[first:last]
                answer_sparsely(*table, weights, batch.tables, batch.tasks, group, workspace.sparse)

        if len(sparse):
            in_ranges(count_sparsely, batch.seconds[sparse], threads)
        return batch.tasks

    def _groups(
        self, n_keys: Integers, n_slots: Integers, tasks: Integers, extended: bool
    ) -> list[Integers]:
        width = _count_width(self._columns, self._weights.are_heavy) if extended else 0
        n_bytes = n_slots[tasks] * (4 * width + 8) + 4 * n_keys[tasks]
        if n_bytes.sum() < _BYTES_A_GROUP:
            return [tasks] if len(tasks) else []
        if len(self._table.bit_rows) > 4:
            n_bytes = np.maximum(np.minimum(n_bytes, _BYTES_A_GROUP // _MIN_GROUP), n_bytes // 16)
        return np.split(tasks, np.flatnonzero(np.diff(np.cumsum(n_bytes) // _BYTES_A_GROUP)) + 1)

    def _count_group(self, batch: _Batch, group: Integers, workspace: _Workspace) -> np.ndarray:
        """Answer the tasks that fit their slots, and flag the others."""
        table, columns, tasks, tables = self._table, self._columns, batch.tasks, batch.tables
        extended = bool(tasks.extended.size)
        cells = workspace.cell_counts(batch.n_keys[group], batch.n_slots[group], extended=extended)
        self._count(tasks.members[group], tasks.masks[group], tasks.firsts[group], cells, workspace)
        sum_terms(table.arities, columns, tables, tasks, group, cells, workspace.summing)
        return cells.overflowed

    def _count(
        self,
        members: Positions,
        masks: Positions,
        firsts: Positions,
        cells: CellCounts,
        workspace: _Workspace,
    ) -> None:
        shared = self._table, self._weights, self._whole, workspace.histograms
        count_cells(*shared, members, masks, firsts, cells, workspace.sorting)

    def _count_whole(self) -> None:
        """The counts of all rows, from which each task's commonest cell follows."""
        if len(self._whole) or not len(self._table.bit_rows):
            return
        none, one = np.zeros((1, 0), dtype=np.int32), np.ones(1, dtype=np.int64)
        with self._workspace() as workspace:
            cells = workspace.cell_counts(2 * one, one, extended=True)
            cells.counts[0], cells.common[0] = 0, NO_KEY
            self._count(none, none, np.zeros(1, dtype=np.int32), cells, workspace)
            self._whole = np.append(cells.counts[0], 0).astype(np.int64)

    @contextmanager
    def _workspace(self) -> Iterator[_Workspace]:
        idle = self._kept.idle[self._weights.are_heavy]
        try:
            workspace = idle.pop()
        except IndexError:
            workspace = _Workspace(self._table, self._columns, self._weights.are_heavy)
        yield workspace
        idle.append(workspace)
