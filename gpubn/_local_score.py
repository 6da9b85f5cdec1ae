"""The seam between scores and searches: what a search may ask about a family.

A new kind of score subclasses `LocalScore` and implements `families` and `precise`. The rest has
defaults built on those, which a subclass overrides only to be quicker or to allow pruning.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from gpubn._arrays import Flags, Floats, Integers, Positions
from gpubn._families import Dag, Families, ascending, padded
from gpubn._independence import TestChoice, Tester
from gpubn._memory import require_memory
from gpubn._progress import report_progress
from gpubn._selection import BestAdditions, Wanted, select_additions
from gpubn.scores import LogLikelihood, Score

_SCORES_AT_ONCE = 1 << 19


class Bounds(NamedTuple):
    """No family scores above its child's ceiling less `per_combination` · q.

    Here q is the product of the parents' `arities`, so the bound holds for supersets too.
    """

    ceilings: Integers
    per_combination: Floats
    arities: Positions
    # The variables that change no score by becoming a parent.
    inert: Flags


class Gaussian(NamedTuple):
    """A score in which a family has −(N/2) ln(residual variance) less the costs of its edges.

    What is the same for all of a variable's families is left out.
    """

    # [matrix, x, y], of standardised columns. Interventions make for more than one.
    covariances: Floats
    # For each child: its matrix, its N, and the most parents that it may have.
    matrix_of: Positions
    n_rows: Floats
    max_parents: Positions
    # [child, parent], in nats; a single column if the parent makes no difference.
    edge_costs: Floats
    # No residual variance counts as less.
    floor: float


class LevelScores(NamedTuple):
    # The rows of a batch that were scored. No other can win, and nor can any of its supersets.
    rows: Integers
    scores: Integers
    # For each of those rows: whether a superset may still win.
    may_grow: Flags


class LevelScorer(Protocol):
    """Scores very many families of one size after another, sharing work among them."""

    def reaches(self, n_parents: int) -> bool:
        """Whether it can take families of this size."""

    def score(self, children: Positions, parents: Positions, to_beat: Integers) -> LevelScores:
        """`parents` has no padding. `to_beat` is the best score of each family's subsets."""


class LocalScore(ABC):
    """A score that is a sum over the variables of a term for each one's family.

    Variables are numbered from 0 to n − 1, and a batch of parent sets is as `padded` gives it.
    Searches compare whole numbers, `scale` to the nat, so that sums are exact and ties are ties.
    """

    n: int
    scale: float
    # No score is lower, and one score for each variable sums without overflow.
    floor: int
    # A gain no larger than this may be rounding.
    tolerance: int
    # How many rows a family is counted on. Searches spend more effort where that is cheap.
    n_rows = 0
    # How many times longer a family takes than counting its rows would.
    slowness = 1
    # Whether the score of some families rests on other rows than the rest, as after interventions.
    has_uneven_rows = False
    # How many families a call should hold, at least. It never changes an answer.
    batch_size = 1
    # If only a fixed list of families has scores, that list.
    stored: Families | None = None

    @abstractmethod
    def families(self, children: Positions, parents: Positions) -> Integers:
        """The score of each family."""

    @abstractmethod
    def precise(self, children: Positions, parents: Positions) -> Floats:
        """The same in nats, unrounded and with no floor, to report to the user."""

    def additions(self, children: Positions, parents: Positions) -> Integers:
        """[b, y] is the score of family b with y too; its own where y is a member already."""
        rows = np.empty((len(children), self.n), dtype=np.int64)
        for row, child, members in zip(rows, children, parents, strict=True):
            report_progress()
            added = np.arange(self.n)
            added[[child, *members[members >= 0]]] = -1
            larger = ascending(np.column_stack([np.tile(members, (self.n, 1)), added]))
            row[:] = self.families(np.full(self.n, child), larger)
        return rows

    def estimated_additions(self, children: Positions, parents: Positions) -> Integers:
        """The same, or where that is costly, hopeful guesses around each family's exact score."""
        return self.additions(children, parents)

    def best_additions(
        self, children: Positions, parents: Positions, wanted: Wanted
    ) -> BestAdditions:
        """The few of `additions` that are wanted."""
        best, step = BestAdditions.empty(len(children), wanted), _SCORES_AT_ONCE // self.n + 1
        for start in range(0, len(children), step):
            part = slice(start, start + step)
            rows = self.additions(children[part], parents[part])
            best.put(part, select_additions(children[part], rows, wanted))
        return best

    def best_singles(self, wanted: Wanted) -> BestAdditions:
        """The few of `singles` that are wanted."""
        return select_additions(self.variables, self.singles, wanted)

    @cached_property
    def singles(self) -> Integers:
        """[child, parent] is the score with that one parent; the diagonal is that with none."""
        require_memory(40.0 * self.n**2, f"Scoring the pairs of {self.n:,} columns", "Use fewer.")
        return self._singles()

    def _singles(self) -> Integers:
        return self.additions(self.variables, padded([()] * self.n))

    @property
    def variables(self) -> Positions:
        return np.arange(self.n, dtype=np.int32)

    def of_dag(self, dag: Dag) -> Integers:
        return self.families(self.variables, padded(dag))

    def total(self, dag: Dag) -> float:
        return math.fsum(self.precise(self.variables, padded(dag)))

    def under(self, score: Score) -> LocalScore:
        """The same data under another score, as the ordering estimators need."""
        return self

    def tree_gains(self) -> Floats:
        """[child, parent]: what an edge is worth in a spanning tree, in nats; 0 on the diagonal."""
        return np.asarray((self.singles - self.singles.diagonal()[:, None]) / self.scale)

    def tester(self, choice: TestChoice) -> Tester | None:
        """Independence tests on the same rows, or None if the score does not rest on rows alone."""
        return None

    def tree_gains_given(self, common: int) -> Floats:
        """The same where every family has the parent `common` too.

        From counts, this is N times the conditional mutual information.
        """
        likelihood = self.under(LogLikelihood())
        parents = padded([() if child == common else (common,) for child in range(self.n)])
        scores = likelihood.additions(self.variables, parents)
        gains = (scores - scores.diagonal()[:, None]) / likelihood.scale
        return np.where(scores > likelihood.floor, gains, -1.0)

    # What follows only saves time. None means that this score does not offer it.

    def bounds(self, allowed: Flags, *, tight: bool) -> Bounds | None:
        """Bounds on families within `allowed`. Tight ones may take some counting."""
        return None

    def level_scorer(self) -> LevelScorer | None:
        return None

    def undominated(self, max_parents: int, allowed: Flags | None) -> Families | None:
        """Every family that beats all its subsets, by size, then child, then parents."""
        return None

    def gaussian(self) -> Gaussian | None:
        """The same score as a covariance matrix, on which a search can do its own regressions."""
        return None

    def linearised(self) -> LocalScore | None:
        """A stand-in that needs only the covariance, if this score needs a costly fit a family."""
        return None

    def has_interactions(self, children: Positions, parents: Positions) -> Flags:
        """Which of these families gain from what `linearised` cannot see."""
        return np.zeros(len(children), dtype=np.bool_)

    def coarser(self) -> LocalScore | None:
        """A much cheaper score that ranks graphs nearly as this one does."""
        return None

    def interacting_triples(self, effort: float) -> Positions | None:
        """Rows of three variables that may depend on each other only all together, as in XOR."""
        return None


def finest_scale(span: float) -> float:
    """The largest power of two at which `span` nats leave room to spare in 64 bits."""
    return 2.0 ** (60 - math.frexp(span)[1])
