"""The parts of the annealer, each against a naive twin. The final climb would hide their faults."""

import math
from dataclasses import replace
from itertools import combinations, pairwise, product

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn._families import Families, as_batch, padded, unpadded
from gpubn._family_scores import FamilyScores
from gpubn._learning.plan import make_plan
from gpubn._scoring import packed
from gpubn._scoring import rows as table_rows
from gpubn._table import encode
from gpubn.search._anneal.chain import new_chain, new_scratch, sets_of, uses_of
from gpubn.search._anneal.growth import GrowingCache
from gpubn.search._anneal.move import move
from gpubn.search._anneal.patches import Patches, anneal_patches, draw_patches
from gpubn.search._anneal.rounds import Round
from gpubn.search._anneal.splice import Solution, even_keys, splice
from gpubn.search._anneal.table import anneal_table
from gpubn.search._monitor import Monitor
from tests import naive

SCALE = 2.0**20


def random_sets(random, n, lacking=None):
    """{(child, parents): nats}. Every child but `lacking` has the empty set."""
    return {
        (child, parents): round(random.normal(size, 1.5) * SCALE) / SCALE
        for child in range(n)
        for size in range(child == lacking, 4)
        for parents in combinations([x for x in range(n) if x != child], size)
        if size < 1 + (child == lacking) * 2 or random.random() < 0.4
    }


def cache_of(sets, n):
    scores = (np.array(list(sets.values())) * SCALE).astype(np.int64)
    return FamilyScores.of(n, [Families(*as_batch(list(sets)), scores)], SCALE)


def best_under(sets, keys):
    """Each child's best score among the sets with lower keys."""
    best = [-math.inf] * len(keys)
    for (child, parents), nats in sets.items():
        if all(keys[x] < keys[child] for x in parents):
            best[child] = max(best[child], nats)
    return best


def chain_at(cache, keys):
    return new_chain(keys, cache.rows_for_order(np.argsort(keys).tolist()), len(cache.scores))


def graph_of(dag):
    return nx.DiGraph(dict(enumerate(dag))).reverse()


def solution_of(cache, order):
    rows = cache.rows_for_order(order)
    return Solution(cache.parents[rows], cache.scores[rows], even_keys(order))


def problem_of(frame, **options):
    dataset = encode(frame, {})
    return make_plan(dataset.index, **options).problem(packed.PackedTable(dataset, "numpy"))


@pytest.mark.parametrize("temperature", [0.3, 3.0])
@pytest.mark.parametrize("seed", range(6))
def test_a_move_draws_each_place_by_its_length_and_its_score(seed, temperature):
    random, n, n_draws = np.random.default_rng(seed), 6, 500
    keys, x = random.random(n), seed % n
    # A child that needs a parent bars some places altogether.
    sets = random_sets(random, n, lacking=int(np.argsort(keys)[1]) if seed % 2 else None)
    ends = [0, *sorted(np.delete(keys, x)), 1]
    weights = []
    for left, right in pairwise(ends):
        moved = np.where(np.arange(n) == x, (left + right) / 2, keys)
        weights.append((right - left) * math.exp(sum(best_under(sets, moved)) / temperature))
    expected = np.array(weights) / sum(weights)

    cache, drawn = cache_of(sets, n), []
    arrays, scratch = (sets_of(cache), uses_of(cache)), new_scratch(n)
    # Evenly spread numbers in place of random ones leave next to no noise.
    for step in range(n_draws):
        chain, for_key = chain_at(cache, keys), (step + 1) * 0.618034 % 1
        move(*arrays, chain, scratch, x, temperature, (step + 0.5) / n_draws, for_key)
        drawn.append(chain.keys[x])
        if step % 25 == 0:
            assert list(cache.scores[chain.rows] / SCALE) == best_under(sets, chain.keys)
    assert np.histogram(drawn, ends)[0] / n_draws == pytest.approx(expected, abs=0.012)


@pytest.mark.parametrize("max_loss", [0.0, math.inf])
def test_a_patch_moves_only_its_members_and_is_undone_if_it_loses(max_loss):
    random, n = np.random.default_rng(0), 7
    sets = random_sets(random, n)
    cache = cache_of(sets, n)
    chain, changes = chain_at(cache, random.random(n)), []
    for _ in range(30):
        keys, members = chain.keys.copy(), random.permutation(n)[:3].astype(np.int32)
        patches = Patches(members[None], np.full((1, 2), 5.0), max_loss)
        arrays = sets_of(cache), uses_of(cache), chain, new_scratch(n)
        anneal_patches.plain(*arrays, patches, random.random((1, 2, 3, 2)))
        assert set(np.flatnonzero(chain.keys != keys)) <= set(members)
        assert list(cache.scores[chain.rows] / SCALE) == best_under(sets, chain.keys)
        changes.append(sum(best_under(sets, chain.keys)) - sum(best_under(sets, keys)))
    assert max(changes) > 0
    assert (min(changes) < 0) == (max_loss > 0)


def test_a_patch_is_a_variable_with_those_nearest_to_it():
    dag = [(x - 1,) if 0 < x < 30 else () for x in range(34)]
    for patch in draw_patches(padded(dag), 40, 7, np.random.default_rng(0)).tolist():
        distances = nx.shortest_path_length(graph_of(dag).to_undirected(), patch[0])
        nearest = sorted(distances.values())[:7]
        assert len(set(patch)) == 7
        assert [distances[x] for x in patch[: len(nearest)]] == nearest


@pytest.mark.parametrize("seed", range(20))
def test_a_splice_is_the_best_mixture_of_whole_components(seed):
    random, n = np.random.default_rng(seed), 9
    near = {f: x for f, x in random_sets(random, n).items() if all(abs(f[0] - p) < 3 for p in f[1])}
    cache = cache_of(near, n)
    orders = (np.argsort(np.arange(n) + 4 * random.random(n)).tolist() for _ in range(2))
    both = [solution_of(cache, order) for order in orders]
    union = nx.compose(*(graph_of(each.dag) for each in both))
    components = [sorted(members) for members in nx.strongly_connected_components(union)]
    totals = [
        sum(each.scores[members].sum() for each, members in zip(picks, components, strict=True))
        for picks in product(both, repeat=len(components))
    ]
    spliced = splice(*both)
    assert spliced.total == max(totals)
    for child, parents in enumerate(spliced.dag):
        assert near[child, parents] * SCALE == spliced.scores[child]
        assert all(spliced.keys[x] < spliced.keys[child] for x in parents)


@pytest.mark.parametrize("seed", range(5))
def test_merging_keeps_the_undominated_sets_in_order_despite_ties(seed):
    random, n = np.random.default_rng(seed), 6
    scores = {family: round(nats) for family, nats in random_sets(random, n).items()}

    def scored(families):
        return Families(*as_batch(families), np.array([scores[each] for each in families]))

    arrived = [(child, ()) for child in range(n)]
    cache, every = FamilyScores.of(n, [scored(arrived)], SCALE), list(scores)
    for _ in range(4):
        new = [every[at] for at in random.integers(len(every), size=30)]
        cache, arrived = cache.merged(scored(new)), [*arrived, *new]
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
        assert list(zip(cache.children.tolist(), unpadded(cache.parents), strict=True)) == expected
        assert cache.scores.tolist() == [scores[each] for each in expected]


@pytest.mark.parametrize("seed", range(4))
def test_growth_caches_the_undominated_sets_around_a_graph(seed):
    frame, n = naive.random_frame(seed, 6, 1500, most_parents=3), 6
    constraints = naive.random_constraints(seed, list(frame)) if seed % 2 else gpubn.Constraints()
    problem = problem_of(frame, constraints=constraints, max_parents=3)
    rules, names = problem.rules, problem.rules.index.names
    growing = GrowingCache(problem)
    growing.extend_smallest()
    known = set(zip(growing.cache.children.tolist(), unpadded(growing.cache.parents), strict=True))
    best = solution_of(growing.cache, rules.repaired(range(n)))
    growing._promising = lambda keys: np.zeros(0, dtype=np.int64)
    growing.grow(best, Round([], np.zeros(len(growing.cache.scores), dtype=np.int64)), 0)

    for child, parents in enumerate(best.dag):
        optional = set(parents) - set(rules.required[child])
        for stem in [set(parents), *(set(parents) - {x} for x in optional)]:
            known |= {(child, tuple(sorted({*stem, x} - {child}))) for x in range(n)}
        known |= {(x, tuple(sorted({child, *parents} - {x}))) for x in parents}
    scores = {
        (child, parents): naive.family_score(
            frame, names[child], [names[x] for x in parents], "bic"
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
    cache = growing.cache
    families = zip(cache.children.tolist(), unpadded(cache.parents), strict=True)
    assert dict(zip(families, cache.scores / cache.scale, strict=True)) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(3))
def test_a_search_from_a_sample_ends_on_the_optimum_for_all_rows(seed, monkeypatch):
    monkeypatch.setattr(packed, "_MIN_SAMPLE", 40)
    frame = naive.random_frame(seed, 6, 3000, most_parents=3)
    assert problem_of(frame).score.coarser().coarser().n_rows == 3000 // 64
    result = gpubn.learn(frame, "anneal", backend="numpy")
    assert result.score == pytest.approx(naive.optimum(frame, "bic"))
    shuffled = frame.sample(frac=1, random_state=0).iloc[:, ::-1]
    assert set(gpubn.learn(shuffled, "anneal", backend="cpu").graph.edges) == set(
        result.graph.edges
    )


def test_a_search_from_the_answer_for_other_rows_ends_on_its_own_optimum():
    start = anneal_table(problem_of(naive.random_frame(0, 5, 500)), Monitor())
    frame = naive.random_frame(1, 5, 500)
    problem = replace(problem_of(frame), start=start)
    found = anneal_table(problem, Monitor())
    assert problem.score.total(found.dag) == pytest.approx(naive.optimum(frame, "bic"))


@pytest.mark.parametrize("seed", range(3))
def test_structural_em_from_a_sample_does_as_well_as_from_all_rows(seed, monkeypatch):
    frame = naive.random_frame(seed, 5, 4000)
    frame = frame.mask(np.random.default_rng(seed).random(frame.shape) < 0.2)
    direct = gpubn.learn(frame, missing="em")
    monkeypatch.setattr(packed, "_MIN_SAMPLE", 300)
    assert gpubn.learn(frame, missing="em").score == pytest.approx(direct.score, abs=1)


def sampled_rows(frame, **options):
    sample = packed.PackedTable(encode(frame, options), "numpy").coarser()
    return sorted(sample.dataset.codes.T.tolist())


def test_the_sample_of_a_table_with_missing_values_ignores_the_order_of_rows(monkeypatch):
    monkeypatch.setattr(packed, "_MIN_SAMPLE", 100)
    frame = naive.random_frame(0, 6, 4000)
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.2)
    assert sampled_rows(frame, missing="em") == sampled_rows(frame[::-1], missing="em")


def test_the_sample_is_the_same_where_the_order_of_rows_hides_their_repeats(monkeypatch):
    monkeypatch.setattr(packed, "_MIN_SAMPLE", 100)
    monkeypatch.setattr(table_rows, "_MIN_ROWS", 1000)
    distinct = pd.DataFrame(np.random.default_rng(0).integers(0, 4, (1000, 20)))
    end_to_end = pd.concat([distinct] * 4)
    sample = sampled_rows(end_to_end)
    assert len(sample) == 1000 // 8
    assert sample == sampled_rows(end_to_end.sort_index())


def test_structural_em_stopped_on_its_sample_scores_a_filled_table(monkeypatch):
    monkeypatch.setattr(packed, "_MIN_SAMPLE", 100)
    frame = naive.random_frame(0, 5, 4000)
    gapped = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.2)
    result = gpubn.learn(gapped, missing="em", time_limit=0)
    assert not result.graph.edges
    assert result.score == pytest.approx(gpubn.score(result.graph, frame), rel=0.02)
