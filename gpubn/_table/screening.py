"""Which columns and rows of a raw table stay."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubn._arrays import Flags, Floats
from gpubn._errors import GpubnError
from gpubn._memory import require_memory
from gpubn._names import Name, NameIndex
from gpubn._table import measurements
from gpubn._table.census import Census, take_census
from gpubn._table.column import UNNAMED, Column, RawTable
from gpubn._table.identifiers import ALL_DIFFER, identifies_rows
from gpubn._table.journal import Journal, Step
from gpubn._table.options import Options
from gpubn._table.recode import for_variable, missing_rows
from gpubn._table.states import given_states
from gpubn._table.variable import Variable

UNKNOWN_LABEL = "Correct it, or pass the graph's edges alone to use the table's own states."
_EMPTY_UNDER_EM = "it is empty; if it is a hidden variable, list its states in states="


class Screen:
    """A raw table under its options, with the rows that are left and a journal of each step."""

    def __init__(self, sheet: RawTable, options: Options, known: Iterable[Variable]) -> None:
        self.sheet, self.options = sheet, options
        self.index = NameIndex(sheet.names)
        options.check_names(self.index)
        self.known = {str(variable.name): variable for variable in known}
        self.journal = Journal(sheet.names, sheet.notes)
        # None while every row stays.
        self.kept: Flags | None = None
        # For each raw row at first, and once they are scaled, for each row that stays.
        self.weights: Floats | None = None

    def record(self, at: int, step: Step) -> None:
        self.journal.steps[self.sheet.names[at]].append(step)

    def load(self, at: int) -> Column:
        column = self.sheet.load(at)
        if column.as_written is None and not column.stores_shares:
            return column
        if (variable := self.known.get(str(column.name))) is not None:
            return for_variable(variable, column)
        if (variable := given_states(column.name, self.options)) and column.stores_shares:
            return for_variable(variable, column)
        bins = self.options.bins.of(column.name)
        if isinstance(bins, tuple) and all(abs(cut) <= 1 for cut in bins):
            column = column.as_shares()
        binned = bins is not None or str(column.name) in self.options.continuous
        return column.for_notation(self.options.notation(column.name), binned=binned)

    def load_kept(self, at: int) -> Column:
        column = self.load(at)
        return column if self.kept is None else column.through(np.flatnonzero(self.kept))

    def of_kept(self, rows: NDArray[Any]) -> NDArray[Any]:
        return rows if self.kept is None else rows[self.kept]

    def fixed(self, name: Name) -> Variable | None:
        """The variable of a column whose states do not come from its cells."""
        return self.known.get(str(name)) or given_states(name, self.options)

    def chosen(self) -> list[int]:
        """Positions of the columns that the options leave as variables."""
        options, position, names = self.options, self.index.position, self.sheet.names
        chosen = range(len(names)) if options.columns is None else map(position, options.columns)
        in_roles = (options.weight_column, options.intervention)
        taken = {str(name) for name in in_roles if name is not None}
        unwanted = taken | set(map(str, options.drop))
        staying = [at for at in dict.fromkeys(chosen) if str(names[at]) not in unwanted]
        if len(staying) < len(names):
            for text in set(map(str, names)) - {str(names[at]) for at in staying} - taken:
                self.record(position(text), Step("was left out, as asked", asked=True))
        require_memory(
            self.sheet.n_rows * (2 * len(staying) + 24),
            f"A table of {self.sheet.n_rows:,} rows and {len(staying):,} columns",
            "Use fewer rows, or choose columns with columns=.",
        )
        return staying

    def census(self, at: int, column: Column) -> Census | None:
        """The census of all rows, or None if the column is left out for saying nothing."""
        name, options = column.name, self.options
        is_wanted = options.names_column(name)
        if callable(column.distinct) and not is_wanted:
            self.record(at, Step(f"was left out: {ALL_DIFFER}"))
            return None
        census = take_census(column, options)
        why = None if is_wanted else identifies_rows(census)
        needs_value = options.missing not in ("state", "error") or str(name).startswith(UNNAMED)
        if not why and needs_value and not len(census.seen):
            why = _EMPTY_UNDER_EM if options.missing == "em" else "it is empty"
        if why:
            self.record(at, Step(f"was left out: {why}"))
        return None if why else census

    def screened(self, chosen: list[int]) -> list[int]:
        """Apply the limits on missing values, columns first. Returns the columns that stay."""
        options, staying = self.options, []
        per_row = np.zeros(self.sheet.n_rows, np.int32)
        for at in chosen:
            column = self.load(at)
            if (variable := self.fixed(column.name)) is not None:
                if variable.continuous:
                    gaps = np.isnan(measurements.row_numbers(variable, column, UNKNOWN_LABEL))
                else:
                    gaps = missing_rows(variable, column)
            elif (census := self.census(at, column)) is not None:
                gaps = census.gaps()
            else:
                continue
            share = gaps.mean() if self.weights is None else np.average(gaps, weights=self.weights)
            limit = None if str(column.name) in self.known else options.max_missing_share
            if limit is not None and share > limit:
                self.record(at, Step(f"was left out: {share:.1%} of it is missing", asked=True))
            else:
                staying.append(at)
                per_row += gaps
        if options.missing == "drop":
            self.drop_rows(per_row > 0, "have a gap")
        elif (most := options.max_missing_per_row) is not None:
            self.drop_rows(per_row > most, f"have more gaps than {most}")
        return staying

    def drop_rows(self, unwanted: Flags, why: str) -> None:
        if not (count := np.count_nonzero(self.of_kept(unwanted))):
            return
        self.kept = ~unwanted if self.kept is None else self.kept & ~unwanted
        if not self.kept.any():
            raise GpubnError(
                f"No row is left: all {why}. "
                "Check weights=, missing=, max_missing_per_row= and max_missing_share=."
            )
        text = f"Left out the rows that {why}: {count:,} of {self.sheet.n_rows:,}."
        self.journal.remarks.append(Step(text, asked=True))
