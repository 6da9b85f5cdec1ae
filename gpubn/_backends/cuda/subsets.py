"""Every family that beats its subsets, found on the device. Only the winners come back.

`kernels/subsets.cu` describes the numbering of sets. The host lists only the stems: each is counted
with every higher variable added, and the device alone sees the resulting sets and families.
"""

import math
from itertools import accumulate

import cupy
import numpy as np

from gpubn._arrays import Flags, Integers, Positions
from gpubn._backends.cuda.counting import Call
from gpubn._backends.cuda.device import DeviceArray, launch_threads
from gpubn._backends.cuda.plan import Plan, Route, Tasks
from gpubn._backends.cuda.storage import DeviceWeights
from gpubn._backends.protocol import LinearPenalty
from gpubn._backends.terms import Term
from gpubn._families import Families, set_sizes

# The device tries every set. If the rules allow a smaller share of them, the host's list is better.
_MIN_SHARE_ALLOWED = 1 / 16
# More parents have more combinations than any table has rows.
_MAX_PARENTS = 30
# A winner is two numbers, and a stem's plan takes about as much as 32.
_WINNER_BYTES, _STEM_BYTES = 16, 256


class Numbering:
    """The sets of up to `max_size` out of n variables."""

    def __init__(self, n: int, max_size: int) -> None:
        rows = [[math.comb(x, size) for x in range(n + 1)] for size in range(max_size + 1)]
        self.binomials = np.array(rows, dtype=np.int64)
        # [size]: the number of the first such set.
        self.starts = [0, *accumulate(row[n] for row in rows)]

    def sets(self, numbers: Integers, width: int) -> Positions:
        sizes = np.searchsorted(self.starts, numbers, "right") - 1
        ranks = numbers - np.take(self.starts, sizes)
        sets = np.empty((len(numbers), width), dtype=np.int32)
        for place in range(width, 0, -1):
            members = np.searchsorted(self.binomials[place], ranks, "right") - 1
            # In a set too small to have this place, nothing is taken from the rank.
            members *= sizes >= place
            ranks -= self.binomials[place].take(members)
            sets[:, place - 1] = members - (sizes < place)
        return sets


def suits_device(
    weights: DeviceWeights, term: Term, max_parents: int, allowed: Flags | None
) -> bool:
    """Whether trying every set beats the host's listing, which prunes whole branches."""
    table, n = weights.table, weights.table.n
    # A family's sum is a difference of two sets' sums only if both count the same rows.
    if len(table.masks.bits) or not 0 < max_parents <= _MAX_PARENTS:
        return False
    n_sets = sum(math.comb(n, size) for size in range(max_parents + 2))
    n_grown = sum(math.comb(n, size) for size in range(max_parents))
    n_copies = 1 + len(table.class_arities) * _margins_depend_on_child(term)
    if 8 * (n_sets * n_copies + n_grown * n) > table.budget // 16:
        return False
    if allowed is not None:
        n_allowed = sum(math.comb(count, max_parents) for count in allowed.sum(axis=1).tolist())
        if n_allowed < _MIN_SHARE_ALLOWED * n * math.comb(n - 1, max_parents):
            return False
    # Where combinations outnumber rows, bounds rule out nearly every set.
    largest = np.argsort(-table.arities)[None, :max_parents].astype(np.int32)
    plan = Plan(table, weights, Tasks.of(table, -1, largest, 0), "histogram")
    return not (len(plan.hashed) or plan.on_host[0])


class SubsetSearch:
    def __init__(self, weights: DeviceWeights, route: Route, max_parents: int) -> None:
        self._table, self._weights, self._route = weights.table, weights, route
        self._max_parents = max_parents
        self._numbering = Numbering(self._table.n, max_parents + 1)

    def undominated(
        self, term: Term, penalty: LinearPenalty, min_gain: int, allowed: Flags | None
    ) -> Families | None:
        """None if the winners are too many for the device."""
        table, n, max_parents = self._table, self._table.n, self._max_parents
        starts = self._numbering.starts
        rules = np.zeros(0, dtype=np.uint8) if allowed is None else allowed.astype(np.uint8)
        binomials, sent_rules = table.link.send(self._numbering.binomials, rules)
        margins = set_sums = cupy.empty(starts[max_parents + 2], dtype=np.int64)
        self._sum_sets(term, max_parents + 1, binomials, set_sums)
        stride = starts[max_parents + 1] * _margins_depend_on_child(term)
        if stride:
            margins = cupy.empty(len(table.class_arities) * stride, dtype=np.int64)
            for place, arity in enumerate(table.class_arities.tolist()):
                if arity in table.arities:
                    own = term._replace(prior=term.prior * arity)
                    self._sum_sets(own, max_parents, binomials, margins[place * stride :])

        max_winners = min(n * starts[max_parents + 1], table.count_bytes // _WINNER_BYTES)
        best = cupy.empty(n * starts[max_parents], dtype=np.int64)
        count, winners = cupy.zeros(1, dtype=np.int64), cupy.empty(2 * max_winners, dtype=np.int64)
        for size in range(max_parents + 1):
            launch_threads(
                "keep_undominated",
                n * math.comb(n, size),
                *(size, binomials, n, table.device_offsets, table.device_classes),
                *(sent_rules, allowed is not None, set_sums, margins, stride, *penalty, min_gain),
                *(size < max_parents, best, max_winners, count, winners),
            )
        if (n_winners := int(table.link.fetch(count)[0])) > max_winners:
            return None
        return self._in_order(*table.link.fetch(winners[: 2 * n_winners]).reshape(-1, 2).T)

    def _sum_sets(
        self, term: Term, max_size: int, binomials: DeviceArray, by_number: DeviceArray
    ) -> None:
        table, n = self._table, self._table.n
        n_stems, step = self._numbering.starts[max_size], table.share // _STEM_BYTES + 1
        for start in range(0, n_stems, step):
            stems = self._numbering.sets(np.arange(start, min(start + step, n_stems)), max_size - 1)
            firsts = np.zeros(len(stems), dtype=np.int32)
            for members in stems.T:
                np.maximum(firsts, members + 1, out=firsts)
            call = Call(self._weights, self._route, term, Tasks.of(table, -1, stems, firsts))
            for group, sums in call.sums():
                tasks = group.start, group.stop, *call.members
                launch_threads("store_set_sums", len(sums), *tasks, binomials, n, sums, by_number)

    def _in_order(self, keys: Integers, scores: Integers) -> Families:
        numbers, children = np.divmod(keys, self._table.n)
        parents = self._numbering.sets(numbers, self._max_parents)
        order = np.lexsort((*parents.T[::-1], children, set_sizes(parents)))
        return Families(children.astype(np.int32), parents, scores).only(order)


def _margins_depend_on_child(term: Term) -> bool:
    """K2's prior for a combination is the child's arity times that for a cell."""
    return bool(term.prior) and not term.shared
