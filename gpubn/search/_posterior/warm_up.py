"""Finding the modes, before any draw counts.

One chain starts from the best graph that the search found. Many scouts start from the empty graph
and are annealed, so that a mode which the search missed shows itself. A scout's chance of finding
a narrow mode hardly depends on how slowly it cools, so there are many quick ones.
"""

import math
from collections.abc import Iterator

import numpy as np

from gpubn._arrays import Positions
from gpubn._families import padded
from gpubn.search._beam import beam_search
from gpubn.search._enumeration import enumerate_sets
from gpubn.search._method import Outcome, Problem
from gpubn.search._monitor import Monitor
from gpubn.search._posterior.chains import Chains
from gpubn.search._posterior.estimate import SHARE_OF_LIMIT, Goal
from gpubn.search._posterior.exact import seconds_by_size
from gpubn.search._posterior.growth import begin, grow_roughly
from gpubn.search._posterior.lists import Lists, descendants
from gpubn.search._posterior.swaps import spliced

N_CHAINS = 8
# So many chains go on from where one scout ended, and each of the others from the best parts of
# so many. The former keep the chains apart, and the latter make sure of the best modes.
_N_PLAIN, _N_SPLICED, _MAX_SPLICED = 3, 9, 64
# Annealing takes so many temperatures, with a move for each variable at each. The first makes the
# table as telling as so many rows. On the way the lists grow so many times.
_N_TEMPERATURES, _WARMEST_ROWS = 16, 20
_N_GROWTHS = 4
# Scouts may take about so many seconds.
_SCOUTING = 10.0
# One more scout for each spliced chain takes about so long for each pair of variables, as if there
# were at least so many.
_SECONDS_A_PAIR, _NARROW = 3e-6, 200
_FIRST_MOVES = 20
# A variable counts as a descendant if it is one in this share of the modes.
_SURELY = 0.9
# All small sets are scored as far as so many seconds allow, and listed unless a subset beats them
# by so many nats.
_ENUMERATING, _MARGIN, _LARGEST = 0.1, 2.0, 8
# The beam is as wide as so many seconds for each variable allow, and has about so many sizes.
_MAX_BEAM_WIDTH, _BEAM_SECONDS, _BEAM_SIZES = 16, 0.004, 5


def first_chains(
    problem: Problem, monitor: Monitor, lists: Lists, start: Outcome, goal: Goal
) -> Chains:
    lists.add(problem.score.variables, padded(start.dag), is_needed=True)
    begin(lists)
    # Growth adds one parent at a time, and would miss those that help only together.
    seconds = np.cumsum(seconds_by_size(problem, _MARGIN, _LARGEST))
    if (size := int(np.searchsorted(seconds, _ENUMERATING * goal.effort / goal.n_runs))) > 1:
        lists.add(*enumerate_sets(problem, monitor, size, _MARGIN).families[:2])
    if start.visited is not None:
        lists.add(start.visited.children, start.visited.parents)
    seconds_each = _SECONDS_A_PAIR * problem.n * max(problem.n, _NARROW)
    affordable = min(_SCOUTING * goal.effort, SHARE_OF_LIMIT * monitor.time_limit) / seconds_each
    n_spliced = min(_N_SPLICED * goal.effort, affordable, _MAX_SPLICED) / goal.n_runs
    n_spliced = max(math.ceil(n_spliced), 1)
    n_scouts = _N_PLAIN + (N_CHAINS - 1 - _N_PLAIN) * n_spliced
    chains = Chains(problem, lists, [start.dag, *[problem.rules.required] * n_scouts])
    _grow_around(lists, chains, chains.rows[:1])
    return chains


def first_draws(chains: Chains, n: int) -> Positions:
    """From the search's graph alone."""
    return np.concatenate([*chains.run(_FIRST_MOVES * n // 2, 2, which=slice(1))], axis=1)


def anneal_scouts(problem: Problem, lists: Lists, chains: Chains, goal: Goal) -> Iterator[float]:
    """Leaves `N_CHAINS` chains, which can jump to the others' modes. Yields the share done."""
    warmest = min(0.5, _WARMEST_ROWS / max(problem.score.n_rows, 1))
    for number, coldness in enumerate(np.geomspace(warmest, 1, _N_TEMPERATURES), 1):
        list(chains.run(1, problem.n, coldness, slice(1, None)))
        if number % (_N_TEMPERATURES // math.ceil(_N_GROWTHS / goal.n_runs)) == 0:
            _grow_around(lists, chains, chains.rows)
        yield number / _N_TEMPERATURES
    modes, n_kept = chains.modes(), 1 + _N_PLAIN
    groups = np.split(modes[n_kept:], N_CHAINS - n_kept)
    chains.rows = np.array([*modes[:n_kept], *(spliced(lists.sets, group) for group in groups)])
    chains.add_jumps(chains.rows, chains.rows)
    chains.add_jumps(chains.rows[-1:], modes)
    # A variable's descendants would fill its beam.
    is_open = problem.rules.allowed & (descendants(lists.sets, modes) < _SURELY)
    old, width = lists.sets, _beam_width(problem, goal.effort / goal.n_runs)
    lists.add(*beam_search(problem, lists.cache, lists.cache.smallest, is_open, width)[:2])
    chains.follow(old, chains.rows)


def _beam_width(problem: Problem, effort: float) -> int:
    n = problem.n
    seconds = _BEAM_SIZES * n * problem.score.additions_seconds(_BEAM_SIZES)
    affordable = _BEAM_SECONDS * max(n, 25) / max(seconds, 1e-9)
    return int(effort * min(_MAX_BEAM_WIDTH, n // 3 + 1, affordable))


def _grow_around(lists: Lists, chains: Chains, graphs: Positions) -> None:
    old = lists.sets
    grow_roughly(lists, lists.shares(graphs))
    chains.follow(old, graphs)
