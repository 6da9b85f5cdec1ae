"""Partly observed rows, with the families that count in each and the values that are hidden."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from gpubn._arrays import Flags, Floats, Integers, Positions, numbered
from gpubn._network.evidence import Evidence
from gpubn._network.inference.relevance import relevant_in_rows
from gpubn._network.inference.values import rows_where
from gpubn._network.model import Model


@dataclass(frozen=True)
class Cases:
    """Each array is [variable, case]."""

    model: Model
    values: Floats
    # The children whose families count.
    active: Flags
    # The missing values that must be summed or integrated out. The others drop out by themselves.
    hidden: Flags
    # The families that are not linear and normal in a hidden number. They tilt its posterior.
    tilting: Flags
    # Its likelihoods and ranges count in every case, each with its variable's family.
    evidence: Evidence = field(default_factory=Evidence)

    @classmethod
    def of_rows(
        cls,
        model: Model,
        values: Floats,
        wanted: Iterable[int] = (),
        target: int | None = None,
        intervened: Positions | None = None,
    ) -> Cases:
        """The missing values that are `wanted` are hidden too. The target counts as missing."""
        values = values.copy()
        if target is not None:
            values[target] = np.nan
        is_missing = np.isnan(with_certainties(model, values))
        active = relevant_in_rows(model, is_missing, wanted, target, intervened)
        return cls._of(model, values, active, Evidence())

    @classmethod
    def of_evidence(cls, model: Model, evidence: Evidence, children: Iterable[int]) -> Cases:
        """One case, in which these families count. They hold those of their unobserved members."""
        values, active = np.full((len(model.variables), 1), np.nan), np.zeros(len(model.variables))
        for at, value in {**evidence.observed, **evidence.between, **evidence.numbers}.items():
            values[at] = value
        active[list(children)] = 1
        return cls._of(model, with_certainties(model, values), active[:, None] > 0, evidence)

    @classmethod
    def _of(cls, model: Model, values: Floats, active: Flags, evidence: Evidence) -> Cases:
        hidden, tilting = active & np.isnan(values), np.zeros_like(active)
        for child, bent in model.bent_members.items():
            tilting[child] = active[child] & hidden[bent].any(axis=0)
        return cls(model, values, active, hidden, tilting, evidence)

    def __len__(self) -> int:
        return int(self.values.shape[1])

    def take(self, cases: Integers) -> Cases:
        values = self.values.take(cases, axis=1)
        active, hidden, tilting = (
            x.take(cases, axis=1) for x in (self.active, self.hidden, self.tilting)
        )
        return Cases(self.model, values, active, hidden, tilting, self.evidence)

    @cached_property
    def complete(self) -> Flags:
        """The families that count, and in which nothing is hidden."""
        is_open = self.hidden.copy()
        for at in np.flatnonzero(self.hidden.any(axis=1)).tolist():
            is_open[self.model.children[at]] |= self.hidden[at]
        return self.active & ~is_open

    @cached_property
    def n_numbers(self) -> Integers:
        """How many numbers are hidden in each case."""
        return np.asarray(np.count_nonzero(self.hidden[self.model.continuous], axis=0))

    @cached_property
    def n_combinations(self) -> Floats:
        """How many combinations the hidden states of each case have."""
        states = self.hidden_states
        return n_combinations([self.model.arities[at] for at in states], self.hidden[states])

    @cached_property
    def is_ever_hidden(self) -> list[bool]:
        """For each variable, whether it is hidden in some case."""
        return list(np.asarray(self.hidden.any(axis=1)).tolist())

    @cached_property
    def hidden_states(self) -> list[int]:
        """The discrete variables that are hidden in some case, parents first."""
        is_hidden = self.is_ever_hidden
        return [at for at in self.model.order if is_hidden[at] and self.model.arities[at]]

    @cached_property
    def is_tilted(self) -> Flags:
        """The cases whose hidden numbers are not exactly normal given the states."""
        ranged = self.hidden[list(self.evidence.ranges)]
        return np.asarray(self.tilting.any(axis=0) | ranged.any(axis=0))

    def with_every_state(self) -> tuple[Cases, Integers]:
        """A copy of each case for each combination of its hidden states, and each copy's source.

        The first of `hidden_states` varies fastest.
        """
        sources, digits = numbered(self.n_combinations)
        copies = self.take(sources)
        for at in self.hidden_states:
            own = rows_where(copies.hidden[at])
            digits[own], copies.values[at, own] = np.divmod(digits[own], self.model.arities[at])
        return copies, sources

    def log_likelihoods(self) -> Floats:
        """Of the soft evidence on the states, which must have been given."""
        logs = np.zeros(len(self))
        for at, likelihood in self.evidence.log_likelihoods.items():
            cases = rows_where(self.active[at])
            logs[cases] += likelihood[self.values[at, cases].astype(np.intp)]
        return logs

    def only(self, active: Flags) -> Cases:
        """With fewer families that count, and no hidden value that none of those holds."""
        is_member = np.zeros_like(active)
        for child in np.flatnonzero(active.any(axis=1)).tolist():
            is_member[list(self.model.families[child])] |= active[child]
        return replace(
            self, active=active, hidden=self.hidden & is_member, tilting=self.tilting & active
        )

    def pieces(self, *, by_states: bool = False) -> tuple[Cases, Integers, Flags]:
        """Each group of families that hidden numbers join, or states too, as a case of its own.

        Also each piece's source, and the families [child, case] that are active but in no piece.
        """
        model, n = self.model, len(self.values)
        linked = [
            (child, list(links))
            for child, links in enumerate(model.families if by_states else model.continuous_members)
            if links and (self.active[child] & self.hidden[list(links)].any(axis=0)).any()
        ]
        # A piece is named by its first link. That name spreads until nothing changes.
        is_link = self.hidden & ((np.array(model.arities) == 0) | by_states)[:, None]
        positions = np.arange(n, dtype=np.int32)[:, None]
        names, before = np.where(is_link, positions, n), None
        of_family = np.full_like(names, n)
        while before is None or (names != before).any():
            before = names.copy()
            for child, links in linked:
                own = names[links]
                of_family[child] = least = np.where(self.active[child], own.min(axis=0), n)
                names[links] = np.where(own < n, np.minimum(own, least), n)
            linked.reverse()
        firsts, sources = np.nonzero(names == positions)
        pieces = self.take(sources).only(of_family.take(sources, axis=1) == firsts)
        return pieces, sources, self.active & (of_family == n)


def n_combinations(arities: Sequence[int], hidden: Flags) -> Floats:
    """For each column of `hidden[member, column]`, the product of its members' arities."""
    logs = np.log(np.maximum(np.array(arities, float), 1)) @ hidden
    return np.asarray(np.rint(np.exp(np.minimum(logs, 100))))


def with_certainties(model: Model, values: Floats) -> Floats:
    """Fill in, in place, what can have only one value: a constant, or a number that was set."""
    for at, number in model.fixed_numbers.items():
        values[at, np.isnan(values[at])] = number
    values[list(model.constants)] = 0
    return values
