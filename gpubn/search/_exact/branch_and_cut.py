"""The best choice of parent sets as an integer programme on SCIP (Cussens 2011).

There is a binary for each set and for each edge. Cycles are cut off as they turn up.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import networkx as nx
import numpy as np
from pyscipopt import SCIP_PARAMSETTING, SCIP_RESULT, Conshdlr, Model, quicksum

from gpubn._arrays import Flags, Floats, Integers
from gpubn._errors import GpubnError
from gpubn._family_scores import FamilyScores
from gpubn.search._exact.clusters import broken_clusters, broken_packings
from gpubn.search._method import Problem
from gpubn.search._monitor import Monitor, OutOfTime

_MAX_CUTS_A_ROUND = 40
# SCIP's bound is only as exact as its linear programmes.
_SLACK = 1e-6
_PARAMETERS = {
    "misc/catchctrlc": False,
    "misc/usesymmetry": 0,
    "presolving/maxrestarts": 0,
    "separating/maxstallroundsroot": 30,
    "separating/maxstallrounds": 5,
    "separating/maxrounds": -1,
}


def best_rows(
    problem: Problem, monitor: Monitor, scored: FamilyScores, start: list[int]
) -> list[int]:
    """Improve on the acyclic choice `start` until it is proved best. Bounds go to `monitor`."""
    programme = _Programme(monitor, scored, problem.random())
    programme.suggest(start)
    model = programme.model
    programme.set_time_limit()
    with programme.hearing_ctrl_c():
        model.optimize()
    programme.report_bound()
    rows = programme.chosen(model.getBestSol())
    monitor.offer(scored.parent_sets(rows), int(scored.scores[rows].sum()) / scored.scale)
    monitor.count_iterations(model.getNTotalNodes())
    if programme.failure is not None:
        raise programme.failure
    if model.getStatus() == "timelimit":
        raise OutOfTime
    if model.getStatus() != "optimal":
        raise GpubnError(f"SCIP stopped with the status {model.getStatus()!r}. Lower max_parents.")
    return rows


class _Programme(Conshdlr):  # type: ignore[misc]
    def __init__(self, monitor: Monitor, scored: FamilyScores, random: np.random.Generator) -> None:
        self._monitor, self._scored, self._random = monitor, scored, random
        # SCIP would swallow an exception from a callback, so it waits here.
        self.failure: BaseException | None = None
        tops = scored.scores[scored.starts[:-1]]
        self._top = int(tops.sum()) / scored.scale
        losses = (tops[scored.children] - scored.scores) / scored.scale

        model = Model()
        model.hideOutput()
        self._sets = [model.addVar(vtype="B", obj=loss) for loss in losses.tolist()]
        for first, last in zip(scored.starts[:-1], scored.starts[1:], strict=True):
            model.addCons(quicksum(self._sets[first:last]) == 1)
        self._edges = self._add_edges(model)
        model.includeConshdlr(
            self,
            "acyclic",
            "no cycles",
            sepapriority=10**6,
            enfopriority=-1,
            chckpriority=-1,
            sepafreq=1,
            needscons=False,
        )
        model.setPresolve(SCIP_PARAMSETTING.OFF)
        # Annealing has supplied a graph, and SCIP's own heuristics know nothing of cycles.
        model.setHeuristics(SCIP_PARAMSETTING.OFF)
        model.setParams(_PARAMETERS)
        self.model = model

    def _add_edges(self, model: Any) -> list[tuple[Any, Flags | Integers]]:
        """Branching on an edge splits the graphs far more evenly than branching on one set."""
        scored, rows_of = self._scored, dict[tuple[int, int], list[int]]()
        for row, parents in enumerate(scored.parent_sets(np.arange(len(self._sets)))):
            for parent in parents:
                rows_of.setdefault((parent, int(scored.children[row])), []).append(row)
        edges = {}
        for edge, rows in rows_of.items():
            edges[edge] = model.addVar(vtype="B")
            model.chgVarBranchPriority(edges[edge], 1)
            model.addCons(quicksum(self._sets[row] for row in rows) == edges[edge])
        for parent, child in edges:
            if parent < child and (child, parent) in edges:
                model.addCons(edges[parent, child] + edges[child, parent] <= 1)
        return [(edges[edge], np.array(rows)) for edge, rows in rows_of.items()]

    def suggest(self, rows: list[int]) -> None:
        solution, used = self.model.createSol(), np.zeros(len(self._sets), dtype=np.bool_)
        used[rows] = True
        for row in rows:
            self.model.setSolVal(solution, self._sets[row], 1)
        for edge, holders in self._edges:
            self.model.setSolVal(solution, edge, float(used[holders].any()))
        self.model.addSol(solution)

    def chosen(self, solution: Any) -> list[int]:
        return list(np.flatnonzero(self._values(solution) > 0.5).tolist())

    def set_time_limit(self) -> None:
        """SCIP's own clock runs on while a kernel compiles, so this is called again and again."""
        seconds = self.model.getSolvingTime() + max(self._monitor.seconds_left, 0.0)
        self.model.setParam("limits/time", min(seconds, 1e20))

    def report_bound(self) -> None:
        bound = self._top - max(self.model.getDualbound() * (1 - _SLACK) - _SLACK, 0)
        # A search with no bound so far is choosing among some of the sets, which bounds nothing.
        if self._monitor.upper_bound is not None:
            self._monitor.tighten_bound(bound)

    @contextmanager
    def hearing_ctrl_c(self) -> Iterator[None]:
        """The handler in place still runs, but what it raises would be swallowed by SCIP."""
        before = signal.getsignal(signal.SIGINT)
        if threading.current_thread() is not threading.main_thread() or not callable(before):
            yield
            return

        def handle(number: int, frame: FrameType | None) -> None:
            try:
                before(number, frame)
            except BaseException as error:
                self._stop(error)

        signal.signal(signal.SIGINT, handle)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, before)

    def conscheck(self, constraints: Any, solution: Any, *_: Any) -> dict[str, Any]:
        cyclic = self._cycle(solution) is not None
        return {"result": SCIP_RESULT.INFEASIBLE if cyclic else SCIP_RESULT.FEASIBLE}

    def consenfolp(self, *_: Any) -> dict[str, Any]:
        if (cluster := self._cycle(None)) is None:
            return {"result": SCIP_RESULT.FEASIBLE}
        self.model.addCons(quicksum(self._sets[row] for row in self._outside(cluster)) >= 1)
        return {"result": SCIP_RESULT.CONSADDED}

    consenfops = consenfolp

    def conssepalp(self, *_: Any) -> dict[str, Any]:
        try:
            self.report_bound()
            self._monitor.tick("proving")
            result = self._separate()
            self.set_time_limit()
            return {"result": result}
        except BaseException as error:
            self._stop(error)
            return {"result": SCIP_RESULT.DIDNOTRUN}

    def conslock(self, constraint: Any, kind: Any, positive: int, negative: int) -> None:
        for variable in self._sets:
            self.model.addVarLocksType(variable, kind, positive + negative, positive + negative)

    def _stop(self, failure: BaseException) -> None:
        self.failure = self.failure or failure
        self.model.interruptSolve()

    def _values(self, solution: Any) -> Floats:
        if solution is None:
            return np.array([variable.getLPSol() for variable in self._sets])
        return np.array([solution[variable] for variable in self._sets])

    def _cycle(self, solution: Any) -> Flags | None:
        scored, value = self._scored, self.model.getSolVal
        rows = [row for row, variable in enumerate(self._sets) if value(solution, variable) > 0.5]
        families = zip(scored.children[rows].tolist(), scored.parent_sets(rows), strict=True)
        graph = nx.DiGraph([(parent, child) for child, parents in families for parent in parents])
        cycle = next(nx.simple_cycles(graph), None)
        return None if cycle is None else np.isin(np.arange(scored.n), cycle)

    def _outside(self, cluster: Flags) -> Integers:
        """The rows of the cluster's members that have no parent in it."""
        rows = np.flatnonzero(cluster[self._scored.children])
        return np.asarray(rows[~np.append(cluster, False)[self._scored.parents[rows]].any(axis=1)])

    def _separate(self) -> Any:
        scored, values, cuts = self._scored, self._values(None), []
        for cluster in broken_clusters(scored, values, self._random)[:_MAX_CUTS_A_ROUND]:
            outside = self._outside(cluster)
            inside = np.setdiff1d(np.flatnonzero(cluster[scored.children]), outside, True)
            # Each member takes one set, so the two say the same; the shorter is cheaper.
            shorter = len(outside) < len(inside)
            cuts.append((outside, 1, None) if shorter else (inside, None, int(cluster.sum()) - 1))
        for members in broken_packings(scored, values):
            rows = np.flatnonzero(np.isin(scored.children, members))
            hits = np.isin(scored.parents[rows], members).sum(axis=1)
            cuts.append((rows[hits == len(members) - 1], None, 1))
        for rows, least, most in cuts:
            row = self.model.createEmptyRowUnspec("cut", least, most, local=False)
            self.model.cacheRowExtensions(row)
            for member in rows.tolist():
                self.model.addVarToRow(row, self._sets[member], 1)
            self.model.flushRowExtensions(row)
            infeasible = self.model.addCut(row)
            self.model.addPoolCut(row)
            self.model.releaseRow(row)
            if infeasible:
                return SCIP_RESULT.CUTOFF
        return SCIP_RESULT.SEPARATED if cuts else SCIP_RESULT.DIDNOTFIND
