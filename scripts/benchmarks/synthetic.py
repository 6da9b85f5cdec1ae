"""Tables whose true graph is known, of the kinds that real ones come in.

Each function gives the edges and the rows. The graphs are random, with a mean degree of 2.7.
"""

import numpy as np
import pandas as pd

from .linear import linear_rows, mixed_rows

DEGREE = 2.7
_SKEWS = (np.exp, lambda z: np.exp(1.5 * z), lambda z: z + z**3, lambda z: -np.exp(-z), np.tanh)
_CURVES = (
    lambda z: z,
    np.tanh,
    np.square,
    np.abs,
    lambda z: np.sin(1.5 * z),
    lambda z: z * (z > 0),
)


def linear(n=35, n_rows=1000, seed=0):
    edges, rows = linear_rows(n, DEGREE, n_rows, seed)
    return [(f"x{a}", f"x{b}") for a, b in edges], pd.DataFrame(rows).add_prefix("x")


def skewed(n=35, n_rows=1000, seed=0):
    """Linear and normal, but seen through increasing maps."""
    (edges, frame), random = linear(n, n_rows, seed), np.random.default_rng([seed, 1])
    return edges, frame.apply(lambda column: _SKEWS[random.integers(len(_SKEWS))](column))


def skewed_noise(n=35, n_rows=1000, seed=0):
    """Linear in the numbers as they are, with noise that has a long tail."""
    return _additive(n, n_rows, seed, _CURVES[:1], lambda random: random.exponential(size=n_rows))


def outliers(n=35, n_rows=1000, seed=0):
    """One row in twenty has a cell that is wrong by 10 to 1,000 standard deviations."""
    (edges, frame), random = linear(n, n_rows, seed), np.random.default_rng([seed, 1])
    cells, rows = frame.to_numpy(copy=True), random.permutation(n_rows)[: n_rows // 20]
    sizes = random.choice([-1, 1], len(rows)) * 10 ** random.uniform(1, 3, len(rows))
    cells[rows, random.integers(n, size=len(rows))] = sizes
    return edges, pd.DataFrame(cells, columns=frame.columns)


def curved(n=35, n_rows=1000, seed=0):
    """Sums of curves, some of them U-shaped."""
    return _additive(n, n_rows, seed, _CURVES, lambda random: random.normal(size=n_rows))


def zeros(n=35, n_rows=1000, seed=0):
    """Every third column is 0 in much of the table, and its children see that 0."""
    return _additive(n, n_rows, seed, _CURVES[:1], lambda x: x.normal(size=n_rows), zero_every=3)


def answers(n=35, n_rows=1000, seed=0):
    """Answers from 1 to 5, cut from linear and normal opinions at uneven places."""
    (edges, frame), random = linear(n, n_rows, seed), np.random.default_rng([seed, 1])
    cuts = np.array([-1.2, -0.4, 0.4, 1.2])
    return edges, frame.apply(lambda x: 1 + np.searchsorted(cuts + random.uniform(-0.5, 0.5), x))


def mixed(n=35, n_rows=1000, seed=0):
    """Half numbers, and half states that follow logistic regressions."""
    return mixed_rows(n, DEGREE, n_rows, seed)


KINDS = (linear, skewed, skewed_noise, outliers, curved, zeros, answers, mixed)


def missing_in_blocks(frame, share=0.15, seed=0):
    """Each row skips each page of about five columns with this chance."""
    random = np.random.default_rng(seed)
    pages = random.permutation(frame.shape[1]) // 5
    return frame.mask((random.random((len(frame), pages.max() + 1)) < share)[:, pages])


def _additive(n, n_rows, seed, shapes, noise, zero_every=None):
    random = np.random.default_rng(seed)
    names, cells, edges = [f"x{at}" for at in random.permutation(n)], {}, []
    for at, name in enumerate(names):
        total = noise(random)
        for parent in np.array(names[:at])[random.random(at) < DEGREE / (n - 1)].tolist():
            term = shapes[random.integers(len(shapes))](_standardised(cells[parent]))
            total += random.choice([-1, 1]) * random.uniform(0.4, 1) * _standardised(term)
            edges.append((parent, name))
        if zero_every and at % zero_every == 0:
            total = np.maximum(total - np.quantile(total, random.uniform(0.2, 0.7)), 0)
        cells[name] = total
    return edges, pd.DataFrame(cells)[sorted(names)]


def _standardised(values):
    return (values - values.mean()) / values.std()
