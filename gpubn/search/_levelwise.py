"""Soltani's level-wise search: each variable tries 0, 1, 2, … parents until a knob stops it."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from gpubn._arrays import Flags
from gpubn._errors import GpubnError, check_choice, check_whole
from gpubn._families import Families, ascending, set_sizes
from gpubn._family_scores import FamilyScores
from gpubn.search._anneal.chains import CachedMoves, anneal_sets
from gpubn.search._anneal.loop import RoundSize, Schedule, anneal
from gpubn.search._cache import FamilyCache
from gpubn.search._enumeration import Levels, SetBounds, n_subsets
from gpubn.search._exact import best_choice, check_solver, prove
from gpubn.search._method import Method, Outcome, Problem
from gpubn.search._monitor import Monitor

_MAX_PICKED_EXACTLY = 20
_STANDBY_ROUND = RoundSize(n_sweeps=15, n_chains=1)


@dataclass(frozen=True)
class Levelwise(Method, name="levelwise"):
    """Score parent sets level by level, then pick the best acyclic choice among them all.

    With `min_gain=None, fidelity=False, patience=None, pick="exact"` the result is the optimum.

    Attributes:
        min_gain: A variable stops after level 1 if its best single parent gains less than this
            share of its score with none.
        fidelity: A level only extends the best set of the level before. If false, it tries all.
        patience: A variable stops after this many levels in a row with no gain.
        accuracy: A variable stops once it has this share of the gain that its bound allows.
        pick: `"exact"`, `"anneal"`, or `"auto"`, which is exact up to 20 variables.
    """

    min_gain: float | None = 0.05
    fidelity: bool = True
    patience: int | None = 2
    accuracy: float = 1.0
    pick: str = "auto"

    def __post_init__(self) -> None:
        for option in ("accuracy", *["min_gain"] * (self.min_gain is not None)):
            value = getattr(self, option)
            if not isinstance(value, Real) or not 0 <= float(value) <= 1:
                raise GpubnError(f"{option} must be a share from 0 to 1, not {value!r}.")
        if not isinstance(self.fidelity, bool | np.bool_):
            raise GpubnError(f"fidelity must be True or False, not {self.fidelity!r}.")
        if self.patience is not None:
            check_whole("patience", self.patience, 1)
        check_choice("pick", self.pick, ("auto", "exact", "anneal"))

    def _search(self, problem: Problem, monitor: Monitor) -> Outcome:
        exactly = self.pick == "exact" or (self.pick == "auto" and problem.n <= _MAX_PICKED_EXACTLY)
        if exactly:
            check_solver(problem.n)
        levels: Levels | _BestExtended
        if self.fidelity:
            levels = _BestExtended(problem, monitor)
        else:
            levels = Levels(problem, monitor, problem.rules.parent_limit)
            if self.patience is None and self.accuracy == 1:
                levels.check_size()
        self._climb_levels(problem, monitor, levels)
        if not exactly:
            annealed = anneal_sets(problem, monitor, levels.sets())
            return Outcome(monitor.best or annealed)
        if self.min_gain or self.fidelity or self.patience or self.accuracy < 1:
            return Outcome(best_choice(problem, monitor, levels.sets()))
        return prove(problem, monitor, levels.sets())

    def _n_families(self, n: int, max_parents: int | None) -> float:
        return 5.0 * n * n if self.fidelity else n_subsets(n, max_parents)

    def _climb_levels(
        self, problem: Problem, monitor: Monitor, levels: "Levels | _BestExtended"
    ) -> None:
        alone, before = levels.best.copy(), levels.best.copy()
        growing, idle = np.ones(problem.n, dtype=np.bool_), np.zeros(problem.n, dtype=np.int64)
        while levels.advance(growing):
            monitor.count_iterations()
            gains = levels.best - alone
            idle = np.where(levels.best > before, 0, idle + 1)
            before = levels.best.copy()
            if self.min_gain and levels.size == 1:
                growing &= gains >= self.min_gain * np.abs(alone)
            if self.patience is not None:
                growing &= idle < self.patience
            if self.accuracy < 1:
                possible = levels.bounds.with_more_parents(levels.size + 1) - alone
                growing &= gains < self.accuracy * possible
            _offer_standby(problem, monitor, levels.sets())


def _offer_standby(problem: Problem, monitor: Monitor, sets: FamilyScores) -> None:
    """Something to return if the search is stopped in the next level."""
    inner = monitor.inner()
    moves = CachedMoves(problem, inner, FamilyCache(problem, sets))
    start = moves.solution(problem.rules.repaired(range(problem.n)))
    best = anneal(moves, Schedule(_STANDBY_ROUND, min_rounds=1), start, inner)
    monitor.offer(best.dag, best.total / sets.scale)


class _BestExtended:
    """The levels under `fidelity`: each is the best set of the last, with every other variable."""

    def __init__(self, problem: Problem, monitor: Monitor) -> None:
        self._problem, self._monitor = problem, monitor
        self.bounds, self.size = SetBounds(problem), 0
        self._parents, self._free = self.bounds.required, self.bounds.free.copy()
        self.best = problem.score.families(problem.score.variables, self._parents)
        self._kept = [Families(problem.score.variables, self._parents, self.best.copy())]

    def sets(self) -> FamilyScores:
        return FamilyScores.of(
            self._problem.n, self._kept, self._problem.score.scale, is_pruned=True
        )

    def advance(self, growing: Flags) -> bool:
        score = self._problem.score
        can_grow = set_sizes(self._parents) < self._problem.rules.parent_limit
        hopeful = self.bounds.with_more_parents(self.size + 1) > self.best + score.tolerance
        going_on = growing & can_grow & hopeful & self._free.any(axis=1)
        children = np.flatnonzero(going_on).astype(np.int32)
        if not len(children):
            return False
        self._monitor.tick(f"scoring level {self.size + 1}")
        parents = self._parents[children]
        scores = np.where(self._free[children], score.additions(children, parents), score.floor - 1)
        rows, added = np.nonzero(scores > self.best[children, None] + score.tolerance)
        larger = ascending(np.column_stack([parents[rows], added]))
        self._kept.append(Families(children[rows], larger, scores[rows, added]))
        self.best[children] = np.maximum(self.best[children], scores.max(axis=1))
        chosen = np.full(score.n, -1)
        chosen[children] = scores.argmax(axis=1)
        self._free[children, chosen[children]] = False
        self._parents = ascending(np.column_stack([self._parents, chosen]))
        self.size += 1
        return True
