"""The options that read and prepare a table, and the files that commands name."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import gpubn
from gpubn._cli import arguments
from gpubn._cli.app import Backend, Seed, Threads
from gpubn._cli.parameters import Argument, Option
from gpubn._errors import GpubnError

if TYPE_CHECKING:
    from gpubn._graphs import Graph

_EXAMPLE, _EXAMPLE_ROWS = "asia", 10_000


@dataclass
class Rows:
    """A table with the keywords of `read_table`. Every command that takes data has all of them."""

    data: Annotated[
        str, Argument(help="A table's file, '-' for standard input, or 'asia' for a sample.")
    ]
    sep: Annotated[str | None, Option(help="The separator, if it is not found.")] = None
    header: Annotated[bool, Option(help="Whether the first row names the columns.")] = True
    encoding: Annotated[str, Option(help="Such as cp1252.")] = "utf-8"
    sheet: Annotated[str | None, Option(help="A workbook's sheet.")] = None
    skip_rows: Annotated[
        str | None, Option(help="How many leading rows; or row numbers from 0: 1,2 or 1,")
    ] = None
    comment: Annotated[str | None, Option(help="A mark that starts comment lines.")] = None
    columns: Annotated[list[str] | None, Option(help="Keep only these: a,b,c.")] = None
    drop: Annotated[list[str] | None, Option(help="Leave these out.")] = None
    na_values: Annotated[
        list[str] | None, Option(help="More codes for a missing value: 99,-1 or COLUMN=99.")
    ] = None
    keep_default_na: Annotated[bool, Option(help="Whether NA, N/A, NaN and ? are missing.")] = True
    decimal: Annotated[str | None, Option(help="The decimal mark, if it is not found.")] = None
    day_first: Annotated[
        bool | None, Option("--day-first/--month-first", help="How to read 01/02/2024.")
    ] = None
    weights: Annotated[str | None, Option(help="The column of weights.")] = None
    weight_kind: Annotated[str | None, Option(help="frequency or survey.")] = None
    intervention: Annotated[
        str | None, Option(help="The column that says which variable was set.")
    ] = None
    as_text: Annotated[
        list[str] | None, Option(help="Columns of labels that look like numbers or dates.")
    ] = None
    missing: Annotated[
        str | None, Option(help="em (default), state, drop, error, marginal or nearest.")
    ] = None
    max_missing_share: Annotated[float | None, Option(help="Drop emptier columns.")] = None
    max_missing_per_row: Annotated[
        int | None, Option(help="Drop rows with more missing values.")
    ] = None
    group: Annotated[str | None, Option(help="The column that groups the rows.")] = None
    reference: Annotated[list[str] | None, Option(help="The ideal row: COLUMN=STATE.")] = None
    bins: Annotated[
        list[str] | None,
        Option(help="A count or 'none'; COLUMN=COUNT; or cut points: COLUMN=18,65 or COLUMN=18,"),
    ] = None
    bin_method: Annotated[
        list[str] | None,
        Option(help="quantile (default), width, mdl or hartemink; or COLUMN=METHOD."),
    ] = None
    bin_target: Annotated[str | None, Option(help="mdl: the column to predict.")] = None
    continuous: Annotated[
        list[str] | None, Option(help="The only columns to keep as numbers: a,b,c; or auto.")
    ] = None
    scale: Annotated[
        list[str] | None, Option(help="auto (default), linear, log or rank; or COLUMN=SCALE.")
    ] = None
    ordinal: Annotated[
        list[str] | None, Option(help="The only columns with ordered states: a,b,c; or none.")
    ] = None
    states: Annotated[list[str] | None, Option(help="A column's states: COLUMN=a,b,c.")] = None
    seed: Seed = 0

    def raw(self) -> Any:
        from gpubn._table import Reading, TableFile

        if _is_example(self.data):
            return gpubn.example().sample(_EXAMPLE_ROWS)
        skip_rows: Any = self.skip_rows
        if skip_rows is not None:
            rows = [arguments.number(item, "--skip-rows") for item in arguments.items([skip_rows])]
            skip_rows = rows if "," in skip_rows or not rows else rows[0]
        options = (self.sep, self.header, self.encoding, self.sheet, skip_rows, self.comment)
        return TableFile(self.data, Reading.checked(*options))

    def preparation(self) -> dict[str, Any]:
        """The keywords that were given. A network's own schema says the rest."""
        states = arguments.settings(self.states, "--states", lists=True)
        continuous = arguments.items(self.continuous)
        given = _given(
            columns=arguments.items(self.columns) or None,
            drop=arguments.items(self.drop) or None,
            keep_default_na=None if self.keep_default_na else False,
            decimal=self.decimal,
            day_first=self.day_first,
            weight_kind=self.weight_kind,
            as_text=arguments.items(self.as_text) or None,
            missing=self.missing,
            max_missing_share=self.max_missing_share,
            max_missing_per_row=self.max_missing_per_row,
            reference=arguments.settings(self.reference, "--reference") or None,
            bin_target=self.bin_target,
            continuous="auto" if continuous == ["auto"] else continuous or None,
            states={name: arguments.items([text]) for name, text in states.items()} or None,
            seed=self.seed or None,
        )
        if self.na_values:
            given["na_values"] = _by_column(self.na_values, "--na-values", _codes)
        if self.bins:
            given["bins"] = read_bins(self.bins)
        if self.bin_method:
            given["bin_method"] = _by_column(self.bin_method, "--bin-method", str)
        if self.scale:
            given["scale"] = _by_column(self.scale, "--scale", str)
        if self.ordinal:
            ordinal = arguments.items(self.ordinal)
            given["ordinal"] = [] if ordinal == ["none"] else ordinal
        return given | _roles(
            weights=self.weights, intervention=self.intervention, group=self.group
        )


@dataclass
class Source(Rows):
    """With the options of a command that counts."""

    backend: Backend = "auto"
    threads: Threads = None

    def table(self, *, in_blocks: bool = False, **keys: str | None) -> "gpubn.Table":
        """The columns that these options name are no variables, and stay at hand."""
        from gpubn._backends import check_backend
        from gpubn._table import load

        check_backend(self.backend)  # Before a large file is read.
        how: Any = {"seed": self.seed, "keys": keys, "in_blocks": in_blocks}
        return gpubn.Table.of(load(self.raw(), self.preparation(), **how))

    def counting(self) -> dict[str, Any]:
        """The keywords of every function that counts."""
        return {"backend": self.backend, "threads": self.threads}


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _roles(**columns: str | None) -> dict[str, Any]:
    """An empty name, as in --weights '', turns off what a network's record asks for."""
    return {role: column or None for role, column in _given(**columns).items()}


def _codes(text: str) -> list[str]:
    return arguments.items([text])


def _by_column(texts: list[str], option: str, read: Any) -> Any:
    named = ["=" in text for text in texts]
    if not any(named):
        return read(",".join(texts))
    if not all(named):
        raise GpubnError(f"Give {option} either once for all columns, or as COLUMN=… each time.")
    return {
        name: read(text) for name, text in arguments.settings(texts, option, lists=True).items()
    }


def read_bins(texts: list[str]) -> Any:
    return _by_column(texts, "--bins", _bins)


def _bins(text: str) -> object:
    if any(re.search(r"[0-9][-/:][0-9]", item) for item in arguments.items([text])):
        return arguments.items([text])  # Dates or times.
    if "," in text or "." in text:
        return [arguments.number(item, "--bins") for item in arguments.items([text])]
    return arguments.number(text, "--bins")


def open_either(path: str, encoding: str = "utf-8") -> "gpubn.Network | gpubn.DynamicNetwork":
    found = gpubn.example() if _is_example(path) else gpubn.load(path, encoding=encoding)
    if isinstance(found, gpubn.Network) or isinstance(found, gpubn.DynamicNetwork):  # noqa: SIM101
        return found
    raise GpubnError(
        f"{path} holds a sample of graphs, and no network. Fit one to its consensus, as in: "
        f"gpubn fit {path} DATA -o model.json"
    )


def open_network(path: str, encoding: str = "utf-8") -> "gpubn.Network":
    if not isinstance(network := open_either(path, encoding), gpubn.Network):
        raise GpubnError(
            f"{path} holds a network over time. Use gpubn forecast or gpubn sample --steps, or "
            "make an ordinary network of it with gpubn unroll."
        )
    return network


def open_dynamic(path: str, encoding: str = "utf-8") -> "gpubn.DynamicNetwork":
    if isinstance(network := open_either(path, encoding), gpubn.Network):
        raise GpubnError(f"{path} holds no network over time. gpubn learn-dynamic writes one.")
    return network


def open_graph(path: str, encoding: str = "utf-8") -> "Graph":
    from gpubn._formats import read_graph
    from gpubn._graphs import as_dag
    from gpubn._graphs.notation import is_graph_text

    if is_graph_text(path) and not os.path.exists(path):  # noqa: PTH110  Path fails on long text.
        return as_dag(path)
    return gpubn.example() if _is_example(path) else read_graph(path, encoding)


def _is_example(path: str) -> bool:
    return path == _EXAMPLE and not Path(path).is_file()
