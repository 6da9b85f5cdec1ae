"""Small simulated studies. Columns that begin with z confound `t` and `y`."""

import numpy as np
import pandas as pd
from scipy.special import expit

import gpubn


def drawn(rng, log_odds):
    return (rng.random(len(log_odds)) < expit(log_odds)).astype(int)


def frame_of(z, **columns):
    return pd.DataFrame(z).add_prefix("z").assign(**columns)


def confounded(rng, z, log_odds, mean, effect=0.5):
    t = drawn(rng, log_odds)
    return frame_of(z, t=t, y=effect * t + mean + rng.normal(size=len(t)))


def effect_in(frame, **options):
    edges = [(name, end) for name in frame if name.startswith("z") for end in "ty"]
    return gpubn.effect([*edges, ("t", "y")], frame, "t", "y", **options)


def holds(found, truth):
    return found.interval[0] <= truth <= found.interval[1]


def coverage(design, n_studies):
    """`design` gives an `Effect` and the truth, from a generator."""
    return np.mean([holds(*design(np.random.default_rng(seed))) for seed in range(n_studies)])
