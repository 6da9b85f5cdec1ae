"""The `auto` estimator: a few short rounds of annealing, from OE1's order."""

import numpy as np

from gpubn.search._annealing import Annealing
from gpubn.search._growth import GrowingPool
from gpubn.search._run import Run

_ROUNDS, _SWEEPS, _CHAINS = 4, 12, 3


def annealed_order(outer: Run, start: list[int]) -> list[int]:
    run = outer.nested()
    growing = GrowingPool(run, breadth=0.5)
    annealing = Annealing(run, growing.pool, run.rules.repaired(start))
    for _ in range(_ROUNDS):
        growing.grow([annealing.best], None, 0)
        annealing.use(growing.pool)
        annealing.round(_SWEEPS, _CHAINS)
    return list(np.argsort(annealing.best.keys).tolist())
