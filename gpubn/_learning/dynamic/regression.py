"""The linear regressions by which a family's trend, season and memory are judged.

A discrete variable stands in them by its levels, or by an indicator for each state.
"""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gpubn._arrays import Floats, Integers
from gpubn._network.dynamic.memory import Memory, Order
from gpubn._regression.design import VARIANCE_FLOOR

_ONES = object()


@dataclass(frozen=True, eq=False)
class Columns:
    """A child and the terms that are on offer to it, each as [column, row], on complete rows."""

    child: Floats
    terms: Mapping[Hashable, Floats]
    weights: Floats
    order: Order
    ticks: Integers

    @cached_property
    def n_rows(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def cost(self) -> float:
        """What BIC charges for a column."""
        return len(self.child) * math.log(max(self.n_rows, 3.0)) / 2

    def only(self, keys: Iterable[Hashable]) -> "Columns":
        return replace(self, terms={x: self.terms[x] for x in keys})

    def width(self, keys: Iterable[Hashable]) -> int:
        return sum(len(self.terms[x]) for x in keys)

    def has_room(self, keys: Iterable[Hashable]) -> bool:
        return 3 * self.width(keys) < self.n_rows

    @cached_property
    def floor(self) -> float:
        """A smaller sum of squares is what rounding leaves."""
        return VARIANCE_FLOOR * float((self.centred(self.child) ** 2 @ self.weights).sum()) or 1.0

    def centred(self, lines: Floats) -> Floats:
        return np.asarray(lines - (lines @ self.weights)[:, None] / (self.n_rows or 1))

    def residuals(self, keys: Iterable[Hashable]) -> Floats:
        """[column, row]. They are 0 where the terms determine the child."""
        left = residuals(self.centred(self.child), [self.centred(self.terms[x]) for x in keys])
        return np.asarray(left * (left**2 @ self.weights > self.floor)[:, None])

    def design_effect(
        self, parents: Sequence[Hashable], inputs: Sequence[Hashable]
    ) -> tuple[float, int]:
        """How many rows are worth one to an input, and the degrees of freedom behind that figure.

        A shock that strikes all subjects at once is one observation, however many they are.
        """
        times, owners = np.unique(self.ticks, return_inverse=True)
        spare = max(len(times) - 1 - self.width(inputs), 1)
        if len(times) == len(owners):
            return 1.0, max(spare - self.width(parents), 1)
        left = self.residuals([*parents, *inputs])
        between = sum((np.bincount(owners, line * self.weights) ** 2).sum() for line in left)
        within = float((left**2 @ self.weights).sum()) or math.inf
        return max(float(between) / within * len(times) / spare, 1.0), spare


class Reduced:
    """The innovations of some `Columns`, as the few rows of their QR decomposition."""

    def __init__(self, columns: Columns, memory: Memory) -> None:
        self.columns, self.memory = columns, memory
        blocks = [*map(columns.centred, [columns.child, *columns.terms.values()])]
        lines = np.vstack([*blocks, np.ones(len(columns.weights))])
        lines = memory.innovations(lines, columns.order) if memory else lines
        reduced = np.asarray(np.linalg.qr((lines * np.sqrt(columns.weights)).T, mode="r")).T
        self._child, *parts = np.split(reduced, np.cumsum([len(own) for own in blocks]))
        self._terms = dict(zip([*columns.terms, _ONES], parts, strict=True))

    def nats(self, keys: Iterable[Hashable], chains: Sequence[Sequence[Hashable]] = ()) -> float:
        """The log-likelihood, but for a constant.

        The coefficients of the first of `chains` sum to 1, and those of each other one to 0.
        """
        child, terms = self._child, {x: self._terms[x] for x in (_ONES, *keys)}
        for at, (first, *rest) in enumerate(chains):
            own = terms.pop(first)
            terms |= {x: terms[x] - own for x in rest}
            child = child if at else child - own
        left = residuals(child, list(terms.values()))
        products = left @ left.T + self.columns.floor * np.eye(len(left))
        return -self.columns.n_rows / 2 * float(np.linalg.slogdet(products)[1])

    def volume(self, keys: Iterable[Hashable]) -> float:
        """What restricted maximum likelihood (REML) takes off for estimating these terms."""
        lines = np.vstack([self._child[:0], *(self._terms[x] for x in keys)])
        return float(np.linalg.slogdet(lines @ lines.T + 1e-9 * np.eye(len(lines)))[1]) / 2


def likeliest_break(columns: Columns, keys: Sequence[Hashable]) -> int | None:
    """The last tick before the shift of the level that would explain most beside these terms."""
    times, owners = np.unique(columns.ticks, return_inverse=True)
    if len(times) < 3 or not (left := columns.residuals(keys)).any():
        return None
    lines = np.vstack([np.ones(len(owners)), *(columns.terms[x] for x in keys)])
    basis = np.linalg.qr(lines.T)[0].T

    def until(line: Floats) -> Floats:
        return np.bincount(owners, line).cumsum()[:-1].astype(np.float64)

    # Of each step function: its products with the residuals, and what the terms leave of it.
    products = sum(until(line) ** 2 for line in left)
    norms = until(lines[0]) - sum(until(line) ** 2 for line in basis)
    return int(times[np.argmax(products / np.maximum(norms, 0.5))])


def residuals(child: Floats, terms: Sequence[Floats]) -> Floats:
    lines = np.vstack([child[:0], *terms])
    lines = lines / np.maximum(np.linalg.norm(lines, axis=1, keepdims=True), 1e-300)
    return np.asarray(child - np.linalg.lstsq(lines.T, child.T, rcond=1e-9)[0].T @ lines)
