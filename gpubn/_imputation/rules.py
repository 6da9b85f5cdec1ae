"""Rules that hold between columns in every observed row, and so must hold in the filled ones.

A model only proposes values. Where a rule decides a cell, the rule has the last word.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats, Integers
from gpubn._imputation.domains import Domain
from gpubn._imputation.identities import identities
from gpubn._progress import report_progress
from gpubn._table import Dataset, Neighbours

# The logarithm of the chance that unrelated columns make an implication.
_BY_CHANCE = np.log(1e-8)
# In a wider table, a column is tried only with so many of its closest.
_MAX_PARTNERS = 30
_MAX_CHOICES, _MAX_ROUNDS, _EDGE_ROWS = 256, 100, 20


class Implication(NamedTuple):
    """Where the source lies from a low to its high, the target is that stretch's constant.

    Non-smokers smoke 0 cigarettes, minors are single, and a town has one region.
    """

    source: int
    target: int
    lows: Floats
    highs: Floats
    constants: Floats

    def implied(self, numbers: Floats) -> Floats:
        """NaN where nothing is."""
        at = np.searchsorted(self.lows, numbers, "right") - 1
        return np.where((at >= 0) & (numbers <= self.highs[at]), self.constants[at], np.nan)


class Rules:
    def __init__(self, rows: Dataset, domains: Sequence[Domain], sample: Integers) -> None:
        """They are sought in the rows of the `sample`."""
        self._domains, lines = domains, np.array([own.line[sample] for own in domains])
        self._identities = identities(domains, lines)
        pairs = set(permutations(every := range(len(lines)), 2))
        if len(lines) > _MAX_PARTNERS:
            closest = enumerate(Neighbours(rows).closest(every, _MAX_PARTNERS))
            pairs = {x for at, own in closest for other in own for x in ((at, other), (other, at))}
        tallies = [np.unique(line, return_inverse=True) for line in lines]
        log_factorials = np.log(np.arange(len(sample) + 1).clip(1)).cumsum()
        self._implications = []
        for source, target in sorted(pairs):
            report_progress()
            is_seen = ~np.isnan(lines[source] + lines[target])
            (xs, x), (ys, y) = tallies[source], tallies[target]
            found = _stretches(x[is_seen], y[is_seen], xs, ys, domains[source], log_factorials)
            self._implications += [Implication(source, target, *found)] if found else []

    def settle(self, lines: Floats, is_open: Flags, chances: Mapping[int, Floats]) -> None:
        """Mend `lines[variable, row]` in place, where they are open, until they keep the rules.

        The variable with the fewest values keeps its proposals first, and then decides what it can.
        `chances[variable][open cell, state]` choose another label where one is ruled out.
        """
        involved = {at for rule in self._implications for at in (rule.source, rule.target)}
        involved.update(*(identity.members.tolist() for identity in self._identities))
        cells = {at: np.cumsum(is_open[at]) - 1 for at in involved & chances.keys()}
        self._deduce(lines, is_open, set(involved))
        for at in sorted(involved, key=lambda at: (len(self._domains[at].values), at)):
            if len(rows := np.flatnonzero(is_open[at])):
                own, were_open = lines[:, rows], is_open[:, rows]
                if any(at in identity.members for identity in self._identities):
                    self._balance(own, were_open)
                    own[at] = self._domains[at].nearest(own[at])
                self._allow(
                    at, own, were_open, chances[at][cells[at][rows]] if at in cells else None
                )
                were_open[at] = False
                self._deduce(own, were_open, {at})
                lines[:, rows], is_open[:, rows] = own, were_open

    def _deduce(self, lines: Floats, is_open: Flags, changed: set[int]) -> None:
        while changed:
            changed.remove(at := min(changed))
            for rule in (x for x in self._implications if x.source == at):
                rows = np.flatnonzero(is_open[rule.target] & ~is_open[at])
                if (is_known := ~np.isnan(implied := rule.implied(lines[at, rows]))).any():
                    lines[rule.target, rows[is_known]] = implied[is_known]
                    is_open[rule.target, rows[is_known]] = False
                    changed.add(rule.target)
            for identity in (x for x in self._identities if at in x.members):
                is_last = is_open[identity.members].sum(axis=0) == 1
                for place, member in enumerate(identity.members):
                    rows = np.flatnonzero(is_last & is_open[member])
                    solved = identity.solved(lines[identity.members[:, None], rows], place)
                    if (is_known := np.isfinite(solved)).any():
                        rows, domain = rows[is_known], self._domains[member]
                        lines[member, rows] = domain.on_grid(solved[is_known])
                        is_open[member, rows] = False
                        changed.add(member)

    def _balance(self, lines: Floats, is_open: Flags) -> None:
        """Kaczmarz's method: each identity in turn moves its open members, within their ranges."""
        ranges = np.array([own.range for own in self._domains])
        lows, highs = np.minimum(ranges[:, :1], lines), np.maximum(ranges[:, 1:], lines)
        lows, highs = np.where(is_open, lows, lines), np.where(is_open, highs, lines)
        for _ in range(_MAX_ROUNDS):
            before = lines.copy()
            for identity in self._identities:
                own = identity.members
                lines[own] = identity.balanced(lines[own], lows[own], highs[own])
            if np.allclose(before, lines, 1e-12, 0, equal_nan=True):
                break

    def _allow(self, at: int, lines: Floats, is_open: Flags, chances: Floats | None) -> None:
        """Replace the values that would imply something else than their row has."""
        rules = [rule for rule in self._implications if rule.source == at]
        known = [np.where(is_open[rule.target], np.nan, lines[rule.target]) for rule in rules]

        def clashes(numbers: Floats, rows: Integers) -> Flags:
            found = np.zeros((len(rows), numbers.shape[1]), np.bool_)
            for rule, line in zip(rules, known, strict=True):
                found |= np.abs(rule.implied(numbers) - line[rows, None]) > 0
            return found

        rows = np.flatnonzero(clashes(lines[at, :, None], np.arange(lines.shape[1])))
        choices = self._domains[at].values
        choices = choices[:: len(choices) // _MAX_CHOICES + 1]
        costs = np.abs(choices - lines[at, rows, None]) if chances is None else -chances[rows]
        costs[clashes(choices[None], rows)] = np.inf
        has_choice = np.isfinite(costs).any(axis=1)
        lines[at, rows[has_choice]] = choices[costs[has_choice].argmin(axis=1)]


def _stretches(
    x: Integers, y: Integers, xs: Floats, ys: Floats, source: Domain, log_factorials: Floats
) -> tuple[Floats, Floats, Floats] | None:
    """Those of an `Implication`, if any. `x` and `y` are each row's places in `xs` and `ys`."""
    totals, counts = np.bincount(y), np.bincount(x, minlength=len(xs))
    if totals.max(initial=0) < 2:
        return None
    constants = np.zeros(len(xs), np.int64)
    constants[x] = y
    constants[x[constants[x] != y]] = -1
    xs, constants, counts = xs[counts > 0], constants[counts > 0], counts[counts > 0]
    goes_on = np.append((np.diff(constants) == 0) & source.is_ordered, False)
    runs = np.cumsum(~goes_on) - ~goes_on
    n_rows, having = len(x), totals[constants]

    def are_sure(sizes: Integers) -> Flags:
        """Whether chance would hardly give so many rows their constant."""
        sizes = sizes * (constants >= 0)
        logs = log_factorials[having] - log_factorials[having - sizes]
        return logs - log_factorials[n_rows] + log_factorials[n_rows - sizes] < _BY_CHANCE

    sizes = np.bincount(runs, counts).astype(np.int64)
    if (is_sure := are_sure(sizes[runs]) & source.is_ordered).any():
        # A rule ends sharply. The tail of a smooth relation does not.
        line = np.pad(y[np.argsort(x, kind="stable")], _EDGE_ROWS, constant_values=-1)
        ends = np.cumsum(sizes)[runs[is_sure], None] + np.arange(_EDGE_ROWS)
        beyond = line[[ends - sizes[runs[is_sure], None], ends + _EDGE_ROWS]]
        is_sure[is_sure] = ((beyond == constants[is_sure, None]).mean(axis=2) <= 0.5).all(axis=0)
    is_function = constants.min() >= 0 and (counts - 1) @ np.log(having / n_rows) < _BY_CHANCE
    if not (kept := is_sure | are_sure(counts) | is_function).any():
        return None
    lows, highs = xs.copy(), np.where(is_sure & goes_on, np.roll(xs, -1), xs)
    lows[:1][is_sure[:1]], highs[-1:][is_sure[-1:]] = -np.inf, np.inf
    return lows[kept], highs[kept], ys[constants[kept]]
