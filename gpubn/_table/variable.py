"""The description of one column: its states or bins, and how its cells are written."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from gpubn._arrays import Floats
from gpubn._errors import GpubnError
from gpubn._names import Name
from gpubn._table.scales import Scale

DEFAULT_BINS = 4
MAX_STATES = 255
# A cell's code is the position of its state, or this where it is missing.
MISSING_CODE = 255
MISSING_STATE = "(missing)"
OTHER = "(other)"

NUMERAL_KINDS = ("integer", "number")
AMOUNT_KINDS = ("percent", "money")
# Counted in seconds: from the start of 1970, or for a time of day or a duration, from zero.
TIME_KINDS = ("date", "datetime", "time")
KINDS = ("text", *NUMERAL_KINDS, *AMOUNT_KINDS, *TIME_KINDS)
# About the year 10000.
_LAST_SECOND = 2.5e11


@dataclass(frozen=True)
class BinMeans:
    """Where a binned column's numbers lay."""

    # For each bin, the means of equally heavy slices of its sorted numbers.
    means: tuple[tuple[float, ...], ...]
    # The decimal places to which they were written, if few.
    decimals: int | None = None


@dataclass(frozen=True)
class Variable:
    name: Name
    # Plain str, int, float or bool, distinct as text. MISSING_STATE, where present, is last.
    states: tuple[Name, ...]
    # For a binned column, state i holds the numbers in (cuts[i - 1], cuts[i]].
    # Words that stood among the numbers are further states, after the bins.
    cuts: tuple[float, ...] | None = None
    # The user's own codes for a missing value, as text.
    na_values: tuple[str, ...] = ()
    # Whether every other label counts as the state OTHER. Those labels are not kept, since a rare
    # one can identify a person.
    pooled: bool = False
    # Only a binned column has them. They have no bearing on how cells are read.
    bin_means: BinMeans | None = field(default=None, compare=False, kw_only=True)
    # One of KINDS. Where it is None, as in a BIF file, a cell matches any state that it can spell.
    kind: str | None = None
    # How cells were written, as far as the table or the user showed it.
    decimal: str | None = None
    day_first: bool | None = None
    currency: str | None = None
    keep_default_na: bool = True
    # A column that is kept as numbers has no states, and so the arity 0.
    continuous: bool = False
    # Whether it is continuous only by default, so that work that needs counts may bin it.
    binnable: bool = False
    # Whether words stood among a continuous column's numbers. A limit such as <5 then counts as its
    # number, and any other word as missing.
    has_words: bool = False
    # Whether its states are known to ascend, as numbers do. Only then can it be found ordinal.
    ordered: bool = False
    # Whether its states are in an order that its families heed.
    ordinal: bool = False
    # For a continuous or an ordinal variable. Without one, its numbers are taken as they are.
    scale: Scale | None = None

    @property
    def arity(self) -> int:
        return len(self.states)

    @property
    def n_bins(self) -> int:
        return 0 if self.cuts is None else len(self.cuts) + 1

    @property
    def is_measurement(self) -> bool:
        """Whether it is binned or continuous, as against having a state for each label."""
        return self.continuous or self.cuts is not None

    @property
    def is_dated(self) -> bool:
        """Whether its numbers are shown as dates. One that `continuous` names shows its seconds."""
        return (self.binnable or self.ordinal) and self.kind in ("date", "datetime")

    def spelled(self, number: float, form: str = "g") -> str:
        """One of its numbers, for a reader."""
        if not (self.is_dated and abs(number) < _LAST_SECOND):
            return f"{number:{form}}"
        moment = str(np.datetime64(round(number), "s")).replace("T", " ")
        return moment.partition(" ")[0] if self.kind == "date" else moment.removesuffix(" 00:00:00")

    @property
    def loses_cells(self) -> bool:
        """Whether cells that differ can get the same code or number."""
        return self.cuts is not None or self.pooled or self.has_words

    @cached_property
    def quantities(self) -> Floats | None:
        """The number behind each state, if they are numbers, dates or amounts that ascend."""
        from gpubn._table.encoding import state_quantities

        return state_quantities(self)

    @property
    def state_numbers(self) -> Floats:
        """An ordinal variable's `quantities`, or else the places of its states."""
        return np.arange(self.arity, dtype=float) if self.quantities is None else self.quantities

    @property
    def levels(self) -> Floats:
        """What stands for each state of an ordinal variable in a regression."""
        return self.state_numbers if self.scale is None else self.scale.forward(self.state_numbers)

    @property
    def has_missing_state(self) -> bool:
        return MISSING_STATE in self.states[-1:]

    def with_missing_state(self) -> "Variable":
        if self.has_missing_state:
            return self
        if self.arity == MAX_STATES:
            raise GpubnError(
                f"Column {self.name!r} has {MAX_STATES} states, and none for its missing values. "
                "Give it fewer states."
            )
        return replace(self, states=(*self.states, MISSING_STATE))

    def without_missing_state(self) -> "Variable":
        return replace(self, states=self.states[:-1]) if self.has_missing_state else self

    def as_continuous(self) -> "Variable":
        own = self if self.continuous else self.unscaled()
        own = replace(own, states=(), cuts=None, pooled=False, bin_means=None, ordered=False)
        return replace(own, continuous=True)

    def as_discrete(self, states: tuple[Name, ...], cuts: tuple[float, ...] | None) -> "Variable":
        """With these states or bins, and nothing left that described other ones."""
        own = replace(self.unscaled(), continuous=False, binnable=False, has_words=False)
        return replace(own, states=states, cuts=cuts, bin_means=None, ordered=False)

    def unscaled(self) -> "Variable":
        """As it was loaded, before `Dataset.scaled` decided anything."""
        return replace(self, ordinal=False, scale=None) if self.ordinal or self.scale else self

    def reads_like(self, other: "Variable") -> bool:
        """Whether both give the same codes or numbers for cells that both can hold."""
        one, two = (x.unscaled().without_missing_state() for x in (self, other))
        return replace(one, binnable=two.binnable, ordered=two.ordered) == two
