"""Rounds in which a chain leaves the best order, is heated and cooled, and is spliced back in.

A descent alone ends in a graph with many needless edges that prop each other up. Temperatures of a
few times the cost of an edge dissolve those, and leave the true edges in place.
"""

import math
from dataclasses import replace

import numpy as np

from gpubn._arrays import Floats
from gpubn._families import padded, set_sizes
from gpubn._local_score import Gaussian
from gpubn._notes import Level, Note
from gpubn.search._anneal.splice import Solution, even_keys, splice
from gpubn.search._gaussian.walker import Walker, objective_of
from gpubn.search._method import Outcome, Problem
from gpubn.search._monitor import Monitor

# Temperatures, in costs of an edge. The rounds take these heats in turn.
_HEATS, _COLD, _FROZEN = (3.0, 1.5, 5.0), 0.08, 1e-4
_N_HOT_SWEEPS, _N_COOLING_SWEEPS = 8, 12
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
    search = _Search(problem, monitor, gaussian, effort * _MAX_WORK)
    idle = 0
    for number in range(math.ceil(_MAX_ROUNDS * effort)):
        gain = search.round(_HEATS[number % len(_HEATS)])
        idle = 0 if gain > _SLIGHT_GAIN * problem.n else idle + 1
        if idle >= search.patience * effort or search.is_spent or search.overfits:
            break
    search.polish()
    outcome = Outcome(search.best.dag, search.best.order)
    return replace(outcome, notes=(_TOO_DENSE,)) if search.is_spent else outcome


class _Search:
    def __init__(
        self, problem: Problem, monitor: Monitor, gaussian: Gaussian, max_work: float
    ) -> None:
        self._monitor, self._max_work, self._random = monitor, max_work, problem.random()
        self._max_parents = gaussian.max_parents
        self._scale = problem.score.scale * _FINER
        self._slack = problem.score.tolerance * _FINER
        self._cost = max(float(np.median(gaussian.edge_costs[0])), 1.0)
        order = problem.rules.repaired(_tree_order(gaussian.covariances[0]))
        required = padded(problem.rules.required)
        self._walker = Walker(objective_of(gaussian, problem.rules), order, required)
        self.best = self._solution()
        # The chain's scores leave out what is the same for every graph.
        self._offset = problem.score.total(self.best.dag) - self.best.total / self._scale
        self._offer()

    @property
    def patience(self) -> float:
        mean_parents = float(set_sizes(self.best.parents).mean())
        for_dense = min(_MIN_PATIENCE + _PATIENCE_A_PARENT * mean_parents, _MAX_PATIENCE)
        return max(for_dense, min(_FEW / len(self.best.order), 6) ** 2)

    @property
    def is_spent(self) -> bool:
        return self._walker.work > self._max_work

    @property
    def overfits(self) -> bool:
        """Whether a family is as large as the rows allow. Further rounds would only fit noise."""
        sizes = set_sizes(self.best.parents)
        return bool(((sizes >= self._max_parents) & (sizes >= _MANY_PARENTS)).any())

    def round(self, heat: float) -> float:
        """Returns what the best graph gained, in costs of an edge."""
        before = self.best.total
        cooling = np.geomspace(heat, _COLD, _N_COOLING_SWEEPS).tolist()
        for temperature in [heat] * _N_HOT_SWEEPS + cooling:
            if self._walker.work > self._max_work / 2:
                break
            self._sweep(temperature)
            if self._monitor.has_time_limit and not self._monitor.iterations:
                self._keep_the_better()
        self._sweep(_FROZEN)
        self._walker.move_to(self._walker.order, self._walker.parents, regrow=True)
        self._sweep(_FROZEN)
        self._keep_the_better()
        self._walker.move_to(self.best.order, self.best.parents)
        self._monitor.count_iterations()
        return (self.best.total - before) / self._scale / self._cost

    def polish(self) -> None:
        """A spliced graph may gain from a move that neither of its two sources could make."""
        before = -math.inf
        while self.best.total > before + self._slack and not self.is_spent:
            before = self.best.total
            self._sweep(_FROZEN)
            self._keep_the_better()

    def _sweep(self, temperature: float) -> None:
        self._monitor.tick("annealing")
        reach = max(_REACH * temperature, _MIN_REACH)
        self._walker.sweep(self._random, temperature * self._cost, reach * self._cost)

    def _keep_the_better(self) -> None:
        self.best = splice(self.best, self._solution(), self._slack)
        self._offer()

    def _solution(self) -> Solution:
        scores = np.rint(self._walker.scores * self._scale).astype(np.int64)
        return Solution(self._walker.parents, scores, even_keys(self._walker.order))

    def _offer(self) -> None:
        nats = self.best.total / self._scale + self._offset
        if nats > self._monitor.best_score + self._slack / self._scale:
            self._monitor.offer(self.best.dag, nats)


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
