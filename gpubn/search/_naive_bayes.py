"""Graphs for classification, in which the target is a parent of every feature."""

from dataclasses import dataclass, replace

import numpy as np

from gpubn._errors import GpubnError
from gpubn._families import Parents
from gpubn._local_score import edge_weights
from gpubn._names import Name, listing
from gpubn._notes import Level, Note
from gpubn.search._method import Method, Outcome, Problem
from gpubn.search._monitor import Monitor
from gpubn.search._rules import Rules
from gpubn.search._tree import is_symmetric, spanning_tree


@dataclass(frozen=True)
class NaiveBayes(Method, name="naive"):
    """The target is the only parent of every other column, unless constraints rule that edge out.

    Attributes:
        target: The column to predict. `NetworkClassifier` and `cross_validate` supply their own.
    """

    target: Name | None = None

    def _search(self, problem: Problem, monitor: Monitor) -> Outcome:
        rules = problem.rules
        target = _position(self.target, rules)
        for child, parents in enumerate(_required_beside(target, rules)):
            if parents:
                raise GpubnError(
                    f"The required edge {rules.edge_name(parents[0], child)} does not fit naive "
                    "Bayes, where the target is the only parent. Use another method."
                )
        monitor.count_iterations()
        dag = _from_target(target, rules)
        return Outcome(dag, notes=_notes(dag, target, rules))

    def _n_families(self, n: int, max_parents: int | None) -> float:
        return n


@dataclass(frozen=True)
class TAN(Method, name="tan"):
    """Tree-augmented naive Bayes (Friedman, Geiger and Goldszmidt 1997).

    Beside the target, each feature but one has another feature as a parent. Those edges are the
    spanning tree of most mutual information given the target, or a forest if constraints allow no
    tree.

    Attributes:
        target: As for `NaiveBayes`.
        root: The feature whose only parent is the target. By default it is the one that shares
            most information with the other features, unless constraints favour another.
    """

    target: Name | None = None
    root: Name | None = None

    def _search(self, problem: Problem, monitor: Monitor) -> Outcome:
        rules, score = problem.rules, problem.score
        target = _position(self.target, rules)
        root = None if self.root is None else rules.index.position(self.root, "root")
        if root == target:
            raise GpubnError(
                f"The root of the tree must be a feature, not the target {self.root!r}."
            )
        naive, required = _from_target(target, rules), _required_beside(target, rules)
        has_room = np.array([len(parents) < rules.parent_limit for parents in naive])
        has_room[[target] if root is None else [target, root]] = False
        for child, parents in enumerate(required):
            if len(parents) > has_room[child]:
                raise GpubnError(
                    f"The required edge {rules.edge_name(parents[-1], child)} does not fit TAN, "
                    "where the target has no parent and each feature has one other at most, within "
                    "max_parents. Use another method."
                )
        shared = edge_weights(score, target)
        shared[target] = shared[:, target] = 0
        if root is None and not rules.constrained and is_symmetric(shared, score):
            root = int(np.where(has_room, shared.sum(axis=1), -np.inf).argmax())
        allowed = rules.allowed & has_room[:, None]
        allowed[:, target] = False
        tree = spanning_tree(shared, allowed, required, root)
        monitor.count_iterations()
        dag = [tuple(sorted(one + other)) for one, other in zip(naive, tree, strict=True)]
        return Outcome(dag, notes=_notes(naive, target, rules))

    def _n_families(self, n: int, max_parents: int | None) -> float:
        return n * n


def aimed_at(method: Method, target: Name | None) -> Method:
    """The method with this target, if it needs one and has none."""
    if isinstance(method, NaiveBayes | TAN) and method.target is None:
        return replace(method, target=target)
    return method


def _position(target: Name | None, rules: Rules) -> int:
    if target is None:
        raise GpubnError(
            "This method needs the column to predict: pass search.NaiveBayes(target) or "
            "search.TAN(target), or give the command --target."
        )
    return rules.index.position(target, "target")


def _from_target(target: int, rules: Rules) -> list[Parents]:
    may_join = rules.allowed[:, target] & (rules.parent_limit > 0)
    return [(target,) if joins else () for joins in may_join | rules.is_required[:, target]]


def _required_beside(target: int, rules: Rules) -> list[Parents]:
    return [tuple(x for x in parents if x != target) for parents in rules.required]


def _notes(naive: list[Parents], target: int, rules: Rules) -> tuple[Note, ...]:
    apart = [rules.index.names[x] for x, own in enumerate(naive) if not own and x != target]
    text = (
        f"The constraints or max_parents keep the target from being a parent of {listing(apart)}."
    )
    return (Note(text, "target_not_parent", Level.DOUBT, apart),) if apart else ()
