"""Exact answers for one set of evidence: posteriors, the best explanation, conditional draws.

Each takes the part of the network that its question needs, and propagates on that part's tree.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Floats
from gpubn._errors import GpubnError
from gpubn._names import listing
from gpubn._network import propagation
from gpubn._network.conditionals.table import TableSampler
from gpubn._network.evidence import Evidence
from gpubn._network.junction_tree import JunctionTree, Scope
from gpubn._network.model import Model
from gpubn._network.propagation import ImpossibleError
from gpubn._network.sampling import Draw

# With more cells than this for each variable, leaving the observed variables out of the whole
# network's tree saves more time than building a tree without them takes.
_CELLS_WORTH_NEW_TREE = 50_000
_USE_SAMPLING = 'Use method="weighting", which needs little memory, or ask about fewer variables.'


class _Product(NamedTuple):
    """The distributions of some variables, given the evidence, and the tree that sums them."""

    tree: JunctionTree
    factors: list[Floats]
    # The variable whose distribution each factor is.
    children: list[int]


def posterior(
    model: Model, targets: Sequence[int], evidence: Evidence, advice: str = _USE_SAMPLING
) -> Floats:
    """P(targets | evidence), flattened with the last target varying fastest."""
    known = {**model.constants, **evidence.observed}
    free = tuple(at for at in targets if at not in known)
    with _naming(evidence):
        tree, factors, _ = _pruned(model, relevant(model, free, evidence), evidence, free)
        tree.require_memory(advice, keep_cliques=False)
        weights = propagation.collect(tree, factors, keep_cliques=False).messages[-1]
    chances: Floats = weights / weights.sum()
    if len(free) == len(targets):
        return chances
    return _with_known(
        model, [at for at in targets if model.arities[at] > 1], known, chances
    ).ravel()


def marginals(model: Model, evidence: Evidence, advice: str) -> Floats:
    """The posterior of every variable, one after another as `model.offsets` places them."""
    with _naming(evidence):
        if model.whole_tree.n_cells <= _CELLS_WORTH_NEW_TREE * len(model.variables):
            tree, factors, _ = _whole(model, evidence)
        else:
            tree, factors, _ = _pruned(model, range(len(model.variables)), evidence)
        tree.require_memory(advice, keep_cliques=True)
        found = propagation.variable_posteriors(tree, factors)
    for at, code in {**model.constants, **evidence.observed}.items():
        found[at] = _certain(model.arities[at], code)
    chances = np.concatenate([found[at] for at in range(len(found))])
    # Rounding must not leave a certain state at a hair above 1.
    chances /= np.add.reduceat(chances, model.offsets[:-1]).repeat(model.arities)
    return chances


def family_posteriors(
    model: Model, children: Iterable[int], evidence: Evidence, advice: str
) -> dict[int, Floats]:
    """P(family | evidence), shaped as its table, for each family that is not wholly observed.

    `children` must hold every variable that bears on those families, as `relevant` finds them.
    """
    known = {**model.constants, **evidence.observed}
    with _naming(evidence):
        tree, factors, children = _pruned(model, children, evidence)
        tree.require_memory(advice, keep_cliques=True)
        found = propagation.factor_posteriors(tree, factors)
    return {
        child: _with_known(model, model.families[child], known, found[source])
        for source, child in enumerate(children)
    }


def best_explanation(model: Model, evidence: Evidence) -> list[int]:
    """Each variable's code in the most probable row, given the evidence."""
    advice = "Give more evidence, or take the likeliest row of a sample with this evidence."
    with _naming(evidence):
        tree, factors, _ = _pruned(model, range(len(model.variables)), evidence)
        tree.require_memory(advice, keep_cliques=True)
        codes = {**evidence.observed, **propagation.best_codes(tree, factors)}
    return [codes.get(at, 0) for at in range(len(model.variables))]


def posterior_draws(model: Model, evidence: Evidence, n_rows: int) -> list[Draw]:
    """Steps that draw the evidence's ancestors from their posterior, however rare it is."""
    with _naming(evidence):
        tree, factors, _ = _pruned(model, sorted(model.ancestors(evidence.positions)), evidence)
        tree.require_memory("", keep_cliques=True)
        products = propagation.collect(tree, factors, keep_cliques=True).products
    draws = []
    for (variables, n_own, shape, _), product in zip(tree.cliques, products, strict=True):
        weights = product.reshape(shape)
        for axis in range(n_own):
            sampler = TableSampler(np.moveaxis(weights, 0, -1), n_rows)
            draws.append(Draw(variables[axis], variables[axis + 1 :], sampler))
            weights = weights.sum(axis=0)
    return draws[::-1]


def relevant(model: Model, targets: Sequence[int], evidence: Evidence) -> list[int]:
    """The variables whose distributions bear on the targets, or can make the evidence impossible.

    They are the ancestors that unobserved variables join to these. The rest only scale the answer.
    """
    positions, observed = evidence.positions, evidence.observed
    ancestors = model.ancestors([*targets, *positions])
    waiting = [*targets, *(at for at in positions if not _factor(model, at, observed).all())]
    found, reached = set(), set(observed)
    while waiting:
        if (child := waiting.pop()) not in found:
            found.add(child)
            for member in model.families[child]:
                if member not in reached:
                    reached.add(member)
                    waiting += [member, *ancestors.intersection(model.children[member])]
    return sorted(found)


def _pruned(
    model: Model, children: Iterable[int], evidence: Evidence, kept: Scope = ()
) -> _Product:
    """The distributions of `children` alone, with no axis for an observed variable."""
    known = {**model.constants, **evidence.observed}
    scopes, factors, owners = [], [], []
    for child in children:
        factor = _factor(model, child, known)
        if child in evidence.likelihoods:
            factor = factor * evidence.likelihoods[child]
        if factor.ndim:
            scopes.append(tuple([at for at in model.families[child] if at not in known]))
            factors.append(factor)
            owners.append(child)
        elif factor == 0:
            raise ImpossibleError
    return _Product(model.junction_tree(tuple(scopes), kept), factors, owners)


def _whole(model: Model, evidence: Evidence) -> _Product:
    """Every distribution, on the one tree that serves any evidence."""
    certain = {at: _certain(model.arities[at], code) for at, code in evidence.observed.items()}
    factors = {at: x.squeeze() for at, x in enumerate(model.tables) if at not in model.constants}
    for at, likelihood in {**evidence.likelihoods, **certain}.items():
        if at in factors:
            factors[at] = factors[at] * likelihood
    return _Product(model.whole_tree, list(factors.values()), list(factors))


def _factor(model: Model, child: int, known: Mapping[int, int]) -> Floats:
    return model.conditionals[child].factor([known.get(at) for at in model.families[child]])


def _certain(arity: int, code: int) -> Floats:
    chances = np.zeros(arity)
    chances[code] = 1
    return chances


def _with_known(
    model: Model, members: Sequence[int], known: Mapping[int, int], chances: Floats
) -> Floats:
    """Give the known members their axes back, with all the weight on the known state."""
    whole = np.zeros([model.arities[at] for at in members])
    part = whole[*(known.get(at, slice(None)) for at in members), ...]
    part[...] = chances.reshape(part.shape)
    return whole


@contextmanager
def _naming(evidence: Evidence) -> Iterator[None]:
    """Name the evidence, should it prove impossible."""
    try:
        yield
    except ImpossibleError:
        settings = (f"{name}={value}" for name, value in evidence.shown.items())
        raise GpubnError(
            f"The evidence has probability zero in this network: {listing(settings)}. "
            "Leave part of it out, or fit with a prior so that nothing is impossible."
        ) from None
