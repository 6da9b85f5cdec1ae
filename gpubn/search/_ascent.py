"""Hill climbing on stored gains: plain Python, which `_ascent_compiled` hands to Numba.

A move flips one pair. It deletes parent → child if that is there. If not, it adds it, in place of
child → parent. When a move needs a family that is not counted yet, the climb goes on in thought
without that child, to learn which families it will need next, and then takes those moves back.
So one batch serves many moves, and the moves are still exactly the greedy ones.
"""

from typing import NamedTuple

import numpy as np

from gpubn._arrays import Integers, Positions

# Two of these still add without overflow.
NEVER = -(1 << 61)
# A variable's three lists. No move is made between a variable and those it is frozen with.
PARENTS, CHILDREN, FROZEN = range(3)
# A family is its ORIGIN with the variable FLIPPED. Those of one origin are a linked list.
ORIGIN, FLIPPED, _FIRST, _NEXT = range(4)
# Families below COUNTED have their gains. Those from there up to NAMED are wanted.
COUNTED, NAMED, LAST_PARENT, LAST_CHILD = range(4)


class Board(NamedTuple):
    # [family, variable]: what the score gains if that variable joins or leaves the parents.
    gains: Integers
    # [family, field]. A new family has -1 in each.
    lineage: Integers
    marks: Integers
    # For each child: its family, and a gain that none of its moves passes.
    families: Integers
    bounds: Integers
    # [list, place, variable] and [list, variable].
    lists: Positions
    lengths: Integers
    # Room: a child's gains; the real bounds; a walk's variables and flags; children to set back.
    row: Integers
    real_bounds: Integers
    reached: Integers
    seen: Integers
    flips: Integers


def toggle(board: Board, which: int, x: int, y: int) -> bool:
    """Take y from that list of x's, and say so; or else put it there."""
    lists, length = board.lists, board.lengths[which, x]
    for place in range(length):
        if lists[which, place, x] == y:
            lists[which, place, x] = lists[which, length - 1, x]
            board.lengths[which, x] = length - 1
            return True
    lists[which, length, x], board.lengths[which, x] = y, length + 1
    return False


def _bound(board: Board, child: int, first: int, last: int) -> int:
    """Renew a child's bound, without the parents in `reached[first:last]`. Returns the best."""
    gains, row, lists, counted = board.gains, board.row, board.lists, board.marks[COUNTED]
    if board.families[child] >= counted:
        board.bounds[child] = NEVER
        return 0
    np.positive(gains[board.families[child]], row)
    for place in range(board.lengths[CHILDREN, child]):
        other = lists[CHILDREN, place, child]
        family = board.families[other]
        row[other] += gains[family, child] if family < counted else NEVER
    for place in range(board.lengths[FROZEN, child]):
        row[lists[FROZEN, place, child]] = NEVER
    for place in range(first, last):
        row[board.reached[place]] = NEVER
    parent = int(row.argmax())
    board.bounds[child] = row[parent]
    return parent


def _walk(board: Board, which: int, start: int) -> int:
    """Fill `reached` with the start, its list, and then all that lie further. Returns how many."""
    reached, seen, place, end = board.reached, board.seen, 0, 1
    reached[0] = start
    while place < end:
        x = reached[place]
        for index in range(board.lengths[which, x]):
            y = board.lists[which, index, x]
            if not seen[y]:
                # The start's own list stays unseen, since a longer path may lead there too.
                reached[end], seen[y] = y, place
                end += 1
        place += 1
    for place in range(end):
        seen[reached[place]] = 0
    return end


def _family_after(board: Board, child: int, flipped: int) -> int:
    lineage, origin = board.lineage, board.families[child]
    family = lineage[origin, _FIRST]
    while family >= 0 and lineage[family, FLIPPED] != flipped:
        family = lineage[family, _NEXT]
    if family < 0:
        family = board.marks[NAMED]
        board.marks[NAMED] += 1
        lineage[family, ORIGIN], lineage[family, FLIPPED] = origin, flipped
        lineage[family, _NEXT], lineage[origin, _FIRST] = lineage[origin, _FIRST], family
    return int(family)


def _flip(board: Board, parent: int, child: int, family: int) -> None:
    board.families[child] = family
    toggle(board, PARENTS, child, parent)
    freed = toggle(board, CHILDREN, parent, child)
    _bound(board, child, 0, 0)
    # A reversal counts as a move of the old parent.
    for place in range(board.lengths[PARENTS, child]):
        _bound(board, board.lists[PARENTS, place, child], 0, 0)
    for place in range(_walk(board, PARENTS, parent) if freed else 0):
        _bound(board, board.reached[place], 0, 0)


def ascend(board: Board, least_gain: int, most_moves: int, most_wanted: int) -> tuple[int, int]:
    """Make moves that gain more than `least_gain`, until one needs a family that is not counted.

    Returns their number and their gain. Ties go to the lowest child, then the lowest parent.
    """
    bounds, marks, flips = board.bounds, board.marks, board.flips
    n_moves = gained = n_flips = 0
    while n_moves < most_moves and n_flips + 2 <= len(flips):
        child = int(bounds.argmax())
        gain = bounds[child]
        if gain <= least_gain or marks[NAMED] - marks[COUNTED] >= most_wanted:
            break
        # Cycles are looked for only in the child that leads.
        end = _walk(board, CHILDREN, child)
        parent = _bound(board, child, 1 + board.lengths[CHILDREN, child], end)
        if bounds[child] < gain:
            continue
        old_family, family = -1, _family_after(board, child, parent)
        for place in range(board.lengths[CHILDREN, child]):
            if board.lists[CHILDREN, place, child] == parent:
                old_family = _family_after(board, parent, child)
        in_thought = marks[NAMED] > marks[COUNTED]
        if not in_thought:
            n_moves, gained = n_moves + 1, gained + gain
            marks[LAST_PARENT], marks[LAST_CHILD] = parent, child
        elif not n_flips:
            np.positive(bounds, board.real_bounds)
        for x, y, new in ((child, parent, old_family), (parent, child, family)):
            if new >= 0:
                _flip(board, x, y, new)
                if in_thought:
                    flips[n_flips] = y
                    n_flips += 1
    for place in range(n_flips):
        child = flips[n_flips - 1 - place]
        family = board.families[child]
        toggle(board, PARENTS, child, board.lineage[family, FLIPPED])
        toggle(board, CHILDREN, board.lineage[family, FLIPPED], child)
        board.families[child] = board.lineage[family, ORIGIN]
    if n_flips:
        np.positive(board.real_bounds, bounds)
    return n_moves, gained
