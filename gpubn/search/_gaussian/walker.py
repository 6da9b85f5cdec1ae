"""A chain and its store of families. The store is emptied when full, and enlarged if it must be."""

import numpy as np

from gpubn._arrays import Floats, Positions
from gpubn._families import ascending, set_sizes
from gpubn._local_score import Gaussian
from gpubn._memory import require_memory
from gpubn._progress import report_progress
from gpubn.search._gaussian.families import (
    FAMILIES,
    FAMILY,
    MEMBERS,
    NEVER,
    NONE,
    PAUSE_AT,
    WORK,
    Known,
    Objective,
    is_full,
)
from gpubn.search._gaussian.moves import Chain, start, sweep
from gpubn.search._gaussian.regression import empty_regression
from gpubn.search._rules import Rules

# The threshold of an edge that a prior all but demands.
_ALWAYS = 1e6
# A kernel returns after so many multiplications, so that the clock and Ctrl-C are heard.
_WORK_AT_ONCE = 1 << 28
_FAMILIES_A_VARIABLE, _MEMBERS_A_FAMILY, _MAX_FAMILIES = 1024, 32, 1 << 20
# A whole search takes about so many loop steps, times the cube of the number of variables.
_STEPS = 3000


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


class Walker:
    def __init__(self, objective: Objective, order: list[int], required: Positions) -> None:
        self._objective, self._n = objective, (n := len(order))
        self._max_size = min(3 * max(int(objective.max_parents.max()), required.shape[1]) + 2, n)
        self._known = self._new_store(
            min(_FAMILIES_A_VARIABLE << (n - 1).bit_length(), _MAX_FAMILIES)
        )
        order_, places, families, own, passed, marks = np.zeros((6, n), dtype=np.int32)
        matters = np.zeros((n, n), dtype=np.bool_)
        self._chain = Chain(order_, places, families, matters, np.zeros(n), own, passed, marks)
        self._sweep = sweep.for_steps(_STEPS * n**3)
        self._start = start.plain if self._sweep is sweep.plain else start
        self.move_to(order, required)

    @property
    def work(self) -> int:
        """About how many multiplications all the regressions have taken."""
        return int(self._known.used[WORK])

    @property
    def order(self) -> list[int]:
        return list(self._chain.order.tolist())

    @property
    def scores(self) -> Floats:
        """Each variable's, less a constant."""
        return np.asarray(self._known.families["score"][self._chain.families])

    @property
    def parents(self) -> Positions:
        families = self._known.families[self._chain.families]
        places = families["start"][:, None] + np.arange(
            (families["middle"] - families["start"]).max()
        )
        members = self._known.members.take(places, mode="clip")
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
                self._start(self._objective, self._known, chain, parents, sizes, done, regrow),
            )
            # Regrowing is not remembered, so it must have time to finish.
            patience = 2 * patience if done == first else 1
            if done < self._n and is_full(self._known):
                self._empty_store(enlarge=is_emptied)
                done, is_emptied = 0, True

    def sweep(self, random: np.random.Generator, temperature: float, reach: float) -> None:
        """Move each variable once."""
        variables = random.permutation(self._n).astype(np.int32)
        uniforms, done, emptied_at = random.random(self._n), 0, NONE
        while done < self._n:
            self._resume()
            rest = variables[done:], uniforms[done:]
            done += self._sweep(
                self._objective, self._known, self._chain, *rest, temperature, reach
            )
            if done < self._n and is_full(self._known):
                order, parents = self.order, self.parents
                self._empty_store(enlarge=emptied_at == done)
                self.move_to(order, parents)
                emptied_at = done

    def _resume(self, patience: int = 1) -> None:
        report_progress()
        self._known.used[PAUSE_AT] = self.work + patience * _WORK_AT_ONCE

    def _empty_store(self, *, enlarge: bool) -> None:
        if enlarge:
            work, self._known = self.work, self._new_store(2 * len(self._known.families))
            self._known.used[WORK] = work
        self._known.used[[FAMILIES, MEMBERS]], self._known.slots[:] = 0, NONE

    def _new_store(self, n_families: int) -> Known:
        n, n_members = self._n, min(n_families * _MEMBERS_A_FAMILY, (1 << 31) - 1)
        work = f"A search over {n:,} continuous columns"
        require_memory(48.0 * n_families + 8.0 * n_members, work, "Set max_parents.")
        return Known(
            np.zeros(n_families, dtype=FAMILY),
            np.zeros(n_members, dtype=np.int32),
            np.zeros(n_members, dtype=np.float32),
            np.full(2 * n_families, NONE, dtype=np.int32),
            np.random.default_rng(0).integers(1 << 62, size=(2, n)),
            np.zeros(5, dtype=np.int64),
            empty_regression(n, self._max_size),
            empty_regression(n, self._max_size),
            np.zeros(n, dtype=np.bool_),
            np.zeros(n),
        )
