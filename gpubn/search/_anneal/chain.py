"""An order under annealing, and the arrays that a move reads and works in.

An order is held as a key between 0 and 1 for each variable, so that moving one variable changes
one number. Each variable takes its best cached set among the variables with lower keys.
"""

from typing import NamedTuple

import numpy as np

from gpubn._arrays import Floats, Integers, Positions
from gpubn._family_scores import FamilyScores


class Sets(NamedTuple):
    """A `FamilyScores` in nats: child x has the rows `starts[x]` to `starts[x + 1]`, best first."""

    starts: Integers
    # Every row ends in at least one -1.
    parents: Positions
    scores: Floats


class Uses(NamedTuple):
    """Where each variable occurs as a parent, grouped by the child that it would be a parent of."""

    # Variable x has the groups `first_group[x]` to `first_group[x + 1]`.
    first_group: Integers
    # [group]: the child, and the best of the child's rows that hold x.
    child: Positions
    best_row: Positions
    # All such rows, best first, are `rows[first_row[g]]` to `rows[first_row[g + 1]]` for group g.
    first_row: Integers
    rows: Positions


class Chain(NamedTuple):
    """The state of one annealing run: an order, and the graph that it stands for."""

    # [variable]: its place in the order, as a number between 0 and 1.
    keys: Floats
    # [variable]: the row of its best set under those keys.
    rows: Integers
    # [row]: how many sweeps ended with that set in use.
    visits: Integers


class Switches(NamedTuple):
    """The children whose best set depends on which side of them the moving variable lands."""

    child: Integers
    # The child's best set if the moving variable lands before it, and if it lands after it.
    row_if_before: Integers
    row_if_after: Integers


class Stairs(NamedTuple):
    """The sets that the moving variable would take itself, from the right of the order to the left.

    The further right it lands, the more parents it can choose from, so its score rises in steps.
    """

    row: Integers
    # The highest key of any parent in that set. The variable must land above it to take the set.
    lowest_key: Floats


class Intervals(NamedTuple):
    """The stretches of keys within which the graph stays the same, from left to right."""

    # Where each begins. It ends where the next begins.
    left: Floats
    # How the graph's score changes on entering the interval from the left.
    change: Floats
    # The graph's score there, less a constant; and the summed weight of the intervals so far.
    score: Floats
    summed_weight: Floats


class Before(NamedTuple):
    """The chain as it was before a patch was annealed."""

    keys: Floats
    rows: Integers


class Scratch(NamedTuple):
    """Working arrays for one chain, which are made beforehand since a kernel cannot allocate."""

    switches: Switches
    stairs: Stairs
    intervals: Intervals
    before: Before


def sets_of(cache: FamilyScores) -> Sets:
    parents = np.full((len(cache.parents), cache.parents.shape[1] + 1), -1, dtype=np.int32)
    parents[:, :-1] = cache.parents
    return Sets(cache.starts, parents, cache.scores / cache.scale)


def uses_of(cache: FamilyScores) -> Uses:
    """Sort the cache's (parent, row) pairs by parent, and cut them where the child changes."""
    places = np.flatnonzero(cache.parents >= 0)
    parents = cache.parents.take(places)
    # NumPy sorts 16-bit numbers by radix, which is several times as quick.
    by_parent = np.argsort(parents.astype(np.min_scalar_type(cache.n)), kind="stable")
    rows = (places // max(cache.parents.shape[1], 1)).astype(np.int32).take(by_parent)
    parents, children = parents.take(by_parent), cache.children.take(rows)
    is_first = np.ones(len(rows), dtype=np.bool_)
    is_first[1:] = (parents[1:] != parents[:-1]) | (children[1:] != children[:-1])
    firsts = np.flatnonzero(is_first)
    first_group = np.searchsorted(parents[firsts], np.arange(cache.n + 1))
    return Uses(first_group, children[firsts], rows[firsts], np.append(firsts, len(rows)), rows)


def new_chain(keys: Floats, rows: Integers, n_sets: int) -> Chain:
    return Chain(keys.copy(), rows.copy(), np.zeros(n_sets, dtype=np.int64))


def new_scratch(n: int) -> Scratch:
    return Scratch(
        Switches(*np.empty((3, n), dtype=np.int64)),
        Stairs(np.empty(n, dtype=np.int64), np.empty(n)),
        Intervals(*np.empty((4, 2 * n + 1))),
        Before(np.empty(n), np.empty(n, dtype=np.int64)),
    )
