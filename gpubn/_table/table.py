"""The public `Table`, and reading one from a file."""

import os
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, Unpack

from gpubn._errors import GpubnError
from gpubn._files import PathLike
from gpubn._names import Name, name_key
from gpubn._table.dataset import Dataset
from gpubn._table.file_options import Reading
from gpubn._table.loading import Data, load
from gpubn._table.options import Preparation
from gpubn._table.readers import TableFile
from gpubn._table.variable import Variable

if TYPE_CHECKING:
    import pandas as pd


class Table:
    """A table prepared for learning: each column is numbers, or has at most 255 states.

    `frame` is a data frame of any library, an Arrow table, a 2-D array or a path. It is
    never changed. Every step is listed in `notes`, and doubts also raise one `GpubnWarning`.

    Args:
        columns, drop: The columns to keep, or to leave out. Identifiers go by default.
        na_values: Further codes for a missing value, for all columns or as a dict by column.
        keep_default_na: Whether `NA`, `N/A`, `NaN`, `?` and spreadsheet errors are missing.
        decimal: `"."` or `","`, where the numbers themselves do not show it.
        day_first: Whether 01/02/2024 is in February, where no date shows it.
        as_text: Columns whose cells are labels, even if they look like numbers or dates.
        missing: `"em"` (the default), `"state"`, `"drop"`, `"error"`, `"marginal"` or `"nearest"`.
        max_missing_share, max_missing_per_row: Columns, then rows, with more missing go.
        group, reference, seed: The groups within which missing values are filled, the ideal row
            for `"nearest"`, and the seed of `"marginal"`.
        bins, bin_method: A count, cut points or None, and `"quantile"`, `"width"`, `"mdl"` or
            `"hartemink"`; each for all measurements or as a dict by column. Without them,
            measurements stay numbers.
        bin_target: For `"mdl"`, the column that the bins should predict.
        continuous: The only columns to keep as numbers, or `"auto"` for all measurements.
        scale: `"auto"`, `"linear"`, `"log"` or `"rank"`, for all continuous columns or as a dict.
            A column that the dict names is kept as numbers.
        ordinal: The only columns whose states are ordered, or False for none.
        states: A dict that gives columns their labels, in order.
        weights, weight_kind: A column or a number for each row; `"frequency"` or `"survey"`.
        intervention: A column that names or numbers the variable that was set in each row.

    Raises:
        GpubnError: For an empty table, an unknown column or option, or a value that an option
            rules out.

    >>> import pandas as pd
    >>> table = Table(pd.DataFrame({"a": ["u", "v", None]}), missing="state")
    >>> table.states
    {'a': ['u', 'v', '(missing)']}
    """

    def __init__(self, frame: Data, **preparation: Unpack[Preparation]) -> None:
        self._dataset = load(frame, preparation, in_blocks=True)

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        """For use within gpubn."""
        table = cls.__new__(cls)
        table._dataset = dataset
        return table

    @property
    def columns(self) -> list[Name]:
        """The names of the columns that were kept, in the order in which they came."""
        return list(self._dataset.columns)

    @property
    def states(self) -> dict[Name, list[Name]]:
        """Each discrete column's labels, in the order in which counts and tables list them."""
        return {x.name: list(x.states) for x in self._dataset.schema.variables if not x.continuous}

    @property
    def continuous(self) -> list[Name]:
        """The columns that are kept as numbers."""
        return [x.name for x in self._dataset.schema.variables if x.continuous]

    @property
    def scales(self) -> dict[Name, str]:
        """For each continuous column, the scale on which the default model takes it."""
        scaled = (x for x in self._modelled if x.continuous)
        return {x.name: x.scale.kind if x.scale else "linear" for x in scaled}

    @property
    def ordinal(self) -> list[Name]:
        """The columns whose states the default model takes as ordered."""
        return [x.name for x in self._modelled if x.ordinal]

    @cached_property
    def _modelled(self) -> tuple[Variable, ...]:
        return self._dataset.scaled().schema.variables

    @property
    def n_rows(self) -> int:
        """The number of rows that were kept, whatever their weights."""
        return self._dataset.n_rows

    @property
    def notes(self) -> list[str]:
        """A sentence for each step that preparation took."""
        return list(self._dataset.notes)

    def to_frame(self) -> "pd.DataFrame":
        """The prepared table as categoricals and floats. Each row keeps its raw index."""
        rows = self._dataset if self._dataset.is_held else load(self, quiet=True)
        return rows.schema.inverse_transform(rows)

    def __reduce__(self) -> tuple[Any, ...]:
        """Blocks belong to the process or the cluster that made them, so the rows travel."""
        return self.of, (self._dataset if self._dataset.is_held else load(self, quiet=True),)

    def __repr__(self) -> str:
        size, count = f"{self.n_rows:,} rows, {len(self.columns):,} columns", len(self.continuous)
        return f"<gpubn.Table: {size}{f' ({count:,} continuous)' * bool(count)}>"

    def _summary(self) -> "pd.DataFrame":
        """A row for each raw column: how many states it has now, which, and what was done."""
        import pandas as pd

        names, states = self._dataset.source.names, {name_key(x): y for x, y in self.states.items()}
        done: dict[str, list[str]] = {name_key(name): [] for name in names}
        for note in self._dataset.notes:
            if note.columns and name_key(name := note.columns[0]) in done:
                done[name_key(name)].append(
                    note.removeprefix(f"Column {name!r} ").removesuffix(".")
                )
        for name, kind in self.scales.items():
            done[name_key(name)].append(f"has the {kind} scale")
        for name in self.ordinal:
            done[name_key(name)].append("is ordinal")
        rows = [
            (
                len(labels := states.get(name, [])),
                ", ".join(map(str, labels[:8])) + (", …" if len(labels) > 8 else ""),
                "; ".join(steps) or "unchanged",
            )
            for name, steps in done.items()
        ]
        index = pd.Index(list(names), name="column", tupleize_cols=False)
        return pd.DataFrame(rows, index=index, columns=["states", "labels", "preparation"])


def read_table(
    path: PathLike,
    *,
    sep: str | None = None,
    header: bool = True,
    encoding: str = "utf-8",
    sheet: str | None = None,
    skip_rows: int | Iterable[int] | None = None,
    comment: str | None = None,
    **preparation: Unpack[Preparation],
) -> Table:
    """Read a table from a file, and prepare it as `Table` does.

    The file may be CSV or TSV, Parquet (or a folder of it), Arrow, Excel, OpenDocument, ARFF,
    Stata, SPSS or SAS, and may be packed with gzip, bz2, xz or zip. `-` is standard input.

    Args:
        sep: The separator, if it is not to be found from the first lines.
        header: If False, the first row is data, and the columns are named 0, 1, ….
        sheet: A workbook's sheet. The default is the largest that is not hidden.
        skip_rows: How many leading rows to leave out, or a list of row numbers from 0.
        comment: A mark that starts the lines to leave out, such as `"#"`.

    Raises:
        GpubnError: For a file that is missing, empty, ragged, ambiguous, in another encoding or
            of another kind.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "pets.csv")
    ...     _ = path.write_text("pet;legs\\ncat;4\\nhen;2,0\\n")
    ...     read_table(path).states
    {'pet': ['cat', 'hen'], 'legs': [2, 4]}
    """
    if not isinstance(path, str | os.PathLike):
        way = "pass the file's name" if hasattr(path, "read") else "use Table(...)"
        raise GpubnError(f"read_table takes a path. For a {type(path).__name__}, {way}.")
    reading = Reading.checked(sep, header, encoding, sheet, skip_rows, comment)
    return Table(TableFile(os.fspath(path), reading), **preparation)
