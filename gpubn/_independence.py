"""The seam between independence tests and the searches that ask for them."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from gpubn._arrays import Floats, Positions
from gpubn._errors import GpubnError, check_choice
from gpubn._notes import Note

TESTS = ("auto", "g2", "chi2", "fisher_z", "likelihood_ratio")
BY_COUNTS = ("g2", "chi2")


@dataclass(frozen=True)
class TestChoice:
    """Which test the user asked for."""

    name: str = "auto"
    adjust_dof: bool = False

    def __post_init__(self) -> None:
        check_choice("test", self.name, TESTS)
        if not isinstance(self.adjust_dof, bool | np.bool_):
            raise GpubnError(f"adjust_dof must be True or False, not {self.adjust_dof!r}.")
        if self.adjust_dof and self.name in ("fisher_z", "likelihood_ratio"):
            raise GpubnError(f"adjust_dof is for g2 and chi2, not for {self.name}. Leave it out.")

    @property
    def is_textbook(self) -> bool:
        """Whether the user chose the test, which is then taken exactly as it is defined."""
        return self.name != "auto" or bool(self.adjust_dof)

    @property
    def needs_counts(self) -> bool:
        return self.name in BY_COUNTS or bool(self.adjust_dof)


class Questions(NamedTuple):
    """A batch of tests: is x independent of y, given a set that holds neither?

    The sets are ascending and equally large. A test that fits a regression takes x as its child.
    """

    x: Positions
    y: Positions
    given: Positions

    def only(self, rows: np.ndarray) -> "Questions":
        return Questions(self.x[rows], self.y[rows], self.given[rows])

    @property
    def members(self) -> Positions:
        """A row for each test: its set, then x, then y."""
        return np.column_stack([self.given, self.x, self.y])


class Tester(Protocol):
    # What the user should know about the rows that the tests rest on.
    notes: tuple[Note, ...]

    def log_p_values(self, questions: Questions, log_alpha: float) -> Floats:
        """Logarithms, so that dependences can be ranked even where a p-value would round to 0.

        One that is sure to lie on its side of `log_alpha` may be rough.
        """
