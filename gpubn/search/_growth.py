"""A pool that grows around the sets that annealing uses."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np

from gpubn._arrays import Flags, Floats, Integers, Positions, Words
from gpubn._jit import at, kernel
from gpubn._scoring.scorer import padded
from gpubn.search._pool import Families, Pool, ascending, stacked
from gpubn.search._run import Run
from gpubn.search._splice import Solution

_MOST_SINGLES, _MOST_EXTENSIONS = 48, 12
_SCORES_AT_ONCE = 1 << 19


class GrowingPool:
    """It knows families by a 64-bit hash; a collision would only cost it one candidate."""

    def __init__(self, run: Run, breadth: float = 1.0) -> None:
        self._run, self._breadth, n = run, breadth, run.n
        words = np.random.default_rng(0).bit_generator.random_raw(2 * n)
        self._child_words, self._parent_words = words[:n], np.append(words[n:], np.uint64(0))
        self._extended, self._sizes = words[:0], cycle((1, 2, 2, 3))
        self._required = np.zeros((n, n + 1), dtype=np.bool_)
        for child, required in enumerate(run.rules.required):
            self._required[child, list(required)] = True
        children, parents = np.arange(n, dtype=np.int32), padded(run.rules.required)
        smallest = Families(children, parents, run.scorer.families(children, parents))
        self.pool = Pool.joined(n, [smallest], run.scale)
        self._extend(children, parents, None, _MOST_SINGLES)

    def grow(self, used: Sequence[Solution], visits: Integers | None, n_popular: int) -> None:
        """Extend the sets in use and their subsets; given `visits`, some idle sets too."""
        children, parents, _ = stacked([solution.families for solution in used])
        orders = np.repeat(np.arange(len(used)), self._run.n)
        rows, places = np.nonzero((parents >= 0) & ~self._required[children[:, None], parents])
        smaller = parents[rows]
        smaller[np.arange(len(rows)), places] = -1
        parts = [
            Families(children, parents, orders),
            Families(children[rows], ascending(smaller), orders[rows]),
        ]
        if visits is not None:
            waiting = self._fresh(self.pool.children, self.pool.parents)
            seen = waiting[visits[waiting] > 0]
            popular = seen[np.argsort(-visits[seen], kind="stable")[:n_popular]]
            rows = np.concatenate([popular, self._promising(waiting, used[0].keys)])
            parts.append(self.pool.families.only(rows)._replace(scores=np.zeros_like(rows)))
        # In place of a score, each family carries which solution's order it goes with.
        children, parents, orders = stacked(parts)
        keys = np.array([solution.keys for solution in used])
        self._extend(children, parents, (keys, orders), _MOST_EXTENSIONS)

    def _promising(self, rows: Integers, keys: Floats) -> Integers:
        """Each child's best set of one small size that fits the order.

        Annealing never visits a set that a larger one beats, though it may lead to a better still.
        """
        children, parents = self.pool.children[rows], self.pool.parents[rows]
        fits = np.append(keys, 0)[parents].max(axis=1, initial=0) < keys[children]
        chosen = np.flatnonzero(fits & ((parents >= 0).sum(axis=1) == next(self._sizes)))
        return np.asarray(rows[chosen[np.unique(children[chosen], return_index=True)[1]]])

    def add(self, parts: Sequence[Families]) -> None:
        old = self.pool
        families = stacked([old.families, *parts])
        sizes = (families.parents >= 0).sum(axis=1)
        order = np.lexsort((sizes, -families.scores, families.children))
        children, parents, scores = families.only(order)
        starts = np.searchsorted(children, np.arange(old.n + 1))
        kept = np.empty(len(order), dtype=np.bool_)
        room = np.empty((3, np.diff(starts).max()), dtype=np.int64)
        _flag_undominated(starts, parents, order >= len(old.scores), kept, room)
        self.pool = Pool(starts, parents[:, : sizes.max()], scores, old.scale).only(kept)

    def _hashes(self, children: Positions, parents: Positions) -> Words:
        return np.asarray(self._child_words[children] + self._parent_words[parents].sum(axis=1))

    def _fresh(self, children: Positions, parents: Positions) -> Integers:
        """Rows of the distinct families that have room for a parent and were never extended."""
        hashes, rows = np.unique(self._hashes(children, parents), return_index=True)
        rows = np.sort(rows[~np.isin(hashes, self._extended, assume_unique=True)])
        return np.asarray(rows[(parents[rows] >= 0).sum(axis=1) < self._run.rules.most_parents])

    def _extend(
        self,
        children: Positions,
        parents: Positions,
        orders: tuple[Floats, Integers] | None,
        most: int,
    ) -> None:
        run, fresh = self._run, self._fresh(children, parents)
        self._extended = np.append(self._extended, self._hashes(children[fresh], parents[fresh]))
        keys, which = orders or (np.zeros((1, run.n)), np.zeros(len(children), dtype=np.int64))
        parts, step = [], max(_SCORES_AT_ONCE // run.n, 1)
        for start in range(0, len(fresh), step):
            run.tick("scoring parent sets")
            rows = fresh[start : start + step]
            heads, sets = children[rows], parents[rows]
            if (sets < 0).all():
                scores = run.scorer.singles[heads]
            else:
                scores = run.scorer.additions(heads, sets)
            picks = np.full((len(rows), int(most * self._breadth) + 2), -1, dtype=np.int32)
            _pick(heads, scores, run.rules.allowed, keys, which[rows], run.tolerance, picks)
            stems, places = np.nonzero(picks >= 0)
            added = picks[stems, places]
            larger = ascending(np.column_stack([sets[stems], added]))
            parts.append(Families(heads[stems], larger, scores[stems, added]))
            parts.append(Families(heads, sets, scores[np.arange(len(rows)), heads]))
        if parts:
            self.add(parts)


@kernel
def _pick(
    children: Positions,
    scores: Integers,
    allowed: Flags,
    keys: Floats,
    orders: Integers,
    tolerance: int,
    picks: Positions,
) -> None:
    """The best additions that help; the last two are the best of the rest that fit the order."""
    most = picks.shape[1] - 2
    for family in range(len(children)):
        child, row, best = children[family], scores[family], picks[family]
        order = keys[orders[family]]
        for y in range(len(row)):
            if row[y] > row[child] + tolerance and allowed[child, y]:
                loser = np.int32(y)
                for place in range(most + 2):
                    if place == most and order[loser] >= order[child]:
                        break
                    if best[place] < 0 or row[loser] > row[best[place]]:
                        best[place], loser = loser, best[place]
                        if loser < 0:
                            break


@kernel
def _flag_undominated(
    starts: Integers, parents: Positions, is_new: Flags, kept: Flags, room: Integers
) -> None:
    """Flag the rows that no subset or copy precedes. Old rows are not compared with each other."""
    signatures, earlier, earlier_new = room[0], room[1], room[2]
    for child in range(len(starts) - 1):
        start, n_earlier, n_new = starts[child], 0, 0
        for row in range(start, starts[child + 1]):
            signature = 0
            for place in range(parents.shape[1]):
                if parents[row, place] >= 0:
                    signature |= 1 << (parents[row, place] & 63)
            rivals, n_rivals = (earlier, n_earlier) if is_new[row] else (earlier_new, n_new)
            beaten = False
            for rival in range(n_rivals):
                if not signatures[at(rivals[rival])] & ~signature:
                    other, found = start + rivals[rival], 0
                    for place in range(parents.shape[1]):
                        found += parents[row, place] == parents[other, found]
                    beaten = found == parents.shape[1] or parents[other, found] < 0
                    if beaten:
                        break
            kept[row] = not beaten
            if not beaten:
                signatures[row - start], earlier[n_earlier] = signature, row - start
                earlier_new[n_new] = row - start
                n_earlier += 1
                n_new += is_new[row]
