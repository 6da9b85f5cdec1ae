"""The lists of parent sets among which the chains choose. `growth` says what goes into them."""

import numpy as np

from gpubn._arrays import Flags, Floats, Integers, Positions
from gpubn._draws import Draws
from gpubn._families import set_sizes, unpadded
from gpubn._family_scores import FamilyScores
from gpubn._local_score import Linearisable
from gpubn._memory import require_memory
from gpubn.search._cache import FamilyCache
from gpubn.search._method import Problem

# The seconds of fitting regressions for a table of so many columns and rows, or a smaller one.
_BUDGET, _USUAL_COLUMNS, _USUAL_ROWS = 20.0, 30, 3000
# The most that one batch may take of what is left, and one family.
_A_BATCH, _A_FAMILY = 0.15, 0.02


class Lists:
    def __init__(self, problem: Problem, effort: float) -> None:
        self.rules, self.cache = problem.rules, FamilyCache(problem)
        self._score = problem.score
        width, length = problem.n / _USUAL_COLUMNS, problem.score.n_rows / _USUAL_ROWS
        self._seconds_left = effort * _BUDGET * max(width, 1) * max(length, 1) ** 0.5
        self._extended: set[tuple[int, tuple[int, ...]]] = set()

    @property
    def sets(self) -> FamilyScores:
        """They obey the rules, and the required parents alone are always among them."""
        return self.cache.sets

    def shares(self, draws: Positions) -> Floats:
        """For each listed set, the share of the draws that use it."""
        times = np.bincount(draws.ravel(), minlength=len(self.sets.scores))
        return times.astype(np.float64) * (self.sets.n / draws.size)

    def add(self, children: Positions, parents: Positions, *, is_needed: bool = False) -> Integers:
        """List these families, the first ones first, and return those that there is no time for."""
        rows = self.cache.addable(children, parents)
        is_afforded = np.ones(len(rows), dtype=np.bool_)
        if not is_needed:
            is_afforded = self._afforded(children[rows], parents[rows])
        if len(taken := rows[is_afforded]):
            self.require_room(len(taken), parents.shape[1])
            new = self.cache.scored(children[taken], parents[taken])
            new = new.only((new.scores > self._score.floor) | is_needed)
            self.cache.sets = self.sets.joined(new)
        return np.asarray(rows[~is_afforded])

    def require_room(self, n_more: float, width: int) -> None:
        n_sets, width = len(self.sets.scores) + n_more, max(width, self.sets.parents.shape[1])
        # Sorting, and the chains' own view of the lists, take copies.
        require_memory(
            n_sets * (120.0 + 16 * width),
            f"A list of {n_sets:,.0f} parent sets",
            "Set max_parents, use fewer columns, or choose a score that charges for edges.",
        )

    def are_waiting(self, children: Positions, parents: Positions) -> Flags:
        """Which families may take another parent, and have not had their additions scored."""
        families = zip(children.tolist(), unpadded(parents), strict=True)
        is_new = np.array([family not in self._extended for family in families], dtype=np.bool_)
        return np.asarray(is_new & (set_sizes(parents) < self.rules.parent_limit))

    def extendable(self, children: Positions, parents: Positions) -> Integers:
        """The families that may take another parent, as far as there is time to ask `gains`."""
        is_open = set_sizes(parents) < self.rules.parent_limit
        new = np.flatnonzero(self.are_waiting(children, parents))
        is_open[new] = self._afforded(children[new], parents[new], each=True)
        self._extended.update(
            zip(children[is_open].tolist(), unpadded(parents[is_open]), strict=True)
        )
        return np.flatnonzero(is_open)

    def gains(self, children: Positions, parents: Positions) -> tuple[Integers, Floats]:
        """Each family's score, and [family, y]: about what y adds in nats; −inf if it may not."""
        families = list(zip(children.tolist(), unpadded(parents), strict=True))
        rows = np.array(self.cache.additions(families, estimated=True), dtype=np.int64)
        rows = rows.reshape(len(families), self.rules.n)
        own = rows[np.arange(len(rows)), children]
        is_open = self.rules.allowed[children] & (rows > self._score.floor)
        held, places = np.nonzero(parents >= 0)
        is_open[held, parents[held, places]] = False
        return own, np.where(is_open, (rows - own[:, None]) / self.sets.scale, -np.inf)

    def _afforded(self, children: Positions, parents: Positions, *, each: bool = False) -> Flags:
        """Only regressions are slow enough to need a budget, which this pays from."""
        if not isinstance(self._score, Linearisable) or not len(children):
            return np.ones(len(children), dtype=np.bool_)
        seconds = self._score.seconds(children, parents, each=each)
        is_afforded = seconds <= _A_FAMILY * self._seconds_left
        is_afforded &= np.cumsum(seconds * is_afforded) <= _A_BATCH * self._seconds_left
        self._seconds_left -= float(seconds[is_afforded].sum())
        return np.asarray(is_afforded)


def descendants(sets: FamilyScores, graphs: Positions) -> Floats:
    """[x, y]: the share of the graphs with these rows in which y descends from x."""
    return Draws.among(sets.parents, graphs).ancestors().T
