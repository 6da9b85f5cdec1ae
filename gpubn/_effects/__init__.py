"""The effect of a treatment on an outcome: the graph says how, and the rows say how much."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from gpubn._effects.adjustment import Adjustment
from gpubn._effects.answer import Effect, as_effect
from gpubn._effects.estimand import CONTRASTS, POPULATIONS, Estimand, as_settings
from gpubn._effects.findings import Findings
from gpubn._effects.rows import (
    Column,
    load_study,
    notes_on_subjects,
    open_rows,
    with_codes_as_states,
)
from gpubn._effects.study import Study
from gpubn._errors import GpubnError, check_choice, check_whole
from gpubn._graphs import Graph
from gpubn._names import Name, NameIndex, name_key
from gpubn._result import schema_of
from gpubn._table import MAX_STATES, Data

__all__ = ["Effect", "effect"]


def effect(
    graph: Graph,
    data: Data,
    treatment: Name,
    outcome: Name,
    *,
    values: Iterable[Name] | None = None,
    estimand: str = "auto",
    contrast: str = "difference",
    by: Name | None = None,
    cluster: Name | None = None,
    n_resamples: int | None = None,
    seed: int = 0,
    **preparation: Any,
) -> Effect:
    """How much the outcome's mean changes if the treatment is set from outside.

    The graph only chooses what to adjust for. The estimate comes from the rows, by a doubly robust
    and cross-fitted estimator, and is in the outcome's own units. An outcome with states has an
    effect on the probability of each; `estimate` is that on the last.

    Args:
        graph: A graph that you typed is taken as it stands, and a node that is not a column is
            unmeasured. On a learned one, every column is adjusted for that cannot be a consequence
            of the treatment. If it leaves edges at the treatment undecided, each possibility gets
            an estimate.
        data: With `preparation`, as for `fit`.
        values: `(reference, treated)`. By default, the two states of a binary treatment in order,
            or a rise of one unit in a numeric one.
        estimand: Whom the effect is averaged over: all rows (`"ate"`), the treated (`"att"`), the
            reference group (`"atc"`), or the rows that could be in either (`"overlap"`). `"auto"`
            takes the first of these for which the groups overlap enough.
        contrast: `"difference"`, `"ratio"` or, for a probability, `"odds_ratio"`.
        by: A column whose subgroups each get an effect. A measurement is cut into bins.
        cluster: A column that says which rows belong together, such as a patient's visits.
        n_resamples: How many times missing confounders are imputed; by default, up to 20. With 0,
            the interval is left out.
        seed: It only bears on those imputations.

    Raises:
        GpubnError: A name or value is unknown, a group has too few rows or clusters, or an
            unmeasured cause opens a path that no adjustment or front door avoids.

    >>> import gpubn
    >>> found = effect(gpubn.example(), gpubn.example().sample(5000), "bronc", "dysp")
    >>> found.adjustment, found.estimand, round(found.estimate, 1)
    (['either', 'smoke'], 'ate', 0.7)
    """
    if n_resamples is not None and check_whole("n_resamples", n_resamples) == 1:
        raise GpubnError("One resample gives no interval. Ask for more, or for 0.")
    check_whole("seed", seed)
    check_choice("estimand", estimand, POPULATIONS)
    check_choice("contrast", contrast, CONTRASTS)
    like = schema_of(graph)
    table = open_rows(data, preparation, like, cluster, seed)
    keys = [x for x in table.raw.names if cluster is not None and name_key(x) == name_key(cluster)]
    plan = Adjustment(
        graph, NameIndex(dict.fromkeys([*table.names, *keys])), treatment, outcome, by, cluster
    )
    treatment, outcome, cluster = plan.treatment, plan.outcome, keys[0] if keys else cluster

    used = NameIndex(dict.fromkeys(x for own in plan.strategies for x in own.adjustment))
    mediators = list(dict.fromkeys(x for own in plan.strategies for x in own.front_door))
    names = dict.fromkeys([treatment, outcome, *used.names, *mediators, plan.by])
    variables = [x for x in names if x is not None and x not in NameIndex(keys)]
    dataset = with_codes_as_states(load_study(table, like, variables, treatment), outcome)
    settings = as_settings(Column.of(dataset, treatment), values)
    asked = Estimand(treatment, outcome, settings, estimand, contrast, plan.by, cluster)
    study = Study(dataset, asked, mediators, seed, n_resamples)
    _check_options(study)
    if plan.cluster is not None and not study.treats_clusters and study.n_clusters <= MAX_STATES:
        plan.adjust_for_clusters()
    if cluster is not None and any(cluster in NameIndex(x.adjustment) for x in plan.strategies):
        study.add_clusters()

    main = list(plan.orientations.values())
    found = {
        x: Findings(study, x, is_main=plan.decided and x in main, has_interval=n_resamples != 0)
        for x in plan.strategies
    }
    adjusted = list(dict.fromkeys(x for strategy in main for x in strategy.adjustment))
    notes = [*plan.notes, *study.notes, *study.doubts(adjusted)]
    return as_effect(
        study,
        plan,
        found,
        [*notes, *notes_on_subjects(table, dataset, treatment, [outcome, *adjusted])],
    )


def _check_options(study: Study) -> None:
    treatment, outcome, _, population, contrast = study.estimand[:5]
    if study.has_doses and population not in ("auto", "ate"):
        raise GpubnError(
            f"The estimand {population!r} needs two groups, and {treatment!r} is a dose. "
            "Leave out estimand=."
        )
    if contrast == "odds_ratio" and not study.is_probability:
        raise GpubnError(
            f"An odds ratio needs an outcome with states, or of 0 and 1, and {outcome!r} has other "
            "numbers. Leave out contrast=."
        )
