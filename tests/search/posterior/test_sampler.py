"""The sampled posterior, against a sum over every DAG and against the exact posterior."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn.scores import BDeu, Custom
from gpubn.search._posterior import chains, sampler
from tests.search.posterior.test_exact import brute_force, complete, every_dag


def noise(n, n_rows=20):
    return pd.DataFrame(np.random.default_rng(n).integers(2, size=(n_rows, n)))


def shares_of_dags(found):
    """For each of `every_dag`, from the draws themselves, which no thinning by `graphs` blurs."""
    sets, rows = found._draws.sets, found._draws.rows
    masks = np.where(sets >= 0, 1 << np.maximum(sets, 0), 0).sum(axis=1)
    times = Counter(map(tuple, masks[rows].tolist()))
    counted = np.array([times[tuple(dag)] for dag in every_dag(rows.shape[1]).tolist()])
    assert counted.sum() == len(rows), "A draw has a cycle."
    return counted / len(rows)


@pytest.mark.parametrize("sizes", [chains._SIZES, (3, 3, 1), (2, 2, 1)])
@pytest.mark.parametrize("kind", ["flat", "real"])
def test_the_moves_leave_the_exact_distribution_over_all_543_dags(asia, monkeypatch, kind, sizes):
    monkeypatch.setattr(chains, "_SIZES", sizes)
    rows = asia[["smoke", "bronc", "dysp", "either"]][:60].set_axis(range(4), axis=1)

    def real(child, parents):
        edges = [(x, child) for x in parents]
        return gpubn.score(edges, rows, BDeu(4)) - gpubn.score([], rows, BDeu(4))

    sets = complete(4, real) if kind == "real" else complete(4)
    score = BDeu(4) if kind == "real" else Custom(lambda child, parents: 0.0)
    found = gpubn.posterior(rows, score=score, exact=False, precision=0.004)
    expected = brute_force(sets, 4)[0]
    assert len(expected) == 543
    # As many independent draws would be about 0.025 away. A prior over orders would be 0.3 away.
    assert np.abs(shares_of_dags(found) - expected).sum() / 2 < 0.04
    n_edges = np.bitwise_count(every_dag(4)).sum(axis=1)
    assert shares_of_dags(found) @ n_edges == pytest.approx(expected @ n_edges, abs=0.015)


def linked(n, n_rows, seed):
    """Numbers with weak and strong edges, so that much is in doubt."""
    random, numbers = np.random.default_rng(seed), np.empty((n_rows, n))
    for child in range(n):
        parents = random.permutation(child)[: random.integers(4)]
        slopes = random.uniform(0.15, 0.8, len(parents)) * random.choice([-1, 1], len(parents))
        numbers[:, child] = numbers[:, parents] @ slopes + random.normal(size=n_rows)
    return pd.DataFrame(numbers).add_prefix("x")


TIERED = gpubn.Constraints(
    required=[("x0", "x5")], forbidden=[("x2", "x3")], tiers=[["x0", "x1"], ["x6", "x7"]]
)


@pytest.mark.parametrize(
    ("n", "options"),
    [
        (8, {}),
        (9, {"constraints": TIERED, "max_parents": 2, "bins": 3}),
        (10, {"edge_priors": {("x1", "x7"): 0.999, ("x0", "x1"): 0.01}, "bins": 2}),
        (11, {"score": "bge"}),
        (12, {"score": "k2"}),
        pytest.param(14, {"bins": 2}, marks=pytest.mark.slow),
    ],
)
def test_sampling_agrees_with_the_exact_sum(n, options):
    frame = linked(n, 200, seed=n)
    exact, sampled = (gpubn.posterior(frame, exact=x, **options) for x in (True, False))
    assert exact.exact
    assert sampled.converged
    assert not sampled.exact
    assert ((exact.arcs > 0.1) & (exact.arcs < 0.9)).sum().sum() >= 4
    assert (sampled.arcs - exact.arcs).abs().max().max() < 0.02
    assert (sampled.ancestors - exact.ancestors).abs().max().max() < 0.03
    assert (sampled.arcs[exact.arcs == 0].fillna(0) == 0).all().all()


def test_a_sum_that_would_take_too_long_gives_way_to_sampling():
    frame = linked(14, 150, seed=3)
    assert not gpubn.posterior(frame, score=Custom(lambda _, parents: -3.0 * len(parents))).exact


@pytest.mark.parametrize("exact", [True, False])
def test_graphs_without_a_finite_score_have_no_posterior(exact):
    score = Custom(lambda child, parents: -np.inf if 1 in parents else 0.0)
    with pytest.raises(gpubn.GpubnError, match=r"for 2\."):
        gpubn.posterior(noise(4), score=score, constraints=gpubn.Constraints([(1, 2)]), exact=exact)
    with pytest.raises(gpubn.GpubnError, match="-inf and not with a large number"):
        gpubn.posterior(noise(4), score=Custom(lambda _, own: -1e12 * (1 in own)), exact=exact)


def test_parents_of_which_no_three_pay_are_found():
    """Each of the four alone is a little better than chance, but not worth its edge."""
    random = np.random.default_rng(2)
    signs = random.choice([-1, 1], (1000, 80))
    chances = 0.5 + 0.045 * signs[:, 1:5].sum(axis=1) + 0.1 * signs[:, 1:5].prod(axis=1)
    signs[:, 0] = np.where(random.random(1000) < chances, 1, -1)
    frame = pd.DataFrame(signs)
    scores = [gpubn.score([(x, 0) for x in range(1, end)], frame) for end in range(1, 6)]
    assert max(scores[1:4]) < scores[0] < scores[4] - 10
    assert gpubn.posterior(frame, precision=0.05).arcs.loc[:4, :4].sum().sum() > 3.8


def test_a_mixed_table_whose_beam_takes_losses(clinic):
    rows = clinic[:120]
    exact, sampled = (gpubn.posterior(rows, exact=x, effort=8) for x in (True, False))
    assert (sampled.arcs - exact.arcs).abs().max().max() < 0.02


def two_modes(n, odds):
    """A path that may point either way, but all of it at once: no block is long enough."""

    def score(child, parents):
        if not parents:
            return np.log(odds) if child == 0 else 0.0
        return 40.0 if parents in ((child - 1,), (child + 1,)) else -40.0

    def with_a_root_at_an_end(child, parents):
        return score(child, parents) - 35.0 * (not parents and 0 < child < n - 1)

    return Custom(with_a_root_at_an_end)


def test_modes_that_no_block_joins_get_their_true_weights():
    found = gpubn.posterior(noise(16), score=two_modes(16, odds=3), max_parents=1)
    assert found.converged
    assert found.arcs.loc[7, 8] == pytest.approx(0.75, abs=0.04)


def test_chains_that_disagree_say_so_and_name_the_pairs(monkeypatch):
    monkeypatch.setattr(chains.Chains, "add_jumps", lambda *_: None)
    with pytest.warns(gpubn.GpubnWarning, match=r"not converged.* → .*0\.00 to 1\.00"):
        found = gpubn.posterior(noise(16), score=two_modes(16, odds=1), max_parents=1, effort=0.05)
    assert not found.converged
    assert found.stop_reason == "converged"
    assert found.standard_error > 0.1
    assert {frozenset(x) for x in found.unsettled} == {frozenset((x, x + 1)) for x in range(15)}
    assert "NOT converged" in repr(found)


def test_lists_that_keep_growing_are_no_convergence():
    """Under a flat score a typical variable has ten parents, in any of half a million sets."""
    with pytest.warns(gpubn.GpubnWarning, match="not converged"):
        found = gpubn.posterior(noise(20), score=Custom(lambda *_: 0.0), effort=0.02, precision=0.1)
    assert not found.converged


def test_large_sets_that_the_lists_never_reach_are_owned_up_to():
    """BDeu puts most of this posterior on sets that leave one row in each cell."""
    frame, options = linked(14, 200, seed=14), {"score": "bdeu", "bins": 3}
    assert gpubn.posterior(frame, **options).arcs.sum().max() > 6
    with pytest.warns(gpubn.GpubnWarning, match="very large sets of parents"):
        assert not gpubn.posterior(frame, exact=False, **options).converged
    assert gpubn.posterior(frame, exact=False, max_parents=4, **options).converged


def test_a_finer_precision_is_met():
    frame = linked(9, 100, seed=1)
    found = gpubn.posterior(frame, score="bge", exact=False, precision=0.004)
    assert 0 < found.standard_error <= 0.004
    assert (found.arcs - gpubn.posterior(frame, score="bge").arcs).abs().max().max() < 0.012


def test_one_seed_gives_one_answer_at_any_number_of_threads():
    frame = linked(20, 200, seed=0)
    one, three, other = (
        gpubn.posterior(frame, bins=3, precision=0.03, threads=threads, seed=seed)
        for threads, seed in ((1, 5), (3, 5), (1, 6))
    )
    assert one.arcs.equals(three.arcs)
    assert [list(x.edges) for x in one.graphs(3)] == [list(x.edges) for x in three.graphs(3)]
    assert 0 < (one.arcs - other.arcs).abs().max().max() < 0.12


def test_scores_of_millions_of_nats_lose_nothing():
    rows = linked(8, 300, seed=2).gt(0).assign(times=1e6)
    exact, sampled = (gpubn.posterior(rows, weights="times", exact=x) for x in (True, False))
    assert (sampled.arcs - exact.arcs).abs().max().max() < 0.04


def test_ctrl_c_among_the_draws_returns_them(monkeypatch):
    def press(self, chains, draws):
        if draws.shape[0] > 1 and draws.ndim == 3:
            raise KeyboardInterrupt
        return grown(self, chains, draws)

    grown = sampler.Sampler._grown
    monkeypatch.setattr(sampler.Sampler, "_grown", press)
    frame = linked(10, 200, seed=4)
    with pytest.warns(gpubn.GpubnWarning, match="Ctrl-C ended the work early"):
        found = gpubn.posterior(frame, bins=3, exact=False)
    assert (found.stop_reason, found.converged) == ("interrupted", False)
    error = (found.arcs - gpubn.posterior(frame, bins=3).arcs).abs().max().max()
    assert 0 < error < 4 * found.standard_error
