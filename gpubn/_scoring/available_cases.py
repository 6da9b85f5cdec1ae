"""The scores of given families, on a table that may have missing values.

Each family rests on its available cases: the rows in which all its members are observed. A table of
counts needs only the row masks for that. A regression is fitted to a copy of its own few columns.
"""

import numpy as np

from gpubn._arrays import Flags, Floats, Positions
from gpubn._families import Family, as_batch, ascending, equal_sets, unpadded
from gpubn._local_score import Linearisable, LocalScore
from gpubn._progress import report_progress
from gpubn._scoring.counted import CountedScore
from gpubn._scoring.definitions import check_score, is_flexible, local_score, score_on_part
from gpubn._scoring.packed import PackedTable
from gpubn.scores import Custom, Score


class AvailableCases:
    """It reports scores and guides no search: a family with fewer rows would score higher."""

    def __init__(
        self, table: PackedTable, score: Score, local: str = "auto", *, rough: bool = False
    ) -> None:
        """If `rough`, a complete table's costly regressions are only estimated."""
        check_score(score, table.dataset, local)
        table = table.as_scored_by(score)
        self._table, self._score, self._local = table, score, local
        # One score for the whole table, unless the families differ in the rows that they read.
        is_whole = isinstance(score, Custom) or not table.masks.has_missing
        self._whole = local_score(table, score, local=local) if is_whole else None
        if rough and isinstance(self._whole, Linearisable):
            self._whole = self._whole.linearised() or self._whole
        self._known: dict[Family, float] = {}

    def scores(self, children: Positions, parents: Positions) -> Floats:
        """In nats, or −inf for a family that has too few rows."""
        families = list(zip(children.tolist(), unpadded(parents), strict=True))
        if new := [family for family in families if family not in self._known]:
            batch = as_batch(new)
            self._known.update(zip(new, self._scores(*batch, np.column_stack(batch)), strict=True))
        return np.array([self._known[family] for family in families])

    def gains(self, children: Positions, parents: Positions, added: Positions) -> Floats:
        """What one more parent adds to each family. Both scores rest on the same rows.

        It is 0 where there are none, and −inf where they are too few for the larger family.
        """
        members = np.column_stack([children, parents, added])
        both = [ascending(np.column_stack([parents, x])) for x in (added, np.full_like(added, -1))]
        larger, smaller = np.split(
            self._scores(np.tile(children, 2), np.vstack(both), np.vstack([members, members])), 2
        )
        gains = larger - np.where(larger == -np.inf, 0, smaller)
        return np.where(self.have_rows(members), gains, 0.0)

    def single_gains(self) -> Floats:
        """[child, parent]: `gains` for a child with no other parent, and 0 on the diagonal."""
        n = len(self._table.arities)
        if self._whole is not None and not self._table.masks.has_missing:
            return _single_gains(self._whole)
        is_counted = ~self._are_regressed(np.arange(n, dtype=np.int32)[:, None])
        is_counted &= not isinstance(self._score, Custom)
        gains = np.zeros((n, n))
        if is_counted.any():
            gains = CountedScore(self._table, self._score).single_gains()
        others = ~(is_counted[:, None] & is_counted) & ~np.eye(n, dtype=np.bool_)
        children, added = (at.astype(np.int32) for at in np.nonzero(others))
        gains[others] = self.gains(children, np.zeros((len(children), 0), np.int32), added)
        return gains

    def have_rows(self, sets: Positions) -> Flags:
        """Whether any row is complete in each of these sets."""
        return self._table.weight_in(self._table.masks.observed[sets]) > 0

    def _scores(self, children: Positions, parents: Positions, complete_in: Positions) -> Floats:
        """Each family's score on the rows that are complete in a set that holds its members."""
        if self._whole is not None:
            return self._whole.precise(children, parents)
        nats = np.full(len(children), -np.inf)
        is_regressed = self._are_regressed(complete_in)
        if (counted := ~is_regressed & self.have_rows(complete_in)).any():
            masks = self._table.masks.observed[complete_in[counted]]
            score = CountedScore(self._table, self._score)
            nats[counted] = score.precise(children[counted], parents[counted], masks)
        regressed = np.flatnonzero(is_regressed)
        for variables, places in equal_sets(ascending(complete_in[regressed])):
            own = regressed[places]
            nats[own] = self._regressed(variables[variables >= 0], children[own], parents[own])
        return nats

    def _are_regressed(self, sets: Positions) -> Flags:
        dataset = self._table.dataset
        has_forms = is_flexible(dataset, self._score, self._local)
        is_number = np.array(
            [*(x.continuous or (has_forms and x.ordinal) for x in dataset.variables), False]
        )
        # With one nominal parent, a logistic regression is the table.
        may_be_logistic = has_forms & ((sets >= 0).sum(axis=1) > 2)
        return np.asarray(
            is_number[sets].any(axis=1) | may_be_logistic | (self._local == "additive")
        )

    def _regressed(self, variables: Positions, children: Positions, parents: Positions) -> Floats:
        report_progress()
        table = self._table
        if (subset := table.subset(variables.tolist(), table.masks.observed[variables])) is None:
            return np.full(len(children), -np.inf)
        places = np.full(len(table.arities) + 1, -1, dtype=np.int32)
        places[variables] = np.arange(len(variables))
        # NumPy counts the table as it stands, so nothing is packed.
        own = PackedTable(subset, "numpy", table.threads, 1)
        score = score_on_part(own, table.dataset, self._score, self._local)
        return score.precise(places[children], places[parents])


def _single_gains(score: LocalScore) -> Floats:
    alone = score.singles.diagonal()
    gains = (score.singles - alone[:, None]) / score.scale
    # A score held at the searches' floor is not the true one.
    children, parents = (at.astype(np.int32) for at in np.nonzero(score.singles == score.floor))
    if len(children):
        true = score.precise(children, np.where(children == parents, -1, parents)[:, None])
        gains[children, parents] = true - alone[children] / score.scale
    np.fill_diagonal(gains, 0)
    return gains
