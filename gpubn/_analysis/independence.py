"""The public tests of independence: one at a time, and one for each edge of a graph."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gpubn._arrays import Floats
from gpubn._errors import GpubnError, warn
from gpubn._families import Parents, padded, without_parent
from gpubn._graphs import Graph, as_dag, named_as_in
from gpubn._graphs.dag import by_position
from gpubn._independence import BY_COUNTS, TESTS, Questions, TestChoice
from gpubn._names import Edge, Name, listing, name_key
from gpubn._notes import announce
from gpubn._result import local_of, schema_of
from gpubn._scoring.available_cases import AvailableCases
from gpubn._scoring.definitions import AUTO, as_score, for_test, modelled, modelled_for
from gpubn._scoring.independence.tester import Statistics, TableTester
from gpubn._scoring.packed import PackedTable
from gpubn._table import Data, load
from gpubn._threads import obeying_threads
from gpubn.scores import Score

if TYPE_CHECKING:
    import pandas as pd

# A p-value that finds nothing, and a change of score, in nats, that chance hardly brings about.
_INSIGNIFICANT, _DECISIVE = 0.01, 10.0


@dataclass(frozen=True, kw_only=True)
class IndependenceTest:
    """What `independence_test` found.

    Attributes:
        statistic: G², χ², twice the log-likelihood ratio, or Fisher's z with the sign of the
            partial correlation.
        dof: The degrees of freedom. For Fisher's z they are N − 3 less the given columns' terms.
        p_value: The chance of a statistic at least as extreme if the two are independent.
        test: The statistic's name, which is never `"auto"`.
        n_rows: How many rows it rests on, by weight.
    """

    statistic: float
    dof: int
    p_value: float
    test: str
    n_rows: float


@obeying_threads
def independence_test(
    data: Data,
    x: Name,
    y: Name,
    given: Name | Iterable[Name] = (),
    *,
    test: str = "auto",
    adjust_dof: bool = False,
    backend: str = "auto",
    threads: int | None = None,
    **preparation: Any,
) -> IndependenceTest:
    """Test whether the columns `x` and `y` are independent once the columns `given` are known.

    Args:
        test: `"auto"` takes the columns as `learn` does. Among states it is G², with degrees of
            freedom that allow for empty and sparse cells. With numbers, it compares what curves in
            the given columns leave of `x` and of `y`. The others are the textbook's: `"g2"` and
            `"chi2"`, which bin measurements; `"fisher_z"`, for raw numbers; and
            `"likelihood_ratio"`, of linear or logistic regressions of `x` with `y` and without.
        adjust_dof: For `g2` and `chi2`, count only the states that occur with each combination of
            the given columns.
        preparation: The keywords of `read_table`, such as `scale="log"`.

    Raises:
        GpubnError: A column is unknown or named twice, the test does not suit the columns, or no
            row is left to test.

    >>> rows = np.array([[0, 0]] * 30 + [[0, 1], [1, 0]] * 10 + [[1, 1]] * 30)
    >>> found = independence_test(rows, 0, 1, test="chi2")
    >>> round(found.statistic, 6), found.dof, f"{found.p_value:.2g}"
    (20.0, 1, '7.7e-06')
    """
    choice, names = TestChoice(test, adjust_dof), _checked_names(x, y, given)
    dataset = for_test(load(data, preparation, columns=names), choice)
    dataset = dataset if choice.needs_counts else modelled(dataset, AUTO)[0]
    first, second, *others = (dataset.index.position(name) for name in names)
    tester = TableTester(PackedTable(dataset, backend, threads, 2), choice)
    questions = _questions([(first, second, tuple(sorted(others)))])
    found, n_rows = tester.statistics(questions), tester.n_rows(questions)
    if not n_rows[0]:
        raise GpubnError(
            f"No row is left for a test of {listing(names)}: each lacks a value, or has {x!r} or "
            f"{y!r} set by an intervention."
        )
    _warn_of_doubts(tester, found, n_rows, [(x, y)])
    return IndependenceTest(
        statistic=float(found.values[0]),
        dof=int(found.dof[0]),
        p_value=math.exp(found.log_p_values[0]),
        test=TESTS[int(found.kinds[0])],
        n_rows=float(n_rows[0]),
    )


@obeying_threads
def edge_tests(
    graph: Graph,
    data: Data,
    *,
    test: str = "auto",
    adjust_dof: bool = False,
    score: str | Score = "auto",
    backend: str = "auto",
    threads: int | None = None,
    **preparation: Any,
) -> pd.DataFrame:
    """Test each edge of `graph`, given its child's other parents.

    The frame has a row for each edge: `parent`, `child`, `p_value`, and `score_change`, which is
    what the edge adds to the graph's `score`. `test` and `adjust_dof` are as for
    `independence_test`, with the child as `x`. A test of numbers is one of additive families,
    so a parent that only changes a slope or a variance shows in `score_change` alone.

    If the graph was learned from these same rows, the p-values are optimistic: the search chose
    the edges that look strongest. For honest ones, test on rows that the search has not seen.

    Raises:
        GpubnError: The graph has a cycle or names a column that the table lacks, or the test does
            not suit the columns.

    >>> rows = np.array([[0, 0]] * 30 + [[0, 1], [1, 0]] * 10 + [[1, 1]] * 30)
    >>> edge_tests([(0, 1)], rows, score="bic").round(6).to_numpy().tolist()
    [[0.0, 1.0, 5e-06, 8.27395]]
    """
    import pandas as pd

    named, choice, score = as_dag(graph), TestChoice(test, adjust_dof), as_score(score)
    dataset = for_test(load(data, preparation, like=schema_of(graph)), choice)
    dataset, score = modelled_for(graph, dataset, score, local_of(graph))
    dag = by_position(named, dataset.index, "the graph")
    edges = [tuple(map(dataset.index.position, x)) for x in named_as_in(named, dataset.index).edges]
    asked = [(child, parent, without_parent(dag[child], parent)) for parent, child in edges]
    table = PackedTable(dataset, backend, threads, 4 * len(edges))
    tester = TableTester(table, choice, local_of(graph), a_parent=True)
    found, n_rows = np.zeros((len(Statistics._fields), len(edges))), np.zeros(len(edges))
    sizes = np.array([len(others) for *_, others in asked])
    for size in np.unique(sizes).tolist():
        places = np.flatnonzero(sizes == size)
        questions = _questions([asked[at] for at in places])
        found[:, places], n_rows[places] = tester.statistics(questions), tester.n_rows(questions)
    shown = [(dataset.names[parent], dataset.names[child]) for parent, child in edges]
    statistics = Statistics(*found)
    _warn_of_doubts(tester, statistics, n_rows, shown)
    p_values, (children, parents, others) = np.exp(statistics.log_p_values), _questions(asked)
    changes = AvailableCases(table, score, local_of(graph)).gains(children, others, parents)
    is_regressed = np.isin(np.take(TESTS, statistics.kinds.astype(int)), BY_COUNTS, invert=True)
    _warn_of_interactions(shown, p_values, np.where(is_regressed, changes, 0.0))
    frame = pd.DataFrame(shown, columns=["parent", "child"])
    return frame.assign(p_value=p_values, score_change=changes)


def _checked_names(x: Name, y: Name, given: Any) -> list[Name]:
    if given is None:
        given = ()
    several = isinstance(given, Iterable) and not isinstance(given, str)
    names = [x, y, *(given if several else [given])]
    for name in names:
        if not isinstance(name, Name):
            raise GpubnError(f"x, y and each entry of given must be one column, not {name!r}.")
    if len(set(map(name_key, names))) < len(names):
        raise GpubnError(f"A column is named twice among {listing(names)}. Name each one once.")
    return names


def _questions(asked: list[tuple[int, int, Parents]]) -> Questions:
    x, y = np.array([pair for *pair, _ in asked], dtype=np.int32).reshape(-1, 2).T
    return Questions(x.copy(), y.copy(), padded([given for *_, given in asked]))


def _warn_of_doubts(
    tester: TableTester, found: Statistics, n_rows: Floats, pairs: list[Edge]
) -> None:
    announce(tester.notes)
    is_sparse = n_rows < np.maximum(found.n_needed, 1)
    if sparse := [pair for pair, flag in zip(pairs, is_sparse, strict=True) if flag]:
        is_counted = TESTS[int(found.kinds[is_sparse][0])] in BY_COUNTS
        advice = ', or test="auto", which allows for sparse tables' * is_counted
        warn(
            f"There are too few rows for a sound p-value for {listing(sparse)}: "
            f"{n_rows[is_sparse][0]:,.0f}, where {max(found.n_needed[is_sparse][0], 1):,.0f} "
            f"are needed. Use fewer states or fewer given variables{advice}."
        )


def _warn_of_interactions(edges: list[Edge], p_values: Floats, changes: Floats) -> None:
    is_missed = (p_values > _INSIGNIFICANT) & (changes > _DECISIVE)
    if missed := [edge for edge, flag in zip(edges, is_missed, strict=True) if flag]:
        warn(
            f"The score clearly favours {listing(missed)}, though the p-value does not. The test "
            "sees only additive dependences, and misses a parent that changes a slope or a "
            "variance. Go by score_change there."
        )
