"""Commands that make a picture or a page."""

from pathlib import Path
from typing import Annotated, Any

import gpubn
from gpubn._cli import arguments
from gpubn._cli.analysis import By
from gpubn._cli.app import GraphFile, Json, NetworkFile, command
from gpubn._cli.asking import Do, Encoding, Evidence, all_states, intervened
from gpubn._cli.effects import (
    Cluster,
    Contrast,
    Estimand,
    Outcome,
    Subgroups,
    Treatment,
    Values,
    settings,
)
from gpubn._cli.evidence import evidence as read_evidence
from gpubn._cli.output import check_outputs, draw, note, say_json
from gpubn._cli.parameters import Option
from gpubn._cli.resampling import Jobs, Threshold
from gpubn._cli.searching import Search
from gpubn._cli.sources import Source, open_graph, open_network
from gpubn._errors import GpubnError, check_choice

Direction = Annotated[str, Option(help="Of the arrows: down, up, right, left, or auto to fit.")]


@command
def plot(
    graph: GraphFile,
    output: Annotated[list[str], Option("--output", "-o", help="An .svg, .png or .pdf file.")],
    view: Annotated[str, Option(help="graph, cpdag or markov.")] = "graph",
    around: Annotated[str | None, Option(help="Only this variable's neighbourhood.")] = None,
    radius: Annotated[int, Option(help="Its size; 1 is the Markov blanket.")] = 1,
    max_variables: Annotated[int, Option(help="A larger graph is shown in part.")] = 80,
    threshold: Threshold = None,
    title: Annotated[str | None, Option(help="Text above the picture.")] = None,
    bars: Annotated[bool, Option("--bars", help="Posteriors in the boxes, as with -e.")] = False,
    evidence: Evidence = None,
    do: Do = None,
    colors: Annotated[
        list[str] | None,
        Option("--colors", "--color", help="A colour, NAME=COLOUR or A->B=COLOUR."),
    ] = None,
    labels: Annotated[list[str] | None, Option("--labels", "--label", help="NAME=TEXT.")] = None,
    direction: Direction = "auto",
    layers: Annotated[bool, Option("--layers", help="Layers even for a dense graph.")] = False,
    tiers: Annotated[
        list[str] | None, Option("--tier", "--tiers", help="Variables for one layer: a,b. Repeat.")
    ] = None,
    encoding: Encoding = "utf-8",
) -> None:
    """Draw a network or a graph."""
    views: dict[str, Any] = {"graph": None, "cpdag": gpubn.cpdag, "markov": gpubn.markov_network}
    outputs, viewed = check_outputs(output, [], "picture"), views[check_choice("view", view, views)]
    given = open_graph(graph, encoding)
    options: Any = {"around": around, "radius": radius, "max_variables": max_variables}
    options |= {
        "title": title,
        "direction": direction,
        "layers": layers,
        "colors": _colours(colors),
    }
    if threshold is not None and viewed:
        raise GpubnError("--threshold applies only to --view graph. Leave one of them out.")
    options["threshold"] = threshold
    options["labels"] = arguments.settings(labels, "--label", lists=True)
    options["tiers"] = [arguments.items([tier]) for tier in tiers] if tiers else None
    if bars or evidence or do:
        if viewed or not isinstance(given, gpubn.Network):
            raise GpubnError("Bars need a network's own graph and tables. gpubn fit adds tables.")
        given = intervened(given, do)
        if do and title is None:
            options["title"] = f"Set from outside: {', '.join(do)}"
        options["evidence"] = read_evidence(evidence, "--evidence", all_states(given))
    for path in outputs:
        draw(viewed(given) if viewed else given, path, **options)


@command
def explore(
    network: NetworkFile,
    output: Annotated[
        str | None, Option("--output", "-o", help="An .html file; by default the network's name.")
    ] = None,
    title: Annotated[str | None, Option(help="The file's name by default.")] = None,
    direction: Direction = "auto",
    encoding: Encoding = "utf-8",
    as_json: Json = False,
) -> None:
    """Write a page in which anyone with a browser can question a network."""
    name = Path(network.removesuffix(".gz")).stem
    opened, path = open_network(network, encoding), output or f"{name}.html"
    gpubn.explore(opened, path, title=title or name, direction=direction)
    say_json({"page": path}) if as_json else note(f"Wrote {path}.")


@command
def report(
    source: Source,
    search: Search,
    output: Annotated[str, Option("--output", "-o", help="An .html file.")] = "report.html",
    title: Annotated[str | None, Option(help="The file's name by default.")] = None,
    by: By = None,
    treatment: Treatment = None,
    outcome: Outcome = None,
    values: Values = None,
    estimand: Estimand = "auto",
    contrast: Contrast = "difference",
    subgroups: Subgroups = None,
    cluster: Cluster = None,
    n_resamples: Annotated[
        int | None,
        Option("--n-resamples", "-n", help="A bootstrap in place of the posterior; 0 for neither."),
    ] = None,
    n_jobs: Jobs = None,
    show_rows: Annotated[bool, Option("--show-rows", help="List the rarest rows.")] = False,
    as_json: Json = False,
) -> None:
    """Write one page: findings, network, edges, method, tables and entropy."""
    from gpubn._report import check_report

    check_report(output)
    options, title = search.options(), title or Path(source.data).name
    options |= {"title": title, "by": by, "n_resamples": n_resamples, "n_jobs": n_jobs}
    options |= {"treatment": treatment, "outcome": outcome, "values": settings(values)}
    options |= {"estimand": estimand, "contrast": contrast, "subgroups": subgroups}
    table = source.table(cluster=cluster)
    result = gpubn.report(table, output, cluster=cluster, show_rows=show_rows, **options)
    say_json({"report": output, "score": result.score}) if as_json else note(f"Wrote {output}.")


def _colours(texts: list[str] | None) -> object:
    if texts and len(texts) == 1 and "=" not in texts[0]:
        return texts[0]
    named = arguments.settings(texts, "--color").items()
    return {next(arguments.edges([key], "--color")) if "->" in key else key: x for key, x in named}
