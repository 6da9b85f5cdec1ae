"""From a raw table to an encoded one: which columns, which rows, which states."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from gpubn._arrays import Codes, Integers
from gpubn._errors import GpubnError, warn
from gpubn._names import Name, NameIndex, canonical_key
from gpubn._table.column import Sheet
from gpubn._table.encoded import GAP, Encoded
from gpubn._table.options import Options
from gpubn._table.recode import state_codes, with_gap_state
from gpubn._table.states import Census, Choice, Step, choose_states, given_states, identifies_rows
from gpubn._table.variable import MISSING, Variable


@dataclass(frozen=True)
class Prepared:
    encoded: Encoded
    # Positions of the rows that were kept, if not all were.
    rows: Integers | None = None
    group: tuple[Variable, Codes] | None = None
    # For each raw column, in order: what was done to it.
    steps: dict[Name, list[Step]] = field(default_factory=dict)


def prepare(sheet: Sheet, options: Options, known: Iterable[Variable] = ()) -> Prepared:
    options.check_names(index := NameIndex(sheet.names))
    if not sheet.n_rows or not sheet.names:
        raise GpubnError("The table is empty: it needs at least one row and one column.")
    fixed = {str(variable.name): variable for variable in known}
    chosen = (
        range(len(sheet.names))
        if options.columns is None
        else [index.position(n) for n in options.columns]
    )
    chosen = [at for at in chosen if str(sheet.names[at]) not in map(str, options.drop)]
    steps = {name: [] for name in sheet.names}
    variables, rows, has_gaps = {}, {}, False
    for at in chosen:
        column = sheet.load(at)
        if str(column.name) in fixed:
            variable = fixed[str(column.name)]
            choice = Choice(
                variable, with_gap_state(variable, state_codes(variable, column, "Correct it."))
            )
        elif str(column.name) in options.states:
            choice = given_states(column, options)
        else:
            census = Census(column, options, None)
            if options.columns is None and (why := identifies_rows(census)):
                steps[column.name].append(Step(f"was left out: {why}"))
                continue
            choice = choose_states(census, options)
        codes, variable = column.translate(choice.codes), choice.variable
        if codes.max() == GAP:
            if str(column.name) in fixed or options.missing == "em":
                has_gaps = True
            else:
                variable = replace(variable, states=(*variable.states, MISSING))
                codes = with_gap_state(variable, codes)
                choice.steps.append(Step(f"has gaps, kept as the state {MISSING!r}"))
        steps[column.name] += choice.steps
        variables[variable.name], rows[variable.name] = variable, codes
    order = sorted(variables, key=canonical_key)
    notes = (*sheet.notes, *(f"Column {n!r} {s.text}." for n, own in steps.items() for s in own))
    if notes:
        warn("\n".join(notes))
    codes = np.array([rows[name] for name in order])
    encoded = Encoded(
        tuple(variables[n] for n in order), codes, tuple(variables), has_gaps=has_gaps, notes=notes
    )
    return Prepared(encoded, steps=steps)
