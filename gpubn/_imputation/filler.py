"""From a model's answers to cells that the columns can have, each by itself and all together."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from gpubn._arrays import Flags, Floats
from gpubn._imputation.domains import Domain, Fill
from gpubn._imputation.imputer import even_sample
from gpubn._imputation.rules import Rules
from gpubn._network.inference.rows import Estimate
from gpubn._table import Dataset, row_hashes
from gpubn._table.write_back import Fills


class Filler:
    """It works on the rows that have a cell to fill, in an order that ignores the table's own.

    Attributes:
        rows: Their places in the table.
        to_fill: Which of them get an answer, for each variable that has any.
    """

    def __init__(
        self,
        table: Dataset,
        to_fill: Mapping[int, Flags],
        least_rows: int,
        rng: np.random.Generator,
    ) -> None:
        """`least_rows` is as for a `Domain`."""
        order = np.argsort(row_hashes(table), kind="stable")
        self.rows = order[np.any([np.zeros(len(order)), *to_fill.values()], axis=0)[order]]
        self.to_fill = {at: own[self.rows] for at, own in to_fill.items()}
        self._domains = [Domain(table, at, least_rows) for at in range(len(table.variables))]
        self._rules, self._rng = Rules(table, self._domains, even_sample(table)), rng

    def guessed(self, guesses: Mapping[int, Estimate]) -> Fills:
        """`guesses` are for the cells to fill."""
        return self._settled(
            {at: self._domains[at].guessed(x) for at, x in guesses.items()}, guesses
        )

    def drawn(self, values: Floats, guesses: Mapping[int, Estimate]) -> Fills:
        """`values[variable, row]` has codes, and numbers in their columns' units."""
        proposals = {
            at: self._domains[at].drawn(values[at, own], guesses[at], self._rng)
            for at, own in self.to_fill.items()
        }
        return self._settled(proposals, guesses)

    def _settled(self, proposals: Mapping[int, Fill], guesses: Mapping[int, Estimate]) -> Fills:
        lines, chances = np.array([own.line[self.rows] for own in self._domains]), {}
        is_open = np.isnan(lines)
        for at, own in self.to_fill.items():
            lines[at, own], domain = proposals[at].numbers, self._domains[at]
            if domain.has_states:
                chances[at] = guesses[at].values[:, : len(domain.values)]
        self._rules.settle(lines, is_open & ~np.isnan(lines), chances)
        return {
            at: (self.rows[own], *self._domains[at].written(lines[at, own], proposals[at].codes))
            for at, own in self.to_fill.items()
        }
