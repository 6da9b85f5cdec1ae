"""How close each policy for gaps comes to the true graph, with 20% of cells missing at random."""

import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import numpy as np

import gpubn

POLICIES = ("em", "state", "drop", "marginal", "nearest")
NETWORKS = ("sachs", "child", "insurance", "alarm", "hepar2")
MISSING_SHARE = 0.2


def run(networks: Path | None, quick: bool) -> Iterator[dict]:
    """A record for each network and policy: means over samples of the default search's result."""
    n_rows, n_samples = (2000, 1) if quick else (5000, 3)
    for name in ("asia",) if networks is None else NETWORKS[:2] if quick else NETWORKS:
        truth = gpubn.example() if networks is None else gpubn.load(*networks.glob(f"{name}.bif*"))
        samples = [truth.sample(n_rows, seed=seed) for seed in range(n_samples)]
        gapped = [
            sample.mask(np.random.default_rng(seed).random(sample.shape) < MISSING_SHARE)
            for seed, sample in enumerate(samples)
        ]
        for policy in ("no gaps", *POLICIES):
            record = {"work": "gaps", "network": name, "rows": n_rows, "policy": policy}
            frames, missing = (samples, "error") if policy == "no gaps" else (gapped, policy)
            try:
                trials = [_trial(frame, missing, truth) for frame in frames]
            except gpubn.GpubnError as error:  # A wide table may have no complete row.
                yield record | {"refused": str(error)}
            else:
                yield record | {key: fmean(trial[key] for trial in trials) for key in trials[0]}


def _trial(frame, missing: str, truth: gpubn.Network) -> dict[str, float]:
    began = time.perf_counter()
    with warnings.catch_warnings(action="ignore", category=gpubn.GpubnWarning):
        result = gpubn.learn(gpubn.Table(frame, missing=missing))
    seconds, found = time.perf_counter() - began, gpubn.compare(result, truth)
    return {
        "shd": found.shd,
        "missing": len(found.missing),
        "extra": len(found.extra),
        "seconds": seconds,
    }
