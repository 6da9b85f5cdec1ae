"""Between a network's public methods and its engine: questions are checked, answers labelled."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gpubn._arrays import Floats
from gpubn._errors import GpubnError, check_choice, check_positive, check_whole
from gpubn._graphs.dag import as_names
from gpubn._memory import require_memory
from gpubn._names import Name, listing
from gpubn._network.conditionals.base import Values
from gpubn._network.evidence import Evidence, positions_of
from gpubn._network.inference import queries, rows, units
from gpubn._network.inference.approximate import Accuracy
from gpubn._network.inference.queries import SUMMARY, Answer, Method, within
from gpubn._network.labels import frame_of, labels, state_index
from gpubn._network.model import Model
from gpubn._network.synthetic import as_shown
from gpubn._table import Data, Dataset, Variable, load_rows

_ROWS_FOR_A_MEDIAN = 1000


def checked_method(method: str, epsilon: float, delta: float, error: str, seed: int) -> Method:
    for option, value in (("epsilon", epsilon), ("delta", delta)):
        if check_positive(option, value) >= 1:
            raise GpubnError(f"{option} must lie between 0 and 1, not {value!r}.")
    relative = check_choice("error", error, ("absolute", "relative")) == "relative"
    return Method(
        check_choice("method", method, ("exact", "rejection", "weighting")),
        Accuracy(float(epsilon), float(delta), relative),
        check_whole("seed", seed),
    )


def posterior(
    model: Model, variables: Name | Iterable[Name], evidence: Evidence, method: Method
) -> pd.Series[float]:
    targets = _targets(model, variables)
    (found,) = queries.posteriors(model, [targets], evidence, method)
    return _series(model, targets, found, evidence, method)


def marginals(model: Model, evidence: Evidence, method: Method) -> dict[Name, pd.Series[float]]:
    return {
        model.variables[at].name: _series(model, [at], found, evidence, method)
        for at, found in enumerate(queries.marginals(model, evidence, method))
    }


def most_probable(model: Model, evidence: Evidence) -> dict[Name, Any]:
    if evidence.ranges:
        name = model.variables[min(evidence.ranges)].name
        raise GpubnError(f"The likeliest row needs a number for {name!r}, not a range.")
    found = {}
    for at, score in enumerate(queries.likeliest_row(model, evidence)):
        variable = model.variables[at]
        if at in evidence.between:
            found[variable.name] = evidence.shown[variable.name]
        elif variable.continuous:
            cells = within(units.cells(model, at, np.array([score])), evidence, at)
            (found[variable.name],) = as_shown(variable, cells).tolist()
        else:
            found[variable.name] = variable.states[int(score)]
    return found


def _series(
    model: Model, targets: Sequence[int], found: Answer, evidence: Evidence, method: Method
) -> pd.Series[float]:
    variables = [model.variables[at] for at in targets]
    if is_number := variables[0].continuous:
        summary: Any = found.values
        if variables[0].is_dated:
            summary = list(as_shown(variables[0], summary))
            summary[SUMMARY.index("sd")] = _duration(variables[0], found.values[1])
        series = pd.Series(summary, labels(SUMMARY), name=variables[0].name)
    else:
        series = pd.Series(found.values, state_index(variables), name="probability", copy=False)
    attrs: dict[Any, Any] = {
        "gpubn": "summary" if is_number else "posterior",
        "method": method.name,
        "exact": found.sampling is None,
        "evidence": evidence.shown,
    }
    if found.sampling is not None:
        attrs |= {"epsilon": method.accuracy.epsilon} | found.sampling
        attrs |= {
            "delta": method.accuracy.delta,
            "error": "relative" if method.accuracy.relative else "absolute",
            "error_is": "bound" if method.name == "rejection" else "estimate",
        }
    series.attrs = attrs
    return series


def _duration(variable: Variable, seconds: float) -> pd.Timedelta:
    return pd.Timedelta(round(seconds), "s").round("D" if variable.kind == "date" else "s")


def _targets(model: Model, variables: Name | Iterable[Name]) -> list[int]:
    if not (names := as_names(variables, model.index)):
        raise GpubnError("A query needs at least one variable.")
    targets = positions_of(model, names, "the query")
    if len(targets) > 1 and (numeric := [at for at in targets if not model.arities[at]]):
        raise GpubnError(
            f"Variable {model.variables[numeric[0]].name!r} is continuous, so ask about it alone. "
            "For a joint distribution, use Network.sample with the same evidence."
        )
    n_cells = min(math.prod(model.arities[at] for at in targets), 10**200)
    work = f"The joint table of {listing(names)}"
    require_memory((32 + 4 * len(targets)) * n_cells, work, "Ask about fewer variables.")
    return targets


def sample(model: Model, n: int, evidence: Evidence, seed: int) -> pd.DataFrame:
    """`n` independent rows given the evidence."""
    n, rng = check_whole("n", n), np.random.default_rng(check_whole("seed", seed))
    n_bytes = 3 * n * (len(model.variables) + 7 * len(model.continuous))
    require_memory(n_bytes, f"A sample of {n:,} rows", "Ask for fewer.")
    lines = list(queries.sample(model, n, evidence, rng))
    for at in model.continuous:
        if model.variables[at].scale:
            cells = units.cells(
                model, at, lines[at], np.median(lines[at][:_ROWS_FOR_A_MEDIAN] if n else 0)
            )
            lines[at] = as_shown(model.variables[at], within(cells, evidence, at))
    for at in evidence.between:
        lines[at] = np.zeros(n, np.uint8)
    frame = frame_of(model.variables, lines)
    for at, place in evidence.between.items():
        states, code = (
            list(model.variables[at].states),
            int(np.clip(np.ceil(place), 0, model.arities[at])),
        )
        states.insert(code, evidence.shown[model.variables[at].name])
        frame.isetitem(at, pd.Categorical.from_codes([code] * n, labels(states), ordered=True))
    return frame


def log_probabilities(
    model: Model, data: Data, unknown: str, preparation: Mapping[str, Any]
) -> pd.Series[float]:
    values, dataset = _read(model, data, unknown, preparation)
    found = rows.log_probabilities(model, values)
    logs = found.values + log_slopes(model, dataset)
    series = pd.Series(logs, dataset.row_index, name="log_probability")
    series.attrs = found.attrs
    return series


def log_slopes(model: Model, dataset: Dataset) -> Floats:
    """What turns each row's log-density of scores into that of its own numbers."""
    # A number that was set has a probability, and no density.
    fixed = {model.variables[at].name for at in model.fixed_numbers}
    has_density = [dataset.names[at] not in fixed for at in dataset.continuous]
    return np.asarray(dataset.log_slopes()[has_density].sum(axis=0))


def predictions(
    model: Model, data: Data, target: int, unknown: str, preparation: Mapping[str, Any]
) -> pd.DataFrame:
    """The target's posterior in each row, or for a continuous target a column of its means."""
    variable = model.variables[target]
    values, dataset = _read(model, data, unknown, preparation, [variable.name])
    found, index = rows.posteriors(model, values, target), dataset.row_index
    if (impossible := np.isnan(found.values[:, 0])).any():
        raise GpubnError(
            f"Row {index[impossible].tolist()[0]!r} has probability zero in this network, so "
            f"nothing follows from it; {impossible.sum():,} of {len(index):,} rows do. "
            "Leave them out, or fit with a prior so that nothing is impossible."
        )
    columns = labels(variable.states or ["mean"], variable.name)
    frame = pd.DataFrame(found.values, index, columns, copy=False)
    frame.attrs = found.attrs
    return frame


def _read(
    model: Model,
    data: Data,
    unknown: str,
    preparation: Mapping[str, Any],
    ignore: Sequence[Name] = (),
) -> tuple[Values, Dataset]:
    dataset = load_rows(data, model.schema, preparation, unknown=unknown, ignore=ignore)
    return rows.values_of(dataset)[model.places_in(dataset)], dataset
