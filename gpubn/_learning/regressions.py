"""A graph's distributions where some are regressions, from complete rows."""

import math

import numpy as np

from gpubn._arrays import Flags, Floats, Positions
from gpubn._errors import GpubnError, warn
from gpubn._families import Dag, Parents, padded
from gpubn._learning.parameters import counted_table
from gpubn._memory import require_memory
from gpubn._names import listing
from gpubn._network.conditional import Conditional
from gpubn._network.model import Model
from gpubn._network.regressions import LinearGaussian, Logistic
from gpubn._regression.arrays import to_host
from gpubn._regression.design import VARIANCE_FLOOR
from gpubn._regression.elimination import weighted_least_squares
from gpubn._regression.logistic import RIDGE, LogisticRegressions
from gpubn._scoring.packed import PackedTable
from gpubn._scoring.regressed.likelihood import LikelihoodScore
from gpubn._scoring.regressed.logistic import MAX_COEFFICIENTS
from gpubn._scoring.regressed.samples import Sample
from gpubn._scoring.regressed.sizes import max_columns
from gpubn.scores import BIC, Score

_TOLERANCE = 1e-10
# Log-odds for each standard deviation, or for a state, that only separation brings about.
_SEPARATED = 10.0
# A smaller share of a column's variance is what rounding leaves of a copy or an exact sum.
_MERE_ROUNDING = 1e-24


def additive_families(table: PackedTable, dag: Dag, score: Score | None = None) -> Flags:
    """Which families take the additive form. Under `"auto"`, those that score higher so."""
    dataset, form = table.dataset, table.dataset.recipe.local
    if form == "conditional":
        for child, parents in enumerate(dag):
            dataset.check_conditional(child, parents)
    if form != "auto":
        return np.full(len(dag), form == "additive")
    is_continuous = dataset.arities == 0
    is_additive = np.array([is_continuous[[x, *own]].any() for x, own in enumerate(dag)])
    in_doubt = [x for x, own in enumerate(dag) if not is_continuous[list(own)].all()]
    sets = padded([sorted(dag[x]) for x in in_doubt])
    judge = LikelihoodScore(table, score or BIC(), form)
    conditional, additive = judge.by_form(np.array(in_doubt, dtype=np.int32), sets)
    is_additive[in_doubt] = (additive > conditional) | (conditional == -np.inf)
    return is_additive


class Estimator:
    """Fits each family, and gathers what the user should hear of in `doubts`."""

    def __init__(
        self, table: PackedTable, prior: Score, *, unbiased: bool = True, ridge: float = RIDGE
    ) -> None:
        """`prior` is for tables, and `ridge` for logistic regressions.

        Unless `unbiased`, variances are those of maximum likelihood.
        """
        self._table, self._prior, self._unbiased, self._ridge = table, prior, unbiased, ridge
        self._design = table.samples.design
        self._doubts: dict[str, list[int]] = {}

    def model(self, dag: Dag, is_additive: Flags) -> Model:
        families = enumerate(zip(dag, is_additive.tolist(), strict=True))
        conditionals = tuple(self._family(child, *own) for child, own in families)
        return Model(self._table.dataset.variables, tuple(dag), conditionals)

    def warn_of_doubts(self) -> None:
        names = self._table.dataset.names
        lines = [text.format(listing(names[x] for x in xs)) for text, xs in self._doubts.items()]
        if lines:
            warn("\n".join(lines))

    def _family(self, child: int, parents: Parents, is_additive: bool) -> Conditional:
        design, sample = self._design, self._table.samples.of(child)
        is_discrete = not design.is_continuous[[child, *parents]].any()
        if is_discrete and not (is_additive and design.widths[child]):
            return counted_table(self._table, child, parents, self._prior)
        arities = tuple(design.arities[list(parents)].tolist())
        is_split = design.is_continuous[child] and not is_additive and any(arities)
        inputs = [x for x in parents if design.is_continuous[x] or not is_split]
        columns = design.columns_of(padded([inputs]))[0]
        if not sample.total:
            self._doubt("{} was set in every row, so its slopes are unknown, and left at 0.", child)
            sample, columns = self._table.samples.distinct[0], np.full_like(columns, design.padding)
        elif len(columns) + 1 > max_columns(np.array(sample.total)):
            self._doubt("The regression of {} has too few rows for so many parents.", child)
        if not design.is_continuous[child]:
            return Logistic(arities, self._logistic(sample, child, columns))
        if is_split:
            return LinearGaussian(arities, True, *self._grouped(sample, child, parents, columns))
        return LinearGaussian(arities, False, *self._linear(sample, child, columns))

    def _logistic(self, sample: Sample, child: int, columns: Positions) -> Floats:
        design = self._design
        if (size := int(design.widths[child]) * (len(columns) + 1)) > MAX_COEFFICIENTS:
            raise GpubnError(
                f"The logistic regression of {self._table.dataset.names[child]!r} would have "
                f"{size:,} coefficients, and the limit is {MAX_COEFFICIENTS:,}. "
                "Give it fewer parents or fewer states."
            )
        family = np.array([child], dtype=np.int32), columns[None]
        regressions = LogisticRegressions(design, sample.weights, self._ridge)
        fits = regressions.fit(*family, None, _TOLERANCE)
        intercepts, slopes = fits.coefficients[0, :, 0], fits.coefficients[0, :, 1:]
        if np.abs(slopes).max(initial=0) > _SEPARATED:
            self._doubt(
                "The parents of {} predict some state almost without error (separation). The "
                "probabilities are sound, but the size of the coefficients means little.",
                child,
            )
        return design.in_units(columns, slopes, intercepts)

    def _linear(self, sample: Sample, child: int, columns: Positions) -> tuple[Floats, Floats]:
        values, weights = self._values(child, columns), sample.weights
        weights = np.ones(values.shape[1]) if weights is None else weights
        fitted = self._least_squares(values, weights)
        if _MERE_ROUNDING < fitted[-1] < VARIANCE_FLOOR:
            self._doubt(
                "The parents of {} leave so little of its spread that its sd is overstated. Look "
                "for extreme outliers, or replace the column by its difference from a parent.",
                child,
            )
        return self._design.linear_in_units(child, columns, fitted[None], VARIANCE_FLOOR)

    def _grouped(
        self, sample: Sample, child: int, parents: Parents, columns: Positions
    ) -> tuple[Floats, Floats]:
        """A combination with too few rows has the regression on all rows."""
        design, name = self._design, self._table.dataset.names[child]
        splitting = [x for x in parents if not design.is_continuous[x]]
        shape = design.arities[splitting].tolist()
        cells = min(math.prod(shape), 10**200) * (len(columns) + 2.0)
        require_memory(64 * cells, f"The regressions of {name!r}", 'Use local="additive".')
        values = self._values(child, columns)
        weights = np.ones(values.shape[1]) if sample.weights is None else sample.weights
        pooled = self._least_squares(values, weights)
        fitted, groups = np.tile(pooled, (math.prod(shape), 1)), sample.grouped.groups(parents)
        for rows in (groups.rows[part] for part in groups.slices()):
            if weights[rows].sum() > len(columns) + 2:
                cell = np.ravel_multi_index(tuple(design.codes[splitting, rows[0]]), shape)
                fitted[cell] = self._least_squares(values[:, rows], weights[rows])
            else:
                self._doubt(
                    "Some combinations of the parents of {} have too few rows for a regression of "
                    'their own, and have that on all rows. local="additive" needs fewer.',
                    child,
                )
        floor = design.group_floors[design.starts[child]]
        return design.linear_in_units(child, columns, fitted, floor)

    def _values(self, child: int, columns: Positions) -> Floats:
        design = self._design
        return to_host(design.matrix[design.xp.asarray(np.append(columns, design.starts[child]))])

    def _least_squares(self, values: Floats, weights: Floats) -> Floats:
        return weighted_least_squares(values, weights, VARIANCE_FLOOR, unbiased=self._unbiased)

    def _doubt(self, text: str, child: int) -> None:
        if child not in self._doubts.setdefault(text, []):
            self._doubts[text].append(child)
