"""A prepared table as the layers above see it: one byte a cell, columns in canonical order."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gpubn._arrays import Codes, Flags, Floats, Integers, Positions
from gpubn._errors import GpubnError
from gpubn._names import Name, NameIndex, listing
from gpubn._table.recipe import DEFAULT_RECIPE, Recipe
from gpubn._table.variable import MAX_STATES as MAX_STATES
from gpubn._table.variable import Variable

MISSING_CODE = 255


@dataclass(frozen=True, eq=False)
class Dataset:
    # Sorted by `canonical_key` of the name, so nothing above depends on a file's column order.
    variables: tuple[Variable, ...]
    # Shape (variables, rows), C-contiguous, never written to.
    codes: Codes
    # The same names in the user's order, for output.
    columns: tuple[Name, ...]
    weights: Floats | None = None
    # For each row, the position of the variable that was set in it, or -1.
    intervened: Positions | None = None
    # True only under missing="em", or if a continuous column has a missing value.
    has_missing: bool = False
    notes: tuple[str, ...] = ()
    # Those of the notes that say that something may be wrong.
    doubts: tuple[str, ...] = ()
    recipe: Recipe = DEFAULT_RECIPE
    # Shape (continuous variables, rows), with NaN where missing; None if there are none.
    # Such a variable's line of `codes` is 0, or MISSING_CODE where it is missing.
    numbers: Floats | None = None

    @cached_property
    def index(self) -> NameIndex:
        return NameIndex(variable.name for variable in self.variables)

    @property
    def names(self) -> tuple[Name, ...]:
        return self.index.names

    @cached_property
    def arities(self) -> Positions:
        return np.array([variable.arity for variable in self.variables], dtype=np.int32)

    def part(self, positions: list[int], kept: Flags) -> "Dataset":
        """Only these variables, in this order, and rows in which none of them is missing."""
        rows = np.flatnonzero(kept)
        moved = np.full(len(self.variables) + 1, -1, dtype=np.int32)
        moved[positions] = np.arange(len(positions))
        return Dataset(
            variables=tuple(self.variables[at] for at in positions),
            codes=self.codes[positions].take(rows, axis=1),
            columns=tuple(self.names[at] for at in positions),
            weights=None if self.weights is None else self.weights[rows],
            intervened=None if self.intervened is None else moved[self.intervened[rows]],
            recipe=self.recipe,
            numbers=self.numbers_at(positions, rows),
        )

    def complete_in(self, positions: list[int]) -> Flags:
        """The rows that have a weight, and a value for each of these variables."""
        is_complete = np.asarray((self.codes[positions] != MISSING_CODE).all(axis=0))
        return is_complete if self.weights is None else is_complete & (self.weights > 0)

    @cached_property
    def continuous(self) -> list[int]:
        """Positions of the continuous variables, which is the order of `numbers`."""
        return [at for at, variable in enumerate(self.variables) if variable.continuous]

    @property
    def is_regressed(self) -> bool:
        """Whether some families may be regressions, and not tables."""
        return self.numbers is not None or self.recipe.local == "additive"

    def require_discrete(self, what: str, positions: Iterable[int] | None = None) -> None:
        """Refuse continuous columns, among these or all, for work that needs states."""
        at_hand = self.continuous if positions is None else positions
        if names := [self.names[at] for at in at_hand if self.variables[at].continuous]:
            raise GpubnError(
                f"{what} needs columns with states, but continuous= keeps {listing(names)} as "
                "numbers. Leave that option out to bin them, or give bins=."
            )

    def check_conditional(self, child: int, parents: Iterable[int]) -> None:
        """Refuse a family that the conditional form cannot express."""
        numeric = [self.names[at] for at in parents if self.variables[at].continuous]
        if numeric and not self.variables[child].continuous:
            raise GpubnError(
                f'With local="conditional", the continuous {numeric[0]!r} cannot be a parent of '
                f'the discrete {self.names[child]!r}. Use local="auto", or remove that edge.'
            )

    def rows_by_content(self) -> Integers:
        """The rows in an order that depends only on what they hold."""
        numbers = () if self.numbers is None else self.numbers
        keys = [*numbers, *self.codes[self.arities > 0], self.intervened, self.weights]
        return np.lexsort([key for key in keys if key is not None])

    def numbers_of(self, position: int) -> Floats:
        assert self.numbers is not None
        return np.asarray(self.numbers[bisect_left(self.continuous, position)])

    def values(self) -> Floats:
        """Shape (variables, rows): numbers and codes alike as floats, with NaN where missing."""
        values = np.where(self.codes == MISSING_CODE, np.nan, self.codes)
        if self.numbers is not None:
            values[self.continuous] = self.numbers
        return values

    def with_values(self, values: Floats) -> "Dataset":
        """The same variables with other rows, given as `values` gives them."""
        is_missing = np.isnan(values)
        codes = np.where(is_missing, MISSING_CODE, values * (self.arities > 0)[:, None]).astype(
            np.uint8, "C"
        )
        numbers = values[self.continuous] if self.continuous else None
        return replace(self, codes=codes, numbers=numbers, has_missing=bool(is_missing.any()))

    def numbers_at(self, positions: Iterable[int], rows: Any = slice(None)) -> Floats | None:
        """`numbers` for a table of only these variables and rows."""
        lines = [self.numbers_of(at)[rows] for at in positions if self.variables[at].continuous]
        return np.array(lines) if lines else None

    @cached_property
    def shown(self) -> list[int]:
        """Positions of the variables in the user's column order."""
        return [self.index.position(name) for name in self.columns]

    @property
    def n_rows(self) -> int:
        return int(self.codes.shape[1])
