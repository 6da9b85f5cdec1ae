"""The preparation options: their names, their checks, and what they mean for one column."""

import difflib
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, Generic, TypeAlias, TypedDict, TypeVar

from gpubn._errors import GpubnError, check_choice, check_whole
from gpubn._names import Name, NameIndex
from gpubn._table.encoded import MAX_STATES
from gpubn._table.labels import Notation, plain
from gpubn._table.variable import MISSING

Setting = TypeVar("Setting")
# A number of bins, cut points, or None for no binning.
Bins: TypeAlias = int | tuple[float, ...] | None

DEFAULT_BINS = 4
MISSING_POLICIES = ("state", "drop", "error", "marginal", "nearest", "em")
BIN_METHODS = ("quantile", "width")
WEIGHT_KINDS = ("auto", "frequency", "survey")


class Preparation(TypedDict, total=False):
    """The keywords of `Table` and `read_table`."""

    columns: Name | Iterable[Name] | None
    drop: Name | Iterable[Name] | None
    na_values: Name | Iterable[Name] | Mapping[Any, Name | Iterable[Name]] | None
    keep_default_na: bool
    decimal: str | None
    missing: str
    max_missing_per_row: int | None
    max_missing_share: float | None
    group: Name | None
    reference: Mapping[Any, Name] | None
    seed: int
    bins: int | Sequence[float] | Mapping[Any, int | Sequence[float] | None] | None
    bin_method: str | Mapping[Any, str]
    states: Mapping[Any, Iterable[Name]] | None
    weights: Name | Iterable[float] | None
    weight_kind: str
    intervention: Name | None


@dataclass(frozen=True)
class PerColumn(Generic[Setting]):
    """An option that is given once for all columns, or as a mapping from column names."""

    common: Setting
    own: dict[str, Setting] = field(default_factory=dict)

    def of(self, name: Name) -> Setting:
        return self.own.get(str(name), self.common)


class Options:
    """Checked options. `asked` holds those that the user gave."""

    def __init__(self, given: Preparation) -> None:
        _check_keywords(given)
        self.asked = frozenset(given)
        columns = given.get("columns")
        self.columns = None if columns is None else _several(columns)
        self.drop = _several(given.get("drop"))
        self.missing = check_choice("missing", given.get("missing", "state"), MISSING_POLICIES)
        self.seed = check_whole("seed", given.get("seed", 0))
        self.group, self.intervention = given.get("group"), given.get("intervention")
        weights: Any = given.get("weights")
        named = isinstance(weights, str | Integral)
        self.weight_column: Name | None = weights if named else None
        self.weight_values = None if named else weights
        kind = given.get("weight_kind", "auto")
        self.weight_kind = check_choice("weight_kind", kind, WEIGHT_KINDS)

        per_row, share = given.get("max_missing_per_row"), given.get("max_missing_share")
        self.max_missing_per_row = (
            None if per_row is None else check_whole("max_missing_per_row", per_row)
        )
        if share is not None and not (isinstance(share, Real) and 0 <= float(share) <= 1):
            raise GpubnError(f"max_missing_share must be from 0 to 1, such as 0.95, not {share!r}.")
        self.max_missing_share = share

        self.decimal = given.get("decimal")
        if self.decimal not in (None, ".", ","):
            raise GpubnError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        self.keep_default_na = bool(given.get("keep_default_na", True))
        self.na_values: PerColumn[tuple[str, ...]] = _per_column(
            given.get("na_values"), (), _gap_codes
        )
        self.bins: PerColumn[Bins] = _per_column(
            given.get("bins", DEFAULT_BINS), DEFAULT_BINS, _bins
        )
        self.bin_method = _per_column(
            given.get("bin_method", "quantile"),
            "quantile",
            lambda method: check_choice("bin_method", method, BIN_METHODS),
        )
        self.asked_bins_for_all = "bins" in given and not isinstance(given["bins"], Mapping)
        self.states = {
            name: _states(name, labels) for name, labels in _mapping(given, "states").items()
        }
        self.reference = _mapping(given, "reference")
        if self.reference and self.missing != "nearest":
            raise GpubnError("A reference row is used only with missing='nearest'.")
        if both := [name for name in self.states if self.bins.own.get(name) is not None]:
            raise GpubnError(f"Column {both[0]!r} is in both states and bins. Choose one.")

    @property
    def limits_gaps(self) -> bool:
        """Whether the gaps decide which rows or columns stay."""
        limits = (self.max_missing_per_row, self.max_missing_share)
        return self.missing == "drop" or limits != (None, None)

    def names_column(self, name: Name) -> bool:
        """Whether an option shows that the user wants this column, even if it identifies rows."""
        text = str(name)
        return self.columns is not None or text in self.states or text in self.bins.own

    def notation(self, name: Name) -> Notation:
        return Notation(self.na_values.of(name), self.keep_default_na, self.decimal)

    def check_names(self, index: NameIndex) -> None:
        """Refuse a column that an option names and the table lacks."""
        named: dict[str, Iterable[Name]] = {
            "columns": self.columns or (),
            "drop": self.drop,
            "na_values": self.na_values.own,
            "bins": self.bins.own,
            "bin_method": self.bin_method.own,
            "states": self.states,
            "reference": self.reference,
            "group": [] if self.group is None else [self.group],
            "intervention": [] if self.intervention is None else [self.intervention],
            "weights": [] if self.weight_column is None else [self.weight_column],
        }
        for option, names in named.items():
            for name in names:
                index.position(name, option)


def _check_keywords(given: Iterable[str]) -> None:
    known = list(Preparation.__annotations__)
    for keyword in given:
        if keyword not in known:
            close = difflib.get_close_matches(keyword, known, n=1)
            hint = f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(known)}."
            raise GpubnError(f"Unknown preparation option {keyword!r}. {hint}")


def _several(value: Any) -> list[Any]:
    if value is None:
        return []
    return [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)


def _mapping(given: Mapping[str, Any], option: str) -> dict[str, Any]:
    value = given.get(option)
    if value is not None and not hasattr(value, "items"):
        raise GpubnError(f"{option} must be a dict with column names as keys, not {value!r}.")
    return {} if value is None else {str(name): setting for name, setting in value.items()}


def _per_column(
    value: object, default: Setting, check: Callable[[Any], Setting]
) -> PerColumn[Setting]:
    if isinstance(value, Mapping):
        return PerColumn(default, {str(name): check(own) for name, own in value.items()})
    return PerColumn(check(value))


def _gap_codes(value: object) -> tuple[str, ...]:
    return tuple(sorted({str(plain(code)) for code in _several(value)}))


def _bins(value: object) -> Bins:
    if value is None:
        return None
    if isinstance(value, str) or not isinstance(value, Iterable):
        bins: int | tuple[float, ...] = check_whole("bins", value, least=2)
    else:
        cuts = list(value)
        finite = all(isinstance(cut, Real) and math.isfinite(cut) for cut in cuts)
        if not cuts or not finite or any(low >= high for low, high in pairwise(cuts)):
            raise GpubnError(
                f"Cut points in bins must be finite numbers that rise, not {value!r}. "
                "Give only the cuts between bins: the first and last bin have no end."
            )
        bins = tuple(float(cut) for cut in cuts)
    if (bins if isinstance(bins, int) else len(bins) + 1) >= MAX_STATES:
        raise GpubnError(f"bins allows at most {MAX_STATES - 1} bins in a column.")
    return bins


def _states(name: str, labels: object) -> tuple[Name, ...]:
    if isinstance(labels, str) or not isinstance(labels, Iterable):
        raise GpubnError(f"states for column {name!r} must be a list of labels, not {labels!r}.")
    states = [plain(label) for label in labels]
    if isinstance(labels, set | frozenset):
        states.sort(key=str)
    if not 1 <= len(states) <= MAX_STATES or len(set(map(str, states)) - {""}) < len(states):
        raise GpubnError(
            f"states for column {name!r} must list 1 to {MAX_STATES} labels, "
            "with none empty and none twice."
        )
    return tuple(sorted(states, key=lambda state: state == MISSING))
