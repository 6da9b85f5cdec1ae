"""Chow and Liu's (1968) tree: the most likely graph with one parent a variable."""

from dataclasses import dataclass

import numpy as np

from gpubn._arrays import Flags, Floats
from gpubn._errors import GpubnError
from gpubn._families import Dag, Parents
from gpubn._local_score import LocalScore, edge_weights
from gpubn._names import Name
from gpubn.search._method import Method, Outcome, Problem
from gpubn.search._monitor import Monitor


@dataclass(frozen=True)
class ChowLiu(Method, name="tree"):
    """The spanning tree of most mutual information, or a forest if constraints allow no tree.

    Attributes:
        root: The column with no parent. By default it is the one that shares most information
            with the rest, unless constraints or interventions favour another.
    """

    root: Name | None = None

    def _search(self, problem: Problem, monitor: Monitor) -> Outcome:
        rules, score = problem.rules, problem.score
        root = None if self.root is None else rules.index.position(self.root, "root")
        for child, parents in enumerate(rules.required):
            if len(parents) > (child != root):
                raise GpubnError(
                    f"The required edge {rules.edge_name(parents[-1], child)} does not fit a tree, "
                    "where the root has no parent and the rest have one. Use another method."
                )
        shared = edge_weights(score)
        # Where an edge is worth the same both ways, every root gives the same score.
        if root is None and not rules.constrained and is_symmetric(shared, score):
            root = int(shared.sum(axis=1).argmax())
        dag = spanning_tree(shared, rules.allowed & (rules.parent_limit > 0), rules.required, root)
        monitor.count_iterations()
        return Outcome(dag)

    def _n_families(self, n: int, max_parents: int | None) -> float:
        return n * n / 2


def spanning_tree(gains: Floats, allowed: Flags, required: Dag, root: int | None) -> list[Parents]:
    """The heaviest of the forests with fewest roots. Both matrices are [child, parent]."""
    weights = np.where(allowed, gains, -np.inf)
    if root is not None:
        weights[root] = -np.inf
    # One more root costs more than any choice of edges gains.
    np.fill_diagonal(weights, -2.0 * np.abs(gains).max(axis=1).sum() - 1)
    for child, parents in enumerate(required):
        if parents:
            weights[child] = np.where(np.arange(len(gains)) == parents[0], 0, -np.inf)
    return [() if parent < 0 else (parent,) for parent in heaviest_branching(weights)]


def is_symmetric(gains: Floats, score: LocalScore) -> bool:
    rounding = score.tolerance / score.scale
    return not score.has_uneven_rows and bool(np.abs(gains - gains.T).max() <= rounding)


def heaviest_branching(weights: Floats) -> list[int]:
    """Each variable's parent, or -1, with the largest total of `weights[child, parent]`.

    The diagonal is the weight of having no parent, and -inf rules a choice out. This is the
    algorithm of Chu and Liu (1965) and Edmonds (1967), in O(n²).
    """
    n = len(weights)
    # A group is a variable or a contracted cycle. It keeps, for each parent (n for none), the
    # best weight of an edge in and the member that takes that edge.
    into = {x: np.append(weights[x], weights[x, x]) for x in range(n)}
    takers = {x: np.full(n + 1, x, dtype=np.int32) for x in range(n)}
    group = np.append(np.arange(n), -1)
    chosen: dict[int, tuple[int, int]] = {}
    contracted_into: dict[int, int] = {}
    rooted = {-1}
    for x in range(n):
        path, current = [], int(group[x])
        while current not in rooted:
            row = np.where(group == current, -np.inf, into[current])
            parent = int(row.argmax())
            chosen[current] = int(takers[current][parent]), parent
            into[current] = row - row[parent]
            path.append(current)
            if (current := int(group[parent])) in path:
                cycle, path = path[path.index(current) :], path[: path.index(current)]
                current = len(group) + len(contracted_into)
                rows = np.array([into.pop(member) for member in cycle])
                best = rows.argmax(axis=0), np.arange(n + 1)
                into[current] = rows[best]
                takers[current] = np.array([takers.pop(member) for member in cycle])[best]
                for member in cycle:
                    group[group == member] = current
                    contracted_into[member] = current
        rooted.update(path)

    # An edge into a cycle replaces the one that its taker had inside it.
    parents, replaced = [-1] * n, set()
    for current in sorted(set(chosen), reverse=True):
        if current not in replaced:
            child, parent = chosen[current]
            parents[child] = parent if parent < n else -1
            while child != current:
                replaced.add(child)
                child = contracted_into[child]
    return parents
