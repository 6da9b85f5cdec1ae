"""The strings that stand for scores."""

from gpubn._errors import check_choice
from gpubn.scores import AIC, BIC, K2, BDeu, LogLikelihood, Score

SCORES: dict[str, Score] = {
    "bic": BIC(),
    "mdl": BIC(),
    "aic": AIC(),
    "k2": K2(),
    "bdeu": BDeu(),
    "loglik": LogLikelihood(),
}


def as_score(score: str | Score) -> Score:
    if isinstance(score, Score) and type(score) is not Score:
        return score
    return SCORES[check_choice("score", score.lower() if isinstance(score, str) else score, SCORES)]
