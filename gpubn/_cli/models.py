"""Commands that fit a network, apply it to rows, and convert or draw it."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import gpubn
from gpubn._cli import words
from gpubn._cli.app import GraphFile, Json, Local, NetworkFile, Outputs, command
from gpubn._cli.asking import Do, Encoding, Evidence, Unknown, all_states, intervened
from gpubn._cli.evidence import evidence as read_evidence
from gpubn._cli.output import check_outputs, draw, note, say_json, show_network, show_rows
from gpubn._cli.sources import Rows, Source, open_graph, open_network
from gpubn._errors import GpubnError, check_choice

Direction = Annotated[str, Option(help="Of the arrows: down, up, right, left, or auto to fit.")]

Prior = Annotated[str, Option(help="bdeu, k2, or none for maximum likelihood.")]
PriorWeight = Annotated[float | None, Option(help="The weight of the bdeu prior.")]


def chosen_prior(prior: str, ess: float | None, flag: str) -> "str | gpubn.scores.BDeu | None":
    """`flag` is the one that gave `ess`."""
    if check_choice("prior", prior.lower(), ("bdeu", "k2", "none")) != "bdeu" and ess is not None:
        raise GpubnError(f"{flag} belongs to --prior bdeu. Leave it out.")
    named = None if prior.lower() == "none" else prior
    return named if ess is None else gpubn.scores.BDeu(ess)


@command
def fit(
    graph: GraphFile,
    source: Source,
    prior: Prior = "bdeu",
    ess: PriorWeight = None,
    local: Local = "auto",
    output: Outputs = None,
    as_json: Json = False,
) -> None:
    """Estimate a graph's tables or regressions, and print them or save the network."""
    outputs = check_outputs(output, [source.data], "network")
    chosen = chosen_prior(prior, ess, "--ess")
    options: Any = source.preparation() | {"prior": chosen, **source.counting()}
    network = gpubn.fit(open_graph(graph), source.raw(), local=local, **options)
    show_network(network, outputs, as_json)


@command
def predict(
    network: NetworkFile,
    file: Rows,
    target: Annotated[str | None, Option("--target", "-t", help="The column to predict.")] = None,
    unknown: Unknown = "error",
    network_encoding: Encoding = "utf-8",
    output: Outputs = None,
    as_json: Json = False,
) -> None:
    """Predict a column for each row, with its posterior. With no target, give ln P(row)."""
    outputs = check_outputs(output, [file.data], "table")
    model = open_network(network, network_encoding)
    if target is None:
        frame = model.log_probability(file.raw(), unknown=unknown, **file.preparation()).to_frame()
    elif target in map(str, model.continuous):
        frame = model.predict(file.raw(), target, unknown=unknown, **file.preparation()).to_frame()
    else:
        chances = model.predict_proba(file.raw(), target, unknown=unknown, **file.preparation())
        frame = chances.rename(columns=lambda state: f"P({target}={state})")
        frame.insert(0, target, chances.columns[chances.to_numpy().argmax(axis=1)])
    show_rows(frame.rename_axis(columns=None), outputs, as_json)


@command
def convert(
    graph: GraphFile,
    target: Annotated[str | None, Argument(help="The file to write, as with -o.")] = None,
    encoding: Encoding = "utf-8",
    output: Outputs = None,
) -> None:
    """Write a network or a graph in another format."""
    from gpubn._formats import write_graph

    if not (paths := [*([target] if target else []), *(output or ())]):
        raise GpubnError("Name the file to write, as in: gpubn convert in.bif out.xdsl")
    outputs, given = check_outputs(paths, [], "network", "graph"), open_graph(graph, encoding)
    for path, kind in outputs.items():
        if kind == "graph":
            write_graph(given, path)
        elif isinstance(given, gpubn.Network | gpubn.DynamicNetwork):
            given.save(path)
        else:
            raise GpubnError(f"{graph} holds no probabilities. Add them with gpubn fit.")


@command
def plot(
    graph: GraphFile,
    output: Annotated[list[str], Option("--output", "-o", help="An .svg, .png or .pdf file.")],
    view: Annotated[str, Option(help="graph, cpdag or markov.")] = "graph",
    around: Annotated[str | None, Option(help="Only this variable's neighbourhood.")] = None,
    radius: Annotated[int, Option(help="Its size; 1 is the Markov blanket.")] = 1,
    max_variables: Annotated[int, Option(help="A larger graph is shown in part.")] = 80,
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
    options |= {"title": title, "direction": direction, "colors": _colours(colors)}
    options["labels"] = words.settings(labels, "--label", lists=True)
    options["tiers"] = [words.items([tier]) for tier in tiers] if tiers else None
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


def _colours(texts: list[str] | None) -> object:
    if texts and len(texts) == 1 and "=" not in texts[0]:
        return texts[0]
    named = words.settings(texts, "--color").items()
    return {next(words.edges([key], "--color")) if "->" in key else key: x for key, x in named}
