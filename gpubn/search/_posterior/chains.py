"""Chains on the same lists. Each has random numbers of its own, so threads change nothing."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from gpubn._arrays import Floats, Positions
from gpubn._families import Dag, padded
from gpubn._family_scores import FamilyScores
from gpubn._jit import kernel
from gpubn._threads import for_each
from gpubn.search._method import Problem
from gpubn.search._posterior.agreement import Arcs
from gpubn.search._posterior.block import Blocks, Scratch, n_uniforms, new_scratch, redraw
from gpubn.search._posterior.lists import Lists
from gpubn.search._posterior.state import State, link_all, new_state
from gpubn.search._posterior.swaps import Swaps, jumps_between, swaps_of, try_swap, turns_of
from gpubn.search._posterior.weights import Weights, weights_of

# A move is a block of each of these sizes in turn, and so many tries of a swap.
_SIZES, _N_SWAPS = (6, 6, 1), 12
# A block's neighbours are drawn from a table with so many places for each variable. One of them is
# for any variable at all.
_N_PLACES = 64
# A chain's mode is where it ends after a move for each variable at each of these coldnesses.
_QUENCHING = (2.0, 8.0)
# The clock and Ctrl-C are heard between pieces of about so many seconds.
_SECONDS_A_PIECE = 0.025
# On one core: a move, and what each step of its scans adds to that.
_SECONDS_A_MOVE, _SECONDS_A_STEP = 3e-6, 1e-9
_PLAIN_STEPS_A_MOVE = 2000


class Chains:
    def __init__(self, problem: Problem, lists: Lists, starts: list[Dag]) -> None:
        """There is a chain for each of `starts`, whose families must be listed."""
        self._n, self._threads, self._lists = problem.n, problem.threads, lists
        self._random, *self._randoms = problem.random().spawn(len(starts) + 1)
        # [chain, variable]: the row of the lists that holds its parents.
        self.rows = np.array(
            [lists.cache.rows_of(problem.score.variables, padded(x)) for x in starts]
        )
        # How often a block grows from each variable. A change takes a `follow`.
        self.focus: Floats = np.full(self._n, 1 / self._n)
        # What the moves so far should have taken on one core. No clock is read.
        self.seconds, self.seconds_a_move = 0.0, _SECONDS_A_MOVE
        self._jumps: dict[bytes, Positions] = {}
        self._n_made = 0
        self.follow(lists.sets, self.rows)

    def follow(self, old: FamilyScores, draws: Positions) -> Positions:
        """Move on from the `old` lists to the present ones, and fit the moves to these draws.

        Returns the draws with their new rows.
        """
        lists, focus = self._lists, self.focus
        new_rows = lists.cache.rows_of(old.children, old.parents)
        self.rows, draws = new_rows[self.rows], new_rows[draws]
        jumps = [new_rows[x] for x in self._jumps.values()]
        self._jumps = {np.sort(x).tobytes(): x for x in jumps}
        sets, shares = lists.sets, lists.shares(draws)
        self._neighbours = self._related(shares)

        turns, rates = turns_of(lists, shares)
        rates = np.sqrt(rates * focus[sets.children[turns[:, :, 0]]].max(axis=1))
        needs = np.array([focus[sets.children[x[:, 0]]].mean() for x in jumps])
        if len(turns) and jumps:
            # No jump is tried more than the likeliest turn, nor all jumps more than all turns.
            needs *= min(rates.max() / needs.max(), rates.sum() / needs.sum())
        self._swaps = swaps_of(sets, [*turns, *jumps], np.append(rates, needs), self._random)
        return draws

    def modes(self) -> Positions:
        """[chain, variable]: where each chain would freeze. The chains stay as they are."""
        before = self.rows.copy()
        for coldness in _QUENCHING:
            list(self.run(1, self._n, coldness))
        modes, self.rows = self.rows, before
        return modes

    def add_jumps(self, sources: Positions, targets: Positions) -> None:
        """Between each source and each target. They are tried from the next `follow` on."""
        for one, other in product(np.unique(sources, axis=0), np.unique(targets, axis=0)):
            found = jumps_between(self._lists.sets, one, other)
            self._jumps |= {np.sort(jump).tobytes(): jump for jump in found}

    def run(
        self, n_draws: int, step: int, coldness: float = 1.0, which: slice = slice(None)
    ) -> Iterator[Positions]:
        """Take a draw after every `step` moves. Yields [chain, draw, variable] in pieces."""
        weights = weights_of(self._lists.sets, coldness)
        swaps = self._swaps._replace(chances=self._swaps.chances**coldness)
        states, randoms = [new_state(weights, x) for x in self.rows[which]], self._randoms[which]
        scratches = [new_scratch(weights) for _ in states]
        n_steps = np.zeros(len(states), dtype=np.int64)

        def advance(chain: int) -> None:
            blocks = self._blocks(randoms[chain], len(draws[chain]) * step)
            arguments = weights, states[chain], blocks, swaps, scratches[chain], draws[chain]
            n_steps[chain] = compiled(*arguments)

        while n_draws:
            n_now = min(int(_SECONDS_A_PIECE / (self.seconds_a_move * step)) + 1, n_draws)
            draws = np.empty((len(states), n_now, self._n), dtype=np.int32)
            n_moves = len(states) * n_now * step
            compiled = _advance.for_steps(n_moves * _PLAIN_STEPS_A_MOVE)
            for_each(advance, range(len(states)), n_moves * self.seconds_a_move, self._threads)
            self.seconds_a_move = _SECONDS_A_MOVE + _SECONDS_A_STEP * n_steps.sum() / n_moves
            self.seconds += n_moves * self.seconds_a_move
            n_draws, self._n_made = n_draws - n_now, self._n_made + n_now * step
            yield draws

    def _blocks(self, random: np.random.Generator, n_moves: int) -> Blocks:
        turns, places = np.divmod(self._n_made + np.arange(n_moves), len(_SIZES))
        sizes = np.take(_SIZES, places)
        # A variable with one of its rarest sets keeps that until it is moved alone. If some had to
        # wait long for that, such a set would now and then fill a long stretch of the draws.
        firsts = np.where(
            sizes == 1, turns % self._n, random.choice(self._n, n_moves, p=self.focus)
        )
        uniforms = random.random((n_moves, n_uniforms(max(_SIZES)) + _N_SWAPS))
        return Blocks(firsts, np.minimum(sizes, self._n), self._neighbours, uniforms)

    def _related(self, shares: Floats) -> Positions:
        """[variable, place]: its neighbours in the draws, the likelier ones in more places."""
        n, arcs = self._n, Arcs.among(self._lists.sets, np.flatnonzero(shares))
        ends, others = (
            np.append(arcs.children, arcs.parents),
            np.append(arcs.parents, arcs.children),
        )
        order = np.argsort(ends, kind="stable")
        # The root gives rare edges their turn, since those are where the doubt is.
        affinities = np.sqrt(np.tile(arcs.summed(shares), 2) * self.focus[others])[order]
        totals = np.bincount(ends[order], affinities, n)
        spots = (np.arange(_N_PLACES) + self._random.random((n, 1))) / (_N_PLACES - 1)
        along = (np.cumsum(totals) - totals)[:, None] + spots * totals[:, None]
        related = np.append(others[order], 0)[
            np.searchsorted(np.cumsum(affinities), along, "right")
        ]
        is_free = (spots >= 1) | (totals == 0)[:, None]
        return np.where(is_free, self._random.integers(n, size=spots.shape), related).astype(
            np.int32
        )


@kernel
def _advance(
    weights: Weights, state: State, blocks: Blocks, swaps: Swaps, work: Scratch, draws: Positions
) -> int:
    """Copies the graph into `draws` at even steps, and returns the steps of its scans."""
    n_steps, step = 0, len(blocks.firsts) // len(draws)
    link_all(weights, state)
    for move in range(len(blocks.firsts)):
        n_steps += redraw(weights, state, blocks, move, work)
        for attempt in range(_N_SWAPS * (len(swaps.table) > 0)):
            try_swap(weights, state, swaps, blocks.uniforms[move, -1 - attempt])
        if (move + 1) % step == 0:
            for x in range(len(state.rows)):
                draws[move // step, x] = state.rows[x]
    return n_steps
