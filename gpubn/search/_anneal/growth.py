"""A score cache that grows around the sets that annealing uses.

To extend a set is to score it with each other variable added, and to cache the best few. No set is
extended twice, so the parts of the graph that have settled cost no more counting. After a round,
`grow` extends four kinds of set:

- those in use, in the best graph and where each chain ended;
- each of those less one parent, which tries replacing that parent;
- popular ones, which the chains passed through most often;
- promising ones, which are small and good, though no chain may have used them.

It also scores each family in use with one of its parents as the child.
"""

from collections.abc import Sequence
from itertools import cycle

import numpy as np

from gpubn._arrays import Floats, Integers, Positions, Words
from gpubn._families import Families, ascending, fit_order, padded, set_sizes, stacked, stacked_sets
from gpubn._family_scores import FamilyScores
from gpubn._local_score import SelectsOnDevice
from gpubn._selection import BestAdditions, Wanted, select_additions
from gpubn.search._anneal.rounds import Round
from gpubn.search._anneal.splice import Solution
from gpubn.search._method import Problem

# How many additions are cached: to a child's required parents (as a rule none), and to other sets.
_N_SINGLES, _N_ADDITIONS = 48, 12
# Beyond those, so many that fit the best order: the best of all may be the child's descendants.
_N_FITTING = 2
# The number of parents in the promising sets of one round after another.
_PROMISING_SIZES = (1, 2, 2, 3)


class GrowingCache:
    """It begins with each variable's required parents alone, which fit any lawful order."""

    def __init__(self, problem: Problem, breadth: float = 1.0) -> None:
        """`breadth` multiplies how many additions are cached."""
        self._score, self._rules, self._breadth = problem.score, problem.rules, breadth
        # A family is known by a 64-bit hash, the sum of a random word for each member. The last
        # word, 0, is for the padding. A collision would only cost one candidate.
        words = np.random.default_rng(0).bit_generator.random_raw(2 * problem.n)
        self._child_words = words[: problem.n]
        self._parent_words = np.append(words[problem.n :], np.uint64(0))
        # Hashes of the families that were extended, given another child, and used by a chain.
        self._extended: Words = words[:0]
        self._swapped: Words = words[:0]
        self._visited: Words = words[:0]
        self._promising_sizes = cycle(_PROMISING_SIZES)
        children, required = self._score.variables, padded(self._rules.required)
        smallest = Families(children, required, self._score.families(children, required))
        self.cache = FamilyScores.of(problem.n, [smallest], self._score.scale)

    def extend_smallest(self) -> None:
        """Extend each variable's required parents. Where there are none, this scores all pairs."""
        wanted = self._wanted(_N_SINGLES)
        children, required = self._score.variables, padded(self._rules.required)
        if required.size or not self._rules.parent_limit:
            self._extend(children, required, wanted)
        else:
            best = (
                self._score.best_singles(wanted)
                if isinstance(self._score, SelectsOnDevice)
                else None
            )
            self._keep(
                children, required, best or select_additions(children, self._score.singles, wanted)
            )

    def grow(self, best: Solution, last: Round, n_popular: int) -> None:
        """Score more sets after a round, around the graphs that it ended on and passed through."""
        self._note_visited(last.visits)
        unused = self._worth_extending(last.visits, n_popular, best.keys)
        self.extend_around([best, *last.ends], unused)
        self._swap_children([best, *last.ends])

    def extend_around(self, used: Sequence[Solution], others: Families | None = None) -> None:
        """Extend the sets in use, each of them less one parent, and `others`.

        The first of `used` must be the best solution.
        """
        children, parents, _ = stacked([solution.families for solution in used])
        rows = self._distinct(children, parents)
        in_use = children[rows], parents[rows]
        batches = [in_use, self._less_one_parent(*in_use)]
        if others is not None:
            batches.append((others.children, others.parents))
        all_children, all_parents = zip(*batches, strict=True)
        places_in_order = np.argsort(used[0].order).astype(np.int32)
        wanted = self._wanted(_N_ADDITIONS)._replace(n_earlier=_N_FITTING, places=places_in_order)
        self._extend(np.concatenate(all_children), stacked_sets(all_parents), wanted)

    def visited(self) -> Families:
        """The cached sets that a chain has used in any round."""
        hashes = self._hashes(self.cache.children, self.cache.parents)
        return self.cache.families.only(np.isin(hashes, self._visited))

    def add(self, children: Positions, parents: Positions) -> None:
        """Score and cache those of these families that obey the rules."""
        obeys = self._rules.permit(children, parents)
        if obeys.any():
            children, parents = children[obeys], parents[obeys]
            families = Families(children, parents, self._score.families(children, parents))
            self.cache = self.cache.merged(families)

    def _less_one_parent(
        self, children: Positions, parents: Positions
    ) -> tuple[Positions, Positions]:
        """Each family once for each parent that is not required, without that parent."""
        is_optional = (parents >= 0) & ~self._rules.is_required[children[:, None], parents]
        rows, places = np.nonzero(is_optional)
        smaller = parents[rows]
        smaller[np.arange(len(rows)), places] = -1
        return children[rows], ascending(smaller)

    def _swap_children(self, used: Sequence[Solution]) -> None:
        """Cache each family in use with each of its parents as the child instead.

        A graph that has the right clique with the wrong child is many additions from the right one.
        """
        children, parents, _ = stacked([solution.families for solution in used])
        rows = self._unseen(children, parents, self._swapped)
        children, parents = children[rows], parents[rows]
        self._swapped = np.append(self._swapped, self._hashes(children, parents))
        rows, places = np.nonzero(parents >= 0)
        swapped = parents[rows]
        swapped[np.arange(len(rows)), places] = children[rows]
        self.add(parents[rows, places], ascending(swapped))

    def _worth_extending(self, visits: Integers, n_popular: int, keys: Floats) -> Families:
        """Of the sets not yet extended: those that the chains visited most, and promising ones."""
        seen = self._waiting(np.flatnonzero(visits))
        popular = seen[np.argsort(-visits[seen], kind="stable")[:n_popular]]
        return self.cache.families.only(np.concatenate([popular, self._promising(keys)]))

    def _waiting(self, rows: Integers) -> Integers:
        """Those of these rows of the cache that can still be extended."""
        children, parents, _ = self.cache.families.only(rows)
        return np.asarray(rows[self._extendable(children, parents)])

    def _note_visited(self, visits: Integers) -> None:
        children, parents, _ = self.cache.families.only(visits > 0)
        self._visited = np.union1d(self._visited, self._hashes(children, parents))

    def _promising(self, keys: Floats) -> Integers:
        """Each child's best waiting set of one small size that fits the order of `keys`.

        Annealing never visits a set that a larger one beats, though it may lead to a better still.
        """
        children, parents, _ = self.cache.families
        has_size = set_sizes(parents) == next(self._promising_sizes)
        rows = self._waiting(np.flatnonzero(has_size & fit_order(children, parents, keys)))
        return np.asarray(rows[np.unique(children[rows], return_index=True)[1]])

    def _wanted(self, n_best: int) -> Wanted:
        return Wanted(int(n_best * self._breadth), self._score.tolerance, self._rules.restriction)

    def _extend(self, children: Positions, parents: Positions, wanted: Wanted) -> None:
        rows = self._extendable(children, parents)
        if len(rows):
            children, parents = children[rows], parents[rows]
            self._keep(children, parents, self._score.best_additions(children, parents, wanted))

    def _keep(self, children: Positions, parents: Positions, best: BestAdditions) -> None:
        """Cache these families and their best additions, and note that they were extended."""
        self._extended = np.append(self._extended, self._hashes(children, parents))
        rows, ranks = np.nonzero(best.added >= 0)
        larger = ascending(np.column_stack([parents[rows], best.added[rows, ranks]]))
        additions = Families(children[rows], larger, best.scores[rows, ranks])
        self.cache = self.cache.merged(stacked([additions, Families(children, parents, best.own)]))

    def _hashes(self, children: Positions, parents: Positions) -> Words:
        hashes = self._child_words.take(children)
        for column in parents.T:
            hashes += self._parent_words.take(column)
        return hashes

    def _distinct(self, children: Positions, parents: Positions) -> Integers:
        return np.sort(np.unique(self._hashes(children, parents), return_index=True)[1])

    def _unseen(self, children: Positions, parents: Positions, seen: Words) -> Integers:
        """Rows of the distinct families whose hashes are not among `seen`."""
        hashes, rows = np.unique(self._hashes(children, parents), return_index=True)
        return np.sort(rows[~np.isin(hashes, seen, assume_unique=True)])

    def _extendable(self, children: Positions, parents: Positions) -> Integers:
        """Rows of the distinct families that may take another parent and were never extended."""
        rows = self._unseen(children, parents, self._extended)
        return np.asarray(rows[set_sizes(parents[rows]) < self._rules.parent_limit])
