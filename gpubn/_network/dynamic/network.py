"""The public face of a network over time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from gpubn._errors import check_whole
from gpubn._files import PathLike
from gpubn._graphs.lags import node_text
from gpubn._graphs.pdag import Pdag
from gpubn._memory import require_memory
from gpubn._names import Name
from gpubn._network.dynamic import paths
from gpubn._network.dynamic.forecast import forecast
from gpubn._network.dynamic.history import history_until, read_rows
from gpubn._network.dynamic.inputs import When
from gpubn._network.dynamic.outlook import Outlook
from gpubn._network.dynamic.process import Process
from gpubn._network.inference.queries import SUMMARY
from gpubn._network.inference.units import raw_cells
from gpubn._network.labels import frame_of, labels
from gpubn._network.network import Network
from gpubn._network.synthetic import best_guesses, with_numbers
from gpubn._notebook import Drawable
from gpubn._table import Data, Schema


class DynamicNetwork(Drawable):
    """How each variable depends on the present and on the last few steps. It never changes.

    `learn_dynamic` and `load` return one. Every step after the first `lags` has the same graph
    and the same tables; a separate network gives those first steps.

    >>> import gpubn, pandas as pd
    >>> rows = pd.DataFrame({"day": range(60), "light": ["red", "green", "amber"] * 20})
    >>> dynamic = gpubn.learn_dynamic(rows, time="day")
    >>> list(dynamic.graph.edges)
    [(('light', 1), ('light', 0))]
    >>> dynamic.forecast(rows, 2)["light"].tolist()
    ['red', 'green']
    """

    _constraints = None
    _local = "auto"

    def __init__(self, process: Process) -> None:
        self._process = process

    @property
    def lags(self) -> int:
        """How many steps back a parent may lie."""
        return self._process.lags

    @property
    def graph(self) -> nx.DiGraph[Name]:
        """A copy of the graph. A node is `(name, lag)`, and every edge ends at lag 0, now."""
        names = self._process.index.names
        graph: nx.DiGraph[Name] = nx.DiGraph()
        graph.add_nodes_from(x.name for x in self._schema.variables)
        for child, parents, *_ in sorted(self._process.families(self.lags), key=lambda x: x.child):
            graph.add_edges_from(((names[x], lag), (names[child], 0)) for x, lag in parents)
        return graph

    @property
    def states(self) -> dict[Name, list[Name]]:
        """Each discrete variable's states, which are the same at every step."""
        return {x.name: list(x.states) for x in self._process.variables if not x.continuous}

    @property
    def continuous(self) -> list[Name]:
        """The variables that are numbers."""
        return [variable.name for variable in self._process.variables if variable.continuous]

    @property
    def score(self) -> float | None:
        """The score of the present given the past, in nats; None if EM filled missing values."""
        return self._process.score

    @property
    def notes(self) -> list[str]:
        """What preparation did, how the steps were counted, and anything unusual."""
        return list(self._process.notes)

    @property
    def _schema(self) -> Schema:
        return Schema(self._process.transition.variables[: self._process.n * (self.lags + 1)])

    def _learned_pdag(self) -> Pdag[Name]:
        model, graph = self._process.transition, self.graph
        undecided = (
            model.pdag.relabelled(model.index.names.__getitem__).undirected if model.pdag else ()
        )
        pairs = set(map(frozenset, undecided))
        return Pdag.with_undecided(graph, graph.edges, pairs)

    def cpt(self, name: Name, *, counts: bool = False) -> pd.DataFrame:
        """A variable's table at any step after the first `lags`, as `Network.cpt` gives it.

        Its parents are named as `a[t]` and `a[t-1]`.
        """
        return self._transitions().cpt(self._now(name), counts=counts)

    def coefficients(self, name: Name, *, errors: bool = False) -> pd.DataFrame:
        """A variable's regression at those steps, as `Network.coefficients` gives it.

        Every term's name is text, such as `intercept`, `a[t-1]`, `log(b[t])` or `c[t-1]=high`.
        """
        return self._transitions().coefficients(self._now(name), errors=errors)

    def _transitions(self) -> Network:
        model, inputs = self._process.transition, self._process.inputs
        names = [*(node_text(x.name) for x in self._schema.variables), *(x.name for x in inputs)]
        variables = tuple(replace(x, name=y) for x, y in zip(model.variables, names, strict=True))
        return Network._from_model(replace(model, variables=variables))

    def _now(self, name: Name) -> Name:
        index = self._process.index
        return node_text((index.names[index.position(name)], 0))

    def unroll(self, steps: int, *, start: int = 0) -> Network:
        """An ordinary network over so many steps.

        Its variables are named `(name, step)`, where the first step is 0. For the trend and the
        season, that step lies `start` steps after the first time of the table.
        """
        steps, start = check_whole("steps", steps, 1), check_whole("start", start)
        return Network._from_model(self._process.unrolled(steps, When.entering(start)))

    def sample(
        self, n_units: int, steps: int, *, numbers: bool = False, seed: int = 0
    ) -> pd.DataFrame:
        """A long table of so many independent subjects, each followed for so many steps.

        Subjects count from 0, and times from the first of the table that was learned from.
        `numbers` is as for `Network.sample`.
        """
        process, clock = self._process, self._process.clock
        n_units, steps = check_whole("n_units", n_units), check_whole("steps", steps)
        work = f"A sample of {n_units * steps:,} rows"
        require_memory(24 * n_units * steps * (process.n + 1), work, "Ask for fewer.")
        lines = paths.sampled(
            process, n_units, steps, np.random.default_rng(check_whole("seed", seed))
        )
        for at, variable in enumerate(process.variables):
            if variable.continuous and n_units:
                lines[at] = raw_cells(variable, lines[at], np.median(lines[at], 1, keepdims=True))
        frame = frame_of(process.variables, (line.T.ravel() for line in lines))
        if numbers:
            frame = with_numbers(process.variables, frame, seed)
            firsts = np.arange(n_units).repeat(steps) * steps
            for at in process.static:
                frame.isetitem(at, frame.iloc[firsts, at].array)
        ticks = np.tile(np.arange(steps), n_units)
        times = clock.times(ticks.astype(np.float64))
        frame.insert(0, clock.time, ticks if times is None else times)
        unit = clock.unit if clock.unit is not None else "(unit)" if "unit" in frame else "unit"
        frame.insert(0, unit, np.arange(n_units).repeat(steps))
        return frame

    def forecast(
        self,
        history: Data,
        steps: int = 1,
        *,
        numbers: bool = False,
        bands: bool = False,
        unknown: str = "error",
        seed: int = 0,
        **preparation: Any,
    ) -> pd.DataFrame:
        """Each variable's likeliest state, or its mean, at the steps after each subject's last row.

        The index holds the subject, if `history` has that column, and `step`, which counts from 1.
        The first column has the times, unless the steps are visits. `plot` draws the result.
        `.attrs["exact"]` is false if the answer rests on simulated paths, which `seed` fixes.
        `.attrs["standard_error"]` is then the largest of any probability or mean.

        Args:
            history: A long table like the one that was learned from, in any order. Without the
                column of times, each subject's rows are successive steps, earliest first.
            numbers: Whether a binned variable gives its mean in place of its likeliest bin.
            bands: Whether each number `x` is followed by the ends of its 95% band, `x 2.5%` and
                `x 97.5%`. They allow for the noise and for the doubt about the coefficients.
            unknown, preparation: As for `Network.predict`.

        Raises:
            GpubnError: A label is unknown, or a time is repeated, or most fall between two steps.
        """
        variables, name = self._process.variables, self._process.clock.time
        found = self._outlook(history, range(len(variables)), steps, unknown, seed, preparation)
        names, columns = ([], []) if found.times is None else ([name], [found.times])
        for variable, own in zip(variables, map(found.by_row, found.answers), strict=True):
            names.append(variable.name)
            columns.append(best_guesses(variable, own, numbers))
            for end in ("2.5%", "97.5%") if bands and variable.continuous else ():
                names.append(f"{variable.name} {end}")
                columns.append(best_guesses(variable, own[:, [SUMMARY.index(end)]], numbers))
        return found.labelled(
            pd.DataFrame(dict(enumerate(columns))).set_axis(labels(names), axis=1)
        )

    def forecast_proba(
        self,
        history: Data,
        target: Name,
        steps: int = 1,
        *,
        unknown: str = "error",
        seed: int = 0,
        **preparation: Any,
    ) -> pd.DataFrame:
        """One variable's distribution in the rows that `forecast` gives, with a column a state.

        A continuous variable has the columns `mean`, `sd`, `2.5%`, `50%` and `97.5%`.
        """
        at = self._process.index.position(target, "target")
        found = self._outlook(history, [at], steps, unknown, seed, preparation)
        variable = self._process.variables[at]
        columns = labels(variable.states or SUMMARY, variable.name)
        return found.labelled(pd.DataFrame(found.by_row(at), columns=columns))

    def _outlook(
        self,
        data: Data,
        targets: Sequence[int],
        steps: int,
        unknown: str,
        seed: int,
        preparation: Mapping[str, Any],
    ) -> Outlook:
        steps, seed = check_whole("steps", steps, 1), check_whole("seed", seed)
        rows = read_rows(process := self._process, data, unknown, preparation)
        history = history_until(process, rows, rows.timeline.lasts())
        return Outlook(process, rows, *forecast(process, history, targets, steps, seed))

    def save(self, path: PathLike) -> None:
        """Write a `.json` file, which `load` reads. For another format, save `unroll(steps)`."""
        from gpubn._formats.dynamic import save

        save(self._process, path)

    def __repr__(self) -> str:
        lags, n_edges = f"{self.lags} lag{'s' * (self.lags > 1)}", self.graph.number_of_edges()
        return f"<DynamicNetwork: {self._process.n} variables, {lags}, {n_edges} edges>"
