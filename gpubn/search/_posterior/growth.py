"""Growing the lists around the sets that the chains use.

A search may drop a set that a subset beats, but a sum needs every set that has any weight. So the
sets in use are stems, as is each of them less one parent, and every further parent is tried on
those. Such a neighbour's probability is guessed from the share of the draws that use the set, times
the ratio of the two weights. The likeliest are listed, until the rest are negligible together.
"""

from typing import NamedTuple

import numpy as np

from gpubn._arrays import Floats, Integers, Positions
from gpubn._families import (
    ascending,
    distinct_sets,
    less_one_parent,
    places_among,
    stacked_sets,
    with_child_swapped,
)
from gpubn.search._posterior.lists import Lists

# The first lists: for one level after another, so many additions to each of so many best sets.
_N_ADDITIONS, _N_BEST = (36, 12, 12), 4
# In one growth, a variable has at most so many more of its sets extended.
_MAX_NEW = 24
# A rough growth extends so many, and lists only so many additions to each, which must gain.
_ROUGHLY_NEW, _ROUGH_ADDITIONS = 8, 8
# As multiples of the precision: the share of a variable's draws whose sets may stay unextended, the
# share at which a set is extended anyway, and the probability of the neighbours left unlisted.
_UNEXTENDED, _POPULAR, _UNLISTED = 4.0, 0.5, 0.3
# Neighbours are ranked in so many bins of so many nats.
_N_BINS, _BIN_NATS = 64, 0.5
_CELLS_AT_ONCE = 1 << 22


class Stems(NamedTuple):
    children: Positions
    parents: Positions
    # A stem may come from several sets in use. These are the largest share of those, and the
    # largest logarithm of a share less its set's score in nats.
    shares: Floats
    offsets: Floats


class Shortfall(NamedTuple):
    """What a growth left undone, for each variable."""

    # The sets that it did not extend, as a multiple of those that it did, by their shares.
    waiting: Floats
    # The probability of the sets that there was no time to fit.
    refused: Floats


def begin(lists: Lists) -> None:
    """List the sets that are best by themselves, whether or not a good graph can hold them."""
    children, parents, _ = lists.cache.smallest
    for n_additions in _N_ADDITIONS:
        lists.add(*(larger := _best_additions(lists, children, parents, n_additions)))
        rows = np.unique(lists.cache.rows_of(*larger)).astype(np.int64)
        children, parents, _ = lists.sets.families.only(rows[rows >= 0])
        is_best = places_among(children) < _N_BEST
        children, parents = children[is_best], parents[is_best]


def grow_roughly(lists: Lists, shares: Floats) -> None:
    """Enough to lead the chains to the modes."""
    stems, turned = _stems(lists, shares, _most_used(lists, shares, 0.0, _ROUGHLY_NEW)[0])
    larger = _best_additions(lists, stems.children, stems.parents, _ROUGH_ADDITIONS)
    children, parents = zip(stems[:2], turned, larger, strict=True)
    lists.add(np.concatenate(children), stacked_sets(parents))


def grow(lists: Lists, shares: Floats, precision: float) -> Shortfall:
    rows, waiting = _most_used(lists, shares, precision, _MAX_NEW)
    stems, turned = _stems(lists, shares, rows)
    *larger, probabilities = _likely_additions(lists, stems, precision)
    children, parents = zip(stems[:2], larger, turned, strict=True)
    probabilities = np.concatenate([0 * stems.shares, probabilities, np.zeros(len(turned[0]))])
    late = lists.add(every := np.concatenate(children), stacked_sets(parents))
    refused = np.bincount(every[late], probabilities[late], lists.rules.n).astype(np.float64)
    is_waiting = lists.are_waiting(stems.children, stems.parents)
    np.maximum.at(refused, stems.children[is_waiting], stems.shares[is_waiting])
    return Shortfall(waiting, refused)


def _most_used(
    lists: Lists, shares: Floats, precision: float, n_new: int
) -> tuple[Integers, Floats]:
    """The rows to extend, the most used first; and `Shortfall.waiting`."""
    sets, rows = lists.sets, np.flatnonzero(shares)
    rows = rows[np.lexsort((-shares[rows], sets.children[rows]))]
    # Each variable's shares add up to 1.
    before = np.cumsum(shares[rows]) - shares[rows] - sets.children[rows]
    rows = rows[(before < 1 - _UNEXTENDED * precision) | (shares[rows] > _POPULAR * precision)]
    children, parents, _ = sets.families.only(rows)
    is_new, is_late = lists.are_waiting(children, parents), np.zeros(len(rows), dtype=np.bool_)
    is_late[is_new] = places_among(children[is_new]) >= n_new
    late, new = (np.bincount(children, shares[rows] * x, sets.n) for x in (is_late, is_new))
    rows = rows[~is_late]
    return rows[np.argsort(-shares[rows], kind="stable")], late / np.maximum(new - late, 1e-9)


def _stems(
    lists: Lists, shares: Floats, rows: Integers
) -> tuple[Stems, tuple[Positions, Positions]]:
    """With the families that it takes to turn an edge of these sets."""
    children, parents, scores = lists.sets.families.only(rows)
    sources, smaller = less_one_parent(parents, lists.rules.is_required[children[:, None], parents])
    order = np.argsort(sources := np.append(np.arange(len(rows)), sources), kind="stable")
    sources, sets = sources[order], stacked_sets([parents, smaller])[order]
    places = distinct_sets(np.column_stack([children[sources], sets]))[1]
    offsets = np.full(len(places), -np.inf)
    np.maximum.at(offsets, places, (np.log(shares[rows]) - scores / lists.sets.scale)[sources])
    firsts = np.sort(np.unique(places, return_index=True)[1])
    sources = sources[firsts]
    stems = Stems(children[sources], sets[firsts], shares[rows[sources]], offsets[places[firsts]])
    return stems, with_child_swapped(children, parents)


def _best_additions(
    lists: Lists, children: Positions, parents: Positions, n_best: int
) -> tuple[Positions, Positions]:
    """Every stem's best addition comes before any second best."""
    stems = lists.extendable(children, parents)
    added = np.full((min(n_best, lists.rules.n), len(stems)), -1)
    for part in _parts(len(stems), lists.rules.n):
        gains = lists.gains(children[stems[part]], parents[stems[part]])[1]
        rows, others = np.nonzero(gains > 0)
        order = np.lexsort((-gains[rows, others], rows))
        is_best = (ranks := places_among(rows)) < n_best
        added[:, part][ranks[is_best], rows[is_best]] = others[order[is_best]]
    rows = stems[np.nonzero(added >= 0)[1]]
    return children[rows], ascending(np.column_stack([parents[rows], added[added >= 0]]))


def _likely_additions(
    lists: Lists, stems: Stems, precision: float
) -> tuple[Positions, Positions, Floats]:
    """With their guessed probabilities, the likeliest first."""
    kept, n = lists.extendable(stems.children, stems.parents), lists.rules.n
    children, parents, shares, offsets = Stems._make(x[kept] for x in stems)
    lists.require_room(len(kept) * n / 100, parents.shape[1])
    bins, sums = np.empty((len(kept), n), dtype=np.int8), np.zeros(n * _N_BINS)
    for part in _parts(len(kept), n):
        own, gains = lists.gains(children[part], parents[part])
        # A far better set is as a rule one that would close a cycle.
        logs = gains + (own / lists.sets.scale + offsets[part])[:, None]
        np.minimum(logs, np.log(shares[part])[:, None], out=logs)
        bins[part] = np.minimum(logs / -_BIN_NATS, _N_BINS - 1)
        keys = children[part, None] * _N_BINS + bins[part]
        sums += np.bincount(keys.ravel(), np.exp(logs).ravel(), len(sums))
    tails = np.cumsum(sums.reshape(n, _N_BINS)[:, ::-1], axis=1)
    is_likely = bins < (tails > _UNLISTED * precision).sum(axis=1)[children, None]
    lists.require_room(int(is_likely.sum()), parents.shape[1] + 1)
    order = np.argsort(bins[is_likely], kind="stable")
    rows, added = (x[order] for x in np.nonzero(is_likely))
    larger = ascending(np.column_stack([parents[rows], added]))
    return children[rows], larger, np.exp(-_BIN_NATS * bins[rows, added])


def _parts(n_stems: int, n: int) -> list[slice]:
    step = _CELLS_AT_ONCE // n + 1
    return [slice(start, start + step) for start in range(0, n_stems, step)]
