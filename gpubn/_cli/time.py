"""Commands for networks over time."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any

import gpubn
from gpubn._cli.app import Json, Outputs, Seed, command
from gpubn._cli.asking import Encoding, Unknown
from gpubn._cli.output import (
    UNDECIDED_KEY,
    check_outputs,
    draw,
    edge_text,
    say,
    say_json,
    show_frame,
    show_network,
    show_notes,
    show_rows,
)
from gpubn._cli.parameters import Argument, Option
from gpubn._cli.searching import Search
from gpubn._cli.sources import Rows, Source, open_dynamic
from gpubn._errors import GpubnError, held_warnings

DynamicFile = Annotated[str, Argument(help="A .json file from gpubn learn-dynamic.")]


@dataclass
class Timing:
    time: Annotated[str | None, Option(help="The column of times.")] = None
    unit: Annotated[str | None, Option(help="The column of subjects, if there are several.")] = None
    lags: Annotated[str, Option(help="How many steps back a parent may lie, or 'auto'.")] = "1"
    step: Annotated[
        str | None, Option(help="Its length, in days for dates; or 'visit' for a row a step.")
    ] = None
    trend: Annotated[str, Option(help="auto, linear or none.")] = "auto"
    season: Annotated[str, Option(help="auto, none, or lengths in steps, as in 7,365.")] = "auto"

    def keywords(self) -> dict[str, Any]:
        """What is no number goes on as text, for the library to check."""
        found: dict[str, Any] = dict(vars(self))
        for name, read in (("lags", int), ("step", float), ("season", _lengths)):
            with suppress(ValueError):
                found[name] = read(found[name] or "")
        return found

    def checked(self) -> dict[str, Any]:
        if self.time is None:
            raise GpubnError(
                "Name the column of times with --time, and that of subjects with --unit."
            )
        return self.keywords()


def _lengths(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]


@command
def learn_dynamic(
    source: Source, timing: Timing, search: Search, output: Outputs = None, as_json: Json = False
) -> None:
    """Learn a network over time from a table with a row for each subject and time.

    A .json file gets the network; .dot, .graphml and .csv get the graph; .svg, .png and .pdf get
    a picture. An edge may name an earlier step, as in --require 'dose[t-1]->pain'.
    """
    from gpubn._formats import write_graph
    from gpubn._formats.dynamic import check_path

    outputs = check_outputs(output, [source.data], "network", "graph", "picture")
    for path in (path for path, kind in outputs.items() if kind == "network"):
        check_path(path)
    options = timing.checked() | search.options()
    table = source.table(time=timing.time, unit=timing.unit)
    with held_warnings() as held:  # Some are notes too, and are to be shown once.
        found = gpubn.learn_dynamic(table, **options)
    show_notes(found.notes, held, table)
    say_json(_as_object(found)) if as_json else say(*_as_lines(found))
    for path, kind in outputs.items():
        if kind == "network":
            found.save(path)
        else:
            (draw if kind == "picture" else write_graph)(found, path)


def _as_object(dynamic: "gpubn.DynamicNetwork") -> dict[str, object]:
    return {
        "variables": list(dynamic._process.index.names),
        "edges": list(dynamic.graph.edges),
        "undecided": dynamic._learned_pdag().undirected,
        **{field: getattr(dynamic, field) for field in ("lags", "score", "notes")},
    }


def _as_lines(dynamic: "gpubn.DynamicNetwork") -> list[str]:
    from gpubn._graphs.lags import node_text

    edges, undecided = dynamic.graph.edges, dynamic._learned_pdag().undirected
    lines = [edge_text(node_text(a), node_text(b), (a, b) in undecided) for a, b in edges]
    if undecided:
        lines.append(UNDECIDED_KEY)
    sizes = f"{dynamic._process.n:,} variables, {len(edges):,} edges"
    return [*lines, sizes if dynamic.score is None else f"Score {dynamic.score:.6f}: {sizes}"]


@command
def forecast(
    network: DynamicFile,
    history: Rows,
    steps: Annotated[int, Option(help="How many steps ahead.")] = 1,
    target: Annotated[
        str | None, Option("--target", "-t", help="Give this variable's whole distribution.")
    ] = None,
    numbers: Annotated[bool, Option("--numbers", help="Means in place of bins.")] = False,
    bands: Annotated[bool, Option("--bands", help="Add each number's 95% band.")] = False,
    unknown: Unknown = "error",
    seed: Seed = 0,
    network_encoding: Encoding = "utf-8",
    output: Outputs = None,
    as_json: Json = False,
) -> None:
    """Forecast the steps that follow each subject's last row. A picture shows the bands."""
    outputs = check_outputs(output, [history.data], "table", "picture")
    dynamic = open_dynamic(network, network_encoding)
    options: Any = history.preparation() | {"unknown": unknown, "seed": seed}
    if target is None:
        frame = rows = dynamic.forecast(
            history.raw(), steps, numbers=numbers, bands=bands, **options
        )
    elif numbers or bands:
        flag = "--numbers" if numbers else "--bands"
        raise GpubnError(f"--target gives a whole distribution. Leave {flag} out.")
    else:
        frame = dynamic.forecast_proba(history.raw(), target, steps, **options)
        is_number = target in map(str, dynamic.continuous)
        rows = frame.rename(columns=lambda state: state if is_number else f"P({target}={state})")
        if (times := frame.attrs["gpubn"].outlook.times) is not None:
            rows.insert(0, dynamic._process.clock.time, times, allow_duplicates=True)
    for path in (path for path, kind in outputs.items() if kind == "picture"):
        draw(frame, path)
    tables = {path: kind for path, kind in outputs.items() if kind != "picture"}
    show_rows(rows.rename_axis(columns=None).reset_index(allow_duplicates=True), tables, as_json)


@command
def backtest(
    source: Source,
    timing: Timing,
    search: Search,
    steps: Annotated[int, Option(help="How many steps ahead.")] = 1,
    origins: Annotated[
        int | None, Option(help="How many of the last times; else those of a third of the rows.")
    ] = None,
    refits: Annotated[int, Option(help="At how many of them to learn the network anew.")] = 8,
    output: Outputs = None,
    as_json: Json = False,
) -> None:
    """Judge forecasts from rolling origins, beside carrying the last value forward."""
    outputs = check_outputs(output, [source.data], "table")
    options = timing.checked() | source.preparation() | search.options()
    found = gpubn.backtest(source.raw(), steps=steps, origins=origins, refits=refits, **options)
    show_frame(found.reset_index(), outputs, as_json, index=False)


@command
def unroll(
    network: DynamicFile,
    steps: Annotated[int, Option(help="How many steps.")],
    start: Annotated[
        int, Option(help="How many steps after the table's first time it starts.")
    ] = 0,
    encoding: Encoding = "utf-8",
    output: Outputs = None,
    as_json: Json = False,
) -> None:
    """Turn a network over time into an ordinary one, whose variables are a[0], a[1] and so on."""
    from gpubn._network.dynamic.process import with_text_names

    outputs = check_outputs(output, [network], "network")
    model = with_text_names(open_dynamic(network, encoding).unroll(steps, start=start)._model)
    show_network(gpubn.Network._from_model(model), outputs, as_json)
