"""The public face of a fitted network."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gpubn._errors import GpubnError, check_whole
from gpubn._files import PathLike
from gpubn._memory import require_memory
from gpubn._names import Name
from gpubn._network import queries, rows
from gpubn._network.checks import typed_model
from gpubn._network.exact import best_explanation
from gpubn._network.labels import categorical, frame_of, labels, state_index
from gpubn._network.model import Model
from gpubn._network.observations import Settings, evidence_codes, row_codes
from gpubn._network.potentials import clique_potentials
from gpubn._table import Data
from gpubn._table.variable import Variable

ROWS = "(rows)"


class Network:
    """A graph with a table of probabilities for each variable. It never changes.

    `fit` and `load` return one. To type one in, give each variable's `states`, its `parents` if
    it has any, and its table, with one axis for each parent and a last one for its own states.

    Evidence and rows may hold raw values: numbers are binned as they were for fitting. A gap is
    the state `(missing)` if the variable has it, and is summed out otherwise.

    Raises:
        GpubnError: The parents form a cycle, or a table has the wrong shape or does not sum to 1.

    >>> Network({"a": "n y".split(), "b": [0, 1]}, {"a": [0.7, 0.3], "b": np.eye(2)}, {"b": ["a"]})
    <Network: 2 variables, 1 edges>
    """

    def __init__(
        self,
        states: Mapping[Any, Sequence[Name]],
        tables: Mapping[Any, ArrayLike],
        parents: Mapping[Any, Sequence[Name]] | None = None,
    ) -> None:
        self._model = typed_model(states, tables, parents or {})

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
        """A variable's table: a row for each combination of its parents, a column for each state.

        With `counts`, a last column, `(rows)`, holds how many rows of data stand behind each.

        Raises:
            GpubnError: The name is unknown, or `counts` is asked of a network that was not fitted.

        >>> import gpubn
        >>> gpubn.example().cpt("lung").loc["yes"].tolist()
        [0.1, 0.9]
        """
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

    def potentials(self) -> dict[tuple[Name, ...], pd.Series[float]]:
        """A potential for each maximal clique of `markov_network`. Their product is the joint.

        >>> import gpubn
        >>> gpubn.example().potentials()["either", "xray"].round(2).tolist()
        [0.98, 0.02, 0.05, 0.95]
        """
        potentials = {}
        for clique, values in clique_potentials(self._model).items():
            members = [self._variables[at] for at in clique]
            names = tuple(variable.name for variable in members)
            potentials[names] = pd.Series(values, state_index(members), name="potential")
        return potentials

    def query(
        self,
        variables: Name | Iterable[Name],
        evidence: Settings | None = None,
        *,
        method: str = "exact",
        epsilon: float = 0.015,
        delta: float = 0.015,
        error: str = "absolute",
        seed: int = 0,
    ) -> pd.Series[float]:
        """The posterior of one variable, or the joint posterior of a list of them.

        `"exact"` eliminates variables. `"rejection"` samples until each probability is within
        `epsilon` of the truth with probability 1 − `delta`; `error` is `"absolute"` or
        `"relative"`. `"weighting"` suits rare evidence, and only estimates its error. `.attrs`
        gives the `samples` behind the answer, and the rows `drawn` to get them.

        Raises:
            GpubnError: A name or state is unknown, the evidence has probability zero or is too
                rare to sample, or the elimination would not fit in memory.

        >>> import gpubn
        >>> gpubn.example().query("lung", {"xray": "yes"}).round(3).to_dict()
        {'yes': 0.489, 'no': 0.511}
        """
        accuracy = queries.checked_accuracy(epsilon, delta, error)
        observed = evidence_codes(self._model, evidence, "evidence")
        return queries.answer(self._model, variables, observed, method, accuracy, _generator(seed))

    def most_probable(self, evidence: Settings | None = None) -> dict[Name, Name]:
        """Every variable's state in the likeliest whole row that agrees with the evidence.

        Raises:
            GpubnError: As for an exact `query`.

        >>> import gpubn
        >>> gpubn.example().most_probable({"dysp": "yes"})["bronc"]
        'yes'
        """
        codes = best_explanation(self._model, evidence_codes(self._model, evidence, "evidence"))
        return {a.name: a.states[code] for a, code in zip(self._variables, codes, strict=True)}

    def intervene(self, settings: Settings) -> Network:
        """The network in which these variables are set from outside, cut off from their parents.

        Raises:
            GpubnError: A name or state is unknown.

        >>> import gpubn
        >>> gpubn.example().intervene({"lung": "yes"}).query("smoke").tolist()
        [0.5, 0.5]
        """
        codes = evidence_codes(self._model, settings, "the intervention")
        if settings is None or len(codes) < len(settings):
            raise GpubnError("An intervention needs a state for each variable, not a gap.")
        return Network._from_model(self._model.intervened(codes))

    def sample(self, n: int, *, evidence: Settings | None = None, seed: int = 0) -> pd.DataFrame:
        """`n` independent rows, as categoricals, given the evidence however rare it is.

        Raises:
            GpubnError: The evidence is unknown or impossible, or the rows would not fit in memory.

        >>> import gpubn
        >>> gpubn.example().sample(3, evidence={"tub": "yes"})["either"].tolist()
        ['yes', 'yes', 'yes']
        """
        n, rng = check_whole("n", n), _generator(seed)
        observed = evidence_codes(self._model, evidence, "evidence")
        require_memory(3 * n * len(self._variables), f"A sample of {n:,} rows", "Ask for fewer.")
        return frame_of(self._variables, queries.conditional_codes(self._model, n, observed, rng))

    def log_probability(self, frame: Data, *, unknown: str = "error") -> pd.Series[float]:
        """ln P(row) for each row, with gaps and absent columns summed out; −inf if impossible.

        Raises:
            GpubnError: A cell holds a label that its variable lacks, unless `unknown="missing"`
                makes it a gap.

        >>> import gpubn
        >>> gpubn.example().log_probability(pd.DataFrame({"smoke": ["no"]})).round(3).tolist()
        [-0.693]
        """
        codes, index = row_codes(self._model, frame, unknown)
        return pd.Series(rows.log_probabilities(self._model, codes), index, name="log_probability")

    def predict_proba(self, frame: Data, target: Name, *, unknown: str = "error") -> pd.DataFrame:
        """The posterior of `target` given each row's other cells, with a column for each state.

        Raises:
            GpubnError: As for `log_probability`, or a row's other cells have probability zero.

        >>> import gpubn
        >>> gpubn.example().predict_proba(pd.DataFrame({"smoke": ["no"]}), "lung").round(3)
        lung   yes    no
        0     0.01  0.99
        """
        position = self._model.index.position(target, "target")
        codes, index = row_codes(self._model, frame, unknown, position)
        chances = rows.posteriors(self._model, codes, position)
        if (impossible := np.isnan(chances[:, 0])).any():
            raise GpubnError(
                f"Row {index[impossible].tolist()[0]!r} has probability zero in this network, so "
                f"nothing follows from it; {impossible.sum():,} of {len(index):,} rows do. "
                "Leave them out, or fit with a prior so that nothing is impossible."
            )
        variable = self._variables[position]
        return pd.DataFrame(chances, index, labels(variable.states, variable.name), copy=False)

    def predict(self, frame: Data, target: Name, *, unknown: str = "error") -> pd.Series[Any]:
        """The likeliest state of `target` in each row, by `predict_proba`; the first if tied.

        >>> import gpubn
        >>> gpubn.example().predict(pd.DataFrame({"smoke": ["yes", "no"]}), "bronc").tolist()
        ['yes', 'no']
        """
        chances = self.predict_proba(frame, target, unknown=unknown)
        variable = self._variables[self._model.index.position(target)]
        best = chances.to_numpy().argmax(axis=1).astype(np.uint8)
        return pd.Series(categorical(variable, best), chances.index, name=variable.name)

    def save(self, path: PathLike) -> None:
        """Write the format that the suffix names, as `load` lists them. Only `.json` keeps all.

        Raises:
            GpubnError: The suffix is unknown, or the file cannot be written.
        """
        from gpubn._formats import save

        save(self._model, path)

    def __repr__(self) -> str:
        n_edges = sum(map(len, self._model.parents))
        return f"<Network: {len(self._variables)} variables, {n_edges} edges>"

    def _repr_svg_(self) -> str | None:
        from gpubn._plotting import notebook_svg

        return notebook_svg(self)


def _generator(seed: int) -> np.random.Generator:
    return np.random.default_rng(check_whole("seed", seed))
