"""From the score that the user names to the view of the table and the local score of a search."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NoReturn

from gpubn._errors import GpubnError, check_choice
from gpubn._families import Parents
from gpubn._graphs import Graph
from gpubn._independence import TestChoice
from gpubn._local_score import LocalScore
from gpubn._names import listing
from gpubn._regression.families import MAX_COEFFICIENTS
from gpubn._result import Result
from gpubn._scoring.counted import CountedScore
from gpubn._scoring.custom import CustomScore
from gpubn._scoring.packed import PackedTable
from gpubn._scoring.priors import EdgeOdds, with_priors
from gpubn._scoring.regressed.flexible import FlexibleScore
from gpubn._scoring.regressed.likelihood import LikelihoodScore
from gpubn._table import Dataset, Scale
from gpubn.scores import AIC, BIC, EAIC, EBIC, K2, QNML, BDeu, BGe, Custom, LogLikelihood, Score


@dataclass(frozen=True, repr=False)
class Auto(Score):
    """Stands for `"auto"` until there is a table to resolve it by."""


AUTO = Auto()
DEFAULT_FOR_TABLES = EAIC()
DEFAULT_FOR_REGRESSIONS = EBIC(unused_states=False)
SCORES: dict[str, Score] = {
    "auto": AUTO,
    "bic": BIC(),
    "mdl": BIC(),
    "ebic": EBIC(),
    "eaic": EAIC(),
    "qnml": QNML(),
    "aic": AIC(),
    "k2": K2(),
    "bdeu": BDeu(),
    "bge": BGe(),
    "loglik": LogLikelihood(),
}


def as_score(score: str | Score) -> Score:
    if isinstance(score, Score) and type(score) is not Score:
        return score
    if callable(score) and not isinstance(score, type):
        raise GpubnError("To use a function as the score, pass gpubn.scores.Custom(function).")
    return SCORES[check_choice("score", score.lower() if isinstance(score, str) else score, SCORES)]


def modelled(dataset: Dataset, score: str | Score, local: str = "auto") -> tuple[Dataset, Score]:
    """The view of a loaded table that a request works on, and its score with `"auto"` resolved.

    Taking the view of a view changes nothing.
    """
    score = as_score(score)
    if needs_counts(score):
        return dataset.binned(), score
    if chooses_scales(score, local):
        dataset = dataset.scaled(find_ordinal=is_default(score))
    else:
        dataset = dataset.as_given()
    return dataset, resolved(score, dataset, local)


def chooses_scales(score: Score, local: str) -> bool:
    return local == "auto" and not (needs_counts(score) or isinstance(score, BGe))


def is_default(score: Score) -> bool:
    """For regressions. The default's own name must give the default's answer."""
    return score in (AUTO, DEFAULT_FOR_REGRESSIONS)


def modelled_for(graph: Graph, dataset: Dataset, score: Score, local: str) -> tuple[Dataset, Score]:
    """As `modelled`, but a result is judged as it was learned, unless its model was changed."""
    if score == AUTO and isinstance(graph, Result) and graph.criterion is not None:
        is_alike = local == graph._local and all(
            x.name in dataset.index
            and dataset.variables[dataset.index.position(x.name)].continuous == x.continuous
            for x in graph._schema.variables
        )
        score = graph.criterion if is_alike else score
    return modelled(dataset, score, local)


def for_test(dataset: Dataset, choice: TestChoice) -> Dataset:
    """The table as a textbook test takes it: in bins, or with its numbers as they are."""
    if not choice.is_textbook:
        return dataset
    dataset = dataset.binned() if choice.needs_counts else dataset
    variables = (
        replace(x, scale=Scale())
        if x.continuous and x.scale is None and dataset.options.scale.of(x.name) == "auto"
        else x
        for x in dataset.variables
    )
    return replace(dataset, variables=tuple(variables))


def resolved(score: Score, dataset: Dataset, local: str) -> Score:
    if score != AUTO:
        return score
    return DEFAULT_FOR_REGRESSIONS if has_regressions(dataset, local) else DEFAULT_FOR_TABLES


def needs_counts(score: Score) -> bool:
    return isinstance(score, EAIC | K2 | BDeu | QNML)


def has_regressions(dataset: Dataset, local: str) -> bool:
    """Whether some families may be regressions, and not tables."""
    has_ordinals = local == "auto" and any(x.ordinal for x in dataset.variables)
    return bool(dataset.continuous) or local == "additive" or has_ordinals


def check_conditional(dataset: Dataset, child: int, parents: Iterable[int]) -> None:
    """Refuse a family that the conditional form cannot express."""
    numeric = [dataset.names[at] for at in parents if not dataset.arities[at]]
    if numeric and dataset.arities[child]:
        raise GpubnError(
            f'With local="conditional", the continuous {numeric[0]!r} cannot be a parent of '
            f'the discrete {dataset.names[child]!r}. Use local="auto", or remove that edge.'
        )


def local_score(
    table: PackedTable, score: Score, odds: EdgeOdds | None = None, local: str = "auto"
) -> LocalScore:
    score = resolved(score, table.dataset, local)
    if isinstance(score, Custom):
        custom = CustomScore(table, score, lambda: _from_rows(table, BIC(), local))
        return with_priors(custom, odds)
    return with_priors(_from_rows(table, score, local), odds)


def is_flexible(dataset: Dataset, score: Score, local: str) -> bool:
    """Whether each family chooses its form, so that even one of labels may be a regression."""
    is_likelihood = not (needs_counts(score) or isinstance(score, BGe | Custom))
    return local == "auto" and is_likelihood and has_regressions(dataset, local)


def score_on_part(part: PackedTable, whole: Dataset, score: Score, local: str) -> LocalScore:
    """For a few columns of a table, with the costs and the forms that they have in the whole."""
    own = score._on_part_of(len(whole.variables), len(part.arities))
    if is_flexible(whole, score, local):
        return FlexibleScore(part.as_scored_by(own), own)
    return local_score(part, own, local=local)


def check_score(score: Score, dataset: Dataset, local: str = "auto") -> None:
    """Refuse a score that is not defined for this table's kinds of family."""
    if isinstance(score, BGe):
        if discrete := [x.name for x in dataset.variables if not x.continuous]:
            raise GpubnError(
                f"BGe needs every column to be continuous, and {listing(discrete)} "
                f"{'is' if len(discrete) == 1 else 'are'} not. Name them in continuous=, "
                'or use "auto".'
            )
    elif needs_counts(score) and (dataset.continuous or local == "additive"):
        raise GpubnError(
            f"The {type(score).__name__} score is for tables of counts, and this table has "
            f"{'continuous columns' if dataset.continuous else 'additive families'}. "
            'Choose from: "auto", "bic", "ebic", "aic", "loglik", or "bge" if every column is '
            "continuous."
        )


def _from_rows(table: PackedTable, score: Score, local: str) -> LocalScore:
    check_score(score, table.dataset, local)
    table = table.as_scored_by(score)
    if isinstance(score, BGe):
        from gpubn._scoring.regressed.bge import BGeScore

        return BGeScore(table, score)
    if has_regressions(table.dataset, local) and not needs_counts(score):
        return (
            FlexibleScore(table, score) if local == "auto" else LikelihoodScore(table, score, local)
        )
    return CountedScore(table, score)


def refuse_family(dataset: Dataset, child: int, parents: Parents, local: str = "auto") -> NoReturn:
    """Say why a family is eligible in no form."""
    if local == "conditional":
        check_conditional(dataset, child, parents)
    raise GpubnError(
        f"The family of {dataset.names[child]!r} has too few rows for a score. A regression needs "
        "twice as many rows as columns, and in the conditional form each combination of discrete "
        f"parents needs three more rows than there are continuous parents. A logistic regression "
        f"has at most {MAX_COEFFICIENTS:,} coefficients. Give it fewer parents."
    )
