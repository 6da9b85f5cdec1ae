"""The rows as the estimators take them, once it is clear that they can answer the question."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from gpubn._arrays import Flags, Floats, Integers
from gpubn._effects.clusters import are_treated_whole, cluster_means, varying_means
from gpubn._effects.estimand import Doses, Estimand, Groups
from gpubn._effects.formula import Target
from gpubn._effects.imputation import Imputations, dichotomies
from gpubn._effects.rows import Column, is_date, unbinned, without
from gpubn._effects.terms import ROWS_FOR_SHAPES, TREATMENT, Basis, level_of
from gpubn._effects.units import distinct_units
from gpubn._errors import GpubnError
from gpubn._names import Name, NameIndex
from gpubn._notes import Level, Note, heard_notes
from gpubn._table import (
    DAY,
    MAX_STATES,
    Binning,
    Dataset,
    Mass,
    Scale,
    Tally,
)

MAX_SUBGROUPS = 50
_MIN_ROWS, _MIN_CLUSTERS, _ROWS_A_STATE = 3, 2, 5
# A rise that is smaller than this share of the doses' spread would be lost in rounding.
_LEAST_RISE = 1e-3


class Study:
    """The treatment is variable 0. The others may be adjusted for, or are mediators.

    Attributes:
        dataset: The rows as they were read. In all else, equal rows count once.
        values: [variable, row]: numbers or codes, with NaN where missing.
        outcomes: [line, row]: the outcome's numbers, or an indicator for each of `states`. It is 0
            where a row is not `observed`.
        population: The estimand's, until estimates that must share one have settled `"auto"`.
        cluster_means: For a variable, the one that holds its clusters' means, if any.
        modifier: The variable that gives the subgroups, if any.
        subgroups: The label of each subgroup that has an effect, by its place in `subgroups_of`.
    """

    def __init__(
        self,
        dataset: Dataset,
        estimand: Estimand,
        mediators: Sequence[Name],
        seed: int,
        n_draws: int | None,
    ) -> None:
        self.estimand, self._seed, self._n_draws = estimand, seed, n_draws
        treatment, outcome, settings = estimand[:3]
        self.has_doses = isinstance(settings, Doses)
        self.dataset = _usable_rows(dataset, estimand, mediators)
        dataset, self.units = distinct_units(self.dataset, estimand.cluster)
        self.notes = list(dataset.notes)
        ends = NameIndex([treatment, outcome])
        self.names = [treatment, *(name for name in dataset.names if name not in ends)]
        self.dated = [x for x in ends.names if is_date(Column.of(dataset, x).variable)]

        column = Column.of(dataset, outcome)
        self.observed: Flags = ~np.isnan(line := column.values())
        self.states: Sequence[Name] = column.states if column.numbers is None else [None]
        if column.numbers is None:
            codes = np.unique(line[self.observed]).astype(int)
            codes = codes if len(codes) > 1 else np.union1d(codes, np.arange(len(self.states))[:2])
            self.states = [self.states[code] for code in codes]
            # Of two states, one says all.
            codes = codes[len(codes) == 2 :]
            self.outcomes: Floats = (line == codes[:, None]) * 1.0
        else:
            self.outcomes = np.nan_to_num(line)[None]
        self.is_probability = bool(np.isin(self.outcomes, (0, 1)).all())

        self.values = np.empty((len(self.names), dataset.n_rows))
        for at, name in enumerate(self.names):
            as_numbers = at != TREATMENT or self.has_doses
            self.values[at] = Column.of(dataset, name).values(as_numbers=as_numbers)
        self.n_rows = round(self.units.counts[self.observed].sum())
        self.n_clusters = 0 if self.units.clusters is None else int(self.units.clusters.max()) + 1
        self._check_rows()
        self._check_options(mediators)
        if mediators:
            self.estimand = estimand._replace(population="ate")
        self.population = self.estimand.population
        self.modifier = None if estimand.by is None else self.positions([estimand.by])[0]
        self._has_subgroup: Flags | bool = True
        self.subgroups = self._find_subgroups(dataset) if estimand.by is not None else {}
        self._scales = _scales(dataset, self.names, has_doses=self.has_doses)
        self.cluster_means: dict[int, int] = {}
        if dataset.options.missing == "state":
            self._fill_with_states()

    def _fill_with_states(self) -> None:
        """A missing value becomes a value of its own. For a number, that is a point mass."""
        for at in np.flatnonzero(np.isnan(self.values).any(axis=1)):
            line, scale = self.values[at], self._scales[at]
            value = np.nanmax(line) + 1
            if scale is not None:
                value = np.nextafter(np.nanmedian(line), -np.inf)
                self._scales[at] = replace(scale, masses=(*scale.masses, Mass(value, 0, 0)))
            if at == self.modifier:
                self._has_subgroup = ~np.isnan(line)
            line[np.isnan(line)] = value

    def unrecorded(self, names: Sequence[Name]) -> dict[Name, str]:
        """Those of these variables that a whole group lacks, so that none can be imputed for it."""
        groups = {f" with {label}": rows for label, rows in self.groups.items()}
        groups, found = groups or {"": np.ones_like(self.observed)}, dict[Name, str]()
        for name, at in zip(names, self.positions(names), strict=True):
            is_seen = ~np.isnan(self.values[at])
            if labels := [label for label, rows in groups.items() if not is_seen[rows].any()]:
                found[name] = labels[0]
        return found

    @cached_property
    def groups(self) -> dict[str, Flags]:
        """The rows of the reference group and of the treated one, by label. A dose has none."""
        if not isinstance(settings := self.estimand.settings, Groups):
            return {}
        codes = enumerate(settings.codes)
        return {self.estimand.group(at): self.values[TREATMENT] == code for at, code in codes}

    @cached_property
    def rise(self) -> float:
        """The rise in the dose that stands for one unit. The effect is scaled back."""
        is_a_unit = self.has_doses and self.estimand.settings.values is None
        return max(1.0, _LEAST_RISE * float(self.values[TREATMENT].std()) * is_a_unit)

    @cached_property
    def treats_clusters(self) -> bool:
        assert self.units.clusters is not None
        return are_treated_whole(self.units.clusters, self.values[TREATMENT])

    @cached_property
    def event_size(self) -> float:
        """If most rows have one number, such as a cost of 0: how far the others lie from it.

        A group in which none does would seem certain, so it is given the variance of one that does.
        """
        if self.is_probability or self.has_doses:
            return 0.0
        numbers, counts = Tally.of(self.outcomes[0], self.units.weights * self.observed)
        if len(numbers) < 2 or 2 * counts.max() < counts.sum():
            return 0.0
        return float(
            np.sqrt(
                (numbers - numbers[counts.argmax()]) ** 2 @ counts / (counts.sum() - counts.max())
            )
        )

    def add_clusters(self) -> None:
        """Make the cluster a variable: a state for each, or if they are many, their mean treatment.

        The other variables' means then join it, which comes to the same (Mundlak 1978).
        """
        clusters, weights, doses = self.units.clusters, self.units.weights, self.values[TREATMENT]
        assert clusters is not None
        lines, scale = [clusters.astype(np.float64)], None
        if self.n_clusters > min(MAX_STATES, self.n_rows / _ROWS_A_STATE):
            if isinstance(settings := self.estimand.settings, Groups):
                doses = (doses == settings.codes[1]).astype(np.float64)
            lines, scale = [cluster_means(clusters, doses, weights)], Scale()
            for at in range(1, len(self.names)):
                means = varying_means(clusters, self.values[at], self._scales[at], weights)
                if means is not None:
                    self.cluster_means[at] = len(self.names) + len(lines)
                    lines.append(means)
        self.values = np.vstack([self.values, *lines])
        self.names += [self.estimand.cluster] * len(lines)
        self._scales += [scale] * len(lines)

    def positions(self, names: Sequence[Name]) -> list[int]:
        return list(map(NameIndex(dict.fromkeys(self.names)).position, names))

    @cached_property
    def basis(self) -> Basis:
        return Basis(self.values, self._scales, self.units.weights)

    @cached_property
    def imputations(self) -> Imputations:
        others, weights = range(1, len(self.names)), self.units.weights
        seen = weights * self.observed
        targets = [Target(self.values[TREATMENT], weights, others, logistic=False)]
        if self.groups:
            targets = list(dichotomies([*self.groups.values()], weights, others))
        if self.is_probability:
            targets += dichotomies(list(self.outcomes > 0), seen, [TREATMENT, *others])
        else:
            targets.append(Target(self.outcomes[0], seen, [TREATMENT, *others], logistic=False))
        return Imputations(self.basis, self.values, targets, weights, self._n_draws, self._seed)

    def subgroups_of(self, values: Floats) -> Integers:
        return np.where(self._has_subgroup, level_of(self._levels, values[self.modifier]), -1)

    def _check_rows(self) -> None:
        estimand, n_clusters = self.estimand, self.n_clusters
        if not self.observed.any():
            raise GpubnError(f"No row is left for the effect: all lack {estimand.outcome}.")
        if n_clusters == 1:
            raise GpubnError(
                f"Every row has the same {estimand.cluster}, and one cluster gives no interval. "
                "For cluster=, name the column of the subjects."
            )
        if lack := self._lack(self.observed):
            raise GpubnError(f"{lack[0].upper()}{lack[1:]}, so the rows show no effect.")

    def _check_options(self, mediators: Sequence[Name]) -> None:
        treatment, outcome, _, population, contrast = self.estimand[:5]
        if self.has_doses and population not in ("auto", "ate"):
            raise GpubnError(
                f"The estimand {population!r} needs two groups, and {treatment!r} is a dose. "
                "Leave out estimand=."
            )
        if mediators and population not in ("auto", "ate"):
            raise GpubnError("The front-door formula gives only the ATE. Leave out estimand=.")
        if contrast == "odds_ratio" and not self.is_probability:
            raise GpubnError(
                f"An odds ratio needs an outcome with states, or of 0 and 1, and {outcome!r} has "
                "other numbers. Leave out contrast=."
            )

    def _lack(self, rows: Flags) -> str | None:
        """Why these rows cannot show an effect, if they cannot."""
        estimand, (counts, _, clusters, _) = self.estimand, self.units
        doses = self.values[TREATMENT]
        groups = {f"{estimand.treatment} and {estimand.outcome}": rows}
        if self.groups:
            known = "" if self.observed.all() else f" and a known {estimand.outcome}"
            groups = {label + known: rows & own for label, own in self.groups.items()}
        elif rows.any() and not np.ptp(doses[rows]):
            return f"every row has {estimand.treatment} = {doses[rows][0]:g}"
        for label, own in groups.items():
            if (size := float(counts @ own)) < _MIN_ROWS:
                said = {0: "are no rows", 1: "is only 1 row"}.get(round(size), "are only 2 rows")
                return f"there {said} with {label}"
            if clusters is not None and len(np.unique(clusters[own])) < _MIN_CLUSTERS:
                return f"all the rows with {label} are in one cluster of {estimand.cluster}"
        return None

    def _find_subgroups(self, dataset: Dataset) -> dict[int, Name]:
        by = self.estimand.by
        column, at = Column.of(dataset, by), dataset.index.position(by)
        line = self.values[self.modifier]
        if column.variable.is_measurement and column.numbers is not None:
            binned = column.variable
            if binned.continuous:
                binned = dataset.select([at]).discretise({0: Binning()}).variables[0]
            cuts = np.array(binned.cuts or ()) / (DAY if is_date(binned) else 1)
            self._levels, labels = np.append(cuts, np.inf), list(binned.states[: len(cuts) + 1])
        else:
            self._levels, firsts = np.unique(np.nan_to_num(line, nan=np.inf), return_index=True)
            labels = [column.states[column.codes[x]] for x in firsts if not np.isnan(line[x])]
        if not 2 <= len(labels) <= MAX_SUBGROUPS:
            raise GpubnError(
                f"by= needs a column with 2 to {MAX_SUBGROUPS} values. {by!r} has {len(labels)}."
            )
        places = np.where(np.isnan(line) | ~self.observed, -1, self.subgroups_of(self.values))
        lacks = {at: lack for at in range(len(labels)) if (lack := self._lack(places == at))}
        said = [f"Where {by} is {labels[at]}, {lack}." for at, lack in lacks.items()]
        if len(labels) - len(lacks) < 2:
            raise GpubnError(f"{' '.join(said[:3])} That leaves no two subgroups to compare.")
        texts = (f"{text} That subgroup is left out of the table." for text in said)
        self.notes += (Note(text, "empty_subgroup", Level.DOUBT, [by]) for text in texts)
        return {at: label for at, label in enumerate(labels) if at not in lacks}


def _usable_rows(dataset: Dataset, estimand: Estimand, mediators: Sequence[Name]) -> Dataset:
    as_numbers = {estimand.treatment: isinstance(estimand.settings, Doses)}
    lacking = {
        name: np.isnan(Column.of(dataset, name).values(as_numbers=as_numbers.get(name, True)))
        for name in [estimand.treatment, *mediators]
    }
    if estimand.cluster is not None:
        lacking[estimand.cluster] = dataset.lacks_key(estimand.cluster)
    names = " or ".join(str(name) for name, rows in lacking.items() if rows.any())
    return without(dataset, np.any(list(lacking.values()), axis=0), f"lack {names}")


def _scales(dataset: Dataset, names: Sequence[Name], *, has_doses: bool) -> list[Scale | None]:
    """The default model's, but a wild cell stays: on a scale of ranks it does no harm."""
    rows = unbinned(dataset.take(slice(None, None, -(-dataset.n_rows // ROWS_FOR_SHAPES))))
    rows = replace(rows, variables=tuple(replace(x, ordered=False) for x in rows.variables))
    if rows.continuous:
        units = [DAY if is_date(rows.variables[at]) else 1 for at in rows.continuous]
        assert rows.numbers is not None
        if DAY in units:
            rows = replace(rows, numbers=rows.numbers / np.array(units)[:, None])
        with heard_notes():
            rows = rows.scaled(find_ordinal=False, drop_wild=False)
    scales: list[Scale | None] = []
    for at in map(dataset.index.position, names):
        own = rows.variables[at].scale if rows.variables[at].continuous else None
        scales.append(own or (Scale() if dataset.variables[at].ordered else None))
    return [_of_dose(scales[0]) if has_doses else None, *scales[1:]]


def _of_dose(scale: Scale | None) -> Scale:
    """Doses heap at round numbers, where ranks would jump. Only getting none may be apart."""
    if scale is None or scale.kind == "log":
        return scale or Scale()
    return Scale(masses=tuple(mass for mass in scale.masses if mass.number == 0))
