"""The `cuda` back end. A call uploads its plan, queues its kernels, and waits for them once."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from typing import Self

import cupy
import numpy as np

from gpubn._additions import BestAdditions, Wanted
from gpubn._arrays import Codes, Flags, Integers, Positions
from gpubn._backends.cuda.counting import Call, on_host, selection_extras, tallies
from gpubn._backends.cuda.device import DeviceArray
from gpubn._backends.cuda.plan import Route, Tasks
from gpubn._backends.cuda.storage import DeviceTable, DeviceWeights
from gpubn._backends.cuda.subsets import SubsetSearch, suits_device
from gpubn._backends.cuda.triples import find_suspects
from gpubn._backends.masks import RowMasks
from gpubn._backends.protocol import Backend, LinearPenalty, Penalties
from gpubn._backends.terms import Term
from gpubn._backends.triples import Suspects
from gpubn._families import Families


class CudaBackend(Backend):
    """It stays on the device that was current when it was built. `codes` may be there already."""

    batch_size = 64

    def __init__(
        self,
        codes: Codes | DeviceArray,
        arities: Positions,
        masks: RowMasks,
        threads: int,
        route: Route = "cheapest",
    ) -> None:
        self._table, self._route = DeviceTable(codes, arities, masks), route
        self._weights = DeviceWeights(self._table, None)

    def reweighted(self, weights: Integers) -> Self:
        other = copy(self)
        other._weights = DeviceWeights(self._table, weights)
        return other

    def counts(self, columns: Sequence[int], masks: Sequence[int] = ()) -> Integers:
        table = self._table
        # Sending every column to count a few would cost more than counting them here.
        if not table.is_resident and isinstance(table.codes, np.ndarray):
            return on_host(self._weights).counts(columns, masks)
        sets, further = np.array([columns], np.int32), np.array([masks], np.int32)
        counts = self.tallies(sets, table.masks.of_families(-1, sets, further), table.n)
        return counts.reshape(table.arities[sets[0]].tolist())

    def tallies(self, sets: Positions, masks: Positions, first: int) -> Integers:
        return self._table.within_memory(
            lambda: tallies(self._weights, self._route, sets, masks, first)
        )

    def families(
        self, term: Term, children: Positions, parents: Positions, masks: Positions | None = None
    ) -> Integers:
        tasks = Tasks.of(self._table, children, parents, self._table.n, masks)
        return self._scores(term, tasks, alone=True)[:, 0]

    def additions(
        self, term: Term, children: Positions, parents: Positions, penalties: Penalties
    ) -> Integers:
        return self._scores(term, Tasks.of(self._table, children, parents, 0), penalties)

    def gains(self, term: Term, children: Positions, parents: Positions) -> Integers:
        return self._scores(term, Tasks.of(self._table, children, parents, 0), as_gains=True)

    def extensions(self, term: Term, sets: Positions, firsts: Positions) -> Integers:
        return self._scores(term, Tasks.of(self._table, -1, sets, firsts))

    def best_additions(
        self,
        term: Term,
        children: Positions,
        parents: Positions,
        penalties: Penalties,
        wanted: Wanted,
    ) -> BestAdditions:
        tasks = Tasks.of(self._table, children, parents, 0)
        width = 1 + 2 * (wanted.n_best + wanted.n_earlier)

        def queue(part: slice, best: DeviceArray) -> None:
            own, own_penalties = tasks.only(part), _part_of(penalties, part)
            extras = selection_extras(own, wanted)
            call = Call(self._weights, self._route, term, own, own_penalties, extras)
            for group, sums in call.sums():
                call.write_best(group, sums, wanted, best[group.start * width : group.stop * width])

        rows = self._fetch(len(children), width, queue)
        added = (rows[:, 1::2] - 1).astype(np.int32)
        return BestAdditions(rows[:, 0].copy(), added, rows[:, 2::2].copy())

    def suspects(self, one_hot: Flags, n_rows: int, threshold: float, threads: int) -> Suspects:
        with self._table.link.held(), suppress(MemoryError):
            return find_suspects(self._table, one_hot, n_rows, threshold)
        return super().suspects(one_hot, n_rows, threshold, threads)

    def undominated(
        self,
        term: Term,
        penalty: LinearPenalty,
        max_parents: int,
        min_gain: int,
        allowed: Flags | None,
    ) -> Families | None:
        max_parents = min(max_parents, self._table.n - 1)

        def answer() -> Families | None:
            if not suits_device(self._weights, term, max_parents, allowed):
                return None
            search = SubsetSearch(self._weights, self._route, max_parents)
            return search.undominated(term, penalty, min_gain, allowed)

        return self._table.within_memory(answer)

    def _scores(
        self,
        term: Term,
        tasks: Tasks,
        penalties: Penalties | None = None,
        *,
        alone: bool = False,
        as_gains: bool = False,
    ) -> Integers:
        width = 1 if alone else self._table.n

        def queue(part: slice, scores: DeviceArray) -> None:
            own = tasks.only(part), _part_of(penalties, part)
            call = Call(self._weights, self._route, term, *own, alone=alone, as_gains=as_gains)
            for group, sums in call.sums():
                call.write_scores(group, sums, scores[group.start * width : group.stop * width])

        return self._fetch(len(tasks.children), width, queue)

    def _fetch(
        self, n_tasks: int, width: int, queue: Callable[[slice, DeviceArray], None]
    ) -> Integers:
        """`width` numbers for each task, in one download unless the device cannot hold them."""
        table = self._table

        def answer() -> Integers:
            # A task's plan takes about as much as 32 numbers.
            pieces, step = [], max(table.share // (8 * (width + 32)), 1)
            for start in range(0, n_tasks, step):
                numbers = cupy.zeros(min(step, n_tasks - start) * width, dtype=np.int64)
                queue(slice(start, start + step), numbers)
                pieces.append(table.link.fetch(numbers))
            return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

        numbers = table.within_memory(answer) if n_tasks else np.zeros(0, dtype=np.int64)
        return numbers.reshape(n_tasks, width)


def _part_of(penalties: Penalties | None, part: slice) -> Penalties | None:
    return None if penalties is None else penalties._replace(by_arity=penalties.by_arity[part])
