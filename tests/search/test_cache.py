"""Scored parent sets and the cache that holds them, each against a naive twin."""

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest

import gpubn
from gpubn._additions import Wanted
from gpubn._families import Families, as_batch, unpadded
from gpubn._family_scores import FamilyScores
from gpubn.search._anneal.chains import CachedMoves
from gpubn.search._anneal.growth import Growth
from gpubn.search._cache import FamilyCache
from gpubn.search._monitor import Monitor
from tests import naive
from tests.search.problems import SCALE, families_in, problem_of, random_sets, scored


@pytest.mark.parametrize("seed", range(5))
def test_merging_keeps_the_undominated_sets_in_order_despite_ties(seed):
    random, n = np.random.default_rng(seed), 6
    scores = {family: round(nats) for family, nats in random_sets(random, n).items()}

    def batch(families):
        return Families(*as_batch(families), np.array([scores[each] for each in families]))

    arrived = [(child, ()) for child in range(n)]
    cache, every = FamilyScores.of(n, [batch(arrived)], SCALE), list(scores)
    for _ in range(4):
        new = [every[at] for at in random.integers(len(every), size=30)]
        cache, arrived = cache.merged(batch(new)), [*arrived, *new]
        expected = [
            (child, parents)
            for child, parents in dict.fromkeys(arrived)
            if all(
                scores[c, p] < scores[child, parents]
                for c, p in arrived
                if c == child and set(p) < set(parents)
            )
        ]
        expected.sort(key=lambda family: (family[0], -scores[family], len(family[1])))
        assert families_in(cache) == expected
        assert cache.scores.tolist() == [scores[each] for each in expected]


@pytest.mark.parametrize("seed", range(4))
def test_growth_caches_the_undominated_sets_around_a_graph(seed):
    frame, n = naive.random_frame(seed, 6, 600, most_parents=3), 6
    constraints = naive.random_constraints(seed, list(frame)) if seed % 2 else gpubn.Constraints()
    problem = problem_of(frame, constraints=constraints, max_parents=3)
    rules, names = problem.rules, problem.rules.index.names
    growth = Growth(problem)
    growth.extend_smallest()
    known = set(families_in(growth.cache.sets))
    best = CachedMoves(problem, Monitor(), growth.cache).solution(rules.repaired(range(n)))
    growth.extend_around([best])
    growth.swap_children([best])

    for child, parents in enumerate(best.dag):
        optional = set(parents) - set(rules.required[child])
        for stem in [set(parents), *(set(parents) - {x} for x in optional)]:
            known |= {(child, tuple(sorted({*stem, x} - {child}))) for x in range(n)}
        known |= {(x, tuple(sorted({child, *parents} - {x}))) for x in parents}
    scores = {
        (child, parents): naive.family_score(
            frame, names[child], [names[x] for x in parents], "eaic"
        )
        for child, parents in known
        if len(parents) <= 3 and set(rules.required[child]) <= set(parents)
        if all(rules.allowed[child, x] for x in parents)
    }
    expected = {
        (child, parents): nats
        for (child, parents), nats in scores.items()
        if all(x < nats for (c, p), x in scores.items() if c == child and set(p) < set(parents))
    }
    sets = growth.cache.sets
    found = dict(zip(families_in(sets), sets.scores / sets.scale, strict=True))
    assert found == pytest.approx(expected)


def test_the_best_within_any_allowed_parents():
    nats = random_sets(np.random.default_rng(0), 5)
    sets = scored(nats, 5)
    for child, *flags in np.ndindex(5, 2, 2, 2, 2, 2):
        allowed = np.array(flags, dtype=bool)
        within = [
            x for (own, parents), x in nats.items() if own == child and all(allowed[[*parents]])
        ]
        assert sets.scores[sets.best_within(child, allowed)] / SCALE == max(within)


def test_the_cache_asks_for_each_lawful_family_once():
    forbidden = gpubn.Constraints(forbidden=[("v3", "v0")])
    problem = problem_of(naive.random_frame(0), constraints=forbidden)
    score, spy = problem.score, Mock(wraps=problem.score)
    spy.configure_mock(n=score.n, scale=score.scale, variables=score.variables)
    cache = FamilyCache(replace(problem, score=spy))
    spy.reset_mock()

    wanted = as_batch([(0, (1,)), (0, (3,)), (0, (1,)), (2, ()), (2, (0, 1))])
    assert cache.add(*wanted)
    assert not cache.add(*wanted)
    children, parents = spy.families.call_args.args
    assert (children.tolist(), unpadded(parents)) == ([0, 2], [(1,), (0, 1)])

    families = [(0, (1,)), (2, (0,)), (0, (1,))]
    for _ in range(2):
        cache.extend(*as_batch(families), Wanted(2, score.tolerance))
        assert np.array_equal(cache.additions(families), score.additions(*as_batch(families)))
    assert [name for name, *_ in spy.mock_calls] == ["families", "best_additions", "additions"]
