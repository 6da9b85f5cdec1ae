"""Compiled bucket elimination, row by row, over only the values that each row lacks.

A row's observed cells cut the network into small pieces, so this is quick even where the whole
network is too dense to eliminate. Variables are numbered in the order of elimination. Of n
variables, factor v is v's table cut down to the row, and factor n + v is the message that
eliminating v leaves. A factor waits in the bucket of the first variable in its scope.
"""

import math
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Codes, Flags, Floats, Integers
from gpubn._jit import kernel
from gpubn._table import MISSING_CODE

WIDEST = 64
_HOPELESS_CELLS = 2.0**48
# What `sweep` does with each row after eliminating, and what the row's `numbers` mean.
SUM = 0  # Nothing.
PREDICT = 1  # Write the last variable's posterior there.
COUNT = 2  # Add the row's expected counts to `sums`; the one number is its weight.
DRAW = 3  # Draw its missing values from their posterior; the numbers are uniform, one a variable.
_CELLS_A_CALL = 1 << 21  # Then Python gets a turn, to hear Ctrl-C.


class Layout(NamedTuple):
    arities: Integers
    children_first: Integers
    # Family v is members[starts[v] : starts[v + 1]], ascending, with its table at offsets[v].
    starts: Integers
    members: Integers
    strides: Integers
    offsets: Integers


class Listed(NamedTuple):
    """Factors that each row has for itself, in place of the tables."""

    arities: Integers
    # Row i has the factors by_row[firsts[i] : firsts[i + 1]]. The rest is as in `Layout`.
    firsts: Integers
    by_row: Integers
    starts: Integers
    members: Integers
    strides: Integers
    offsets: Integers


class Scratch(NamedTuple):
    # The tables' logarithms and then the messages; and the expected count of each such cell.
    logs: Floats
    sums: Floats
    # For each factor. `cell` is where `state` falls in it, and `following` links a bucket.
    base: Integers
    width: Integers
    scope: Integers
    stride: Integers
    cell: Integers
    following: Integers
    # For each variable.
    bucket: Integers
    state: Integers
    needed: Flags
    # [variable, state]: the posterior given `state`, when the variable was last summed out.
    # Where its message is a plain number, that holds whatever the `state`.
    chances: Floats


@kernel
def sweep(
    net: Layout,
    s: Scratch,
    task: int,
    rows: Codes,
    intervened: Integers,
    numbers: Floats,
    totals: Floats,
) -> tuple[int, int, float]:
    """Do `task` for some of the rows, and write ln P(row) to `totals`.

    Returns how many rows were done and, if the next one lacks room, the variable with its largest
    message and the cells that `logs` and `sums` need.
    """
    n, work = len(net.arities), 0
    for i in range(len(rows)):
        if work > _CELLS_A_CALL:
            return i, -1, 0.0
        row, weight = rows[i], numbers[i, 0] if task == COUNT else 0.0
        total = _observe(net, s, row, intervened[i], task == PREDICT)
        n_cells, widest = _plan(net.arities, s, net.offsets[n])
        if net.offsets[n] + n_cells > len(s.logs):
            return i, widest, net.offsets[n] + n_cells
        totals[i] = total + _eliminate(net.arities, s)
        work += n + int(n_cells)
        if task == PREDICT:
            for k in range(net.arities[n - 1]):
                numbers[i, k] = s.chances[n - 1, k]
        elif task == COUNT:
            _count(net.arities, s, intervened[i], weight)
        elif task == DRAW:
            _draw(net.arities, s, row, numbers[i])
    return len(rows), -1, 0.0


@kernel
def sweep_listed(
    net: Listed, s: Scratch, first: int, limit: int, draws: Floats, totals: Floats
) -> tuple[int, float]:
    """Write the logarithm of each row's sum to `totals`, or NaN if that takes over `limit` cells.

    `draws[row, draw]` holds a uniform number for each variable, which becomes its state or -1.
    Without any draws, each cell's posterior goes to `sums`.

    Returns the next row to do and, if it lacks room, the cells that `logs` and `sums` need.
    """
    n, work, start = len(net.arities), 0.0, net.offsets[len(net.offsets) - 1]
    for i in range(first, len(totals)):
        if work > _CELLS_A_CALL:
            return i, 0.0
        total = _gather(net, s, i)
        n_cells, _ = _plan(net.arities, s, start)
        if n_cells > limit:
            totals[i] = np.nan
            continue
        if start + n_cells > len(s.logs):
            return i, start + n_cells
        total += _eliminate(net.arities, s)
        totals[i] = total
        work += n_cells + n * (1 + draws.shape[1])
        if not draws.shape[1]:
            _count(net.arities, s, -1, 1.0)
        for draw in range(draws.shape[1] if total > -np.inf else 0):
            _draw_in_place(net.arities, s, draws[i, draw])
    return len(totals), 0.0


def _gather(net: Listed, s: Scratch, row: int) -> float:
    for v in range(len(net.arities)):
        s.bucket[v], s.state[v], s.needed[v] = -1, 0, False
    total = 0.0
    for listed in range(net.firsts[row], net.firsts[row + 1]):
        # A row may have more factors than hidden states, so they are numbered after the messages.
        own, factor = net.by_row[listed], 2 * len(net.arities) + listed - net.firsts[row]
        s.base[factor], s.width[factor] = net.offsets[own], net.starts[own + 1] - net.starts[own]
        for axis in range(s.width[factor]):
            at = net.starts[own] + axis
            s.scope[factor, axis], s.stride[factor, axis] = net.members[at], net.strides[at]
        if not s.width[factor]:
            s.sums[s.base[factor]] = 1.0
        total += _file(s, factor)
    return total


def _observe(net: Layout, s: Scratch, row: Codes, intervened: int, needs_last: bool) -> float:
    """Cut each table down to the row. A missing value with nothing observed below drops out."""
    for v in range(len(row)):
        s.bucket[v], s.state[v], s.needed[v] = -1, 0, row[v] != MISSING_CODE
    s.needed[len(row) - 1] |= needs_last
    total = 0.0
    for v in net.children_first:
        if s.needed[v] and v != intervened:
            base, width = net.offsets[v], 0
            for at in range(net.starts[v], net.starts[v + 1]):
                member = net.members[at]
                if row[member] == MISSING_CODE:
                    s.needed[member] = True
                    s.scope[v, width], s.stride[v, width] = member, net.strides[at]
                    width += 1
                else:
                    base += row[member] * net.strides[at]
            s.base[v], s.width[v] = base, width
            total += _file(s, v) if width else s.logs[base]  # A call costs more than the rest.
    return total


def _file(s: Scratch, factor: int) -> float:
    """Put a factor in its bucket or, if it is a plain number, return that."""
    if s.width[factor] == 0:
        return float(s.logs[s.base[factor]])
    first = s.scope[factor, 0]
    s.following[factor], s.bucket[first] = s.bucket[first], factor
    return 0.0


def _plan(arities: Integers, s: Scratch, start: int) -> tuple[float, int]:
    """Lay out the messages from `start` on, and fill none. Returns their cells, and the largest."""
    n, n_cells, most, widest = len(arities), 0.0, 0.0, 0
    for v in range(n):
        if s.bucket[v] >= 0 and n_cells < _HOPELESS_CELLS:
            size = _start_message(arities, s, v, start + int(n_cells))
            n_cells += size
            if size > most:
                most, widest = size, v
            if s.width[n + v]:
                _file(s, n + v)
    return n_cells, widest


def _eliminate(arities: Integers, s: Scratch) -> float:
    """Fill the messages. Returns the sum of those that are plain numbers."""
    n, total = len(arities), 0.0
    for v in range(n):
        if s.bucket[v] >= 0:
            if s.width[n + v]:
                _fill_message(arities, s, v)
            else:
                total += _sum_out(arities, s, v)
    return total


def _start_message(arities: Integers, s: Scratch, v: int, base: int) -> float:
    """Give v's message the other variables of its bucket, ascending. Returns its cells."""
    n = len(arities)
    width, size, last = 0, 1.0, v
    while size < _HOPELESS_CELLS:
        least, factor = n, s.bucket[v]
        while factor >= 0:
            for axis in range(s.width[factor]):
                if last < s.scope[factor, axis] < least:
                    least = s.scope[factor, axis]
            factor = s.following[factor]
        if least == n:
            break
        s.scope[n + v, width], s.stride[n + v, width] = least, size
        width, size, last = width + 1, size * arities[least], least
    s.base[n + v], s.width[n + v] = base, width
    return size


def _fill_message(arities: Integers, s: Scratch, v: int) -> None:
    message = len(arities) + v
    for cell in range(s.base[message], s.base[message] + _size(arities, s, message)):
        s.logs[cell], s.sums[cell] = _sum_out(arities, s, v), 0.0
        _advance(arities, s, message)


def _size(arities: Integers, s: Scratch, message: int) -> int:
    size = 1
    for axis in range(s.width[message]):
        size *= arities[s.scope[message, axis]]
    return size


def _advance(arities: Integers, s: Scratch, message: int) -> None:
    """Move `state` to the message's next cell; after the last, it is all zeros again."""
    for axis in range(s.width[message]):
        member = s.scope[message, axis]
        s.state[member] += 1
        if s.state[member] < arities[member]:
            return
        s.state[member] = 0


def _sum_out(arities: Integers, s: Scratch, v: int) -> float:
    """ln Σ over v of its bucket's product at `state`. Sets `chances` and each factor's `cell`."""
    arity, factor = arities[v], s.bucket[v]
    for k in range(arity):
        s.chances[v, k] = 0.0
    while factor >= 0:
        cell = s.base[factor]
        for axis in range(1, s.width[factor]):
            cell += s.state[s.scope[factor, axis]] * s.stride[factor, axis]
        s.cell[factor] = cell
        for k in range(arity):
            s.chances[v, k] += s.logs[cell + k * s.stride[factor, 0]]
        factor = s.following[factor]
    top, total = -1e300, 0.0
    for k in range(arity):
        if s.chances[v, k] > top:
            top = s.chances[v, k]
    for k in range(arity):
        s.chances[v, k] = math.exp(s.chances[v, k] - top)
        total += s.chances[v, k]
    if total == 0.0:
        return -np.inf
    for k in range(arity):
        s.chances[v, k] /= total
    return top + math.log(total)


def _count(arities: Integers, s: Scratch, intervened: int, weight: float) -> None:
    """Hand the row's weight back down: each cell of a message shares it out within its bucket."""
    n = len(arities)
    for v in range(n - 1, -1, -1):
        if s.needed[v] and v != intervened and s.width[v] == 0:
            s.sums[s.base[v]] += weight
        if s.bucket[v] >= 0:
            for cell in range(s.base[n + v], s.base[n + v] + _size(arities, s, n + v)):
                share = weight
                if s.width[n + v]:
                    share = s.sums[cell]
                    _sum_out(arities, s, v)
                    _advance(arities, s, n + v)
                factor = s.bucket[v]
                while factor >= 0:
                    for k in range(arities[v]):
                        s.sums[s.cell[factor] + k * s.stride[factor, 0]] += share * s.chances[v, k]
                    factor = s.following[factor]


def _draw(arities: Integers, s: Scratch, row: Codes, points: Floats) -> None:
    """Draw the last eliminated first. What `_observe` skipped stays missing."""
    for v in range(len(row) - 1, -1, -1):
        if s.bucket[v] >= 0:
            if s.width[len(row) + v]:
                _sum_out(arities, s, v)
            point = points[v]
            for k in range(arities[v]):
                if point >= 0 and s.chances[v, k] > 0:
                    row[v] = s.state[v] = k
                    point -= s.chances[v, k]


def _draw_in_place(arities: Integers, s: Scratch, points: Floats) -> None:
    """As `_draw`, but each state takes the place of its uniform number."""
    for v in range(len(arities) - 1, -1, -1):
        point, points[v] = points[v], -1.0
        if s.bucket[v] >= 0:
            _sum_out(arities, s, v)
            for k in range(arities[v]):
                if point >= 0 and s.chances[v, k] > 0:
                    s.state[v], points[v] = k, k
                    point -= s.chances[v, k]
