"""Sampling until the chains agree. No clock decides anything here: only the seed does.

The chains run in ever longer rounds. Between rounds the lists grow, and the moves are turned to the
variables whose arcs are least certain. Within a round nothing adapts.
"""

import math
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Positions
from gpubn._draws import Draws
from gpubn._errors import GpubnError
from gpubn._family_scores import FamilyScores
from gpubn._memory import require_memory
from gpubn._names import joined
from gpubn._notes import Level, Note
from gpubn.search._method import Outcome, Problem
from gpubn.search._monitor import Monitor
from gpubn.search._posterior.agreement import Agreement
from gpubn.search._posterior.chains import Chains
from gpubn.search._posterior.estimate import USUAL_PRECISION, Estimate, Goal
from gpubn.search._posterior.exact import MAX_VARIABLES, are_eligible
from gpubn.search._posterior.growth import Shortfall, grow
from gpubn.search._posterior.lists import Lists
from gpubn.search._posterior.saturation import saturated
from gpubn.search._posterior.warm_up import N_CHAINS, anneal_scouts, first_chains, first_draws

# The first round has so many moves a variable. A later one adds between these shares of the draws.
_FIRST_MOVES, _LEAST_MORE, _MOST_MORE = 10, 0.25, 1.0
# The oldest draws are dropped, in this proportion to the new ones.
_FORGOTTEN = 0.1
# This share of the blocks goes to all variables alike.
_UNFOCUSED = 0.25
# While its moves have taken no more than so many seconds, it aims at this share of the precision.
# A table that is small enough to be summed gets longer, since it stands in for an exact answer.
_CHEAP, _CHEAP_IF_SMALL, _FINER = 0.5, 3.0, 0.5
# It gives up after so many seconds of moves on one core, and so many more for each variable.
_BUDGET, _BUDGET_A_VARIABLE = 15.0, 0.1
# From this share of the budget on, it also gives up if it would need so many times the budget.
_FAIR_TRY, _HOPELESS = 0.2, 3.0
# As multiples of the precision: the probability of the newest sets at which the earlier draws are
# dropped, and that of the sets still unlisted at which the lists count as too short.
_MOVED, _UNLISTED = 1.0, 8.0
# Chains with errors of so many times the precision may be in different modes.
_APART = 2.0
_PAIRS_IN_NOTE = 5
# The progress bar's characters, and the warm-up's share of them.
_BAR, _WARMING_SHARE = 20, 0.3


def require_draws(n: int, goal: Goal) -> None:
    """The draws, the first lists and the arcs, before anything is scored."""
    require_memory(
        n * (32.0 * goal.n_draws + 40_000 + 64 * n),
        f"The posterior of {n:,} columns",
        "Use fewer columns, or a larger number for precision=.",
    )


class _Kept(NamedTuple):
    sets: FamilyScores
    # Pieces of [chain, draw, variable].
    pieces: list[Positions]


class Sampler:
    """Whenever it is stopped, `estimate` gives what it has."""

    def __init__(self, problem: Problem, monitor: Monitor, goal: Goal) -> None:
        self._problem, self._monitor, self._goal = problem, monitor, goal
        self._precision, self._most_draws = goal.own_precision, 2 * goal.n_draws
        self._lists = Lists(problem, goal.effort)
        self._budget = goal.effort * (_BUDGET + _BUDGET_A_VARIABLE * problem.n) / goal.n_runs
        self._budget *= max(USUAL_PRECISION / goal.precision, 1) ** 2
        self._cheap = _CHEAP_IF_SMALL if problem.n <= MAX_VARIABLES else _CHEAP
        self._cheap *= min(USUAL_PRECISION / self._precision, 1) ** 2
        # Of the last growth: which sets it added, and what it left undone.
        self._is_new, self._shortfall = np.zeros(0, np.bool_), Shortfall(np.zeros(0), np.zeros(0))
        self._kept: _Kept | None = None
        # The variables whose lists are still too short, or None before any round has told.
        self._unlisted: list[int] | None = None
        self._saturated: list[int] = []

    def run(self, start: Outcome) -> None:
        draws = self._sample(self._warmed_up(start))
        shares = self._lists.shares(draws)
        used = self._lists.sets.families.only(shares > 0)
        if not (is_eligible := are_eligible(self._problem, used)).all():
            name = self._problem.rules.index.names[used.children[~is_eligible][0]]
            raise GpubnError(
                f"No set of parents with a finite score was found for {name!r}. Require fewer "
                "edges, or rule out fewer families."
            )
        # The graph of the commonest sets, whose shares are the best known.
        graphs = draws[:, -1]
        typical = graphs[np.log(shares[graphs]).sum(axis=1).argmax()]
        self._saturated = saturated(self._problem, self._lists.sets, shares, typical)

    def _sample(self, chains: Chains) -> Positions:
        n, precision = self._problem.n, self._precision
        draws = np.zeros((N_CHAINS, 0, n), dtype=np.int32)
        n_more, step, done, slowness = _FIRST_MOVES * n // 3 + 1, 3, 0.0, np.zeros(n)
        while True:
            # Every other draw goes once there are too many.
            while N_CHAINS * (draws.shape[1] + n_more) > self._most_draws:
                draws, n_more, step = draws[:, ::2], -(-n_more // 2), 2 * step
            newest = self._round(chains, draws, n_more, step, done)
            has_moved = self._have_lists_mattered(newest)
            n_dropped = draws.shape[1] if has_moved else int(_FORGOTTEN * n_more)
            draws = np.concatenate([draws[:, n_dropped:], newest], axis=1)
            self._kept = _Kept(self._lists.sets, [draws])

            agreement = Agreement.of(self._lists.sets, draws)
            # How many times longer the chains must be, for their errors and for enough draws.
            need = (agreement.largest_error / precision) ** 2
            need = max(need, self._most_draws / (4 * N_CHAINS * draws.shape[1]))
            is_worth_more = (
                agreement.largest_error > _FINER * precision and chains.seconds < self._cheap
            )
            if need <= 1 and self._has_converged(agreement) and not is_worth_more:
                return draws
            needed = need * draws.shape[1] * step * N_CHAINS * chains.seconds_a_move
            is_hopeless = needed > _HOPELESS * self._budget
            if chains.seconds > self._budget * (_FAIR_TRY if is_hopeless else 1):
                return draws

            # An arc's variance falls with the moves that its variables get.
            variances = Agreement.of(self._lists.sets, newest).variances(n)
            slowness = slowness / 2 + variances * chains.focus * n_more * step + 1e-12
            chains.focus = _UNFOCUSED / n + (1 - _UNFOCUSED) * slowness / slowness.sum()
            if agreement.largest_error > _APART * precision:
                chains.add_jumps(modes := chains.modes(), modes)
            draws = self._grown(chains, draws)
            done = max(done, min(1 / max(need, 1), 0.95))
            if has_moved:
                n_more += n_more // 2
            else:
                n_more = math.ceil(draws.shape[1] * np.clip(need - 1, _LEAST_MORE, _MOST_MORE))

    def estimate(self) -> Estimate | None:
        """None if there is no draw yet."""
        if self._kept is None:
            return None
        sets, rows = self._kept.sets, np.concatenate(self._kept.pieces, axis=1)
        draws = Draws.among(sets.parents, rows.reshape(-1, sets.n))
        if len(rows) == 1:
            return Estimate(draws, converged=False, standard_error=math.nan)
        agreement = Agreement.of(sets, rows)
        arcs, converged = agreement.worse_than(self._precision), self._has_converged(agreement)
        pairs = zip(
            agreement.parents[arcs].tolist(), agreement.children[arcs].tolist(), strict=True
        )
        notes = () if converged else (self._doubt(agreement),)
        return Estimate(draws, converged, agreement.largest_error, unsettled=(*pairs,), notes=notes)

    def _warmed_up(self, start: Outcome) -> Chains:
        self._monitor.tick("scoring parent sets")
        chains = first_chains(self._problem, self._monitor, self._lists, start, self._goal)
        self._tick(0.0)
        draws = first_draws(chains, self._problem.n)
        # A time limit that falls in the annealing finds these draws.
        self._kept = _Kept(self._lists.sets, [draws])
        self._grown(chains, draws)
        for done in anneal_scouts(self._problem, self._lists, chains, self._goal):
            self._tick(_WARMING_SHARE * done)
        self._grown(chains, chains.rows)
        return chains

    def _grown(self, chains: Chains, draws: Positions) -> Positions:
        """Adapt the lists and the moves to these draws, and give them their new rows."""
        lists, old = self._lists, self._lists.sets
        self._shortfall = grow(lists, lists.shares(draws), self._precision)
        self._is_new = np.ones(len(lists.sets.scores), dtype=np.bool_)
        self._is_new[lists.cache.rows_of(old.children, old.parents)] = False
        return chains.follow(old, draws)

    def _have_lists_mattered(self, newest: Positions) -> bool:
        """Whether the last growth moved the posterior. It also notes whose lists are too short."""
        sets, (waiting, refused) = self._lists.sets, self._shortfall
        moved = np.bincount(sets.children, self._lists.shares(newest) * self._is_new, sets.n)
        has_moved = moved > _MOVED * self._precision
        is_short = moved * waiting + refused > _UNLISTED * self._goal.precision
        self._unlisted = np.flatnonzero(has_moved | is_short).tolist()
        return bool(has_moved.any())

    def _round(
        self, chains: Chains, earlier: Positions, n_draws: int, step: int, done: float
    ) -> Positions:
        pieces = [earlier]
        for piece in chains.run(n_draws, step):
            pieces = [*pieces, piece]
            self._kept = _Kept(self._lists.sets, pieces)
            self._tick(_WARMING_SHARE + (1 - _WARMING_SHARE) * done)
        self._monitor.count_iterations()
        return np.concatenate(pieces[1:], axis=1)

    def _tick(self, done: float) -> None:
        done = (self._goal.run + done) / self._goal.n_runs
        self._monitor.tick(f"sampling [{'#' * round(done * _BAR):<{_BAR}}] {done:.0%}")

    def _has_converged(self, agreement: Agreement) -> bool:
        is_precise = agreement.largest_error <= self._precision
        return (
            is_precise and agreement.scores_agree and self._unlisted == [] and not self._saturated
        )

    def _doubt(self, agreement: Agreement) -> Note:
        names, arcs = self._problem.rules.index.names, agreement.worse_than(self._precision)
        advice = "Tiers, a limit on the parents or more effort may settle that."
        columns = [names[x] for x in dict.fromkeys(self._saturated or self._unlisted or ())]
        if self._saturated:
            text = (
                f"this score favours very large sets of parents for {joined(columns)}, "
                "and those are left out"
            )
            advice = "Limit the parents, or choose a score that charges for edges."
        elif len(arcs):
            parents, children = agreement.parents[arcs], agreement.children[arcs]
            shown = [
                f"{names[x]} → {names[y]} ({shares.min():.2f} to {shares.max():.2f})"
                for x, y, shares in zip(parents, children, agreement.by_chain.T[arcs], strict=True)
            ]
            if len(shown) > _PAIRS_IN_NOTE + 1:
                shown[_PAIRS_IN_NOTE:] = [f"{len(shown) - _PAIRS_IN_NOTE:,} more pairs"]
            text = f"the chains disagree on {joined(shown)}"
            columns = [names[x] for x in np.union1d(parents, children)]
        elif columns:
            text = f"not all the likely sets of parents were listed for {joined(columns)}"
        else:
            text = "the chains have not settled"
        text = f"The posterior has not converged: {text}. {advice}"
        return Note(text, "not_converged", Level.DOUBT, columns)
