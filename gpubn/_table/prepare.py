"""From a raw table to an encoded one: which columns, which rows, which states."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpubn._arrays import Codes, Flags, Floats, Integers
from gpubn._errors import GpubnError, warn
from gpubn._memory import require_memory
from gpubn._names import Name, NameIndex, canonical_key
from gpubn._table.column import UNNAMED, Sheet
from gpubn._table.encoded import GAP, MAX_STATES, Encoded
from gpubn._table.filling import fill_gaps
from gpubn._table.options import Options
from gpubn._table.recode import state_codes, with_gap_state
from gpubn._table.roles import read_interventions, read_weights, scale_weights
from gpubn._table.states import Census, Choice, Step, choose_states, identifies_rows
from gpubn._table.variable import MISSING, Variable

MAX_ROWS = 2**31 - 1
_NOTES_IN_WARNING = 20
_FATE_OF_GAPS = {
    "state": f"kept as the state {MISSING!r}",
    "marginal": "filled by drawing from its distribution",
    "nearest": "filled from the nearest complete row",
    "em": "left open",
}


@dataclass(frozen=True)
class Prepared:
    encoded: Encoded
    # Positions of the rows that were kept, if not all were.
    rows: Integers | None = None
    group: tuple[Variable, Codes] | None = None
    # For each raw column, in order: what was done to it.
    steps: dict[Name, list[Step]] = field(default_factory=dict)


def prepare(sheet: Sheet, options: Options, known: Iterable[Variable] = ()) -> Prepared:
    """Prepare a table. A column named in `known` gets exactly that variable's states."""
    if not sheet.n_rows or not sheet.names:
        raise GpubnError("The table is empty: it needs at least one row and one column.")
    if sheet.n_rows > MAX_ROWS:
        raise GpubnError(f"A table has at most {MAX_ROWS:,} rows. Count duplicates in weights=.")
    return _Preparer(sheet, options, known).run()


class _Preparer:
    def __init__(self, sheet: Sheet, options: Options, known: Iterable[Variable]) -> None:
        self.sheet, self.options = sheet, options
        self.index = NameIndex(sheet.names)
        options.check_names(self.index)
        self.known = {str(variable.name): variable for variable in known}
        self.steps: dict[Name, list[Step]] = {name: [] for name in sheet.names}
        # Steps that concern no single column; their texts are whole sentences.
        self.remarks = [Step(note) for note in sheet.notes]
        self.kept: Flags | None = None
        self.weights: Floats | None = None
        self.has_gaps = False

    def run(self) -> Prepared:
        sheet, options = self.sheet, self.options
        censuses = self._informative(self._chosen())
        self.weights = read_weights(sheet, self.index, options)
        if self.weights is not None:
            self._drop_rows(self.weights == 0, "have the weight 0")
        if options.limits_gaps or self.weights is not None:
            # States and bins come from the rows that stay, so those are settled first.
            censuses = map(self._census, self._screened(censuses))
        if self.weights is not None:
            self.weights, step = scale_weights(self._of_kept(self.weights), options)
            self.remarks.append(step)
        encoded = self._stacked([self._encoded(census) for census in censuses])

        if options.intervention is not None:
            intervened, step = read_interventions(sheet, self.index, options, encoded.index)
            encoded = replace(encoded, intervened=self._of_kept(intervened))
            self._record(self.index.position(options.intervention), step)
        group = None if options.group is None else self._group(self.index.position(options.group))
        if self.has_gaps and options.missing in ("marginal", "nearest"):
            self.remarks += fill_gaps(encoded, None if group is None else group[1], options)
            self.has_gaps = False
        encoded = replace(encoded, has_gaps=self.has_gaps, notes=self._announce())
        rows = None if self.kept is None else np.flatnonzero(self.kept)
        return Prepared(encoded, rows, group, self.steps)

    def _record(self, at: int, step: Step) -> None:
        self.steps[self.sheet.names[at]].append(step)

    def _chosen(self) -> list[int]:
        """Positions of the columns that the options leave as variables."""
        options, position = self.options, self.index.position
        every = range(len(self.sheet.names))
        chosen = every if options.columns is None else dict.fromkeys(map(position, options.columns))
        dropped = {position(name) for name in options.drop} | set(every).difference(chosen)
        roles = {
            position(n) for n in (options.weight_column, options.intervention) if n is not None
        }
        for at in dropped - roles:
            self._record(at, Step("was left out, as asked", asked=True))
        if options.weight_column is not None:
            self._record(position(options.weight_column), Step("holds the weights", asked=True))
        staying = [at for at in chosen if at not in dropped and at not in roles]
        require_memory(
            self.sheet.n_rows * (2 * len(staying) + 24),
            f"A table of {self.sheet.n_rows:,} rows and {len(staying):,} columns",
            "Use fewer rows, or choose columns with columns=.",
        )
        return staying

    def _informative(self, chosen: list[int]) -> Iterator[Census]:
        """Those of the chosen columns that say something about their rows."""
        options = self.options
        for at in chosen:
            census = Census(self.sheet.load(at), options)
            name = census.column.name
            wanted = str(name) in self.known or str(name) in options.states
            why = None if wanted or options.names_column(name) else identifies_rows(census)
            needs_value = options.missing not in ("state", "error") or str(name).startswith(UNNAMED)
            if not (why or wanted) and needs_value and not len(census.seen):
                why = "it is empty"
            if why:
                self._record(at, Step(f"was left out: {why}"))
            else:
                yield census

    def _screened(self, censuses: Iterable[Census]) -> list[int]:
        """Apply the limits on gaps, columns first. Returns the columns that stay."""
        options, staying = self.options, []
        per_row = np.zeros(self.sheet.n_rows, np.int32)
        for census in censuses:
            at, gaps = self.index.position(census.column.name), census.gaps()
            share = gaps.mean() if self.weights is None else np.average(gaps, weights=self.weights)
            if options.max_missing_share is not None and share > options.max_missing_share:
                self._record(at, Step(f"was left out: {share:.1%} of it is missing", asked=True))
            else:
                staying.append(at)
                per_row += gaps
        if options.missing == "drop":
            self._drop_rows(per_row > 0, "have a gap")
        elif (most := options.max_missing_per_row) is not None:
            self._drop_rows(per_row > most, f"have more gaps than {most}")
        return staying

    def _drop_rows(self, unwanted: Flags, why: str) -> None:
        if not (count := np.count_nonzero(self._of_kept(unwanted))):
            return
        self.kept = ~unwanted if self.kept is None else self.kept & ~unwanted
        if not self.kept.any():
            raise GpubnError(
                f"No row is left: all {why}. "
                "Check weights=, missing=, max_missing_per_row= and max_missing_share=."
            )
        text = f"Left out the rows that {why}: {count:,} of {self.sheet.n_rows:,}."
        self.remarks.append(Step(text, asked=True))

    def _of_kept(self, rows: NDArray[Any]) -> NDArray[Any]:
        return rows if self.kept is None else rows[self.kept]

    def _census(self, at: int) -> Census:
        column = self.sheet.load(at)
        kept = column if self.kept is None else column.only(self.kept)
        return Census(kept, self.options, self.weights)

    def _encoded(self, census: Census) -> tuple[Variable, Codes]:
        column, policy = census.column, self.options.missing
        if (variable := self.known.get(str(column.name))) is not None:
            advice = "Correct it, or pass the graph's edges alone to use the table's own states."
            choice = Choice(
                variable, with_gap_state(variable, state_codes(variable, column, advice))
            )
            policy = "em"
        else:
            choice = choose_states(census, self.options)
        variable, codes = choice.variable, column.translate(choice.codes)
        if codes.max() == GAP:
            if policy == "error":
                row = self._of_kept(np.arange(self.sheet.n_rows))[codes.argmax()]
                raise GpubnError(
                    f"Column {column.name!r} has a gap in {self.sheet.row_name(row)}. "
                    "Fill it, or choose missing='state', 'drop', 'marginal', 'nearest' or 'em'."
                )
            count = np.count_nonzero(codes == GAP)
            text = f"has {count:,} gap{'s' * int(count > 1)}, {_FATE_OF_GAPS[policy]}"
            choice.steps.append(Step(text, asked="missing" in self.options.asked))
            if policy == "state":
                variable, codes = _gaps_as_state(variable, codes)
            else:
                self.has_gaps = True
        self.steps[column.name] += choice.steps
        return variable, codes

    def _stacked(self, columns: list[tuple[Variable, Codes]]) -> Encoded:
        if not columns:
            reasons = [f"{name!r} {own[0].text}" for name, own in self.steps.items() if own]
            raise GpubnError(
                f"No column is left: {'; '.join(reasons[:5])}. Name those to keep in columns=."
            )
        names = tuple(variable.name for variable, _ in columns)
        columns.sort(key=lambda column: canonical_key(column[0].name))
        variables = tuple(variable for variable, _ in columns)
        codes = np.empty((len(columns), len(columns[0][1])), np.uint8)
        while columns:  # Each is freed once it is copied, so the table is never held twice.
            codes[len(columns) - 1] = columns[-1][1]
            columns.pop()
        return Encoded(variables, codes, names, self.weights)

    def _group(self, at: int) -> tuple[Variable, Codes]:
        """Each row's group, whether or not the column is a variable too. Gaps form a group."""
        census = self._census(at)
        choice = choose_states(census, self.options)
        codes = census.column.translate(choice.codes).copy()
        self._record(at, Step("gives the groups", asked=True))
        if codes.max() == GAP:
            return _gaps_as_state(choice.variable, codes)
        return choice.variable, codes

    def _announce(self) -> tuple[str, ...]:
        """Every step as a note. Those that nobody asked for also make the one warning."""
        steps = self.remarks + [
            Step(f"Column {name!r} {step.text}.", step.asked)
            for name, own in self.steps.items()
            for step in own
        ]
        if unasked := [step.text for step in steps if not step.asked]:
            more = len(unasked) - _NOTES_IN_WARNING
            rest = [f"The notes list {more:,} more steps."] * (more > 0)
            warn("\n".join(unasked[:_NOTES_IN_WARNING] + rest))
        return tuple(step.text for step in steps)


def _gaps_as_state(variable: Variable, codes: Codes) -> tuple[Variable, Codes]:
    if MISSING not in variable.states:
        if variable.arity == MAX_STATES:
            raise GpubnError(
                f"Column {variable.name!r} has {MAX_STATES} states, and none for its gaps. "
                "Give it fewer states."
            )
        variable = replace(variable, states=(*variable.states, MISSING))
    return variable, with_gap_state(variable, codes)
