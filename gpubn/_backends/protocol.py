"""The seam between counting and everything above it.

A back end is built as `Backend(codes, arities, masks, threads)`, from one byte a cell in the shape
(variables, rows). It keeps the table packed and answers batches. NumPy arrays go in and out, and
every back end returns the same integers, bit for bit.

Every count leaves out the rows that lack a value for one of its variables, and a family's those in
which its child was set. `RowMasks` says which they are. A call that takes `masks` leaves out the
rows that are not in those as well.

A batch of sets is a C-contiguous int32 array, a row a set: distinct variables, then -1 as padding.
The batch may be empty, and so may a set. Several threads may call one back end at once.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from gpubn._additions import BestAdditions, Wanted, select_additions
from gpubn._arrays import Flags, Integers, Positions
from gpubn._backends.terms import Term
from gpubn._backends.triples import Suspects, find_suspects
from gpubn._families import Families


class Penalties(NamedTuple):
    """What is taken from each family's sum, and the least that may be left."""

    # [family, c]: with a variable of `arity_classes(arities)[c]` states added. Column 0, for one
    # state, is also the penalty of the family as it stands.
    by_arity: Integers
    floor: int


class LinearPenalty(NamedTuple):
    """A family pays `per_parameter` · min(q(r − 1), max_parameters) + `per_parent` · parents."""

    per_parameter: int
    max_parameters: int
    per_parent: int
    floor: int


def arity_classes(arities: Positions) -> Positions:
    """The distinct numbers of states, ascending. They always begin with 1."""
    return np.union1d(arities, [1]).astype(np.int32)


class Backend(ABC):
    # How many families a call should hold, at least, to keep this back end busy.
    batch_size = 1

    @abstractmethod
    def reweighted(self, weights: Integers) -> Self:
        """The same packed table with one whole weight a row: 0 or more, under 2^53 in all."""

    @abstractmethod
    def counts(self, columns: Sequence[int], masks: Sequence[int] = ()) -> Integers:
        """The weight in each cell, one axis a column. The caller knows that the table fits."""

    @abstractmethod
    def tallies(self, sets: Positions, masks: Positions, first: int) -> Integers:
        """The count tables of a batch, one below the other. Only these add up across blocks.

        A set has a line for each cell, in the order of `counts`. The line holds the cell's weight,
        and then its weight in each state of each variable from `first` on. `masks` has all that
        apply to each set, those of its members included. The caller knows that the tables fit.
        """

    @abstractmethod
    def families(
        self, term: Term, children: Positions, parents: Positions, masks: Positions | None = None
    ) -> Integers:
        """For each family, the sum of `term` over its cells less that over its combinations."""

    @abstractmethod
    def additions(
        self, term: Term, children: Positions, parents: Positions, penalties: Penalties
    ) -> Integers:
        """[b, y] is `families` for family b with y as one more parent, less its penalty.

        Where y is the child or a parent already, it is the score of family b as it stands.
        """

    @abstractmethod
    def gains(self, term: Term, children: Positions, parents: Positions) -> Integers:
        """[b, y] is what y adds to the sum of family b as one more parent, or 0 for a member.

        The sum without y is taken over the same rows as that with it: those in which y is observed.
        """

    @abstractmethod
    def extensions(self, term: Term, sets: Positions, firsts: Positions) -> Integers:
        """[b, y] is the sum of `term` over the cells of set b with y, or 0 for y < firsts[b].

        Where y is a member already, the sum is over the cells of set b as it stands.
        """

    def pairs(self, term: Term, n: int) -> Integers:
        """[x, y] is the sum of `term` over the cells of {x, y}; the diagonal is that of {x}."""
        variables = np.arange(n, dtype=np.int32)
        sums = self.extensions(term, variables[:, None], variables)
        # By bands, since copying a whole transposed triangle would miss the cache at every cell.
        for first in range(0, n, 64):
            band = slice(first, first + 64)
            sums[band, :first] = sums[:first, band].T
            sums[band, band] += np.triu(sums[band, band], 1).T
        return sums

    def best_additions(
        self,
        term: Term,
        children: Positions,
        parents: Positions,
        penalties: Penalties,
        wanted: Wanted,
    ) -> BestAdditions:
        """The few of `additions` that are wanted."""
        return select_additions(
            children, self.additions(term, children, parents, penalties), wanted
        )

    def suspects(self, one_hot: Flags, n_rows: int, threshold: float, threads: int) -> Suspects:
        """Triples of these columns with a strong third moment. Zeros pad them to whole words."""
        return find_suspects(one_hot, n_rows, threshold, threads)

    def undominated(
        self,
        term: Term,
        penalty: LinearPenalty,
        max_parents: int,
        min_gain: int,
        allowed: Flags | None,
    ) -> Families | None:
        """Every family that gains more than `min_gain` over each such subset of its parents.

        They come by size, then child, then parents. None means that the caller should list them
        itself, which costs nothing extra where the counts are on the host.
        """
        return None
