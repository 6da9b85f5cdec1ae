"""Estimating an order of the variables, parents first (Pačekajus 2009, chapter 3)."""

from collections.abc import Iterable, Sequence

import numpy as np

from gpubn._arrays import Floats
from gpubn._errors import GpubnError, check_choice
from gpubn._local_score import LocalScore
from gpubn._names import Name
from gpubn.scores import K2, LogLikelihood, Score
from gpubn.search._anneal.table import annealed_order
from gpubn.search._method import Problem
from gpubn.search._monitor import Monitor
from gpubn.search._tree import heaviest_branching

ESTIMATORS = ("auto", "oe1", "oe2", "oe3", "oe1r", "oe2r", "oe3r", "random")


def checked_order_option(option: str, order: object) -> str | tuple[Name, ...]:
    order = getattr(order, "order", order)
    if isinstance(order, str):
        return check_choice(option, order, ESTIMATORS)
    if isinstance(order, set | frozenset) or not isinstance(order, Iterable):
        raise GpubnError(f"{option} must be an estimator's name or a list of columns.")
    return tuple(order)


def starting_order(problem: Problem, monitor: Monitor, order: str | Sequence[Name]) -> list[int]:
    if not isinstance(order, str):
        return problem.rules.checked_order(order)
    monitor.tick("estimating an order")
    return problem.rules.repaired(estimate(problem, monitor, order, K2())[0])


def estimate(
    problem: Problem, monitor: Monitor, method: str, score: Score
) -> tuple[list[int], Floats]:
    """The order, and what it is sorted by: for OE2 in nats over all rows. `score` is OE1's."""
    if method == "auto":
        start = estimate(problem, monitor, "oe1", score)[0]
        weights = _places(annealed_order(problem, monitor.inner(), start))
    elif method == "random":
        weights = _places(problem.random().permutation(problem.n).tolist())
    elif method.startswith("oe1"):
        weights = _helped_less_harmed(problem.score.under(score))
    else:
        weights = _information(problem.score, method.startswith("oe3"))
    order = np.argsort(weights, kind="stable").tolist()
    return (order[::-1] if method.endswith("r") else order), weights


def _places(order: list[int]) -> Floats:
    return np.argsort(order).astype(np.float64)


def _helped_less_harmed(score: LocalScore) -> Floats:
    """OE1: how many variables each one helps as their only parent, less how many it harms."""
    gains = score.singles - score.singles.diagonal()[:, None]
    helped = np.count_nonzero(gains > score.tolerance, axis=0)
    harmed = np.count_nonzero(gains < -score.tolerance, axis=0)
    return np.asarray(helped - harmed, dtype=np.float64)


def _information(score: LocalScore, as_tree: bool) -> Floats:
    """OE2: each variable's mutual information with all the others. OE3: its place in their tree."""
    likelihood = score.under(LogLikelihood())
    # Sums of whole numbers do not depend on the order of the columns.
    shared = np.maximum(likelihood.singles - likelihood.singles.diagonal()[:, None], 0)
    totals = shared.sum(axis=0)
    if as_tree:
        return _places(_read_tree(shared.astype(np.float64), int(totals.argmax())))
    return np.asarray(totals / likelihood.scale)


def _read_tree(weights: Floats, root: int) -> list[int]:
    """The maximum spanning tree, breadth first from `root`."""
    weights[root] = -np.inf
    np.fill_diagonal(weights, -np.inf)
    weights[root, root] = 0
    children: list[list[int]] = [[] for _ in range(len(weights) + 1)]
    for child, parent in enumerate(heaviest_branching(weights)):
        children[parent].append(child)
    order = [root]
    for parent in order:
        order += children[parent]
    return order
