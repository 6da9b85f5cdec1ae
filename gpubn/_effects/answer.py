"""The `Effect` that users get."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import pandas as pd

from gpubn._effects.adjustment import Adjustment
from gpubn._effects.average import Average
from gpubn._effects.doubts import notes_on_estimate
from gpubn._effects.findings import Findings
from gpubn._effects.identification import Strategy
from gpubn._effects.intervals import Sensitivity
from gpubn._effects.statement import Words
from gpubn._effects.study import Study
from gpubn._names import Name
from gpubn._notes import Note

_ON_INTERVALS = ("few_rows", "few_clusters", "no_path")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Effect:
    """What `effect` returns. Printing it states the effect and its assumptions.

    The figures are None where there is no single answer: unless `decided`, or if the groups do not
    overlap. A posterior or a bootstrap gives their average over its graphs even unless `decided`.
    Then `adjustment`, `balance`, `overlap` and the sensitivity are those of the likeliest set.

    Attributes:
        treatment, outcome: The two variables.
        values: `(reference, treated)`, or None for a rise of one unit.
        state: The outcome's state whose probability is compared, or None for its mean.
        estimand: Whom the effect is averaged over: `"ate"`, `"att"`, `"atc"` or `"overlap"`.
        contrast: `"difference"`, `"ratio"` or `"odds_ratio"`.
        estimate: The treated mean less the reference's, or that ratio of the two.
        interval: Its 95% interval.
        standard_error: That of the estimate, or of a ratio's logarithm.
        adjustment: The variables adjusted for; unless `decided`, those common to all rows.
        decided: False if the graph leaves the direction of an edge at the treatment open, or if
            the graphs of a sample disagree about the effect.
        table: A row for each state of the outcome, or one for its mean. With `by`, a row for each
            subgroup. Unless `decided`, a row for each set of parents that the treatment may have.
            For a sample of graphs, a row for each adjustment set, with its `probability`.
        average: For a sample of graphs, the average effect on each state, or in each subgroup.
        no_path: The share of its graphs in which the outcome is no descendant of the treatment.
        by: The column of the subgroups.
        interaction: The p-value of the test that the subgroups' effects are equal.
        balance: For each adjusted column, the standardised difference between the groups `before`
            and `after` weighting. For a numeric treatment, its correlation with the dose.
        overlap: Each group's rows in bins of the propensity score, from `low` to `high`. For a
            numeric treatment, bins of the dose, in the rows expected to get less and more.
        curve: For a numeric treatment, the outcome's `mean` if every row got each `dose`.
        e_value: The risk ratio by which a hidden confounder would have to be tied to both the
            treatment and the outcome to explain the estimate away.
        e_value_of_limit: The same for the interval to reach no effect.
        robustness_value: The share of their remaining variances that it would have to explain.
        n_rows: The observations that have both the treatment and the outcome.
        notes: What was left out, and reasons for doubt.
    """

    treatment: Name
    outcome: Name
    values: tuple[Name, Name] | None
    state: Name | None
    estimate: float | None
    interval: tuple[float, float] | None
    adjustment: list[Name]
    decided: bool
    table: pd.DataFrame
    n_rows: int
    notes: list[Note]
    estimand: str | None = None
    contrast: str = "difference"
    standard_error: float | None = None
    by: Name | None = None
    interaction: float | None = None
    balance: pd.DataFrame | None = None
    overlap: pd.DataFrame | None = None
    curve: pd.DataFrame | None = None
    e_value: float | None = None
    e_value_of_limit: float | None = None
    robustness_value: float | None = None
    average: pd.DataFrame | None = None
    no_path: float | None = None
    # What was found and what it assumes, in paragraphs.
    _statement: tuple[str, ...]
    _has_doses: bool
    _is_probability: bool
    # Those of the treatment and the outcome that count days from 1970.
    _dated: tuple[Name, ...]

    def __repr__(self) -> str:
        paragraphs = [*self._statement, *(f"Note: {note}" for note in self.notes)]
        return "\n".join(
            textwrap.fill(text, 100, subsequent_indent="  ", break_on_hyphens=False)
            for text in paragraphs
        )


def as_effect(
    study: Study, plan: Adjustment, found: Mapping[Strategy, Findings], notes: Iterable[Note]
) -> Effect:
    estimand, words = study.estimand, Words(study)
    orientations = {parents: found[strategy] for parents, strategy in plan.orientations.items()}
    records = [
        {"parents": parents, **record}
        for parents, findings in orientations.items()
        for record in findings.records(every_state=plan.decided)
    ]
    first, *_ = each = list(orientations.values())
    main, decided, average = first if plan.decided else None, plan.decided, None
    if plan.no_path is None:
        statement = words.decided(main) if main else words.undecided(orientations)
    else:
        main = Average({found[x]: share for x, share in plan.shares.items()})
        first, each, decided = main, [main], not main.camps
        statement = words.averaged(main, plan.no_path, is_ruled_out=plan.is_certain)
        average = pd.DataFrame(main.records(every_state=True)).drop(columns="adjustment")
        records = [
            {"parents": plan.parents[x], **record, "reversed": x.is_reversed, "probability": share}
            for x, share in plan.shares.items()
            for record in found[x].records(every_state=False)
        ]
    estimate, low, high, error = (
        None if math.isnan(x) else x for x in (main.contrast() if main else [math.nan] * 4)
    )
    populations = {findings.found.population for findings in each}
    if all(findings.found.means is None for findings in each):
        notes = [note for note in notes if note.kind not in _ON_INTERVALS]
    doubts = [
        *(
            note if main else words.concerning(note, x)
            for x in each
            for note in notes_on_estimate(study, x)
        ),
        *(words.alternative(x, found[x.strategy]) for x in plan.alternatives),
    ]
    return Effect(
        treatment=estimand.treatment,
        outcome=estimand.outcome,
        values=estimand.settings.values,
        state=study.states[-1],
        estimand=populations.pop() if len(populations) == 1 else None,
        contrast=estimand.contrast,
        estimate=estimate,
        interval=None if low is None or high is None else (low, high),
        standard_error=error,
        adjustment=[
            name
            for name in first.strategy.adjustment
            if all(name in findings.strategy.adjustment for findings in each)
        ],
        decided=decided,
        table=pd.DataFrame(records),
        average=average,
        no_path=plan.no_path,
        by=estimand.by,
        interaction=main.interaction() if main else None,
        balance=main.balance() if main else None,
        overlap=main.overlap() if main else None,
        curve=main.curve() if main else None,
        **(main.sensitivity() if main else Sensitivity())._asdict(),
        n_rows=study.n_rows,
        notes=sorted(
            dict.fromkeys([*notes, *doubts]), key=lambda note: (-note.level, note.kind == "no_path")
        ),
        _statement=tuple(statement),
        _has_doses=study.has_doses,
        _is_probability=study.is_probability,
        _dated=tuple(study.dated),
    )
