"""The command that fills a table's missing values."""

from typing import TYPE_CHECKING, Annotated

from gpubn._cli.app import Json, Outputs, command
from gpubn._cli.asking import Encoding, Unknown
from gpubn._cli.output import check_outputs, note_accuracy, show_rows
from gpubn._cli.parameters import Option
from gpubn._cli.sources import Source, open_network

if TYPE_CHECKING:
    import pandas as pd


@command
def impute(
    source: Source,
    network: Annotated[
        str | None, Option(help="A network's file. Without one, a model is learned.")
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
    from gpubn._table import check_table_path, write_frame

    outputs = check_outputs(output, [source.data], "table")
    given = None if network is None else open_network(network, network_encoding)
    preparation = source.preparation()
    seed, counting = preparation.pop("seed", 0), (source.backend, source.threads)
    found = imputation(source.raw(), given, draws, seed, unknown, *counting, preparation)
    suffixes = {path: check_table_path(path) for path in outputs}
    stored = [path for path in outputs if suffixes[path] == ".parquet"]
    books = {path: kind for path, kind in outputs.items() if suffixes[path] == ".xlsx"}
    text = {path: kind for path, kind in outputs.items() if path not in (*stored, *books)}
    # Between text files a numeral keeps its spelling. The other formats have types.
    if text or not (outputs or as_json):
        show_rows(_flat(_stacked(found.frames(as_written=True), draws)), text, False)
    if stored or books or as_json:
        frame = _stacked(found.frames(), draws)
        for path in stored:
            write_frame(frame, path, keeps_index=True)
        if books or as_json:
            show_rows(_flat(frame), books, as_json)
        elif not text:
            note_accuracy(frame)


def _stacked(frames: "list[pd.DataFrame]", draws: int | None) -> "pd.DataFrame":
    import pandas as pd

    if draws is None:
        return frames[0]
    name = "(draw)" if "draw" in (*frames[0].columns, *frames[0].index.names) else "draw"
    stacked = pd.concat(frames, keys=range(1, draws + 1), names=[name])
    stacked = stacked.reset_index(name, allow_duplicates=True)
    has_index = frames[0].index.names != [None] or not frames[0].index.equals(
        pd.RangeIndex(len(frames[0]))
    )
    return stacked if has_index else stacked.reset_index(drop=True)


def _flat(frame: "pd.DataFrame") -> "pd.DataFrame":
    """For the formats without an index, its named levels are columns."""
    named = [name for name in frame.index.names if name is not None]
    return (
        frame.reset_index(named, allow_duplicates=True).reset_index(drop=True) if named else frame
    )
