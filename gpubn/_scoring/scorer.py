"""Whole scores of families, penalty included, in the fixed point that searches compare."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeAlias

import networkx as nx
import numpy as np

from gpubn._arrays import Floats, Integers, Positions
from gpubn._backends.protocol import Backend
from gpubn._backends.terms import MOST_COMBINATIONS, Term
from gpubn._memory import require_memory
from gpubn._names import Name, NameIndex
from gpubn._scoring.counter import Counter
from gpubn.scores import Score

# Positions of a variable's parents, ascending; and those of every variable.
Parents: TypeAlias = tuple[int, ...]
Dag: TypeAlias = Sequence[Parents]

# So many parents of 255 states stay below MOST_COMBINATIONS.
_NEVER_OVERFLOWING = 100


def padded(sets: Sequence[Sequence[int]]) -> Positions:
    """A batch of sets as back ends take it."""
    width = max(map(len, sets), default=0)
    rows = [(*members, *(-1,) * (width - len(members))) for members in sets]
    return np.array(rows, dtype=np.int32).reshape(len(sets), width)


def by_position(graph: "nx.DiGraph[Name]", index: NameIndex, where: str) -> list[Parents]:
    dag: list[Parents] = [()] * len(index.names)
    for child in graph:
        parents = sorted(index.position(parent, where) for parent in graph.pred[child])
        dag[index.position(child, where)] = tuple(parents)
    return dag


class Scorer:
    """Scores are whole numbers, `scale` to the nat, and never below `floor`.

    One for each variable sums without overflow. A batch of parent sets is as `padded` gives it.
    """

    def __init__(self, counter: Counter, score: Score) -> None:
        self.counter = counter
        self.score = score
        self.arities = counter.encoded.arities
        self.n = len(self.arities)
        prior, shared = score._dirichlet()
        # No sum over one table's cells passes this many nats.
        self._span = (max(counter.total, counter.encoded.n_rows) + 16) * (1024 if shared else 64)
        self.scale = _finest_scale(self._span * self.n)
        self.term = Term(self.scale, counter.unit, prior, shared)
        self.floor = -int(self._span * self.scale)
        # A gain no larger than this may be rounding.
        self.tolerance = int(1e-11 * counter.total * self.scale) + 256
        self._costs = np.array([score._parameter_cost(total) for total in counter.totals.tolist()])
        # Rounded once, so that equivalent graphs pay exactly the same.
        self.parameter_costs = np.rint(self._costs * self.scale).astype(np.int64)
        self._most_parameters = -self.floor // max(int(self.parameter_costs.max()), 1) + 1
        self._padded_arities = np.append(self.arities, 1).astype(np.float64)

    def families(self, children: Positions, parents: Positions) -> Integers:
        values = self._ask(lambda backend: backend.families, self.term, children, parents)
        return self.penalised(values, children, self.combinations(parents))

    def additions(self, children: Positions, parents: Positions) -> Integers:
        """[b, y] is the score of family b with y too; its own where y is a member already."""
        values = self._ask(lambda backend: backend.additions, self.term, children, parents)
        rows = np.arange(len(children))
        own = values[rows, children]
        q = self.combinations(parents)
        values = self.penalised(values, children[:, None], q[:, None] * self.arities)
        members = np.where(parents < 0, children[:, None], parents)
        values[rows, children] = own = self.penalised(own, children, q)
        values[rows[:, None], members] = own[:, None]
        return values

    @cached_property
    def singles(self) -> Integers:
        """[child, parent] is the score with that one parent; the diagonal is that with none."""
        require_memory(40.0 * self.n**2, f"Scoring the pairs of {self.n:,} columns", "Use fewer.")
        variables = np.arange(self.n, dtype=np.int32)
        joint = self.counter.backend.pairs(self.term)
        if self.term.prior and not self.term.shared:
            margins = np.empty_like(joint)
            for arity in np.unique(self.arities):
                term = self.term._replace(prior=self.term.prior * int(arity))
                row = self.counter.backend.extensions(term, padded([()]), variables[:1])
                margins[self.arities == arity] = row
            joint -= margins
        else:
            joint -= joint.diagonal().copy()
        values = self.penalised(joint, variables[:, None], self._padded_arities[:-1])
        values[variables, variables] = self.families(variables, padded([()] * self.n))
        if masked := self.counter.set_variables:
            values[masked] = self.additions(variables[masked], padded([()] * len(masked)))
        return values

    def dag(self, dag: Dag) -> Integers:
        return self.families(np.arange(self.n, dtype=np.int32), padded(dag))

    def precise(self, children: Positions, parents: Positions) -> Floats:
        """Scores to report: float64 nats, with no floor."""
        term = self.term._replace(scale=_finest_scale(self._span))
        values = self._ask(lambda backend: backend.families, term, children, parents) / term.scale
        log_q = np.log(self._padded_arities)[parents].sum(axis=1)
        beyond = log_q - math.log(MOST_COMBINATIONS)
        if term.shared and (beyond > 0).any():
            # With so small a prior, the score is linear in its logarithm.
            lighter = term._replace(prior=term.prior / math.e)
            lower = self._ask(lambda backend: backend.families, lighter, children, parents)
            values -= np.rint(values - lower / term.scale) * np.maximum(beyond, 0)
        per_combination = self._costs[children] * (self.arities[children] - 1)
        with np.errstate(over="ignore"):
            q = self._padded_arities[parents].prod(axis=1)
            return np.asarray(values - per_combination * np.where(per_combination > 0, q, 0))

    def combinations(self, parents: Positions) -> Floats:
        q = np.ones(len(parents))
        for column in self._padded_arities.take(parents.T):
            q *= column
            if parents.shape[1] > _NEVER_OVERFLOWING:
                np.minimum(q, MOST_COMBINATIONS, out=q)
        return q

    def penalised(self, values: Integers, children: Positions, q: Floats) -> Integers:
        """Take the penalty of q parent combinations from a back end's `values`, in place."""
        parameters = np.minimum(q * (self.arities[children] - 1), self._most_parameters)
        values -= parameters.astype(np.int64) * self.parameter_costs[children]
        return np.maximum(values, self.floor, out=values)

    def _ask(
        self,
        call: Callable[[Backend], Callable[[Term, Positions, Positions], Integers]],
        term: Term,
        children: Positions,
        parents: Positions,
    ) -> Integers:
        """Ask about each child on the rows that count towards its family."""
        if not self.counter.set_variables or not len(children):
            return call(self.counter.backend)(term, children, parents)
        groups = np.where(np.isin(children, self.counter.set_variables), children, -1)
        answers = [
            call(self.counter.backend_for(group))(term, children[rows], parents[rows])
            for group in np.unique(groups).tolist()
            for rows in [groups == group]
        ]
        return np.concatenate(answers)[np.argsort(np.argsort(groups, kind="stable"))]


def _finest_scale(span: float) -> float:
    return 2.0 ** (60 - math.frexp(span)[1])
