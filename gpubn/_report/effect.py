"""The report's section on an effect."""

import inspect
import re
from collections.abc import Mapping
from typing import Any

from gpubn._effects import effect
from gpubn._errors import GpubnError, held_warnings
from gpubn._plotting.effect_tables import EFFECT_KINDS, estimates, lack, measure
from gpubn._report.study import Study
from gpubn._resampling import Posterior
from gpubn._table import Dataset, Preparation

_KEYWORDS = {*inspect.signature(effect).parameters, *Preparation.__annotations__}
_KEYWORD = re.compile(rf"(?<!\S)({'|'.join(sorted(_KEYWORDS))})=(?=(\w|['\"\[{{])?)")


def check_question(dataset: Dataset, question: Mapping[str, Any]) -> None:
    """Refuse a wrong name or value before the search. With no graph, there is little to fit."""
    try:
        with held_warnings():
            effect([], dataset, **question, n_resamples=0)
    except GpubnError as error:
        raise GpubnError(_for_subgroups(str(error))) from None


def effect_section(study: Study, question: Mapping[str, Any]) -> dict[str, Any]:
    """If the graphs allow no estimate, the page says why, and the rest is not lost."""
    if question["treatment"] is None:
        return {"effect": None, "refusal": None}
    # One graph would hide the doubt about the directions.
    sample = study.strengths
    graphs = sample if isinstance(sample, Posterior) and sample.converged else study.result
    try:
        found = effect(graphs, study.dataset, **question, seed=study.options.get("seed", 0))
    except GpubnError as error:
        return {"effect": None, "refusal": _in_words(str(error))}
    kinds = [kind for kind in EFFECT_KINDS if not lack(found, kind)]
    return {
        "effect": found,
        "refusal": None,
        "statement": list(map(_in_words, found._statement)),
        "effect_notes": list(map(_in_words, found.notes)),
        "effect_kinds": kinds,
        "estimates": estimates(found).to_dict("records") if "estimate" in kinds else [],
        "measure": measure(found),
    }


def _for_subgroups(message: str) -> str:
    """In a report, `by` gives the groups of the entropies."""
    return re.sub(r"(?<!\S)by=", "subgroups=", message)


def _in_words(message: str) -> str:
    """A page's reader may know no Python."""

    def option(found: re.Match[str]) -> str:
        name = {"by": "subgroups"}.get(found[1], found[1].replace("_", " "))
        return f"{'the' if found.start() else 'The'} option “{name}”{' set to ' * bool(found[2])}"

    return _KEYWORD.sub(option, message)
