"""The options that read and prepare a table, and the files that commands name."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import gpubn
from gpubn._cli import words
from gpubn._cli.app import Backend, Seed
from gpubn._errors import GpubnError

if TYPE_CHECKING:
    from gpubn._graphs import Graph

_EXAMPLE, _EXAMPLE_ROWS = "asia", 10_000


@dataclass
class File:
    data: Annotated[
        str, Argument(help="CSV, TSV, Parquet, Excel or ARFF; 'asia' is the example's sample.")
    ]
    sep: Annotated[str | None, Option(help="The separator, if it is not found.")] = None
    header: Annotated[bool, Option(help="Whether the first row names the columns.")] = True
    encoding: Annotated[str, Option(help="Such as cp1252.")] = "utf-8"
    sheet: Annotated[str | None, Option(help="A workbook's sheet.")] = None

    def raw(self) -> Any:
        from gpubn._table.sources import open_file

        if _is_example(self.data):
            return gpubn.example().sample(_EXAMPLE_ROWS)
        return open_file(self.data, self.sep, self.header, self.encoding, self.sheet)


@dataclass
class Source(File):
    columns: Annotated[list[str] | None, Option(help="Keep only these: a,b,c.")] = None
    drop: Annotated[list[str] | None, Option(help="Leave these out.")] = None
    na_values: Annotated[
        list[str] | None, Option(help="More codes for a gap: 99,-1 or COLUMN=99.")
    ] = None
    keep_default_na: Annotated[bool, Option(help="Whether NA, N/A, NaN and ? are gaps.")] = True
    decimal: Annotated[str | None, Option(help="The decimal mark, if it is not found.")] = None
    missing: Annotated[
        str | None, Option(help="state (default), drop, error, marginal, nearest or em.")
    ] = None
    max_missing_share: Annotated[float | None, Option(help="Drop emptier columns.")] = None
    max_missing_per_row: Annotated[int | None, Option(help="Drop rows with more gaps.")] = None
    group: Annotated[str | None, Option(help="The column that groups the rows.")] = None
    reference: Annotated[list[str] | None, Option(help="The ideal row: COLUMN=STATE.")] = None
    bins: Annotated[
        list[str] | None,
        Option(help="A count or 'none'; COLUMN=COUNT; or cut points: COLUMN=18,65 or COLUMN=18,"),
    ] = None
    bin_method: Annotated[
        list[str] | None, Option(help="quantile (default) or width; or COLUMN=METHOD.")
    ] = None
    states: Annotated[list[str] | None, Option(help="A column's states: COLUMN=a,b,c.")] = None
    weights: Annotated[str | None, Option(help="The column of weights.")] = None
    weight_kind: Annotated[str | None, Option(help="frequency or survey.")] = None
    intervention: Annotated[
        str | None, Option(help="The column that says which variable was set.")
    ] = None
    backend: Backend = "auto"
    seed: Seed = 0

    def table(self) -> "gpubn.Table":
        from gpubn._backends import choose_backend
        from gpubn._table.options import Options

        preparation: Any = self._preparation() | {"seed": self.seed}
        # Before a large file is read.
        Options(preparation)
        choose_backend(self.backend)
        return gpubn.Table(self.raw(), **preparation)

    def for_graph(self) -> Any:
        """The raw rows unless preparation is asked for, so that a network's own cuts apply."""
        return self.table() if self._preparation() else self.raw()

    def _preparation(self) -> dict[str, Any]:
        plain = "decimal missing max_missing_share max_missing_per_row group weights weight_kind"
        given = {name: getattr(self, name) for name in (*plain.split(), "intervention")}
        states = words.settings(self.states, "--states", lists=True)
        given |= {
            "columns": words.items(self.columns) or None,
            "drop": words.items(self.drop) or None,
            "keep_default_na": None if self.keep_default_na else False,
            "reference": words.settings(self.reference, "--reference") or None,
            "states": {name: words.items([text]) for name, text in states.items()} or None,
        }
        given = {name: value for name, value in given.items() if value is not None}
        if self.na_values:
            given["na_values"] = _by_column(
                self.na_values, "--na-values", lambda x: words.items([x])
            )
        if self.bins:
            given["bins"] = _by_column(self.bins, "--bins", _bins)
        if self.bin_method:
            given["bin_method"] = _by_column(self.bin_method, "--bin-method", str)
        return given


def _by_column(texts: list[str], option: str, read: Any) -> Any:
    named = ["=" in text for text in texts]
    if not any(named):
        return read(",".join(texts))
    if not all(named):
        raise GpubnError(f"Give {option} either once for all columns, or as COLUMN=… each time.")
    return {name: read(text) for name, text in words.settings(texts, option, lists=True).items()}


def _bins(text: str) -> object:
    if "," in text or "." in text:
        return [words.number(item, "--bins") for item in words.items([text])]
    return words.number(text, "--bins")


def open_network(path: str) -> "gpubn.Network":
    return gpubn.example() if _is_example(path) else gpubn.load(path)


def open_graph(path: str) -> "Graph":
    from gpubn._formats import read_graph

    return gpubn.example() if _is_example(path) else read_graph(path)


def _is_example(path: str) -> bool:
    return path == _EXAMPLE and not Path(path).is_file()
