"""Choosing the best few additions to each family, the same way wherever the scores are."""

from typing import NamedTuple

import numpy as np

from gpubn._arrays import Flags, Integers, Positions
from gpubn._families import places_among


class Wanted(NamedTuple):
    """Which additions to a batch of families a search wants to hear of.

    Only an addition that gains more than `min_gain` is chosen, and ties go to the lowest variable.
    """

    n_best: int
    min_gain: int
    # [child, parent], or None if every edge is allowed.
    allowed: Flags | None = None
    # After the best, so many more from the variables whose place in an order precedes the child's.
    n_earlier: int = 0
    places: Positions | None = None


class BestAdditions(NamedTuple):
    # [family]: its score as it stands.
    own: Integers
    # [family, rank]: the variable to add, or -1, and the family's score with it, or 0.
    added: Positions
    scores: Integers

    @classmethod
    def empty(cls, n_families: int, wanted: Wanted) -> "BestAdditions":
        shape = n_families, wanted.n_best + wanted.n_earlier
        own = np.zeros(n_families, dtype=np.int64)
        return cls(own, np.full(shape, -1, dtype=np.int32), np.zeros(shape, dtype=np.int64))

    def put(self, families: slice | Flags | Integers, part: "BestAdditions") -> None:
        self.own[families], self.added[families], self.scores[families] = part


def select_additions(children: Positions, rows: Integers, wanted: Wanted) -> BestAdditions:
    """Choose from whole rows of scores, in which a family's own score stands at its child."""
    best = BestAdditions.empty(len(children), wanted)
    best.own[:] = rows[np.arange(len(children)), children]
    helps = rows > (best.own + wanted.min_gain)[:, None]
    if wanted.allowed is not None:
        helps &= wanted.allowed[children]
    _take_best(rows, helps, best.added[:, : wanted.n_best], best.scores[:, : wanted.n_best])
    if wanted.places is not None and wanted.n_earlier:
        full = np.flatnonzero(best.added[:, wanted.n_best - 1] >= 0)
        rest = helps[full] & (wanted.places < wanted.places[children[full], None])
        rest[np.arange(len(full))[:, None], best.added[full, : wanted.n_best]] = False
        added, scores = best.added[full, wanted.n_best :], best.scores[full, wanted.n_best :]
        _take_best(rows[full], rest, added, scores)
        best.added[full, wanted.n_best :], best.scores[full, wanted.n_best :] = added, scores
    return best


def _take_best(rows: Integers, eligible: Flags, added: Positions, scores: Integers) -> None:
    n_wanted, n = added.shape[1], rows.shape[1]
    # Sorting is slow, so rows with very many candidates first lose those that cannot be chosen.
    if np.count_nonzero(eligible) > 2 * added.size:
        eligible = eligible & (rows >= _lower_bounds(rows, eligible, n_wanted)[:, None])
    families, variables = np.divmod(np.flatnonzero(eligible), n)
    values = rows[families, variables]
    order = np.lexsort((-values, families))
    ranks = places_among(families)
    kept = ranks < n_wanted
    added[families[kept], ranks[kept]] = variables[order[kept]]
    scores[families[kept], ranks[kept]] = values[order[kept]]


def _lower_bounds(rows: Integers, eligible: Flags, n_wanted: int) -> Integers:
    """For each row, a score that its `n_wanted` best eligible ones all reach.

    The best scores of `n_wanted` stretches of the row reach it, and those are quick to find.
    """
    candidates, n = np.where(eligible, rows, np.iinfo(np.int64).min), rows.shape[1]
    firsts = np.arange(0, n, max(n // (4 * n_wanted), 1))
    bests = np.sort(np.maximum.reduceat(candidates, firsts, axis=1), axis=1)
    return np.asarray(bests[:, -n_wanted])
