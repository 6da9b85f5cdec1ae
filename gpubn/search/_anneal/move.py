"""The move on cached sets: draw a new key for one variable x, with density ∝ exp(score / T).

An order is held as a key between 0 and 1 for each variable, so that moving one variable changes
one number. Each variable takes its best cached set among the variables with lower keys. A row is a
row of those `FamilyScores`; of two rows of one child, the lower is the better.

The move is a Gibbs step. As x's key slides from 0 to 1, the graph changes at only a few points:

- x passes a child that wants x as a parent, and that child must switch to a worse set;
- x passes the last member of a better set of its own, and can step up to that set.

Between those points the score is constant. So the move lists them, draws one of the intervals
between them by its length times exp(score / T), and draws a key within it.

A set fits below a key if all its parents have lower keys. `unsigned` changes no value: it only
spares the compiled code a check for negative indices.
"""

import math
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Floats, Integers, Positions
from gpubn._family_scores import FamilyScores
from gpubn._jit import kernel, unsigned

# A place whose score is this many temperatures below the best is never drawn.
_NEGLIGIBLE = 16.0
# Keys that put a variable before, and after, every other.
_FIRST, _LAST = 0.0, 2.0


class Sets(NamedTuple):
    """`FamilyScores` in nats: child x has the rows `starts[x]` to `starts[x + 1]`, best first."""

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


class Patches(NamedTuple):
    """Work for one chain. To anneal the whole order is one patch of all, with no limit on loss."""

    # [patch, member]: the variables that move.
    members: Positions
    # [patch, sweep], in nats.
    temperatures: Floats
    # A patch that loses more nats than this is undone.
    max_loss: float


def sets_of(scored: FamilyScores) -> Sets:
    parents = np.full((len(scored.parents), scored.parents.shape[1] + 1), -1, dtype=np.int32)
    parents[:, :-1] = scored.parents
    return Sets(scored.starts, parents, scored.scores / scored.scale)


def uses_of(scored: FamilyScores) -> Uses:
    """Sort the cache's (parent, row) pairs by parent, and cut them where the child changes."""
    places = np.flatnonzero(scored.parents >= 0)
    parents = scored.parents.take(places)
    # NumPy sorts 16-bit numbers by radix, which is several times as quick.
    by_parent = np.argsort(parents.astype(np.min_scalar_type(scored.n)), kind="stable")
    rows = (places // max(scored.parents.shape[1], 1)).astype(np.int32).take(by_parent)
    parents, children = parents.take(by_parent), scored.children.take(rows)
    is_first = np.ones(len(rows), dtype=np.bool_)
    is_first[1:] = (parents[1:] != parents[:-1]) | (children[1:] != children[:-1])
    firsts = np.flatnonzero(is_first)
    first_group = np.searchsorted(parents[firsts], np.arange(scored.n + 1))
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


@kernel
def anneal_patches(
    sets: Sets, uses: Uses, chain: Chain, scratch: Scratch, patches: Patches, uniforms: Floats
) -> None:
    """Anneal the patches in turn. `uniforms` is [patch, sweep, member, 2]."""
    keys_before, rows_before = scratch.before
    for patch in range(len(patches.members)):
        for x in range(len(chain.keys)):
            keys_before[x], rows_before[x] = chain.keys[x], chain.rows[x]
        members, temperatures = patches.members[patch], patches.temperatures[patch]
        for step in range(len(temperatures)):
            sweep(sets, uses, chain, scratch, members, temperatures[step], uniforms[patch, step])
        loss = 0.0
        for x in range(len(chain.keys)):
            loss += sets.scores[unsigned(rows_before[x])] - sets.scores[unsigned(chain.rows[x])]
        if loss > patches.max_loss:
            for x in range(len(chain.keys)):
                chain.keys[x], chain.rows[x] = keys_before[x], rows_before[x]


def sweep(
    sets: Sets,
    uses: Uses,
    chain: Chain,
    scratch: Scratch,
    movers: Positions,
    temperature: float,
    uniforms: Floats,
) -> None:
    """Move each of `movers` once, and count the sets they end on. `uniforms` is [mover, 2]."""
    for turn in range(len(movers)):
        x = unsigned(movers[turn])
        move(sets, uses, chain, scratch, x, temperature, uniforms[turn, 0], uniforms[turn, 1])
    for turn in range(len(movers)):
        chain.visits[chain.rows[movers[turn]]] += 1


def move(
    sets: Sets,
    uses: Uses,
    chain: Chain,
    scratch: Scratch,
    x: int,
    temperature: float,
    for_interval: float,
    for_key: float,
) -> None:
    """Draw a new key for x, by two uniform random numbers: `for_interval` and `for_key`."""
    switches, stairs, intervals = scratch.switches, scratch.stairs, scratch.intervals
    n_switches, regainable, highest = _find_switches(sets, uses, chain, x, switches)
    # With a worse set than this, x would lose more than its children could regain.
    worst = sets.scores[chain.rows[x]] - regainable - _NEGLIGIBLE * temperature
    n_stairs = _find_stairs(sets, chain.keys, x, worst, stairs)
    n_intervals = _list_intervals(
        sets, chain.keys, switches, n_switches, stairs, n_stairs, intervals
    )
    lowest = stairs.lowest_key[n_stairs - 1]
    _weigh_intervals(intervals, n_intervals, lowest, highest, temperature)
    drawn = _draw_interval(intervals, n_intervals, for_interval)
    left, right = intervals.left[drawn], intervals.left[drawn + 1]
    key = left + for_key * (right - left)
    # Rounding can put the key on an end, where it would tie with another variable's.
    if left < key < right and key < highest:
        _place(chain, x, key, switches, n_switches, stairs)


def _find_switches(
    sets: Sets, uses: Uses, chain: Chain, x: int, switches: Switches
) -> tuple[int, float, float]:
    """List the children whose best set holds x whenever x comes before them.

    Returns how many there are, what those that now precede x would regain if it came first, and
    the highest key that x may take: it cannot pass a child that has no set without it.
    """
    keys, key = chain.keys, chain.keys[x]
    n_switches, regainable, highest = 0, 0.0, 1.0
    for group in range(unsigned(uses.first_group[x]), unsigned(uses.first_group[x + unsigned(1)])):
        child = unsigned(uses.child[group])
        row = chain.rows[child]
        if uses.best_row[group] > row:
            continue  # The child already has a better set than any with x.
        # The child's present set answers for the side that x is on. To find its set for the other
        # side, x is given a trial key there; its own is put back at the end.
        if_before, if_after = row, row
        if key < keys[child]:
            keys[x], end = _LAST, sets.starts[child + unsigned(1)]
            if_after = _first_fit(sets.parents, row, end, keys, keys[child])
            if if_after == end:
                highest, if_after = min(highest, keys[child]), row
        else:
            keys[x] = _FIRST
            if_before = _better_use(sets.parents, uses, group, row, keys, keys[child])
            regainable += sets.scores[unsigned(if_before)] - sets.scores[unsigned(row)]
        if if_before != if_after:
            switches.child[n_switches] = child
            switches.row_if_before[n_switches] = if_before
            switches.row_if_after[n_switches] = if_after
            n_switches += 1
    keys[x] = key
    return n_switches, regainable, highest


def _find_stairs(sets: Sets, keys: Floats, x: int, worst: float, stairs: Stairs) -> int:
    """List x's best set at key 1, then each next best that fits further left. Returns how many."""
    n_stairs, lowest = 0, 1.0
    for row in range(unsigned(sets.starts[x]), unsigned(sets.starts[x + unsigned(1)])):
        if lowest == 0 or sets.scores[row] < worst:
            break
        if _fits(sets.parents, row, keys, lowest):
            lowest = _highest_key(sets.parents, row, keys)
            stairs.row[n_stairs], stairs.lowest_key[n_stairs] = row, lowest
            n_stairs += 1
    return n_stairs


def _list_intervals(
    sets: Sets,
    keys: Floats,
    switches: Switches,
    n_switches: int,
    stairs: Stairs,
    n_stairs: int,
    intervals: Intervals,
) -> int:
    """Start an interval at each stair and at each switching child's key. Returns how many."""
    count, score_below = 0, sets.scores[stairs.row[n_stairs - 1]]
    for stair in range(n_stairs - 1, -1, -1):
        score = sets.scores[unsigned(stairs.row[stair])]
        intervals.left[count], intervals.change[count] = (
            stairs.lowest_key[stair],
            score - score_below,
        )
        count, score_below = count + 1, score
    for switch in range(n_switches):
        before, after = switches.row_if_before[switch], switches.row_if_after[switch]
        change = sets.scores[unsigned(after)] - sets.scores[unsigned(before)]
        _insert(intervals, count, keys[unsigned(switches.child[switch])], change)
        count += 1
    intervals.left[count] = 1.0
    return count


def _insert(intervals: Intervals, count: int, left: float, change: float) -> None:
    """One step of insertion sort, which is the quickest sort for so few."""
    place = count
    while place > 0 and intervals.left[place - 1] > left:
        intervals.left[place] = intervals.left[place - 1]
        intervals.change[place] = intervals.change[place - 1]
        place -= 1
    intervals.left[place], intervals.change[place] = left, change


def _weigh_intervals(
    intervals: Intervals, count: int, lowest: float, highest: float, temperature: float
) -> None:
    """Weigh each interval by length × exp(score / T).

    Those outside the keys from `lowest` to `highest` weigh nothing, and one that reaches past
    `highest` is cut short there.
    """
    score, best = 0.0, -math.inf
    for each in range(count):
        score += intervals.change[each]
        is_open = lowest <= intervals.left[each] < min(intervals.left[each + 1], highest)
        intervals.score[each] = score if is_open else -math.inf
        best = max(best, intervals.score[each])
    total = 0.0
    for each in range(count):
        exponent = (intervals.score[each] - best) / temperature
        if exponent > -_NEGLIGIBLE:
            intervals.left[each + 1] = min(intervals.left[each + 1], highest)
            total += (intervals.left[each + 1] - intervals.left[each]) * math.exp(exponent)
        intervals.summed_weight[each] = total


def _draw_interval(intervals: Intervals, count: int, uniform: float) -> int:
    drawn, total = 0, intervals.summed_weight[count - 1]
    while drawn < count - 1 and intervals.summed_weight[drawn] <= uniform * total:
        drawn += 1
    return drawn


def _place(
    chain: Chain, x: int, key: float, switches: Switches, n_switches: int, stairs: Stairs
) -> None:
    """Give x its new key, and give it and its children the sets that go with that."""
    chain.keys[x] = key
    for switch in range(n_switches):
        child = unsigned(switches.child[switch])
        if key < chain.keys[child]:
            chain.rows[child] = switches.row_if_before[switch]
        else:
            chain.rows[child] = switches.row_if_after[switch]
    stair = 0
    while stairs.lowest_key[stair] >= key:
        stair += 1
    chain.rows[x] = stairs.row[stair]


def _better_use(
    parents: Positions, uses: Uses, group: int, row: int, keys: Floats, limit: float
) -> int:
    """The group's best row that fits below `limit`, if that is better than `row`; else `row`."""
    end = uses.first_row[group + unsigned(1)]
    for place in range(unsigned(uses.first_row[group]), unsigned(end)):
        if uses.rows[place] > row:
            break
        if _fits(parents, unsigned(uses.rows[place]), keys, limit):
            return uses.rows[place]  # type: ignore[no-any-return]
    return row


def _first_fit(parents: Positions, row: int, end: int, keys: Floats, limit: float) -> int:
    """The first row from `row` on that fits below `limit`, or `end` if none does."""
    while row < end and not _fits(parents, unsigned(row), keys, limit):
        row += 1
    return row


def _fits(parents: Positions, row: int, keys: Floats, limit: float) -> bool:
    """Whether every parent in the row has a key below `limit`."""
    place = 0
    while parents[row, place] >= 0:
        if keys[unsigned(parents[row, place])] >= limit:
            return False
        place += 1
    return True


def _highest_key(parents: Positions, row: int, keys: Floats) -> float:
    """That of any parent in the row, or 0 if it has none."""
    place, highest = 0, 0.0
    while parents[row, place] >= 0:
        highest = max(highest, keys[unsigned(parents[row, place])])
        place += 1
    return highest
