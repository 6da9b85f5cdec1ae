"""Annealing a Gaussian network on its covariance matrix alone.

A regression is so cheap here that the move scores families as it meets them, and no cache has to
grow between rounds. A descent alone ends in a graph with many needless edges that prop each other
up. Temperatures of a few times the cost of an edge dissolve those, and leave the true edges.
"""

from collections.abc import Iterator
from itertools import cycle

import numpy as np

from gpubn._arrays import Floats, Positions
from gpubn._families import ascending, padded, set_sizes
from gpubn._local_score import Gaussian
from gpubn._memory import require_memory
from gpubn._notes import Level, Note
from gpubn._progress import report_progress
from gpubn.search._anneal.cholesky import empty_fit
from gpubn.search._anneal.gaussian_move import (
    FAMILIES,
    FAMILY,
    MEMBERS,
    NEVER,
    NONE,
    PAUSE_AT,
    WORK,
    FamilyTable,
    Objective,
    SlidingChain,
    is_full,
    start,
    sweep,
)
from gpubn.search._anneal.loop import RoundSize, Schedule, anneal
from gpubn.search._anneal.splice import Solution, even_keys
from gpubn.search._method import Outcome, Problem
from gpubn.search._monitor import Monitor
from gpubn.search._rules import Rules

# Temperatures, in costs of an edge. The rounds take these heats in turn.
_HEATS, _COLD, _FROZEN = (3.0, 1.5, 5.0), 0.08, 1e-4
# This share of a round's sweeps keeps the heat, and the rest cool down.
_ROUND, _HOT_SHARE = RoundSize(n_sweeps=20, n_chains=1), 0.4
# A slide ends where the score has fallen by so many temperatures, or at least costs of an edge.
_REACH, _MIN_REACH = 7.0, 8.0
# Rounds without gain that end the search. A denser graph has deeper traps, and gets more.
_MIN_PATIENCE, _MAX_PATIENCE, _PATIENCE_A_PARENT, _MAX_ROUNDS = 1.5, 10, 0.7, 100
# A round over a few variables costs little, so well below this many they get more.
_FEW = 60
_MANY_PARENTS = 10
# A smaller gain, in costs of an edge for each variable, does not prolong the search.
_SLIGHT_GAIN = 0.003
# Multiplications after which the search cools down for the last time: some minutes' worth.
_MAX_WORK = 2e11
# Scores are spliced on a finer grid than the local score's, whose rounding would break ties.
_FINER = 256
# The threshold of an edge that a prior all but demands.
_ALWAYS = 1e6
_MEMBERS_A_FAMILY, _MAX_FAMILIES = 32, 1 << 20
# A whole search takes about so many loop steps, times the cube of the number of variables.
_STEPS = 3000

_TOO_DENSE = Note(
    "The graph is so dense that the search ended after a fixed amount of work. "
    'Use score="ebic" or max_parents for a sparser graph, or a larger effort for a longer search.',
    "too_dense",
    Level.DOUBT,
)


def anneal_gaussian(
    problem: Problem, monitor: Monitor, gaussian: Gaussian, effort: float = 1.0
) -> Outcome:
    monitor.tick("choosing parents")
    moves = GaussianMoves(problem, monitor, gaussian, effort * _MAX_WORK)
    best = anneal(moves, _Heating(moves, gaussian, effort), moves.solution(), monitor)
    with monitor.uncounted():
        best = anneal(moves, _Polishing(moves), best, monitor)
    return Outcome(best.dag, best.order, notes=(_TOO_DENSE,) if moves.is_spent else ())


def overfits(gaussian: Gaussian, parents: Positions) -> bool:
    """Once a family is as large as the rows allow, more search would only fit noise."""
    return bool((set_sizes(parents) >= np.maximum(gaussian.max_parents, _MANY_PARENTS)).any())


class GaussianMoves:
    """There is one chain. It goes on from where it stands, unless `return_to` moves it."""

    def __init__(
        self, problem: Problem, monitor: Monitor, gaussian: Gaussian, max_work: float
    ) -> None:
        self._monitor, self._max_work, self._random = monitor, max_work, problem.random()
        self._heats = cycle(_HEATS)
        self.scale, self.slack = problem.score.scale * _FINER, problem.score.tolerance * _FINER
        self.edge_cost = max(float(np.median(gaussian.edge_costs[0])), 1.0)
        order = problem.rules.repaired(_tree_order(gaussian.covariances[0]))
        required = padded(problem.rules.required)
        self._walker = Walker(objective_of(gaussian, problem.rules), order, required)
        # The chain's scores leave out what is the same for every graph.
        first = self.solution()
        self.offset = problem.score.total(first.dag) - first.total / self.scale

    @property
    def is_spent(self) -> bool:
        return self._walker.work > self._max_work

    def solution(self) -> Solution:
        scores = np.rint(self._walker.scores * self.scale).astype(np.int64)
        return Solution(self._walker.parents, scores, even_keys(self._walker.order))

    def return_to(self, best: Solution) -> None:
        self._walker.move_to(best.order, best.parents)

    def anneal(self, best: Solution, size: RoundSize) -> Iterator[list[Solution]]:
        """Heat and cool for so many sweeps, and then descend."""
        if size.n_sweeps:
            heat, n_hot = next(self._heats), round(_HOT_SHARE * size.n_sweeps)
            cooling = np.geomspace(heat, _COLD, size.n_sweeps - n_hot).tolist()
            for temperature in [heat] * n_hot + cooling:
                if self._walker.work > self._max_work / 2:
                    break
                self._sweep(temperature)
                if self._monitor.has_time_limit and not self._monitor.iterations:
                    yield [self.solution()]
            self._sweep(_FROZEN)
            self._walker.move_to(self._walker.order, self._walker.parents, regrow=True)
        self._sweep(_FROZEN)
        yield [self.solution()]

    def _sweep(self, temperature: float) -> None:
        self._monitor.tick("annealing")
        reach = max(_REACH * temperature, _MIN_REACH)
        self._walker.sweep(self._random, temperature * self.edge_cost, reach * self.edge_cost)


class _Heating(Schedule):
    def __init__(self, moves: GaussianMoves, gaussian: Gaussian, effort: float) -> None:
        super().__init__(_ROUND, min_rounds=1)
        self._moves, self._gaussian, self._effort = moves, gaussian, effort
        self.max_rounds = _MAX_ROUNDS * effort

    def after_round(self, number: int, best: Solution) -> None:
        self._moves.return_to(best)

    def slight_gain(self, best: Solution) -> float:
        return _SLIGHT_GAIN * len(best.keys) * self._moves.edge_cost * self._moves.scale

    def patience(self, best: Solution) -> float:
        sizes = set_sizes(best.parents)
        if overfits(self._gaussian, best.parents) or self._moves.is_spent:
            return 0
        for_dense = min(_MIN_PATIENCE + _PATIENCE_A_PARENT * float(sizes.mean()), _MAX_PATIENCE)
        return self._effort * max(for_dense, min(_FEW / len(sizes), 6) ** 2)


class _Polishing(Schedule):
    """A spliced graph may gain from a move that neither of its two sources could make."""

    def __init__(self, moves: GaussianMoves) -> None:
        super().__init__(_ROUND._replace(n_sweeps=0))
        self._moves = moves

    def slight_gain(self, best: Solution) -> float:
        return self._moves.slack

    def patience(self, best: Solution) -> float:
        return 0 if self._moves.is_spent else 1


class Walker:
    """One chain with its table of families, which is emptied when full, or else enlarged."""

    def __init__(
        self,
        objective: Objective,
        order: list[int],
        required: Positions,
        families_a_variable: int = 1024,
        work_at_once: int = 1 << 28,
    ) -> None:
        """A kernel returns after `work_at_once` multiplications, so that Ctrl-C is heard."""
        self._work_at_once = work_at_once
        self._objective, self._n = objective, (n := len(order))
        self._max_size = min(3 * max(int(objective.max_parents.max()), required.shape[1]) + 2, n)
        self._table = self._new_table(
            min(families_a_variable << (n - 1).bit_length(), _MAX_FAMILIES)
        )
        order_, places, families, own, passed, marks = np.zeros((6, n), dtype=np.int32)
        matters = np.zeros((n, n), dtype=np.bool_)
        self._chain = SlidingChain(
            order_, places, families, matters, np.zeros(n), own, passed, marks
        )
        self._sweep = sweep.for_steps(_STEPS * n**3)
        self._start = start.plain if self._sweep is sweep.plain else start
        self.move_to(order, required)

    @property
    def work(self) -> int:
        """About how many multiplications all the regressions have taken."""
        return int(self._table.used[WORK])

    @property
    def order(self) -> list[int]:
        return list(self._chain.order.tolist())

    @property
    def scores(self) -> Floats:
        """Each variable's, less a constant."""
        return np.asarray(self._table.families["score"][self._chain.families])

    @property
    def parents(self) -> Positions:
        families = self._table.families[self._chain.families]
        places = families["start"][:, None] + np.arange(
            (families["middle"] - families["start"]).max()
        )
        members = self._table.members.take(places, mode="clip")
        return ascending(np.where(places < families["middle"][:, None], members, NONE))

    def move_to(self, order: list[int], parents: Positions, *, regrow: bool = False) -> None:
        """Go on from this order, in which each variable's parents must come before it."""
        chain, sizes, done = self._chain, set_sizes(parents), 0
        chain.order[:], chain.places[order] = order, np.arange(self._n)
        parents, is_emptied, patience = np.ascontiguousarray(parents), False, 1
        while done < self._n:
            if not done:
                chain.matters[:], chain.marks[:] = False, NONE
            self._resume(patience)
            first, done = (
                done,
                self._start(self._objective, self._table, chain, parents, sizes, done, regrow),
            )
            # Regrowing is not remembered, so it must have time to finish.
            patience = 2 * patience if done == first else 1
            if done < self._n and is_full(self._table):
                self._empty_table(enlarge=is_emptied)
                done, is_emptied = 0, True

    def sweep(self, random: np.random.Generator, temperature: float, reach: float) -> None:
        """Move each variable once."""
        variables = random.permutation(self._n).astype(np.int32)
        uniforms, done, emptied_at = random.random(self._n), 0, NONE
        while done < self._n:
            self._resume()
            rest = variables[done:], uniforms[done:]
            done += self._sweep(
                self._objective, self._table, self._chain, *rest, temperature, reach
            )
            if done < self._n and is_full(self._table):
                order, parents = self.order, self.parents
                self._empty_table(enlarge=emptied_at == done)
                self.move_to(order, parents)
                emptied_at = done

    def _resume(self, patience: int = 1) -> None:
        report_progress()
        self._table.used[PAUSE_AT] = self.work + patience * self._work_at_once

    def _empty_table(self, *, enlarge: bool) -> None:
        if enlarge:
            work, self._table = self.work, self._new_table(2 * len(self._table.families))
            self._table.used[WORK] = work
        self._table.used[[FAMILIES, MEMBERS]], self._table.slots[:] = 0, NONE

    def _new_table(self, n_families: int) -> FamilyTable:
        n, n_members = self._n, min(n_families * _MEMBERS_A_FAMILY, (1 << 31) - 1)
        work = f"A search over {n:,} continuous columns"
        require_memory(48.0 * n_families + 8.0 * n_members, work, "Set max_parents.")
        return FamilyTable(
            np.zeros(n_families, dtype=FAMILY),
            np.zeros(n_members, dtype=np.int32),
            np.zeros(n_members, dtype=np.float32),
            np.full(2 * n_families, NONE, dtype=np.int32),
            np.random.default_rng(0).integers(1 << 62, size=(2, n)),
            np.zeros(5, dtype=np.int64),
            empty_fit(n, self._max_size),
            empty_fit(n, self._max_size),
            np.zeros(n, dtype=np.bool_),
            np.zeros(n),
        )


def objective_of(gaussian: Gaussian, rules: Rules) -> Objective:
    half_rows = gaussian.n_rows / 2
    with np.errstate(over="ignore"):
        thresholds = np.exp(-gaussian.edge_costs / np.maximum(half_rows, 1e-9)[:, None])
    return Objective(
        gaussian.covariances,
        np.ascontiguousarray(gaussian.covariances.diagonal(axis1=1, axis2=2)).copy(),
        gaussian.matrix_of,
        half_rows,
        np.where(rules.allowed, np.clip(thresholds, NEVER, _ALWAYS), NEVER),
        rules.is_required,
        np.minimum(gaussian.max_parents, rules.parent_limit).astype(np.int32),
        gaussian.floor,
    )


def _tree_order(covariance: Floats) -> list[int]:
    """Prim's order: each variable is the one that is most correlated with an earlier one."""
    order, closeness = [], np.zeros(len(covariance))
    x = int(np.einsum("ij,ij->i", covariance, covariance).round(9).argmax())
    for _ in range(len(covariance)):
        order.append(x)
        np.maximum(closeness, np.abs(covariance[x]).round(9), out=closeness, where=closeness >= 0)
        closeness[x] = -1
        x = int(closeness.argmax())
    return order
