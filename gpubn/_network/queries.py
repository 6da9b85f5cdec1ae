"""One question or one conditional sample: its checks, and the engine that answers it."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from gpubn._arrays import Codes
from gpubn._errors import GpubnError, check_choice, check_positive
from gpubn._memory import require_memory
from gpubn._names import Name, listing
from gpubn._network.approximate import Accuracy, accepted_blocks, by_rejection, by_weighting
from gpubn._network.elimination import Evidence, TooLargeError
from gpubn._network.exact import posterior, posterior_drawers
from gpubn._network.labels import state_index
from gpubn._network.model import Model
from gpubn._network.observations import positions_of
from gpubn._network.sampling import drawers, fill

_SAMPLERS = {"rejection": by_rejection, "weighting": by_weighting}


def checked_accuracy(epsilon: float, delta: float, error: str) -> Accuracy:
    for option, value in (("epsilon", epsilon), ("delta", delta)):
        if check_positive(option, value) >= 1:
            raise GpubnError(f"{option} must lie between 0 and 1, not {value!r}.")
    relative = check_choice("error", error, ("absolute", "relative")) == "relative"
    return Accuracy(float(epsilon), float(delta), relative)


def answer(
    model: Model,
    variables: Name | Iterable[Name],
    evidence: Evidence,
    method: str,
    accuracy: Accuracy,
    rng: np.random.Generator,
) -> pd.Series[float]:
    check_choice("method", method, ("exact", *_SAMPLERS))
    targets = _targets(model, variables)
    attrs: dict[Any, Any] = {"gpubn": "posterior", "method": method}
    attrs["evidence"] = {
        model.variables[at].name: model.variables[at].states[code] for at, code in evidence.items()
    }
    if method == "exact":
        chances = posterior(model, targets, evidence)
    else:
        chances, sizes = _SAMPLERS[method](model, targets, evidence, accuracy, rng)
        attrs |= sizes | {
            "epsilon": accuracy.epsilon,
            "delta": accuracy.delta,
            "error": "relative" if accuracy.relative else "absolute",
            "error_is": "bound" if method == "rejection" else "estimate",
        }
    index = state_index([model.variables[at] for at in targets])
    series = pd.Series(chances, index, name="probability", copy=False)
    series.attrs = attrs
    return series


def _targets(model: Model, variables: Name | Iterable[Name]) -> list[int]:
    names: list[Any]
    if isinstance(variables, Iterable) and not isinstance(variables, str):
        names = [variables] if variables in model.index else list(variables)
    else:
        names = [variables]
    if not names:
        raise GpubnError("A query needs at least one variable.")
    targets = positions_of(model, names, "the query")
    n_cells = min(math.prod(model.arities[at] for at in targets), 10**200)
    work = f"The joint table of {listing(names)}"
    require_memory((32 + 4 * len(targets)) * n_cells, work, "Ask about fewer variables.")
    return targets


def conditional_codes(model: Model, n: int, evidence: Evidence, rng: np.random.Generator) -> Codes:
    """`n` independent rows given the evidence, with the shape (variables, rows)."""
    codes = np.zeros((len(model.variables), n), dtype=np.uint8)
    for at, code in evidence.items():
        codes[at] = code
    try:
        fill(codes, posterior_drawers(model, evidence, n), rng)
    except TooLargeError:
        codes = np.hstack([codes[:, :0], *accepted_blocks(model, evidence, n, rng)])
    drawn = set(model.ancestry(evidence))
    fill(codes, drawers(model, [at for at in model.order if at not in drawn], n), rng)
    return codes
