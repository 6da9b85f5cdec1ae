"""Exact answers for one set of evidence: posteriors, the likeliest row, conditional draws.

Each takes the families that its question needs, turns them into factors over the hidden states,
and propagates on their junction tree. Where that cannot be done, it raises `NoExactAnswer`.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from gpubn._arrays import Floats
from gpubn._network.conditionals.table import TableSampler
from gpubn._network.evidence import Evidence
from gpubn._network.inference import propagation
from gpubn._network.inference.cases import Cases, n_combinations
from gpubn._network.inference.factors import Factors, Reduction, query_limits
from gpubn._network.inference.junction_tree import NoExactAnswer, Scope
from gpubn._network.inference.normal import Normals, with_drawn_numbers
from gpubn._network.inference.propagation import ImpossibleError, Product
from gpubn._network.inference.relevance import relevant
from gpubn._network.inference.sampling import Draw, fill
from gpubn._network.inference.values import CELLS_AT_ONCE
from gpubn._network.model import Lines, Model

# With more cells than this for each variable, leaving the observed variables out of the whole
# network's tree saves more time than building a tree without them takes.
_CELLS_WORTH_NEW_TREE = 50_000
_USE_SAMPLING = 'Use method="weighting", which needs little memory, or ask about fewer variables.'


class Mixture(NamedTuple):
    """The posterior of a continuous variable: a normal for each combination of some states."""

    weights: Floats
    means: Floats
    sds: Floats


def posterior(
    model: Model, targets: Sequence[int], evidence: Evidence, advice: str = _USE_SAMPLING
) -> Floats:
    """P(discrete targets | evidence), flattened with the last target varying fastest."""
    known = _known(model, evidence)
    free = tuple(at for at in targets if at not in known)
    with _naming(evidence):
        product = _product(model, relevant(model, free, evidence), evidence, advice, free)
        product.tree.require_memory(advice, keep_cliques=False)
        weights = propagation.collect(product, keep_cliques=False).messages[-1]
    chances: Floats = weights / weights.sum()
    if len(free) == len(targets):
        return chances
    return _with_known(
        model, [at for at in targets if model.arities[at] > 1], known, chances
    ).ravel()


def marginals(model: Model, evidence: Evidence, advice: str) -> Floats:
    """The posterior of each discrete variable, one after another as `model.offsets` has them."""
    n = len(model.variables)
    with _naming(evidence):
        if model.is_tabular and model.whole_tree.n_cells <= _CELLS_WORTH_NEW_TREE * n:
            product = _whole(model, evidence)
        else:
            product = _product(model, range(n), evidence, advice)
        product.tree.require_memory(advice, keep_cliques=True)
        found = propagation.variable_posteriors(product)
    for at, code in _known(model, evidence).items():
        found[at] = _certain(model.arities[at], code)
    chances = np.concatenate([found[at] for at in sorted(found)])
    # Rounding must not leave a certain state at a hair above 1.
    sizes = np.array(list(filter(None, model.arities)))
    chances /= np.add.reduceat(chances, sizes.cumsum() - sizes).repeat(sizes)
    return chances


def mixtures(model: Model, targets: Sequence[int], evidence: Evidence) -> list[Mixture]:
    """The posterior of each of these continuous variables."""
    numbers = {**model.fixed_numbers, **evidence.numbers}
    free = [at for at in targets if at not in numbers]
    cases = Cases.of_evidence(model, evidence, relevant(model, free, evidence))
    with _naming(evidence):
        factors, product = _factors(cases, "integral", _USE_SAMPLING, targets=free)
        cells = np.ones(len(factors.logs))
        product.tree.require_memory(_USE_SAMPLING, keep_cliques=True)
        starts = factors.starts[factors.widths > 0]
        for source, chances in propagation.factor_posteriors(product).items():
            cells[starts[source] : starts[source] + chances.size] = chances.ravel()
    found = {at: Mixture(np.ones(1), np.array([x]), np.zeros(1)) for at, x in numbers.items()}
    for at in free:
        moments = factors.moments(at)
        found[at] = Mixture(cells[moments.cells], moments.means, moments.sds)
    return [found[at] for at in targets]


def family_posteriors(
    model: Model, children: Iterable[int], evidence: Evidence, advice: str
) -> dict[int, Floats]:
    """P(family | evidence), shaped as its table, for each family that is not wholly observed.

    `children` must hold every variable that bears on those families, as `relevant` finds them.
    All must be discrete.
    """
    known = _known(model, evidence)
    with _naming(evidence):
        product, owners = _of_tables(model, children, evidence)
        product.tree.require_memory(advice, keep_cliques=True)
        found = propagation.factor_posteriors(product)
    return {
        child: _with_known(model, model.families[child], known, found[source])
        for source, child in enumerate(owners)
    }


def likeliest_row(model: Model, evidence: Evidence) -> Floats:
    """The whole row of the greatest probability or density, given evidence without ranges."""
    advice = "Give more evidence, or take the likeliest row of a sample with this evidence."
    every = range(len(model.variables))
    with _naming(evidence):
        product = _product(model, every, evidence, advice, reduction="maximum")
        product.tree.require_memory(advice, keep_cliques=True)
        codes = {**_known(model, evidence), **propagation.best_codes(product)}
    if not model.continuous:
        return np.array([codes[at] for at in every], np.float64)
    known = Evidence(codes, numbers=evidence.numbers, between=evidence.between)
    return Normals(Cases.of_evidence(model, known, every)).modes()[0][:, 0]


def posterior_sampler(
    model: Model, evidence: Evidence, n_rows: int
) -> Callable[[Lines, np.random.Generator], None]:
    """What fills the evidence's ancestors with draws from their posterior, however rare it is."""
    ancestors = sorted(model.ancestors(evidence.positions))
    with _naming(evidence):
        product = _product(model, ancestors, evidence, "")
        product.tree.require_memory("", keep_cliques=True)
        steps = propagation.conditionals(product)
        draws = [Draw(at, given, TableSampler(weights, n_rows)) for at, given, weights in steps]
    cases = Cases.of_evidence(model, evidence, ancestors)
    numeric, step = (
        [at for at in model.continuous if cases.hidden[at, 0]],
        CELLS_AT_ONCE // len(cases.values) + 1,
    )

    def sample(lines: Lines, rng: np.random.Generator) -> None:
        fill(lines, draws, rng)
        for start in range(0, len(lines[0]) if numeric else 0, step):
            block = slice(start, start + step)
            states = np.array([lines[at][block] for at in (0, *cases.hidden_states)], float)[1:]
            values = with_drawn_numbers(cases, states, rng)
            for at in numeric:
                lines[at][block] = values[at]

    return sample


def _product(
    model: Model,
    children: Iterable[int],
    evidence: Evidence,
    advice: str,
    kept: Scope = (),
    reduction: Reduction = "integral",
) -> Product:
    """The families of `children` given the evidence, as factors over their hidden states."""
    if model.is_tabular:
        return _of_tables(model, children, evidence, kept)[0]
    cases = Cases.of_evidence(model, evidence, children)
    return _factors(cases, reduction, advice, kept)[1]


def _of_tables(
    model: Model, children: Iterable[int], evidence: Evidence, kept: Scope = ()
) -> tuple[Product, list[int]]:
    """Each factor is a view of a table. Also the variable whose table each is."""
    known = _known(model, evidence)
    scopes, factors, owners = [], [], []
    for child in children:
        factor = model.conditionals[child].factor([known.get(at) for at in model.families[child]])
        if child in evidence.likelihoods:
            factor = factor * evidence.likelihoods[child]
        if factor.ndim:
            scopes.append(tuple([at for at in model.families[child] if at not in known]))
            factors.append(factor)
            owners.append(child)
        elif factor == 0:
            raise ImpossibleError
    return Product(model.junction_tree(tuple(scopes), kept), factors), owners


def _factors(
    cases: Cases, reduction: Reduction, advice: str, kept: Scope = (), targets: Sequence[int] = ()
) -> tuple[Factors, Product]:
    model, limits = cases.model, query_limits(cases.model)
    if cases.is_tilted[0] and (reduction == "integral" or model.has_scales):
        raise NoExactAnswer(f"The integral over the unobserved numbers has no formula. {advice}")
    too_large = NoExactAnswer(
        "The exact answer is out of reach: too many combinations of states are open in one "
        f"regression, or beside the same unobserved numbers. {advice}"
    )
    if model.has_scales:
        families = [list(model.families[at]) for at in np.flatnonzero(cases.active[:, 0])]
        sizes = (n_combinations([model.arities[at] for at in x], cases.hidden[x]) for x in families)
        if sum(sizes) > 2 * limits.family:
            raise too_large
    factors = Factors(cases, limits, reduction, targets, split=True)
    if factors.is_partial[0]:
        raise too_large
    product = factors.product(kept)
    if model.has_scales and product.tree.n_cells > limits.messages:
        raise too_large
    return factors, product


def _whole(model: Model, evidence: Evidence) -> Product:
    """Every table, on the one tree that serves any evidence."""
    certain = {at: _certain(model.arities[at], code) for at, code in evidence.observed.items()}
    factors = {at: x.squeeze() for at, x in enumerate(model.tables) if at not in model.constants}
    for at, likelihood in {**evidence.likelihoods, **certain}.items():
        if at in factors:
            factors[at] = factors[at] * likelihood
    return Product(model.whole_tree, list(factors.values()))


def _known(model: Model, evidence: Evidence) -> dict[int, int]:
    return {**model.constants, **evidence.observed}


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
        raise evidence.impossible() from None
