"""What preparation decided about one column: enough to encode raw rows the same way later."""

from dataclasses import dataclass, field

from gpubn._names import Name

MAX_STATES = 255
MISSING_STATE = "(missing)"
OTHER = "(other)"

NUMERAL_KINDS = ("integer", "number")
AMOUNT_KINDS = ("percent", "money")
# Counted in seconds: from the start of 1970, or for a time of day or a duration, from zero.
TIME_KINDS = ("date", "datetime", "time")
KINDS = ("text", *NUMERAL_KINDS, *AMOUNT_KINDS, *TIME_KINDS)


@dataclass(frozen=True)
class Spread:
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
    # Rare labels that share the state OTHER.
    pooled: tuple[Name, ...] = ()
    # Only a binned column has one. It has no bearing on how cells are read.
    spread: Spread | None = field(default=None, compare=False, kw_only=True)
    # One of KINDS. Where it is None, as in a BIF file, a cell matches any state that it can spell.
    kind: str | None = None
    # How cells were written, as far as the table or the user showed it.
    decimal: str | None = None
    day_first: bool | None = None
    currency: str | None = None
    keep_default_na: bool = True
    # A column that is kept as numbers has no states, and so the arity 0.
    continuous: bool = False

    @property
    def arity(self) -> int:
        return len(self.states)
