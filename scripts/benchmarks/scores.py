"""What each score gets wrong where rows are few."""

from statistics import mean

import numpy as np

import gpubn

_SCORES = {
    "eaic": "eaic",
    "bic": "bic",
    "bic, penalty 2": gpubn.scores.BIC(penalty=2),
    "ebic": "ebic",
    "ebic, gamma 1": gpubn.scores.EBIC(gamma=1),
    "qnml": "qnml",
    "qnml, gamma 0.5": gpubn.scores.QNML(gamma=0.5),
    "bdeu": "bdeu",
    "bdeu 4, gamma 0.5": gpubn.scores.BDeu(4, gamma=0.5),
}
_SMALL_SAMPLES = [("alarm", 500), ("insurance", 1000), ("child", 500)]
_N_SAMPLES, _NOISE_ROWS, _NOISE_COLUMNS = 10, 63, 200


def scores(setup):
    yield from _small_samples(setup)
    yield from _noise(setup)


def _small_samples(setup):
    """Wrong edges are the structural Hamming distance from the true class."""
    for name, n_rows in setup.some(_SMALL_SAMPLES):
        samples = [setup.sample(name, n_rows, seed) for seed in setup.some(range(_N_SAMPLES))]
        # As when read from a file, a column has only the states that occur.
        samples = [(network, frame.astype(str)) for network, frame in samples]
        wrong = {
            label: mean(
                float(gpubn.compare(setup.learn(frame, score=score), network).shd)
                for network, frame in samples
            )
            for label, score in _SCORES.items()
        }
        yield {"case": f"wrong edges, {setup.label(name)}", "rows": len(samples[0][1])} | wrong


def _noise(setup):
    """The columns are independent, so every edge is wrong. A stronger search finds more."""
    noise = np.random.default_rng(0).normal(size=(_NOISE_ROWS, setup.scaled(_NOISE_COLUMNS)))
    ranks = noise.argsort(axis=0).argsort(axis=0)
    for n_bins in setup.some([2, 3]):
        table = gpubn.Table(ranks * n_bins // _NOISE_ROWS)
        edges = {
            label: len(setup.learn(table, "hc", score=score).graph.edges)
            for label, score in _SCORES.items()
        }
        yield {"case": f"edges in noise, {n_bins} bins", "rows": _NOISE_ROWS} | edges
