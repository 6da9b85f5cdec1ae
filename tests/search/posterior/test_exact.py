"""The exact posterior, against a sum over every DAG and against closed forms."""

import math
from fractions import Fraction
from functools import cache
from itertools import combinations, permutations

import numpy as np
import pandas as pd
import pytest
from scipy.stats import chisquare

import gpubn
from gpubn._families import as_batch
from gpubn._learning.plan import make_plan
from gpubn._progress import on_progress
from gpubn._scoring.packed import PackedTable
from gpubn._table import load
from gpubn.scores import Custom
from gpubn.search._monitor import Monitor
from gpubn.search._posterior.exact import all_sets, sum_exactly
from tests import naive
from tests.search.problems import Watcher, families_in, problem_of, random_sets, scored


def members(mask):
    return tuple(x for x in range(int(mask).bit_length()) if mask >> x & 1)


@cache
def every_dag(n):
    """[graph, child]: the mask of its parents."""
    pairs, graphs = list(combinations(range(n), 2)), []
    for order in permutations(range(n)):
        masks = np.zeros((1 << len(pairs), n), dtype=np.int64)
        for bit, (first, second) in enumerate(pairs):
            masks[:, order[second]] |= (np.arange(len(masks)) >> bit & 1) << order[first]
        graphs.append(masks)
    return np.unique(np.vstack(graphs), axis=0)


@cache
def relations(n):
    """[graph, child, parent] and [graph, descendant, ancestor]."""
    paths = arcs = every_dag(n)[:, :, None] >> np.arange(n) & 1
    for _ in range(n):
        paths = np.minimum(paths + paths @ arcs, 1)
    return arcs, paths


def brute_force(sets, n):
    """Each DAG's probability, and those of the arcs and the ancestors."""
    dags = every_dag(n)
    table = np.array(
        [[sets.get((v, members(x)), -np.inf) for x in range(1 << n)] for v in range(n)]
    )
    scores = table[np.arange(n), dags].sum(axis=1)
    chances = np.exp(scores - scores.max())
    chances /= chances.sum()
    return chances, *(np.tensordot(chances, x, 1) for x in relations(n))


def complete(n, score=lambda child, parents: 0.0):
    sets = [members(x) for x in range(1 << n)]
    return {(v, own): score(v, own) for v in range(n) for own in sets if v not in own}


def solved(sets, n, n_draws=100, threads=1):
    return sum_exactly(scored(sets, n), n_draws, np.random.default_rng(0), threads)


def lists(kind, n):
    random = np.random.default_rng(n)

    def noise():
        return round(random.normal() * 64) / 64

    # As with a million rows: a chain whose directions are open, and rivals within a few nats.
    def chain(child, parents):
        return 3e6 * len({child - 1, child + 1} & set(parents)) - len(parents) + noise()

    if kind == "short":
        return random_sets(random, n, lacking=1)
    scores = {
        "flat": lambda child, parents: 0.0,
        "random": lambda child, parents: 2 * noise(),
        "sparse": lambda child, parents: noise() - 4 * len(parents),
        "chain": chain,
        "copies": lambda child, parents: 7e5 * bool(parents) - len(parents) + noise(),
    }
    return complete(n, scores[kind])


KINDS = ["flat", "random", "sparse", "short", "chain", "copies"]


@pytest.mark.parametrize(("n", "n_dags"), [(4, 543), (5, 29_281)])
@pytest.mark.parametrize("kind", KINDS)
def test_arcs_ancestors_and_draws_are_those_of_all_dags(kind, n, n_dags):
    sets = lists(kind, n)
    chances, arcs, ancestors = brute_force(sets, n)
    assert len(chances) == n_dags
    found = solved(sets, n, n_draws=200_000 if (kind, n) == ("flat", 5) else 40_000)
    assert found.arcs == pytest.approx(arcs, abs=1e-9)
    assert found.ancestors == pytest.approx(ancestors, abs=1e-9)
    assert ((found.arcs >= 0) & (found.arcs <= found.ancestors) & (found.ancestors <= 1)).all()

    drawn = np.append(1 << np.arange(n), 0)[found.draws.sets].sum(axis=1)[found.draws.rows]
    keys, drawn = (x @ (1 << n * np.arange(n)[::-1]) for x in (every_dag(n), drawn))
    assert np.isin(drawn, keys[chances > 0]).all()
    counts = np.bincount(np.searchsorted(keys, drawn), minlength=n_dags)
    # Rare graphs are pooled with one that is not.
    cells = np.where(chances * len(drawn) < 5, chances.argmax(), np.arange(n_dags))
    seen, expected = (np.bincount(cells, x)[np.unique(cells)] for x in (counts, chances))
    assert chisquare(seen, expected * len(drawn)).pvalue > 1e-3


def test_what_is_impossible_or_required_is_exactly_so():
    def obeys(child, parents):
        return (child != 1 or 0 in parents) and (child != 2 or 1 in parents) and 4 not in parents

    sets = {family: score for family, score in lists("random", 5).items() if obeys(*family)}
    found, (_, arcs, ancestors) = solved(sets, 5), brute_force(sets, 5)
    assert found.arcs[1, 0] == found.arcs[2, 1] == found.ancestors[2, 0] == 1
    assert ((found.arcs == 0) == (arcs == 0)).all()
    assert ((found.ancestors == 0) == (ancestors == 0)).all()


def arc_chance(n, odds):
    """Robinson's count of DAGs, with so much weight for each arc, and its derivative."""
    totals, slopes = [1], [0]
    for size in range(1, n + 1):
        totals.append(0), slopes.append(0)
        for k in range(1, size + 1):
            n_free = k * (size - k)
            ways = (-1) ** (k + 1) * math.comb(size, k) * (1 + odds) ** n_free
            totals[size] += ways * totals[size - k]
            slopes[size] += ways * (
                slopes[size - k] + totals[size - k] * n_free * odds / (1 + odds)
            )
    return totals[n], float(slopes[n] / totals[n] / (n * (n - 1)))


@pytest.mark.parametrize("n", [10, pytest.param(15, marks=pytest.mark.slow)])
@pytest.mark.parametrize("cost", [0, 3, 12])
def test_equal_costs_give_the_known_share_of_arcs(n, cost):
    assert arc_chance(10, Fraction(1))[0] == 4_175_098_976_430_598_143
    expected = arc_chance(n, Fraction(math.exp(-cost)))[1] * (1 - np.eye(n))
    found = solved(complete(n, lambda child, parents: -cost * len(parents)), n, n_draws=4000)
    assert found.arcs == pytest.approx(expected, abs=1e-9)
    assert found.draws.arcs() == pytest.approx(expected, abs=0.04)


def test_within_a_fixed_order_the_arcs_are_independent():
    n = 12
    odds = np.tril(np.random.default_rng(0).integers(-3, 3, (n, n)), -1)
    families = [(v, members(x)) for v in range(n) for x in range(1 << v)]
    found = solved({(v, own): float(odds[v, list(own)].sum()) for v, own in families}, n)
    arcs = np.tril(1 / (1 + np.exp(-odds)), -1)
    assert found.arcs == pytest.approx(arcs, abs=1e-10)
    two_apart = 1 - (1 - arcs.diagonal(-2)) * (1 - arcs.diagonal(-1)[1:] * arcs.diagonal(-1)[:-1])
    assert found.ancestors.diagonal(-2) == pytest.approx(two_apart, abs=1e-10)
    assert not np.triu(found.ancestors).any()


@pytest.mark.parametrize("n", [10, pytest.param(15, marks=pytest.mark.slow)])
def test_gaps_of_millions_of_nats_cost_no_precision(n):
    def chain(gain):
        """Every graph that matters holds the whole chain, and pays alike for any further arc."""
        return complete(n, lambda v, own: gain * len({v - 1, v + 1} & set(own)) - 3.0 * len(own))

    near, far = solved(chain(100), n), solved(chain(3e6), n, n_draws=4000)
    assert far.arcs == pytest.approx(near.arcs, abs=1e-8)
    assert far.ancestors == pytest.approx(near.ancestors, abs=1e-8)
    assert far.draws.arcs() == pytest.approx(near.arcs, abs=0.04)


def test_threads_change_nothing():
    sets = random_sets(np.random.default_rng(0), 13)
    one, three = (solved(sets, 13, n_draws=2000, threads=threads) for threads in (1, 3))
    assert (one.arcs == three.arcs).all()
    assert (one.ancestors == three.ancestors).all()
    assert (one.draws.rows == three.draws.rows).all()


def test_one_variable_has_one_graph():
    found = solved({(0, ()): -3.0}, 1)
    assert found.draws.dag(0) == [()]
    assert found.arcs.tolist() == found.ancestors.tolist() == [[0]]


def test_lists_without_an_acyclic_choice_are_refused():
    with pytest.raises(gpubn.GpubnError, match="no acyclic graph"):
        solved({(0, (1,)): 0.0, (1, (0,)): 0.0}, 2)


def test_the_sum_can_be_stopped():
    def stop():
        raise KeyboardInterrupt

    with on_progress(stop), pytest.raises(KeyboardInterrupt):
        solved(lists("flat", 4), 4)


def table(kind, n_rows=300):
    """Five columns. Those of "copies" all but determine each other."""
    random = np.random.default_rng(1)
    frame = naive.random_frame(3, 5, n_rows)
    if kind == "constant":
        frame["v4"] = pd.Categorical([0] * n_rows)
    if kind == "copies":
        flips = random.random((n_rows, 5)) < 0.002
        codes = (np.arange(n_rows) % 2)[:, None] ^ flips
        frame = pd.DataFrame(codes + 2 * (np.arange(n_rows) % 3)[:, None], columns=frame.columns)
        frame = frame.astype("category")
    numbers = random.normal(size=(n_rows, 5)).cumsum(axis=1)
    for x in range({"mixed": 3, "numbers": 5}.get(kind, 0)):
        frame[f"v{x}"] = numbers[:, x] + frame["v4"].cat.codes
    return frame


def ruled_out(child, parents):
    return -math.inf if "v0" in parents and child != "v1" else len(parents) * (child > "v2") / 2


RULES = {
    "constraints": gpubn.Constraints(required=[("v0", "v1")], forbidden=[("v2", "v3")]),
    "edge_priors": {("v3", "v4"): 0.999999, ("v1", "v2"): 0.01, ("v0", "v2"): 0.9},
    "max_parents": 3,
}


def check_against_every_family(problem):
    families = list(complete(5))
    batch = as_batch(families)
    nats = np.where(problem.rules.permit(*batch), problem.score.precise(*batch), -np.inf)
    exact = dict(zip(families, nats.tolist(), strict=True))
    _, arcs, ancestors = brute_force(exact, 5)
    sets = all_sets(problem, Monitor(), 5.0)
    assert np.isfinite([exact[family] for family in families_in(sets)]).all()
    found = sum_exactly(sets, 10, np.random.default_rng(0), 1)
    # The scores of regressions are rounded to about 10⁻⁷ nats.
    tolerance = max(1e-8, 2 / sets.scale)
    assert found.arcs == pytest.approx(arcs, abs=tolerance)
    assert found.ancestors == pytest.approx(ancestors, abs=tolerance)
    return sets


@pytest.mark.parametrize("rules", [{}, RULES], ids=["free", "ruled"])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *(("states", {"score": x}) for x in ("auto", "bic", "bdeu", "k2", Custom(ruled_out))),
        *((kind, {}) for kind in ("constant", "mixed", "numbers")),
        ("mixed", {"local": "conditional"}),
        ("numbers", {"local": "additive"}),
        ("numbers", {"score": "bge"}),
    ],
)
def test_the_listed_sets_give_the_posterior_of_all_sets(kind, options, rules):
    check_against_every_family(problem_of(table(kind), continuous="auto", **options, **rules))


@pytest.mark.parametrize("kind", ["states", "copies"])
def test_on_a_long_table_sets_are_left_out_and_nothing_is_lost(kind, backend):
    problem = problem_of(table(kind, 50_000), backend, score="bic")
    assert len(check_against_every_family(problem).scores) < 5 * 16


def test_interventions_are_scored_on_their_own_rows():
    frame = table("states").assign(set=["v1", None, None] * 100)
    dataset = load(frame, {"intervention": "set"})
    problem = make_plan(dataset).problem(PackedTable(dataset, "numpy"))
    assert problem.score.has_uneven_rows
    check_against_every_family(problem)


def test_a_required_family_is_kept_however_badly_it_scores():
    frame = pd.DataFrame(np.random.default_rng(0).integers(0, 20, (60, 5))).add_prefix("v")
    rules = gpubn.Constraints(required=[(f"v{x}", "v4") for x in range(3)])
    problem = problem_of(frame.astype("category"), score="bic", constraints=rules)
    assert problem.score.of_dag(problem.rules.required)[4] == problem.score.floor
    check_against_every_family(problem)


def test_sets_that_would_take_long_are_not_begun():
    calls = []

    def score(child, parents):
        calls.append(parents)
        return -1.0

    frame, watcher = naive.random_frame(0, 15, 3000), Watcher()
    assert all_sets(problem_of(frame, score=Custom(score)), watcher, 5.0) is None
    assert not watcher.stages
    assert len(calls) <= 2 * 15
    few = all_sets(problem_of(frame, score=Custom(score), max_parents=2), watcher, 5.0)
    assert len(few.scores) == 15 * (1 + 14 + 91)
