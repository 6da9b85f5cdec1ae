"""A search with its options checked, and running it to a `Result`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from graphlib import TopologicalSorter

import networkx as nx
import numpy as np

from gpubn._errors import GpubnError, check_choice, check_positive, check_whole
from gpubn._families import padded
from gpubn._graphs.constraints import Constraints
from gpubn._graphs.dag import is_dense, learned_attributes
from gpubn._learning.review import review_tiers
from gpubn._names import Edge, Name, NameIndex
from gpubn._progress import show_status
from gpubn._result import LOCAL_CHOICES, Result
from gpubn._scoring.available_cases import AvailableCases
from gpubn._scoring.definitions import (
    as_score,
    check_conditional,
    check_score,
    local_score,
    resolved,
)
from gpubn._scoring.independence import table_tester
from gpubn._scoring.packed import PackedTable, sampled_share
from gpubn._scoring.priors import EdgeOdds, edge_odds
from gpubn._table import NO_SCHEMA, Dataset
from gpubn.scores import Custom, Score
from gpubn.search._method import Method, Outcome, Problem, as_method, run_search, run_until_stopped
from gpubn.search._monitor import Listener, Monitor, Progress
from gpubn.search._pc import PC
from gpubn.search._rules import Rules


@dataclass(frozen=True, eq=False)
class Plan:
    """Everything about a search but the rows."""

    method: Method
    score: Score
    rules: Rules
    odds: EdgeOdds | None = None
    seed: int = 0
    time_limit: float | None = None
    # The form of the families.
    local: str = "auto"
    constraints: Constraints | None = None

    @property
    def n_families(self) -> float:
        """Roughly how many families the search will score."""
        return self.method._n_families(self.rules.n, self.rules.max_parents)

    def n_tables(self, n_rows: int) -> float:
        """The same work in passes over all of so many rows. A back end is chosen by this."""
        return self.method._n_tables(self.rules.n, self.rules.max_parents, sampled_share(n_rows))

    def problem(self, table: PackedTable) -> Problem:
        score = local_score(table, self.score, self.odds, self.local)
        return Problem(
            score,
            self.rules,
            self.seed,
            table.threads,
            tests=partial(table_tester, table, self.local),
        )


def make_plan(
    source: Dataset | NameIndex,
    method: str | Method = "auto",
    *,
    score: str | Score = "auto",
    local: str = "auto",
    max_parents: int | None = None,
    constraints: Constraints | None = None,
    edge_priors: Mapping[Edge, float] | None = None,
    seed: int = 0,
    time_limit: float | None = None,
) -> Plan:
    """`source` is the table as `modelled` gives it, or only the names if the scores are stored."""
    index = source.index if isinstance(source, Dataset) else source
    if isinstance(source, Dataset):
        constraints = without_left_out(constraints, source)
    rules, score = Rules(index, constraints, max_parents), as_score(score)
    review_tiers(constraints)
    if isinstance(source, Dataset):
        score = resolved(score, source, local)
        check_score(score, source, local)
        if local == "conditional" and source.continuous:
            for child, parents in enumerate(rules.required):
                check_conditional(source, child, parents)
            rules.lead_with(source.arities > 0)
    return Plan(
        as_method(method),
        score,
        rules,
        edge_odds(edge_priors, index),
        check_whole("seed", seed),
        _checked_time_limit(time_limit),
        check_choice("local", local, LOCAL_CHOICES),
        constraints,
    )


def without_left_out(constraints: Constraints | None, dataset: Dataset) -> Constraints | None:
    """A tier of "all the other columns" also holds those that are no variables, such as an ID."""
    if not isinstance(constraints, Constraints):
        return constraints
    schema = dataset.schema
    others = NameIndex([*schema.left_out, schema.weights, schema.intervention])
    tiers = [[x for x in own if x in dataset.index or x not in others] for own in constraints.tiers]
    if list(map(tuple, tiers)) == list(constraints.tiers):
        return constraints
    return replace(constraints, tiers=tuple(map(tuple, tiers)))


def _checked_time_limit(time_limit: float | None) -> float | None:
    if time_limit is None or time_limit == math.inf:
        return None
    return 0.0 if time_limit == 0 else check_positive("time_limit", time_limit)


def as_listener(progress: Listener | bool | None) -> Listener | None:
    if progress is None or isinstance(progress, bool):
        return _print_progress if progress else None
    if not callable(progress):
        raise GpubnError(f"progress must be a function, True or None, not {progress!r}.")
    return progress


def _print_progress(progress: Progress) -> None:
    show_status(f"\r{progress!s:<70}", end="\n" if progress.stage == "done" else "")


def solve(
    plan: Plan, problem: Problem, monitor: Monitor, table: PackedTable | None = None
) -> Result:
    """Run a search and name what it found. One over stored scores has no table."""
    outcome = run_search(plan.method._search, problem, monitor)
    result = conclude(plan, outcome, problem.score.total(outcome.dag), monitor, table)
    # It spares `gains_if_dense` its counting. Those gains leave out the priors.
    if not (table and outcome.gains and plan.odds is None and is_dense(result.graph)):
        return result
    names = plan.rules.index.names
    gains = {(names[x], names[y]): gain for (x, y), gain in outcome.gains.items()}
    # A search may have gone on from the graph to which they belong.
    return replace(result, _gains=gains) if gains.keys() == set(result.graph.edges) else result


def search_by_tests(plan: Plan, method: PC, table: PackedTable, monitor: Monitor) -> Outcome:
    """PC needs no score to search by, and so no value filled in."""
    if plan.odds is not None:
        raise GpubnError(
            "PC decides by tests, so it cannot use edge_priors. Give it Constraints, or use "
            "another method."
        )
    rules, cases = plan.rules, AvailableCases(table, plan.score, plan.local)
    tests = partial(table_tester, table, plan.local)
    search = partial(method._from_tests, tests, rules, cases.scores, monitor)
    return run_until_stopped(search, monitor, lambda: rules.required)


def conclude(
    plan: Plan, outcome: Outcome, score: float, monitor: Monitor, table: PackedTable | None
) -> Result:
    if not math.isfinite(score):
        raise GpubnError(
            "The best graph that was found has no finite score. Require fewer edges, or rule out "
            "fewer families."
        )
    rules, dataset = plan.rules, table.dataset if table else None
    names, dag = rules.index.names, outcome.dag
    shown = dataset.shown if dataset else range(rules.n)
    place = {x: at for at, x in enumerate(shown)}
    edges = sorted(((x, y) for y in shown for x in dag[y]), key=lambda edge: place[edge[0]])
    graph: nx.DiGraph[Name] = nx.DiGraph()
    graph.add_nodes_from(names[x] for x in shown)
    graph.add_edges_from((names[x], names[y]) for x, y in edges)
    if dataset:
        graph.graph.update(dataset.schema.graph_attributes())
    graph.graph.update(learned_attributes(plan.constraints))
    order = outcome.order or TopologicalSorter(dict(enumerate(dag))).static_order()

    monitor.finish(score)
    bound = score if outcome.optimal else monitor.upper_bound
    return Result(
        graph=graph,
        score=score,
        criterion=plan.score if table else None,
        order=[names[x] for x in order],
        backend=table.backend_name if table else "cpu",
        seconds=monitor.seconds,
        iterations=monitor.iterations,
        history=monitor.history,
        notes=[*(dataset.notes if dataset else ()), *outcome.notes],
        stop_reason=outcome.stop_reason,
        upper_bound=None if bound is None else max(bound, score),
        optimal=outcome.optimal,
        _schema=dataset.schema if dataset else NO_SCHEMA,
        _constraints=plan.constraints,
        _local=plan.local,
        _fixed=fixed_edges(rules, edges, table.intervened_on if table else []),
        _pdag=outcome.pdag.relabelled(names.__getitem__) if outcome.pdag else None,
    )


def gains_if_dense(result: Result, table: PackedTable) -> dict[Edge, float]:
    """Only a dense graph needs its `edge_gains`, to be drawn, and for that rough ones will do."""
    is_weighed = is_dense(result.graph) and result.stop_reason == "converged"
    is_cheap = not isinstance(result.criterion, Custom)
    return edge_gains(result, table, rough=True) if is_weighed and is_cheap else {}


def edge_gains(result: Result, table: PackedTable, *, rough: bool = False) -> dict[Edge, float]:
    """What the score would lose without each edge, on the rows that are complete in its family."""
    if result.criterion is None or not (edges := list(result.graph.edges)):
        return {}
    position = table.dataset.index.position
    others = [tuple(sorted(position(x) for x in result.graph.pred[b] if x != a)) for a, b in edges]
    parents, children = np.array([(position(a), position(b)) for a, b in edges], np.int32).T.copy()
    cases = AvailableCases(table, result.criterion, result._local, rough=rough)
    return dict(zip(edges, cases.gains(children, padded(others), parents).tolist(), strict=True))


def fixed_edges(
    rules: Rules, edges: Sequence[tuple[int, int]], intervened_on: Sequence[int]
) -> frozenset[Edge]:
    """The edges whose direction a constraint or an intervention decides."""
    names, intervened = rules.index.names, set(intervened_on)
    return frozenset(
        (names[x], names[y])
        for x, y in (edges if rules.constrained or intervened else ())
        if x in rules.required[y] or not rules.allowed[x, y] or {x, y} & intervened
    )
