"""How a column's cells are written: its type, its decimal mark and its codes for missing values."""

import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

import numpy as np

from gpubn._names import Name
from gpubn._table.types.numerals import parse_number, tidy
from gpubn._table.variable import MISSING_STATE, Variable

ALWAYS_NA = frozenset({"", MISSING_STATE})
# A workbook holds no value in such a cell, so neither does the CSV file that is saved from it.
_SPREADSHEET_ERRORS = {"#N/A", "#NULL!", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?"}
# "Na" and "Nan" are left alone, since they are sodium and a name.
_NOT_AVAILABLE = {"NA", "na", "N/A", "n/a", "N/a", "n/A", "#n/a", "NaN", "nan", "NAN", "?"}
DEFAULT_NA = ALWAYS_NA | _NOT_AVAILABLE | _SPREADSHEET_ERRORS
_NA_MARK = re.compile(r"(?i)[(<\[#-]?(n[./]? ?a[nt]?\.?|null)[)>\]]?|\\N|[.?]+|\*")


def may_be_na(text: str) -> bool:
    """Whether some program writes a missing value so, as NULL, <NA> or a point.

    Among quantities such a mark can be nothing else. Among labels it may be one of them.
    """
    return not text[-1:].isdigit() and _NA_MARK.fullmatch(text) is not None


def plain(value: object) -> Name:
    """A value as a label: a bool, an int, a float or text without spaces round it."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", str.strip(value))
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        return plain(value.astype(f"{value.dtype.kind}8[us]").item())
    if isinstance(value, int | np.integer):
        return int(value)
    if isinstance(value, float | np.floating):
        # Through text, so that a float32 0.1 does not become 0.10000000149.
        return "" if value != value else tidy(float(str(value)))
    if isinstance(value, Decimal):
        is_whole = value.is_finite() and value == value.to_integral_value()
        return int(value) if is_whole else plain(float(value))
    if isinstance(value, bytes):
        return plain(value.decode(errors="backslashreplace"))
    return "" if value is None else str(value).strip().removesuffix(" 00:00:00")


@dataclass(frozen=True)
class Notation:
    """The fields are those of `Variable`. None means that the cells have yet to show it."""

    kind: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    currency: str | None = None
    na_values: tuple[str, ...] = ()
    keep_default_na: bool = True

    @classmethod
    def of(cls, variable: Variable) -> "Notation":
        return cls(*(getattr(variable, field) for field in cls.__dataclass_fields__))

    def variable(
        self,
        name: Name,
        states: tuple[Name, ...],
        cuts: tuple[float, ...] | None = None,
    ) -> Variable:
        written = {field: getattr(self, field) for field in self.__dataclass_fields__}
        return Variable(name, states, cuts, **written)

    @property
    def default_na(self) -> frozenset[str]:
        return DEFAULT_NA if self.keep_default_na else ALWAYS_NA

    @cached_property
    def na_numbers(self) -> list[float]:
        return [number for text in self.na_values if (number := parse_number(text)) is not None]

    def is_na_value(self, label: Name) -> bool:
        """Whether a label is one of the user's codes, or a mark such as NULL among quantities.

        The code 99 is also 99.0 and 99,0.
        """
        text = str(label)
        if self.keep_default_na and self.kind not in (None, "text") and may_be_na(text):
            return True
        if not self.na_numbers:
            return text in self.na_values
        mark = self.decimal if isinstance(label, str) else "."
        number = parse_number(text, mark or ("," if "," in text else "."))
        return text in self.na_values or number in self.na_numbers
