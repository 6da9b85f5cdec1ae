"""Preparing a table for one fold, so that its held-out rows have no say in how.

Types and labels are read once, from all rows. So every fold has the same variables, and a label
that its training rows lack is a state with no count. Cut points and fillings come from the training
rows alone.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpubn._arrays import Codes, Floats, Integers
from gpubn._errors import GpubnError
from gpubn._names import Name, listing
from gpubn._prediction.folds import weighed_rows, weights_of
from gpubn._table import Data, Table, encode
from gpubn._table.bins import quantile_cuts
from gpubn._table.dataset import MISSING_CODE, Dataset
from gpubn._table.filling import FILLING_POLICIES, fill_gaps, left_open
from gpubn._table.keys import subjects, with_keys
from gpubn._table.options import DEFAULT_BINS, Options
from gpubn._table.rebinning import (
    Binning,
    Ranked,
    asked_binning,
    class_codes,
    rebinned,
)
from gpubn._table.sources import with_reading

_PASS_THE_FRAME = "Pass the frame or the file itself, with the Table's keywords."


class Split(NamedTuple):
    # Every row under this fold's cut points, with its missing values as they were.
    dataset: Dataset
    # The weight with which each of them is learned from, and that with which it is judged.
    training: Floats
    held: Floats


class Splitter:
    """A table that is read once, and prepared again for each fold."""

    def __init__(
        self,
        data: Data,
        preparation: Mapping[str, Any],
        *,
        cluster: Name | None,
        local: str,
        seed: int,
    ) -> None:
        data, given = with_reading(data, preparation)
        self._options = Options(given | {"seed": seed})
        if isinstance(data, Table):
            _check_table(data, self._options)
        self.preparation: dict[str, Any] = given
        self.keyed = keyed = with_keys(data, left_open(given), seed, {"cluster": cluster})
        prepared = keyed.table._prepared
        self.dataset = dataset = encode(keyed.table, local=local)
        self.clusters: Integers | None = None
        if cluster is not None:
            labels = subjects(keyed.sheet, cluster, "cluster")[1][keyed.kept]
            self.clusters = np.unique(labels, return_inverse=True)[1]
        self._groups = None if prepared.group is None else prepared.group[1]
        # The numbers behind each binned variable.
        self.ranked = _kept_numbers(keyed.table)
        self._binnings: dict[int, Binning] = {}
        self._bin_target: int | None = None
        for at, column in self.ranked.items():
            options = (prepared.cut_by or {})[str(dataset.names[at])]
            if binning := asked_binning(dataset.variables[at], column, options):
                self._binnings[at] = binning
                if binning.method == "mdl":
                    self._bin_target = dataset.index.position(options.bin_target, "bin_target")

    @property
    def only_reweighs(self) -> bool:
        """Whether a fold's training rows are the whole table's with other weights.

        Regressions standardise their columns, which counts as learning from the rows.
        """
        return not (self._binnings or self._fills or self.dataset.is_regressed)

    @property
    def _fills(self) -> bool:
        return self.dataset.has_missing and self._options.missing in FILLING_POLICIES

    def numbers(self, at: int) -> Floats | None:
        """Each row's number or NaN, if this variable is binned or continuous."""
        if self.dataset.variables[at].continuous:
            return self.dataset.numbers_of(at)
        return self.ranked[at].numbers() if at in self.ranked else None

    def rows_by_content(self) -> Integers:
        """An order that ignores the table's, and its bins, so that other bins meet these folds."""
        dataset, keys = self.dataset, list[Any]()
        for at, codes in enumerate(dataset.codes):
            if (numbers := self.numbers(at)) is None:
                keys.append(codes)
            else:
                keys += [codes * np.isnan(numbers), numbers]
        extras = (dataset.intervened, dataset.weights, self._groups)
        return np.lexsort([*keys, *(key for key in extras if key is not None)])

    def split(self, held: Floats) -> Split:
        training = weights_of(self.dataset) - held
        if self.dataset.recipe.weight_kind == "survey":
            training *= np.count_nonzero(training) / training.sum()
        dataset = rebinned(self.dataset, self._binnings, training, self._classes(training))
        return Split(dataset, training, held)

    def training_rows(self, split: Split) -> Dataset:
        rows = weighed_rows(split.dataset, split.training)
        if not (self._fills and rows.has_missing):
            return rows
        groups = None if self._groups is None else self._groups[split.training > 0]
        try:
            fill_gaps(rows, groups, self._options)
        except GpubnError as error:
            raise GpubnError(f"In one fold's training rows: {error}") from None
        return replace(rows, has_missing=False)

    def _classes(self, weights: Floats) -> Codes | None:
        """What "mdl" is to predict. A numeric target is cut first."""
        if (at := self._bin_target) is None:
            return None
        dataset = self.dataset
        if dataset.variables[at].continuous:
            column = Ranked.of_numbers(dataset.numbers_of(at))
            bins = np.searchsorted(
                quantile_cuts(*column.seen(weights), DEFAULT_BINS), column.values
            )
            return np.asarray(np.append(bins, MISSING_CODE).astype(np.uint8)[column.ranks])
        if at in self._binnings:
            dataset = rebinned(dataset, {at: self._binnings[at]}, weights)
        return class_codes(dataset.variables[at], dataset.codes[at])


def check_for_select(data: Data, target: Name | None) -> None:
    if target is None:
        raise GpubnError('The method "select" needs the column to predict, as target= (--target).')
    if isinstance(data, Table):
        raise GpubnError(f'The method "select" prepares the columns itself. {_PASS_THE_FRAME}')


def _check_table(table: Table, options: Options) -> None:
    if table._dataset.recipe.missing in FILLING_POLICIES:
        raise GpubnError(
            "This Table's missing values were filled from all of its rows, which would let each "
            f"fold see the others. {_PASS_THE_FRAME}"
        )
    if table._prepared.cut_by and (idle := options.asked & {"bins", "bin_method", "continuous"}):
        raise GpubnError(
            f"This Table is binned already, so {min(idle)}= would not change its columns. "
            f"{_PASS_THE_FRAME}"
        )


def _kept_numbers(table: Table) -> dict[int, Ranked]:
    cells, variables = table._prepared.binned or {}, table._dataset.variables
    binned = {at: x for at, x in enumerate(variables) if x.cuts is not None}
    if lost := [x.name for x in binned.values() if str(x.name) not in cells]:
        raise GpubnError(
            f"This Table no longer holds the numbers of {listing(lost)}, which each fold has to "
            f"bin for itself. {_PASS_THE_FRAME}"
        )
    return {at: Ranked.of(x, cells[str(x.name)]) for at, x in binned.items()}
