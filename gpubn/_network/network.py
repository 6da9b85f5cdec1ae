"""The public face of a fitted network."""

from __future__ import annotations

import networkx as nx
import numpy as np
import pandas as pd

from gpubn._errors import GpubnError, check_whole
from gpubn._files import PathLike
from gpubn._memory import require_memory
from gpubn._names import Name
from gpubn._network.labels import frame_of, labels, state_index
from gpubn._network.model import Model
from gpubn._network.sampling import forward_codes
from gpubn._table.variable import Variable

ROWS = "(rows)"


class Network:
    """A graph with a table of probabilities for each variable. It never changes."""

    _model: Model

    @classmethod
    def _from_model(cls, model: Model) -> Network:
        network = cls.__new__(cls)
        network._model = model
        return network

    @property
    def _variables(self) -> tuple[Variable, ...]:
        return self._model.variables

    @property
    def graph(self) -> nx.DiGraph[Name]:
        """A copy of the graph; every variable is a node."""
        names = self._model.index.names
        graph: nx.DiGraph[Name] = nx.DiGraph()
        graph.add_nodes_from(names)
        for child, parents in zip(names, self._model.parents, strict=True):
            graph.add_edges_from((names[parent], child) for parent in parents)
        return graph

    @property
    def states(self) -> dict[Name, list[Name]]:
        """Each variable's states, in the order of its table's columns."""
        return {variable.name: list(variable.states) for variable in self._variables}

    def cpt(self, name: Name, *, counts: bool = False) -> pd.DataFrame:
        model = self._model
        child = model.index.position(name)
        variable = model.variables[child]
        table = pd.DataFrame(
            model.tables[child].reshape(-1, variable.arity),
            index=state_index([model.variables[parent] for parent in model.parents[child]]),
            columns=labels(variable.states, variable.name),
            copy=True,
        )
        if counts:
            if model.support is None:
                raise GpubnError(
                    "This network holds no row counts. Only one from gpubn.fit does, "
                    "and only the .json format keeps them."
                )
            table.insert(variable.arity, ROWS, model.support[child].flatten(), True)
        return table

    def sample(self, n: int, *, seed: int = 0) -> pd.DataFrame:
        n, rng = check_whole("n", n), np.random.default_rng(check_whole("seed", seed))
        require_memory(3.0 * n * len(self._variables), f"A sample of {n:,} rows", "Ask for fewer.")
        return frame_of(self._variables, forward_codes(self._model, n, rng))

    def save(self, path: PathLike) -> None:
        from gpubn._formats import save

        save(self._model, path)

    def __repr__(self) -> str:
        n_edges = sum(map(len, self._model.parents))
        return f"<Network: {len(self._variables)} variables, {n_edges} edges>"

    def _repr_svg_(self) -> str | None:
        from gpubn._plotting import notebook_svg

        return notebook_svg(self)
