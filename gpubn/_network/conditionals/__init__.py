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
from gpubn._network.conditionals.terms import Term, plain_terms
from gpubn._network.conditionals.threshold import Threshold
from gpubn._table import Variable

__all__ = [
    "FORMS",
    "Conditional",
    "LinearGaussian",
    "Logistic",
    "ProbabilityTable",
    "Term",
    "Threshold",
    "form_for",
    "plain_terms",
]

# Each form's kind. Saved files hold these names, so none may change its meaning.
FORMS: dict[str, type[Conditional]] = {
    "table": ProbabilityTable,
    "conditional": LinearGaussian,
    "additive": LinearGaussian,
    "logistic": Logistic,
    "threshold": Threshold,
}


def form_for(family: Sequence[Variable], is_additive: bool) -> str:
    """The form in which a family is fitted. The child comes last."""
    *parents, child = family
    if child.continuous:
        splits = not is_additive and any(Term.of(parent).is_nominal for parent in parents)
        return "conditional" if splits else "additive"
    if not any(x.continuous for x in parents) and not (is_additive and child.arity > 1):
        return "table"
    return ("threshold" if parents else "table") if child.ordinal else "logistic"
