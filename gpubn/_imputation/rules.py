"""Rules that hold between columns in every observed row, and so must hold in the filled ones.

A model only proposes values. Where a rule decides a cell, the rule has the last word.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from gpubn._arrays import Flags, Floats, Integers
from gpubn._imputation.domains import Domain
from gpubn._imputation.identities import identities
from gpubn._imputation.implications import Implication, implications
from gpubn._table import Dataset

_MAX_CHOICES, _MAX_ROUNDS = 256, 100


class Rules:
    def __init__(self, rows: Dataset, domains: Sequence[Domain], sample: Integers) -> None:
        """They are sought in the rows of the `sample`."""
        self._domains, lines = domains, np.array([own.line[sample] for own in domains])
        self._identities = identities(domains, lines)
        self._implications = implications(rows, domains, lines)

    def settle(self, lines: Floats, is_open: Flags, chances: Mapping[int, Floats]) -> None:
        """Mend `lines[variable, row]` in place, where they are open, until they keep the rules.

        Each variable in turn keeps its proposals where it may, and then decides what it can.
        `chances[variable][open cell, state]` choose another label where one is ruled out.
        """
        involved = {at for rule in self._implications for at in (rule.source, rule.target)}
        involved.update(*(identity.members.tolist() for identity in self._identities))
        cells = {at: np.cumsum(is_open[at]) - 1 for at in involved & chances.keys()}
        self._deduce(lines, is_open, set(involved))
        for at in sorted(involved, key=self._turn):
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

    def _turn(self, at: int) -> tuple[bool, int, int]:
        """A town comes before its region, a label before a number, and an item before its total."""
        size, is_number = len(self._domains[at].values), self._domains[at].is_number
        return is_number, size if is_number else -size, at

    def _deduce(self, lines: Floats, is_open: Flags, changed: set[int]) -> None:
        while changed:
            changed.remove(at := min(changed))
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
            for rule in (x for x in self._implications if x.source == at):
                rows = np.flatnonzero(is_open[rule.target] & ~is_open[at])
                if (is_known := ~np.isnan(implied := rule.implied(lines[at, rows]))).any():
                    lines[rule.target, rows[is_known]] = implied[is_known]
                    is_open[rule.target, rows[is_known]] = False
                    changed.add(rule.target)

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
        domain, rules = self._domains[at], [x for x in self._implications if x.source == at]
        places = np.linspace(0, len(domain.values) - 1, _MAX_CHOICES).round().astype(np.intp)
        choices = domain.values[np.unique(places)]

        def gaps(rule: Implication, numbers: Floats, rows: Integers | slice) -> Floats:
            known = np.where(is_open[rule.target, rows], np.nan, lines[rule.target, rows])
            return rule.implied(numbers) - known[:, None]

        def clashes(numbers: Floats, rows: Integers | slice) -> Flags:
            found = np.zeros((len(lines[at, rows]), numbers.shape[-1]), np.bool_)
            for rule in (x for x in rules if not x.is_curve):
                found |= np.abs(gaps(rule, numbers, rows)) > 0
            return found

        for rule in (x for x in rules if x.is_curve):
            roots = _nearest_roots(choices, gaps(rule, choices, slice(None)), lines[at])
            lines[at] = domain.nearest(roots)
        rows = np.flatnonzero(clashes(lines[at, :, None], slice(None)))
        costs = np.abs(choices - lines[at, rows, None]) if chances is None else -chances[rows]
        costs[clashes(choices, rows)] = np.inf
        has_choice = np.isfinite(costs).any(axis=1)
        lines[at, rows[has_choice]] = choices[costs[has_choice].argmin(axis=1)]


def _nearest_roots(xs: Floats, ys: Floats, starts: Floats) -> Floats:
    """Of the broken line through each row of `ys`. A row without a root keeps its start."""
    crosses = ys[:, 1:] * ys[:, :-1] < 0
    roots = xs[:-1] - ys[:, :-1] * np.diff(xs) / np.where(crosses, np.diff(ys), 1)
    nearest = np.where(crosses, np.abs(roots - starts[:, None]), np.inf).argmin(axis=1)
    return np.where(crosses.any(axis=1), roots[np.arange(len(ys)), nearest], starts)
