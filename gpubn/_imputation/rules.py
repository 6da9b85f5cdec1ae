"""Rules that hold between columns in every observed row, and so must hold in the filled ones.

A model only proposes values. Where a rule decides a cell, the rule has the last word.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from gpubn._arrays import Flags, Floats, Integers
from gpubn._imputation.domains import Domain
from gpubn._imputation.identities import identities
from gpubn._imputation.implications import implications
from gpubn._table import Dataset

_MAX_CHOICES, _MAX_ROUNDS = 256, 20
# Identities are solved together if they are linked in so many steps. A nearly redundant one is not.
_REACH, _NEGLIGIBLE = 3, 1e-4


class Rules:
    def __init__(self, rows: Dataset, domains: Sequence[Domain], sample: Integers) -> None:
        """They are sought in the rows of the `sample`."""
        self._domains, lines = domains, np.array([own.line[sample] for own in domains])
        self._sds = np.array([np.std(own.values) if len(own.values) else 0 for own in domains])
        self._identities = identities(domains, lines)
        self._implications, self._orders = implications(rows, domains, lines)

    def settle(self, lines: Floats, is_open: Flags, chances: Mapping[int, Floats]) -> None:
        """Mend `lines[variable, row]` in place, where they are open, until they keep the rules.

        Each variable in turn keeps its proposals where it may, and then decides what it can.
        `chances[variable][open cell, state]` choose another label where one is ruled out.
        """
        involved = {at for rule in self._implications for at in (rule.source, rule.target)}
        involved.update(*((order.low, order.high) for order in self._orders))
        involved.update(*(identity.members.tolist() for identity in self._identities))
        cells = {at: np.cumsum(is_open[at]) - 1 for at in involved & chances.keys()}
        self._deduce(lines, is_open, set(involved))
        for at in sorted(involved, key=self._turn):
            if len(rows := np.flatnonzero(is_open[at])):
                own, were_open = lines[:, rows], is_open[:, rows]
                for low, high, gap in self._orders:
                    if at == low:
                        np.fmin(own[at], own[high] - gap, out=own[at], where=~were_open[high])
                    elif at == high:
                        np.fmax(own[at], own[low] + gap, out=own[at], where=~were_open[low])
                if any(at in identity.members for identity in self._identities):
                    self._balance(at, own, were_open)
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
            # Look-ups come first, since an equation gives the same value only to some digits.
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
                    own, domain = lines[identity.members[:, None], rows], self._domains[member]
                    if (
                        is_known := np.isfinite(solved := identity.solved(own, place, domain))
                    ).any():
                        lines[member, rows[is_known]] = solved[is_known]
                        is_open[member, rows[is_known]] = False
                        changed.add(member)

    def _balance(self, at: int, lines: Floats, is_open: Flags) -> None:
        """The least moves of the open cells that satisfy the identities around this variable.

        A cell that reaches the end of its range stays there, unless the others cannot make up.
        """
        members = np.array([at])
        for _ in range(_REACH):
            near = [x for x in self._identities if np.isin(x.members, members).any()]
            members = np.unique(np.concatenate([x.members for x in near]))
        gaps = np.zeros((lines.shape[1], len(near), 1))
        slopes = np.zeros((len(near), *lines[members].shape))
        domains = [self._domains[x] for x in members]
        for ranges in ([x.range for x in domains], [(x.floor, np.inf) for x in domains]):
            lows, highs = np.transpose(ranges)[..., None]
            ends = np.minimum(lows, lines[members]), np.maximum(highs, lines[members])
            sds = self._sds[members, None] * is_open[members]
            for _ in range(_MAX_ROUNDS):
                for number, identity in enumerate(near):
                    own = np.searchsorted(members, identity.members)
                    gaps[:, number, 0], slopes[number, own] = identity.linearised(lines)
                inverses = np.linalg.pinv((slopes * sds).transpose(2, 0, 1), _NEGLIGIBLE)
                moves = sds * (inverses @ gaps)[..., 0].T
                lines[members] = (moved := lines[members] + moves).clip(*ends)
                if (np.abs(moves) <= _NEGLIGIBLE**2 * sds).all():
                    break
                sds *= lines[members] == moved

    def _allow(self, at: int, lines: Floats, is_open: Flags, chances: Floats | None) -> None:
        """Replace the values that an implication rules out, by the nearest or the likeliest."""
        domain, known = self._domains[at], np.where(is_open, np.nan, lines)[..., None]
        rules = [x for x in self._implications if at in (x.source, x.target)]
        places = np.linspace(0, len(domain.values) - 1, _MAX_CHOICES).round().astype(np.intp)
        choices = domain.values[np.unique(places)]

        def clashes(numbers: Floats, rows: Integers | slice) -> Flags:
            found = np.zeros((len(lines[at, rows]), numbers.shape[-1]), np.bool_)
            for rule in rules:
                found |= rule.clashes(
                    *(numbers if x == at else known[x, rows] for x in (rule.source, rule.target))
                )
            return found

        rows = np.flatnonzero(clashes(lines[at, :, None], slice(None)))
        costs = np.abs(choices - lines[at, rows, None]) if chances is None else -chances[rows]
        costs[clashes(choices, rows)] = np.inf
        has_choice = np.isfinite(costs).any(axis=1)
        lines[at, rows[has_choice]] = choices[costs[has_choice].argmin(axis=1)]
