"""The kinds of conditional distribution, P(variable | parents), with a file for each.

A new kind subclasses `Conditional` in a file of its own, and is listed here. Fitting, inference,
editing and the JSON file then reach it through that class alone. `form_for` says which families
are fitted in it. Scores do not come this way, and nor does EM on a table without regressions,
which makes probability tables straight from its expected counts.
"""

from collections.abc import Sequence

from gpubn._network.conditionals.base import Conditional
from gpubn._network.conditionals.linear_gaussian import LinearGaussian
from gpubn._network.conditionals.logistic import Logistic
from gpubn._network.conditionals.table import ProbabilityTable

__all__ = ["FORMS", "Conditional", "LinearGaussian", "Logistic", "ProbabilityTable", "form_for"]

# Each form's kind. Saved files hold these names, so none may change its meaning.
FORMS: dict[str, type[Conditional]] = {
    "table": ProbabilityTable,
    "conditional": LinearGaussian,
    "additive": LinearGaussian,
    "logistic": Logistic,
}


def form_for(shape: Sequence[int], is_additive: bool) -> str:
    """The form in which a family with these arities is fitted. The child's comes last."""
    *parents, child = shape
    if not child:
        return "conditional" if any(parents) and not is_additive else "additive"
    return "logistic" if not all(parents) or (is_additive and child > 1) else "table"
