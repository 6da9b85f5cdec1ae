"""Passing messages along a junction tree. Every exact answer for one set of evidence comes here.

Products are taken on plain probabilities, which is quickest. If any cell underflows, as happens
under much evidence, the pass is repeated on logarithms, so that no answer ever suffers from it.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Floats
from gpubn._network.inference.junction_tree import Clique, Input, JunctionTree

_FEW_CELLS = 256
_TINY = float(np.finfo(np.float64).tiny)


class ImpossibleError(Exception):
    """The product of the factors is zero everywhere."""


def log_sum(logs: Floats) -> Floats:
    """ln Σ exp over the first axis."""
    if logs.size < _FEW_CELLS:
        return np.asarray(np.logaddexp.reduce(logs))
    top = np.maximum(logs.max(axis=0), np.finfo(np.float64).min)  # −inf minus itself is NaN.
    shifted = logs - top
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(np.exp(shifted, out=shifted).sum(axis=0)) + top)


class Semiring(NamedTuple):
    """How factors are combined, and how a variable, the first axis, is taken out of the result."""

    one: float
    times: np.ufunc
    eliminate: Callable[[Floats], Floats]


_SUM_PRODUCT = Semiring(1.0, np.multiply, np.add.reduce)
_LOG_SUM_PRODUCT = Semiring(0.0, np.add, log_sum)
_LOG_MAX_PRODUCT = Semiring(0.0, np.add, np.maximum.reduce)


class Product(NamedTuple):
    """Factors, and the tree that sums them."""

    tree: JunctionTree
    factors: Sequence[Floats]
    # Whether they are given as logarithms, because they would underflow as they stand.
    are_logs: bool = False

    @classmethod
    def of_logs(cls, tree: JunctionTree, logs: Sequence[Floats]) -> "Product":
        """Up to a constant factor."""
        try:
            with np.errstate(under="raise"):
                return cls(tree, [_scaled(own, own.max()) for own in logs])
        except FloatingPointError:
            return cls(tree, logs, True)

    def logs(self) -> Sequence[Floats]:
        with np.errstate(divide="ignore"):
            return self.factors if self.are_logs else [np.log(own) for own in self.factors]


class Collected(NamedTuple):
    """What the pass towards the root leaves."""

    # For each clique, if they are kept, the product of its inputs: a row for each combination of
    # its own variables, and a column for each of its separator. A column's scale is arbitrary.
    products: list[Floats]
    # For each clique, the sums of those columns. The last is over the tree's kept variables.
    messages: list[Floats]


def collect(product: Product, *, keep_cliques: bool) -> Collected:
    """Sum the product of the factors, from the leaves of the tree to its root."""
    collected = None
    if not product.are_logs:
        with suppress(FloatingPointError), np.errstate(under="raise"):
            collected = _collect(product.tree, product.factors, _SUM_PRODUCT, keep_cliques)
    collected = collected or _collect_logs(product.tree, product.logs(), keep_cliques)
    if not collected.messages[-1].any():
        raise ImpossibleError
    return collected


def variable_posteriors(product: Product) -> dict[int, Floats]:
    """The marginal of each variable in the normalised product of the factors."""
    found = {}
    for (variables, n_own, shape, _), belief in _beliefs(product):
        own = _sum_middle(belief.reshape(math.prod(shape[:n_own]), -1, 1))
        for axis in range(n_own - 1):
            own = own.reshape(shape[axis], -1)
            found[variables[axis]], own = np.add.reduce(own, 1), np.add.reduce(own, 0)
        if n_own:
            found[variables[n_own - 1]] = own.ravel()
    return found


def factor_posteriors(product: Product) -> dict[int, Floats]:
    """The marginal over each factor's scope, with the factor's own axes."""
    found, (tree, factors, _) = {}, product
    for clique, belief in _beliefs(product):
        own = [(source, shape) for source, shape in clique.inputs if source < len(factors)]
        for source, marginal in _marginals(belief, own):
            found[source] = marginal.squeeze().transpose(np.argsort(tree.axes[source]))
    return found


def conditionals(product: Product) -> Iterator[tuple[int, list[int], Floats]]:
    """Each variable, some that came before it, and its weights given those, on the last axis.

    Drawing from them in turn is drawing from the normalised product.
    """
    products = collect(product, keep_cliques=True).products
    for (variables, n_own, shape, _), own in zip(
        product.tree.cliques[::-1], products[::-1], strict=True
    ):
        sums = [own.reshape(shape)]
        while len(sums) < n_own:
            sums.append(sums[-1].sum(axis=0))
        for axis in reversed(range(n_own)):
            yield variables[axis], variables[axis + 1 :], np.moveaxis(sums[axis], 0, -1)


def best_codes(whole: Product) -> dict[int, int]:
    """The state of each variable where the product of the factors is greatest (Dawid 1992)."""
    tree = whole.tree
    products, messages = _collect(tree, whole.logs(), _LOG_MAX_PRODUCT, keep_cliques=True)
    if messages[-1].max() == -math.inf:
        raise ImpossibleError
    codes: dict[int, int] = {}
    for clique, product in zip(reversed(tree.cliques), reversed(products), strict=True):
        variables, n_own, shape, _ = clique
        own = product.reshape(shape)
        for at in reversed(variables[n_own:]):
            own = own[..., codes[at]]
        best = np.unravel_index(own.argmax(), own.shape)
        codes.update(zip(variables[:n_own], map(int, best), strict=True))
    return codes


def _collect(
    tree: JunctionTree, factors: Sequence[Floats], semiring: Semiring, keep_cliques: bool
) -> Collected:
    one, times, eliminate = semiring
    sources = [factor.transpose(axes) for factor, axes in zip(factors, tree.axes, strict=True)]
    products = []
    for _, n_own, shape, inputs in tree.cliques:
        terms = [sources[source].reshape(lined_up) for source, lined_up in inputs]
        # Small terms come first, so that few multiplications run over the whole clique.
        product = terms[0] if terms else np.array(one)
        for term in terms[1:]:
            product = times(product, term, order="C")
        product = product.reshape(math.prod(shape[:n_own]), -1)
        sources.append(eliminate(product))
        if keep_cliques:
            products.append(product)
    return Collected(products, sources[len(factors) :])


def _collect_logs(tree: JunctionTree, logs: Sequence[Floats], keep_cliques: bool) -> Collected:
    with np.errstate(under="ignore"):
        products, messages = _collect(tree, logs, _LOG_SUM_PRODUCT, keep_cliques)
        # Back to probabilities: each column is scaled to sum to 1, and the root as a whole.
        messages[-1] = np.full_like(root := messages[-1], root.max())
        for at, product in enumerate(products):
            products[at] = _scaled(product, messages[at])
        sums = [product.sum(axis=0) for product in products[:-1]]
        return Collected(products, [*sums, _scaled(root, messages[-1])])


def _beliefs(whole: Product) -> Iterator[tuple[Clique, Floats]]:
    """Each clique with its posterior, from the root outwards (Jensen et al. 1990).

    A clique's product, divided by the message that it sent, is the distribution of its own
    variables given the separator. The separator's posterior comes from the parent.
    """
    products, messages = collect(whole, keep_cliques=True)
    tree, n_factors = whole.tree, len(whole.factors)
    separators = {n_factors + len(messages) - 1: messages[-1] / messages[-1].sum()}
    for clique in reversed(tree.cliques):
        product, message = products.pop(), messages.pop()
        # Where the message is zero, so is the posterior.
        ratio = separators.pop(n_factors + len(messages)).ravel() / np.maximum(message, _TINY)
        # The product of a single input is that input itself, which is not ours to change.
        out = product if len(clique.inputs) > 1 else None
        belief = np.multiply(product, ratio, out=out).reshape(clique.shape)
        if children := [each for each in clique.inputs if each[0] >= n_factors]:
            separators.update(_marginals(belief, children))
        yield clique, belief


def _marginals(belief: Floats, inputs: Sequence[Input]) -> Iterator[tuple[int, Floats]]:
    """The belief summed down to each input's shape. Small inputs share the work on large sums."""
    if belief.size <= _FEW_CELLS:
        for source, shape in inputs:
            yield source, _sum_to(belief, shape)
        return
    shapes = (shape for _, shape in inputs)
    covering = list(accumulate(shapes, lambda a, b: list(map(max, a, b))))
    for source, shape in reversed(inputs):
        belief = _sum_to(belief, covering.pop())
        yield source, _sum_to(belief, shape)


def _sum_to(array: Floats, shape: list[int]) -> Floats:
    """Sum over the axes at which `shape` has 1, and keep them.

    NumPy is slow to sum over scattered short axes, so each run of them is taken as one, in turn.
    """
    sizes = array.shape
    axes = tuple([axis for axis, size in enumerate(shape) if size != sizes[axis]])
    if array.size <= _FEW_CELLS:
        return np.add.reduce(array, axes, keepdims=True)
    start = 0
    for axis in axes:
        if axis - 1 not in axes:
            start = axis
        if axis + 1 not in axes:
            run = math.prod(sizes[start : axis + 1])
            array = _sum_middle(array.reshape(math.prod(shape[:start]), run, -1))
    return array.reshape(shape)


def _sum_middle(array: Floats) -> Floats:
    """Sum three axes over the middle one, by whatever is quickest for the length of the last."""
    before, run, after = array.shape
    summed: Floats
    if array.size <= _FEW_CELLS:
        summed = np.add.reduce(array, 1)
    elif after <= 4 and run * after <= 64:
        summed = array.reshape(before, -1) @ _stacked_identities(run, after)
    else:
        summed = np.einsum("ijk->ik", array)
    return summed


@cache
def _stacked_identities(count: int, size: int) -> Floats:
    return np.tile(np.eye(size), (count, 1))


def _scaled(logs: Floats, log_scale: Floats) -> Floats:
    return np.asarray(np.exp(logs - np.maximum(log_scale, np.finfo(np.float64).min)))
