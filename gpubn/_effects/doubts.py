"""Notes on what the rows can hardly show, and on what was done about it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from gpubn._effects.average import Average
from gpubn._effects.estimand import Groups
from gpubn._effects.findings import Findings
from gpubn._effects.rows import Column
from gpubn._effects.sampled import NOTABLE, percent
from gpubn._effects.study import Study
from gpubn._effects.terms import TREATMENT
from gpubn._effects.weighting import LITTLE_VARIANCE, UNSUPPORTED
from gpubn._names import Name, NameIndex, joined
from gpubn._notes import Level, Note
from gpubn._table import Dataset, RawTable, Tally, wild_rows

_FEW_ROWS, _FEW_CLUSTERS, _FEW_CODES, _MAX_COLUMNS_TRIED = 20, 10, 6, 50


def notes_on_rows(study: Study, raw: RawTable, adjusted: Sequence[Name]) -> Iterator[Note]:
    treatment, outcome, settings = study.estimand[:3]
    if not np.ptp(study.outcomes[:, study.observed], axis=1).any():
        text = f"Every row has the same {outcome}, so the rows can show no effect on it."
        yield Note(text, "constant", Level.DOUBT, [outcome])
    lacking = np.isnan(study.values)[study.positions(adjusted)] @ study.units.counts
    if names := {name: n for name, n in zip(adjusted, lacking.tolist(), strict=True) if n}:
        text = (
            f"Some rows lack {joined(f'{name} ({n:,.0f})' for name, n in names.items())}. Those "
            f"values were imputed {len(study.imputations)} times, as missing at random. If a blank "
            "says something itself, as for a test that was not ordered, pass missing='state'."
        )
        yield Note(text, "missing", Level.ROUTINE, names)
    yield from _on_codes(study, adjusted)
    yield from _wild_cells(study.dataset, outcome)
    if isinstance(settings, Groups):
        yield from _few_rows(study)
    else:
        yield from _wild_cells(study.dataset, treatment)
        yield from _extrapolation(treatment, study, settings.values)
    if 0 < study.n_clusters < _FEW_CLUSTERS:
        cluster = study.estimand.cluster
        text = f"There are only {study.n_clusters} clusters of {cluster}, so the interval is rough."
        yield Note(text, "few_clusters", Level.DOUBT, [cluster])
    if not study.n_clusters and study.dataset.loaded_by.weight_kind != "frequency":
        yield from _unnamed_clusters(study, raw, NameIndex([treatment, outcome, *adjusted]))


def notes_on_estimate(study: Study, findings: Findings) -> Iterator[Note]:
    found, counts, (treatment, outcome) = findings.found, study.units.counts, study.estimand[:2]
    if not study.observed.all():
        rows = f"{counts[~study.observed].sum():,.0f} of {counts.sum():,.0f}"
        text = f"Left out the rows that lack {outcome}: {rows}."
        if found.counts_all and findings.strategy.adjustment:
            text = f"Similar rows stand in for those that lack {outcome}: {rows}."
        yield Note(text, "rows_dropped", Level.ROUTINE, [outcome])
    if not findings.is_estimated or found.population is None:
        return
    if isinstance(findings, Average):
        yield from _on_other_sets(study, findings, found.population)
    for at in found.apart:
        label = list(study.subgroups.values())[at - 1]
        text = f"Where {study.estimand.by} is {label}, the groups do not overlap."
        yield Note(text, "empty_subgroup", Level.DOUBT, [study.estimand.by])
    lacking = found.lacking[found.population]
    if study.has_doses and 1 - lacking < LITTLE_VARIANCE:
        text = (
            f"The doses hardly overlap: the adjustment explains {lacking:.0%} of the variance "
            f"of {treatment}, so little is left to show its effect."
        )
        yield Note(text, "poor_overlap", Level.DOUBT, [treatment])
    elif not study.has_doses and lacking >= UNSUPPORTED:
        text = (
            f"The groups hardly overlap: {lacking:.0%} of the rows asked about have almost no "
            "counterpart in the other group. For them the estimate is an extrapolation."
        )
        yield Note(text, "poor_overlap", Level.DOUBT, [treatment])
    elif study.estimand.population == "auto" and found.population != "ate":
        text = (
            f"The groups hardly overlap: {found.lacking['ate']:.0%} of the rows have almost no "
            "counterpart in one of them, so the rows do not show the effect on all (ATE)."
        )
        yield Note(text, "poor_overlap", Level.ROUTINE, [treatment])


def _on_other_sets(study: Study, average: Average, population: str) -> Iterator[Note]:
    most = 1 - LITTLE_VARIANCE if study.has_doses else UNSUPPORTED
    apart = poor = 0.0
    for x, share in average.shares.items():
        apart += share * (not x.knows(0))
        poor += share * (x.is_estimated and x.found.lacking[population] >= most)
    for share, text in (
        (apart, "there is no overlap, so the other sets stand in for them in the average"),
        (poor * (average.found.lacking[population] < most), "there is hardly any overlap"),
    ):
        if share:
            text = f"Under the adjustment sets of {percent(share)} of the graphs {text}."
            level = Level.DOUBT if share >= NOTABLE else Level.ROUTINE
            yield Note(text, "poor_overlap", level, [study.estimand.treatment])


def _few_rows(study: Study) -> Iterator[Note]:
    for group, rows in study.groups.items():
        if (size := study.units.counts[study.observed & rows].sum()) < _FEW_ROWS:
            text = f"There are only {size:.0f} rows with {group}, so the interval is rough."
            yield Note(text, "few_rows", Level.DOUBT)


def _extrapolation(name: Name, study: Study, values: Sequence[float] | None) -> Iterator[Note]:
    doses = study.values[TREATMENT]
    low, high = doses.min(), doses.max()
    beyond = joined([f"{x:g}" for x in values or () if not low <= x <= high] or [""])
    if beyond:
        text = f"The rows' {name} does not reach {beyond}, so the estimate is an extrapolation."
        yield Note(text, "extrapolation", Level.DOUBT, [name])
    elif values is None and np.mean(doses + 1 > high) > 0.5:
        text = (
            f"One unit of {name} is more than most rows have room for, so it is an extrapolation."
        )
        yield Note(text, "extrapolation", Level.DOUBT, [name])


def _on_codes(study: Study, adjusted: Sequence[Name]) -> Iterator[Note]:
    treatment, outcome = study.estimand[:2]
    ways = {outcome: "pass ordinal=False", treatment: "name two of them in values="}
    for name in [outcome] * (study.states[-1] is None) + [treatment] * study.has_doses:
        column = Column.of(study.dataset, name)
        if not column.is_measurement and 2 < (n_values := len(column.states)) <= _FEW_CODES:
            text = f"The {n_values} values of {name} count as amounts. For codes, {ways[name]}."
            yield Note(text, "amounts", Level.ROUTINE, [name])
    for variable in study.dataset.variables:
        if variable.pooled and variable.name in NameIndex(adjusted):
            text = (
                f"The rare labels of {variable.name} count as one, so it may still confound the "
                "effect. If it names subjects or sites, give it as cluster= too."
            )
            yield Note(text, "pooled", Level.DOUBT, [variable.name])


def _wild_cells(dataset: Dataset, name: Name) -> Iterator[Note]:
    if (at := dataset.index.position(name)) not in dataset.continuous:
        return
    if (
        rows := wild_rows(dataset, at, Tally.of(dataset.numbers_of(at), dataset.weights))
    ) is not None:
        text = (
            f"In {name}, {rows.sum():,} of the cells lie far beyond all others, and they weigh on "
            "the estimate. If they are codes or slips, name them in na_values=."
        )
        yield Note(text, "wild_cells", Level.DOUBT, [name])


def _unnamed_clusters(study: Study, raw: RawTable, used: NameIndex) -> Iterator[Note]:
    """Rows that were treated together are not independent, and a spare column often shows them."""
    values = Column.of(study.dataset, study.estimand.treatment).values(as_numbers=study.has_doses)
    spare = [at for at, name in enumerate(raw.names) if name not in used]
    for at in spare[:_MAX_COLUMNS_TRIED]:
        subjects = raw.load(at).indices[study.dataset.raw_rows].astype(np.int64) + 1
        sizes, own = np.bincount(subjects), np.zeros(subjects.max() + 1)
        own[subjects] = values
        are_subjects = _FEW_CLUSTERS <= np.count_nonzero(sizes) <= len(values) / 2
        if are_subjects and sizes.max() <= len(values) / 4 and (own[subjects] == values).all():
            text = (
                f"Rows with the same {raw.names[at]} always have the same treatment. If they are "
                "one subject's, or were treated together, the interval is too narrow: "
                "name that column in cluster=."
            )
            yield Note(text, "clusters", Level.DOUBT, [raw.names[at]])
            return
