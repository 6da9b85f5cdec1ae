"""Commands that fit a network, ask it, and convert or draw it."""

from typing import Annotated, Any

from typer import Argument, Option

import gpubn
from gpubn._cli import words
from gpubn._cli.app import GraphFile, Json, NetworkFile, Outputs, Seed, command
from gpubn._cli.output import check_outputs, draw, note, say, say_json, show_rows
from gpubn._cli.sources import File, Source, open_graph, open_network
from gpubn._errors import GpubnError, check_choice

Evidence = Annotated[list[str] | None, Option("--evidence", "-e", help="NAME=STATE.")]
Do = Annotated[
    list[str] | None, Option("--do", "--intervene", help="Set from outside: NAME=STATE.")
]


@command
def fit(
    graph: GraphFile,
    source: Source,
    prior: Annotated[str, Option(help="bdeu, k2, or none for maximum likelihood.")] = "bdeu",
    ess: Annotated[float | None, Option(help="The weight of the bdeu prior.")] = None,
    output: Outputs = None,
    as_json: Json = False,
) -> None:
    """Estimate a graph's tables, and print them or save the network."""
    from gpubn._formats import native

    outputs = check_outputs(output, [source.data], "network")
    if check_choice("prior", prior.lower(), ("bdeu", "k2", "none")) != "bdeu" and ess is not None:
        raise GpubnError("--ess belongs to --prior bdeu. Leave it out.")
    named = None if prior.lower() == "none" else prior
    chosen = named if ess is None else gpubn.scores.BDeu(ess)
    network = gpubn.fit(open_graph(graph), source.for_graph(), prior=chosen, backend=source.backend)
    for path in outputs:
        network.save(path)
    if as_json:
        print(native.write(network._model), end="")
    elif not outputs:
        tables = (network.cpt(name, counts=True) for name in network.states)
        say("\n\n".join(table.to_string(float_format="{:.6g}".format) for table in tables))


@command
def query(
    network: NetworkFile,
    variables: Annotated[list[str] | None, Argument(help="Several give a joint table.")] = None,
    evidence: Evidence = None,
    do: Do = None,
    method: Annotated[str, Option(help="exact, rejection or weighting.")] = "exact",
    epsilon: Annotated[float, Option(help="The error allowed in sampling.")] = 0.015,
    delta: Annotated[float, Option(help="The chance of a larger error.")] = 0.015,
    error: Annotated[str, Option(help="absolute or relative.")] = "absolute",
    most_probable: Annotated[
        bool, Option("--most-probable", help="The likeliest whole row instead.")
    ] = False,
    seed: Seed = 0,
    output: Outputs = None,
    as_json: Json = False,
) -> None:
    """Ask a network for a posterior; -o draws it as bars."""
    outputs = check_outputs(output, [], "picture")
    model, observed = _intervened(network, do), words.settings(evidence, "--evidence")
    if bool(variables) == most_probable or (most_probable and outputs):
        raise GpubnError("Name the variables to ask about, or give --most-probable alone.")
    if not variables:
        row = {str(name): state for name, state in model.most_probable(observed).items()}
        say_json(row) if as_json else say(*(f"{name} = {state}" for name, state in row.items()))
        return
    options: dict[str, Any] = {"epsilon": epsilon, "delta": delta, "error": error, "seed": seed}
    posterior = model.query(variables, observed, method=method, **options)
    facts = {str(key): value for key, value in posterior.attrs.items() if key != "gpubn"}
    if as_json:
        answer = {"states": list(posterior.index), "probabilities": posterior.tolist()}
        say_json({"variables": list(posterior.index.names)} | answer | facts)
    else:
        say(posterior.reset_index().to_string(index=False, float_format="{:.6g}".format))
        if method != "exact":
            note(
                f"From {facts['samples']:,.0f} samples, of {facts['drawn']:,} drawn. The {error} "
                f"error's {facts['error_is']} is {epsilon:g}, with confidence {1 - delta:g}."
            )
    for path in outputs:
        draw(posterior, path)


@command
def sample(
    network: NetworkFile,
    n: Annotated[int, Option("-n", "--n", "--rows", help="How many rows.")] = 1000,
    evidence: Evidence = None,
    do: Do = None,
    seed: Seed = 0,
    output: Outputs = None,
    as_json: Json = False,
) -> None:
    """Draw rows from a network."""
    outputs, observed = check_outputs(output, [], "table"), words.settings(evidence, "--evidence")
    show_rows(_intervened(network, do).sample(n, evidence=observed, seed=seed), outputs, as_json)


@command
def predict(
    network: NetworkFile,
    file: File,
    target: Annotated[str | None, Option("--target", "-t", help="The column to predict.")] = None,
    unknown: Annotated[str, Option(help="An unknown label: error, or missing.")] = "error",
    output: Outputs = None,
    as_json: Json = False,
) -> None:
    """Predict a column for each row, with its posterior. With no target, give ln P(row)."""
    outputs, model = check_outputs(output, [file.data], "table"), open_network(network)
    if target is None:
        frame = model.log_probability(file.raw(), unknown=unknown).to_frame()
    else:
        chances = model.predict_proba(file.raw(), target, unknown=unknown)
        frame = chances.rename(columns=lambda state: f"P({target}={state})")
        frame.insert(0, target, chances.columns[chances.to_numpy().argmax(axis=1)])
    show_rows(frame.rename_axis(columns=None), outputs, as_json)


@command
def convert(
    graph: GraphFile,
    target: Annotated[str | None, Argument(help="The file to write, as with -o.")] = None,
    output: Outputs = None,
) -> None:
    """Write a network or a graph in another format."""
    from gpubn._formats import write_graph

    if not (paths := [*([target] if target else []), *(output or ())]):
        raise GpubnError("Name the file to write, as in: gpubn convert in.bif out.xdsl")
    outputs, given = check_outputs(paths, [], "network", "graph"), open_graph(graph)
    for path, kind in outputs.items():
        if kind == "graph":
            write_graph(given, path)
        elif isinstance(given, gpubn.Network):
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
) -> None:
    """Draw a network or a graph."""
    views: dict[str, Any] = {"graph": None, "cpdag": gpubn.cpdag, "markov": gpubn.markov_network}
    outputs, viewed = check_outputs(output, [], "picture"), views[check_choice("view", view, views)]
    thing = viewed(open_graph(graph)) if viewed else open_graph(graph)
    for path in outputs:
        draw(thing, path, around=around, radius=radius, max_variables=max_variables, title=title)


def _intervened(path: str, do: list[str] | None) -> "gpubn.Network":
    network = open_network(path)
    return network.intervene(words.settings(do, "--do")) if do else network
