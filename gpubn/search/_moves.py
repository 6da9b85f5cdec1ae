"""A graph under hill climbing, and the counting of the families that its moves need."""

import numpy as np

from gpubn._arrays import Integers
from gpubn._scoring.scorer import Dag
from gpubn.search import _ascent
from gpubn.search._additions import Family, with_parent, without_parent
from gpubn.search._ascent import COUNTED, FROZEN, NAMED, NEVER, Board, toggle
from gpubn.search._run import Run

# A batch holds a family for so many variables, within these limits.
_VARIABLES_A_FAMILY, _FEWEST_WANTED, _MOST_WANTED = 3, 2, 96
# A batch reads no more cells than this, or the clock would be read too seldom.
_MOST_CELLS_A_BATCH = 1e10
_SPARE_GAINS = 1 << 22


class Moves:
    def __init__(self, run: Run, dag: Dag, compiled: bool) -> None:
        # Scoring the pairs checks for room enough for the board too, so it must come first.
        self._run, n = run, len(run.scorer.singles)
        self._ascend, self._most_wanted = _ascent.ascend, 1
        if compiled:
            from gpubn.search._ascent_compiled import ascend

            affordable = int(_MOST_CELLS_A_BATCH / run.scorer.counter.encoded.codes.size)
            wanted = min(n // _VARIABLES_A_FAMILY, _MOST_WANTED, affordable)
            self._ascend, self._most_wanted = ascend, max(wanted, _FEWEST_WANTED)

        def words(*shape: int) -> Integers:
            return np.zeros(shape, dtype=np.int64)

        most_families = n + 2 * self._most_wanted + max(n // 4, min(8 * n, _SPARE_GAINS // n))
        self._board = board = Board(
            gains=np.empty((most_families, n), dtype=np.int64),
            lineage=words(most_families, 4),
            marks=words(4),
            families=words(n),
            bounds=words(n),
            lists=np.empty((3, n, n), dtype=np.int32),
            lengths=words(3, n),
            row=words(n),
            real_bounds=words(n),
            reached=words(2 * n),
            seen=words(n),
            flips=words(8 * self._most_wanted),
        )
        for child, parents in enumerate(dag):
            for parent in parents:
                toggle(board, _ascent.PARENTS, child, parent)
                toggle(board, _ascent.CHILDREN, parent, child)
        self.score = self._begin_with(dag)
        # Any gain is a bound, and a child's is renewed when it leads.
        board.bounds[:] = -NEVER

    @property
    def dag(self) -> Dag:
        return tuple([self._families[family][1] for family in self._board.families.tolist()])

    @property
    def last_pair(self) -> tuple[int, int]:
        marks = self._board.marks
        return int(marks[_ascent.LAST_PARENT]), int(marks[_ascent.LAST_CHILD])

    def make(self, least_gain: int, most_moves: int) -> int:
        """Make the best moves that gain more than `least_gain`: some, unless there are none."""
        board = self._board
        while True:
            if board.marks[NAMED] > board.marks[COUNTED]:
                self._count_wanted()
            if board.marks[NAMED] + self._most_wanted >= len(board.gains):
                self._begin_with(self.dag)
            n_moves, gained = self._ascend(board, least_gain, most_moves, self._most_wanted)
            if n_moves or board.marks[NAMED] == board.marks[COUNTED]:
                self.score += int(gained)
                return n_moves

    def freeze_or_thaw(self, x: int, y: int) -> None:
        """Bar every move between x and y, or allow them again."""
        toggle(self._board, FROZEN, x, y)
        toggle(self._board, FROZEN, y, x)
        self._board.bounds[[x, y]] = -NEVER

    def _begin_with(self, dag: Dag) -> int:
        """Forget every family but the graph's. Returns its score."""
        self._families: list[Family] = list(enumerate(dag))
        self._board.lineage[:] = -1
        self._board.families[:] = np.arange(len(dag))
        return self._count_from(0)

    def _count_wanted(self) -> None:
        board, families = self._board, self._families
        first = len(families)
        for origin, flipped, _, _ in board.lineage[first : board.marks[NAMED]].tolist():
            child, parents = families[origin]
            change = without_parent if flipped in parents else with_parent
            families.append((child, change(parents, flipped)))
        self._count_from(first)

    def _count_from(self, first: int) -> int:
        additions, rules = self._run.additions, self._run.rules
        families = self._families[first:]
        gains = self._board.gains[first : len(self._families)]
        growing = [at for at, (_, own) in enumerate(families) if len(own) < rules.most_parents]
        rows = additions.rows([families[at] for at in growing])
        smaller = [(child, without_parent(own, x)) for child, own in families for x in own]
        scores = np.array(additions.scores(families + smaller), dtype=np.int64)
        own_scores, children = scores[: len(families)], [child for child, _ in families]

        if len(growing) < len(families):
            gains[:] = NEVER
        for at, row in zip(growing, rows, strict=True):
            np.subtract(row, own_scores[at], out=gains[at])
        if rules.constrained:
            gains[~rules.allowed[children]] = NEVER
        gains[np.arange(len(families)), children] = NEVER
        if smaller:
            places = [(at, x) for at, (_, own) in enumerate(families) for x in own]
            fixed = [x in rules.required[children[at]] for at, x in places]
            owners, parents = np.array(places).T
            losses = scores[len(families) :] - own_scores[owners]
            gains[owners, parents] = np.where(fixed, NEVER, losses)
        self._board.marks[COUNTED] = self._board.marks[NAMED] = len(self._families)
        return int(own_scores.sum())
