"""Commands that make a new network from an old one."""

from typing import TYPE_CHECKING, Annotated

import gpubn
from gpubn._cli import arguments
from gpubn._cli.app import Json, NetworkFile, Outputs, command
from gpubn._cli.asking import Do, Encoding, Unknown, intervened
from gpubn._cli.output import check_outputs, say, show_frame, show_network
from gpubn._cli.parameters import Argument, Option
from gpubn._cli.sources import Rows, open_either, open_network, read_bins

if TYPE_CHECKING:
    import pandas as pd


@command
def cpt(
    network: NetworkFile,
    name: Annotated[str, Argument(help="The variable.")],
    counts: Annotated[bool, Option("--counts", help="Add the rows behind each line.")] = False,
    encoding: Encoding = "utf-8",
    output: Outputs = None,
    as_json: Json = False,
) -> None:
    """Print or save one variable's table, which gpubn edit can take back."""
    outputs = check_outputs(output, [network], "table")
    table = open_either(network, encoding).cpt(name, counts=counts).rename_axis(columns=None)
    has_parents = table.index.names[0] is not None
    flat = table.reset_index(drop=not has_parents, allow_duplicates=True)
    show_frame(flat, outputs, as_json, index=False)


@command
def coefficients(
    network: NetworkFile,
    name: Annotated[str, Argument(help="The variable.")],
    errors: Annotated[
        bool, Option("--errors", help="Add standard errors, 95% intervals and p-values.")
    ] = False,
    encoding: Encoding = "utf-8",
    output: Outputs = None,
    as_json: Json = False,
) -> None:
    """Print or save one variable's regression."""
    outputs = check_outputs(output, [network], "table")
    table = open_either(network, encoding).coefficients(name, errors=errors)
    flat = table.reset_index(drop=table.index.names[0] is None, allow_duplicates=True)
    show_frame(flat.rename_axis(columns=None), outputs, as_json, index=False)
    if not (outputs or as_json):
        say(table.attrs["caption"])


@command
def discretise(
    network: NetworkFile,
    bins: Annotated[
        list[str] | None,
        Option(help="A count (4 by default); NAME=COUNT; or cut points: NAME=18,65 or NAME=18,"),
    ] = None,
    encoding: Encoding = "utf-8",
    output: Outputs = None,
    as_json: Json = False,
) -> None:
    """Turn a network's regressions into tables, and its numbers into bins."""
    outputs, opened = check_outputs(output, [network], "network"), open_network(network, encoding)
    show_network(opened.discretise(*[read_bins(bins)] if bins else ()), outputs, as_json)


@command
def edit(
    network: NetworkFile,
    without_edge: Annotated[list[str] | None, Option(help="Remove PARENT:CHILD.")] = None,
    with_edge: Annotated[list[str] | None, Option(help="Add PARENT:CHILD.")] = None,
    with_cpt: Annotated[
        list[str] | None, Option(help="A new table: NAME=FILE, laid out as gpubn cpt writes it.")
    ] = None,
    do: Do = None,
    encoding: Encoding = "utf-8",
    output: Outputs = None,
    as_json: Json = False,
) -> None:
    """Remove edges, add edges, replace tables and intervene, in that order."""
    outputs, edited = check_outputs(output, [], "network"), open_network(network, encoding)
    for edge in arguments.edges(without_edge, "--without-edge"):
        edited = edited.without_edge(*edge)
    for edge in arguments.edges(with_edge, "--with-edge"):
        edited = edited.with_edge(*edge)
    for name, path in arguments.settings(with_cpt, "--with-cpt").items():
        edited = edited.with_cpt(name, _read_cpt(path, edited))
    show_network(intervened(edited, do), outputs, as_json)


def _read_cpt(path: str, network: "gpubn.Network") -> "pd.DataFrame":
    """The parents' states stay as they are written, and every other column holds numbers."""
    from gpubn._table import open_table

    table = open_table(path)
    frame = table.raw.to_frame()
    if names := [name for name in table.names if name not in network._schema.index]:
        numbers = table.load(names, continuous=names)
        for name, column in numbers.schema.inverse_transform(numbers).items():
            frame[name] = column
    return frame


@command
def update(
    network: NetworkFile,
    file: Rows,
    weight: Annotated[
        float | None, Option(help="How many rows the network is worth; by default its own.")
    ] = None,
    unknown: Unknown = "error",
    network_encoding: Encoding = "utf-8",
    output: Outputs = None,
    as_json: Json = False,
) -> None:
    """Add new rows to a network's tables and regressions."""
    outputs = check_outputs(output, [file.data], "network")
    old = open_network(network, network_encoding)
    options = file.preparation()
    show_network(
        old.update(file.raw(), weight=weight, unknown=unknown, **options), outputs, as_json
    )
