"""The effect of a treatment on an outcome: the graph says how, and the rows say how much."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from gpubn._effects.adjustment import Adjustment
from gpubn._effects.answer import Effect, as_effect
from gpubn._effects.doubts import notes_on_rows
from gpubn._effects.estimand import CONTRASTS, POPULATIONS, Estimand, as_settings
from gpubn._effects.findings import Findings
from gpubn._effects.rows import (
    Column,
    load_study,
    open_rows,
    with_codes_as_states,
)
from gpubn._effects.sampled import Sample, SampledAdjustment
from gpubn._effects.study import Study
from gpubn._errors import GpubnError, check_choice, check_whole
from gpubn._graphs import Graph
from gpubn._names import Name, NameIndex
from gpubn._result import schema_of
from gpubn._table import Data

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
            unmeasured. On a learned one, every column is adjusted for that does not come after
            the treatment. If it leaves edges at the treatment undecided, each possibility gets
            an estimate. A `Posterior` or a `Bootstrap` gives the average over its graphs.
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
        seed: For those imputations, and for the sets that stand for a sample's rarer ones.
            Nothing else in the estimate is random.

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
    estimand = check_choice("estimand", str(estimand).lower(), POPULATIONS)
    check_choice("contrast", contrast, CONTRASTS)
    like = schema_of(graph)
    table = open_rows(data, preparation, like, cluster, seed)
    if cluster is not None:
        cluster = table.raw.names[NameIndex(table.raw.names).position(cluster, "cluster")]
    columns = NameIndex(dict.fromkeys([*table.names, *[cluster] * (cluster is not None)]))
    planner = SampledAdjustment if isinstance(graph, Sample) else Adjustment
    plan = planner(graph, columns, treatment, outcome, by, cluster, seed)

    dataset = load_study(table, like, plan.variables, plan.treatment)
    dataset = with_codes_as_states(dataset, plan.outcome)
    settings = as_settings(Column.of(dataset, plan.treatment), values)
    asked = Estimand(plan.treatment, plan.outcome, settings, estimand, contrast, plan.by, cluster)
    study = Study(dataset, asked, plan.mediators, seed, n_resamples)
    plan.leave_out(study.unrecorded([x for x in plan.variables[2:] if x not in plan.mediators]))
    if study.n_clusters and plan.settle_clusters(were_treated=study.treats_clusters):
        study.add_clusters()

    main, found = [*plan.orientations.values(), *plan.shares], {}
    # A reversed graph comes last, since it has no say in the estimand.
    for x in sorted(plan.strategies, key=lambda x: x.is_reversed):
        found[x] = Findings(
            study,
            x,
            is_main=plan.decided and x in main,
            has_interval=n_resamples != 0 and (plan.is_certain or not x.is_reversed),
        )
        if plan.shares:
            study.population = found[x].found.population or study.population
    adjusted = list(dict.fromkeys(x for strategy in main for x in strategy.adjustment))
    notes = [*plan.notes, *study.notes, *notes_on_rows(study, table.raw, adjusted)]
    return as_effect(study, plan, found, notes)
