"""Planning a call on the host: how each task is counted, and which tasks are counted together."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from gpubn._arrays import Flags, Floats, Integers, Positions
from gpubn._backends.cuda.device import MAX_QUEUED_SECONDS
from gpubn._backends.cuda.product import PLAIN, TILE, Kernel, fastest_kernel, tensor_kernel
from gpubn._backends.cuda.sources import constant
from gpubn._backends.cuda.storage import DeviceTable, DeviceWeights
from gpubn._backends.terms import combinations

# Checks force a route, to reach every kernel. "cheapest" chooses one for each task.
Route: TypeAlias = Literal["cheapest", "histogram", "popcount", "tensor"]

BY_PRODUCT, BY_FULL_PRODUCT = constant("BY_PRODUCT"), constant("BY_FULL_PRODUCT")
BY_HISTOGRAM, BY_HASHING = constant("BY_HISTOGRAM"), constant("BY_HASHING")
GROUP = constant("GROUP")
# Seconds on a T4, modelled from its instruction rates and not measured: for one bit of the plain
# product, for one variable of one row in a histogram, and for one count's term.
_BIT, _TALLY, _TERM = 3e-14, 8e-12, 5e-11
# Making a mask costs about as much as multiplying it by so many columns.
_COLUMNS_A_MASK = 32
# A shorter product is not worth the trial of the tensor cores.
_MIN_SECONDS_FOR_TENSORS = 2e-3
_MAX_MASKS_A_TASK = 1 << 12
# The kernels number the rows of a matrix of counts in 32 bits.
_MAX_CELLS = 1 << 30
# What a batch holds on the device beside its counts.
_BYTES_A_TASK, _BYTES_A_SCORE, _BYTES_A_HASHED_ROW, _BYTES_A_MASK = 64, 20.0, 12.0, 16


class Tasks(NamedTuple):
    """Each has a child or −1, a set, and the first variable to add to them, or n to add none."""

    children: Positions
    sets: Positions
    firsts: Positions
    # All the row masks of each, as `RowMasks.of_families` gives them.
    row_masks: Positions

    @classmethod
    def of(
        cls,
        table: DeviceTable,
        children: Positions | int,
        sets: Positions,
        firsts: Positions | int,
        masks: Positions | None = None,
    ) -> "Tasks":
        row_masks = table.masks.of_families(children, sets, masks).astype(np.int32)
        size = len(sets)
        return cls(
            np.full(size, children, np.int32), sets, np.full(size, firsts, np.int32), row_masks
        )

    def only(self, part: slice) -> "Tasks":
        return Tasks(*(field[part] for field in self))


class Batch(NamedTuple):
    """Tasks that are counted together, with the variables from `first` up to `last`."""

    begin: int
    end: int
    first: int
    last: int


class Plan:
    def __init__(
        self,
        table: DeviceTable,
        weights: DeviceWeights,
        tasks: Tasks,
        route: Route,
        n_tallies: int = 0,
    ) -> None:
        """If the tables themselves are wanted, each cell has `n_tallies` numbers in the answer."""
        self._table, self.firsts, self.row_masks = table, tasks.firsts, tasks.row_masks
        self.members = np.column_stack([tasks.children, tasks.sets]).astype(np.int32)
        self.q = combinations(table.arities, tasks.sets)
        self.r = np.append(table.arities, 1).astype(np.int32).take(tasks.children)
        # No more combinations occur than there are rows, so beyond that they are numbered anew.
        is_hashed = (self.q > 2 * table.n_rows + 256) & (not n_tallies)
        n_cells: Floats = np.where(is_hashed, float(table.n_rows), self.q) * self.r

        self._count_size = 8 if weights.is_wide else 4
        adds = int(self.firsts.min()) < table.n
        has_rows = adds or tasks.children[0] < 0
        other_bytes = _BYTES_A_HASHED_ROW * table.n_rows * is_hashed.astype(np.float64)
        other_bytes += _BYTES_A_TASK + _BYTES_A_SCORE * table.n * bool(has_rows)
        other_bytes += 8 * n_tallies * n_cells
        # A task is left to the host if its counts do not fit even for one added variable, or if
        # its combinations would be numbered differently in each block of rows.
        min_bytes = (n_cells + 1) * self._count_size * (table.max_codes if adds else 1)
        self.on_host = (min_bytes + other_bytes > table.count_bytes) | (n_cells > _MAX_CELLS)
        self.on_host |= is_hashed & (not table.is_resident)
        n_cells[self.on_host] = 1

        # Where every row counts, the first cell is what the others leave.
        has_all_rows = (self.row_masks < 0).all(axis=1)
        n_masks = (n_cells - has_all_rows) * weights.n_planes
        may_multiply = ~is_hashed & (n_masks <= _MAX_MASKS_A_TASK) & (weights.n_planes > 0)
        self.kernel, by_product, self.seconds = self._choose(n_cells, n_masks, may_multiply, route)
        n_masks *= by_product
        products = np.where(has_all_rows, BY_PRODUCT, BY_FULL_PRODUCT)
        routes = np.where(by_product, products, np.where(is_hashed, BY_HASHING, BY_HISTOGRAM))
        self.records = _records(n_cells, n_masks, is_hashed, routes, self.firsts)
        self.by_histogram = np.flatnonzero(~by_product).astype(np.int32)
        self.hashed = np.flatnonzero(is_hashed).astype(np.int32)
        self.n_cells, self._other_bytes = n_cells, other_bytes + _BYTES_A_MASK * n_masks

    @property
    def arrays(self) -> list[np.ndarray]:
        """What the kernels read, in the order of `DevicePlan`."""
        return [self.records, self.members, self.row_masks, self.by_histogram, self.hashed]

    def groups(self) -> Iterator[range]:
        """Runs of tasks whose counts fit on the device together. A task may be too wide alone."""
        table = self._table
        width = int(table.offsets[-1] - table.offsets[self.firsts.min()]) + 1
        n_bytes = self.n_cells * (width * self._count_size) + self._other_bytes
        room = max(table.count_bytes - width * self._count_size, 1)
        shares = np.maximum(n_bytes / room, self.n_cells / _MAX_CELLS)
        if table.is_resident:
            # Otherwise each group sends the table again, so only memory may end one.
            shares = np.maximum(shares, self.seconds / MAX_QUEUED_SECONDS)
        ends = np.append(0, np.cumsum(np.where(self.on_host, 2, np.minimum(shares, 2))))
        begin = 0
        while begin < len(shares):
            end = max(int(np.searchsorted(ends, ends[begin] + 1, "right")) - 1, begin + 1)
            yield range(begin, end)
            begin = end

    def batches(self, group: range) -> Iterator[Batch]:
        """One batch, unless a task is so large that its variables must take turns."""
        offsets, n = self._table.offsets, self._table.n
        cuts = [int(self.firsts[group.start : group.stop].min())]
        if len(group) == 1:
            room = self._table.count_bytes - self._other_bytes[group.start]
            width = int(room / self._count_size / (self.n_cells[group.start] + 1)) - 1
            while offsets[-1] - offsets[cuts[-1]] > width and cuts[-1] < n - 1:
                fitting = int(np.searchsorted(offsets, offsets[cuts[-1]] + width, "right")) - 1
                cuts.append(max(fitting, cuts[-1] + 1))
        return (Batch(group.start, group.stop, *span) for span in pairwise([*cuts, n]))

    def _choose(
        self, n_cells: Floats, n_masks: Floats, may_multiply: Flags, route: Route
    ) -> tuple[Kernel, Flags, Floats]:
        """The product's kernel, the tasks that go by it, and each task's seconds."""
        table = self._table
        n_columns = table.offsets[-1] + 1 - table.offsets.take(self.firsts)
        n_variables = table.n + 1 - self.firsts
        to_find_cells = (n_variables // GROUP + 1) * (self.members.shape[1] / 2)
        histogram = (n_variables + to_find_cells) * (table.n_rows * _TALLY)
        product = n_masks * (n_columns // TILE + 1) * (TILE * table.n_rows * _BIT)
        kernel = PLAIN
        if route == "tensor":
            kernel = tensor_kernel(table.link) or PLAIN
        elif route == "cheapest":
            at_stake = np.minimum(product, histogram).sum(where=may_multiply)
            kernel = fastest_kernel(table.link) if at_stake > _MIN_SECONDS_FOR_TENSORS else PLAIN
        product = product / kernel.speed + n_masks * (_COLUMNS_A_MASK * table.n_rows * _BIT)
        by_product = may_multiply & (
            product < histogram if route == "cheapest" else route != "histogram"
        )
        terms = n_cells * (n_columns + n_variables) * _TERM
        return kernel, by_product, np.where(by_product, product, histogram) + terms


def _records(
    n_cells: Floats, n_masks: Floats, is_hashed: Flags, routes: Integers, firsts: Positions
) -> Integers:
    """The kernels' `Task` for each task, and one more."""
    records = np.zeros((len(routes) + 1, 5), dtype=np.int64)
    for place, sizes in enumerate((n_cells, n_masks, is_hashed)):
        records[1:, place] = np.cumsum(sizes.astype(np.int64))
    records[:-1, 3], records[:-1, 4] = routes, firsts
    return records
