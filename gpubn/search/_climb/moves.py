"""The moves of hill climbing: finding the best, and keeping the graph's arrays true after it.

A move belongs to a child and names one other variable. If that is a parent, the move deletes the
edge. If not, it makes it a parent, and so reverses the edge if one ran the other way. Ties go to
the lowest child, then the lowest other variable.
"""

from typing import NamedTuple

from gpubn._arrays import Codes, Flags, Integers, Positions
from gpubn._jit import kernel, signed, unsigned

# In place of a score or a gain: the move is ruled out. As a bound: nothing is known.
NEVER, UNKNOWN = -(1 << 62), 1 << 62


class Slots(NamedTuple):
    """The families that the climb has met lately, one in each slot."""

    # [slot]: the child, or -1; and its parents, ascending and ended by -1.
    child: Positions
    parents: Positions
    # [slot, y]: the score if y joins or leaves the parents. The family's own is at its child.
    scores: Integers
    is_scored: Flags
    # [slot]: for how many batches it has not been used. The idlest slot is the next to be reused.
    idle: Integers


class ClimbGraph(NamedTuple):
    # [variable]: the slot of its family, and a gain that none of its lawful moves passes.
    slots: Integers
    bounds: Integers
    # [variable]: a row of bits, one for each variable. Each counts among its own descendants.
    children: Codes
    descendants: Codes


class ClimbScratch(NamedTuple):
    # One row of parents, one of bits, and a list of variables with a flag for those that are on it.
    parents: Positions
    bits: Codes
    listed: Integers
    is_listed: Flags


@kernel
def make_moves(
    graph: ClimbGraph,
    known: Slots,
    scratch: ClimbScratch,
    tabu: Integers,
    min_gain: int,
    rehearsing: bool,
    made: Integers,
) -> int:
    """Make the best move while it gains more than `min_gain`, and list each in `made`.

    Returns how many. It stops before a move that makes an unscored family. A rehearsal makes that
    move too, and from then on leaves that family alone. `tabu` lists pairs that no move may touch.
    """
    n_moves = 0
    while n_moves < len(made):
        child = _first_largest(graph.bounds)
        bound = graph.bounds[child]
        if bound <= min_gain:
            break
        other, graph.bounds[child] = _best_move(graph, known, tabu, child)
        if graph.bounds[child] < bound:
            continue  # Another child's move may be better.

        is_reversal = _has(graph.children, child, other)
        own = _slot_after(known, graph.slots[child], other, scratch.parents)
        others = graph.slots[other]
        if is_reversal:
            others = _slot_after(known, others, child, scratch.parents)
        if own < 0 or others < 0:
            break
        if not (rehearsing or (known.is_scored[own] and known.is_scored[others])):
            break
        if is_reversal:
            _change_edge(graph, known, scratch, tabu, child, other, others)
        _change_edge(graph, known, scratch, tabu, other, child, own)
        made[n_moves, 0], made[n_moves, 1] = child, other
        n_moves += 1
    return n_moves


def _best_move(graph: ClimbGraph, known: Slots, tabu: Integers, child: int) -> tuple[int, int]:
    """The other variable in the child's best lawful move, and the gain."""
    if not known.is_scored[graph.slots[child]]:
        return -1, NEVER
    scores = known.scores[graph.slots[child]]
    chosen, best = -1, NEVER
    for y in range(len(scores)):
        if scores[y] > best and not _has(graph.descendants, child, y) and _is_free(tabu, child, y):
            chosen, best = y, scores[y]
    gain = NEVER if chosen < 0 else best - scores[child]
    y, reversing = _best_reversal(graph, known, tabu, child)
    return (
        (y, reversing) if reversing > gain or (reversing == gain and y < chosen) else (chosen, gain)
    )


def _best_reversal(graph: ClimbGraph, known: Slots, tabu: Integers, x: int) -> tuple[int, int]:
    """The child of x whose edge it pays most to reverse, and the gain."""
    chosen, best = -1, NEVER
    y = _next_in(graph.children[x], signed(0))
    while y >= 0:
        gain = _reversal_gain(graph, known, x, y)
        if gain > best and _is_free(tabu, x, y):
            chosen, best = y, gain
        y = _next_in(graph.children[x], y + 1)
    return chosen, best


def _reversal_gain(graph: ClimbGraph, known: Slots, x: int, y: int) -> int:
    """What turning x → y round gains. It would close a cycle if x reaches another parent of y."""
    of_x, of_y, scores = graph.slots[x], graph.slots[y], known.scores
    if not (known.is_scored[of_x] and known.is_scored[of_y]):
        return NEVER
    if scores[of_x, y] == NEVER or scores[of_y, x] == NEVER:
        return NEVER
    for parent in known.parents[of_y]:
        if parent >= 0 and parent != x and _has(graph.descendants, x, signed(parent)):
            return NEVER
    return signed(scores[of_x, y] - scores[of_x, x] + scores[of_y, x] - scores[of_y, y])


def _is_free(tabu: Integers, x: int, y: int) -> bool:
    for pair in range(len(tabu)):
        if (tabu[pair, 0] == x and tabu[pair, 1] == y) or (
            tabu[pair, 0] == y and tabu[pair, 1] == x
        ):
            return False
    return True


def _change_edge(
    graph: ClimbGraph,
    known: Slots,
    scratch: ClimbScratch,
    tabu: Integers,
    parent: int,
    child: int,
    slot: int,
) -> None:
    """Add the edge, or remove it if it is there. That gives the child the family in `slot`."""
    graph.slots[child], graph.bounds[child] = slot, UNKNOWN
    _flip(graph.children, parent, child)
    if _has(graph.children, parent, child):
        _gain_descendants(graph, known, scratch, parent, child)
    else:
        _lose_descendants(graph, known, scratch, tabu, parent)
        graph.bounds[parent] = UNKNOWN
    # Reversing an edge into the child is a move of that parent, and its gain has changed too.
    for x in known.parents[slot]:
        if x >= 0:
            graph.bounds[x] = max(graph.bounds[x], _reversal_gain(graph, known, signed(x), child))


def _gain_descendants(
    graph: ClimbGraph, known: Slots, scratch: ClimbScratch, parent: int, child: int
) -> None:
    """Pass the child's descendants up to each ancestor that did not reach the child before."""
    gained, waiting, n_waiting = graph.descendants[child], scratch.listed, 0
    if not _has(graph.descendants, parent, child):
        _flip(graph.descendants, parent, child)
        waiting[0], n_waiting = parent, 1
    while n_waiting:
        n_waiting -= 1
        x = waiting[n_waiting]
        own = graph.descendants[x]
        for byte in range(len(own)):
            own[byte] |= gained[byte]
        for above in known.parents[graph.slots[x]]:
            if above >= 0 and not _has(graph.descendants, signed(above), child):
                _flip(graph.descendants, signed(above), child)
                waiting[n_waiting] = above
                n_waiting += 1


def _lose_descendants(
    graph: ClimbGraph, known: Slots, scratch: ClimbScratch, tabu: Integers, start: int
) -> None:
    """Work out the descendants of `start` afresh, and go on upwards wherever they change."""
    queue, n = scratch.listed, len(graph.slots)
    queue[0], first, last = start, 0, 1
    while first < last:
        x = queue[first % n]
        first, scratch.is_listed[x] = first + 1, False
        if not _drop_unreached(graph, known, x, scratch):
            continue
        graph.bounds[x] = max(graph.bounds[x], _best_reversal(graph, known, tabu, x)[1])
        for above in known.parents[graph.slots[x]]:
            if above >= 0 and not scratch.is_listed[above]:
                queue[last % n], scratch.is_listed[above] = above, True
                last += 1


def _drop_unreached(graph: ClimbGraph, known: Slots, x: int, scratch: ClimbScratch) -> bool:
    """Drop the descendants that no child of x reaches, which x may now take as parents."""
    own, lost = graph.descendants[x], scratch.bits
    for byte in range(len(own)):
        lost[byte] = own[byte]
    lost[unsigned(x >> 3)] ^= 1 << (x & 7)
    child = _next_in(graph.children[x], signed(0))
    while child >= 0:
        reached = graph.descendants[child]
        for byte in range(len(own)):
            lost[byte] &= ~reached[byte]
        child = _next_in(graph.children[x], child + 1)

    slot, any_lost = graph.slots[x], False
    y = _next_in(lost, signed(0))
    while y >= 0:
        _flip(graph.descendants, x, y)
        if known.is_scored[slot] and known.scores[slot, y] > NEVER:
            graph.bounds[x] = max(graph.bounds[x], known.scores[slot, y] - known.scores[slot, x])
        y, any_lost = _next_in(lost, y + 1), True
    return any_lost


def _slot_after(known: Slots, slot: int, y: int, wanted: Positions) -> int:
    """The slot of this family once y has joined or left it, or -1 if no slot is to spare.

    A family that is not known takes the idlest slot, unscored.
    """
    _toggle(known.parents[slot], y, wanted)
    child = known.child[slot]
    for other in range(len(known.child)):
        if known.child[other] == child:
            place = 0
            while wanted[place] == known.parents[other, place] and wanted[place] >= 0:
                place += 1
            if wanted[place] == known.parents[other, place]:
                known.idle[other] = 0
                return other
    spare = _first_largest(known.idle)
    if known.idle[spare] == 0:
        return -1
    known.child[spare], known.is_scored[spare], known.idle[spare] = child, False, 0
    for place in range(len(wanted)):
        known.parents[spare, place] = wanted[place]
    return spare


@kernel
def recall_deletions(known: Slots, slots: Integers, without: Integers) -> None:
    """[b, place] becomes the score of family `slots[b]` less that parent, if a smaller one has it.

    The family without x is the one without x and y, with y added.
    """
    for b in range(len(slots)):
        parents, child = known.parents[slots[b]], known.child[slots[b]]
        for other in range(len(known.child)):
            if known.child[other] != child or not known.is_scored[other]:
                continue
            # The places of the last two parents that the other lacks.
            x = y = n_lacking = n_shared = 0
            for place in range(len(parents)):
                if parents[place] < 0:
                    break
                if parents[place] == known.parents[other, n_shared]:
                    n_shared += 1
                else:
                    x, y, n_lacking = place, x, n_lacking + 1
            if known.parents[other, n_shared] < 0 and n_lacking == 1:
                without[b, x] = known.scores[other, child]
            elif known.parents[other, n_shared] < 0 and n_lacking == 2:
                without[b, x] = known.scores[other, parents[y]]
                without[b, y] = known.scores[other, parents[x]]


def _toggle(parents: Positions, y: int, toggled: Positions) -> None:
    size, place = 0, 0
    while 0 <= parents[place] < y:
        toggled[size] = parents[place]
        size, place = size + 1, place + 1
    if parents[place] == y:
        place += 1
    else:
        toggled[size] = y
        size += 1
    for rest in range(len(toggled) - size):
        toggled[size + rest] = parents[place + rest] if place + rest < len(parents) else -1


def _has(bits: Codes, x: int, y: int) -> bool:
    return bool(bits[unsigned(x), unsigned(y >> 3)] >> (y & 7) & 1)


def _flip(bits: Codes, x: int, y: int) -> None:
    bits[unsigned(x), unsigned(y >> 3)] ^= 1 << (y & 7)


def _next_in(bits: Codes, start: int) -> int:
    """The first variable from `start` on in a row of bits, or -1."""
    byte = start >> 3
    while byte < len(bits):
        if bits[unsigned(byte)]:
            for y in range(max(start, 8 * byte), 8 * byte + 8):
                if bits[unsigned(byte)] >> (y & 7) & 1:
                    return y
        byte += 1
    return -1


def _first_largest(values: Integers) -> int:
    """Two plain loops, since the first can be vectorised and one with a branch cannot."""
    largest = values[0]
    for place in range(len(values)):
        largest = max(largest, values[place])
    place = 0
    while values[unsigned(place)] < largest:
        place += 1
    return place
