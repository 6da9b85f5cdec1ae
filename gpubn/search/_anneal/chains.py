"""Chains that move among cached parent sets, and so only look scores up.

A roaming chain heats the whole order and ends wherever it cools. But some faults, such as a path of
edges that all point the wrong way, can be mended only by moving many variables, and heat that is
enough for that spoils more elsewhere than it mends. So a mending chain anneals one patch of
neighbours at a time, while all the others keep their keys. A patch is small enough to succeed as a
whole, and is put back as it was when it does not. Both kinds make about as many moves.

Before the chains set out, each round solves some small `blocks` exactly. On a wide table the chains
move only the variables that are still `settling`.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import cycle

import numpy as np

from gpubn._arrays import Flags, Floats, Integers, Positions
from gpubn._families import Dag, set_sizes
from gpubn._family_scores import FamilyScores
from gpubn._threads import for_each
from gpubn.search._anneal.blocks import (
    CHANCE,
    draw_blocks,
    neighbours_in,
    solve_blocks,
    without_chance_edges,
)
from gpubn.search._anneal.loop import RoundSize, Schedule, anneal
from gpubn.search._anneal.move import (
    Chain,
    Patches,
    anneal_patches,
    new_chain,
    new_scratch,
    sets_of,
    uses_of,
)
from gpubn.search._anneal.settling import has_rival, unsettled
from gpubn.search._anneal.splice import Solution, even_keys, splice
from gpubn.search._cache import FamilyCache
from gpubn.search._method import Problem
from gpubn.search._monitor import Monitor

USUAL_ROUND = RoundSize(n_sweeps=20, n_chains=4)
_MAX_TANGLED, _TANGLED_PARENTS = 200, 2.5
_MAX_ROUNDS = 150
# The search ends after idle rounds that add up to so many variables, within these limits. A round
# over many variables is many small searches at once, and so says more.
_IDLE_VARIABLES, _MIN_PATIENCE, _MAX_PATIENCE = 1500, 6, 14
# From so many variables on, a round that gains nothing at all counts as so many.
_WIDE, _WIDE_EVIDENCE = 400, 3
# A gain below this share of all that the graph has gained does not prolong the search.
_SLIGHT_GAIN = 1e-5
# The rough cost of a move, which decides whether threads and compiling would pay.
_SECONDS_A_MOVE, _STEPS_A_MOVE = 3e-7, 150

# A round solves up to so many blocks, and one more for every so many variables.
_MIN_BLOCKS, _VARIABLES_A_BLOCK = 8, 6
# It solves none while rounds gain more than this share, since most triangles then go by themselves.
_SETTLING_GAIN = 1e-3
# On a wide table a round is short if the newly cached sets alone gain that much, since what longer
# chains would find is soon outdated.
_SHORT_ROUND = RoundSize(n_sweeps=10, n_chains=2)
# If this share of the variables have close rivals, faults span many regions and no work is spared.
_RUGGED = 1 / 15

_PATCH_SIZE = 20
# A patch gets this many times the sweeps of a roaming chain.
_PATCH_SWEEPS = 1.5
# Temperatures start between these shares of what a variable typically gains from its parents.
_COLDEST, _HOTTEST, _HOTTEST_PATCH = 1 / 300, 1 / 6, 1 / 30
# They end this many times colder.
_COOLING = 50
# So many of the last sweeps are colder still, by this factor, and so are nearly greedy.
_N_GREEDY_SWEEPS, _GREEDY_COOLING = 2, 1e-3
# The clock and Ctrl-C are heard between pieces of so many moves.
_MOVES_A_PIECE = 1 << 15
# A loss this small, in nats, is rounding.
_NO_LOSS = 1e-6


class CachedMoves:
    """Each round chooses among the sets that the cache then holds."""

    offset, slack = 0.0, 0

    def __init__(
        self, problem: Problem, monitor: Monitor, cache: FamilyCache, calm_rounds: int = 0
    ) -> None:
        """A wide table's variables settle after `calm_rounds` without a change; with 0, never."""
        self.problem, self.cache, self.scale = problem, cache, cache.sets.scale
        self._monitor, self._random = monitor, problem.random()
        self._indexed: FamilyScores | None = None
        # Of the last round: where each chain ended, the roaming ones first; and for each row of
        # the cache as it was, how many sweeps ended with that set in use.
        self.ends: list[Solution] = []
        self.visits: Integers = np.zeros(0, dtype=np.int64)
        self._n_roaming = 0
        # The score from which the last round set out.
        self._began_with = math.inf
        # The variables that the last round moved, and the scores with which the last few began.
        self.movers: Flags = np.ones(problem.n, dtype=np.bool_)
        self._earlier = deque[Integers](maxlen=calm_rounds if problem.n >= _WIDE else 0)

    def solution(self, order: Sequence[int]) -> Solution:
        """Each variable must have a cached set among those before it in `order`."""
        sets = self.cache.sets
        rows = sets.rows_for_order(order)
        return Solution(sets.parents[rows], sets.scores[rows], even_keys(list(order)))

    def anneal(self, best: Solution, size: RoundSize) -> Iterator[list[Solution]]:
        """Half of the chains mend patches, unless one patch would be everything."""
        gain, self._began_with = self.gain(best), best.total
        if gain <= _SETTLING_GAIN * self.gains(best).sum():
            yield [best := self._repaired(best)]
        sets = self.cache.sets
        rows = sets.rows_for_order(best.order)
        if self._earlier.maxlen:
            start = Solution(sets.parents[rows], sets.scores[rows], best.keys)
            size = self._focus(best, start, size)
        n_sweeps, n_chains = size
        if sets is not self._indexed:
            self._indexed, self._index = sets, (sets_of(sets), uses_of(sets))
        n_mending = n_chains // 2 if self.problem.n > _PATCH_SIZE else 0
        if _is_tangled(best):
            n_mending, n_sweeps = 0, 2 * n_sweeps
        self._n_roaming = n_chains - n_mending
        typical_gain = self._typical_gain(best)
        planner = _Planner(best.parents, self.movers, typical_gain, n_sweeps, self._random)
        plans = [*planner.roaming(self._n_roaming), *(planner.mending() for _ in range(n_mending))]
        chains = [new_chain(best.keys, rows, len(sets.scores)) for _ in plans]
        for pieces in zip(*plans, strict=True):
            self._monitor.tick("annealing")
            self._advance(chains, pieces)
        self.ends = [Solution(sets.parents[x.rows], sets.scores[x.rows], x.keys) for x in chains]
        self.visits = np.sum([chain.visits for chain in chains], axis=0)
        yield self.ends

    def gains(self, best: Solution) -> Integers:
        """What each variable has over its worst set, which as a rule is the empty one."""
        sets = self.cache.sets
        return np.asarray(np.maximum(best.scores - sets.scores[sets.starts[1:] - 1], 0))

    def gain(self, best: Solution) -> float:
        """The gain since the last round set out, beyond rounding; 0 before the first round."""
        return max(best.total - self._began_with - self.problem.score.tolerance, 0)

    def share_returned(self, best: Solution) -> float:
        """The share of the last round's roaming chains that ended on the best score."""
        as_good = best.total - self.problem.score.tolerance
        return sum(end.total >= as_good for end in self.ends[: self._n_roaming]) / self._n_roaming

    def _focus(self, best: Solution, start: Solution, size: RoundSize) -> RoundSize:
        """Choose the round's movers and size. `start` is `best` with the newly cached sets."""
        self.movers = has_rival(self.cache.sets, start)
        # Where most families gain little more than chance would, any other parent is a rival.
        is_faint = np.median(self.gains(start)) < 2 * CHANCE * self.scale
        is_rugged = bool(is_faint or self.movers.mean() > _RUGGED)
        if is_rugged or len(self._earlier) != self._earlier.maxlen:
            self.movers[:] = True
        else:
            self.movers |= unsettled(start, self._earlier)
        self._earlier.append(start.scores)
        has_leapt = start.total - best.total > _SETTLING_GAIN * self.gains(start).sum()
        return _SHORT_ROUND if has_leapt and not is_rugged else size

    def _repaired(self, best: Solution) -> Solution:
        """With the sets that were cached since, and some blocks solved exactly."""
        self._monitor.tick("solving blocks")
        sets, best = self.cache.sets, self.solution(best.order)
        firm, to_beat = without_chance_edges(sets, best), best.scores + self.problem.score.tolerance
        blocks = draw_blocks(firm.parents, self._random, _MIN_BLOCKS + sets.n // _VARIABLES_A_BLOCK)
        return reduce(splice, solve_blocks(sets, firm, blocks, to_beat), best)

    def _advance(self, chains: list[Chain], pieces: Sequence[Patches]) -> None:
        """Have each chain do one piece of its plan.

        Random numbers are drawn here and not in the threads, so threads change no answer.
        """
        shapes = [(*x.temperatures.shape, x.members.shape[1], 2) for x in pieces]
        uniforms = [self._random.random(shape) for shape in shapes]
        n_moves = sum(each.size for each in uniforms) // 2
        run = anneal_patches.for_steps(n_moves * _STEPS_A_MOVE)

        def advance(number: int) -> None:
            scratch = new_scratch(self.problem.n)
            run(*self._index, chains[number], scratch, pieces[number], uniforms[number])

        for_each(advance, range(len(chains)), n_moves * _SECONDS_A_MOVE, self.problem.threads)

    def _typical_gain(self, best: Solution) -> float:
        """The mean of `gains` over the variables that have parents, in nats."""
        gains = self.gains(best) / self.scale
        return max(float(gains.sum()) / max(int(np.count_nonzero(gains)), 1), 1e-3)


class UntilIdle(Schedule):
    """The usual schedule for cached moves: on until many rounds in a row gain next to nothing."""

    sums_gains = True

    def __init__(
        self, moves: CachedMoves, effort: float, size: RoundSize = USUAL_ROUND, min_rounds: int = 0
    ) -> None:
        super().__init__(size, min_rounds)
        self._moves, self._effort, self.max_rounds = moves, effort, effort * _MAX_ROUNDS

    def slight_gain(self, best: Solution) -> float:
        return _SLIGHT_GAIN * int(self._moves.gains(best).sum())

    def evidence(self, best: Solution) -> float:
        """Chains that come back to the best graph are more evidence that nothing is left.

        Among many variables no chain comes back everywhere, but it says as much to gain nowhere.
        """
        if self._moves.problem.n >= _WIDE and not self._moves.gain(best):
            return _WIDE_EVIDENCE
        return 1 + self._moves.share_returned(best)

    def patience(self, best: Solution) -> float:
        n = self._moves.problem.n
        return self._effort * min(max(_IDLE_VARIABLES / n, _MIN_PATIENCE), _MAX_PATIENCE)


def anneal_sets(problem: Problem, monitor: Monitor, sets: FamilyScores, effort: float = 1.0) -> Dag:
    """Choose among fixed sets. With no counting to pay for, it anneals longer."""
    moves = CachedMoves(problem, monitor, FamilyCache(problem, sets))
    size = USUAL_ROUND._replace(n_sweeps=3 * USUAL_ROUND.n_sweeps)
    start = moves.solution(problem.feasible_order(sets))
    return anneal(moves, UntilIdle(moves, 2 * effort, size, min_rounds=4), start, monitor).dag


def _is_tangled(best: Solution) -> bool:
    """Whether the graph is so small and dense that no patch can move apart from the rest.

    Cooling the whole order more slowly then does better than mending.
    """
    sizes = set_sizes(best.parents)
    return len(sizes) <= _MAX_TANGLED and float(sizes.mean()) > _TANGLED_PARENTS


class _Planner:
    """Draws each chain's plan for one round: equally many pieces of work, to be done in turn."""

    def __init__(
        self,
        parents: Positions,
        movers: Flags,
        typical_gain: float,
        n_sweeps: int,
        random: np.random.Generator,
    ) -> None:
        """`parents` is the best graph so far, and `typical_gain` is in nats."""
        self._parents, self._typical_gain = parents, typical_gain
        self._movers = np.flatnonzero(movers).astype(np.int32)
        self._n, self._n_sweeps, self._random = len(self._movers), n_sweeps, random
        self._n_pieces = min(self._n * n_sweeps // _MOVES_A_PIECE + 1, n_sweeps)

    def roaming(self, n_chains: int) -> list[list[Patches]]:
        """A plan for each chain: one cooling of all the movers, cut into pieces by sweeps."""
        everything = self._movers[None]
        plans = []
        for schedule in self._schedules(n_chains, self._n_sweeps, _HOTTEST):
            pieces = np.array_split(schedule, self._n_pieces)
            plans.append([Patches(everything, piece[None].copy(), math.inf) for piece in pieces])
        return plans

    def mending(self) -> list[Patches]:
        """A plan for one chain: a cooling of each patch, cut into pieces by patches."""
        n_patches = math.ceil(self._n / (_PATCH_SIZE * _PATCH_SWEEPS))
        members = draw_patches(self._parents, self._movers, n_patches, _PATCH_SIZE, self._random)
        schedules = self._schedules(n_patches, int(self._n_sweeps * _PATCH_SWEEPS), _HOTTEST_PATCH)
        pieces = np.array_split(np.arange(n_patches), self._n_pieces)
        return [Patches(members[piece], schedules[piece], _NO_LOSS) for piece in pieces]

    def _schedules(self, count: int, n_sweeps: int, hottest: float) -> Floats:
        """[schedule, sweep]: temperatures in nats, which fall geometrically along each schedule.

        The best starting temperature is unknown. So the range up to `hottest` is cut into `count`
        bands on a log scale, and each schedule starts at a random point in its own band.
        """
        heats = (np.arange(count)[::-1] + self._random.random(count)) / count
        starts = self._typical_gain * _COLDEST * (hottest / _COLDEST) ** heats
        temperatures = starts[:, None] * np.geomspace(1, 1 / _COOLING, n_sweeps)
        temperatures[:, -_N_GREEDY_SWEEPS:] = temperatures[:, -1:] * _GREEDY_COOLING
        return np.asarray(temperatures)


def draw_patches(
    parents: Positions, movers: Positions, n_patches: int, size: int, random: np.random.Generator
) -> Positions:
    """[patch, member]: a random mover, and those nearest to it in the graph of `parents`."""
    neighbours = neighbours_in(parents, random)
    # The movers' components may hold too few variables to fill a patch.
    others = np.setdiff1d(np.arange(len(parents)), movers)
    centres = cycle([*random.permutation(movers).tolist(), *others.tolist()])
    patches = [_nearest(neighbours, centres, size) for _ in range(n_patches)]
    return np.array(patches, dtype=np.int32).reshape(-1, size)


def _nearest(
    neighbours: Callable[[int], list[int]], centres: Iterator[int], size: int
) -> list[int]:
    """Breadth first from the next centre, and from further ones if its component is too small."""
    patch: list[int] = []
    n_expanded = 0
    while len(patch) < size:
        if n_expanded == len(patch):
            reached = [next(centres)]
        else:
            reached = neighbours(patch[n_expanded])[:size]
            n_expanded += 1
        patch += [x for x in reached if x not in patch]
    return patch[:size]
