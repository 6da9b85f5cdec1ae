"""A table packed on a back end, with its weights, interventions and gaps."""

import math
import os
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np

from gpubn._arrays import Floats, Integers
from gpubn._backends import build_backend, choose_backend
from gpubn._backends.protocol import Backend
from gpubn._errors import GpubnError, check_whole
from gpubn._memory import require_memory
from gpubn._names import listing
from gpubn._table.encoded import Encoded

_MOST_AXES = 64


def usable_threads(threads: int | None) -> int:
    if threads is not None:
        return check_whole("threads", threads, 1)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Counter:
    """Back ends know only whole weights, so fractions reach them as multiples of `unit`."""

    def __init__(self, encoded: Encoded, backend: str = "auto", threads: int | None = None) -> None:
        self.backend_name = choose_backend(backend)
        self.threads = usable_threads(threads)
        codes, arities = encoded.codes, encoded.arities
        if encoded.has_gaps:
            # A gap counts as one more state, which `table` cuts off.
            codes, arities = np.minimum(codes, arities[:, None].astype(np.uint8)), arities + 1
        self._packed = build_backend(self.backend_name, codes, arities, self.threads)
        self._weigh(encoded)

    def reweighted(self, weights: Floats) -> Self:
        """The same packed rows with `weights` in place of the table's own."""
        other = copy(self)
        other._weigh(replace(self.encoded, weights=np.asarray(weights, dtype=np.float64)))
        return other

    def _weigh(self, encoded: Encoded) -> None:
        self.encoded = encoded
        self.unit = 1.0
        self.total = float(encoded.n_rows)
        self.backend = self._packed
        self._whole: Integers | None = None
        if (weights := encoded.weights) is not None:
            # A power of two, and from the largest weight: a sum would depend on the rows' order.
            most = float(weights.max()) * len(weights)
            if most >= 2**52 or (weights != np.rint(weights)).any():
                self.unit = 2.0 ** (math.frexp(most)[1] - 52)
            self._whole = np.rint(weights / self.unit).astype(np.int64)
            self.total = int(self._whole.sum()) * self.unit
            self.backend = self._packed.reweighted(self._whole)
        # For each variable, the weight of the rows that count towards its family.
        self.totals = np.full(len(encoded.variables), self.total)
        self.set_variables: list[int] = []
        if encoded.intervened is not None:
            lost = np.bincount(encoded.intervened + 1, self._whole, len(self.totals) + 1)[1:]
            self.totals -= lost * self.unit
            self.set_variables = np.flatnonzero(lost).tolist()
        self._masked: dict[int, Backend] = {}

    def backend_for(self, child: int | None) -> Backend:
        """The rows that count towards `child`'s family: those in which nobody set it."""
        if child is None or child not in self.set_variables:
            return self.backend
        if child not in self._masked:
            kept = np.asarray(self.encoded.intervened != child, dtype=np.int64)
            weights = kept if self._whole is None else kept * self._whole
            self._masked[child] = self._packed.reweighted(weights)
        return self._masked[child]

    def table(self, columns: Sequence[int], child: int | None = None) -> Floats:
        """Weighted counts of the rows with no gap in `columns`, one axis a column."""
        shape = [self.encoded.variables[column].arity for column in columns]
        work = f"A table of {listing(self.encoded.names[column] for column in columns)}"
        if len(shape) > _MOST_AXES:
            raise GpubnError(f"{work} has more than {_MOST_AXES} axes. Use fewer columns.")
        cells = math.prod(float(size + self.encoded.has_gaps) for size in shape)
        require_memory(24 * cells, work, "Use fewer columns, or fewer states.")
        counts = self.backend_for(child).counts(columns)
        return np.asarray(counts[tuple(map(slice, shape))] * self.unit)
