"""A dataset whose rows stay in blocks: on disk, on the workers of a cluster, or on a GPU.

Work that goes through `in_blocks`, `changed`, `select` and `sample` leaves them there. Any other
work still gets the right answer, since asking for `codes` or another array gathers it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from itertools import count
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats, Integers, to_host
from gpubn._blocks import Blocks, LocalBlocks, as_it_is, then
from gpubn._errors import warn
from gpubn._memory import allowed_memory, require_memory
from gpubn._notes import announce
from gpubn._table.binning import Binning
from gpubn._table.dataset import BLOCK_ROWS, ROW_ARRAYS, Dataset
from gpubn._table.raw import row_slices
from gpubn._table.variable import MISSING_CODE

_ADVICE = "Use fewer rows, or choose columns with columns=."


class _Gathered:
    """An array with an entry for each row, which is put together when it is first asked for."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, dataset: StoredDataset | None, owner: type) -> Any:
        return self if dataset is None else dataset.stored.gathered(self._name)


class _Facts(NamedTuple):
    # The block without its rows.
    empty: Dataset | None
    n_rows: int
    is_incomplete: Flags


@dataclass(eq=False)
class StoredRows:
    blocks: Blocks[Dataset]
    sizes: list[int]
    # The arrays of no row, which show their types and which of them are None.
    empty: Dataset
    # For each variable, whether some row lacks it.
    is_incomplete: Flags
    # Then there is one block, of CuPy's arrays.
    on_device: bool = False
    _arrays: dict[str, Any] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, blocks: Blocks[Dataset], *, on_device: bool = False) -> StoredRows:
        facts = blocks.listed(_facts, count())
        empty = facts[0].empty
        assert empty is not None
        is_incomplete = np.any([x.is_incomplete for x in facts], axis=0)
        return cls(blocks, [x.n_rows for x in facts], empty, is_incomplete, on_device)

    def on_host(self) -> Blocks[Dataset]:
        if not self.on_device:
            return self.blocks
        (whole,) = self.blocks.listed(as_it_is)
        slices = list(row_slices(whole.n_rows, BLOCK_ROWS))
        return LocalBlocks(slices.copy, lambda rows: _on_host(whole.part(rows)))

    def gathered(self, name: str) -> Any:
        if (empty := getattr(self.empty, name)) is None or name in self._arrays:
            return self._arrays.get(name)
        n_rows = sum(self.sizes)
        n_bytes = n_rows * empty.itemsize * (len(empty) if empty.ndim > 1 else 1)
        check_gathering(2 * n_bytes, n_rows)
        # A view of a block on disk would keep a file open, and a process may have few of those.
        parts = self.on_host().listed(lambda block: getattr(block, name).copy())
        return self._arrays.setdefault(name, np.concatenate(parts, axis=-1))


@dataclass(frozen=True, eq=False)
class StoredDataset(Dataset):
    codes: Any = field(default=_Gathered(), init=False, repr=False)
    weights: Any = field(default=_Gathered(), init=False, repr=False)
    intervened: Any = field(default=_Gathered(), init=False, repr=False)
    numbers: Any = field(default=_Gathered(), init=False, repr=False)
    stored: StoredRows = field(kw_only=True)

    is_held = False

    @classmethod
    def of(cls, stored: StoredRows, like: Dataset) -> StoredDataset:
        """These rows, with all that `like` says about its own."""
        described = {x.name: getattr(like, x.name) for x in fields(cls) if x.init and not x.kw_only}
        described["has_missing"] = bool(stored.is_incomplete.any())
        return cls(**described, stored=stored)

    @property
    def is_on_device(self) -> bool:
        return self.stored.on_device

    @property
    def n_rows(self) -> int:
        return sum(self.stored.sizes)

    @property
    def empty(self) -> Dataset:
        arrays = {name: getattr(self.stored.empty, name) for name in ROW_ARRAYS}
        return self._with_arrays(arrays).part(slice(0))

    @property
    def is_incomplete(self) -> Flags:
        return self.stored.is_incomplete

    def in_blocks(
        self, threads: int = 1, *, n_rows: int = BLOCK_ROWS, on_device: bool = False
    ) -> Blocks[Dataset]:
        blocks = self.stored.blocks if on_device else self.stored.on_host()
        return blocks.viewed(partial(_described, self.empty)).on_threads(threads)

    def block_starts(self, n_rows: int = BLOCK_ROWS) -> Iterable[int]:
        return np.cumsum([0, *self.stored.sizes]).tolist()  # type: ignore[no-any-return]

    def changed(self, change: Callable[[Dataset], Dataset], threads: int = 1) -> Dataset:
        rows = StoredRows.of(self.in_blocks(threads).mapped(then(change, _bare)))
        return StoredDataset.of(rows, replace(rows.empty, notes=self.notes, source=self.source))

    def of_blocks(self, blocks: Blocks[Dataset]) -> Dataset:
        rows = StoredRows.of(blocks)
        return StoredDataset.of(rows, rows.empty)

    def held(self) -> Dataset:
        return self._with_arrays({name: getattr(self, name) for name in ROW_ARRAYS})

    def select(self, positions: Sequence[int]) -> Dataset:
        if (positions := list(positions)) == list(range(len(self.variables))):
            return self
        stored, empty = self.stored, self.empty.select(positions)
        blocks = self.in_blocks(on_device=True).viewed(methodcaller("select", positions))
        rows = replace(
            stored, blocks=blocks, empty=empty, is_incomplete=stored.is_incomplete[positions]
        )
        return StoredDataset.of(rows, replace(empty, notes=self.notes, source=self.source))

    def take(self, rows: Integers | Flags | slice, weights: Floats | None = None) -> Dataset:
        """The rows come into memory."""
        rows = self._places_of(rows)
        distinct, places = np.unique(rows, return_inverse=True)
        starts = [*self.block_starts()]
        own = np.split(distinct, np.searchsorted(distinct, starts[1:-1]))
        parts = self.stored.blocks.listed(_taken, map(np.subtract, own, starts))
        arrays = {
            name: None if lines[0] is None else np.concatenate(lines, axis=-1)
            for name, lines in zip(ROW_ARRAYS, zip(*parts, strict=True), strict=True)
        }
        return self._with_arrays(arrays).detached().take(places, weights)

    def reweighted(self, weights: Floats | None) -> Dataset:
        return self.held().reweighted(weights)

    def discretise(
        self, binnings: Mapping[int, Binning | None] | None = None, **how: Any
    ) -> Dataset:
        """Only making variables continuous needs no other row."""
        if how or binnings is None or any(binnings.values()):
            return self.held().discretise(binnings, **how)
        return self.changed(methodcaller("discretise", binnings)) if binnings else self

    def binned(self) -> Dataset:
        """The source is read again, since the bins and words of a column come from its cells."""
        from gpubn._table.loading import load

        kept = [x.name for x in self.variables if x.continuous and not x.binnable]
        if len(kept) == len(self.continuous):
            return super().binned()
        if self.source.made_of is None:
            return self.held().binned()
        data, given = self.source.made_of
        given = {**given, "continuous": kept}
        rows = load(data, given, like=self.schema, columns=self.columns, quiet=True, in_blocks=True)
        announce(cut := [note for note in rows.notes if note.kind == "binned"])
        names = {note.columns for note in cut}
        earlier = (x for x in self.notes if x.kind != "continuous" or x.columns not in names)
        return replace(rows.binned(), notes=(*earlier, *cut))

    def _with_arrays(self, arrays: dict[str, Any]) -> Dataset:
        names = (x.name for x in fields(Dataset) if x.name not in arrays)
        return Dataset(**{name: getattr(self, name) for name in names}, **arrays)


def check_gathering(n_bytes: float, n_rows: int) -> None:
    """Work that cannot be done in blocks may pass `GPUBN_MEMORY`, but not what is free."""
    work = f"This work cannot be done in blocks, and holding all {n_rows:,} rows at once"
    require_memory(n_bytes, work, _ADVICE)
    if n_bytes > allowed_memory():
        warn(f"{work} takes more memory than GPUBN_MEMORY allows. {_ADVICE}")


def _facts(block: Dataset, number: int) -> _Facts:
    is_incomplete = np.zeros(len(block.variables), np.bool_)
    if block.has_missing and block.n_rows:
        is_incomplete = to_host(block.codes.max(axis=1)) == MISSING_CODE
    empty = None if number else _on_host(block.part(slice(0)))
    return _Facts(empty, block.n_rows, is_incomplete)


def _on_host(block: Dataset) -> Dataset:
    """A copy, so that it keeps no map of a file open."""
    arrays = {name: getattr(block, name) for name in ROW_ARRAYS}
    copies: Any = {x: to_host(own).copy() for x, own in arrays.items() if own is not None}
    return replace(block, **copies)


def _bare(block: Dataset) -> Dataset:
    return block.part(slice(None))


def _described(empty: Dataset, block: Dataset) -> Dataset:
    return replace(empty, **{name: getattr(block, name) for name in ROW_ARRAYS})


def _taken(block: Dataset, rows: Integers) -> list[Any]:
    arrays = (getattr(block, name) for name in ROW_ARRAYS)
    return [None if own is None else to_host(own.take(rows, axis=-1)) for own in arrays]
