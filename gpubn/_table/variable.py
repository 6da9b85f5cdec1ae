"""What preparation decided about one column: enough to encode raw rows the same way later."""

from dataclasses import dataclass

from gpubn._names import Name

MISSING = "(missing)"
OTHER = "(other)"


@dataclass(frozen=True)
class Variable:
    name: Name
    # Plain str, int, float or bool, distinct as text. MISSING, where present, is last.
    states: tuple[Name, ...]
    # For a binned column, state i holds the numbers in (cuts[i - 1], cuts[i]].
    cuts: tuple[float, ...] | None = None
    # The user's own codes for a gap, as text.
    na_values: tuple[str, ...] = ()
    # Rare labels that share the state OTHER.
    pooled: tuple[Name, ...] = ()

    @property
    def arity(self) -> int:
        return len(self.states)
