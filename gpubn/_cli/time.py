"""Commands for networks over time."""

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
    lags: Annotated[int, Option(help="How many steps back a parent may lie.")] = 1
    step: Annotated[
        str | None, Option(help="Its length, in days for dates; or 'visit' for a row a step.")
    ] = None

    def keywords(self) -> dict[str, Any]:
        try:
            return vars(self) | {"step": float(self.step or "")}
        except ValueError:
            return vars(self)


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
    if timing.time is None:
        raise GpubnError("Name the column of times with --time, and that of subjects with --unit.")
    options, table = search.options(), source.table(time=timing.time, unit=timing.unit)
    with held_warnings() as held:  # Some are notes too, and are to be shown once.
        found = gpubn.learn_dynamic(table, **timing.keywords(), **options)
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
    unknown: Unknown = "error",
    seed: Seed = 0,
    network_encoding: Encoding = "utf-8",
    output: Outputs = None,
    as_json: Json = False,
) -> None:
    """Forecast the steps that follow each subject's last row."""
    outputs = check_outputs(output, [history.data], "table")
    dynamic = open_dynamic(network, network_encoding)
    options: Any = history.preparation() | {"unknown": unknown, "seed": seed}
    if target is None:
        frame = dynamic.forecast(history.raw(), steps, numbers=numbers, **options)
    elif numbers:
        raise GpubnError("--target gives a distribution over the bins. Leave --numbers out.")
    else:
        frame = dynamic.forecast_proba(history.raw(), target, steps, **options)
        if target not in map(str, dynamic.continuous):
            frame = frame.rename(columns=lambda state: f"P({target}={state})")
    show_rows(frame.rename_axis(columns=None).reset_index(allow_duplicates=True), outputs, as_json)


@command
def unroll(
    network: DynamicFile,
    steps: Annotated[int, Option(help="How many steps.")],
    encoding: Encoding = "utf-8",
    output: Outputs = None,
    as_json: Json = False,
) -> None:
    """Turn a network over time into an ordinary one, whose variables are a[0], a[1] and so on."""
    from gpubn._network.dynamic.process import with_text_names

    outputs = check_outputs(output, [network], "network")
    model = with_text_names(open_dynamic(network, encoding).unroll(steps)._model)
    show_network(gpubn.Network._from_model(model), outputs, as_json)
