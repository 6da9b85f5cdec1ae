"""PC's first stage: which pairs are adjacent.

If c and f are copies, each separates the other from y, and the textbook PC removes both edges. So a
set may not separate x from y if one of its members was itself separated from y by way of x. That
loses nothing where the rows are faithful to a DAG: the parents of whichever of x and y comes later
still separate them, since a smallest separating set holds only ancestors of its pair.
"""

from collections.abc import Iterable

import numpy as np

from gpubn._arrays import Flags, Floats, Integers
from gpubn._independence import Questions, Tester
from gpubn.search._monitor import Monitor
from gpubn.search._pc.batches import batches
from gpubn.search._rules import Rules


class Skeleton:
    """The pairs that no test has separated so far. Its matrices are symmetric."""

    def __init__(
        self, rules: Rules, tester: Tester, log_alpha: float, *, is_textbook: bool
    ) -> None:
        self._is_textbook = is_textbook
        self.rules, self.tester, self.log_alpha = rules, tester, log_alpha
        self.is_required = rules.is_required | rules.is_required.T
        # [child, parent]: what the rules leave possible.
        self.may_be_parent = rules.allowed & ~rules.is_required.T
        # The adjacent pairs that a test may still remove.
        self.is_open = (rules.allowed | rules.allowed.T) & ~self.is_required
        # The largest log p-value of each pair so far, or −inf before its first test.
        self.doubt: Floats = np.full((rules.n, rules.n), -np.inf)
        # For a < b, a set that separated them, unless that is the empty one.
        self.separators: dict[tuple[int, int], list[int]] = {}
        # The tests of this depth whose p-value is 1, as when the set determines one of the pair.
        self._vacuous: list[tuple[list[int], int, int]] = []
        # Every set that is smaller than this has been tried.
        self.depth, self.is_complete = 0, False

    @property
    def adjacent(self) -> Flags:
        return np.asarray(self.is_open | self.is_required)

    def thin(self, max_depth: int, monitor: Monitor) -> None:
        """Try sets of 0, 1, 2, … neighbours, until no variable has so many."""
        while self.depth <= max_depth:
            # They stay the same throughout a depth, so the order of the tests changes nothing.
            pools = self.pools() if self.depth else [[]] * self.rules.n
            if max(map(len, pools)) < self.depth:
                break
            for questions in batches(pools, self.depth, self.is_open, may_close=True):
                monitor.tick(f"testing edges at depth {self.depth}")
                self._record(questions, self.tester.log_p_values(questions, self.log_alpha))
            # They say least, so they come last. Sorted, they leave the first copy its edges.
            self._separate(sorted(self._vacuous))
            self._vacuous = []
            monitor.count_iterations()
            self.depth += 1
        self.is_complete = True

    def has_separator(self, a: Integers, c: Integers) -> Flags:
        pairs = zip(a.tolist(), c.tolist(), strict=True)
        return np.array([pair in self.separators for pair in pairs], dtype=np.bool_)

    def pools(self) -> list[list[int]]:
        """Each variable's neighbours that may be its parents, the most strongly tied first."""
        pools = []
        for flags, doubts in zip(self.adjacent & self.may_be_parent, self.doubt, strict=True):
            members = np.flatnonzero(flags)
            pools.append(members[np.argsort(doubts[members], kind="stable")].tolist())
        return pools

    def _record(self, questions: Questions, log_p_values: Floats) -> None:
        accepted = np.flatnonzero(log_p_values > self.log_alpha)
        if not self.depth:
            x, y, _ = questions.only(accepted)
            self.is_open[x, y] = self.is_open[y, x] = False
        elif self._is_textbook:
            x, y, _ = questions.only(accepted)
            pairs = np.minimum(x, y).astype(np.int64) * self.rules.n + np.maximum(x, y)
            self._separate(_listed(questions, accepted[np.unique(pairs, return_index=True)[1]]))
        else:
            accepted = accepted[np.argsort(-log_p_values[accepted], kind="stable")]
            is_vacuous = log_p_values[accepted] == 0
            self._vacuous += _listed(questions, accepted[is_vacuous])
            self._separate(_listed(questions, accepted[~is_vacuous]))
        # A test that was set aside casts no doubt.
        counts = (log_p_values <= self.log_alpha) | ~self.is_open[questions.x, questions.y]
        x, y, _ = questions.only(counts)
        np.maximum.at(self.doubt, (x, y), log_p_values[counts])
        np.maximum.at(self.doubt, (y, x), log_p_values[counts])

    def _separate(self, tests: Iterable[tuple[list[int], int, int]]) -> None:
        for given, x, y in tests:
            if self.is_open.item(x, y) and (
                self._is_textbook
                or not (self._rests_on(given, x, y) or self._rests_on(given, y, x))
            ):
                self.is_open[x, y] = self.is_open[y, x] = False
                self.separators[min(x, y), max(x, y)] = given

    def _rests_on(self, given: list[int], x: int, y: int) -> bool:
        """Whether x is among what separated the set's members from y, or what separated those."""
        waiting, seen = list(given), set(given)
        while waiting and x not in seen:
            z = waiting.pop()
            new = {*self.separators.get((min(z, y), max(z, y)), ())} - seen
            waiting += new
            seen |= new
        return x in seen


def _listed(questions: Questions, rows: Integers) -> Iterable[tuple[list[int], int, int]]:
    x, y, given = questions.only(rows)
    return zip(given.tolist(), x.tolist(), y.tolist(), strict=True)
