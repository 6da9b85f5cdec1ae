"""The plain data of a fitted network, which inference and the file formats work on."""

from dataclasses import dataclass
from functools import cached_property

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
