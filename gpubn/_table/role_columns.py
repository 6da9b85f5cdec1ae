"""Reading the weight, intervention and group columns, and recording them in the recipe."""

from typing import Any

from gpubn._arrays import Codes
from gpubn._names import Name
from gpubn._table import roles
from gpubn._table.census import take_census
from gpubn._table.column import Column
from gpubn._table.dataset import MISSING_CODE, Dataset
from gpubn._table.journal import Step
from gpubn._table.notation import Notation, plain
from gpubn._table.recipe import Recipe
from gpubn._table.recode import state_codes
from gpubn._table.screening import UNKNOWN_LABEL, Screen
from gpubn._table.states import Choice, choose_states, gaps_as_state
from gpubn._table.variable import Variable


class RoleColumns:
    def __init__(self, raw: Screen, earlier: Recipe) -> None:
        self.raw, self.options, self.earlier = raw, raw.options, earlier
        # How each of these columns is written, by its name as text.
        self.written = {str(column.name): column for column in earlier.role_columns}

    def read_weights(self) -> None:
        options = self.options
        if (name := options.weight_column) is not None:
            self.raw.weights, written = roles.column_weights(
                *self._role_column(name), self.raw.sheet
            )
            self.written[str(name)] = written
            self.raw.record(self.raw.index.position(name), Step("holds the weights", asked=True))
        elif options.weight_values is not None:
            self.raw.weights = roles.listed_weights(options.weight_values, self.raw.sheet)
        elif "weights" not in options.asked:
            self.raw.weights = self.raw.sheet.weights
        if self.raw.weights is not None:
            self.raw.drop_rows(self.raw.weights == 0, "have a weight of zero")

    def scale_weights(self) -> str | None:
        """Returns their kind."""
        if self.raw.weights is None:
            return None
        weights = self.raw.of_kept(self.raw.weights)
        kind = roles.kind_of_weights(weights, self.options.weight_kind)
        self.raw.weights, step = roles.scale_weights(weights, kind)
        self.raw.journal.remarks.append(step)
        return kind

    def interventions(self, dataset: Dataset) -> tuple[Any, tuple[Name, ...]]:
        """The variable that was set in each row, and the columns that numbers stood for."""
        if (name := self.options.intervention) is None:
            return None, ()
        numbered = roles.numbered_columns(self.raw.sheet, self.options, self.earlier)
        column, notation = self._role_column(name)
        found = roles.read_interventions(column, notation, self.raw.index, numbered, dataset.index)
        self.written[str(name)] = notation.variable(column.name, ())
        self.raw.record(self.raw.index.position(name), found.step)
        return self.raw.of_kept(found.positions), numbered if found.by_number else ()

    def states(self, name: Name) -> tuple[Variable, Codes]:
        """A column's state or MISSING_CODE in each row, whether or not it is a variable too."""
        column = self.raw.load_kept(self.raw.index.position(name))
        variable = self.raw.fixed(column.name) or self.written.get(str(column.name))
        if variable is None or variable.continuous:
            choice = choose_states(
                take_census(column, self.options, self.raw.weights), self.options
            )
        else:
            choice = Choice(variable, state_codes(variable, column, UNKNOWN_LABEL))
        return choice.variable, column.translate(choice.codes).copy()

    def group(self, name: Name) -> tuple[Variable, Codes]:
        """Each row's group. Gaps form a group."""
        variable, codes = self.states(name)
        self.written[str(variable.name)] = variable
        self.raw.record(self.raw.index.position(name), Step("gives the groups", asked=True))
        return gaps_as_state(variable, codes) if codes.max() == MISSING_CODE else (variable, codes)

    def recipe(
        self, dataset: Dataset, weight_kind: str | None, numbered: tuple[Name, ...]
    ) -> Recipe:
        options = self.options
        weights, intervention, group = in_roles = [
            None if name is None else self.raw.sheet.names[self.raw.index.position(name)]
            for name in (options.weight_column, options.intervention, options.group)
        ]
        used = {*map(str, dataset.columns), *(str(name) for name in in_roles if name is not None)}
        return Recipe(
            reading=self.raw.sheet.reading,
            left_out=tuple(name for name in self.raw.sheet.names if str(name) not in used),
            missing=options.missing,
            max_missing_per_row=options.max_missing_per_row,
            group=group,
            reference=tuple((name, plain(value)) for name, value in options.reference.items()),
            seed=options.seed if options.missing in ("marginal", "nearest") else 0,
            weights=weights,
            weight_kind=weight_kind,
            intervention=intervention,
            numbered=numbered,
            constraints=self.earlier.constraints,
            local=self.earlier.local,
            role_columns=tuple(self.written[str(name)] for name in in_roles if name is not None),
        )

    def _role_column(self, name: Name) -> tuple[Column, Notation]:
        column, notation = (
            self.raw.sheet.load(self.raw.index.position(name)),
            self.options.notation(name),
        )
        return roles.as_recorded(column, notation, self.written.get(str(name)))
