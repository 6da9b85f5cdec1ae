"""The seam between scores and searches: what a search may ask about a family.

A new kind of score subclasses `LocalScore` and implements `families` and `precise`. Every search
then works with it. To let them work faster, it also subclasses any of the abilities further down,
which searches find with `isinstance`.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from gpubn._additions import BestAdditions, Wanted, select_additions
from gpubn._arrays import Flags, Floats, Integers, Positions
from gpubn._families import Dag, Families, ascending, padded
from gpubn._family_scores import FamilyScores
from gpubn._memory import require_memory
from gpubn._progress import report_progress
from gpubn.scores import LogLikelihood, Score

_SCORES_AT_ONCE = 1 << 19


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

    @cached_property
    def singles(self) -> Integers:
        """[child, parent] is the score with that one parent; the diagonal is that with none."""
        require_memory(40.0 * self.n**2, f"Scoring the pairs of {self.n:,} columns", "Use fewer.")
        return self._singles()

    def _singles(self) -> Integers:
        return self.additions(self.variables, padded([()] * self.n))

    def level_seconds(self, n_families: float, n_parents: int) -> float:
        """About how long so many families of one size take on one core. No clock is read."""
        return 5e-4 * n_families

    def additions_seconds(self, n_parents: int) -> float:
        """The same for one family's `additions`."""
        return self.level_seconds(self.n, n_parents)

    def under(self, score: Score) -> LocalScore:
        """The same rows under another score, without priors. If it has no rows, itself."""
        return self

    @property
    def variables(self) -> Positions:
        return np.arange(self.n, dtype=np.int32)

    def of_dag(self, dag: Dag) -> Integers:
        return self.families(self.variables, padded(dag))

    def total(self, dag: Dag) -> float:
        return math.fsum(self.precise(self.variables, padded(dag)))


def finest_scale(span: float) -> float:
    """The largest power of two at which `span` nats leave room to spare in 64 bits."""
    return 2.0 ** (60 - math.frexp(span)[1])


# The abilities. One that holds for some tables only answers None on the others.


class Bounds(NamedTuple):
    """No family scores above its child's ceiling less `per_combination` · q and `per_parent` each.

    Here q is the product of the parents' `arities`, so the bound holds for supersets too.
    """

    ceilings: Integers
    per_combination: Floats
    arities: Positions
    # The variables that change no score by becoming a parent.
    inert: Flags
    per_parent: int = 0


@runtime_checkable
class Bounded(Protocol):
    """Exhaustive searches prune by a score's own bounds, and by nothing else."""

    @abstractmethod
    def bounds(self, allowed: Flags, *, tight: bool) -> Bounds | None:
        """Bounds on families within `allowed`. Tight ones may take some counting."""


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


@runtime_checkable
class ScoresLevels(Protocol):
    """Exhaustive searches ask for all the families of one size together."""

    @abstractmethod
    def level_scorer(self, may_prune: Flags) -> LevelScorer | None:
        """It rules out families only of the children flagged."""


@runtime_checkable
class SelectsOnDevice(Protocol):
    """Where the counts are on a GPU, it pays to choose there, and to fetch only the winners."""

    @abstractmethod
    def best_singles(self, wanted: Wanted) -> BestAdditions | None:
        """The few of `singles` that are wanted."""

    @abstractmethod
    def undominated(self, max_parents: int, allowed: Flags | None) -> Families | None:
        """Every family that beats all its subsets, by size, then child, then parents.

        A child may be left out altogether, and the caller then lists its families itself.
        """


@runtime_checkable
class Subsampled(Protocol):
    """A long table is searched on a sample first."""

    @abstractmethod
    def subsample(self) -> LocalScore | None:
        """A much cheaper score that ranks graphs nearly as this one does."""


@runtime_checkable
class ScreensTriples(Protocol):
    """Annealing adds one parent at a time, and must be told of those that help only in pairs."""

    @abstractmethod
    def interacting_triples(self, effort: float) -> Positions | None:
        """Rows of three variables that may depend on each other only all together, as in XOR."""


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
    # If the score is more than this: the variables whose families in a graph gain from the rest.
    departures: Callable[[Dag], Flags] | None = None


@runtime_checkable
class HasCovariance(Protocol):
    """Annealing does the regressions of a Gaussian network itself."""

    @abstractmethod
    def gaussian(self) -> Gaussian | None:
        """The same score as a covariance matrix."""


@runtime_checkable
class Linearisable(Protocol):
    """Where a family takes a costly fit, annealing sketches the graph without any."""

    @abstractmethod
    def linearised(self) -> LocalScore | None:
        """A stand-in that needs only the covariance."""

    @abstractmethod
    def estimated_additions(self, children: Positions, parents: Positions) -> Integers:
        """Hopeful guesses at `additions`, around each family's exact score."""

    @abstractmethod
    def has_interactions(self, children: Positions, parents: Positions) -> Flags:
        """Which of these families gain from what the stand-in cannot see."""

    @abstractmethod
    def seconds(self, children: Positions, parents: Positions, *, each: bool = False) -> Floats:
        """How long each family should take, or its `estimated_additions`. No clock is read.

        A search that counts these keeps to a budget, and a score that answers 0 sets none.
        """


@runtime_checkable
class Listed(Protocol):
    """Only a fixed list of families has scores, and no other may be asked for."""

    @abstractmethod
    def listed(self) -> FamilyScores | None:
        """That list."""


@runtime_checkable
class WeighsEdges(Protocol):
    """A spanning tree is to go by something other than mutual information."""

    @abstractmethod
    def edge_weights(self, given: int | None) -> Floats:
        """What `edge_weights` is to answer for this score."""


def edge_weights(score: LocalScore, given: int | None = None) -> Floats:
    """[child, parent]: what an edge is worth in a spanning tree, in nats; 0 on the diagonal.

    `given` is a parent that every family has too.
    """
    if isinstance(score, WeighsEdges):
        return score.edge_weights(given)
    return mutual_information(score, given)


def mutual_information(score: LocalScore, given: int | None) -> Floats:
    """[child, parent]: the gain in log-likelihood, or -1 for a family that has no score."""
    likelihood = score.under(LogLikelihood())
    if given is None:
        scores = likelihood.singles
        gains = np.maximum(scores - scores.diagonal()[:, None], 0)  # Less would be rounding.
    else:
        parents = padded([() if child == given else (given,) for child in range(score.n)])
        scores = likelihood.additions(score.variables, parents)
        gains = scores - scores.diagonal()[:, None]
    return np.where(scores > likelihood.floor, gains / likelihood.scale, -1.0)


class ScoreWrapper(
    LocalScore,
    Bounded,
    ScoresLevels,
    SelectsOnDevice,
    Subsampled,
    ScreensTriples,
    HasCovariance,
    Linearisable,
    Listed,
    WeighsEdges,
):
    """A score made from another, which may have any ability and may override any default.

    All of those are abstract here, so a wrapper that forgets one cannot be created.
    """

    @abstractmethod
    def additions(self, children: Positions, parents: Positions) -> Integers: ...

    @abstractmethod
    def best_additions(
        self, children: Positions, parents: Positions, wanted: Wanted
    ) -> BestAdditions: ...

    @abstractmethod
    def _singles(self) -> Integers: ...

    @abstractmethod
    def level_seconds(self, n_families: float, n_parents: int) -> float: ...

    @abstractmethod
    def additions_seconds(self, n_parents: int) -> float: ...

    @abstractmethod
    def under(self, score: Score) -> LocalScore: ...
