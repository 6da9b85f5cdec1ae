"""Small inputs for the parts of a search, and a monitor that presses Ctrl-C."""

from itertools import combinations

import numpy as np

from gpubn._families import Families, as_batch, unpadded
from gpubn._family_scores import FamilyScores
from gpubn._learning.plan import make_plan
from gpubn._scoring.packed import PackedTable
from gpubn._table import load
from gpubn.search._monitor import Monitor

SCALE = 2.0**20


def problem_of(frame, backend="numpy", continuous=(), **options):
    dataset = load(frame, {"continuous": continuous} if continuous else {})
    return make_plan(dataset, **options).problem(PackedTable(dataset, backend))


def random_sets(random, n, lacking=None):
    """{(child, parents): nats}. Every child but `lacking` has the empty set."""
    return {
        (child, parents): round(random.normal(size, 1.5) * SCALE) / SCALE
        for child in range(n)
        for size in range(child == lacking, 4)
        for parents in combinations([x for x in range(n) if x != child], size)
        if size < 1 + (child == lacking) * 2 or random.random() < 0.4
    }


def scored(sets, n):
    scores = (np.array(list(sets.values())) * SCALE).astype(np.int64)
    return FamilyScores.of(n, [Families(*as_batch(list(sets)), scores)], SCALE)


def families_in(sets):
    """The (child, parents) of each row of a `FamilyScores`."""
    return list(zip(sets.children.tolist(), unpadded(sets.parents), strict=True))


class Watcher(Monitor):
    """It hears every step of a search, which `progress` does not, and lists their stages."""

    def __init__(self, on_step=lambda watcher: None):
        super().__init__()
        self.stages, self._on_step = [], on_step

    def tick(self, stage=None):
        if stage is not None:
            self.stages.append(stage)
            self._on_step(self)


def ctrl_c_when(condition):
    def press(watcher):
        if condition(watcher):
            raise KeyboardInterrupt

    return Watcher(press)
