"""Chains on the same lists. Each has random numbers of its own, so threads change nothing."""

from collections.abc import Iterator

import numpy as np

from gpubn._arrays import Floats, Positions
from gpubn._families import Dag, padded
from gpubn._threads import for_each
from gpubn.search._method import Problem
from gpubn.search._posterior.lists import Lists
from gpubn.search._posterior.move import (
    Moves,
    advance,
    n_uniforms,
    new_scratch,
    weights_of,
)

N_CHAINS = 8
# The sizes of the blocks, in turn.
_SIZES = (6, 6, 6, 6, 6, 6, 6, 1)
# A block's neighbours are drawn from a table with so many places for each variable. One of them is
# for any variable at all.
_N_PLACES = 64
# The clock and Ctrl-C are heard between pieces of about so many seconds.
_SECONDS_A_PIECE = 0.025
# On one core: a move, and what each set or variable that it visits adds to that.
_SECONDS_A_MOVE, _SECONDS_A_SET = 3e-6, 4e-9
_STEPS_A_MOVE = 2000


class Chains:
    def __init__(self, problem: Problem, lists: Lists, starts: list[Dag]) -> None:
        """There is a chain for each of `starts`, whose families must be listed."""
        self._problem, self._lists = problem, lists
        self._random, *self._randoms = problem.random().spawn(len(starts) + 1)
        # [chain, variable]: the row of the lists that holds its parents.
        self.rows = np.array([lists.rows_of(problem.score.variables, padded(x)) for x in starts])
        n = problem.n
        # How often a block grows from each variable.
        self.focus: Floats = np.full(n, 1 / n)
        self._neighbours: Positions = np.zeros((n, _N_PLACES), dtype=np.int32)
        # What the moves so far should have taken on one core. No clock is read.
        self.seconds, self.seconds_a_move = 0.0, _SECONDS_A_MOVE

    def relate(self, children: Positions, parents: Positions, shares: Floats) -> None:
        """From now on, build blocks along these arcs, which have these shares of the draws."""
        n, ends = self._problem.n, np.append(children, parents)
        order = np.argsort(ends, kind="stable")
        # The root gives rare edges their turn, since those are where the doubt is.
        affinities = np.sqrt(np.tile(shares, 2)[order])
        totals = np.bincount(ends[order], affinities, n)
        spots = (np.arange(_N_PLACES) + self._random.random((n, 1))) / (_N_PLACES - 1)
        along = (np.cumsum(totals) - totals)[:, None] + spots * totals[:, None]
        others = np.append(np.append(parents, children)[order], 0)
        self._neighbours = others[np.searchsorted(np.cumsum(affinities), along, "right")].astype(
            np.int32
        )
        is_free = (spots >= 1) | (totals == 0)[:, None]
        self._neighbours[is_free] = self._random.integers(n, size=np.count_nonzero(is_free))

    def run(
        self, n_draws: int, step: int, coldness: float = 1.0, which: slice = slice(None)
    ) -> Iterator[Positions]:
        """Take a draw after every `step` moves. Yields [chain, draw, variable] in pieces."""
        weights, n = weights_of(self._lists.sets, coldness), self._problem.n
        chains, randoms = self.rows[which], self._randoms[which]
        scratches = [new_scratch(weights) for _ in chains]
        n_scanned = np.zeros(len(chains), dtype=np.int64)

        def advance_one(number: int) -> None:
            moves = self._moves(randoms[number], len(draws[number]) * step)
            chain, scratch = chains[number], scratches[number]
            n_scanned[number] = run(weights, chain, moves, scratch, draws[number])

        while n_draws:
            n_now = min(int(_SECONDS_A_PIECE / (self.seconds_a_move * step)) + 1, n_draws)
            draws = np.empty((len(chains), n_now, n), dtype=np.int32)
            n_moves = len(chains) * n_now * step
            run = advance.for_steps(n_moves * _STEPS_A_MOVE)
            seconds = n_moves * self.seconds_a_move
            for_each(advance_one, range(len(chains)), seconds, self._problem.threads)
            self.seconds_a_move = _SECONDS_A_MOVE + _SECONDS_A_SET * int(n_scanned.sum()) / n_moves
            self.seconds += n_moves * self.seconds_a_move
            n_draws -= n_now
            yield draws

    def _moves(self, random: np.random.Generator, n_moves: int) -> Moves:
        n = self._problem.n
        sizes = np.minimum(random.choice(_SIZES, n_moves), n)
        firsts = random.choice(n, n_moves, p=self.focus)
        # Only a move of one variable reaches its rarest sets, so those go to all alike.
        firsts[sizes == 1] = random.integers(n, size=np.count_nonzero(sizes == 1))
        uniforms = random.random((n_moves, n_uniforms(max(_SIZES))))
        return Moves(firsts, sizes, self._neighbours, uniforms)
