"""From a graph and a table to a network."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from gpubn._backends import check_backend
from gpubn._errors import GpubnError, check_whole
from gpubn._families import Dag
from gpubn._graphs import Graph, as_dag, learned_pdag, learned_under, named_as_in
from gpubn._graphs.dag import by_position
from gpubn._learning.model_review import review_model
from gpubn._learning.parameters import estimated
from gpubn._network import Network
from gpubn._network.fitting import Estimator, with_noise_shapes
from gpubn._network.model import Model
from gpubn._result import Result, constraints_of, local_of, schema_of
from gpubn._scoring.definitions import AUTO, modelled
from gpubn._scoring.packed import PackedTable
from gpubn._table import Data, Dataset, load
from gpubn._threads import obeying_threads
from gpubn.scores import BIC, K2, BDeu, BGe, LogLikelihood, Score


@obeying_threads
def fit(
    graph: Graph,
    data: Data,
    *,
    prior: str | BDeu | K2 | None = "bdeu",
    local: str = "auto",
    backend: str = "auto",
    threads: int | None = None,
    seed: int = 0,
    **preparation: Any,
) -> Network:
    """Estimate each variable's table or regression from the data.

    A cell is (N_jk + a) / (N_j + r·a). `prior="bdeu"` has a = 1/(qr), `scores.BDeu(ess)` has
    ess/(qr), and `"k2"` has 1. `None` is maximum likelihood, uniform where a combination is unseen.
    Weights and interventions count as they do in `learn`. Under `missing="em"`, the counts are
    those that EM expects. An empty column that `states=` names is a hidden variable, for which EM
    tries several random starts, drawn by `seed`.

    The model is that of `learn`: columns get their scales, and families their forms. Its discrete
    regressions have a weak prior, unless `prior` is `None`. If the table has no measurements and
    `prior` is not `"bdeu"`, every family is a table. `local` is as for `learn`, and `"auto"` keeps
    the choice that a `Result` or `Network` was made with.

    A column that the graph does not name becomes a variable without edges. A `Result` or a
    `Network` keeps to its own variables, and reads the rows as its first table was read: with the
    same types, states, scales, cut points, weights and interventions. The keywords of `read_table`
    override that. The network remembers which directions the search left undecided.

    Raises:
        GpubnError: The graph has a cycle or names an unknown column, or a table would not fit
            in memory.

    >>> import pandas as pd
    >>> rows = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 0, 0, 1]})
    >>> fit([("a", "b")], rows, prior=None).cpt("b").to_numpy().tolist()
    [[1.0, 0.0], [0.5, 0.5]]
    """
    dag, dirichlet, backend = as_dag(graph), as_prior(prior), check_backend(backend)
    schema, local, seed = schema_of(graph), local_of(graph, local), check_whole("seed", seed)
    columns = list(dag) if schema.variables else None
    dataset = load(data, preparation, seed=seed, like=schema, columns=columns, in_blocks=True)
    wants_counts = not (isinstance(prior, str) and prior.lower() == "bdeu")
    table = PackedTable(_view(graph, dataset, local, wants_counts=wants_counts), backend, threads)
    return Network._from_model(model_of(graph, table, dirichlet, seed, local))


def _view(graph: Graph, dataset: Dataset, local: str, *, wants_counts: bool) -> Dataset:
    """The rows as `learn` takes them, or took them for a result or a network."""
    is_raw = any(x.continuous and x.scale is None for x in schema_of(graph).variables)
    if is_raw and dataset.options.asked.isdisjoint({"scale", "ordinal"}):
        return dataset  # As in a file of version 2, whose numbers were taken as they are.
    is_counted = wants_counts and not dataset.continuous
    if is_counted or local != local_of(graph):
        dataset = replace(dataset, variables=tuple(x.unscaled() for x in dataset.variables))
    # Under a named score, no column of a table without measurements is found to be ordinal.
    score: Score = BIC() if is_counted or schema_of(graph).variables else AUTO
    if isinstance(graph, Result) and isinstance(graph.criterion, BGe):
        score = graph.criterion
    return modelled(dataset, score, local)[0]


def model_of(graph: Graph, table: PackedTable, prior: Score, seed: int, local: str) -> Model:
    """In the user's order of columns, and with all that a result or a network knows."""
    dataset = table.dataset
    dag = named_as_in(as_dag(graph), dataset.index)
    parents = [
        tuple(sorted(members, key=dataset.shown.index))
        for members in by_position(dag, dataset.index, "the graph")
    ]
    criterion = graph.criterion if isinstance(graph, Result) else None
    model = fitted_model(table, parents, prior, seed, local, criterion)
    review_model(model, dataset)
    model = reordered(Estimator(table, prior).with_errors(model), dataset.shown)
    pdag = learned_pdag(graph, dag)
    return replace(
        model,
        pdag=pdag.relabelled(model.index.position) if pdag else None,
        schema=dataset.schema,
        constraints=constraints_of(graph) or learned_under(dag),
        local=local,
    )


def fitted_model(
    table: PackedTable, dag: Dag, prior: Score, seed: int, local: str, score: Score | None = None
) -> Model:
    """The families take the forms that `score` favours, or else the default score."""
    rows = None
    if table.dataset.has_missing:
        # Only EM needs the compiled code.
        from gpubn._learning.incomplete.em import fitted_by_em

        model, rows = fitted_by_em(table, dag, prior, local, seed, score)
    else:
        model = estimated(table, dag, prior, local, score)
    model = replace(model, n_rows=table.total)
    if local != "auto" or not model.continuous:
        return model
    return with_noise_shapes(model, rows or table.dataset.representative())


def as_prior(prior: object) -> Score:
    if prior is None:
        return LogLikelihood()
    if isinstance(prior, str):
        prior = {"bdeu": BDeu(), "k2": K2()}.get(prior.lower(), prior)
    if not isinstance(prior, BDeu | K2):
        raise GpubnError(
            f'Unknown prior {prior!r}. Choose from: "bdeu", "k2", gpubn.scores.BDeu(ess), '
            "or None for maximum likelihood."
        )
    return prior


def reordered(model: Model, positions: Sequence[int]) -> Model:
    places = {position: place for place, position in enumerate(positions)}
    return replace(
        model,
        variables=tuple(model.variables[at] for at in positions),
        parents=tuple(tuple(places[parent] for parent in model.parents[at]) for at in positions),
        conditionals=tuple(model.conditionals[at] for at in positions),
    )
