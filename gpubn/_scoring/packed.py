"""A table packed on a back end, with its weights, interventions and missing values."""

import math
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cache, partial
from typing import Self

import numpy as np

from gpubn._arrays import Floats, Integers
from gpubn._backends import Work, array_module, build_backend, choose_backend
from gpubn._backends.protocol import Backend
from gpubn._errors import GpubnError
from gpubn._memory import require_memory
from gpubn._names import listing
from gpubn._regression.design import Design
from gpubn._scoring.regressed.samples import Samples
from gpubn._scoring.rows import as_counted, find_repeats, n_rows_if_pooled, row_hashes, sample_rows
from gpubn._table.dataset import Dataset
from gpubn._threads import usable_threads

_MAX_AXES = 64
# A long table is first searched on a sample so many times shorter, if that is this long at least.
_SAMPLE_RATIO, _MIN_SAMPLE = 8, 10_000


class PackedTable:
    """Back ends know only whole weights, so fractions reach them as multiples of `unit`.

    `n_tables` is roughly how many count tables will be asked for, from which `"auto"` chooses a
    back end. It is one for each column by default.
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
        codes, arities = as_counted(dataset)
        self._repeats = find_repeats(codes, arities)
        if self._repeats is not None:
            codes = codes.take(self._repeats.examples, axis=1)
        # The rows that the back end holds, which are fewer than the table's if many repeat.
        self.n_rows = codes.shape[1]
        self.work = _work(dataset, self.n_rows, n_tables or len(codes), self.threads)
        self.backend_name = choose_backend(backend, self.work)
        self._unweighted = build_backend(self.backend_name, codes, arities, self.threads)
        numbers = np.empty((0, dataset.n_rows)) if dataset.numbers is None else dataset.numbers
        xp = array_module(self.backend_name)
        # These are made when first needed, and shared by every weighting of the rows.
        self._hashes = cache(partial(row_hashes, dataset))
        self._design = cache(partial(Design, dataset.codes, dataset.arities, numbers, xp))
        self._weigh(dataset)

    def reweighted(self, weights: Floats) -> Self:
        """The same packed rows with `weights` in place of the table's own."""
        other = copy(self)
        other._weigh(replace(self.dataset, weights=np.asarray(weights, dtype=np.float64)))
        return other

    def sample(self, n_rows: int) -> "PackedTable":
        """So many rows of weight 1, on the same back end, but no more than the weights sum to."""
        rows = sample_rows(self.dataset, self._hashes(), max(min(n_rows, round(self.total)), 1))
        return PackedTable(rows, self.backend_name, self.threads)

    def effective_rows(self) -> int:
        """`n_rows`, made independent of the order of the rows, which can hide their repeats.

        A sample's size must come from this, or the order would change the graph.
        """
        return self.n_rows if self._repeats is not None else n_rows_if_pooled(self._hashes())

    def coarser(self) -> "PackedTable | None":
        """A sample to search first, if the table is long."""
        if self.n_rows < _SAMPLE_RATIO * _MIN_SAMPLE:
            return None
        n_rows = self.effective_rows() // _SAMPLE_RATIO
        return self.sample(n_rows) if n_rows >= _MIN_SAMPLE else None

    def _weigh(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.unit, self._whole = 1.0, None
        self.total = float(dataset.n_rows)
        if dataset.weights is not None:
            self.unit, self._whole = _as_whole_numbers(dataset.weights)
            self.total = int(self._whole.sum()) * self.unit
        self.backend = self._backend_with(self._whole)
        # For each variable, the weight of the rows that count towards its family.
        self.totals = np.full(len(dataset.variables), self.total)
        self.intervened_on: list[int] = []
        if dataset.intervened is not None:
            lost = np.bincount(dataset.intervened + 1, self._whole, len(self.totals) + 1)[1:]
            self.totals -= lost * self.unit
            self.intervened_on = np.flatnonzero(lost).tolist()
        self._masked: dict[int, Backend] = {}
        self._samples: Samples | None = None

    @property
    def samples(self) -> Samples:
        """What regressions are fitted to. The table must have no gaps."""
        if self._samples is None:
            self._samples = Samples(self._design(), self.dataset, self.intervened_on)
        return self._samples

    def _backend_with(self, weights: Integers | None) -> Backend:
        if self._repeats is not None:
            weights = self._repeats.pooled(weights)
        return self._unweighted if weights is None else self._unweighted.reweighted(weights)

    def backend_for(self, child: int | None) -> Backend:
        """The rows that count towards `child`'s family: those in which nobody set it."""
        if child is None or child not in self.intervened_on:
            return self.backend
        if child not in self._masked:
            kept = np.asarray(self.dataset.intervened != child, dtype=np.int64)
            weights = kept if self._whole is None else kept * self._whole
            self._masked[child] = self._backend_with(weights)
        return self._masked[child]

    def counts(self, columns: Sequence[int], child: int | None = None) -> Floats:
        """Weighted counts of the rows that are complete in `columns`, one axis a column."""
        self.dataset.require_discrete("A table of counts", columns)
        shape = [self.dataset.variables[column].arity for column in columns]
        work = f"A table of {listing(self.dataset.names[column] for column in columns)}"
        if len(shape) > _MAX_AXES:
            raise GpubnError(f"{work} has more than {_MAX_AXES} axes. Use fewer columns.")
        cells = math.prod(float(size + self.dataset.has_missing) for size in shape)
        require_memory(24 * cells, work, "Use fewer columns, or fewer states.")
        counts = self.backend_for(child).counts(columns)
        return np.asarray(counts[tuple(map(slice, shape))] * self.unit)


def work_on(dataset: Dataset, n_tables: float, threads: int) -> Work:
    """What a `PackedTable` would choose its back end by, without packing anything."""
    repeats = find_repeats(*as_counted(dataset))
    n_rows = dataset.n_rows if repeats is None else len(repeats.examples)
    return _work(dataset, n_rows, n_tables, threads)


def _work(dataset: Dataset, n_rows: int, n_tables: float, threads: int) -> Work:
    n_columns = float(np.maximum(dataset.arities, 1).sum())
    n_products = n_columns**2 * dataset.n_rows / 2 if dataset.is_regressed else 0.0
    return Work(len(dataset.variables), n_rows, n_tables, threads, n_products)


def _as_whole_numbers(weights: Floats) -> tuple[float, Integers]:
    """A power of two, and the weights as multiples of it."""
    # From the largest weight, since a sum would depend on the order of the rows.
    most = float(weights.max()) * len(weights)
    if most < 2**52 and (weights == np.rint(weights)).all():
        return 1.0, weights.astype(np.int64)
    unit = 2.0 ** (math.frexp(most)[1] - 52)
    whole = np.rint(weights / unit).astype(np.int64)
    # Halves or eighths need few bits, and are then counted almost as quickly as whole rows.
    used_bits = int(np.bitwise_or.reduce(whole))
    lowest_bit = used_bits & -used_bits
    return unit * lowest_bit, whole // lowest_bit
