"""One call on the device: a single upload, then counts, sums and scores for each group of tasks.

`kernels/common.cuh` describes the matrix of counts.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

import cupy
import numpy as np

from gpubn._additions import Wanted
from gpubn._arrays import Codes, Integers, Positions
from gpubn._backends.cuda.device import THREADS, DeviceArray, blocks, launch, launch_threads, parts
from gpubn._backends.cuda.plan import GROUP, Batch, Plan, Route, Tasks
from gpubn._backends.cuda.product import TILE, CellMasks, multiply
from gpubn._backends.cuda.sources import constant
from gpubn._backends.cuda.storage import DeviceTable, DeviceWeights, RowBlock, RowWeights
from gpubn._backends.protocol import Backend, Penalties
from gpubn._backends.reference import NumpyBackend
from gpubn._backends.terms import Term, distinct_priors

_RUN = constant("RUN")
_NO_FLOOR = int(np.iinfo(np.int64).min)
_MAX_TABLED = 1 << 20


class Call:
    """Nothing here waits for an answer. `extras` travel with the plan, as `self.extras`."""

    def __init__(
        self,
        weights: DeviceWeights,
        route: Route,
        term: Term,
        tasks: Tasks,
        penalties: Penalties | None = None,
        extras: Sequence[np.ndarray] = (),
        *,
        alone: bool = False,
        as_gains: bool = False,
    ) -> None:
        """If `alone`, no task adds a variable, and each has a single score."""
        self._as_gains = as_gains
        self._table = table = weights.table
        self._weights, self._term, self._tasks = weights, term, tasks
        self._plan = plan = Plan(table, weights, tasks, route)
        # A task's sums are for the variables from here on, and last for none.
        self._origin = table.n if alone else 0
        priors, which_priors = distinct_priors(term, plan.q, plan.r, table.class_arities)
        by_arity, self._floor = penalties or _no_penalties(table, len(plan.q))
        sent = table.link.send(*plan.arrays, priors, which_priors, by_arity, *extras)
        self._sent, self.extras = DevicePlan(*sent[:5]), sent[8:]
        self._priors, self._which_priors, self._penalties = sent[5:8]
        self.members = self._sent.members, plan.members.shape[1]
        self._classes = table.device_classes, len(table.class_arities)
        self._term_tables = self._tabulate(len(priors))

    def sums(self) -> Iterator[tuple[range, DeviceArray]]:
        """Each group of tasks, with its sums."""
        width = self._table.n + 1 - self._origin
        for group in self._plan.groups():
            if self._plan.on_host[group.start]:
                yield group, self._table.link.send(self._sums_on_host(group.start))[0]
                continue
            sums = cupy.zeros(len(group) * width, dtype=np.int64)
            for batch in self._plan.batches(group):
                self._add_terms(batch, sums)
            yield group, sums

    def write_scores(self, group: range, sums: DeviceArray, scores: DeviceArray) -> None:
        """`scores` has one entry for each task, or one for each task and variable."""
        n, width = self._table.n, len(scores) // len(group)
        launch_threads(
            "finish_scores",
            len(scores),
            *(self._sent.records, group.start, group.stop, *self.members, *self._classes),
            *(self._penalties, self._floor, sums, self._origin, n, width, scores),
        )

    def write_best(
        self, group: range, sums: DeviceArray, wanted: Wanted, best: DeviceArray
    ) -> None:
        """The extras must be those that `selection_extras` gives."""
        n, (allowed, places) = self._table.n, self.extras
        scores = cupy.empty(len(group) * n, dtype=np.int64)
        self.write_scores(group, sums, scores)
        helpful = cupy.empty(len(scores), dtype=np.int32), cupy.zeros(len(group), dtype=np.int32)
        rows = group.start, group.stop, *self.members, scores, n
        answer = len(best) // len(group), best
        rules = wanted.min_gain, allowed, wanted.allowed is not None
        launch_threads("list_helpful", len(scores), *rows, *rules, *helpful, *answer)
        spans = [(0, wanted.n_best)]
        if wanted.places is not None and wanted.n_earlier:
            spans.append((wanted.n_best, wanted.n_best + wanted.n_earlier))
        for ranks in spans:
            launch_threads("rank_helpful", len(scores), *rows, *helpful, places, *ranks, *answer)

    def _tabulate(self, n_priors: int) -> tuple[DeviceArray, int, float, float]:
        """A table of the term for each prior, with no more entries than there will be counts."""
        table, term = self._table, self._term
        n_counts = (self._plan.n_cells * (table.n + 1 - self._plan.firsts)).sum()
        n_entries = int(min(n_counts, _MAX_TABLED, table.share // 8))
        length = max(min(n_entries // n_priors, self._weights.total + 1), 1)
        tables = cupy.empty(n_priors * length, dtype=np.int64)
        shape = self._priors, n_priors, length
        launch_threads("fill_terms", len(tables), *shape, term.unit, term.scale, tables)
        return tables, length, term.unit, term.scale

    def _add_terms(self, batch: Batch, sums: DeviceArray) -> None:
        table, plan = self._table, self._plan
        counts = CountMatrix(table, self._weights, plan, self._sent, batch).counts
        n_sums = (batch.end - batch.begin) * (batch.last + 1 - batch.first)
        n_parts = parts(n_sums / THREADS, int(plan.n_cells[batch.begin : batch.end].max()) // 16)
        launch_threads(
            "sum_terms",
            n_sums * n_parts,
            *(self._sent.records, batch.begin, batch.end, *self.members, table.device_offsets),
            *(*self._classes, self._which_priors, self._priors, *self._term_tables),
            *(table.has_missing, self._as_gains, batch.first, batch.last, *counts),
            *(n_parts, self._origin, table.n, sums),
        )

    def _sums_on_host(self, task: int) -> Integers:
        table, term, host = self._table, self._term, on_host(self._weights)
        children, sets, firsts, row_masks = self._tasks.only(slice(task, task + 1))
        if children[0] < 0:
            row = host.extensions(term, sets, firsts)[0]
            # The set's own sum is needed only for a member that is to be added, and stands there.
            return np.append(row, row[sets.max(initial=0)])
        if self._origin == table.n:
            return host.families(term, children, sets, row_masks)
        if self._as_gains:
            return np.append(host.gains(term, children, sets), 0)
        row = host.additions(term, children, sets, _no_penalties(table, 1))[0]
        return np.append(row, row[children[0]])


def selection_extras(tasks: Tasks, wanted: Wanted) -> list[np.ndarray]:
    """The allowed parents of each task's child as bits, and each variable's place in the order."""
    allowed = np.zeros(0, dtype=np.uint8)
    if wanted.allowed is not None:
        allowed = np.packbits(wanted.allowed[tasks.children], axis=1, bitorder="little")
    return [allowed, np.asarray([] if wanted.places is None else wanted.places, dtype=np.int32)]


def tallies(
    weights: DeviceWeights, route: Route, sets: Positions, masks: Positions, first: int
) -> Integers:
    table = weights.table
    width = 1 + int(table.arities[first:].sum())
    if not len(sets):
        return np.zeros((0, width), dtype=np.int64)
    # On the device, the first member varies fastest.
    tasks = Tasks.of(table, -1, sets[:, ::-1], first)._replace(row_masks=masks.astype(np.int32))
    plan = Plan(table, weights, tasks, route, width)
    sent, found = DevicePlan(*table.link.send(*plan.arrays)), []
    for group in plan.groups():
        part = slice(group.start, group.stop)
        if plan.on_host[group.start]:
            found.append(on_host(weights).tallies(sets[part], masks[part], first))
            continue
        n_cells = int(plan.n_cells[part].sum())
        lines = cupy.empty(n_cells * width, dtype=np.int64)
        for batch in plan.batches(group):
            counts = CountMatrix(table, weights, plan, sent, batch).counts
            launch_threads(
                "write_tallies",
                n_cells * (batch.last + 1 - batch.first),
                *(table.device_offsets, table.has_missing, batch.first, batch.last, *counts),
                *(n_cells, first, width, lines),
            )
        found.append(table.link.fetch(lines).reshape(n_cells, width))
    return found[0] if len(found) == 1 else np.vstack(found)


def on_host(weights: DeviceWeights) -> Backend:
    """For the rare count table that no batch on the device can hold."""
    table = weights.table
    codes = table.codes if isinstance(table.codes, np.ndarray) else cast(Codes, _Fetched(table))
    host = NumpyBackend(codes, table.arities, table.masks, 1)
    return host if weights.values is None else host.reweighted(weights.values)


class _Fetched:
    """Codes on the device, as `NumpyBackend` reads them: one variable at a time."""

    def __init__(self, table: DeviceTable) -> None:
        self._table, self.shape = table, table.codes.shape

    def __getitem__(self, variable: int) -> Codes:
        return self._table.link.fetch(self._table.codes[int(variable)])


def _no_penalties(table: DeviceTable, n_tasks: int) -> Penalties:
    return Penalties(np.zeros((n_tasks, len(table.class_arities)), dtype=np.int64), _NO_FLOOR)


class DevicePlan(NamedTuple):
    """The device's copies of a `Plan`'s arrays of the same names."""

    records: DeviceArray
    members: DeviceArray
    row_masks: DeviceArray
    by_histogram: DeviceArray
    hashed: DeviceArray


class CountMatrix:
    """The count tables of a batch of tasks, filled block by block of rows."""

    def __init__(
        self, table: DeviceTable, weights: DeviceWeights, plan: Plan, sent: DevicePlan, batch: Batch
    ) -> None:
        self._table, self._plan, self._sent, self._batch = table, plan, sent, batch
        self._members = sent.members, plan.members.shape[1]
        self._row_masks = sent.row_masks, plan.row_masks.shape[1]
        self._columns = range(table.offsets[batch.first], table.offsets[batch.last])
        stride = len(self._columns) + 1
        n_cells, n_masks = (plan.records[batch.end, :2] - plan.records[batch.begin, :2]).tolist()
        words = cupy.zeros((1 + n_cells) * stride << weights.is_wide, dtype=np.uint32)
        # The kernels' `Counts`.
        self.counts = words, weights.is_wide

        by_histogram = self._own(plan.by_histogram, sent.by_histogram)
        n_tasks = batch.end - batch.begin
        masks = None
        if len(by_histogram) < n_tasks:
            masks = self._list_masks(weights.n_planes, weights.n_planes + n_masks)
        seconds = plan.seconds[batch.begin : batch.end].sum()
        seconds *= (batch.last + 1 - batch.first) / (table.n + 1 - plan.firsts.min())
        for span, rows in table.blocks():
            table.link.pace(seconds * len(span) / table.n_rows)
            row_weights = weights.of_block(span, rows.n_words)
            if masks is not None:
                self._count_by_product(rows, row_weights, masks)
            if len(by_histogram):
                self._count_by_histogram(rows, row_weights, by_histogram)
        if masks is not None:
            tasks = sent.records, batch.begin, batch.end
            launch_threads("fill_first_cells", n_tasks * stride, *tasks, stride, *self.counts)

    def _own(self, tasks: np.ndarray, sent: DeviceArray) -> DeviceArray:
        """This batch's part of an ascending list of tasks."""
        start, stop = np.searchsorted(tasks, self._batch[:2]).tolist()
        return sent[start:stop]

    def _list_masks(self, n_planes: int, n_masks: int) -> CellMasks:
        listed = cupy.empty(4 * n_masks, dtype=np.int32)
        reaches = cupy.zeros(blocks(n_masks, TILE), dtype=np.int32)
        launch_threads(
            "list_masks",
            n_masks,
            *(self._sent.records, self._batch.begin, self._batch.end, self._table.device_offsets),
            *(self._columns.stop, n_planes, n_masks, listed, reaches),
        )
        return CellMasks(None, listed, reaches, n_masks)

    def _count_by_product(self, rows: RowBlock, weights: RowWeights, masks: CellMasks) -> None:
        step = max(self._table.share // (4 * rows.n_words * TILE), 1) * TILE
        bits = cupy.empty(min(step, masks.n_masks) * rows.n_words, dtype=np.uint32)
        for start in range(0, masks.n_masks, step):
            size = min(step, masks.n_masks - start)
            part = CellMasks(bits, masks.listed[4 * start :], masks.reaches[start // TILE :], size)
            launch_threads(
                "make_masks",
                size * rows.n_words // _RUN,
                *(rows.columns, weights.planes, rows.n_words, self._table.device_offsets),
                *(self._table.has_missing, *self._members, rows.masks, *self._row_masks),
                *(part.listed, size, bits),
            )
            kernel = self._plan.kernel
            multiply(kernel, part, rows.columns, self._columns, rows.n_words, self.counts)

    def _count_by_histogram(self, rows: RowBlock, weights: RowWeights, listed: DeviceArray) -> None:
        batch, codes = self._batch, (rows.codes, rows.bits, rows.stripe, rows.n_rows)
        hashed = self._own(self._plan.hashed, self._sent.hashed)
        numbers = cupy.empty(len(hashed) * rows.n_rows, dtype=np.int32)
        if len(hashed):
            slots = cupy.zeros(2 * len(numbers), dtype=np.int32)
            launch_threads(
                "number_combinations",
                len(numbers),
                *(*codes, *self._members, hashed, len(hashed), slots, numbers),
            )
        n_groups = blocks(batch.last + 1 - batch.first, GROUP)
        n_parts = parts(len(listed) * n_groups, rows.n_rows // (32 * THREADS))
        launch(
            "count_rows",
            (len(listed), n_groups, n_parts),
            *(*codes, weights.values, weights.bytes_each, self._table.device_offsets),
            *(self._table.has_missing, self._sent.records, batch.begin, *self._members),
            *(rows.masks, rows.n_words, *self._row_masks, listed, numbers),
            *(batch.first, batch.last, *self.counts),
        )
