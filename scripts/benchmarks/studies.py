"""The bootstrap's speed, and how well missing values are handled and odd rows are found."""

from statistics import fmean

import joblib
import numpy as np
from scipy.stats import mannwhitneyu

import gpubn
from benchmarks import peers

POLICIES = ("em", "state", "drop", "marginal", "nearest")
RARITIES = ("network", "frequency", "centre", "reference", "projection")


def bootstrap(setup):
    table, n = setup.table("bnlearn/alarm"), setup.scaled(200)
    frame = table.to_frame()
    peer = peers.installed("pybnesian") and peers.search("pybnesian hc", frame, setup.peer_limit)
    for workers, n_jobs in setup.some([("threading", 1), ("threading", 2), ("loky", 2)]):
        with joblib.parallel_config(workers, n_jobs=n_jobs):
            seconds, _ = setup.timed(
                lambda: gpubn.bootstrap(frame, n, method="hc", score="bic", backend=setup.backend),
                8,
            )
        runs = peer and seconds / peer[0]
        yield {"resamples": n, workers: n_jobs, "seconds": seconds, "pybnesian runs": runs}


def missing(setup):
    """Mean structural Hamming distance from the truth, with 20% of cells missing at random."""
    for name in setup.some(["sachs", "child", "insurance", "alarm"]):
        distances = {policy: [] for policy in ("complete", *POLICIES)}
        for seed in setup.some(range(3)):
            truth, frame = setup.sample(name, 5000, seed)
            masked = frame.mask(np.random.default_rng(seed).random(frame.shape) < 0.2)
            for policy, found in distances.items():
                try:
                    table = gpubn.Table(masked, missing=policy) if policy in POLICIES else frame
                except gpubn.GpubnError:  # No row is complete.
                    found.append(truth.graph.number_of_edges())
                else:
                    found.append(gpubn.compare(setup.learn(table), truth).shd)
        yield {"network": setup.label(name)} | {key: fmean(x) for key, x in distances.items()}


def rarity(setup):
    """1% of rows are made odd. The figure is the chance that one ranks above an ordinary row."""
    random, (_, frame) = np.random.default_rng(0), setup.sample("alarm", 10_000)
    codes, n_odd = np.column_stack([frame[x].cat.codes for x in frame]), len(frame) // 100
    changed, mixed = codes.copy(), codes.copy()
    for row in range(n_odd):
        for column in random.permutation(codes.shape[1])[:3]:
            n_states = len(frame.iloc[:, column].cat.categories)
            changed[row, column] = (codes[row, column] + random.integers(1, n_states)) % n_states
        mixed[row] = [random.choice(column) for column in codes.T]
    for kind, table in (("three cells changed", changed), ("cells from other rows", mixed)):
        values = {x: gpubn.rarity(table, x, backend=setup.backend)["rarity"] for x in RARITIES}
        above = {x: mannwhitneyu(own[:n_odd], own[n_odd:]).statistic for x, own in values.items()}
        yield {"odd rows": kind} | {x: u / n_odd / (len(frame) - n_odd) for x, u in above.items()}
