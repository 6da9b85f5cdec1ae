"""What a score takes from a family for its size."""

import numpy as np

from gpubn._arrays import Floats, Integers, Positions
from gpubn._backends.protocol import LinearPenalty
from gpubn._backends.terms import MAX_COMBINATIONS
from gpubn._scoring.packed import PackedTable
from gpubn.scores import Score


class Penalty:
    """A family has a child, q combinations of its parents' states, and a number of parents."""

    def __init__(self, score: Score, table: PackedTable, scale: float, floor: int) -> None:
        arities, n_rows, total = table.arities, table.totals, table.total
        self._score, self._arities, self._n_rows = score, arities, n_rows
        self._scale, self.floor = scale, floor
        self._nats_a_parent = score._edge_cost(len(arities), total)
        # Each cost is rounded once, so that equivalent graphs pay exactly the same.
        self._per_parameter = self._rounded(self._nats_a_parameter(n_rows))
        self.per_parent = int(self._rounded(np.array(self._nats_a_parent)))
        # Beyond these, a score is at the floor.
        self._max_parameters = -floor // max(int(self._per_parameter.max()), 1) + 1
        self._max_parents = -floor // max(self.per_parent, 1) + 1
        self.per_combination = self._per_parameter * (arities - 1.0)

    def fixed(self, children: Positions, q: Floats, n_parents: Integers | int) -> Integers:
        """In the fixed point that searches compare."""
        parameters = np.minimum(q * (self._arities[children] - 1), self._max_parameters)
        penalties = parameters.astype(np.int64) * self._per_parameter[children]
        penalties += np.minimum(n_parents, self._max_parents) * self.per_parent
        if regrets := self._regrets(children, q, self._n_rows[children]):
            penalties += self._rounded(regrets[0]) - self._rounded(regrets[1])
        return np.asarray(penalties)

    def charge_constants(self, scores: Integers, children: Positions, parents: Positions) -> None:
        """Take the cost of an edge from the `additions` of constant columns.

        A back end gives those the penalty of the family as it stands.
        """
        for added in np.flatnonzero(self._arities == 1).tolist() if self.per_parent else ():
            is_new = (children != added) & (parents != added).all(axis=1)
            scores[:, added] = np.maximum(scores[:, added] - is_new * self.per_parent, self.floor)

    def nats(
        self, children: Positions, q: Floats, n_parents: Integers | int, n_rows: Floats
    ) -> Floats:
        """Unrounded, for families whose rows have the weights `n_rows`."""
        per_combination = self._nats_a_parameter(n_rows) * (self._arities[children] - 1)
        penalties = per_combination * np.where(per_combination > 0, q, 0)
        penalties += n_parents * self._nats_a_parent
        if regrets := self._regrets(children, q, n_rows):
            penalties += regrets[0] - regrets[1]
        return np.asarray(penalties)

    def as_linear(self) -> LinearPenalty | None:
        """The form that a device can work out by itself, if every variable has the same rows."""
        if self._regrets(np.zeros(1, dtype=np.int32), np.ones(1), self._n_rows[:1]):
            return None
        per_parameter = int(self._per_parameter[0])
        return LinearPenalty(per_parameter, self._max_parameters, self.per_parent, self.floor)

    def _nats_a_parameter(self, n_rows: Floats) -> Floats:
        distinct, places = np.unique(n_rows, return_inverse=True)
        return np.array([self._score._parameter_cost(x) for x in distinct])[places]

    def _regrets(
        self, children: Positions, q: Floats, n_rows: Floats
    ) -> tuple[Floats, Floats] | None:
        q = np.minimum(q, MAX_COMBINATIONS)
        with_child = self._score._regret(n_rows, q * self._arities[children])
        without = self._score._regret(n_rows, q)
        return None if with_child is None or without is None else (with_child, without)

    def _rounded(self, nats: Floats) -> Integers:
        return np.rint(np.minimum(nats * self._scale, -2.0 * self.floor)).astype(np.int64)
