"""Constraints and the parent limit as searches use them: by position."""

import heapq
from collections.abc import Sequence
from copy import copy
from functools import cached_property

import numpy as np

from gpubn._arrays import Flags, Positions
from gpubn._errors import GpubnError, check_whole
from gpubn._families import Dag, Parents
from gpubn._graphs.constraints import Constraints
from gpubn._memory import require_memory
from gpubn._names import NameIndex, listing

_NONE = Constraints()


class Rules:
    def __init__(
        self, index: NameIndex, constraints: Constraints | None, max_parents: int | None
    ) -> None:
        if not isinstance(constraints, Constraints | None):
            raise GpubnError(f"constraints must be a gpubn.Constraints, not {constraints!r}.")
        constraints = constraints or _NONE
        self.index = index
        self.n = n = len(index.names)
        # What the user asked for, and the same as a number.
        self.max_parents = None if max_parents is None else check_whole("max_parents", max_parents)
        self.parent_limit = n - 1 if self.max_parents is None else min(self.max_parents, n - 1)
        self.constrained = constraints != _NONE

        require_memory(40.0 * n * n, f"A search over {n:,} columns", "Use fewer columns.")
        # [child, parent], as every matrix in a search is.
        self.allowed = np.full((n, n), constraints.allowed is None)
        for option, value in (("allowed", True), ("forbidden", False)):
            for parent, child in getattr(constraints, option) or ():
                self.allowed[index.position(child, option), index.position(parent, option)] = value
        np.fill_diagonal(self.allowed, False)
        self.tiers = [[index.position(x, "tiers") for x in tier] for tier in constraints.tiers]
        self._leading = np.zeros(n, dtype=np.bool_)
        # Variables that `adjusted_for` added, of which the user's options know nothing.
        self.covariates: list[int] = []
        earlier: list[int] = []
        for tier in self.tiers:
            self.allowed[np.ix_(earlier, tier)] = False
            earlier += tier

        required: list[set[int]] = [set() for _ in range(n)]
        for parent, child in constraints.required:
            required[index.position(child, "required")].add(index.position(parent, "required"))
        self.required: list[Parents] = [tuple(sorted(parents)) for parents in required]
        for child, parents in enumerate(self.required):
            if len(parents) > self.parent_limit:
                raise GpubnError(
                    f"Column {index.names[child]!r} has {len(parents)} required parents, and "
                    f"max_parents is {max_parents}. Raise the limit or require fewer edges."
                )

    def lead_with(self, leading: Flags) -> None:
        """Rule out every edge from another variable into one of these."""
        if not leading.all() and leading.any():
            self.allowed[np.ix_(leading, ~leading)] = False
            self._leading, self.constrained = leading, True

    def adjusted_for(self, index: NameIndex, is_parent: Flags) -> "Rules":
        """With further variables, which are parents just where `is_parent[child, further]` says.

        They come last in `index`. `max_parents` grows by their number.
        """
        other, extra = copy(self), is_parent.shape[1]
        vars(other).pop("is_required", None)
        other.index, other.n, other.constrained = index, self.n + extra, True
        other.covariates = list(range(self.n, other.n))
        other._leading = np.pad(self._leading, (0, extra), constant_values=True)
        other.allowed = np.pad(np.hstack([self.allowed, is_parent]), ((0, extra), (0, 0)))
        further = ((self.n + np.flatnonzero(own)).tolist() for own in is_parent)
        other.required = [(*a, *b) for a, b in zip(self.required, further, strict=True)]
        other.required += [()] * extra
        other.parent_limit += extra
        other.max_parents = None if self.max_parents is None else self.max_parents + extra
        return other

    def isolate(self, names: Sequence[object]) -> None:
        """Rule out every edge at these variables that is not required."""
        ends = [self.index.position(name) for name in names if name in self.index]
        self.allowed[ends] &= self.is_required[ends]
        self.allowed[:, ends] &= self.is_required[:, ends]
        self.constrained |= bool(ends)

    @cached_property
    def is_required(self) -> Flags:
        """[child, parent]."""
        flags = np.zeros((self.n, self.n), dtype=np.bool_)
        for child, parents in enumerate(self.required):
            if parents:
                flags[child, list(parents)] = True
        return flags

    @property
    def restriction(self) -> Flags | None:
        """`allowed`, or None if nothing but loops is ruled out."""
        return self.allowed if self.constrained else None

    def permit(self, children: Positions, parents: Positions) -> Flags:
        """Which families of a batch obey the rules."""
        is_member = parents >= 0
        obeys = (self.allowed[children[:, None], parents] | ~is_member).all(axis=1)
        obeys &= is_member.sum(axis=1) <= self.parent_limit
        n_required = np.array([len(own) for own in self.required])
        held = self.is_required[children[:, None], parents] & is_member
        return np.asarray(obeys & (held.sum(axis=1) == n_required[children]))

    def edge_name(self, parent: int, child: int) -> str:
        return f"{self.index.names[parent]!r} → {self.index.names[child]!r}"

    def check_dag(self, dag: Dag, what: str) -> None:
        """Refuse a user's graph that holds what it may not."""
        for child, parents in enumerate(dag):
            for parent in parents:
                if not self.allowed[child, parent]:
                    edge = self.edge_name(parent, child)
                    raise GpubnError(f"{what} holds {edge}, which the constraints forbid.")
            if len(parents) > self.parent_limit:
                raise GpubnError(
                    f"{what} gives {self.index.names[child]!r} {len(parents)} parents, "
                    f"and max_parents is {self.max_parents}."
                )

    def checked_order(self, names: Sequence[object]) -> list[int]:
        """A user's own order, which is never repaired."""
        order = [*self.covariates, *(self.index.position(name, "the order") for name in names)]
        times = np.bincount(order, minlength=self.n)
        for wrong, fault in ((times > 1, "repeats"), (times == 0, "leaves out")):
            if wrong.any():
                shown = listing(self.index.names[x] for x in np.flatnonzero(wrong))
                raise GpubnError(f"The order {fault} {shown}. List each column once.")
        place = {x: at for at, x in enumerate(order)}
        for child, parents in enumerate(self.required):
            for parent in parents:
                if place[parent] > place[child]:
                    raise GpubnError(
                        f"The order goes against the required edge {self.edge_name(parent, child)}"
                        ". Put parents first, or name an estimator such as 'oe1'."
                    )
        for x, y in zip(order, self._within_tiers(order), strict=True):
            if x != y:
                raise GpubnError(
                    f"The order puts {self.index.names[x]!r} before a column of an earlier tier. "
                    "Follow the tiers, or name an estimator such as 'oe1'."
                )
        return order

    def repaired(self, order: Sequence[int]) -> list[int]:
        """An estimated order, changed as little as the rules ask."""
        return self._within_tiers(sorted(order, key=lambda x: not self._leading[x]))

    def _within_tiers(self, order: Sequence[int]) -> list[int]:
        """`order`, with each variable held back until its required parents and tier allow it.

        A required path through a column in no tier may run against the tiers, and then wins.
        """
        if not self.constrained:
            return list(order)
        place = {x: at for at, x in enumerate(order)}
        tier_of = {x: number for number, tier in enumerate(self.tiers) for x in tier}
        left = [len(set(tier)) for tier in self.tiers]
        waiting = [len(parents) for parents in self.required]
        children: list[list[int]] = [[] for _ in order]
        for child, parents in enumerate(self.required):
            for parent in parents:
                children[parent].append(child)
        # Places of the variables whose parents are done: a heap a tier, then one for no tier.
        ready: list[list[int]] = [[] for _ in range(len(left) + 1)]
        for x in order:
            if not waiting[x]:
                ready[tier_of.get(x, -1)].append(place[x])
        repaired: list[int] = []
        current = 0
        while len(repaired) < self.n:
            while current < len(left) and not left[current]:
                current += 1
            heaps = [heap for heap in (ready[current], ready[-1]) if heap]
            x = order[heapq.heappop(min(heaps or filter(None, ready), key=lambda heap: heap[0]))]
            repaired.append(x)
            if x in tier_of:
                left[tier_of[x]] -= 1
            for child in children[x]:
                waiting[child] -= 1
                if not waiting[child]:
                    heapq.heappush(ready[tier_of.get(child, -1)], place[child])
        return repaired
