"""The public `Table`, and the door through which every function's `data` comes in."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias, Unpack

import numpy as np

from gpubn._arrays import Codes
from gpubn._files import PathLike
from gpubn._names import Name
from gpubn._table.column import Column, Origin
from gpubn._table.encoded import GAP, Encoded
from gpubn._table.labels import Notation, find_labels
from gpubn._table.options import Options, Preparation
from gpubn._table.prepare import prepare
from gpubn._table.recode import state_codes, with_gap_state
from gpubn._table.sources import open_data, open_file
from gpubn._table.variable import Variable

if TYPE_CHECKING:
    import pandas as pd

# A path, a pandas or Polars frame, an Arrow table, a NumPy or CuPy integer array, or a Table.
Data: TypeAlias = Any


class Table:
    """A table prepared for counting: every column has at most 255 states, one byte a cell.

    `frame` is a pandas or Polars frame, an Arrow table, a 2-D integer array or a path. It is
    never changed. Every step is listed in `notes`; those that nobody asked for also raise one
    `GpubnWarning`.

    Args:
        columns, drop: The columns to keep, or to leave out. Identifiers go by default.
        na_values: Further codes for a gap, for all columns or as a dict by column.
        keep_default_na: Whether `NA`, `N/A`, `NaN` and `?` are gaps.
        decimal: `"."` or `","`, where the numbers themselves do not show it.
        missing: `"state"`, `"drop"`, `"error"`, `"marginal"`, `"nearest"` or `"em"`.
        max_missing_share, max_missing_per_row: Columns, then rows, with more gaps go.
        group, reference, seed: The groups within which gaps are filled, the ideal row for
            `"nearest"`, and the seed of `"marginal"`.
        bins, bin_method: A count, cut points or None, and `"quantile"` or `"width"`; each for all
            numeric columns or as a dict by column.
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
        options = Options(preparation)
        sheet = open_data(frame.to_frame() if isinstance(frame, Table) else frame)
        self._prepared = prepare(sheet, options)
        self._raw_index = sheet.index

    @property
    def columns(self) -> list[Name]:
        """The names of the columns that were kept, in the order in which they came."""
        return list(self._encoded.columns)

    @property
    def states(self) -> dict[Name, list[Name]]:
        """Each column's labels, in the order in which counts and probability tables list them."""
        variables = (self._encoded.variables[position] for position in self._encoded.shown)
        return {variable.name: list(variable.states) for variable in variables}

    @property
    def n_rows(self) -> int:
        """The number of rows that were kept, whatever their weights."""
        return self._encoded.n_rows

    @property
    def notes(self) -> list[str]:
        """A sentence for each step that preparation took."""
        return list(self._encoded.notes)

    def to_frame(self) -> "pd.DataFrame":
        """The prepared table as categoricals. Each row keeps its index in the raw table."""
        import pandas as pd

        cells = {}
        for position in self._encoded.shown:
            column = _column_of(self._encoded, position)
            states: pd.Index[Any] = pd.Index(column.values)
            cells[column.name] = pd.Categorical.from_codes(column.picks, states)
        return pd.DataFrame(cells, index=self._row_index)

    def __repr__(self) -> str:
        return f"<gpubn.Table: {self.n_rows:,} rows, {len(self.columns):,} columns>"

    @property
    def _encoded(self) -> Encoded:
        return self._prepared.encoded

    @property
    def _group(self) -> tuple[Variable, Codes] | None:
        return self._prepared.group

    @property
    def _row_index(self) -> "pd.Index[Any]":
        import pandas as pd

        rows = self._prepared.rows
        if self._raw_index is None:
            return pd.RangeIndex(self.n_rows) if rows is None else pd.Index(rows)
        return self._raw_index if rows is None else self._raw_index[rows]

    def _summary(self) -> "pd.DataFrame":
        """A row for each raw column: how many states it has now, which, and what was done."""
        import pandas as pd

        states = {str(name): labels for name, labels in self.states.items()}
        rows = [
            (
                len(labels := states.get(str(name), [])),
                ", ".join(map(str, labels[:8])) + (", …" if len(labels) > 8 else ""),
                "; ".join(step.text for step in steps) or "unchanged",
            )
            for name, steps in self._prepared.steps.items()
        ]
        names = pd.Index(list(self._prepared.steps), name="column", tupleize_cols=False)
        return pd.DataFrame(rows, index=names, columns=["states", "labels", "preparation"])


def read_table(
    path: PathLike,
    *,
    sep: str | None = None,
    header: bool = True,
    encoding: str = "utf-8",
    sheet: str | None = None,
    **preparation: Unpack[Preparation],
) -> Table:
    """Read CSV or TSV (gzipped or not), Parquet, Excel or ARFF, and prepare it as `Table` does.

    The separator is found unless `sep` gives it. With `header=False` the columns are named
    0, 1, …. `sheet` names a workbook's sheet; the default is the largest.

    Raises:
        GpubnError: For a file that is missing, empty, ragged, ambiguous or in another encoding.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "pets.csv")
    ...     _ = path.write_text("pet;legs\\ncat;4\\nhen;2,0\\n")
    ...     read_table(path).states
    {'pet': ['cat', 'hen'], 'legs': [2, 4]}
    """
    Options(preparation)  # A misspelt option is refused before a large file is read.
    return Table(open_file(path, sep, header, encoding, sheet), **preparation)


def encode(
    data: Data, *, variables: Iterable[Variable] = (), columns: Iterable[Name] | None = None
) -> Encoded:
    """`data` as the layers above count it. What is not a Table gets the default preparation.

    Columns named in `variables` get exactly those states. `columns` keeps only some.
    """
    if isinstance(data, Table):
        return _adapted(data._encoded, variables, columns)
    options = Options({} if columns is None else {"columns": list(columns)})
    return prepare(open_data(data), options, variables).encoded


def as_table(data: Data) -> Table:
    return data if isinstance(data, Table) else Table(data)


def as_frame(data: Data) -> "pd.DataFrame":
    """The raw rows of `data`. A file's numbers are numbers; nothing is binned or left out."""
    import pandas as pd

    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, Table):
        return data.to_frame()
    sheet = open_data(data)
    cells = {name: _raw_cells(sheet.load(at)) for at, name in enumerate(sheet.names)}
    return pd.DataFrame(cells, index=sheet.index)


def _raw_cells(column: Column) -> Any:
    import pandas as pd

    labels = find_labels(column, Notation())
    if labels.numbers is None or not len(labels.numbers):
        # Whether NA is a gap or a state is for the variable to say.
        labels = find_labels(column, Notation(keep_default_na=False))
    picks = labels.places[column.picks]
    values = pd.Index(labels.values)
    if column.origin is Origin.DECLARED:
        return pd.Categorical.from_codes(picks, values)
    return pd.api.extensions.take(values.to_numpy(), picks, allow_fill=True)


def _column_of(encoded: Encoded, position: int) -> Column:
    variable, codes = encoded.variables[position], encoded.codes[position]
    picks = codes.astype(np.int16)
    picks[codes == GAP] = -1
    return Column(variable.name, list(variable.states), picks, Origin.DECLARED)


def _adapted(
    encoded: Encoded, variables: Iterable[Variable], columns: Iterable[Name] | None
) -> Encoded:
    """A Table's own encoding, cut down to `columns` and with states ordered as in `variables`."""
    every = range(len(encoded.variables))
    kept = every if columns is None else sorted({encoded.index.position(name) for name in columns})
    given = {str(variable.name): variable for variable in variables}
    own = [encoded.variables[position] for position in kept]
    # A column that the Table binned keeps its bins: the numbers behind them are gone.
    wanted = [old if old.cuts is not None else given.get(str(old.name), old) for old in own]
    if len(kept) == len(every) and wanted == own:
        return encoded
    codes = encoded.codes[list(kept)]
    for row, (position, variable) in enumerate(zip(kept, wanted, strict=True)):
        if variable != own[row]:
            column = _column_of(encoded, position)
            lookup = state_codes(
                variable, column, "Pass the graph's edges alone to use its states."
            )
            codes[row] = column.translate(with_gap_state(variable, lookup))
    intervened = encoded.intervened
    if intervened is not None:
        moved = np.full(len(every) + 1, -1, np.int32)
        moved[list(kept)] = np.arange(len(kept))
        intervened = moved[intervened]
    names = {str(variable.name): variable.name for variable in wanted}
    return replace(
        encoded,
        variables=tuple(wanted),
        codes=codes,
        columns=tuple(names[str(name)] for name in encoded.columns if str(name) in names),
        intervened=intervened,
        has_gaps=bool((codes == GAP).any()),
    )
