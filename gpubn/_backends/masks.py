"""Which rows count towards a family or a test.

A row counts if it has a value for every member, and if no intervention set the child: such a row
says nothing about what causes that variable. This is available-case analysis, and it needs no copy
of the table. Each variable has a mask of rows as a parent and one as a child, and a family counts
the rows that are in the masks of all its members.
"""

from typing import NamedTuple, Self

import numpy as np

from gpubn._arrays import Codes, Flags, Floats, Integers, Positions, Words, to_host
from gpubn._families import distinct_sets
from gpubn._progress import report_progress
from gpubn._table import MISSING_CODE

_ROWS_AT_ONCE = 1 << 20


class RowMasks(NamedTuple):
    """Masks are named by number, and -1 is the mask of all rows.

    A batch of masks is an int32 array with a row of such numbers for each family.
    """

    n_rows: int
    # [mask, word]: a bit for each row, which is 1 if the row counts.
    bits: Words
    # Each variable's mask: the rows in which it is observed; and those in which it was not set
    # either. Both end with -1, which is what the padding of a batch of sets looks up.
    observed: Positions
    as_child: Positions

    @classmethod
    def of_table(
        cls, codes: Codes, intervened: Positions | None, *, has_missing: bool = False
    ) -> Self:
        """`intervened` holds the variable that was set in each row, or -1."""
        n = len(codes)
        is_incomplete = codes.max(axis=1) == MISSING_CODE if has_missing else np.zeros(n, np.bool_)
        were_set = np.flatnonzero([] if intervened is None else np.bincount(intervened + 1)[1:])
        return cls.numbered(is_incomplete, were_set).for_rows(codes, intervened)

    @classmethod
    def numbered(cls, is_incomplete: Flags, were_set: Integers) -> Self:
        """The masks of a table with these variables, but none of its rows."""
        n_incomplete = int(is_incomplete.sum())
        observed = np.full(len(is_incomplete) + 1, -1, dtype=np.int32)
        observed[:-1][is_incomplete] = np.arange(n_incomplete)
        as_child = observed.copy()
        as_child[were_set] = n_incomplete + np.arange(len(were_set))
        return cls(0, np.zeros((n_incomplete + len(were_set), 0), np.uint64), observed, as_child)

    def for_rows(self, codes: Codes, intervened: Positions | None) -> Self:
        """The masks of these numbers in a block of the table's rows."""
        bits = np.zeros((len(self.bits), -(-codes.shape[1] // 64)), dtype=np.uint64)
        for variable in np.flatnonzero(self.as_child >= 0).tolist():
            counts = codes[variable] != MISSING_CODE
            if (mask := self.observed[variable]) >= 0:
                _pack(counts, bits[mask])
            if self.as_child[variable] != mask:
                _pack(counts & (intervened != variable), bits[self.as_child[variable]])
        return self._replace(n_rows=codes.shape[1], bits=bits)

    def take(self, rows: Integers) -> Self:
        """The same masks for a table of only these rows."""
        bits = np.zeros((len(self.bits), -(-len(rows) // 64)), dtype=np.uint64)
        for mask, words in enumerate(bits):
            _pack(self.rows_in(np.array([mask]))[rows], words)
        return self._replace(n_rows=len(rows), bits=bits)

    @property
    def has_missing(self) -> bool:
        return bool(self.observed.max() >= 0)

    def of_families(
        self, children: Positions | int, parents: Positions, further: Positions | None = None
    ) -> Positions:
        """The masks of each family's members, and the `further` ones. A plain set has the child -1.

        The batch has no columns if every row of the table counts.
        """
        if not len(self.bits):
            return np.zeros((len(parents), 0), dtype=np.int32)
        own = np.broadcast_to(self.as_child[children], len(parents))
        return np.column_stack(
            [own, self.observed[parents], *([] if further is None else [further])]
        )

    def rows_in(self, masks: Positions) -> Flags:
        """The rows that are in all these masks."""
        return np.asarray(self.rows_in_each(masks[None])[0])

    def rows_in_each(self, masks: Positions) -> Flags:
        """`rows_in` for each row of a batch of masks."""
        return self._unpacked(self._common(masks))

    def weight_in(self, masks: Positions, weights: Floats | None) -> Floats:
        """For each row of a batch of masks, the weight of the rows that are in all of them."""
        distinct, places = distinct_sets(np.sort(masks, axis=1))
        totals, step = np.empty(len(distinct)), _ROWS_AT_ONCE // self.n_rows + 1
        for start in range(0, len(distinct), step):
            report_progress()
            part = slice(start, start + step)
            common = self._common(distinct[part])
            if weights is None:
                totals[part] = np.bitwise_count(common).sum(axis=1)
            else:
                totals[part] = self._unpacked(common) @ weights
        return totals[places]

    def _common(self, masks: Positions) -> Words:
        common = np.full((len(masks), self.bits.shape[1]), ~np.uint64(0))
        common[:, -1] >>= np.uint64(-self.n_rows % 64)
        for column in masks.T:
            common[column >= 0] &= self.bits[column[column >= 0]]
        return common

    def _unpacked(self, bits: Words) -> Flags:
        flags = np.unpackbits(bits.view(np.uint8), axis=1, count=self.n_rows, bitorder="little")
        return flags.view(np.bool_)


def _pack(flags: Flags, words: Words) -> None:
    words.view(np.uint8)[: -(-len(flags) // 8)] = np.packbits(to_host(flags), bitorder="little")
