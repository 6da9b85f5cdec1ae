"""The annealing loop. In each round some chains leave the best order, cool, and are spliced in.

Every annealing search is this loop with two parts plugged in. The `Moves` say how a chain gets from
one order to another. The `Schedule` says how large each round is, which families to score between
rounds, and when to give up. No clock decides anything here: only the seed does.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from gpubn.search._anneal.splice import Solution, splice
from gpubn.search._monitor import Monitor


class RoundSize(NamedTuple):
    # A sweep moves each variable once.
    n_sweeps: int
    n_chains: int


class Moves(Protocol):
    # A solution scores `total / scale + offset` nats, and a difference up to `slack` is rounding.
    scale: float
    offset: float
    slack: int

    def anneal(self, best: Solution, size: RoundSize) -> Iterator[Sequence[Solution]]:
        """Run one round's chains from `best`, and yield where they end.

        It may also yield where they stand on the way, so that a time limit finds a better graph.
        """


class Schedule:
    """As it stands, it asks for `min_rounds` rounds of one size."""

    max_rounds = math.inf
    # Whether gains that are each too slight to prolong the search may add up to one that does.
    sums_gains = False

    def __init__(self, size: RoundSize, min_rounds: int = 0) -> None:
        self.size, self.min_rounds = size, min_rounds

    def before_round(self, number: int, best: Solution) -> RoundSize:
        """Prepare the round, whose number counts from 1, and say how large it is."""
        return self.size

    def after_round(self, number: int, best: Solution) -> None:
        """Act on what the round found."""

    def slight_gain(self, best: Solution) -> float:
        """A round that gains no more than this, on the scale of the moves, is idle."""
        return 0

    def evidence(self, best: Solution) -> float:
        """How many idle rounds the last one counts as, if it was idle."""
        return 1

    def patience(self, best: Solution) -> float:
        """So many idle rounds in a row end the search."""
        return 0


def anneal(moves: Moves, schedule: Schedule, best: Solution, monitor: Monitor) -> Solution:
    """Improve on `best`, and offer each better graph to `monitor`."""
    _offer(moves, best, monitor)
    number, idle, to_beat = 0, 0.0, best.total
    while number < schedule.min_rounds or (
        number < schedule.max_rounds and idle < schedule.patience(best)
    ):
        number += 1
        for ends in moves.anneal(best, schedule.before_round(number, best)):
            for end in ends:
                best = splice(best, end, moves.slack)
            _offer(moves, best, monitor)
        monitor.count_iterations()
        schedule.after_round(number, best)
        has_gained = best.total - to_beat > schedule.slight_gain(best)
        idle = 0 if has_gained else idle + schedule.evidence(best)
        if has_gained or not schedule.sums_gains:
            to_beat = best.total
    return best


def _offer(moves: Moves, best: Solution, monitor: Monitor) -> None:
    nats = best.total / moves.scale + moves.offset
    if nats > monitor.best_score + moves.slack / moves.scale:
        monitor.offer(best.dag, nats)
