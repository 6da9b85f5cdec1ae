"""The public face of a fitted network."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from gpubn._errors import GpubnError, warn
from gpubn._files import PathLike
from gpubn._graphs.constraints import Constraints
from gpubn._graphs.dag import learned_attributes
from gpubn._graphs.pdag import Pdag
from gpubn._names import Name
from gpubn._network import answers, editing, influence, updating
from gpubn._network.building import TypedTable, typed_model
from gpubn._network.coefficients import coefficients
from gpubn._network.discretising import (
    QUICK_TREE_CELLS,
    Bins,
    discretised,
    tabulated,
    with_table_for,
)
from gpubn._network.evidence import Settings, as_evidence, as_policies
from gpubn._network.labels import categorical, table_frame
from gpubn._network.model import Model
from gpubn._network.potentials import potentials
from gpubn._network.synthetic import as_shown, with_numbers
from gpubn._notebook import Drawable
from gpubn._table import DEFAULT_BINS, Data, Schema, Variable


class Network(Drawable):
    """A graph with a table of probabilities, or a regression, for each variable. It never changes.

    `fit` and `load` return one. To type one in, give each variable's `states`, its `parents` if
    it has any, and its table: a frame as `cpt` returns it, or an array with one axis for each
    parent and a last one for the variable's own states.

    Evidence on a variable is a state, a list or set of states, a dict from states to likelihoods,
    a number, or `slice(low, high)` for a range of numbers. Evidence and rows may hold raw values:
    numbers are binned if they were for fitting. A missing value is summed out, unless the variable
    has the state `(missing)`.

    Raises:
        GpubnError: The parents form a cycle, or a table has the wrong shape or does not sum to 1.

    >>> Network({"a": "n y".split(), "b": [0, 1]}, {"a": [0.7, 0.3], "b": np.eye(2)}, {"b": ["a"]})
    <Network: 2 variables, 1 edges>
    """

    def __init__(
        self,
        states: Mapping[Any, Sequence[Name]],
        tables: Mapping[Any, TypedTable],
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
    def _schema(self) -> Schema:
        return self._model.schema

    @property
    def _constraints(self) -> Constraints | None:
        return self._model.constraints

    @property
    def _local(self) -> str:
        return self._model.local

    def _learned_pdag(self) -> Pdag[Name] | None:
        pdag = self._model.pdag
        return pdag.relabelled(self._model.index.names.__getitem__) if pdag else None

    @property
    def graph(self) -> nx.DiGraph[Name]:
        """A copy of the graph; every variable is a node."""
        names = self._model.index.names
        graph: nx.DiGraph[Name] = nx.DiGraph(**self._schema.graph_attributes())
        if self._model.pdag or self._constraints:
            graph.graph.update(learned_attributes(self._constraints))
        graph.add_nodes_from(names)
        for child, parents in zip(names, self._model.parents, strict=True):
            graph.add_edges_from((names[parent], child) for parent in parents)
        return graph

    @property
    def states(self) -> dict[Name, list[Name]]:
        """Each discrete variable's states, in the order of its table's columns."""
        return {x.name: list(x.states) for x in self._variables if not x.continuous}

    @property
    def continuous(self) -> list[Name]:
        """The variables that are numbers."""
        return [variable.name for variable in self._variables if variable.continuous]

    @property
    def scales(self) -> dict[Name, str]:
        """For each continuous variable, the scale of its regressions: linear, log or rank."""
        return {
            x.name: x.scale.kind if x.scale else "linear" for x in self._variables if x.continuous
        }

    @property
    def ordinal(self) -> list[Name]:
        """The variables whose states it takes as ordered."""
        return [variable.name for variable in self._variables if variable.ordinal]

    def coefficients(self, name: Name, *, errors: bool = False) -> pd.DataFrame:
        """A variable's regression. `.attrs["caption"]` says how to read it.

        A slope is named for its parent's scale, as in `log(income)`. A column such as `dose=20`
        holds the shift at that state, or at that point of a curve, against the first.

        A continuous variable has an `intercept` and an `sd`, and in the conditional form a row for
        each combination of its unordered parents. An ordinal one has probit coefficients and
        thresholds. Any other has a row of log-odds for each state, against the first.

        With `errors`, each coefficient is a row, with its `estimate`, its `standard_error`, the
        ends `low` and `high` of its 95% interval, and its `p_value`. Several regressions are told
        apart by further levels of the index. The errors take the graph as given, rest on the rows
        that are complete in the family, and are NaN where those do not determine a coefficient.

        Raises:
            GpubnError: The name is unknown, the variable has a table and no regression, or `errors`
                is asked of a regression that is not as `fit` left it.

        >>> import gpubn
        >>> rows = pd.DataFrame({"x": [0, 1, 2, 3], "y": [1, 4, 4, 7]})
        >>> network = gpubn.fit([("x", "y")], rows, continuous=["x", "y"])
        >>> network.coefficients("y").round(2)
           intercept    x    sd
        0        1.3  1.8  0.95
        >>> network.coefficients("y", errors=True).loc["x"].round(2).to_dict()
        {'estimate': 1.8, 'standard_error': 0.42, 'low': -0.03, 'high': 3.63, 'p_value': 0.05}
        """
        return coefficients(self._model, self._model.index.position(name), errors)

    def discretise(self, bins: Bins = DEFAULT_BINS) -> Network:
        """The same network in tables, with each continuous variable cut into bins.

        `bins` is how many, or the cut points, for all of them or as a dict by name. The cuts lie at
        the network's own quantiles, and a number that many rows share gets a bin of its own.
        Evidence and rows may still hold numbers. A table has at most 262,144 probabilities; where
        a regression has too many parents for that, the weakest are averaged out, with a warning.

        Raises:
            GpubnError: `bins` is neither, or names a variable that is not continuous.

        >>> import gpubn
        >>> rows = pd.DataFrame({"x": [-1.5, -0.5, 0.5, 1.5]})
        >>> gpubn.fit([], rows, continuous=["x"]).discretise([0]).query("x").round(2).to_dict()
        {'<=0': 0.5, '>0': 0.5}
        """
        found = discretised(self._model, bins)
        if found.lost:
            warn(found.loss())
        return self._from_model(found.model)

    def cpt(self, name: Name, *, counts: bool = False) -> pd.DataFrame:
        """A variable's table: a row for each combination of its parents, a column for each state.

        With `counts`, a last column, `(rows)`, holds how many rows of data stand behind each.
        A family with a continuous member gets its table from `discretise`, and `.attrs["note"]`
        says so.

        Raises:
            GpubnError: The name is unknown, or `counts` is asked of a network that was not fitted.

        >>> import gpubn
        >>> gpubn.example().cpt("lung").loc["yes"].tolist()
        [0.1, 0.9]
        """
        child = self._model.index.position(name)
        found = with_table_for(self._model, child)
        model = found.model
        if counts and model.conditionals[child].support is None:
            raise GpubnError(
                "This network holds no row counts. Only a table from gpubn.fit has them, "
                "and only the .json format keeps them."
            )
        family = [model.variables[at] for at in model.families[child]]
        support = model.conditionals[child].support if counts else None
        frame = table_frame(family, model.table(child), support)
        frame.attrs |= found.noted(f"{family[-1].name!r} has a regression.")
        return frame

    def potentials(self) -> dict[tuple[Name, ...], pd.Series[float]]:
        """A potential for each maximal clique of `markov_network`. Their product is the joint.

        >>> import gpubn
        >>> gpubn.example().potentials()["either", "xray"].round(2).tolist()
        [0.98, 0.02, 0.05, 0.95]
        """
        found = tabulated(self._model, QUICK_TREE_CELLS)
        cliques, attrs = potentials(found.model), found.noted("A potential needs tables.")
        for potential in cliques.values():
            potential.attrs |= attrs
        return cliques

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

        `"exact"` uses a junction tree. `"rejection"` samples until each probability is within
        `epsilon` of the truth with probability 1 − `delta`; `error` is `"absolute"` or
        `"relative"`. `"weighting"` suits rare evidence, and only estimates its error. `.attrs`
        says whether the answer is `exact`. If not, it gives the `standard_error` (the largest of a
        probability, or that of the mean), the effective `samples`, and the rows `drawn`.

        A continuous variable gives its `mean`, `sd`, and the quantiles `2.5%`, `50%` and `97.5%`.
        Where a network with regressions has no exact answer, `"exact"` samples as `"weighting"`
        does, and `.attrs["exact"]` is then false.

        Raises:
            GpubnError: A name or state is unknown, the evidence has probability zero or is too
                rare to sample, or the junction tree would not fit in memory.

        >>> import gpubn
        >>> gpubn.example().query("lung", {"xray": "yes"}).round(3).to_dict()
        {'yes': 0.489, 'no': 0.511}
        """
        how = answers.checked_method(method, epsilon, delta, error, seed)
        return answers.posterior(self._model, variables, as_evidence(self._model, evidence), how)

    def marginals(
        self,
        evidence: Settings | None = None,
        *,
        method: str = "exact",
        epsilon: float = 0.015,
        delta: float = 0.015,
        error: str = "absolute",
        seed: int = 0,
    ) -> dict[Name, pd.Series[float]]:
        """What `query` gives for each variable, all from one propagation or one sample.

        >>> import gpubn
        >>> gpubn.example().marginals({"xray": {"yes": 3, "no": 1}})["lung"].round(3).tolist()
        [0.133, 0.867]
        """
        how = answers.checked_method(method, epsilon, delta, error, seed)
        return answers.marginals(self._model, as_evidence(self._model, evidence), how)

    def information(self, target: Name, evidence: Settings | None = None) -> pd.Series[float]:
        """Each unobserved variable's mutual information with `target`, in nats, largest first.

        >>> import gpubn
        >>> gpubn.example().information("lung").index[:2].tolist()
        ['either', 'xray']
        """
        position = self._model.index.position(target, "target")
        found = tabulated(self._model, QUICK_TREE_CELLS)
        ranked = influence.information(found.model, position, as_evidence(found.model, evidence))
        ranked.attrs |= found.noted("Information needs tables.")
        return ranked

    def sensitivity(
        self, target: Name, state: Name, evidence: Settings | None = None
    ) -> pd.DataFrame:
        """How P(`target` = `state` | `evidence`) moves with each probability in the tables.

        A row holds `variable`, `state`, `given` (a dict of the parents' states), `probability` and
        `derivative`, for which the rest of that table's row moves in proportion. The derivatives
        that are largest in size come first.

        >>> import gpubn
        >>> gpubn.example().sensitivity("bronc", "yes").head(1)
          variable state             given  probability  derivative
        0    bronc   yes  {'smoke': 'yes'}          0.6         0.5
        """
        position = self._model.index.position(target, "target")
        found = tabulated(self._model, QUICK_TREE_CELLS)
        given = as_evidence(found.model, evidence)
        ranked = influence.sensitivity(found.model, position, state, given)
        ranked.attrs |= found.noted("Sensitivity needs tables.")
        return ranked

    def most_probable(self, evidence: Settings | None = None) -> dict[Name, Any]:
        """Every variable's state in the likeliest whole row that agrees with the evidence.

        A continuous variable gets its number in the row of the greatest density on the scales.
        A network with scales or ordinal variables searches for the row if it has no exact answer.

        Raises:
            GpubnError: As for an exact `query`.

        >>> import gpubn
        >>> gpubn.example().most_probable({"dysp": "yes"})["bronc"]
        'yes'
        """
        return answers.most_probable(self._model, as_evidence(self._model, evidence))

    def intervene(self, settings: Settings) -> Network:
        """The network in which these variables are set from outside, cut off from their parents.

        Each gets a state, a number, or a policy: a dict from states to their probabilities. A
        learned network warns if the data left the direction of an edge at one of them undecided.

        Raises:
            GpubnError: A name or state is unknown, or a policy does not sum to 1.

        >>> import gpubn
        >>> gpubn.example().intervene({"lung": "yes"}).query("smoke").tolist()
        [0.5, 0.5]
        """
        return self._from_model(editing.intervened(self._model, as_policies(self._model, settings)))

    def with_cpt(self, name: Name, table: TypedTable) -> Network:
        """A network with another table for this variable, given as for `Network` itself.

        A frame that is indexed by other variables makes those the parents.

        >>> import gpubn
        >>> gpubn.example().with_cpt("smoke", [0.2, 0.8]).query("smoke").tolist()
        [0.2, 0.8]
        """
        child = self._model.index.position(name)
        return self._from_model(editing.with_table(self._model, child, table))

    def with_edge(self, parent: Name, child: Name) -> Network:
        """A network with one more edge, which has no influence until `with_cpt` gives it some.

        Raises:
            GpubnError: The edge is there already, or would close a cycle.
        """
        ends = map(self._model.index.position, (parent, child))
        return self._from_model(editing.with_edge(self._model, *ends))

    def without_edge(self, parent: Name, child: Name) -> Network:
        """A network without this edge. The parent is averaged out, given the child's others.

        A regression keeps its form, and becomes the one closest to the old network.
        """
        ends = map(self._model.index.position, (parent, child))
        return self._from_model(editing.without_edge(self._model, *ends))

    def update(
        self, data: Data, *, weight: float | None = None, unknown: str = "error", **preparation: Any
    ) -> Network:
        """A network that has also seen these rows. Missing values are filled by EM.

        The old network is a prior worth `weight` rows, by default those that it was fitted to.
        Numbers stay numbers, and each family keeps its form and each variable its scale.
        The rows are read as the first table was, with its weights and interventions. Keywords of
        `read_table` override that, as long as they leave the variables' states alone.

        Raises:
            GpubnError: As for `log_probability`, or there are no row counts and no `weight`.

        >>> import gpubn
        >>> rows = gpubn.example().sample(30, evidence={"smoke": "yes"})
        >>> gpubn.example().update(rows, weight=10).query("smoke").round(3).tolist()
        [0.875, 0.125]
        """
        return self._from_model(updating.updated(self._model, data, weight, unknown, preparation))

    def sample(
        self, n: int, *, evidence: Settings | None = None, numbers: bool = False, seed: int = 0
    ) -> pd.DataFrame:
        """`n` independent rows, as categoricals and floats, given the evidence however rare it is.

        With `numbers`, a measurement is rounded as it was in the data, a binned column holds
        numbers or dates, and the state `(missing)` is a missing value. Rows are not anonymous.

        Raises:
            GpubnError: The evidence is unknown or impossible, or the rows would not fit in memory.

        >>> import gpubn
        >>> gpubn.example().sample(3, evidence={"tub": "yes"})["either"].tolist()
        ['yes', 'yes', 'yes']
        """
        frame = answers.sample(self._model, n, as_evidence(self._model, evidence), seed)
        return with_numbers(self._variables, frame, seed) if numbers else frame

    def log_probability(
        self, frame: Data, *, unknown: str = "error", **preparation: Any
    ) -> pd.Series[float]:
        """ln P(row) for each row, with what it lacks summed out; −inf if it is impossible.

        With continuous variables it is the log-density, which may be positive.
        Keywords of `read_table` that say how cells are written, such as `na_values`, apply.
        `.attrs["exact"]` is false if some rows had to be sampled. `.attrs` then also gives the
        number of `sampled_rows`, and their largest `standard_error`.

        Raises:
            GpubnError: A cell holds a label that its variable lacks, unless `unknown="missing"`
                makes it a missing value. Or a row lacks so much that its answer is out of reach.

        >>> import gpubn
        >>> gpubn.example().log_probability(pd.DataFrame({"smoke": ["no"]})).round(3).tolist()
        [-0.693]
        """
        return answers.log_probabilities(self._model, frame, unknown, preparation)

    def predict_proba(
        self, frame: Data, target: Name, *, unknown: str = "error", **preparation: Any
    ) -> pd.DataFrame:
        """The posterior of `target` given each row's other cells, with a column for each state.

        `.attrs` is as for `log_probability`.

        Raises:
            GpubnError: As for `log_probability`, or a row's other cells have probability zero.

        >>> import gpubn
        >>> gpubn.example().predict_proba(pd.DataFrame({"smoke": ["no"]}), "lung").round(3)
        lung   yes    no
        0     0.01  0.99
        """
        position = self._model.index.position(target, "target")
        self._model.require_discrete("predict_proba", "Use predict for its mean.", [position])
        return answers.predictions(self._model, frame, position, unknown, preparation)

    def predict(
        self, frame: Data, target: Name, *, unknown: str = "error", **preparation: Any
    ) -> pd.Series[Any]:
        """The likeliest state of `target` in each row, by `predict_proba`; the first if tied.

        For a continuous target it is the posterior mean.

        >>> import gpubn
        >>> gpubn.example().predict(pd.DataFrame({"smoke": ["yes", "no"]}), "bronc").tolist()
        ['yes', 'no']
        """
        position = self._model.index.position(target, "target")
        chances = answers.predictions(self._model, frame, position, unknown, preparation)
        variable, found = self._variables[position], chances.to_numpy()
        if variable.continuous:
            guesses: Any = as_shown(variable, found[:, 0])
        else:
            guesses = categorical(variable, found.argmax(axis=1).astype(np.uint8))
        series = pd.Series(guesses, chances.index, name=variable.name)
        series.attrs = chances.attrs
        return series

    def save(self, path: PathLike) -> None:
        """Write the format that the suffix names, as `load` lists them. Only `.json` keeps all.

        The others hold only tables, and so get what `discretise` gives, with a warning.

        Raises:
            GpubnError: The suffix is unknown, or the file cannot be written.
        """
        from gpubn._formats import save

        save(self._model, path)

    def __repr__(self) -> str:
        n_edges = sum(map(len, self._model.parents))
        return f"<Network: {len(self._variables)} variables, {n_edges} edges>"
