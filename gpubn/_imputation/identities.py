"""Equations between columns that hold in every row, exactly or but for rounding.

Each is linear in the numbers or in their logarithms. That covers totals, shares, differences and
changes of unit, and also products, ratios, powers and a column that is the logarithm of another.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats, Integers
from gpubn._imputation.domains import Domain
from gpubn._progress import report_progress

# A column is regressed on so many of its closest in turn, with so many rows to spare.
# Most fail on the first rows.
_SIZES, _SPARE_ROWS, _FIRST_ROWS = (3, 12, 60), 8, 100
# It is tried if the others explain this share of it, with rough guesses for the missing values.
_PROMISING, _SWEEPS = 0.3, 6
# What rounding leaves is at most this share of its standard deviation.
_CLOSE, _EXACT = 0.1, 1e-6
# The relative error of single precision.
_PRECISION = 2e-7
# A member is so many standard errors from 0. A rare value is in at least so many rows.
_CLEAR, _LEAST_ROWS = 5.0, 5
# A plain sum may be off in this share of the rows, and is sought in so many.
_MISTYPED, _ROWS_FOR_A_SUM = 0.05, 2000


class Identity(NamedTuple):
    """`slopes @ terms == constant`, where a term is a member's number or its logarithm."""

    members: Integers
    is_log: Flags
    slopes: Floats
    constant: float
    # The most by which rounding put an observed row off, if the terms are the numbers.
    slack: float

    def solved(self, lines: Floats, place: int, domain: Domain) -> Floats:
        """A member of `lines[member, row]` from the others, as near its own as rounding allows."""
        terms = _terms(lines, self.is_log)
        terms[place] = 0
        exact = (self.constant - self.slopes @ terms) / self.slopes[place]
        exact = np.exp(exact.clip(max=700)) if self.is_log[place] else exact
        slack = max(self.slack / abs(self.slopes[place]) - domain.step, 0)
        near = domain.nearest(lines[place].clip(exact - slack, exact + slack))
        return np.where(
            np.abs(near - exact) < slack + domain.step * (slack > 0), near, domain.on_grid(exact)
        )

    def linearised(self, lines: Floats) -> tuple[Floats, Floats]:
        """What each row lacks of the constant, and the slopes [member, row] in the numbers."""
        lines = lines[self.members]
        gaps = self.constant - self.slopes @ _terms(lines, self.is_log)
        is_known = ~np.isnan(gaps)
        slopes = self.slopes[:, None] / np.where(self.is_log[:, None] & is_known, lines, 1)
        return np.where(is_known, gaps, 0), slopes * is_known


def identities(domains: Sequence[Domain], lines: Floats) -> list[Identity]:
    """`lines[variable, row]` has some rows of the domains' own."""
    is_usable = np.array([own.is_number or own.variable.arity == 2 for own in domains])
    lines, steps = np.where(is_usable[:, None], lines, np.nan), np.array([x.step for x in domains])
    can_log = ~(lines < 0).any(axis=1) & np.array([len(own.values) > 2 for own in domains])
    found: dict[frozenset[int], Identity] = {}
    for of_logs in (False, True):
        terms = _terms(lines, np.full(len(lines), of_logs))
        terms[~can_log & of_logs] = np.nan
        for at, others, signs in _closest(terms):
            report_progress()
            # The last tries are for a column that is the logarithm of others.
            tries = [(others[:size], of_logs) for size in _SIZES]
            tries += [(others[can_log[others]][:size], True) for size in _SIZES[:2] if not of_logs]
            identity = None
            for chosen, by_logs in tries:
                members, is_log = np.append(at, chosen), np.append(of_logs, [by_logs] * len(chosen))
                identity = _fitted(lines, steps, members, is_log.astype(np.bool_)) or identity
                # What looks like rounding may be one more small member.
                if identity and identity.slack < _EXACT:
                    break
            else:
                identity = (None if of_logs else _summed(lines, at, others, signs)) or identity
            if identity:
                found.setdefault(frozenset(identity.members.tolist()), identity)
    return list(found.values())


def _closest(terms: Floats) -> list[tuple[int, Integers, Floats]]:
    """The promising variables, each with the others by partial correlation, and all their signs."""
    usable = np.flatnonzero(np.fmax.reduce(terms, axis=1) > np.fmin.reduce(terms, axis=1))
    centred = np.nan_to_num(terms[usable] - np.nanmean(terms[usable], axis=1, keepdims=True))
    # Shrinking an outlying row keeps its equations, and takes the weight from a typo.
    centred /= np.abs(centred).mean(axis=1, keepdims=True)
    centred /= np.abs(centred / 2).max(axis=0, initial=1)
    moves = (is_missing := np.isnan(terms[usable])) / is_missing.sum(axis=0).clip(1)
    for _ in range(_SWEEPS):  # Each takes the missing values towards their predictions.
        centred /= np.linalg.norm(centred, axis=1, keepdims=True)
        precision = np.linalg.inv(centred @ centred.T + 1e-3 * np.eye(len(usable)))
        centred -= moves * (precision @ centred) / (diagonal := precision.diagonal())[:, None]
    orders = np.argsort(-(precision**2) / diagonal, axis=1, kind="stable")
    promising = np.flatnonzero(1 - 1 / diagonal > _PROMISING)
    signs = np.sign(np.take_along_axis(precision, orders, axis=1))
    return [(usable[at], usable[orders[at, 1:]], signs[at]) for at in promising]


def _summed(lines: Floats, at: int, others: Integers, signs: Floats) -> Identity | None:
    """A variable as a sum or difference of the first of the others.

    With no slope to fit, a few complete rows show a total of many items, and a typo hides none.
    """
    members = np.append(at, others[: _SIZES[-1]])
    terms = lines[members, :_ROWS_FOR_A_SUM]
    for size, sums in enumerate(np.cumsum(signs[: len(terms), None] * terms, axis=0)[1:], 2):
        own, sums = terms[0, ~np.isnan(sums)], sums[~np.isnan(sums)]
        if not len(own) or (n_varied := np.count_nonzero(own != np.median(own))) < _SPARE_ROWS:
            break
        is_off = np.abs(sums - (constant := float(np.median(sums)))) > _EXACT * own.std()
        if np.count_nonzero(is_off) <= _MISTYPED * n_varied:
            # Two columns that seldom differ are rather one thing at two times.
            identity = Identity(members[:size], np.zeros(size, np.bool_), signs[:size], constant, 0)
            return identity if size > 2 else None
    return None


def _fitted(lines: Floats, steps: Floats, members: Integers, is_log: Flags) -> Identity | None:
    """The first member from those of the others that it needs, if they give it in every row."""
    terms = _terms(lines[members], is_log)
    is_seen = np.logical_and.accumulate(~np.isnan(terms))
    size = np.count_nonzero(is_seen.sum(axis=1) >= np.arange(len(terms)) + _SPARE_ROWS)
    if size < 2:
        return None
    rows = np.flatnonzero(is_seen[size - 1])
    terms = terms[:size, rows]
    if np.count_nonzero(terms[0] != np.median(terms[0])) < _LEAST_ROWS:
        return None
    means, sds = terms.mean(axis=1), terms.std(axis=1)
    standard = (terms - means[:, None]) / np.where(sds > 0, sds, np.inf)[:, None]
    first = standard[::-1, :_FIRST_ROWS].T
    if abs(np.linalg.qr(first).R[-1, -1]) > 2 * _CLOSE * np.sqrt(len(first)):
        return None
    # A column that closer ones explain adds nothing.
    kept = np.flatnonzero(np.abs(np.linalg.qr(standard[1:].T).R.diagonal()) > 1e-5) + 1
    inverse = np.linalg.pinv(standard[kept].T)
    slopes = inverse @ standard[0]
    left = standard[0] - slopes @ standard[kept]
    if (error := np.sqrt(left @ left / (len(rows) - len(kept) - 1))) > _CLOSE:
        return None
    is_needed = np.abs(slopes) > _CLEAR * max(error, 1e-9) * np.linalg.norm(inverse, axis=1)
    if len(kept := np.append(0, kept[is_needed])) < len(members):
        return _fitted(lines, steps, members[kept], is_log[kept])
    slopes, numbers = np.append(1, -slopes) / sds, np.abs(lines[members[:, None], rows])
    roundings = steps[members, None] / 2 + _PRECISION * numbers
    roundings[is_log] /= numbers[is_log]
    if (np.abs(left) > 1.5 * np.abs(slopes) @ roundings + 1e-9).any():
        return None
    return Identity(
        members, is_log, slopes, float(slopes @ means), 0 if is_log.any() else np.abs(left).max()
    )


def _terms(lines: Floats, is_log: Flags) -> Floats:
    terms = lines.copy()
    terms[is_log] = np.log(np.where(lines[is_log] > 0, lines[is_log], np.nan))
    return terms
