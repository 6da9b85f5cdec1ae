"""The tables behind an effect's pictures. The command and the report show them as well."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import pandas as pd

from gpubn._errors import GpubnError
from gpubn._names import joined
from gpubn._table import DAY

if TYPE_CHECKING:
    from gpubn._effects import Effect

EFFECT_KINDS = ("estimate", "balance", "overlap", "curve")


def lack(effect: Effect, kind: str) -> str | None:
    """Why the effect has nothing of this kind to show, if it has not."""
    if kind == "curve" and not effect._has_doses:
        return f"A curve needs a numeric treatment, not {effect.treatment!r}. Leave out kind=."
    if kind != "estimate" and not effect.decided and effect.average is None:
        return (
            f"An undecided effect has no {kind} to show. Give tiers or your own graph, or see "
            "each possibility with kind='estimate'."
        )
    if kind != "overlap" and effect.table["reference"].isna().all():
        way_out = "kind='overlap' shows that" if effect.decided else "Give tiers or your own graph"
        return f"There is no {kind} to show, because the groups do not overlap. {way_out}."
    if kind == "curve" and effect.curve is None:
        return "The graph rules the effect out, so there is no curve to show. Leave out kind=."
    if kind in ("balance", "overlap") and (getattr(effect, kind) is None or not effect.adjustment):
        return f"Nothing was adjusted for, so there is no {kind} to show. Leave out kind=."
    return None


def table_of(effect: Effect, kind: str) -> pd.DataFrame:
    """The effect's table of this kind, with dates as dates."""
    if reason := lack(effect, kind):
        raise GpubnError(reason)
    return _with_dates(effect, kind, effect.table if kind == "estimate" else getattr(effect, kind))


def _with_dates(effect: Effect, kind: str, table: pd.DataFrame) -> pd.DataFrame:
    dated = []
    if effect._has_doses and effect.treatment in effect._dated:
        dated += {"curve": ["dose"], "overlap": ["low", "high"]}.get(kind, [])
    if counts_days(effect):
        means = {"curve": ["mean", "low", "high"], "estimate": ["reference", "treated"]}
        dated += means.get(kind, [])
    seconds = {x: (table[x] * DAY).round().astype("datetime64[s]") for x in dated}
    return table.assign(**seconds)


def counts_days(effect: Effect) -> bool:
    return effect.state is None and effect.outcome in effect._dated


def estimates(effect: Effect) -> pd.DataFrame:
    """The rows of a forest plot, with a `label` each and their figures as `text`.

    Of two states, the second says all. The overall effect follows its subgroups, and the
    average over a sample of graphs its adjustment sets.
    """
    table = table_of(effect, "estimate")
    if effect.average is not None and not _lists_sets(effect):
        table = _with_dates(effect, "estimate", effect.average)
    if not (has_states := table["state"].nunique() > 2):
        table = table[table["state"].isin([effect.state]) | (effect.state is None)]
    rows = table.to_dict("records")
    if has_total(effect):
        low, high = effect.interval or (math.nan, math.nan)
        rows.append({"state": effect.state, "estimate": effect.estimate, "low": low, "high": high})
    for row in rows:
        parts = []
        if _lists_sets(effect):
            parts.append(_of_set(effect, row) if "probability" in row else "average")
        elif not effect.decided:
            causes, treatment = ", ".join(map(str, row["parents"])), effect.treatment
            parts.append(f"if {causes} → {treatment}" if causes else f"if {treatment} has no cause")
        if effect.by is not None:
            parts.append(f"{effect.by}: {row['subgroup']}" if "subgroup" in row else "overall")
        if has_states:
            parts.append(f"{effect.outcome}: {row['state']}")
        row["label"] = "; ".join(parts) or str(effect.treatment)
    found = pd.DataFrame(rows)
    return found.assign(text=_texts(found, is_ratio=effect.contrast != "difference"))


def has_total(effect: Effect) -> bool:
    return (effect.by is not None or _lists_sets(effect)) and effect.estimate is not None


def _lists_sets(effect: Effect) -> bool:
    """Where the sets agree, the subgroups or the states say more."""
    if effect.average is None or len(effect.table) == 1:
        return False
    return not effect.decided or (effect.by is None and len(effect.average) <= 2)


def _of_set(effect: Effect, row: dict[Any, Any]) -> str:
    """Sets are long and much alike, so each is told by how it differs from the likeliest."""
    own, usual = row["adjustment"], effect.adjustment
    changes = {
        "with": [x for x in own if x not in usual],
        "without": [x for x in usual if x not in own],
    }
    said = ", ".join(f"{word} {joined(names)}" for word, names in changes.items() if names)
    if row["reversed"]:
        said = f"{effect.outcome} causes {effect.treatment}"
    share = "<1%" if row["probability"] < 0.005 else f"{row['probability']:.0%}"
    return f"{share}: {said or 'the likeliest set'}"


def measure(effect: Effect) -> str:
    """What the estimate is, as in "risk ratio of death = yes"."""
    if not effect._is_probability:
        kind = {"difference": "difference in mean", "ratio": "ratio of mean"}
        return f"{kind[effect.contrast]} {effect.outcome}" + ", in days" * counts_days(effect)
    kind = {"difference": "difference in the probability", "ratio": "risk ratio"}
    event = f"{effect.outcome} = {1 if effect.state is None else effect.state}"
    shown = effect.table if effect.average is None or _lists_sets(effect) else effect.average
    if shown["state"].nunique() > 2:
        event = f"each state of {effect.outcome}"
    return f"{kind.get(effect.contrast, 'odds ratio')} of {event}"


def _texts(rows: pd.DataFrame, *, is_ratio: bool) -> list[str]:
    """All have the decimals that two digits of the narrowest margin need."""
    margins = ((rows["high"] - rows["low"]) / 2).fillna(rows["estimate"].abs() / 10)
    is_open = is_ratio & (rows["low"] == 0)
    least = min(margins[(margins > 1e-9 * rows["estimate"].abs()) & ~is_open], default=1)
    decimals = min(max(1 - math.floor(math.log10(min(least, 0.1 if is_ratio else 10))), 0), 12)

    def text(*figures: float) -> str:
        said = (f"{x:z,.{decimals if x else 0}f}".replace("inf", "∞") for x in figures)
        form = "{}" if math.isnan(figures[1]) else "{} ({} to {})"
        return (
            "no estimate" if math.isnan(figures[0]) else form.format(*said).replace("-", "\u2212")
        )

    return [text(*x) for x in rows[["estimate", "low", "high"]].to_numpy().tolist()]
