"""A prepared table as the layers above see it: one byte a cell, columns in canonical order."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gpubn._arrays import Codes, Floats, Positions
from gpubn._names import Name, NameIndex
from gpubn._table.variable import Variable

MAX_STATES = 255
GAP = 255


@dataclass(frozen=True, eq=False)
class Encoded:
    # Sorted by `canonical_key` of the name, so nothing above depends on a file's column order.
    variables: tuple[Variable, ...]
    # Shape (variables, rows), C-contiguous, never written to. Holds GAP only if `has_gaps`.
    codes: Codes
    # The same names in the user's order, for output.
    columns: tuple[Name, ...]
    weights: Floats | None = None
    # For each row, the position of the variable that was set in it, or -1.
    intervened: Positions | None = None
    # True only under missing="em".
    has_gaps: bool = False
    notes: tuple[str, ...] = ()

    @cached_property
    def index(self) -> NameIndex:
        return NameIndex(variable.name for variable in self.variables)

    @property
    def names(self) -> tuple[Name, ...]:
        return self.index.names

    @cached_property
    def arities(self) -> Positions:
        return np.array([variable.arity for variable in self.variables], dtype=np.int32)

    @cached_property
    def shown(self) -> list[int]:
        """Positions of the variables in the user's column order."""
        return [self.index.position(name) for name in self.columns]

    @property
    def n_rows(self) -> int:
        return int(self.codes.shape[1])
