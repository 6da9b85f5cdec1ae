"""The best addition, deletion or reversal of an edge, kept up to date as moves are applied."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Integers
from gpubn._scoring.scorer import Dag
from gpubn.search._additions import Family, with_parent, without_parent
from gpubn.search._reach import ReachGraph
from gpubn.search._run import Run

# Two of these still add without overflow.
_NEVER = -(1 << 61)
_MOST_GUESSES = 8


class Move(NamedTuple):
    """Delete parent → child if it is there. If not, add it, in place of child → parent."""

    gain: int
    parent: int
    child: int


class Moves:
    def __init__(self, run: Run, dag: Dag) -> None:
        self._run, self._rules = run, run.rules
        self.graph = ReachGraph(dag)
        self.scores = [0] * run.n
        # [child, parent]: what the child's score gains if that parent joins or leaves.
        self._toggles = np.empty((run.n, run.n), dtype=np.int64)
        # No move of a child gains more. Cycles are checked only for the child that leads.
        self._bounds = np.full(run.n, _NEVER)
        self._favourites = [0] * run.n
        # For each child, the parents that it may not gain or lose for now.
        self._frozen: list[list[int]] = [[] for _ in dag]
        self._guessed: list[Family] = []
        self._rescore(range(run.n))

    def best(self) -> Move | None:
        """Ties go to the lowest child, then the lowest parent."""
        while True:
            child = int(self._bounds.argmax())
            gain, parent = int(self._bounds[child]), self._favourites[child]
            if gain < _NEVER // 2:
                return None
            if not self.graph.blocks(parent, child):
                return Move(gain, parent, child)
            gains = self._gains(child)
            gains[self.graph.blocked(child)] = _NEVER
            self._lead_with(child, gains)

    def apply(self, move: Move) -> None:
        _, parent, child = move
        changed, freed = [child], []
        if parent in self.graph.parents[child]:
            freed = self.graph.remove(parent, child)
        else:
            if child in self.graph.parents[parent]:
                changed, freed = [child, parent], self.graph.remove(child, parent)
            self.graph.add(parent, child)
        self._bounds[[parent, child]] = _NEVER
        self._rescore(changed, [parent, *freed])

    def freeze(self, x: int, y: int) -> None:
        """Bar every move between x and y, until `thaw`."""
        self._frozen[x].append(y)
        self._frozen[y].append(x)

    def thaw(self, x: int, y: int) -> None:
        self._frozen[x].remove(y)
        self._frozen[y].remove(x)
        for child in (x, y):
            self._lead_with(child, self._gains(child))

    def _rescore(self, children: Iterable[int], affected: Iterable[int] = ()) -> None:
        additions, rules = self._run.additions, self._rules
        families = [(child, self.graph.parents[child]) for child in children]
        growing = [family for family in families if len(family[1]) < rules.most_parents]
        if any(additions.known(family) is None for family in growing):
            growing += self._guesses()
        rows = dict(zip(growing, additions.rows(growing), strict=True))
        self._guessed += growing[len(families) :]
        wanted = families + _smaller(families)
        scores = dict(zip(wanted, additions.scores(wanted, self._smaller_guesses), strict=True))
        stale = set(affected)
        for child, parents in families:
            self.scores[child] = own = scores[child, parents]
            toggles = self._toggles[child]
            if (child, parents) in rows:
                np.subtract(rows[child, parents], own, out=toggles)
                if rules.constrained:
                    toggles[~rules.allowed[child]] = _NEVER
                toggles[child] = _NEVER
            else:
                toggles[:] = _NEVER
            for parent in parents:
                gain = scores[child, without_parent(parents, parent)] - own
                toggles[parent] = _NEVER if parent in rules.required[child] else gain
            # A reversal counts as a move of the old parent.
            stale.update(parents, (child,))
        for child in stale:
            self._lead_with(child, self._gains(child))

    def _guesses(self) -> list[Family]:
        """Families that the next moves will probably make, to fill the batch."""
        guesses, taken = [], set()
        for child in self._leaders():
            parent, parents = self._favourites[child], self.graph.parents[child]
            mirrored = child in taken or (self._favourites[parent] == child and parent in taken)
            taken.add(child)
            fits = parent not in parents and len(parents) + 1 < self._rules.most_parents
            if fits and not mirrored and self._bounds[child] > self._run.tolerance:
                guesses.append((child, with_parent(parents, parent)))
        return guesses[:_MOST_GUESSES]

    def _leaders(self) -> list[int]:
        n_leaders = min(2 * _MOST_GUESSES, self._run.n)
        leaders = np.argpartition(self._bounds, -n_leaders)[-n_leaders:]
        return list(leaders[np.argsort(-self._bounds[leaders])].tolist())

    def _smaller_guesses(self) -> list[Family]:
        guessed, self._guessed = self._guessed, []
        return _smaller(guessed)

    def _gains(self, child: int) -> Integers:
        gains: Integers = self._toggles[child].copy()
        for other in self.graph.children[child]:
            gains[other] += self._toggles[other, child]
        for other in self._frozen[child]:
            gains[other] = _NEVER
        return gains

    def _lead_with(self, child: int, gains: Integers) -> None:
        self._favourites[child] = parent = int(gains.argmax())
        self._bounds[child] = gains[parent]


def _smaller(families: Iterable[Family]) -> list[Family]:
    return [(x, own[:at] + own[at + 1 :]) for x, own in families for at in range(len(own))]
