"""From a graph and a table to a network."""

from collections.abc import Sequence
from itertools import islice

from gpubn._backends import choose_backend
from gpubn._errors import GpubnError, warn
from gpubn._graphs import Graph, as_dag, variables_of
from gpubn._learning.parameters import counted_model, em_steps, tally
from gpubn._network import Network
from gpubn._network.model import Model
from gpubn._scoring.counter import Counter
from gpubn._scoring.scorer import Dag, by_position
from gpubn._table import Data, encode
from gpubn.scores import K2, BDeu, LogLikelihood, Score

_TOLERANCE = 1e-7
_MOST_EM_STEPS = 1000


def fit(
    graph: Graph, data: Data, *, prior: str | BDeu | K2 | None = "bdeu", backend: str = "auto"
) -> Network:
    """Estimate each variable's table from the data.

    A cell is (N_jk + a) / (N_j + r·a). `prior="bdeu"` has a = 1/(qr), `scores.BDeu(ess)` has
    ess/(qr), and `"k2"` has 1. `None` is maximum likelihood, uniform where a combination is unseen.
    Weights and interventions count as they do in `learn`. Under `missing="em"`, the counts are
    those that EM expects.

    A column that the graph does not name becomes a variable without edges. A `Result` or a
    `Network` keeps to its own variables, with their states and cut points.

    Raises:
        GpubnError: The graph has a cycle or names an unknown column, or a table would not fit
            in memory.

    >>> import pandas as pd
    >>> rows = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 0, 0, 1]})
    >>> fit([("a", "b")], rows, prior=None).cpt("b").to_numpy().tolist()
    [[1.0, 0.0], [0.5, 0.5]]
    """
    dag, dirichlet, backend = as_dag(graph), _as_prior(prior), choose_backend(backend)
    variables = variables_of(graph)
    encoded = encode(data, variables=variables, columns=list(dag) if variables else None)
    parents = [
        tuple(sorted(members, key=encoded.shown.index))
        for members in by_position(dag, encoded.index, "the graph")
    ]
    estimate = _by_em if encoded.has_gaps else counted_model
    model = estimate(Counter(encoded, backend), parents, dirichlet)
    return Network._from_model(_reordered(model, encoded.shown))


def _as_prior(prior: object) -> Score:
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


def _by_em(counter: Counter, dag: Dag, prior: Score) -> Model:
    # EM never leaves a zero, so it starts from tables without any.
    steps = em_steps(tally(counter.encoded), counted_model(counter, dag, K2()), prior)
    for step in islice(steps, _MOST_EM_STEPS):
        if step.change <= _TOLERANCE:
            return step.model
    warn(
        f"EM had not settled after {_MOST_EM_STEPS:,} rounds, so the gaps leave some tables "
        "poorly determined. Use a stronger prior, or drop the emptiest columns."
    )
    return step.model


def _reordered(model: Model, positions: Sequence[int]) -> Model:
    places = {position: place for place, position in enumerate(positions)}
    return Model(
        tuple(model.variables[at] for at in positions),
        tuple(tuple(places[parent] for parent in model.parents[at]) for at in positions),
        tuple(model.tables[at] for at in positions),
        model.support and tuple(model.support[at] for at in positions),
    )
