"""The plain data of a fitted network, which inference and the file formats work on."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache, partial
from graphlib import TopologicalSorter
from itertools import accumulate
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gpubn._arrays import Codes, Floats
from gpubn._errors import GpubnError
from gpubn._graphs.constraints import Constraints
from gpubn._graphs.pdag import Pdag
from gpubn._names import NameIndex, listing
from gpubn._network.conditionals import Conditional, ProbabilityTable
from gpubn._network.conditionals.base import Values
from gpubn._network.conditionals.table import cell_counts
from gpubn._network.conditionals.terms import counts_in_days
from gpubn._network.inference.junction_tree import JunctionTree, Scope
from gpubn._table import DAY, NO_SCHEMA, Dataset, Schema, Variable

if TYPE_CHECKING:
    import pandas as pd

# The values of each variable in some rows, as a `Conditional` takes them.
Lines = Values | list[Values]

_CACHED_TREES = 32
# Inference does not turn a logistic family into a larger table.
MAX_TABLE_CELLS = 1 << 22


@dataclass(frozen=True, eq=False)
class Model:
    """One model is derived from another with `replace`, so each record reaches every copy."""

    # In the order of the user's columns or of the file. The rest go by position in this.
    variables: tuple[Variable, ...]
    parents: tuple[tuple[int, ...], ...]
    conditionals: tuple[Conditional, ...]
    # Which directions the search decided; None for a graph that the user gave.
    pdag: Pdag[int] | None = None
    # How the table behind it was read, and so how later rows are.
    schema: Schema = NO_SCHEMA
    # What the graph was learned under, and the choice of `local` that its families were given.
    constraints: Constraints | None = None
    local: str = "auto"
    # The weight of the rows that it was fitted to, if that is known.
    n_rows: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "schema", self.schema.with_variables(self.variables))

    @classmethod
    def of_tables(
        cls,
        variables: Sequence[Variable],
        parents: Sequence[Sequence[int]],
        tables: Sequence[Floats],
    ) -> Self:
        """Tables as `ProbabilityTable` holds them. `building.checked_model` is for outside ones."""
        conditionals = map(ProbabilityTable, tables)
        return cls(tuple(variables), tuple(map(tuple, parents)), tuple(conditionals))

    @cached_property
    def index(self) -> NameIndex:
        return NameIndex((variable.name for variable in self.variables), "variable")

    @cached_property
    def arities(self) -> tuple[int, ...]:
        return tuple(variable.arity for variable in self.variables)

    @cached_property
    def dtypes(self) -> tuple[np.dtype[Any], ...]:
        return tuple(np.dtype(np.uint8 if arity else np.float64) for arity in self.arities)

    @cached_property
    def offsets(self) -> tuple[int, ...]:
        """Where each variable's states start, when all are listed in one array; then the total."""
        return (0, *accumulate(self.arities))

    @cached_property
    def continuous(self) -> list[int]:
        return [at for at, variable in enumerate(self.variables) if variable.continuous]

    @cached_property
    def continuous_members(self) -> tuple[list[int], ...]:
        """Those of each family."""
        return tuple([at for at in family if not self.arities[at]] for family in self.families)

    @cached_property
    def bent_members(self) -> dict[int, list[int]]:
        """For each family that has any, the numbers in which it is not linear and normal."""
        found: dict[int, list[int]] = {}
        for child, family in enumerate(self.families):
            for member, at in enumerate(family):
                if not (self.arities[at] or self.conditionals[child].is_linear_in(member)):
                    found.setdefault(child, []).append(at)
        return found

    @cached_property
    def fixed_numbers(self) -> dict[int, float]:
        """The continuous variables that an intervention has set."""
        numbers = ((at, self.conditionals[at].fixed_number) for at in self.continuous)
        return {at: number for at, number in numbers if number is not None}

    @cached_property
    def has_scales(self) -> bool:
        """Whether some variable is ordinal or has a scale, as in a default network."""
        return any(x.ordinal or (x.continuous and x.scale) for x in self.variables)

    @cached_property
    def has_regressions(self) -> bool:
        return not all(own.is_table for own in self.conditionals)

    @cached_property
    def is_tabular(self) -> bool:
        """Whether every family is a table, or is small enough to be made one."""
        return not (self.continuous or self.has_scales) and not any(
            math.prod(self.arities[at] for at in family) > MAX_TABLE_CELLS
            for family, own in zip(self.families, self.conditionals, strict=True)
            if not own.is_table
        )

    def require_discrete(self, what: str, advice: str, among: Iterable[int] | None = None) -> None:
        """Refuse continuous variables, among these or all, for work that needs tables."""
        positions = self.continuous if among is None else among
        if names := [self.variables[at].name for at in positions if not self.arities[at]]:
            verb = "is" if len(names) == 1 else "are"
            raise GpubnError(
                f"{what} needs discrete variables, and {listing(names)} {verb} continuous. {advice}"
            )

    @cached_property
    def constants(self) -> dict[int, int]:
        """The variables that have one state, with its code. Inference gives them no axis."""
        return {at: 0 for at, arity in enumerate(self.arities) if arity == 1}

    @cached_property
    def families(self) -> tuple[tuple[int, ...], ...]:
        """Each variable's parents, and then itself."""
        return tuple((*parents, child) for child, parents in enumerate(self.parents))

    @cached_property
    def order(self) -> tuple[int, ...]:
        """Positions, parents first."""
        return tuple(TopologicalSorter(dict(enumerate(self.parents))).static_order())

    @cached_property
    def children(self) -> tuple[list[int], ...]:
        children: tuple[list[int], ...] = tuple([] for _ in self.parents)
        for child, parents in enumerate(self.parents):
            for parent in parents:
                children[parent].append(child)
        return children

    @cached_property
    def junction_tree(self) -> Callable[[tuple[Scope, ...], Scope], JunctionTree]:
        """The tree for these scopes and kept variables. Recent ones are not built again."""
        return lru_cache(_CACHED_TREES)(partial(JunctionTree, self.variables))

    @cached_property
    def whole_tree(self) -> JunctionTree:
        """The tree over every family, which serves any evidence."""
        scopes = [
            tuple(at for at in family if at not in self.constants)
            for child, family in enumerate(self.families)
            if child not in self.constants
        ]
        return JunctionTree(self.variables, scopes, ())

    def table(self, child: int) -> Floats:
        """A variable's distribution as an array, with an axis for each member of its family."""
        if self.continuous:
            what = f"A table of probabilities for {self.variables[child].name!r}"
            self.require_discrete(what, "See Network.coefficients.", self.families[child])
        return self.conditionals[child].factor([None] * (len(self.parents[child]) + 1))

    def family(self, child: int) -> list[Variable]:
        return [self.variables[at] for at in self.families[child]]

    def frame(self, child: int) -> "pd.DataFrame":
        """A variable's parameters for users: its table with any row counts, or its coefficients."""
        frame = self.conditionals[child].frame(self.family(child))
        return frame if self.conditionals[child].is_table else self._in_days(child, frame)

    def standard_errors(self, child: int) -> Floats:
        """Those of the first columns of the `frame`, which are all but an `sd`."""
        own = self.conditionals[child]
        assert own.errors is not None
        frame = own.frame(self.family(child)).iloc[:, : own.errors.standard.shape[1]]
        frame.iloc[:] = own.errors.standard
        return self._in_days(child, frame).to_numpy()

    def _in_days(self, child: int, frame: "pd.DataFrame") -> "pd.DataFrame":
        *parents, own = self.family(child)
        is_per_second = frame.columns.isin([x.name for x in parents if counts_in_days(x)])
        unit = DAY if own.continuous and counts_in_days(own) else 1
        return frame * np.where(is_per_second, DAY, 1) / unit

    def edge_signs(self) -> dict[tuple[int, int], int]:
        """1 or -1 for each (parent, child) in which the parent only raises or lowers the child."""
        return {
            (parent, child): sign
            for child, own in enumerate(self.conditionals)
            for parent, sign in zip(self.parents[child], own.signs(), strict=True)
            if sign
        }

    @cached_property
    def tables(self) -> tuple[Floats, ...]:
        return tuple(map(self.table, range(len(self.variables))))

    @cached_property
    def log_tables(self) -> tuple[Floats, ...]:
        return tuple(own.log_factor([None] * len(own.shape)) for own in self.conditionals)

    @cached_property
    def has_zeros(self) -> tuple[bool, ...]:
        """Which families can make an observation impossible."""
        return tuple(own.has_zeros for own in self.conditionals)

    @cached_property
    def support(self) -> tuple[Floats, ...] | None:
        """The rows behind each combination of parents; None unless all are counted tables."""
        tables = (each.support for each in self.conditionals if each.is_table)
        counts = tuple(rows for rows in tables if rows is not None)
        return counts if len(counts) == len(self.variables) else None

    def log_density(self, children: Iterable[int], lines: Lines) -> Floats:
        """The sum of ln P(child | parents) in each row. These families must be complete."""
        total = np.zeros(len(lines[0]))
        for child in children:
            total += self.conditionals[child].log_density([lines[x] for x in self.families[child]])
        return total

    def counts(self, child: int, family: Sequence[Codes], weights: Floats) -> Floats:
        """The weight of the rows in each cell of a family, given its members' codes."""
        shape = [self.arities[at] for at in self.families[child]]
        return cell_counts(family, shape, weights)

    def places_in(self, dataset: Dataset) -> list[int]:
        """Where each variable stands in some rows."""
        return list(map(dataset.index.position, self.index.names))

    def ancestors(self, positions: Iterable[int]) -> set[int]:
        """These variables and their ancestors. No other affects their joint distribution."""
        reached = set(positions)
        waiting = list(reached)
        while waiting:
            for parent in self.parents[waiting.pop()]:
                if parent not in reached:
                    reached.add(parent)
                    waiting.append(parent)
        return reached

    def ancestry(self, positions: Iterable[int]) -> list[int]:
        """The `ancestors`, parents first."""
        reached = self.ancestors(positions)
        return [position for position in self.order if position in reached]

    def __getstate__(self) -> dict[str, Any]:
        """What is cached stays out of a pickle."""
        return {field.name: getattr(self, field.name) for field in fields(self)}
