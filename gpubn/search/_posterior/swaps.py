"""Moves that are known beforehand: a few variables go from one choice of sets to another, or back.

A turn reverses a covered edge, which leads to an equivalent graph at a fiftieth of a block's cost.
A jump goes between two modes in which different chains were found. No block could make it, and only
by making it both ways do the chains give the modes their right weights.

Each swap is its own inverse, so Metropolis's rule is all that it needs.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Floats, Integers, Positions
from gpubn._families import less_one_parent, with_child_swapped
from gpubn._family_scores import FamilyScores
from gpubn._jit import unsigned
from gpubn.search._anneal.splice import strong_components
from gpubn.search._posterior.lists import Lists
from gpubn.search._posterior.state import State, is_acyclic, set_parents
from gpubn.search._posterior.weights import Weights

# A set is turned once it has this share of the draws.
_LEAST_SHARE = 0.005
# No jump leads to a part that scores so many nats less.
_FAR_BELOW = 12.0
_N_PLACES = 2048


class Swaps(NamedTuple):
    # Swap k has the entries from `starts[k]` to `starts[k + 1]`: a child, and its two rows.
    starts: Integers
    children: Integers
    rows: Positions
    # [swap, side]: the probability of accepting it from that side.
    chances: Floats
    # Any place of this table is as likely to be tried.
    table: Integers


def turns_of(lists: Lists, shares: Floats) -> tuple[Positions, Floats]:
    """[turn, variable, side] for the sets in use, and about how often each could be made."""
    rows = np.flatnonzero(shares >= _LEAST_SHARE)
    children, parents, _ = lists.sets.families.only(rows)
    sources, shared = less_one_parent(parents)
    others, turned = with_child_swapped(children, parents)
    of_child = rows[sources], lists.cache.rows_of(children[sources], shared)
    of_other = lists.cache.rows_of(others, shared), lists.cache.rows_of(others, turned)
    turns = np.array([of_child, of_other], dtype=np.int32).transpose(2, 0, 1)
    turns = turns[(turns >= 0).all(axis=(1, 2))]
    return turns, shares[turns].min(axis=1).max(axis=1)


def jumps_between(sets: FamilyScores, one: Positions, other: Positions) -> Iterator[Positions]:
    """[variable, side] for each part in which two graphs differ by more than a turn."""
    parts, gains = _parts(sets, one, other)
    is_jump = np.bincount(parts[one != other], minlength=sets.n) > 2
    for part in np.flatnonzero(is_jump & (gains > -_FAR_BELOW)):
        yield np.column_stack([one, other])[(one != other) & (parts == part)]


def spliced(sets: FamilyScores, graphs: Positions) -> Positions:
    """A graph that takes each part from the one of these that scores best there."""
    best = graphs[0]
    for other in graphs[1:]:
        parts, gains = _parts(sets, best, other)
        best = np.where(gains[parts] > 0, other, best)
    return np.asarray(best)


def _parts(sets: FamilyScores, one: Positions, other: Positions) -> tuple[Integers, Floats]:
    """The strong components of two graphs together, and what `other` gains in each, in nats.

    Any mixture of whole components is acyclic.
    """
    parts = strong_components(np.hstack([sets.parents[one], sets.parents[other]]), np.zeros(sets.n))
    gains = np.bincount(parts, (sets.scores[other] - sets.scores[one]) / sets.scale, sets.n)
    return parts, np.asarray(gains, dtype=np.float64)


def swaps_of(
    sets: FamilyScores, swaps: Sequence[Positions], rates: Floats, random: np.random.Generator
) -> Swaps:
    """They are tried in proportion to `rates`. Two variables alone must make a turn."""
    rows = np.concatenate([np.zeros((0, 2), dtype=np.int32), *swaps])
    starts = np.cumsum([0, *map(len, swaps)])
    owners = np.arange(len(swaps)).repeat(np.diff(starts))
    gains = np.bincount(owners, np.diff(sets.scores[rows])[:, 0] / sets.scale, len(swaps))
    chances = np.exp(np.minimum(gains[:, None] * [1, -1], 0))
    spots = (np.arange(_N_PLACES * bool(swaps)) + random.random()) / _N_PLACES
    table = np.searchsorted(np.cumsum(rates), spots * rates.sum())
    return Swaps(starts, sets.children[rows[:, 0]].astype(np.int64), rows, chances, table)


def try_swap(weights: Weights, state: State, swaps: Swaps, uniform: float) -> None:
    place = int(uniform * len(swaps.table))
    swap = unsigned(swaps.table[unsigned(place)])
    first, end = swaps.starts[swap], swaps.starts[swap + unsigned(1)]
    side = int(state.rows[swaps.children[first]] == swaps.rows[first, 1])
    for at in range(first, end):
        if state.rows[unsigned(swaps.children[at])] != swaps.rows[at, side]:
            return
    if uniform * len(swaps.table) - place >= swaps.chances[swap, side]:
        return
    for goal in (1 - side, side):
        for at in range(first, end):
            set_parents(weights, state, swaps.children[at], swaps.rows[at, goal])
        # A turn closes no cycle.
        if end - first == 2 or is_acyclic(weights, state):
            return
