"""What one cell of a count table adds to a score, as a 64-bit fixed-point number.

Whole numbers sum exactly in any order, so equivalent graphs tie exactly and every back end makes
the same choices. That needs the same bits from each back end too, and their libraries' logarithms
differ. So these use only `frexp` and IEEE's + − × ÷, in a fixed order and never fused. Each
takes arrays under NumPy and scalars under Numba; the CUDA kernels repeat them step for step.
"""

from typing import Any, NamedTuple

import numpy as np

from gpubn._arrays import Floats, Integers, Positions

# The count of combinations stops here, which keeps a shared prior above zero.
MAX_COMBINATIONS = 1e280
# So many parents of 255 states stay below it.
_NEVER_OVERFLOWING = 100
_OF_PADDING = np.ones(1)


class Term(NamedTuple):
    """A cell of weight w holds n = w · unit rows and adds rint(scale · value), or 0 if w is 0.

    The value is n ln n if `prior` is 0, and otherwise lnΓ(n + a) − lnΓ(a). With q the product of
    the parents' or the set's arities (in their order, held to MAX_COMBINATIONS at each step), s
    the arity of the variable added (1 for none) and r the child's (1 for none):

    - if `shared`, a is prior / (q · s · r) for a cell and prior / (q · s) for a combination;
    - if not, a is prior for a cell and prior · r for a combination.
    """

    scale: float
    unit: float = 1.0
    prior: float = 0.0
    shared: bool = False


def frexp(x: Any) -> Any:
    return np.frexp(x)


def log(x: Any) -> Any:
    mantissa, exponent = frexp(x)
    low = (mantissa < 0.7071067811865476) * 1.0
    mantissa = mantissa + mantissa * low
    z = (mantissa - 1.0) / (mantissa + 1.0)
    w = z * z
    series = 1 / 11 + w * (1 / 13 + w * (1 / 15 + w * (1 / 17 + w * (1 / 19))))
    series = 1.0 + w * (1 / 3 + w * (1 / 5 + w * (1 / 7 + w * (1 / 9 + w * series))))
    return (exponent - low) * 0.6931471805599453 + 2.0 * z * series


def log_gamma(x: Any) -> Any:
    """Stirling's series at x + 8, stepped back down, without the constant that cancels."""
    steps = x * (x + 1.0) * (x + 2.0) * (x + 3.0) * (x + 4.0) * (x + 5.0) * (x + 6.0) * (x + 7.0)
    y = x + 8.0
    v = 1.0 / y
    w = v * v
    series = 1 / 1680 - w * (1 / 1188 - w * (691 / 360360))
    series = 1 / 12 - w * (1 / 360 - w * (1 / 1260 - w * series))
    return (y - 0.5) * log(y) - y + v * series - log(steps)


def cell_value(n: Any, a: float) -> Any:
    """In nats, for n above 0."""
    if a == 0.0:
        return n * log(n)
    return log_gamma(n + a) - log_gamma(a)


def fixed_values(term: Term, weights: Integers, prior: float | Floats) -> Integers:
    """What cells of these weights add, each above 0. Each may have a prior of its own, above 0."""
    n = weights * term.unit
    if isinstance(prior, np.ndarray):
        nats = log_gamma(n + prior) - log_gamma(prior)
    else:
        nats = cell_value(n, prior)
    return np.asarray(np.rint(nats * term.scale), np.int64)


def cell_prior(term: Term, q: Any, s: Any, r: Any) -> Any:
    return term.prior / (q * s * r) if term.shared else term.prior


def combination_prior(term: Term, q: Any, s: Any, r: Any) -> Any:
    return term.prior / (q * s) if term.shared else term.prior * r


def combinations(arities: Positions, sets: Positions) -> Floats:
    """How many combinations of states each set of a batch has, seen or not."""
    factors = np.concatenate((arities, _OF_PADDING)).take(sets.T)
    if len(factors) <= _NEVER_OVERFLOWING:
        return np.asarray(np.multiply.reduce(factors))
    q = np.ones(len(sets))
    for factor in factors:
        q = np.minimum(q * factor, MAX_COMBINATIONS)
    return q


def distinct_priors(
    term: Term, q: Floats, r: Positions, arities: Positions
) -> tuple[Floats, Positions]:
    """Every prior that a batch of families needs when a variable of each of `arities` is added.

    The second array gives their places, as [family, 0 for a cell or 1 for a combination, arity].
    """
    shape = len(q), 2, len(arities)
    if not term.prior:
        return np.zeros(1), np.zeros(shape, dtype=np.int32)
    priors = np.empty(shape)
    priors[:, 0] = cell_prior(term, q[:, None], arities, r[:, None])
    priors[:, 1] = combination_prior(term, q[:, None], arities, r[:, None])
    distinct, places = np.unique(priors, return_inverse=True)
    return distinct, places.reshape(shape).astype(np.int32)
