"""Growing the cache around the sets that annealing uses.

No set is extended twice, so the parts of the graph that have settled cost no more counting. After a
round, `grow` extends four kinds of set:

- those in use, in the best graph and where each chain ended;
- each of those less one parent, which tries replacing that parent;
- popular ones, which the chains passed through most often;
- promising ones, which are small and good, though no chain may have used them.

It also scores the families in which a child and its parent have changed places. At the end of a
search, `look_past` extends the close rivals of the sets in use, and follows additions that lose,
for parents that pay only together.
"""

from collections.abc import Sequence
from itertools import compress, cycle

import numpy as np

from gpubn._additions import Wanted
from gpubn._arrays import Flags, Floats, Integers, Positions
from gpubn._families import (
    Families,
    Family,
    fit_order,
    less_one_parent,
    places_among,
    set_sizes,
    stacked,
    stacked_sets,
    with_child_swapped,
)
from gpubn.search._anneal.blocks import without_chance_edges
from gpubn.search._anneal.settling import RIVALS_LAG
from gpubn.search._anneal.splice import Solution
from gpubn.search._beam import beam_search
from gpubn.search._cache import FamilyCache
from gpubn.search._method import Problem

# How many additions are cached: to a child's required parents (as a rule none), and to other sets.
_N_SINGLES, _N_ADDITIONS = 48, 12
# Beyond those, so many that fit the best order: the best of all may be the child's descendants.
_N_FITTING = 2
# The number of parents in the promising sets of one round after another.
_PROMISING_SIZES = (1, 2, 2, 3)
# The beam holds so many sets for each variable, none more than so many nats behind its best.
_BEAM_WIDTH, _BEAM_LOSS = 2, 20.0
# So many of a variable's rivals are extended, counting the set in use.
_N_RIVALS = 4


class Growth:
    def __init__(self, problem: Problem, breadth: float = 1.0) -> None:
        """`breadth` multiplies how many additions are cached."""
        self.cache, self._problem, self._breadth = FamilyCache(problem), problem, breadth
        self._promising_sizes = cycle(_PROMISING_SIZES)
        self._looked_past: set[Family] = set()

    def extend_smallest(self) -> None:
        self.cache.extend_smallest(self._wanted(_N_SINGLES))

    def grow(
        self,
        best: Solution,
        ends: Sequence[Solution],
        visits: Integers,
        movers: Flags,
        n_popular: int,
    ) -> None:
        """Score more sets after a round. `visits` counts the uses of each cached set.

        Popular and promising sets are for the variables that the round moved.
        """
        self.cache.mark_used(visits > 0)
        seen = self._waiting(np.flatnonzero(visits))
        popular = seen[np.argsort(-visits[seen], kind="stable")[: int(n_popular * movers.mean())]]
        others = np.concatenate([popular, self._promising(best.keys, movers)])
        self.extend_around([best, *ends], self.cache.sets.families.only(others))
        self.swap_children([best, *ends])

    def extend_around(self, used: Sequence[Solution], others: Families | None = None) -> None:
        """Extend the sets in use, each of them less one parent, and `others`.

        The first of `used` must be the best solution.
        """
        children, parents = self._in_use(used)
        is_required = self._problem.rules.is_required[children[:, None], parents]
        rows, smaller = less_one_parent(parents, is_required)
        batches = [(children, parents), (children[rows], smaller)]
        if others is not None:
            batches.append((others.children, others.parents))
        all_children, all_parents = zip(*batches, strict=True)
        places_in_order = np.argsort(used[0].order).astype(np.int32)
        wanted = self._wanted(_N_ADDITIONS)._replace(n_earlier=_N_FITTING, places=places_in_order)
        self.cache.extend(np.concatenate(all_children), stacked_sets(all_parents), wanted)

    def swap_children(self, used: Sequence[Solution]) -> None:
        """Cache each family in use with each of its parents as the child instead.

        A graph that has the right clique with the wrong child is many additions from the right one.
        So is one that has two near copies the wrong way round, so each child in the first of
        `used` also tries the parents of each of its parents.
        """
        children, parents = with_child_swapped(*self._in_use(used))
        heirs, places = np.nonzero((best := used[0].parents) >= 0)
        inherited = best[best[heirs, places]]
        self.cache.add(
            np.concatenate([children, heirs], dtype=np.int32), stacked_sets([parents, inherited])
        )

    def look_past(self, best: Solution, movers: Flags) -> None:
        """Look for better sets that no gaining addition to a set in use would lead to."""
        firm = without_chance_edges(self.cache.sets, best)
        # A variable's descendants would take every place.
        allowed = self._problem.rules.allowed & ~_descendants(firm)
        self._extend_rivals(firm, allowed)
        self._follow_losses(firm, allowed, movers)

    def _extend_rivals(self, best: Solution, allowed: Flags) -> None:
        """A rival is nearly as good as the set in use and no larger, but may grow better."""
        sets = self.cache.sets
        lead = best.scores - sets.scores[sets.starts[1:] - 1]
        rows = np.flatnonzero(sets.scores > (best.scores - RIVALS_LAG * lead)[sets.children])
        children, parents, _ = sets.families.only(rows)
        is_rival = (allowed[children[:, None], parents] | (parents < 0)).all(axis=1)
        is_rival &= set_sizes(parents) <= set_sizes(best.parents)[children]
        rows = rows[is_rival]
        children, parents, _ = sets.families.only(
            rows[places_among(sets.children[rows]) < _N_RIVALS]
        )
        self.cache.extend(children, parents, self._wanted(_N_ADDITIONS)._replace(allowed=allowed))

    def _follow_losses(self, best: Solution, allowed: Flags, movers: Flags) -> None:
        """A beam starts from each set that a mover newly uses, and from it less one parent."""
        cache, in_use = self.cache, list(enumerate(best.dag))
        new = best.families.only(movers & [x not in self._looked_past for x in in_use])
        self._looked_past.update(compress(in_use, movers))
        rows, smaller = less_one_parent(new.parents)
        held = cache.rows_of(new.children[rows], smaller)
        beam = stacked([new, cache.sets.families.only(held[held >= 0].astype(np.int64))])
        cache.merge(beam_search(self._problem, cache, beam, allowed, _BEAM_WIDTH, _BEAM_LOSS))

    def _in_use(self, used: Sequence[Solution]) -> tuple[Positions, Positions]:
        children, parents, _ = stacked([solution.families for solution in used])
        rows = self.cache.distinct(children, parents)
        return children[rows], parents[rows]

    def _promising(self, keys: Floats, movers: Flags) -> Integers:
        """Each mover's best waiting set of one small size that fits the order of `keys`.

        Annealing never visits a set that a larger one beats, though it may lead to a better still.
        """
        children, parents, _ = self.cache.sets.families
        has_size = set_sizes(parents) == next(self._promising_sizes)
        rows = np.flatnonzero(has_size & movers[children])
        rows = self._waiting(rows[fit_order(children[rows], parents[rows], keys)])
        return np.asarray(rows[np.unique(children[rows], return_index=True)[1]])

    def _waiting(self, rows: Integers) -> Integers:
        """Those of these rows of the cache that can still be extended."""
        children, parents, _ = self.cache.sets.families.only(rows)
        return np.asarray(rows[self.cache.extendable(children, parents)])

    def _wanted(self, n_best: int) -> Wanted:
        score, rules = self._problem.score, self._problem.rules
        return Wanted(int(n_best * self._breadth), score.tolerance, rules.restriction)


def _descendants(graph: Solution) -> Flags:
    """[x, y]: whether x is y or leads to it."""
    reaches, dag = np.eye(len(graph.keys), dtype=np.bool_), graph.dag
    for child in reversed(graph.order):
        for parent in dag[child]:
            reaches[parent] |= reaches[child]
    return reaches
