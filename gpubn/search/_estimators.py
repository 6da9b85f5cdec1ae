"""Estimating an order of the variables, parents first (Pačekajus 2009, chapter 3)."""

from collections.abc import Iterable, Sequence

import numpy as np

from gpubn._arrays import Floats, Integers
from gpubn._errors import GpubnError, check_choice
from gpubn._names import Name
from gpubn._scoring.counter import Counter
from gpubn._scoring.scorer import Scorer
from gpubn.scores import K2, LogLikelihood, Score
from gpubn.search._branching import heaviest_branching
from gpubn.search._method import require_numba
from gpubn.search._run import Run

ESTIMATORS = ("auto", "oe1", "oe2", "oe3", "oe1r", "oe2r", "oe3r", "random")


def checked_order_option(option: str, order: object) -> str | tuple[Name, ...]:
    order = getattr(order, "order", order)
    if isinstance(order, str):
        return check_choice(option, order, ESTIMATORS)
    if isinstance(order, set | frozenset) or not isinstance(order, Iterable):
        raise GpubnError(f"{option} must be an estimator's name or a list of columns.")
    return tuple(order)


def starting_order(run: Run, order: str | Sequence[Name]) -> list[int]:
    if not isinstance(order, str):
        return run.rules.checked_order(order)
    run.tick("estimating an order")
    return run.rules.repaired(estimate(run, order, K2())[0])


def estimate(run: Run, method: str, score: Score) -> tuple[list[int], Floats]:
    """The order, and each variable's weight. `score` is OE1's."""
    if method == "auto":
        require_numba("auto")
        from gpubn.search._annealed_order import annealed_order

        order = annealed_order(run, estimate(run, "oe1", score)[0])
    elif method == "random":
        order = run.random.permutation(run.n).tolist()
    if method in ("auto", "random"):
        return order, np.argsort(order).astype(np.float64)

    counter = run.scorer.counter
    if method.startswith("oe1"):
        scorer = run.scorer if score == run.scorer.score else Scorer(counter, score)
        gains = scorer.singles - scorer.singles.diagonal()[:, None]
        weights = (np.sign(gains) * (np.abs(gains) > scorer.tolerance)).sum(axis=0) * 1.0
        order = np.argsort(weights, kind="stable").tolist()
    else:
        shared = information(counter)
        totals = shared.sum(axis=0)
        weights = totals / (Scorer(counter, LogLikelihood()).scale * counter.total)
        order = np.argsort(totals, kind="stable").tolist()
        if method.startswith("oe3"):
            order = _read_tree(shared, int(totals.argmax()))
            weights = np.argsort(order).astype(np.float64)
    return (order[::-1] if method.endswith("r") else order), weights


def information(counter: Counter) -> Integers:
    """N times the mutual information of each pair, in fixed point, and 0 on the diagonal."""
    singles = Scorer(counter, LogLikelihood()).singles
    singles -= singles.diagonal().copy()[:, None]
    return np.maximum(singles, 0, out=singles)


def _read_tree(shared: Integers, root: int) -> list[int]:
    """The maximum spanning tree, breadth first from `root`."""
    weights = shared.astype(np.float64)
    weights[root] = -np.inf
    np.fill_diagonal(weights, -np.inf)
    weights[root, root] = 0
    children: list[list[int]] = [[] for _ in range(len(shared) + 1)]
    for child, parent in enumerate(heaviest_branching(weights)):
        children[parent].append(child)
    order = [root]
    for parent in order:
        order += children[parent]
    return order
