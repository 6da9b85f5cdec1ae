"""Scores on a table with missing values, in which each family has its own complete rows."""

import numpy as np

from gpubn._arrays import Floats, Integers, Positions
from gpubn._families import unpadded
from gpubn._independence import TestChoice, Tester
from gpubn._local_score import LocalScore, finest_scale
from gpubn._scoring.definitions import local_score
from gpubn._scoring.independence import table_tester
from gpubn._scoring.packed import PackedTable
from gpubn.scores import Score


class CompleteRowsScore(LocalScore):
    """It reports a graph's score, and offers tests. It is no guide for a search over scores.

    A family with more missing values has fewer rows to explain, and so a higher score.
    """

    has_uneven_rows = True

    def __init__(self, table: PackedTable, score: Score) -> None:
        self._table, self._score = table, score
        self.n, self.n_rows = len(table.dataset.variables), table.dataset.n_rows
        span = (table.total + 16) * 2048
        self.scale = finest_scale(span * self.n)
        self.floor, self.tolerance = -int(span * self.scale), 256

    def families(self, children: Positions, parents: Positions) -> Integers:
        scores = np.maximum(self.precise(children, parents) * self.scale, self.floor)
        return np.rint(scores).astype(np.int64)

    def precise(self, children: Positions, parents: Positions) -> Floats:
        """A family with no complete row has the score −inf."""
        nats = np.full(len(children), -np.inf)
        for at, members in enumerate(unpadded(np.column_stack([children, parents]))):
            if (own := family_score(self._table, self._score, list(members))) is not None:
                nats[at] = own.precise(own.variables[:1], own.variables[None, 1:])[0]
        return nats

    def tester(self, choice: TestChoice) -> Tester:
        return table_tester(self._table, choice)


def family_score(table: PackedTable, score: Score, members: list[int]) -> LocalScore | None:
    """The score of only these variables, numbered from 0, on their complete rows if any."""
    if not (kept := table.dataset.complete_in(members)).any():
        return None
    part, score = table.dataset.part(members, kept), score._on_part_of(len(table.dataset.variables))
    return local_score(PackedTable(part, table.backend_name, table.threads, 1), score)
