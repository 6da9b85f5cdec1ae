"""From a raw table to an encoded one: which columns, which rows, which states."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from gpubn._arrays import Codes, Floats, Integers
from gpubn._errors import GpubnError
from gpubn._names import Name
from gpubn._table import measurements, roles
from gpubn._table.absent import with_hidden_columns
from gpubn._table.census import take_census
from gpubn._table.column import Column, RawTable
from gpubn._table.dataset import MISSING_CODE, Dataset
from gpubn._table.filling import fill_gaps
from gpubn._table.journal import Step
from gpubn._table.measurements import Measurement
from gpubn._table.options import INFORMED_METHODS, Options
from gpubn._table.ready import as_it_stands
from gpubn._table.rebinning import Ranked, asked_binning, rebinned, with_spreads
from gpubn._table.recipe import DEFAULT_RECIPE, Recipe
from gpubn._table.recode import state_codes, with_gap_state
from gpubn._table.role_columns import RoleColumns
from gpubn._table.screening import UNKNOWN_LABEL, Screen
from gpubn._table.stack import Stack
from gpubn._table.states import Choice, choose_states, describe_cuts, gaps_as_state, given_states
from gpubn._table.variable import MISSING_STATE, Variable

MAX_ROWS = 2**31 - 1
_MAX_RAW_CELLS = 10_000_000
_FATE_OF_GAPS = {
    "state": f"kept as the state {MISSING_STATE!r}",
    "marginal": "filled by drawing from its distribution",
    "nearest": "filled from the nearest complete row",
    "em": "left open",
}


@dataclass(frozen=True)
class Prepared:
    dataset: Dataset
    # Positions of the rows that were kept, if not all were.
    rows: Integers | None = None
    group: tuple[Variable, Codes] | None = None
    # For each raw column, in order: what was done to it.
    steps: dict[Name, list[Step]] = field(default_factory=dict)
    # The raw cells of binned columns, by name as text. A very large table keeps only the first.
    binned: Mapping[str, Column] | None = None
    # The options under which each binned column was cut, so that a fold can cut it likewise.
    cut_by: Mapping[str, Options] | None = None


def prepare(
    sheet: RawTable,
    options: Options,
    known: Iterable[Variable] = (),
    earlier: Recipe = DEFAULT_RECIPE,
) -> Prepared:
    """A column named in `known` gets exactly that variable's states.

    `earlier` says how the weight, intervention and group columns are written.
    """
    if not sheet.n_rows or not sheet.names:
        raise GpubnError("The table is empty: it needs at least one row and one column.")
    if sheet.n_rows > MAX_ROWS:
        raise GpubnError(f"A table has at most {MAX_ROWS:,} rows. Count duplicates in weights=.")
    known = tuple(known)
    raw = Screen(with_hidden_columns(sheet, options, known), options, known)
    return _Preparer(raw, RoleColumns(raw, earlier)).run()


class _Preparer:
    def __init__(self, raw: Screen, role_columns: RoleColumns) -> None:
        self.raw, self.roles, self.options = raw, role_columns, raw.options
        self.has_missing = False
        is_said = {"continuous", "bin_target"} & raw.options.asked or raw.options.asked_bins_for_all
        is_implied = raw.sheet.is_float_array and not is_said
        self.finds_continuous = raw.options.finds_continuous or is_implied
        self.binned: dict[str, Column] = {}

    def run(self) -> Prepared:
        raw, options, journal = self.raw, self.options, self.raw.journal
        chosen = raw.chosen()
        # States and bins come from the rows that stay, so those are settled first.
        self.roles.read_weights()
        if options.limits_gaps:
            chosen = raw.screened(chosen)
        weight_kind = self.roles.scale_weights()
        dataset = self._with_informed_bins(self._dataset(chosen))
        if weight_kind == "frequency" and options.weight_kind == "auto":
            journal.remarks += roles.doubt_about_frequencies(dataset)
        intervened, numbered = self.roles.interventions(dataset)
        dataset = replace(dataset, intervened=intervened)
        group = None if options.group is None else self.roles.group(options.group)
        if self.has_missing and options.missing in ("marginal", "nearest"):
            journal.remarks += fill_gaps(dataset, None if group is None else group[1], options)
            self.has_missing = False
        recipe = self.roles.recipe(dataset, weight_kind, numbered)
        dataset = replace(
            dataset, has_missing=self.has_missing, notes=journal.announce(), recipe=recipe
        )
        dataset = replace(dataset, doubts=journal.doubts())
        rows = None if raw.kept is None else np.flatnonzero(raw.kept)
        cut_by = {str(x.name): options for x in dataset.variables if x.cuts is not None}
        return Prepared(dataset, rows, group, journal.steps, self.binned, cut_by)

    def _dataset(self, chosen: list[int]) -> Dataset:
        sheet, kept = self.raw.sheet, self.raw.kept
        n_rows = sheet.n_rows if kept is None else int(np.count_nonzero(kept))
        stack = Stack([sheet.names[at] for at in chosen], n_rows)
        for at in chosen:
            self._add(stack, at)
        if not stack.variables:
            steps = self.raw.journal.steps.items()
            reasons = [f"{name!r} {own[0].text}" for name, own in steps if own]
            raise GpubnError(
                f"No column is left: {'; '.join(reasons[:5])}. Name those to keep in columns=."
            )
        names = tuple(variable.name for variable in stack.variables.values())
        return Dataset(*stack.closed(), names, self.raw.weights, numbers=stack.numbers())

    def _add(self, stack: Stack, at: int) -> None:
        name, options = self.raw.sheet.names[at], self.options
        known, is_named = self.raw.known.get(str(name)), str(name) in options.continuous
        is_plain = self.raw.kept is None and options.has_defaults_for(name)
        if is_plain and (known.continuous if known else is_named or self._finds_continuous(name)):
            found = measurements.plain_measurement(name, self.raw.sheet.floats(at))
            if found and known in (None, found.variable):
                return stack.add(*self._with_gaps_open(found))
        column = self.raw.load(at)
        ready = as_it_stands(column) if is_plain and not is_named else None
        if ready and known in (None, ready[0]):
            stack.add(*ready)
        elif isinstance(choice := self._choice(at, column), Measurement):
            stack.add(*self._with_gaps_open(choice))
        elif choice:
            stack.add(*self._with_gaps_handled(column, choice))
            if choice.variable.cuts is not None:
                self._keep_for_rebinning(column)
        return None

    def _keep_for_rebinning(self, column: Column) -> None:
        kept = self.raw.of_kept(column.picks)
        if (len(self.binned) + 1) * len(kept) <= _MAX_RAW_CELLS:
            self.binned[str(column.name)] = replace(
                column, distinct=column.values, picks=kept, as_written=None
            )

    def _finds_continuous(self, name: Name) -> bool:
        return self.finds_continuous and self.options.bins.of(name) is not None

    def _choice(self, at: int, column: Column) -> Choice | Measurement | None:
        kept = column if self.raw.kept is None else column.only(self.raw.kept)
        if (variable := self.raw.known.get(str(column.name))) is not None:
            if variable.continuous:
                numbers = measurements.row_numbers(variable, kept, UNKNOWN_LABEL)
                return Measurement(variable, numbers, [])
            return Choice(variable, state_codes(variable, kept, UNKNOWN_LABEL))
        if str(column.name) in self.options.continuous:
            return measurements.named_measurement(kept, self.options)
        if (variable := given_states(column.name, self.options)) is not None:
            codes = state_codes(variable, kept, "Add it to states or to na_values.")
            return Choice(variable, codes, [Step(f"has the {variable.arity} states given", True)])
        census = None
        # Screening has already left out what says nothing.
        if not self.options.limits_gaps and (census := self.raw.census(at, column)) is None:
            return None
        if census is None or self.raw.kept is not None or self.raw.weights is not None:
            census = take_census(kept, self.options, self.raw.weights)
        if self.finds_continuous and (
            found := measurements.found_measurement(census, self.options)
        ):
            if isinstance(found, Measurement):
                return found
            self.raw.record(at, found)
        return choose_states(census, self.options)

    def _with_gaps_open(self, found: Measurement) -> tuple[Variable, Codes, Floats]:
        """A continuous column has no state for its missing values, so by default EM fills them."""
        variable, numbers, steps = found
        codes = np.isnan(numbers) * np.uint8(MISSING_CODE)
        if codes.any():
            policy = "em" if self.options.missing == "state" else self.options.missing
            steps.append(self._step_for_gaps(variable.name, codes, policy))
            self.has_missing = True
        self.raw.journal.steps[variable.name] += steps
        return variable, codes, numbers

    def _step_for_gaps(self, name: Name, codes: Codes, policy: str) -> Step:
        if policy == "error":
            row = self.raw.of_kept(np.arange(self.raw.sheet.n_rows))[codes.argmax()]
            raise GpubnError(
                f"Column {name!r} has a gap in {self.raw.sheet.row_name(row)}. "
                "Fill it, or choose missing='state', 'drop', 'marginal', 'nearest' or 'em'."
            )
        count = np.count_nonzero(codes == MISSING_CODE)
        text = f"has {count:,} gap{'s' * int(count > 1)}, {_FATE_OF_GAPS[policy]}"
        is_asked = "missing" in self.options.asked and policy == self.options.missing
        return Step(text, asked=is_asked, routine=True)

    def _with_gaps_handled(self, column: Column, choice: Choice) -> tuple[Variable, Codes]:
        variable, policy = choice.variable, self.options.missing
        codes = self.raw.of_kept(column.translate(choice.codes))
        if str(column.name) in self.raw.known and policy in ("state", "em"):
            # Its states are fixed, so without one for missing values they stay open.
            codes, policy = with_gap_state(variable, codes), "em"
        if codes.max() == MISSING_CODE:
            choice.steps.append(self._step_for_gaps(column.name, codes, policy))
            if policy == "state" and codes.min() == MISSING_CODE and variable.arity > 1:
                choice.steps.append(Step("is empty; if it is a hidden variable, pass missing='em'"))
            if policy == "state":
                variable, codes = gaps_as_state(variable, codes)
            else:
                self.has_missing = True
        self.raw.journal.steps[column.name] += choice.steps
        return variable, codes

    def _with_informed_bins(self, dataset: Dataset) -> Dataset:
        options, binnings, classes = self.options, {}, None
        for at, variable in enumerate(dataset.variables):
            is_fresh = variable.cuts is not None and str(variable.name) not in self.raw.known
            if is_fresh and options.method_for(variable.name) in INFORMED_METHODS:
                column = Ranked.of(
                    variable, self.raw.load_kept(self.raw.index.position(variable.name))
                )
                if binning := asked_binning(variable, column, options):
                    binnings[at] = binning
        if binnings and options.bin_target is not None:
            classes = self.roles.states(options.bin_target)[1]
        dataset = rebinned(dataset, binnings, self.raw.weights, classes)
        columns = {at: binning.column for at, binning in binnings.items()}
        dataset = with_spreads(dataset, columns, self.raw.weights)
        for at, binning in binnings.items():
            step = Step(describe_cuts(dataset.variables[at], binning.method), asked=True)
            self.raw.journal.steps[dataset.names[at]].insert(0, step)
        return dataset
