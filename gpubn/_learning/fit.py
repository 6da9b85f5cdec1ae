"""From a graph and a table to a network."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, pairwise
from typing import Any

import numpy as np

from gpubn._backends import check_backend
from gpubn._errors import GpubnError, check_whole, warn
from gpubn._families import Dag
from gpubn._graphs import Graph, as_dag, learned_pdag, named_as_in, variables_of
from gpubn._graphs.dag import by_position
from gpubn._learning.mixed_gaps import MixedGaps
from gpubn._learning.parameters import EM_TOLERANCE, counted_model, em_steps, tally
from gpubn._learning.regressions import Estimator, additive_families
from gpubn._learning.unseen import review_empty_parents, review_tables
from gpubn._network import Network
from gpubn._network.model import Model
from gpubn._result import recipe_of
from gpubn._scoring.packed import PackedTable
from gpubn._table import Data, encode
from gpubn.scores import K2, BDeu, LogLikelihood, Score

_FIRST_EM_STEPS, _MAX_EM_STEPS = 5, 1000
# With regressions, EM ends on a smaller gain in log-likelihood.
_GAIN_A_ROW = 1e-10
# In nats. A logistic family near separation creeps on without end, and its fillings are draws.
_GAIN_WITH_LOGISTIC = 0.01
_UNSETTLED = (
    f"EM had not settled after {_MAX_EM_STEPS:,} rounds, so the gaps leave some tables "
    "poorly determined. Use a stronger prior, or drop the emptiest columns."
)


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

    Regressions have the coefficients of maximum likelihood and the unbiased `sd`. `local` is as for
    `learn`. `"auto"` keeps the choice that a `Result` or `Network` was made with, and where that
    was `"auto"` too, it gives each family the form with the higher BIC.

    A column that the graph does not name becomes a variable without edges. A `Result` or a
    `Network` keeps to its own variables, and reads the rows as its first table was read: with the
    same types, states, cut points, weights and interventions. The keywords of `read_table` override
    that. The network remembers which directions the search left undecided.

    Raises:
        GpubnError: The graph has a cycle or names an unknown column, or a table would not fit
            in memory.

    >>> import pandas as pd
    >>> rows = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 0, 0, 1]})
    >>> fit([("a", "b")], rows, prior=None).cpt("b").to_numpy().tolist()
    [[1.0, 0.0], [0.5, 0.5]]
    """
    dag, dirichlet, backend = as_dag(graph), as_prior(prior), check_backend(backend)
    variables = variables_of(graph)
    dataset = encode(
        data,
        preparation,
        seed=check_whole("seed", seed),
        variables=variables,
        recipe=recipe_of(graph),
        columns=list(dag) if variables else None,
        local=local,
    )
    dag = named_as_in(dag, dataset.index)
    parents = [
        tuple(sorted(members, key=dataset.shown.index))
        for members in by_position(dag, dataset.index, "the graph")
    ]
    model = fitted_model(PackedTable(dataset, backend, threads), parents, dirichlet, seed)
    review_tables(model, dataset)
    review_empty_parents(model)
    model = replace(reordered(model, dataset.shown), recipe=dataset.recipe)
    if pdag := learned_pdag(graph, dag):
        model = replace(model, pdag=pdag.relabelled(model.index.position))
    return Network._from_model(model)


def fitted_model(packed: PackedTable, dag: Dag, prior: Score, seed: int) -> Model:
    if packed.dataset.is_regressed:
        return _regressed(packed, dag, prior, seed)
    if packed.dataset.has_missing:
        return _by_em(packed, dag, prior, seed)
    return counted_model(packed, dag, prior)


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


def _by_em(packed: PackedTable, dag: Dag, prior: Score, seed: int) -> Model:
    from gpubn._learning.hidden import best_start  # Only EM needs the compiled code.

    # EM never leaves a zero, so it starts from tables without any.
    rows, counted = tally(packed.dataset), counted_model(packed, dag, K2())
    start = best_start(rows, counted, prior, np.random.default_rng(seed))
    for step in islice(em_steps(rows, start, prior), _MAX_EM_STEPS):
        if step.change <= EM_TOLERANCE:
            return step.model
    warn(_UNSETTLED)
    return step.model


def _regressed(packed: PackedTable, dag: Dag, prior: Score, seed: int) -> Model:
    if packed.dataset.has_missing:
        packed = _filled_by_em(packed, dag, prior, seed)
    estimator = Estimator(packed, prior)
    model = estimator.model(dag, additive_families(packed, dag))
    estimator.warn_of_doubts()
    return model


def _filled_by_em(packed: PackedTable, dag: Dag, prior: Score, seed: int) -> PackedTable:
    gaps = MixedGaps(packed)
    filled = gaps.first_filling(np.random.default_rng(seed))
    smooth = BDeu(1e-3) if isinstance(prior, LogLikelihood) else prior
    # A random filling blurs the families, so their forms are chosen again after a few steps.
    for n_steps in (_FIRST_EM_STEPS, _MAX_EM_STEPS):
        is_additive = additive_families(filled, dag)
        is_logistic = is_additive & (packed.dataset.arities > 1)
        least = _GAIN_WITH_LOGISTIC if is_logistic.any() else _GAIN_A_ROW * packed.total
        steps = gaps.steps(filled, dag, is_additive, smooth)
        for before, step in pairwise(islice(steps, n_steps)):
            filled, gain = step.filled, step.log_likelihood - before.log_likelihood
            if is_settled := gain < least:
                break
    if not is_settled:
        warn(_UNSETTLED)
    return filled


def reordered(model: Model, positions: Sequence[int]) -> Model:
    places = {position: place for place, position in enumerate(positions)}
    return replace(
        model,
        variables=tuple(model.variables[at] for at in positions),
        parents=tuple(tuple(places[parent] for parent in model.parents[at]) for at in positions),
        conditionals=tuple(model.conditionals[at] for at in positions),
    )
