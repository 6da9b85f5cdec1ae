"""Soltani's level-wise search: each variable tries 0, 1, 2, … parents until a knob stops it."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from gpubn._arrays import Flags
from gpubn._errors import GpubnError, check_choice, check_whole
from gpubn._scoring.scorer import Dag
from gpubn.search._bounds import Bounds
from gpubn.search._enumeration import Levels
from gpubn.search._exact import best_choice, check_solver, prove
from gpubn.search._method import Method, require_numba
from gpubn.search._pool import Families, Pool, ascending
from gpubn.search._run import Run

_MOST_PICKED_EXACTLY = 20
_STANDBY_SWEEPS = 15


@dataclass(frozen=True)
class Levelwise(Method):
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

    def _search(self, run: Run) -> Dag:
        require_numba("levelwise")
        from gpubn.search._annealing import anneal_pool

        exactly = self.pick == "exact" or (self.pick == "auto" and run.n <= _MOST_PICKED_EXACTLY)
        if exactly:
            check_solver(run.n)
        complete = not (self.min_gain or self.fidelity or self.patience or self.accuracy < 1)
        levels = _BestExtended(run) if self.fidelity else Levels(run, run.rules.most_parents)
        if isinstance(levels, Levels) and self.patience is None and self.accuracy == 1:
            levels.check_size()
        self._climb_levels(run, levels)
        if not exactly:
            annealed = anneal_pool(run, levels.pool())
            return run.best[0] if run.best else annealed
        return (prove if complete else best_choice)(run, levels.pool())

    def _climb_levels(self, run: Run, levels: "Levels | _BestExtended") -> None:
        from gpubn.search._annealing import Annealing

        alone, before = levels.best.copy(), levels.best.copy()
        growing, idle = np.ones(run.n, dtype=np.bool_), np.zeros(run.n, dtype=np.int64)
        while levels.advance(growing):
            run.iterations += 1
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
            # Something to return if the search is stopped in the next level.
            standby = Annealing(run.nested(), levels.pool(), run.rules.repaired(range(run.n)))
            standby.round(_STANDBY_SWEEPS, 1)
            run.offer(standby.best.dag, standby.score)


class _BestExtended:
    """The levels under `fidelity`: each is the best set of the last, with every other variable."""

    def __init__(self, run: Run) -> None:
        self._run, self.bounds, self.size = run, Bounds(run), 0
        self._parents, self._free = self.bounds.required, self.bounds.free.copy()
        children = np.arange(run.n, dtype=np.int32)
        self.best = run.scorer.families(children, self._parents)
        self._kept = [Families(children, self._parents, self.best.copy())]

    def pool(self) -> Pool:
        return Pool.joined(self._run.n, self._kept, self._run.scale)

    def advance(self, growing: Flags) -> bool:
        run, scorer = self._run, self._run.scorer
        has_room = (self._parents >= 0).sum(axis=1) < run.rules.most_parents
        hopeful = self.bounds.with_more_parents(self.size + 1) > self.best + run.tolerance
        going_on = growing & has_room & hopeful & self._free.any(axis=1)
        children = np.flatnonzero(going_on).astype(np.int32)
        if not len(children):
            return False
        run.tick(f"scoring level {self.size + 1}")
        parents = self._parents[children]
        scores = np.where(
            self._free[children], scorer.additions(children, parents), scorer.floor - 1
        )
        rows, added = np.nonzero(scores > self.best[children, None] + run.tolerance)
        larger = ascending(np.column_stack([parents[rows], added]))
        self._kept.append(Families(children[rows], larger, scores[rows, added]))
        self.best[children] = np.maximum(self.best[children], scores.max(axis=1))
        chosen = np.full(run.n, -1)
        chosen[children] = scores.argmax(axis=1)
        self._free[children, chosen[children]] = False
        self._parents = ascending(np.column_stack([self._parents, chosen]))
        self.size += 1
        return True
