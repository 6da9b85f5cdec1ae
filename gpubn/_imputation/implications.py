"""Where one column decides or bounds another in every row: skip patterns, look-ups and orders."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import permutations
from typing import NamedTuple, TypeAlias

import numpy as np

from gpubn._arrays import Flags, Floats, Integers
from gpubn._imputation.domains import Domain
from gpubn._progress import report_progress
from gpubn._table import Dataset, Neighbours

# The target for each number of the source, or NaN where that says nothing.
Implied: TypeAlias = Callable[[Floats], Floats]

# The logarithm of the chance that unrelated columns make a rule. It may be larger for two values
# that occur only together, which no mere association brings about.
_BY_CHANCE, _PAIRED_BY_CHANCE = np.log([1e-8, 1e-4])
# In a wider table, a column is tried only with so many of its closest.
_MAX_PARTNERS = 30
# Of so many rows beyond the end of a rule, most have another value.
_EDGE_ROWS, _LEAST_ROWS = 20, 3


class Implication(NamedTuple):
    source: int
    target: int
    implied: Implied
    # The values that the target has only where they are implied.
    reserved: tuple[float, ...]

    def clashes(self, sources: Floats, targets: Floats) -> Flags:
        implied = self.implied(sources)
        is_free = np.isnan(implied) & ~np.isnan(sources)
        return np.asarray(
            (np.abs(implied - targets) > 0) | (is_free & np.isin(targets, self.reserved))
        )


class Order(NamedTuple):
    """One number is never above another, as a start and an end. `gap` is the least between them."""

    low: int
    high: int
    gap: float


def implications(
    rows: Dataset, domains: Sequence[Domain], lines: Floats
) -> tuple[list[Implication], list[Order]]:
    """`lines[variable, row]` has some of the rows, as the domains number them."""
    pairs = set(permutations(every := range(len(lines)), 2))
    if len(lines) > _MAX_PARTNERS:
        closest = enumerate(Neighbours(rows).closest(every, _MAX_PARTNERS))
        pairs = {x for at, own in closest for other in own for x in ((at, other), (other, at))}
    tallies, found, orders = [np.unique(line, return_inverse=True) for line in lines], [], []
    log_factorials = np.log(np.arange(lines.shape[1] + 1).clip(1)).cumsum()
    for source, target in sorted(pairs):
        report_progress()
        if not (is_seen := ~np.isnan(lines[source] + lines[target])).any():
            continue
        (xs, x), (ys, y) = tallies[source], tallies[target]
        x, y = x[is_seen], y[is_seen]
        gap = (ys[y] - xs[x]).min()
        if gap >= 0 and domains[source].is_number and domains[target].is_number:
            shares = 1 - np.searchsorted(np.sort(ys[y]), xs[x]) / len(x)
            orders += [Order(source, target, gap)] if np.log(shares).sum() < _BY_CHANCE else []
        pair = _Pair.of(xs, x, y)
        if pair.constants.max() < 0:
            continue
        if look_up := _look_up(pair, ys, domains[source].is_ordered, log_factorials):
            found.append(Implication(source, target, *look_up))
    return found, orders


class _Pair(NamedTuple):
    """The rows that have both columns, as places `x` and `y` among each column's numbers."""

    x: Integers
    y: Integers
    # The source's numbers in them, their counts, and the `y` of all rows with each, or -1.
    numbers: Floats
    counts: Integers
    constants: Integers

    @classmethod
    def of(cls, xs: Floats, x: Integers, y: Integers) -> _Pair:
        constants, counts = np.zeros(len(xs), np.int64), np.bincount(x, minlength=len(xs))
        constants[x] = y
        constants[x[constants[x] != y]] = -1
        return cls(x, y, xs[counts > 0], counts[counts > 0], constants[counts > 0])


def _look_up(
    pair: _Pair, ys: Floats, is_ordered: bool, log_factorials: Floats
) -> tuple[Implied, tuple[float, ...]] | None:
    """From the values, or stretches of values, whose rows share a constant beyond chance."""
    x, y, numbers, counts, constants = pair
    n_rows, having = len(x), np.bincount(y)[constants]
    if having.max() < _LEAST_ROWS:
        return None

    def are_sure(sizes: Integers, limits: Floats = _BY_CHANCE) -> Flags:
        sizes = sizes * (constants >= 0)
        logs = log_factorials[having] - log_factorials[having - sizes]
        logs -= log_factorials[n_rows] - log_factorials[n_rows - sizes]
        return np.asarray(logs < limits)

    goes_on = np.append((np.diff(constants) == 0) & is_ordered, False)
    runs = np.cumsum(~goes_on) - ~goes_on
    sizes = np.bincount(runs, counts).astype(np.int64)
    if (is_run := are_sure(sizes[runs]) & is_ordered).any():
        # A rule ends sharply. The tail of a smooth relation does not.
        line = np.pad(y[np.argsort(x, kind="stable")], _EDGE_ROWS, constant_values=-1)
        ends = np.cumsum(sizes)[runs[is_run], None] + np.arange(_EDGE_ROWS)
        beyond = line[[ends - sizes[runs[is_run], None], ends + _EDGE_ROWS]]
        is_run[is_run] = ((beyond == constants[is_run, None]).mean(axis=2) <= 0.5).all(axis=0)
    is_function = constants.min() >= 0 and (counts - 1) @ np.log(having / n_rows) < _BY_CHANCE
    limits = np.where((counts == having) & (counts >= _LEAST_ROWS), _PAIRED_BY_CHANCE, _BY_CHANCE)
    if not (kept := is_run | are_sure(counts, limits) | is_function).any():
        return None
    lows, highs = numbers.copy(), np.where(is_run & goes_on, np.roll(numbers, -1), numbers)
    lows[:1][is_run[:1]], highs[-1:][is_run[-1:]] = -np.inf, np.inf
    lows, highs, values = lows[kept], highs[kept], ys[constants[kept]]

    def implied(numbers: Floats) -> Floats:
        at = np.searchsorted(lows, numbers, "right") - 1
        return np.where((at >= 0) & (numbers <= highs[at]), values[at], np.nan)

    covered = np.bincount(constants[kept], counts[kept], len(ys))[constants]
    is_reserved = kept & (covered == having) & (having >= _EDGE_ROWS) & (not is_function)
    return implied, tuple(np.unique(ys[constants[is_reserved]]).tolist())
