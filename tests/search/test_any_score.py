"""Searches under scores that may be positive, for which the usual pruning rules are false."""

import math
from functools import cache, partial
from itertools import permutations

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn.scores import BIC, EBIC, Custom
from gpubn.search import TAN, Levelwise, NaiveBayes, OrderSearch
from tests import naive

UNPRUNED = Levelwise(min_gain=None, fidelity=False, patience=None, pick="exact")
METHODS = [
    *("auto", "anneal", "exact", "hc", "tabu", "k2", "order", "levelwise", "tree"),
    *(OrderSearch(parents="greedy"), NaiveBayes("v0"), TAN("v0")),
]
KINDS = ["eaic", "light", "ebic", "qnml", "bdeu", "custom"]


class Case:
    """A table with a constant column, options of `learn`, and the naive score that they mean."""

    def __init__(self, kind, has_priors, seed=0, n_rows=60):
        self._random = np.random.default_rng(seed)
        self.frame = naive.random_frame(seed, 4, n_rows).assign(v4=pd.Categorical([0] * n_rows))
        counted, drawn = partial(naive.family_score, self.frame), self._drawn_scores()
        score, self._plain = {
            "light": (BIC(0.25), partial(counted, score="bic", penalty=0.25)),
            "ebic": (EBIC(1), partial(counted, score="ebic", gamma=1)),
            "custom": (Custom(drawn), drawn),
        }.get(kind, (kind, partial(counted, score=kind)))
        edges = list(permutations(sorted(self.frame), 2))[seed % 2 :: 2] if has_priors else []
        self._priors = {edge: self._random.choice([1e-6, 0.7, 0.99, 1 - 1e-6]) for edge in edges}
        self.options = {"score": score, "edge_priors": self._priors}

    def family(self, child, parents):
        chances = (self._priors.get((parent, child), 0.5) for parent in parents)
        return self._plain(child, parents) + sum(math.log(p / (1 - p)) for p in chances)

    def total(self, graph):
        return sum(self.family(child, tuple(graph.pred[child])) for child in graph)

    def _drawn_scores(self):
        """Mostly positive, and with no relation between a set and its subsets."""

        @cache
        def drawn(child, parents):
            random = np.random.default_rng([int(name[1:]) + 1 for name in (child, *parents)])
            return -math.inf if len(parents) == 3 and random.random() < 0.3 else random.normal(3, 5)

        return lambda child, parents: drawn(child, tuple(sorted(parents)))


@pytest.mark.parametrize("has_priors", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_proofs_match_brute_force(kind, has_priors):
    for seed, n_rows in enumerate([4, 30, 200]):
        case = Case(kind, has_priors, seed, n_rows)
        rules = naive.random_constraints(0, case.frame) if seed == 1 else None
        expected = naive.optimum(case.frame, case.family, rules)
        options = case.options | {"constraints": rules}
        proofs = [gpubn.learn(case.frame, method, **options) for method in ("exact", UNPRUNED)]
        proofs.append(gpubn.learn(gpubn.candidates(case.frame, max_parents=None, **options)))
        for result in proofs:
            assert result.optimal
            assert (result.score, case.total(result.graph)) == pytest.approx([expected] * 2)


@pytest.mark.parametrize("has_priors", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_every_method_reports_the_score_of_its_graph(kind, has_priors):
    case = Case(kind, has_priors)
    for method in METHODS if has_priors else [*METHODS, "pc"]:
        result = gpubn.learn(case.frame, method, **case.options)
        assert nx.is_directed_acyclic_graph(result.graph)
        assert result.score == pytest.approx(case.total(result.graph)), method


@pytest.mark.parametrize("kind", KINDS)
def test_no_change_of_one_edge_improves_on_a_climb(kind):
    case = Case(kind, has_priors=True, seed=1)
    result = gpubn.learn(case.frame, "hc", **case.options)
    for edge in permutations(case.frame, 2):
        changed = result.graph.copy()
        (changed.remove_edge if changed.has_edge(*edge) else changed.add_edge)(*edge)
        if nx.is_directed_acyclic_graph(changed):
            assert case.total(changed) <= result.score + 1e-6


@pytest.mark.parametrize(
    ("kind", "has_priors"),
    [("eaic", True), *(pytest.param(x, False, marks=pytest.mark.slow) for x in KINDS[:4])],
)
def test_every_back_end_gives_the_same_graph(backend, kind, has_priors):
    case = Case(kind, has_priors, seed=2, n_rows=200)
    expected = naive.optimum(case.frame, case.family)
    learn = partial(gpubn.learn, case.frame, **case.options)
    assert learn("exact", backend=backend).score == pytest.approx(expected)
    for method in ("hc", "order"):
        found, reference = (learn(method, backend=name) for name in (backend, "numpy"))
        assert (found.score, found.graph.edges) == (reference.score, reference.graph.edges)


def test_priors_apply_to_stored_parent_sets_and_to_resamples(asia):
    sets = gpubn.candidates(asia[:500], max_parents=2)
    edge = next(iter(gpubn.learn(sets).graph.edges))
    against = {edge: 1e-300, edge[::-1]: 1e-300}
    assert not set(against) & set(gpubn.learn(sets, edge_priors=against).graph.edges)
    favoured = {("asia", "smoke"): 1 - 1e-12}
    edges = gpubn.bootstrap(asia[:200], 3, method="hc", edge_priors=favoured).edges
    assert edges.set_index(["parent", "child"])["strength"]["asia", "smoke"] == 1


def test_a_custom_score_is_asked_once_for_each_family():
    asked = []
    gpubn.learn(naive.random_frame(0), score=Custom(lambda *family: asked.append(family) or 0))
    assert len(asked) == len(set(asked)) == 5 * 2**4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": Custom(lambda child, parents: math.nan)}, "gives nan for 'A'"),
        ({"score": Custom(lambda child, parents: None)}, "must give a number"),
        ({"score": Custom(lambda child, parents: -math.inf)}, "no finite score"),
        ({"score": lambda child, parents: 0.0}, r"Custom\(function\)"),
        ({"edge_priors": {("A", "B"): 1}}, "use Constraints"),
        ({"edge_priors": {("A", "A"): 0.5}}, "loop"),
        ({"edge_priors": {("A", "b"): 0.5}}, "Unknown column 'b'"),
        ({"edge_priors": [("A", "B")]}, "must be a dict"),
        ({"edge_priors": {("A", "B"): 0.9}, "method": "pc"}, "cannot use edge_priors"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(gpubn.GpubnError, match=message):
        gpubn.learn(naive.E, **options)
