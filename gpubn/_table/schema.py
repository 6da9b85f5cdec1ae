"""Every decision about a table, by which its first rows and all later ones are read.

A dataset, a result, a network and its JSON file each carry one.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from gpubn._names import Name, NameIndex
from gpubn._table.file_options import Reading
from gpubn._table.inverse import to_frame
from gpubn._table.options import FILLING_POLICIES, Options
from gpubn._table.raw import RawTable
from gpubn._table.variable import Variable

if TYPE_CHECKING:
    import pandas as pd

    from gpubn._table.dataset import Dataset

ROLES = ("weights", "intervention", "group")
_KEYWORDS = (*ROLES, "weight_kind", "missing", "max_missing_per_row", "seed")
_GRAPH_ATTRIBUTES = {f"gpubn_{name}": name for name in ("weights", "weight_kind", "intervention")}


@dataclass(frozen=True)
class Schema:
    """A field that is named like an option of `Table` means the same."""

    # In the user's order.
    variables: tuple[Variable, ...] = ()
    reading: Reading = Reading()  # noqa: RUF009  It is frozen.
    # The raw columns that became no variable and had no role.
    left_out: tuple[Name, ...] = ()

    # None if no policy was asked for. Missing values then stay so, but no variable may be hidden.
    missing: str | None = None
    max_missing_per_row: int | None = None
    reference: tuple[tuple[Name, Name], ...] = ()
    seed: int = 0

    # None if there were no weights, or if they came from no column.
    weights: Name | None = None
    # "frequency" or "survey", if there were weights.
    weight_kind: str | None = None
    intervention: Name | None = None
    # If the intervention column held numbers: the columns that 1, 2, … stood for.
    numbered: tuple[Name, ...] = ()
    group: Name | None = None
    # How the weight, intervention and group columns were written.
    role_columns: tuple[Variable, ...] = ()

    @classmethod
    def fit(cls, raw: RawTable, options: Options) -> Schema:
        """Decide which columns are variables, and the type and the states or bins of each.

        `fit_transform` also gives the rows, and so saves reading them twice.
        """
        from gpubn._table.transform import fit_transform

        return fit_transform(raw, options, fill=False).schema

    def transform(self, raw: RawTable, options: Options | None = None, **how: Any) -> Dataset:
        """Any rows as these variables, by default under the options that the schema records.

        The keywords are those of `transform.transform`.
        """
        from gpubn._table.transform import transform

        return transform(self, raw, options or self.options({}, raw.names), **how)

    def inverse_transform(self, dataset: Dataset) -> pd.DataFrame:
        """The rows as categoricals and floats, each under its raw index."""
        return to_frame(dataset, self.variables)

    @cached_property
    def index(self) -> NameIndex:
        return NameIndex(variable.name for variable in self.variables)

    @property
    def fills(self) -> bool:
        """Whether missing values are filled in before anything is counted."""
        return self.missing in FILLING_POLICIES

    def with_variables(self, variables: Iterable[Variable]) -> Schema:
        return replace(self, variables=tuple(variables))

    def keywords(self) -> dict[str, Any]:
        """The keywords of `Table` that concern no single variable and are not at their defaults."""
        given = {name: getattr(self, name) for name in _KEYWORDS}
        given = {name: value for name, value in given.items() if value != getattr(Schema, name)}
        return given | ({"reference": dict(self.reference)} if self.reference else {})

    def options(self, given: Mapping[str, Any], names: Iterable[Name] | None = None) -> Options:
        """The recorded options under those given now, as far as a table of `names` has columns."""
        recorded = self.keywords()
        if "weights" in given:
            recorded.pop("weight_kind", None)
        if given.get("missing", "nearest") != "nearest":
            recorded.pop("reference", None)
        if "columns" not in given and "drop" not in given and self.left_out:
            recorded["drop"] = self.left_out
        if names is not None:
            present = NameIndex(names)
            recorded = {k: v for k, v in recorded.items() if k not in ROLES or v in present}
            if "drop" in recorded:
                recorded["drop"] = [name for name in self.left_out if name in present]
        return Options(recorded | dict(given))

    def graph_attributes(self) -> dict[str, Any]:
        """What a plain NetworkX graph keeps: without these, the rows would be counted wrongly."""
        values = {key: getattr(self, name) for key, name in _GRAPH_ATTRIBUTES.items()}
        return {key: value for key, value in values.items() if value is not None}

    @classmethod
    def of_graph_attributes(cls, attributes: Mapping[str, Any]) -> Schema:
        roles: Any = {name: attributes.get(key) for key, name in _GRAPH_ATTRIBUTES.items()}
        return cls(**roles)


# It has decided nothing yet.
NO_SCHEMA = Schema()
