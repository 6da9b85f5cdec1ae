"""The preparation options: their names, their checks, and what they mean for one column."""

import copy
import difflib
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, Generic, Literal, TypeAlias, TypedDict, TypeVar

from gpubn._errors import GpubnError, check_choice, check_whole
from gpubn._names import Name, NameIndex, name_key
from gpubn._table.file_options import READING_KEYWORDS
from gpubn._table.raw import RawColumn
from gpubn._table.scales import SCALE_KINDS
from gpubn._table.types.dates import read_date, read_time
from gpubn._table.types.notation import Notation, plain
from gpubn._table.variable import DEFAULT_BINS, MAX_STATES, MISSING_STATE, Variable

Setting = TypeVar("Setting")
# A number of bins, cut points, or None for no binning.
Bins: TypeAlias = int | tuple[float, ...] | None

FILLING_POLICIES = ("marginal", "nearest")
MISSING_POLICIES = ("state", "drop", "error", *FILLING_POLICIES, "em")
# These look at other columns, so their cut points are found once the whole table is encoded.
INFORMED_METHODS = ("mdl", "hartemink")
BIN_METHODS = ("quantile", "width", *INFORMED_METHODS)
WEIGHT_KINDS = ("auto", "frequency", "survey")
_NOTATION_KEYWORDS = frozenset({"decimal", "day_first", "na_values", "keep_default_na"})
_UNRECORDED, _UNSAID = Variable(None, ()), Notation()
# A function hands on every keyword that it does not know, so its own arrive here when misspelt.
_OTHER_KEYWORDS = "backend constraints max_parents method n_jobs prior score threads time_limit"


class TimeCuts(tuple[float, ...]):
    """Cut points that were given as dates or times, in seconds."""


class Preparation(TypedDict, total=False):
    """The keywords of `Table` and `read_table`."""

    columns: Name | Iterable[Name] | None
    drop: Name | Iterable[Name] | None
    na_values: Name | Iterable[Name] | Mapping[Any, Name | Iterable[Name]] | None
    keep_default_na: bool
    decimal: str | None
    day_first: bool | None
    as_text: Name | Iterable[Name] | None
    missing: str
    max_missing_per_row: int | None
    max_missing_share: float | None
    group: Name | None
    reference: Mapping[Any, Name] | None
    seed: int
    bins: int | Sequence[Any] | Mapping[Any, int | Sequence[Any] | None] | None
    bin_method: str | Mapping[Any, str]
    bin_target: Name | None
    states: Mapping[Any, Iterable[Name]] | None
    continuous: Name | Iterable[Name] | None
    scale: str | Mapping[Any, str]
    ordinal: Name | Iterable[Name] | Literal[False] | None
    weights: Name | Iterable[float] | None
    weight_kind: str
    intervention: Name | None


@dataclass(frozen=True)
class PerColumn(Generic[Setting]):
    """An option that is given once for all columns, or as a mapping from column names."""

    common: Setting
    own: dict[str, Setting] = field(default_factory=dict)

    def of(self, name: Name) -> Setting:
        return self.own.get(name_key(name), self.common)


class Options:
    """Checked options. `asked` holds those that the user gave."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        _check_keywords(given)
        self.asked = frozenset(given)
        self._recorded: dict[str, Variable] = {}
        columns = given.get("columns")
        self.columns = None if columns is None else several(columns)
        self.drop = several(given.get("drop"))
        self.missing = check_choice("missing", given.get("missing", "em"), MISSING_POLICIES)
        self.seed = check_whole("seed", given.get("seed", 0))
        self.group, self.intervention = given.get("group"), given.get("intervention")
        weights: Any = given.get("weights")
        named = isinstance(weights, str | Integral)
        self.weight_column: Name | None = weights if named else None
        self.weight_values = None if named else weights
        self.bin_target = given.get("bin_target")
        roles = (self.weight_column, self.intervention, self.group, self.bin_target)
        self._roles = {name_key(name) for name in roles if name is not None}
        self._chosen = set(map(name_key, self.columns or ()))
        self._dropped = set(map(name_key, self.drop))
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
        self.day_first = given.get("day_first")
        if self.day_first not in (None, True, False):
            raise GpubnError(f"day_first must be True or False, not {self.day_first!r}.")
        self.as_text = {name_key(name) for name in several(given.get("as_text"))}
        self.keep_default_na = bool(given.get("keep_default_na", True))
        self.na_values: PerColumn[tuple[str, ...]] = _per_column(
            given.get("na_values"), (), _na_codes
        )
        self.bins: PerColumn[Bins] = _per_column(
            given.get("bins", DEFAULT_BINS), DEFAULT_BINS, _bins
        )
        self.bin_method = _per_column(
            given.get("bin_method", "quantile"),
            "quantile",
            lambda method: check_choice("bin_method", method, BIN_METHODS),
        )
        uses_target = "mdl" in (self.bin_method.common, *self.bin_method.own.values())
        if uses_target and self.bin_target is None:
            raise GpubnError(
                "bin_method='mdl' needs the column to predict. Name it in bin_target=."
            )
        if self.bin_target is not None and not uses_target:
            raise GpubnError("bin_target is used only with bin_method='mdl'.")
        self.asked_bins_for_all = "bins" in given and not isinstance(given["bins"], Mapping)
        self.states = {
            name: _states(name, labels) for name, labels in _mapping(given, "states").items()
        }
        self.reference = _mapping(given, "reference")
        if self.reference and self.missing != "nearest":
            raise GpubnError("A reference row is used only with missing='nearest'.")
        if both := [name for name in self.states if self.bins.own.get(name) is not None]:
            raise GpubnError(f"Column {both[0]!r} is in both states and bins. Choose one.")
        self.scale: PerColumn[str] = _per_column(
            given.get("scale", "auto"),
            "auto",
            lambda kind: check_choice("scale", kind, ("auto", *SCALE_KINDS)),
        )
        self.ordinal = _ordinal(given.get("ordinal"))
        continuous = given.get("continuous")
        self.finds_continuous = isinstance(continuous, str) and continuous == "auto"
        self._lists_continuous = continuous is not None and not self.finds_continuous
        listed = set(map(name_key, several(continuous))) if self._lists_continuous else set()
        # A scale makes a column continuous, unless it is for the levels of an ordinal one.
        self.continuous = listed | (self.scale.own.keys() - (self.ordinal or set()))
        if both := sorted(self.continuous & (self.ordinal or set())):
            raise GpubnError(f"Column {both[0]!r} is in both continuous and ordinal. Choose one.")
        for name in sorted(self.continuous):
            if name in self.states or name in self.as_text or self.asks_bins_for(name):
                raise GpubnError(
                    f"Column {name!r} is in {'continuous' if name in listed else 'scale'}, and "
                    "also in bins, states or as_text. Choose one."
                )

    @property
    def limits_missing(self) -> bool:
        """Whether the missing values decide which rows or columns stay."""
        limits = (self.max_missing_per_row, self.max_missing_share)
        return self.missing == "drop" or limits != (None, None)

    @property
    def most_missing_in_row(self) -> int | None:
        return 0 if self.missing == "drop" else self.max_missing_per_row

    @property
    def named_columns(self) -> list[Name]:
        """Every column that an option names."""
        return [name for names in self._named().values() for name in names]

    def names_column(self, name: Name) -> bool:
        """Whether an option shows that the user wants this column, even if it identifies rows."""
        text = name_key(name)
        named = (self.states, self.bins.own, self.as_text, self.continuous)
        is_named = self.is_ordinal(name) or any(text in option for option in named)
        return self.columns is not None or is_named

    def is_ordinal(self, name: Name) -> bool:
        return self.ordinal is not None and name_key(name) in self.ordinal

    def bins_for(self, name: Name) -> Bins:
        """The bins that the column gets as a measurement. Under None, each value is a state."""
        has_states = self.is_ordinal(name) and not self.asks_bins_for(name)
        return None if has_states else self.bins.of(name)

    @property
    def finds_order(self) -> bool:
        """Whether a column that `ordinal` does not name may count as ordered."""
        return self.ordinal is None and not self.rebins_all

    def is_left_open(self, name: Name) -> bool:
        """Whether no option says if the column is a measurement, or if it then gets bins."""
        is_said = self.finds_continuous or name_key(name) in self.continuous
        return self.keeps_numbers(name) and not is_said

    def model_keywords(self, names: NameIndex) -> dict[str, Any]:
        """`scale` and `ordinal` for these columns. They still hold when a Table is read again."""
        own = {name: kind for name, kind in self.scale.own.items() if name in names}
        given: dict[str, Any] = {
            "scale": own or self.scale.common,
            "ordinal": self.ordinal and [name for name in self.ordinal if name in names],
        }
        return {keyword: value for keyword, value in given.items() if keyword in self.asked}

    def keeps_numbers(self, name: Name) -> bool:
        """Whether the column is continuous if it is a measurement."""
        if self.asks_bins_for(name) or self.bins_for(name) is None:
            return False
        return self.finds_continuous or not (self.rebins_all or self._lists_continuous)

    def has_defaults_for(self, name: Name) -> bool:
        """Whether no option says how this column is written or what its states are."""
        text = name_key(name)
        is_named = text in self.states or text in self.bins.own or text in self.bin_method.own
        return not (is_named or text in (self.ordinal or ())) and self.notation(name) == _UNSAID

    def takes_plain_floats(self, name: Name) -> bool:
        """Whether floats that are plainly a measurement need no closer look in this column."""
        is_kept = name_key(name) in self.continuous or self.keeps_numbers(name)
        return is_kept and self.has_defaults_for(name) and self.recorded_mark(name) != ","

    def wants(self, name: Name) -> bool:
        """Whether a column is a variable or has a role, and so must be read."""
        text = name_key(name)
        if text in self._roles:
            return True
        return text not in self._dropped and (self.columns is None or text in self._chosen)

    def asks_bins_for(self, name: Name) -> bool:
        named = name_key(name) in self.bins.own or name_key(name) in self.bin_method.own
        return named and self.bins.of(name) is not None

    def method_for(self, name: Name) -> str:
        """How a column is binned. The target of "mdl" cannot guide its own cut points."""
        method = self.bin_method.of(name)
        is_target = name_key(name) == name_key(self.bin_target)
        return "quantile" if method == "mdl" and is_target else method

    def chosen_treatments(self, names: Iterable[Name]) -> set[str]:
        """The columns of which the user has said whether they are binned, and how."""
        if self.rebins_all or self.finds_continuous:
            return set(map(name_key, names))
        binned = (*self.bins.own, *self.bin_method.own)
        return {*self.states, *binned, *self.as_text, *self.continuous, *(self.ordinal or ())}

    @property
    def rebins_all(self) -> bool:
        return self.asked_bins_for_all or ("bin_method" in self.asked and not self.bin_method.own)

    def notation(self, name: Name) -> Notation:
        """What is known of how a column is written, before its type is inferred."""
        text = name_key(name)
        if text not in self._recorded and self.asked.isdisjoint((*_NOTATION_KEYWORDS, "as_text")):
            return _UNSAID
        known = self._overlaid(name, self._recorded.get(text, _UNRECORDED))
        kind = "text" if text in self.as_text else None
        return replace(known, kind=kind, decimal=self.decimal, currency=None)

    def given_variable(self, name: Name) -> Variable | None:
        """The variable of a column that `states` names."""
        if name_key(name) not in self.states:
            return None
        notation = replace(self.notation(name), keep_default_na=True)
        return notation.variable(name, self.states[name_key(name)])

    def with_recorded(self, variables: Iterable[Variable]) -> "Options":
        """The options under which these columns are still written as an earlier table's were."""
        other = copy.copy(self)
        other._recorded = {name_key(variable.name): variable for variable in variables}
        return other

    def recorded_mark(self, name: Name) -> str | None:
        return self._recorded.get(name_key(name), _UNRECORDED).decimal

    def with_recorded_mark(self, column: RawColumn) -> RawColumn:
        """The recorded decimal mark settles only the cells that show none."""
        mark = self.recorded_mark(column.name)
        return column if mark is None else replace(column, decimal=mark)

    def rewritten(self, variable: Variable) -> Variable:
        """A known variable with the marks and the codes for missing values that are given now."""
        if not self.asked & _NOTATION_KEYWORDS:
            return variable
        notation = self._overlaid(variable.name, variable)
        return replace(variable, **{key: getattr(notation, key) for key in _NOTATION_KEYWORDS})

    def still_decided(self, variables: Iterable[Variable]) -> Iterator[Variable]:
        """An earlier table's variables, but for those that these options decide anew."""
        for variable in variables:
            name, is_binned = name_key(variable.name), variable.cuts is not None
            is_named = any(name in x for x in (self.states, self.bins.own, self.bin_method.own))
            if (
                is_named
                or (is_binned and (self.rebins_all or self.finds_continuous))
                or (variable.binnable and not (name in self.continuous or self.keeps_numbers(name)))
                or (self.is_ordinal(name) and (variable.has_missing_state or not variable.ordered))
                or (name in self.continuous and not variable.continuous)
                or (name in self.as_text and variable.kind != "text")
            ):
                continue
            needs_state = self.missing == "state" or "missing" not in self.asked
            variable = self._as_asked(variable)
            yield self.rewritten(
                variable if needs_state or variable.arity == 1 else variable.without_missing_state()
            )

    def _as_asked(self, variable: Variable) -> Variable:
        """A known variable without the choices that these options make otherwise."""
        name, kind = variable.name, self.scale.of(variable.name)
        if variable.binnable and (self.finds_continuous or name_key(name) in self.continuous):
            variable = replace(variable, binnable=False)
        if variable.arity and not (self.finds_order or self.is_ordinal(name)):
            return replace(variable.unscaled(), ordered=False)
        if self.is_ordinal(name) and not variable.ordinal:
            return variable.unscaled()
        if kind == "auto" or not variable.scale or not (variable.continuous or variable.ordinal):
            return variable
        is_as_asked = variable.scale.kind == kind and not variable.scale.is_chosen
        return variable if is_as_asked else replace(variable, scale=None)

    def _overlaid(self, name: Name, recorded: Variable) -> Notation:
        return Notation(
            recorded.kind,
            self.decimal or recorded.decimal,
            recorded.day_first if self.day_first is None else bool(self.day_first),
            recorded.currency,
            tuple(sorted({*recorded.na_values, *self.na_values.of(name)})),
            self.keep_default_na and recorded.keep_default_na,
        )

    def takes_states_of(self, variable: Variable) -> bool:
        """Whether `na_values` makes missing values of labels that a known variable has."""
        if variable.is_measurement or not self.na_values.of(variable.name):
            return False
        return any(map(self.notation(variable.name).is_na_value, variable.states))

    def contradicts(self, variable: Variable) -> bool:
        """Whether these options ask for other states or bins than a known variable has."""
        name, bins = name_key(variable.name), self.bins.of(variable.name)
        kind = "linear" if variable.scale is None else variable.scale.kind
        if variable.continuous and self.scale.of(name) not in ("auto", kind):
            return True
        if self.ordinal is not None and self.is_ordinal(name) != variable.ordinal:
            return True
        if name in self.continuous:
            return not variable.continuous
        if given := self.given_variable(variable.name):
            return list(map(str, given.states)) != list(map(str, variable.states))[: given.arity]
        if variable.cuts is None:
            return self.asks_bins_for(name) or (variable.binnable and not self.keeps_numbers(name))
        if name in self.bins.own or self.asked_bins_for_all:
            is_limit = self.method_for(name) == "mdl" and isinstance(bins, int)
            return not is_limit and bins not in (variable.cuts, variable.n_bins)
        return self.finds_continuous and variable.without_missing_state().arity == variable.n_bins

    def check_names(self, index: NameIndex) -> None:
        """Refuse a column that an option names and the table lacks."""
        for option, names in self._named().items():
            for name in names:
                index.position(name, option)

    def _named(self) -> dict[str, Iterable[Name]]:
        return {
            "columns": self.columns or (),
            "drop": self.drop,
            "na_values": self.na_values.own,
            "as_text": self.as_text,
            "bins": self.bins.own,
            "bin_method": self.bin_method.own,
            "bin_target": [] if self.bin_target is None else [self.bin_target],
            "states": self.states,
            "scale": self.scale.own,
            "continuous": sorted(self.continuous),
            "ordinal": sorted(self.ordinal or ()),
            "reference": self.reference,
            "group": [] if self.group is None else [self.group],
            "intervention": [] if self.intervention is None else [self.intervention],
            "weights": [] if self.weight_column is None else [self.weight_column],
        }


def with_bin_target(given: Mapping[str, Any], target: Name | None) -> dict[str, Any]:
    """The keywords with this `bin_target`, if they ask for "mdl" and name none."""
    method = given.get("bin_method")
    is_needed = "mdl" in (method.values() if isinstance(method, Mapping) else [method])
    return {**given, "bin_target": target} if is_needed and "bin_target" not in given else {**given}


def _check_keywords(given: Iterable[str]) -> None:
    known = list(Preparation.__annotations__)
    for keyword in given:
        if keyword not in known:
            others = {*READING_KEYWORDS, *_OTHER_KEYWORDS.split()} - {keyword}
            close = difflib.get_close_matches(keyword, [*known, *others], n=1)
            hint = (
                f"Did you mean {close[0]!r}?"
                if close
                else f"Those for the table are: {', '.join(known)}."
            )
            raise GpubnError(f"Unknown option {keyword!r}. {hint}")


def several(value: Any) -> list[Any]:
    if value is None:
        return []
    return [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)


def _mapping(given: Mapping[str, Any], option: str) -> dict[str, Any]:
    value = given.get(option)
    if value is not None and not hasattr(value, "items"):
        raise GpubnError(f"{option} must be a dict with column names as keys, not {value!r}.")
    return {} if value is None else {name_key(name): setting for name, setting in value.items()}


def _per_column(
    value: object, default: Setting, check: Callable[[Any], Setting]
) -> PerColumn[Setting]:
    if isinstance(value, Mapping):
        return PerColumn(default, {name_key(name): check(own) for name, own in value.items()})
    return PerColumn(check(value))


def _ordinal(value: object) -> set[str] | None:
    """None leaves the choice to gpubn."""
    if value is True or isinstance(value, Mapping):
        raise GpubnError(
            "ordinal must be a column's name, a list of them, or False for none. "
            "The order of a column's labels goes in states=."
        )
    return None if value is None else set(map(name_key, several(None if value is False else value)))


def _na_codes(value: object) -> tuple[str, ...]:
    return tuple(sorted({str(plain(code)) for code in several(value)}))


def _bins(value: object) -> Bins:
    if value is None:
        return None
    if isinstance(value, str) or not isinstance(value, Iterable):
        bins: int | tuple[float, ...] = check_whole("bins", value, least=2)
    else:
        cuts = list(value)
        seconds = [found for cut in cuts if (found := _seconds(cut)) is not None]
        are_times = len(seconds) == len(cuts)
        cuts = seconds if are_times else cuts
        finite = all(isinstance(cut, Real) and math.isfinite(cut) for cut in cuts)
        if not cuts or not finite or any(low >= high for low, high in pairwise(cuts)):
            raise GpubnError(
                f"Cut points in bins must be finite numbers that rise, or dates or times that do, "
                f"not {value!r}. "
                "Give only the cuts between bins: the first and last bin have no end."
            )
        bins = (TimeCuts if are_times else tuple)(float(cut) for cut in cuts)
    if (bins if isinstance(bins, int) else len(bins) + 1) >= MAX_STATES:
        raise GpubnError(f"bins allows at most {MAX_STATES - 1} bins in a column.")
    return bins


def _seconds(cut: object) -> float | None:
    """A date that can be read in two ways is none."""
    text = str(plain(cut))
    readings = {read_date(text, True), read_date(text, False), read_time(text)} - {None}
    return readings.pop() if len(readings) == 1 else None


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
    return tuple(sorted(states, key=lambda state: state == MISSING_STATE))
