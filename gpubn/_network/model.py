"""The plain data of a fitted network, which inference and the file formats work on."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from graphlib import TopologicalSorter

import numpy as np

from gpubn._arrays import Floats
from gpubn._names import NameIndex
from gpubn._table.variable import Variable


@dataclass(frozen=True, eq=False)
class Model:
    # In the order of the user's columns or of the file. The rest go by position in this.
    variables: tuple[Variable, ...]
    parents: tuple[tuple[int, ...], ...]
    # One axis a parent, then the variable's own; sums to 1 over the last.
    tables: tuple[Floats, ...]
    # How many rows stand behind each parent combination; None unless fitted from data.
    support: tuple[Floats, ...] | None = None

    @cached_property
    def index(self) -> NameIndex:
        return NameIndex((variable.name for variable in self.variables), "variable")

    @cached_property
    def arities(self) -> tuple[int, ...]:
        return tuple(variable.arity for variable in self.variables)

    @cached_property
    def families(self) -> tuple[tuple[int, ...], ...]:
        """The positions that each table's axes stand for."""
        return tuple((*parents, child) for child, parents in enumerate(self.parents))

    @cached_property
    def order(self) -> tuple[int, ...]:
        """Positions, parents first."""
        return tuple(TopologicalSorter(dict(enumerate(self.parents))).static_order())

    @cached_property
    def log_tables(self) -> tuple[Floats, ...]:
        with np.errstate(divide="ignore"):
            return tuple(np.log(table) for table in self.tables)

    @cached_property
    def has_zeros(self) -> tuple[bool, ...]:
        """Which tables can make an observation impossible."""
        return tuple(not table.all() for table in self.tables)

    def ancestry(self, positions: Iterable[int]) -> list[int]:
        """These variables and their ancestors, parents first. No other affects their joint."""
        reached = set(positions)
        waiting = list(reached)
        while waiting:
            for parent in self.parents[waiting.pop()]:
                if parent not in reached:
                    reached.add(parent)
                    waiting.append(parent)
        return [position for position in self.order if position in reached]

    def intervened(self, settings: Mapping[int, int]) -> "Model":
        """Each variable in `settings` loses its parents, and takes that code for certain."""
        parents, tables, support = list(self.parents), list(self.tables), list(self.support or ())
        for at, code in settings.items():
            parents[at], tables[at] = (), np.eye(self.arities[at])[code]
            if support:
                support[at] = np.zeros(())
        return Model(self.variables, tuple(parents), tuple(tables), tuple(support) or None)
