"""The command that fills a table's missing values."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from gpubn._cli.app import Json, Outputs, command
from gpubn._cli.asking import Encoding, Unknown
from gpubn._cli.output import check_outputs, show_rows
from gpubn._cli.sources import Source, open_network

if TYPE_CHECKING:
    import pandas as pd


@command
def impute(
    source: Source,
    network: Annotated[
        str | None, Option(help="A network's file. Without one, networks are learned.")
    ] = None,
    draws: Annotated[
        int | None, Option(help="So many random fillings, numbered in a first column, 'draw'.")
    ] = None,
    unknown: Unknown = "error",
    network_encoding: Encoding = "utf-8",
    output: Outputs = None,
    as_json: Json = False,
) -> None:
    """Fill each missing value with its best guess, given the rest of its row."""
    from gpubn._imputation import imputation

    outputs = check_outputs(output, [source.data], "table")
    given = None if network is None else open_network(network, network_encoding)
    preparation = source.preparation()
    seed, counting = preparation.pop("seed", 0), (source.backend, source.threads)
    found = imputation(source.raw(), given, draws, seed, unknown, *counting, preparation)
    # Between text files a numeral keeps its spelling. The other formats have types.
    typed = {path: kind for path, kind in outputs.items() if not _is_text(path)}
    text = {path: kind for path, kind in outputs.items() if path not in typed}
    if text or not (typed or as_json):
        show_rows(_stacked(found.frames(as_written=True), draws), text, False)
    if typed or as_json:
        show_rows(_stacked(found.frames(), draws), typed, as_json)


def _is_text(path: str) -> bool:
    from gpubn._table import check_table_path

    return check_table_path(path) not in (".parquet", ".xlsx")


def _stacked(frames: "list[pd.DataFrame]", draws: int | None) -> "pd.DataFrame":
    import pandas as pd

    if draws is None:
        return frames[0]
    name = "(draw)" if "draw" in frames[0] else "draw"
    stacked = pd.concat(frames, keys=range(1, draws + 1), names=[name])
    return stacked.reset_index(name, allow_duplicates=True).reset_index(drop=True)
