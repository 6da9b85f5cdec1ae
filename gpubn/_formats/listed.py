"""A model as the writers list it: variable by variable, in text."""

from typing import NamedTuple

from gpubn._arrays import Floats
from gpubn._network.model import Model


class Listed(NamedTuple):
    name: str
    states: list[str]
    parents: list[str]
    table: Floats

    def rows(self, separator: str = " ") -> list[str]:
        """A text for each parent combination, last parent fastest, that reads back exactly."""
        rows = self.table.reshape(-1, len(self.states)).tolist()
        return [separator.join(map(repr, row)) for row in rows]


def listed(model: Model) -> list[Listed]:
    names = [str(variable.name) for variable in model.variables]
    return [
        Listed(name, [str(state) for state in variable.states], [names[p] for p in parents], table)
        for name, variable, parents, table in zip(
            names, model.variables, model.parents, model.tables, strict=True
        )
    ]
