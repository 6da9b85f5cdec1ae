"""A table as the layers above count it: one byte a cell, and floats for the continuous columns.

A dataset never changes. A fold, a resample or another set of bins is a new one, made without
reading a cell again.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from gpubn._arrays import Codes, Flags, Floats, Integers, Positions, distinct_rows, module_of
from gpubn._blocks import Blocks, LocalBlocks, as_it_is
from gpubn._errors import GpubnError
from gpubn._names import Name, NameIndex, listing, name_key
from gpubn._notes import Note
from gpubn._table.binning import Binning, RankedNumbers, discretised, recoded
from gpubn._table.default_bins import with_default_bins
from gpubn._table.filling import fill_in_place
from gpubn._table.keys import subjects
from gpubn._table.options import Options
from gpubn._table.raw import RawTable, row_slices
from gpubn._table.sampling import MAX_SAMPLE, Sample, sample_rows
from gpubn._table.scales import Scale
from gpubn._table.scaling import as_given, scaled
from gpubn._table.schema import NO_SCHEMA, Schema
from gpubn._table.source import Source
from gpubn._table.variable import MISSING_CODE, Variable
from gpubn._threads import one_blas_thread, usable_threads

if TYPE_CHECKING:
    import pandas as pd

# The fields that have an entry for each row, on their last axis, in a block.
ROW_ARRAYS = ("codes", "numbers", "weights", "intervened")
BLOCK_ROWS = 1 << 16
_NO_SOURCE = Source()
_OCTILES = np.arange(1, 8) / 8


class Group(NamedTuple):
    """The column that `group` names, which need not be a variable. Missing values form a group."""

    variable: Variable
    codes: Codes


@dataclass(frozen=True, eq=False)
class Dataset:
    # As loaded they are sorted by name, so that nothing above depends on a file's column order.
    variables: tuple[Variable, ...]
    # [variable, row], C-contiguous and never written to. A continuous variable's line is 0 where it
    # is observed.
    codes: Codes
    # The same names in the user's order, for output.
    columns: tuple[Name, ...]
    weights: Floats | None = None
    # For each row, the position of the variable that was set in it, or -1.
    intervened: Positions | None = None
    # Whether any code is MISSING_CODE.
    has_missing: bool = False
    # [continuous variable, row], with NaN where missing; None if there are none.
    numbers: Floats | None = None
    # [variable, row]: how far a number that an ordinal variable has no state for lies from the code
    # of the nearest one; None if there is no such number.
    offsets: Floats | None = None
    group: Group | None = None
    notes: tuple[Note, ...] = ()
    # The schema by which the rows were loaded. `schema` has the variables as they are now.
    loaded_by: Schema = NO_SCHEMA
    source: Source = field(default_factory=Source)

    # Whether its arrays are in this process's memory. `stored.py` has the other kind.
    is_held: ClassVar[bool] = True

    @property
    def is_on_device(self) -> bool:
        return False

    # What it holds

    @cached_property
    def schema(self) -> Schema:
        """It reads later rows as these are."""
        return self.loaded_by.with_variables(self.variables[at] for at in self.shown)

    @cached_property
    def index(self) -> NameIndex:
        return NameIndex(variable.name for variable in self.variables)

    @property
    def names(self) -> tuple[Name, ...]:
        return self.index.names

    @cached_property
    def shown(self) -> list[int]:
        """Positions of the variables in the user's column order."""
        return [self.index.position(name) for name in self.columns]

    @cached_property
    def arities(self) -> Positions:
        return np.array([variable.arity for variable in self.variables], dtype=np.int32)

    @cached_property
    def continuous(self) -> list[int]:
        """Positions of the continuous variables, which is the order of `numbers`."""
        return [at for at, variable in enumerate(self.variables) if variable.continuous]

    @property
    def n_rows(self) -> int:
        return int(self.codes.shape[1])

    @property
    def row_weights(self) -> Floats:
        return np.ones(self.n_rows) if self.weights is None else self.weights

    @property
    def empty(self) -> Dataset:
        """Without any row. It shows which arrays are None, and is light to send."""
        return self.part(slice(0))

    @cached_property
    def total_weight(self) -> float:
        if self.empty.weights is None:
            return float(self.n_rows)
        return math.fsum(self.select([]).in_blocks().listed(lambda block: block.row_weights.sum()))

    @cached_property
    def weight_range(self) -> tuple[float, float]:
        if self.empty.weights is None:
            return 1.0, 1.0
        ends = np.concatenate(
            self.select([]).in_blocks().listed(lambda block: _ends(block.row_weights))
        )
        return float(ends.min()), float(ends.max())

    @property
    def is_incomplete(self) -> Flags:
        """For each variable, whether some row lacks it."""
        if not self.has_missing:
            return np.zeros(len(self.variables), np.bool_)
        return np.asarray(self.codes.max(axis=1) == MISSING_CODE)

    def observations(self, weights: Floats) -> Floats:
        """How many observations each row stands for. With a survey weight, a row is one."""
        return (
            np.where(weights > 0, 1.0, 0.0) if self.loaded_by.weight_kind == "survey" else weights
        )

    def observed_codes(self, at: int) -> Codes:
        """A variable's codes, with MISSING_CODE also for the state of missing values."""
        variable, codes = self.variables[at], self.codes[at]
        if not variable.has_missing_state:
            return np.asarray(codes)
        return np.where(codes == variable.arity - 1, np.uint8(MISSING_CODE), codes)

    def counts_for(self, at: int) -> Flags:
        """The rows that bear on a variable's own distribution: it is observed, and was not set."""
        is_observed = np.asarray(self.codes[at] != MISSING_CODE)
        return is_observed if self.intervened is None else is_observed & (self.intervened != at)

    @cached_property
    def scaled_numbers(self) -> Floats | None:
        """`numbers` on their variables' scales, which is how every model sees them."""
        return self._mapped(self.numbers, Scale.forward)

    def log_slopes(self) -> Floats:
        """[continuous variable, row]: what each cell's scale adds to its log-density."""
        logs = np.zeros((len(self.continuous), self.n_rows))
        for line, at in zip(logs, self.continuous, strict=True):
            if (scale := self.variables[at].scale) and scale.kind != "linear":
                line[:] = scale.log_slope(self.numbers_of(at))
        return logs

    def _mapped(
        self, lines: Floats | None, how: Callable[[Scale, Floats], Floats]
    ) -> Floats | None:
        scales = [self.variables[at].scale for at in self.continuous]
        if lines is None or all(scale is None or scale.is_identity for scale in scales):
            return lines
        mapped = lines.copy()
        for scale, line in zip(scales, mapped, strict=True):
            if scale and not scale.is_identity:
                line[:] = how(scale, line)
        return mapped

    def values(self, *, between: bool = False) -> Floats:
        """[variable, row]: scaled numbers and codes alike as floats, with NaN where missing.

        With `between`, a number that an ordinal variable has no state for is a fractional code.
        """
        values = np.where(self.codes == MISSING_CODE, np.nan, self.codes)
        if self.numbers is not None:
            values[self.continuous] = self.scaled_numbers
        return values + self.offsets if between and self.offsets is not None else values

    def is_numeric(self, at: int) -> bool:
        """Whether a variable is continuous, is binned from numbers, or has numbers as states."""
        variable = self.variables[at]
        if variable.is_measurement:
            return variable.continuous or self.source.has_numbers(variable.name)
        states = variable.without_missing_state().states
        return bool(states) and all(type(state) in (int, float) for state in states)

    def is_declared(self, at: int) -> bool:
        """Whether a variable's states were listed, as a categorical's are, and not found."""
        variable = self.variables[at]
        return not variable.is_measurement and name_key(variable.name) not in self.source.origins

    def numbers_of(self, at: int) -> Floats:
        """A numeric variable's number in each row, with NaN for a word or a missing value."""
        if not self.variables[at].continuous:
            return self.ranked(at).numbers()
        assert self.numbers is not None
        return np.asarray(self.numbers[bisect_left(self.continuous, at)])

    def ranked(self, at: int) -> RankedNumbers:
        """The same as `numbers_of`, in the form that is quick to cut."""
        variable = self.variables[at]
        if variable.continuous:
            return RankedNumbers.of(self.numbers_of(at))
        if variable.cuts is not None:
            return self.source.ranked(variable)
        states = variable.without_missing_state().states
        by_code = np.full(MISSING_CODE + 1, np.nan)
        by_code[: len(states)] = states
        return RankedNumbers.of(by_code).take(self.codes[at])

    def require_discrete(self, what: str, positions: Iterable[int] | None = None) -> None:
        """Refuse continuous columns, among these or all, for work that needs states."""
        at_hand = self.continuous if positions is None else positions
        if names := [self.names[at] for at in at_hand if self.variables[at].continuous]:
            raise GpubnError(
                f"{what} needs columns with states, but {listing(names)} "
                f"{'is' if len(names) == 1 else 'are'} kept as numbers. Give bins=, and leave out "
                "continuous= and scale=."
            )

    # Where it came from

    @property
    def options(self) -> Options:
        return self.source.options

    @property
    def latent(self) -> tuple[Name, ...]:
        """The variables for which the raw table had no column."""
        return self.source.latent

    @property
    def raw_rows(self) -> Integers:
        """The raw row behind each row."""
        return np.arange(self.n_rows) if self.source.rows is None else self.source.rows

    @property
    def row_index(self) -> pd.Index[Any]:
        import pandas as pd

        index, rows = self.source.index, self.source.rows
        if index is None:
            return pd.RangeIndex(self.n_rows) if rows is None else pd.Index(rows)
        return index if rows is None else index[rows]

    @property
    def keys(self) -> RawTable:
        """A table that has the key columns, with every raw row."""
        return self.source.raw_table()

    def lacks_key(self, name: Name) -> Flags:
        return np.asarray(subjects(self.keys, name, None)[1][self.raw_rows] < 0)

    def subjects(self, name: Name, option: str | None = "cluster") -> Integers:
        """For each row, which of a key column's labels it has, numbered from 0 without a break."""
        places = subjects(self.keys, name, option)[1][self.raw_rows]
        return np.unique(places, return_inverse=True)[1]

    # Other rows and columns

    def take(self, rows: Integers | Flags | slice, weights: Floats | None = None) -> Dataset:
        """These rows, with their own weights unless others are given for them."""
        places = self._places_of(rows)
        if weights is None:
            weights = None if self.weights is None else self.weights[places]
        elif (weights == 1).all():
            weights = None
        codes = self.codes.take(places, axis=1)
        return replace(
            self,
            codes=codes,
            weights=weights,
            intervened=None if self.intervened is None else self.intervened[places],
            has_missing=self.has_missing and _has_missing(codes),
            numbers=None if self.numbers is None else self.numbers.take(places, axis=1),
            offsets=None if self.offsets is None else self.offsets.take(places, axis=1),
            group=self.group and self.group._replace(codes=self.group.codes[places]),
            source=self.source.take(places),
        )

    def _places_of(self, rows: Integers | Flags | slice) -> Any:
        if isinstance(rows, slice):
            return np.arange(*rows.indices(self.n_rows))
        return np.flatnonzero(rows) if rows.dtype == np.bool_ else rows

    def sample(self, n_rows: int = MAX_SAMPLE, threads: int = 1) -> Dataset:
        """So many rows of weight 1, in memory, whatever the table's order and wherever it is."""
        if n_rows > MAX_SAMPLE or self.n_rows <= MAX_SAMPLE:
            return sample_rows(self, n_rows, threads).rows
        rows = self._largest_sample(threads).rows
        rows = replace(rows, variables=self.variables, loaded_by=self.loaded_by)
        return rows if n_rows == MAX_SAMPLE else rows.sample(n_rows)

    @property
    def is_long(self) -> bool:
        return self.n_rows > MAX_SAMPLE

    def representative(self) -> Dataset:
        """The rows on which things are decided, in memory: all, or a long table's sample."""
        if not self.is_long:
            return self if self.is_held else self.take(slice(None))
        rows, share = self.sample(threads=usable_threads(None)), self.total_weight / MAX_SAMPLE
        return rows if share >= 1 else rows.reweighted(np.full(MAX_SAMPLE, share))

    def n_distinct(self, threads: int = 1) -> float:
        """About how many different rows it has."""
        return min(self._largest_sample(threads).n_distinct, self.n_rows)

    def _largest_sample(self, threads: int) -> Sample:
        if not self._samples:
            self._samples.append(sample_rows(self, min(MAX_SAMPLE, self.n_rows), threads))
        return self._samples[0]

    @cached_property
    def _samples(self) -> list[Sample]:
        return []

    def described(self, **changes: Any) -> Dataset:
        """The same rows with other notes or scales. What is known of the rows carries over."""
        other = replace(self, **changes)
        known = vars(self).keys() & {"total_weight", "weight_range"}
        vars(other).update({name: vars(self)[name] for name in known}, _samples=self._samples)
        return other

    # Work that a table of any length allows

    def in_blocks(
        self, threads: int = 1, *, n_rows: int = BLOCK_ROWS, on_device: bool = False
    ) -> Blocks[Dataset]:
        """Runs of rows, each as `part` gives it.

        Args:
            n_rows: How many are in a block, unless the table is stored in blocks of its own.
            on_device: Whether the work takes CuPy's arrays too, if the table is on a GPU.
        """
        slices = list(row_slices(max(self.n_rows, 1), n_rows))
        return LocalBlocks(slices.copy, self.part, threads=min(threads, len(slices)))

    def block_starts(self, n_rows: int = BLOCK_ROWS) -> Iterable[int]:
        """The first row of each of `in_blocks(on_device=True)`."""
        return count(0, n_rows)

    def part(self, rows: slice) -> Dataset:
        """A view that knows no source. Its arrays are not contiguous, and `has_missing` stays."""
        arrays = {name: getattr(self, name) for name in ROW_ARRAYS}
        arrays = {name: None if own is None else own[..., rows] for name, own in arrays.items()}
        return replace(self, **arrays, offsets=None, group=None, notes=(), source=_NO_SOURCE)

    def changed(self, change: Callable[[Dataset], Dataset], threads: int = 1) -> Dataset:
        """`change` treats each row by itself, so it may be given them all or block by block."""
        return change(self)

    def of_blocks(self, blocks: Blocks[Dataset]) -> Dataset:
        """Blocks that were made from this table's, as one table that is kept as this one is."""
        parts: list[Dataset] = blocks.listed(as_it_is)
        return parts[0].joined(*parts[1:]) if parts[1:] else parts[0]

    def joined(self, *others: Dataset) -> Dataset:
        """Its rows and then those of the others, which have the same variables."""
        parts = [self, *others]
        if any(x.weights is not None for x in parts):
            parts = [x.reweighted(x.row_weights) for x in parts]
        lines = {name: [getattr(x, name) for x in parts] for name in ROW_ARRAYS}
        arrays: Any = {x: np.concatenate(own, -1) for x, own in lines.items() if own[0] is not None}
        return replace(self.detached(), **arrays).with_codes(arrays["codes"])

    def held(self) -> Dataset:
        """The same table in memory."""
        return self

    def select(self, positions: Sequence[int]) -> Dataset:
        """These variables, in this order. An intervention on any other counts as none."""
        if (positions := list(positions)) == list(range(len(self.variables))):
            return self
        moved = np.full(len(self.variables) + 1, -1, dtype=np.int32)
        moved[positions] = np.arange(len(positions))
        codes = self.codes[positions]
        lines = [bisect_left(self.continuous, x) for x in positions if self.variables[x].continuous]
        return replace(
            self,
            variables=tuple(self.variables[at] for at in positions),
            codes=codes,
            columns=tuple(self.names[at] for at in self.shown if moved[at] >= 0),
            intervened=None if self.intervened is None else _looked_up(moved, self.intervened),
            has_missing=self.has_missing and _has_missing(codes),
            numbers=self.numbers[lines] if lines and self.numbers is not None else None,
            offsets=None if self.offsets is None else self.offsets[positions],
        )

    def reweighted(self, weights: Floats | None) -> Dataset:
        return replace(self, weights=weights)

    def rows_by_content(self) -> Integers:
        """The rows in an order that depends only on what they hold."""
        return np.lexsort([*self._content(), *[self.row_weights] * (self.weights is not None)])

    def distinct(self) -> Dataset:
        """Each row that has a weight, once with its total, in an order that ignores the table's.

        Rows that differ only within their bins are equal, so the numbers behind those are gone.
        """
        # Ascending, so that the sums do not depend on the order of the rows.
        weights = self.row_weights
        rows = np.argsort(weights)[np.count_nonzero(weights == 0) :]
        wide = [*(() if self.numbers is None else self.numbers), self.intervened]
        as_bytes = [line[rows, None].view(np.uint8).T for line in wide if line is not None]
        firsts, kinds = distinct_rows(np.vstack([self.codes[:, rows], *as_bytes]))
        return self.take(rows[firsts], np.bincount(kinds, weights[rows]).astype(float)).detached()

    def detached(self) -> Dataset:
        """Without what leads back to the raw table."""
        return replace(self, group=None, source=Source())

    def _content(self) -> list[Any]:
        numbers = () if self.numbers is None else self.numbers
        codes = (line for line, arity in zip(self.codes, self.arities, strict=True) if arity)
        return [*numbers, *codes, *[self.intervened] * (self.intervened is not None)]

    # Other values

    def with_codes(self, codes: Codes) -> Dataset:
        """The same variables with other cells. If they are other rows, nothing traces them back."""
        other = replace(self, codes=codes, has_missing=_has_missing(codes), offsets=None)
        return other if other.n_rows == self.n_rows else other.detached()

    def with_values(self, values: Floats) -> Dataset:
        """As `with_codes`, for cells as `values` gives them."""
        codes = np.where(np.isnan(values), MISSING_CODE, values * (self.arities > 0)[:, None])
        numbers = self._mapped(values[self.continuous] if self.continuous else None, Scale.inverse)
        return replace(self.with_codes(codes.astype(np.uint8, "C")), numbers=numbers)

    def filled(self, policy: str | None = None) -> Dataset:
        """Without missing values, if this policy or the schema's is one that fills them."""
        schema = replace(self.loaded_by, missing=policy, seed=0) if policy else self.loaded_by
        if not (self.has_missing and schema.fills):
            return self
        numbers = None if self.numbers is None else self.numbers.copy()
        filled = replace(self, codes=self.codes.copy(), numbers=numbers, has_missing=False)
        fill_in_place(replace(filled, loaded_by=schema))
        return filled

    @property
    def binnings(self) -> dict[int, Binning]:
        """For each variable whose cut points came from the loaded rows, how they were found."""
        found = (self.source.binnings.get(name_key(name)) for name in self.names)
        return {at: binning for at, binning in enumerate(found) if binning}

    def discretise(
        self,
        binnings: Mapping[int, Binning | None] | None = None,
        *,
        weights: Floats | None = None,
        target: int | None = None,
        like: Dataset | Schema | None = None,
        bin_means: bool = True,
    ) -> Dataset:
        """The same rows under other bins. Without arguments, these rows are cut as first asked.

        Args:
            binnings: How to cut these numeric variables, and no others. None makes one continuous.
            weights: Those by which the cut points are found, in place of the rows' own.
            target: The variable that "mdl" predicts, in place of the binnings' own.
            like: Take the bins, the continuous variables and the scales of this, and find none.
            bin_means: Whether to record where the numbers lie in their bins.
        """
        if like is None:
            binnings = self.binnings if binnings is None else binnings
            weights = self.weights if weights is None else weights
            classes = None if target is None else self.observed_codes(target)
            return discretised(self, binnings, weights, classes, bin_means=bin_means)
        measured = (x for x in like.variables if x.is_measurement and x.name in self.index)
        variables = {self.index.position(x.name): x for x in measured}
        variables = {
            at: x for at, x in variables.items() if not (x.continuous and at in self.continuous)
        }
        rows = recoded(self, variables, {at: self.ranked(at) for at in variables})
        theirs = {name_key(x.name): x for x in like.variables}
        pairs = ((own, theirs.get(name_key(own.name), own)) for own in rows.variables)
        return replace(
            rows, variables=tuple(x if x.states == own.states else own for own, x in pairs)
        )

    def scaled(self, *, find_ordinal: bool = True, drop_wild: bool = True) -> Dataset:
        """The rows as the default model takes them. A variable that has its scale keeps it.

        Each continuous variable gets a scale, and its wild cells become missing. With
        `find_ordinal`, columns whose order shows in the rows become ordinal.
        """
        with one_blas_thread() if self.is_long and self.continuous else nullcontext():
            return scaled(self, find_ordinal=find_ordinal, drop_wild=drop_wild)

    def as_given(self) -> Dataset:
        """The numbers as they are, but for the scales and ordinal columns that were named."""
        return as_given(self)

    def binned(self) -> Dataset:
        """The rows for work that needs counts. Measurements that nobody asked to keep get bins.

        No variable is ordinal in it. A column that `continuous` names stays as it is.
        """
        return with_default_bins(self)

    def in_octiles(self) -> Dataset:
        """With the continuous variables in bins, for the few measures that need states."""
        columns, variables = {at: self.ranked(at) for at in self.continuous}, {}
        for at, column in columns.items():
            seen = column.values[column.ranks[column.ranks >= 0]]
            cuts = tuple(np.unique(np.quantile(seen if len(seen) else [0], _OCTILES)).tolist())
            states = tuple(f"bin {number}" for number in range(len(cuts) + 1))
            variables[at] = self.variables[at].as_discrete(states, cuts)
        return recoded(self, variables, columns)


def _has_missing(codes: Codes) -> bool:
    return bool(codes.size and codes.max() == MISSING_CODE)


def _looked_up(table: Positions, places: Positions) -> Any:
    return module_of(places).asarray(table)[places]


def _ends(weights: Floats) -> Floats:
    return np.array([weights.min(), weights.max()]) if len(weights) else weights
