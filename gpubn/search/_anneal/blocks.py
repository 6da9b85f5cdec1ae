"""The exact move: the best choice of cached sets for a block of variables, with the rest fixed.

A collider the wrong way round needs further edges to make up for it, and those turn its neighbours
round too. The right graph may then be tens of nats higher, behind a valley of thousands, which
chains cross only by luck. Dynamic programming does not see the valley.

Take the block's parent sets away. Each variable then has a mask of the members from which it can be
reached, and a set has the union of its parents' masks. A choice of sets is acyclic exactly if the
block has an order in which each member's mask holds only earlier members. The best such order is
found over the subsets of the block, as in exact search, but in NumPy and for many blocks at once.
"""

from collections.abc import Callable, Iterator

import numpy as np

from gpubn._arrays import Codes, Integers, Positions
from gpubn._families import fit_order
from gpubn._family_scores import FamilyScores
from gpubn.search._anneal.splice import Solution, even_keys

# A mask is one byte.
_SIZE = 8
_BLOCKS_AT_ONCE = 64
# Chance alone gives some variables a parent that is worth up to about so many nats.
CHANCE = 10.0
# Below any sum of scores, and two of them still add without overflow.
_IMPOSSIBLE = -(1 << 61)


def without_chance_edges(sets: FamilyScores, best: Solution) -> Solution:
    """Each variable that gains little over its worst set, as a rule the empty one, takes that.

    A chance edge joins distant parts of the graph. A repair that is worth far more would often
    close a cycle through it, so repairs are sought without such edges.
    """
    worst = sets.families.only(sets.starts[1:] - 1)
    yields = best.scores - worst.scores < CHANCE * sets.scale
    yields &= fit_order(worst.children, worst.parents, best.keys)
    return best.with_families(worst.only(yields), best.keys)


def triangle_corners(parents: Positions) -> Positions:
    """An edge that makes up for a wrong direction closes a triangle, so those are where to look."""
    children, places = np.nonzero(parents >= 0)
    middles = parents[children, places]
    is_shared = (parents[middles, :, None] == parents[children, None]).any(axis=2)
    edges, places = np.nonzero(is_shared & (parents[middles] >= 0))
    corners = parents[middles[edges], places], middles[edges], children[edges]
    return np.unique(np.concatenate(corners, dtype=np.int32))


def neighbours_in(parents: Positions, random: np.random.Generator) -> Callable[[int], list[int]]:
    """Gives a variable's parents and children, shuffled.

    They are slices of one list, since thousands of new lists would set off the garbage collector.
    """
    children, places = np.nonzero(parents >= 0)
    ends = np.array([children, parents[children, places]])
    own, others = random.permutation(np.hstack([ends, ends[::-1]]), axis=1)
    listed = others[np.argsort(own, kind="stable")].tolist()
    starts = [0, *np.bincount(own, minlength=len(parents)).cumsum().tolist()]
    return lambda x: listed[starts[x] : starts[x + 1]]


def draw_blocks(parents: Positions, random: np.random.Generator, n_blocks: int) -> Positions:
    """[block, member]: up to so many. Each grows from a corner, by what it has most edges to."""
    n, corners, neighbours = len(parents), triangle_corners(parents), neighbours_in(parents, random)
    blocks = np.empty((min(len(corners), n_blocks), min(n, _SIZE)), dtype=np.int32)
    for block, last in zip(blocks, random.permutation(corners).tolist(), strict=False):
        pulls = random.random(n)
        for place in range(len(block)):
            block[place], pulls[last] = last, -np.inf
            pulls[neighbours(last)] += 1
            last = int(pulls.argmax())
    return blocks


def solve_blocks(
    sets: FamilyScores, graph: Solution, blocks: Positions, to_beat: Integers
) -> Iterator[Solution]:
    """`graph` with one block at its best, for blocks whose members then pass `to_beat` in sum.

    Of those that overlap, only the one that gains most is given.
    """
    if not len(blocks):
        return
    reached, better = _reached(graph, blocks), []
    for first in range(0, len(blocks), _BLOCKS_AT_ONCE):
        part = slice(first, first + _BLOCKS_AT_ONCE)
        within = _best_within(sets, blocks[part], reached[:, part])
        totals = _best_totals(within)
        gains = totals[-1] - to_beat[blocks[part]].sum(axis=1)
        better += [
            (gains[at], first + at, _best_order(totals[:, at], within[:, :, at]))
            for at in np.flatnonzero(gains > 0).tolist()
        ]
    is_taken = np.zeros(sets.n, dtype=np.bool_)
    for _, number, order in sorted(better, reverse=True):
        if is_taken[members := blocks[number]].any():
            continue
        is_taken[members] = True
        # Each member comes before the variables that it reaches, and after all the others.
        stages = np.zeros(sets.n, dtype=np.int64)
        for stage, place in enumerate(order, 1):
            stages[reached[:-1, number] >> place & 1 > 0] = 2 * stage + 1
            stages[members[place]] = 2 * stage
        rows = [sets.best_within(x, stages < stages[x]) for x in members.tolist()]
        keys = even_keys(np.lexsort((graph.keys, stages)))
        yield graph.with_families(sets.families.only(np.array(rows)), keys)


def _reached(graph: Solution, blocks: Positions) -> Codes:
    """[variable, block]: the mask, with a last row of zeros for padding."""
    n_blocks, size = blocks.shape
    own = np.zeros((len(graph.keys) + 1, n_blocks), dtype=np.uint8)
    own[blocks, np.arange(n_blocks)[:, None]] = 1 << np.arange(size)
    # A row is one long integer here, since NumPy would take several times longer for each edge.
    masks = [int.from_bytes(row.tobytes()) for row in own]
    is_outside, dag = np.uint8(255) * (own == 0), graph.dag
    for child in graph.order:
        passes = int.from_bytes(is_outside[child].tobytes())
        for parent in dag[child]:
            masks[child] |= masks[parent] & passes
    rows = b"".join(mask.to_bytes(n_blocks) for mask in masks)
    return np.frombuffer(rows, dtype=np.uint8).reshape(own.shape)


def _best_within(sets: FamilyScores, blocks: Positions, reached: Codes) -> Integers:
    """[member, subset, block]: the member's best score if that subset comes before it."""
    n_blocks, size = blocks.shape
    counts = np.diff(sets.starts)[blocks.ravel()]
    owners = np.repeat(np.arange(blocks.size), counts)
    rows = np.arange(len(owners)) + (sets.starts[blocks.ravel() + 1] - counts.cumsum())[owners]
    numbers, places = np.divmod(owners, size)
    masks = np.zeros(len(rows), dtype=np.uint8)
    for column in sets.parents.take(rows, axis=0).T:
        masks |= reached[column, numbers]
    within = np.full((size << size) * n_blocks, _IMPOSSIBLE)
    np.maximum.at(within, ((places << size) + masks) * n_blocks + numbers, sets.scores[rows])
    # Hand each subset's best on to its supersets, one bit at a time.
    for bit in range(size):
        halves = within.reshape(-1, 2, n_blocks << bit)
        np.maximum(halves[:, 0], halves[:, 1], out=halves[:, 1])
    return within.reshape(size, -1, n_blocks)


def _best_totals(within: Integers) -> Integers:
    """[subset, block]: the best that the subset's members score together, if they come first."""
    size = len(within)
    holds = np.arange(1 << size)[:, None] >> np.arange(size) & 1
    totals = np.zeros(within.shape[1:], dtype=np.int64)
    for count in range(1, size + 1):
        subsets = np.flatnonzero(holds.sum(axis=1) == count)
        lasts = np.nonzero(holds[subsets])[1].reshape(-1, count).T
        rests = subsets ^ 1 << lasts
        totals[subsets] = (totals[rests] + within[lasts, rests]).max(axis=0, initial=_IMPOSSIBLE)
    return totals


def _best_order(totals: Integers, within: Integers) -> list[int]:
    """Take off a member that can come last, again and again."""
    order, subset = list[int](), len(totals) - 1
    while subset:
        rests = {x: subset ^ 1 << x for x in range(len(within)) if subset >> x & 1}
        last = max(rests, key=lambda x: totals[rests[x]] + within[x, rests[x]])
        order, subset = [last, *order], rests[last]
    return order
