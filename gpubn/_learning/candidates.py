"""Scored parent sets as users hold them: to save, to load, and to search."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from gpubn._errors import GpubnError
from gpubn._files import PathLike
from gpubn._formats import jkl
from gpubn._formats.source import reading, suffix_of, write_text
from gpubn._graphs.constraints import Constraints
from gpubn._learning.plan import as_listener, make_plan
from gpubn._names import Edge, Name, NameIndex
from gpubn._scoring.definitions import as_score, modelled
from gpubn._scoring.measures import complete_cases
from gpubn._scoring.packed import PackedTable
from gpubn._scoring.stored import StoredScore
from gpubn._table import Data, load
from gpubn._threads import obeying_threads
from gpubn.scores import Score
from gpubn.search._enumeration import enumerate_sets, n_subsets
from gpubn.search._monitor import Listener, Monitor

if TYPE_CHECKING:
    import pandas as pd


class Candidates:
    """Each variable's parent sets with their scores. `learn` takes it in place of a table.

    `gpubn.candidates` and `Candidates.load` return one. A graph learned from it is `optimal`,
    and its `upper_bound` holds, among these sets only.
    """

    _index: NameIndex
    _sets: jkl.Sets

    def __init__(self, *_: object) -> None:
        raise GpubnError("Get candidates from gpubn.candidates(data) or Candidates.load(path).")

    @classmethod
    def _of(cls, names: Sequence[Name], sets: jkl.Sets) -> Self:
        stored = cls.__new__(cls)
        stored._index = NameIndex(names, "variable")
        stored._sets = [sorted(own, key=lambda entry: (-entry[0], len(entry[1]))) for own in sets]
        return stored

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a `.jkl` file, gzipped or not, with variables by number or by name.

        Raises:
            GpubnError: The file is unreadable or broken. The message gives the line.
        """
        with reading(path) as content:
            return cls._of(*jkl.read(content))

    def save(self, path: PathLike, *, numbered: bool = False) -> None:
        """Write a `.jkl` file. `numbered` puts 0, 1, … for the names, as some solvers need."""
        write_text(self._text(numbered), check_jkl_path(path))

    @property
    def columns(self) -> list[Name]:
        """The variables' names."""
        return list(self._index.names)

    def to_frame(self) -> pd.DataFrame:
        """A row for each set, with its `child`, `parents` and `score`; a child's best is first."""
        import pandas as pd

        names = self._index.names
        rows = [
            (names[child], tuple(names[x] for x in parents), score)
            for child, own in enumerate(self._sets)
            for score, parents in own
        ]
        return pd.DataFrame(rows, columns=["child", "parents", "score"])

    @property
    def _score(self) -> StoredScore:
        return StoredScore(self._sets)

    def __len__(self) -> int:
        return sum(map(len, self._sets))

    def __repr__(self) -> str:
        return f"<Candidates: {len(self):,} parent sets for {len(self._sets):,} variables>"

    def _text(self, numbered: bool) -> str:
        return jkl.write(self._index.names, self._sets, numbered)


@obeying_threads
def candidates(
    data: Data,
    *,
    score: str | Score = "auto",
    max_parents: int | None = 3,
    constraints: Constraints | None = None,
    edge_priors: Mapping[Edge, float] | None = None,
    backend: str = "auto",
    threads: int | None = None,
    progress: Listener | bool | None = None,
    **preparation: Any,
) -> Candidates:
    """Score every parent set that can be in a best graph; the rest are safely pruned.

    The arguments are those of `learn`. Measurements are binned, unless `continuous` keeps them.

    Raises:
        GpubnError: There would be too many sets.

    >>> import gpubn
    >>> sets = candidates(gpubn.example().sample(5000), max_parents=2)
    >>> gpubn.learn(sets, "exact").optimal
    True
    """
    score, listener = as_score(score), as_listener(progress)
    dataset = load(data, preparation).binned()
    if dataset.continuous:
        dataset, score = modelled(dataset, score)
    dataset = complete_cases(dataset)
    plan = make_plan(
        dataset,
        score=score,
        max_parents=max_parents,
        constraints=constraints,
        edge_priors=edge_priors,
    )
    table = PackedTable(dataset, backend, threads, n_subsets(plan.rules.n, max_parents))
    problem, monitor = plan.problem(table), Monitor(listener=listener)
    found = enumerate_sets(problem, monitor, plan.rules.parent_limit)
    scores = problem.score.precise(found.children, found.parents).tolist()
    monitor.report("done")
    place = np.argsort(dataset.shown).tolist()
    sets: jkl.Sets = [[] for _ in place]
    for row, parents in enumerate(found.parent_sets(np.arange(len(scores)))):
        members = tuple(sorted(place[x] for x in parents))
        if np.isfinite(scores[row]):  # A custom score may rule a family out.
            sets[place[found.children[row]]].append((scores[row], members))
    return Candidates._of(dataset.columns, sets)


def check_jkl_path(path: PathLike) -> PathLike:
    if suffix_of(path) != ".jkl":
        raise GpubnError(f"Cannot write parent sets to {path}. End its name in .jkl or .jkl.gz.")
    return path


def are_candidates(data: object) -> bool:
    is_file = isinstance(data, str | os.PathLike) and suffix_of(data) == ".jkl"
    return is_file or isinstance(data, Candidates)


def as_candidates(data: Any) -> Candidates | None:
    if not are_candidates(data):
        return None
    return data if isinstance(data, Candidates) else Candidates.load(data)
