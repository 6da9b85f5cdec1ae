"""The seam between counting and everything above it.

A back end is built as `Backend(codes, arities, threads)`, from one byte a cell in the shape
(variables, rows). It keeps the table packed and answers batches. NumPy arrays go in and out, and
every back end returns the same integers, bit for bit.

A batch of sets is a C-contiguous int32 array, a row a set: distinct variables, then -1 as padding.
The batch may be empty, and so may a set. Several threads may call one back end at once.
"""

from collections.abc import Sequence
from typing import Protocol, Self

from gpubn._arrays import Integers, Positions
from gpubn._backends.terms import Term


class Backend(Protocol):
    def reweighted(self, weights: Integers) -> Self:
        """The same packed table with one whole weight a row: 0 or more, under 2^53 in all."""

    def counts(self, columns: Sequence[int]) -> Integers:
        """The weight in each cell, one axis a column. The caller knows that the table fits."""

    def families(self, term: Term, children: Positions, parents: Positions) -> Integers:
        """For each family, the sum of `term` over its cells less that over its combinations."""

    def additions(self, term: Term, children: Positions, parents: Positions) -> Integers:
        """[b, y] is `families` for family b with y as one more parent.

        Where y is the child or a parent already, it is the value of family b as it stands.
        """

    def extensions(self, term: Term, sets: Positions, firsts: Positions) -> Integers:
        """[b, y] is the sum of `term` over the cells of set b with y, or 0 for y < firsts[b].

        Where y is a member already, the sum is over the cells of set b as it stands.
        """

    def pairs(self, term: Term) -> Integers:
        """[x, y] is the sum of `term` over the cells of {x, y}; the diagonal is that of {x}."""
