"""Annealing over orders, on stored scores alone.

Each variable has a key between 0 and 1, and takes its best set among those with lower keys. A move
prices every place for one variable in one pass, and draws one with weight exp(score / T).
"""

import math
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Floats, Integers, Positions
from gpubn._jit import at, helper, kernel
from gpubn.search._pool import Pool

# A place this many temperatures below the best is never drawn.
_NEGLIGIBLE = 16.0


class Lists(NamedTuple):
    """A pool in nats, and where each variable occurs in it as a parent."""

    starts: Integers
    # With at least one column of padding.
    parents: Positions
    scores: Floats
    # Variable x is a parent in groups `groups[x]` to `groups[x + 1]`. Group g belongs to the child
    # `owners[g]`, and has the rows `uses[spans[g]]` to `uses[spans[g + 1]]`, best first.
    groups: Integers
    owners: Positions
    spans: Integers
    uses: Positions


class Chain(NamedTuple):
    # One more than there are variables: the padding's key is below all others.
    keys: Floats
    # Each variable's row, and for each row the sweeps that ended with it in use.
    rows: Integers
    visits: Integers
    # Where a move's score changes: [event] is its key and change, and its child and two rows.
    steps: Floats
    switches: Integers


def lists_of(pool: Pool) -> Lists:
    rows, places = np.nonzero(pool.parents >= 0)
    members = pool.parents[rows, places]
    order = np.argsort(members.astype(np.min_scalar_type(pool.n)), kind="stable")
    uses, members = rows[order].astype(np.int32), members[order]
    owners = pool.children[uses]
    firsts = np.flatnonzero(np.diff(members.astype(np.int64) * pool.n + owners, prepend=-1))
    parents = np.full((len(pool.parents), pool.parents.shape[1] + 1), -1, dtype=np.int32)
    parents[:, :-1] = pool.parents
    groups = np.searchsorted(members[firsts], np.arange(pool.n + 1))
    spans = np.append(firsts, len(uses))
    return Lists(
        pool.starts, parents, pool.scores / pool.scale, groups, owners[firsts], spans, uses
    )


def chain_from(lists: Lists, keys: Floats) -> Chain:
    """Every variable must have a set among those with lower keys."""
    n = len(keys)
    chain = Chain(
        keys=np.append(keys, 0.0),
        rows=np.full(n, -1),
        visits=np.zeros(len(lists.scores), dtype=np.int64),
        steps=np.empty((2 * n + 2, 3)),
        switches=np.empty((2 * n + 2, 3), dtype=np.int64),
    )
    sweep(lists, chain, np.empty(0), np.empty((0, n, 2)))
    return chain


@helper
def _fits(parents: Positions, row: int, keys: Floats, limit: float) -> bool:
    place = 0
    while parents[at(row), place] >= 0:
        if keys[at(parents[at(row), place])] >= limit:
            return False
        place += 1
    return True


@helper
def _first_fit(parents: Positions, row: int, end: int, keys: Floats, limit: float) -> int:
    while row < end and not _fits(parents, row, keys, limit):
        row += 1
    return row


@helper
def _move(lists: Lists, chain: Chain, x: int, temperature: float, u: float, v: float) -> None:
    starts, parents, scores, uses = lists.starts, lists.parents, lists.scores, lists.uses
    keys, rows, steps, switches = chain.keys, chain.rows, chain.steps, chain.switches
    old, low, high = keys[x], 0.0, 1.0

    # Each child that would rather have x as a parent loses something once x passes it.
    n_switches, forgone = 0, 0.0
    for group in range(lists.groups[x], lists.groups[x + 1]):
        child = at(lists.owners[at(group)])
        limit, row, first = keys[child], rows[child], lists.spans[at(group)]
        if uses[at(first)] > row:
            continue
        before, after = row, row
        if limit > old:
            keys[x] = 2.0
            after = _first_fit(parents, row, starts[child + at(1)], keys, limit)
            if after == starts[child + at(1)]:
                high, after = min(high, limit), row
        else:
            keys[x] = 0.0
            for place in range(at(first), at(lists.spans[at(group + 1)])):
                if uses[place] > row:
                    break
                if _fits(parents, uses[place], keys, limit):
                    before = uses[place]
                    break
        if before != after:
            loss = scores[at(before)] - scores[at(after)]
            forgone += loss if limit <= old else 0.0
            steps[n_switches, 0], steps[n_switches, 1] = limit, -loss
            switches[n_switches, 0], switches[n_switches, 1] = child, before
            switches[n_switches, 2] = after
            n_switches += 1
    keys[x] = old

    # x's own score is a staircase: each step is a worse set that fits further to the left.
    n_steps, low, row = n_switches, 1.0, starts[x]
    hopeless = scores[rows[x]] - forgone - _NEGLIGIBLE * temperature
    while low > 0 and row < starts[x + 1] and scores[at(row)] >= hopeless:
        if _fits(parents, row, keys, low):
            if n_steps > n_switches:
                steps[n_steps - 1, 1] -= scores[at(row)]
            low = 0.0
            for place in range(parents.shape[1]):
                low = max(low, keys[parents[at(row), place]])
            steps[n_steps, 0], steps[n_steps, 1] = low, scores[at(row)]
            switches[n_steps, 1] = row
            steps[n_steps, 2] = low
            n_steps += 1
        row += 1
    steps[n_steps - 1, 1] = 0.0

    for event in range(1, n_steps):
        key, change, place = steps[event, 0], steps[event, 1], event
        while place > 0 and steps[place - 1, 0] > key:
            steps[place, 0], steps[place, 1] = steps[place - 1, 0], steps[place - 1, 1]
            place -= 1
        steps[place, 0], steps[place, 1] = key, change
    steps[n_steps, 0] = 1.0

    # From here on an event's second number is the score, then the summed weight, to its right.
    score, best = 0.0, -math.inf
    for event in range(n_steps):
        score += steps[event, 1]
        is_open = low <= steps[event, 0] < min(steps[event + 1, 0], high)
        steps[event, 1] = score if is_open else -math.inf
        best = max(best, steps[event, 1])
    total = 0.0
    for event in range(n_steps):
        below = (steps[event, 1] - best) / temperature
        if below > -_NEGLIGIBLE:
            total += (min(steps[event + 1, 0], high) - steps[event, 0]) * math.exp(below)
        steps[event, 1] = total
    event = 0
    while event < n_steps - 1 and steps[event, 1] <= u * total:
        event += 1
    left, right = steps[event, 0], min(steps[event + 1, 0], high)
    key = left + v * (right - left)
    if not left < key < right:
        return

    keys[x] = key
    for event in range(n_switches):
        child = switches[event, 0]
        rows[child] = switches[event, 1 if key < keys[child] else 2]
    event = n_switches
    while steps[event, 2] >= key:
        event += 1
    rows[x] = switches[event, 1]


@kernel
def sweep(lists: Lists, chain: Chain, temperatures: Floats, uniforms: Floats) -> None:
    """Move each variable once at each temperature. `uniforms` is [temperature, variable, 2]."""
    rows, starts = chain.rows, lists.starts
    for x in range(len(rows)):
        if rows[x] < 0:
            rows[x] = _first_fit(lists.parents, starts[x], starts[x + 1], chain.keys, chain.keys[x])
    for step in range(len(temperatures)):
        for x in range(len(rows)):
            _move(lists, chain, x, temperatures[step], uniforms[step, x, 0], uniforms[step, x, 1])
        for x in range(len(rows)):
            chain.visits[rows[x]] += 1
