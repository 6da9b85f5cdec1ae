"""Deciding one column's states: as seen, as declared, binned or pooled."""

from dataclasses import dataclass, field, replace

import numpy as np

from gpubn._arrays import Codes, Floats
from gpubn._errors import GpubnError
from gpubn._names import Name, listing
from gpubn._table.bins import bin_names, quantile_cuts, round_times, width_cuts
from gpubn._table.census import Census, needs_bins
from gpubn._table.column import Origin
from gpubn._table.dataset import MAX_STATES
from gpubn._table.doubts import doubts
from gpubn._table.identifiers import identifies_subjects
from gpubn._table.journal import Step
from gpubn._table.notation import Notation
from gpubn._table.numerals import tidy
from gpubn._table.options import DEFAULT_BINS, INFORMED_METHODS, Options, TimeCuts
from gpubn._table.quantities import is_quantity, quantity_label
from gpubn._table.recode import with_gap_state
from gpubn._table.spread import spread_of
from gpubn._table.variable import MISSING_STATE, NUMERAL_KINDS, OTHER, TIME_KINDS, Variable

_LOOKS_LIKE_AN_IDENTIFIER = (
    "looks like an identifier, but is used as a variable; "
    "leave it out with drop=, or name it in columns= if it is meant"
)


@dataclass
class Choice:
    variable: Variable
    # A state or MISSING_CODE for each raw value, and a last MISSING_CODE for empty cells.
    codes: Codes
    steps: list[Step] = field(default_factory=list)


def choose_states(census: Census, options: Options) -> Choice:
    """The states of a column, without one for its missing values."""
    name = census.column.name
    if census.numbers is None and options.asks_bins_for(name):
        raise _cannot_bin(census)
    if binned := needs_bins(census, options):
        choice = _binned(census, options)
    else:
        choice = _labelled(census, options)
    if str(name) not in options.as_text:
        choice.steps += map(Step, doubts(census, binned=binned))
    if not options.names_column(name) and identifies_subjects(census):
        choice.steps.append(Step(_LOOKS_LIKE_AN_IDENTIFIER))
    return choice


def given_states(name: Name, options: Options) -> Variable | None:
    """The variable of a column that `states` names."""
    if str(name) not in options.states:
        return None
    notation = replace(options.notation(name), keep_default_na=True)
    return notation.variable(name, options.states[str(name)])


def gaps_as_state(variable: Variable, codes: Codes) -> tuple[Variable, Codes]:
    if MISSING_STATE not in variable.states:
        if variable.arity == MAX_STATES:
            raise GpubnError(
                f"Column {variable.name!r} has {MAX_STATES} states, and none for its gaps. "
                "Give it fewer states."
            )
        variable = replace(variable, states=(*variable.states, MISSING_STATE))
    return variable, with_gap_state(variable, codes)


def _cannot_bin(census: Census) -> GpubnError:
    text = next((text for text in map(str, census.listed()) if not is_quantity(text)), None)
    if census.labels.doubt:
        why = f"it {census.labels.doubt}."
    elif text is None:
        why = "it is categorical. Convert it to numbers."
    else:
        why = f"{text!r} is not a number. If it marks a missing value, add it to na_values."
    return GpubnError(f"Cannot bin column {census.column.name!r}: {why}")


def _labelled(census: Census, options: Options) -> Choice:
    notation, labels = census.labels.notation, census.listed()
    if not labels:
        notation = replace(notation, kind=None)
    elif notation.kind in NUMERAL_KINDS and isinstance(labels[0], str):
        notation = replace(notation, kind="text", decimal=None)
    variable = notation.variable(census.column.name, tuple(labels))
    max_states = MAX_STATES - (options.missing == "state" and _has_gaps(census))
    if len(labels) > max_states:
        return _pooled(census, variable, max_states)
    return Choice(variable, census.codes(np.arange(len(labels))))


def _has_gaps(census: Census) -> bool:
    """Only a column that is at the limit of states needs to know."""
    if len(census.seen) < MAX_STATES:
        return False
    declared = census.column.origin is Origin.DECLARED and MISSING_STATE in census.column.values
    return declared or bool(census.rows.sum() < len(census.column.picks))


def _binned(census: Census, options: Options) -> Choice:
    name, numbers, notation = census.column.name, census.numbers, census.labels.notation
    assert numbers is not None
    cuts, method = _cuts(census, numbers, options)
    words = census.listed(len(numbers))
    if len(cuts) + 1 + len(words) >= MAX_STATES:
        raise GpubnError(
            f"Column {name!r} would get {len(cuts) + 1 + len(words)} states. Ask for fewer bins, "
            "or add the words among its numbers to na_values."
        )
    ends = [quantity_label(cut, notation) for cut in cuts]
    variable = notation.variable(name, (*bin_names(ends), *words), cuts)
    spread = spread_of(numbers, census.counts()[: len(numbers)], cuts)
    variable = replace(variable, spread=spread)
    is_asked = options.asks_bins_for(name) or options.asked_bins_for_all
    text = describe_cuts(variable, method) + "; continuous= keeps its numbers" * (not is_asked)
    step = Step(text, is_asked, routine=True)
    states = np.r_[np.searchsorted(cuts, numbers), np.arange(len(words)) + len(cuts) + 1]
    # These cut points stand in until the other columns are known.
    is_draft = method == "quantile" and options.method_for(name) in INFORMED_METHODS
    return Choice(variable, census.codes(states), [] if is_draft else [step])


def describe_cuts(variable: Variable, method: str) -> str:
    cuts, notation = variable.cuts or (), Notation.of(variable)
    is_numeral = notation.kind in NUMERAL_KINDS
    ends = [tidy(cut) if is_numeral else quantity_label(cut, notation) for cut in cuts]
    text = f"was cut into {len(cuts) + 1} {method} bins"
    return f"{text} at {listing(ends)}" if cuts else text


def _cuts(census: Census, numbers: Floats, options: Options) -> tuple[tuple[float, ...], str]:
    name, kind = census.column.name, census.labels.notation.kind
    bins, is_time = options.bins.of(name), kind in TIME_KINDS
    if isinstance(bins, tuple):
        if isinstance(bins, TimeCuts) == is_time:
            return tuple(bins), "given"
        if str(name) in options.bins.own:
            wanted = "dates or times, such as '2024-01-31' or '12:00'" if is_time else "numbers"
            raise GpubnError(f"The cut points for column {name!r} must be {wanted}.")
    n_bins = bins if isinstance(bins, int) else DEFAULT_BINS
    if options.bin_method.of(name) == "width":
        cuts, method = width_cuts(numbers, n_bins), "equal-width"
    else:
        cuts, method = quantile_cuts(numbers, census.counts()[: len(numbers)], n_bins), "quantile"
    return (round_times(cuts, numbers) if is_time else cuts), method


def _pooled(census: Census, variable: Variable, max_states: int) -> Choice:
    labels, counts = variable.states, census.counts()
    if OTHER in labels:
        counts[labels.index(OTHER)] = -1
    # A stable sort breaks ties by the order of the labels, which does not depend on the rows.
    kept = np.sort(np.argsort(-counts, kind="stable")[: max_states - 1])
    state_of = np.full(len(labels), max_states - 1)
    state_of[kept] = np.arange(max_states - 1)
    rare = [labels[place] for place in np.flatnonzero(state_of == max_states - 1).tolist()]
    variable = replace(
        variable,
        states=(*(labels[place] for place in kept.tolist()), OTHER),
        pooled=tuple(label for label in rare if label != OTHER),
    )
    text = f"has {len(labels):,} labels, so the {len(rare):,} rarest were pooled as {OTHER!r}"
    return Choice(variable, census.codes(state_of), [Step(text)])
