"""Plain, slow versions of the scores and searches, and small tables, to test against."""

import math
from collections import Counter
from functools import cache, partial
from itertools import combinations, permutations

import networkx as nx
import numpy as np
import pandas as pd

import gpubn

SCORES = ("loglik", "bic", "aic", "k2", "bdeu")


def words(names, text, copies=1):
    """A frame from one word a row."""
    return pd.DataFrame([list(word) for word in text.split()] * copies, columns=list(names))


E = words("AB", "00 00 00 01 10 11 11 11")
K = words("PQY", "00a 00b 01c 01c 10a 10a")
S = words("ABS", "000 011 101 112", 50).astype(int)
X = words("ABC", "000 011 101 110", 50).astype(int)


def regret(n_rows, n_cells):
    """Szpankowski and Weinberger's approximation, as it is printed."""
    a = n_cells / n_rows
    c = 0.5 + 0.5 * math.sqrt(1 + 4 / a)
    return n_rows * (math.log(a) + (a + 2) * math.log(c) - 1 / c) - math.log(c + 2 / a) / 2


def family_score(frame, child, parents, score, ess=1.0, weights=None, penalty=1.0, gamma=None):
    """`frame` holds categoricals."""
    weights = [1] * len(frame) if weights is None else weights
    columns = [frame[name].array for name in (child, *parents)]
    if score == "eaic":
        columns = [x[np.array(weights) > 0].remove_unused_categories() for x in columns]
        weights = [weight for weight in weights if weight > 0]
    r, q = len(columns[0].categories), math.prod(len(x.categories) for x in columns[1:])
    cells, totals = Counter(), Counter()
    rows = Counter(zip(weights, *(x.codes.tolist() for x in columns), strict=True))
    for (weight, *row), times in rows.items():
        if weight:
            cells[tuple(row)] += weight * times
            totals[tuple(row[1:])] += weight * times
    if gamma is None:
        gamma = 0.5 if score in ("ebic", "eaic") else 0
    for_edges = 2 * gamma * math.log(frame.shape[1]) * len(parents)
    if score in ("k2", "bdeu"):
        a = 1 if score == "k2" else ess / (q * r)
        within = sum(math.lgamma(n + a) - math.lgamma(a) for n in cells.values())
        within -= for_edges
        return within + sum(math.lgamma(r * a) - math.lgamma(n + r * a) for n in totals.values())
    likelihood = sum(n * math.log(n / totals[row[1:]]) for row, n in cells.items()) - for_edges
    size = sum(weights)
    if score == "qnml":
        return likelihood - regret(size, q * r) + regret(size, q)
    if score == "eaic":
        return likelihood - q * (r - 1) - math.log(size) / 2 * len(parents)
    score = "bic" if score == "ebic" else score
    cost = {"loglik": 0, "aic": 1, "bic": penalty * math.log(size) / 2}[score]
    return likelihood - cost * q * (r - 1)


def graph_score(frame, graph, score, **options):
    return sum(family_score(frame, x, list(graph.pred[x]), score, **options) for x in frame)


def permits(constraints, parent, child):
    tier = {name: at for at, names in enumerate(constraints.tiers) for name in names}
    return (
        (parent, child) not in constraints.forbidden
        and (constraints.allowed is None or (parent, child) in constraints.allowed)
        and tier.get(parent, -1) <= tier.get(child, math.inf)
    )


def obeys(graph, constraints, max_parents=None):
    return (
        nx.is_directed_acyclic_graph(graph)
        and all(graph.has_edge(*edge) for edge in constraints.required)
        and all(permits(constraints, *edge) for edge in graph.edges)
        and (max_parents is None or max(n for _, n in graph.in_degree) <= max_parents)
    )


def best_parents(frame, score, constraints=None, max_parents=None):
    """A function: the best score of a child among a frozenset of predecessors.

    `score` is a name, or a function of a child and its parents.
    """
    constraints = constraints or gpubn.Constraints()
    scored = cache(score if callable(score) else partial(family_score, frame, score=score))

    @cache
    def best(child, before):
        needed = {parent for parent, own in constraints.required if own == child}
        choices = sorted(x for x in before if permits(constraints, x, child))
        sizes = range(len(choices) + 1 if max_parents is None else max_parents + 1)
        sets = (s for size in sizes for s in combinations(choices, size) if needed <= set(s))
        return max((scored(child, parents) for parents in sets), default=-math.inf)

    return best


def order_score(best, order):
    return sum(best(child, frozenset(order[:at])) for at, child in enumerate(order))


def optimum(frame, score, constraints=None, max_parents=None):
    best = best_parents(frame, score, constraints, max_parents)
    return max(order_score(best, order) for order in permutations(frame.columns))


def random_network(seed, n, most_states=3, most_parents=2):
    random = np.random.default_rng(seed)
    names = [f"v{at}" for at in random.permutation(n)]
    sizes = dict(zip(names, random.integers(2, most_states + 1, n).tolist(), strict=True))
    parents = {
        name: random.permutation(names[:at])[: random.integers(most_parents + 1)].tolist()
        for at, name in enumerate(names)
    }
    tables = {
        name: random.dirichlet([0.5] * sizes[name], [sizes[x] for x in parents[name]])
        for name in names
    }
    return gpubn.Network({name: list(range(sizes[name])) for name in names}, tables, parents)


def random_frame(seed, n=5, n_rows=120, **options):
    return random_network(seed, n, **options).sample(n_rows, seed=seed)


def random_constraints(seed, names):
    a, b, c, d, *rest = np.random.default_rng(seed).permutation(list(names)).tolist()
    edges = [(x, y) for x in names for y in names if x != y]
    return [
        gpubn.Constraints(required=[(a, b), (c, b)], forbidden=[(a, c), (d, a)]),
        gpubn.Constraints(required=[(a, d)], tiers=[[a, b], [c], rest]),
        gpubn.Constraints(allowed=edges[seed % 2 :: 2]),
    ][seed % 3]
