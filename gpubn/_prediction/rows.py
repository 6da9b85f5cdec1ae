"""The table behind a prediction: its target, and which of its rows are one subject's."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from gpubn._arrays import Flags, Floats, Integers
from gpubn._errors import GpubnError
from gpubn._names import Name
from gpubn._notes import Level, Note, announce
from gpubn._table import (
    MISSING_CODE,
    Data,
    Dataset,
    open_table,
    row_hashes,
    several,
    with_bin_target,
)

# A column of subjects has so many labels that recur, and none on a larger share of the rows.
_MIN_SUBJECTS, _MAX_SHARE = 10, 0.1
# A label with more rows is a category, unless the reader of the table doubts that.
_MAX_VISITS = 15
# A trait varies within subjects by at most this share of its variance. The chance that the rows
# agree so well without cause must be below so many nats.
_WITHIN, _BEYOND_CHANCE = 0.1, 20.0
# With fewer labels, one trait may only say how categories nest, as a month settles the season.
_FEW_SUBJECTS = 25
_MAX_TRIED, _MAX_TRAITS = 20, 200


def load_for(
    data: Data,
    preparation: Mapping[str, Any],
    target: Name | None,
    cluster: Name | Literal[False] | None,
    seed: int,
) -> tuple[Dataset, Integers | None]:
    """The rows, not yet filled in, and for each row of the raw table its subject."""
    given = with_bin_target(preparation, target)
    if target is not None and given.get("columns") is not None:
        given["columns"] = list(dict.fromkeys([*several(given["columns"]), target]))
    named = None if isinstance(cluster, bool) else cluster
    opened = open_table(data, given, seed=seed, keys={"cluster": named})
    dataset = opened.load(fill=False, quiet=True)
    if target is not None and target not in dataset.index and target in opened.raw.names:
        reasons = [x for x in dataset.notes if target in x.columns]
        why = " ".join(reasons) or "An option leaves it out, or gives it another role."
        raise GpubnError(f"The target {target!r} is no variable. {why}")
    at = None if target is None else dataset.index.position(target, "target")
    if at is not None and (dataset.observed_codes(at) == MISSING_CODE).all():
        raise GpubnError(f"The target {target!r} is missing in every row. Choose another column.")
    subjects = None if named is None else dataset.subjects(named)
    if named is None and cluster is not False and (found := find_subjects(dataset, at)):
        dataset, subjects = _noted(dataset, found), found.labels
    announce(dataset.notes)
    return dataset, None if subjects is None else by_raw_row(dataset, subjects)


def by_raw_row(dataset: Dataset, subjects: Integers) -> Integers:
    """So that any view of the rows finds its subjects."""
    clusters = np.zeros(dataset.raw_rows.max() + 1, np.int64)
    clusters[dataset.raw_rows] = subjects
    return clusters


class Subjects(NamedTuple):
    name: Name
    labels: Integers
    # Whether it both looks like an identifier and settles other columns.
    is_sure: bool


def _noted(dataset: Dataset, found: Subjects) -> Dataset:
    """The column stays only if it may be a measurement, since a new subject has a new label."""
    name, notes = found.name, dataset.notes
    text = f"Rows with the same {name!r} look like one subject's, so they stay in one fold"
    if name in dataset.index and (
        found.is_sure or not dataset.variables[dataset.index.position(name)].is_measurement
    ):
        notes = tuple(x for x in notes if (x.kind, x.columns) != ("identifier", (name,)))
        dataset = dataset.select([at for at, x in enumerate(dataset.names) if x != name])
        text += ", and that column is left out"
    text += ". Name the column of subjects in cluster=, or pass cluster=False."
    return replace(dataset, notes=(*notes, Note(text, "clusters", Level.DOUBT, [name])))


def find_subjects(dataset: Dataset, target: int | None) -> Subjects | None:
    """Rows of one subject in several folds would let a network recognise what it is to predict."""
    doubted = [x.columns[0] for x in dataset.notes if x.kind == "identifier"]
    for name, line in _labellings(dataset, doubted, target):
        labels = np.unique(line, return_inverse=True)[1]
        # A row without a label is a subject of its own.
        if len(lone := np.flatnonzero(np.isnan(line))):
            labels[lone[np.argsort(row_hashes(dataset)[lone])]] += np.arange(len(lone))
        sizes = np.bincount(labels)
        if np.count_nonzero(sizes > 1) >= _MIN_SUBJECTS and sizes.max() <= _MAX_SHARE * len(line):
            others = [at for at, x in enumerate(dataset.names) if x != name and at != target]
            signs = name in doubted, _has_traits(dataset, others[:_MAX_TRAITS], labels, sizes)
            if any(signs):
                return Subjects(name, labels, all(signs))
    return None


def _labellings(
    dataset: Dataset, doubted: list[Name], target: int | None
) -> Iterator[tuple[Name, Floats]]:
    """The identifiers that were left out, then the columns with the most labels or integers."""
    for name in doubted:
        if name not in dataset.index and name in dataset.keys.names:
            yield name, np.where(dataset.lacks_key(name), np.nan, dataset.subjects(name, None))
    columns = [at for at, x in enumerate(dataset.variables) if x.kind != "number" and at != target]
    sizes = {at: len(np.unique(_line(dataset, at))) for at in columns}
    columns.sort(key=lambda at: (dataset.names[at] not in doubted, -sizes[at]))
    yield from ((dataset.names[at], _line(dataset, at)) for at in columns[:_MAX_TRIED])


def _line(dataset: Dataset, at: int) -> Floats:
    if dataset.variables[at].is_measurement:
        return dataset.numbers_of(at)
    codes = dataset.observed_codes(at)
    return np.where(codes == MISSING_CODE, np.nan, codes)


def _has_traits(dataset: Dataset, features: list[int], subjects: Integers, sizes: Integers) -> bool:
    """Whether features stay as they are within subjects, as sex does, and one jumps between them.

    An age group stays as it is within each age too, but it hardly changes from one to the next.
    """
    if sizes.mean() > _MAX_VISITS:
        return False
    order, jumps = np.argsort(subjects, kind="stable"), []
    order = order[sizes[subjects[order]] > 1]
    for at in features:
        rows = order[~np.isnan((line := _line(dataset, at))[order])]
        places, counts = np.unique(line[rows], return_inverse=True, return_counts=True)[1:]
        owners, n = np.unique(subjects[rows], return_inverse=True, return_counts=True)[1:]
        agreement = ((counts / max(len(rows), 1)) ** 2).sum()
        if len(n) < _MIN_SUBJECTS or (len(n) - len(rows)) * np.log(agreement) < _BEYOND_CHANCE:
            continue
        ranks = (counts.cumsum() - counts / 2)[places]
        means = np.bincount(owners, ranks) / n
        within = ((ranks - means[owners]) ** 2).sum() / (len(rows) - len(n))
        if within < _WITHIN * ranks.var():
            jumps.append(np.mean(np.diff(means) ** 2) > 0.7 * means.var())
        if any(jumps) and len(jumps) > (len(sizes) < _FEW_SUBJECTS):
            return True
    return False


def with_target(dataset: Dataset, target: int) -> Dataset:
    """The rows that have the target, which then needs no state for missing values."""
    if not (rows := has_target(dataset, target)).any():
        raise GpubnError(f"The target {dataset.names[target]!r} is missing in every training row.")
    return as_target(dataset.take(rows), target)


def as_target(dataset: Dataset, target: int) -> Dataset:
    variables, codes = list(dataset.variables), dataset.codes.copy()
    variables[target] = variables[target].without_missing_state()
    codes[target] = dataset.observed_codes(target)
    return replace(dataset.with_codes(codes), variables=tuple(variables))


def has_target(rows: Dataset, target: int) -> Flags:
    """A value that an intervention set does not count."""
    if rows.variables[target].is_measurement:
        return np.asarray(np.isfinite(rows.numbers_of(target)) & rows.counts_for(target))
    return np.asarray((rows.observed_codes(target) != MISSING_CODE) & rows.counts_for(target))
