"""Commands that fit a network, apply it to rows, and convert its file."""

from typing import Annotated, Any

import gpubn
from gpubn._cli.app import GraphFile, Json, Local, NetworkFile, Outputs, command
from gpubn._cli.asking import Encoding, Unknown
from gpubn._cli.output import check_outputs, show_network, show_rows
from gpubn._cli.parameters import Argument, Option
from gpubn._cli.sources import Rows, Source, open_graph, open_network
from gpubn._errors import GpubnError, check_choice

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
            raise GpubnError(f"{graph} holds no probabilities of states. Add them with gpubn fit.")
