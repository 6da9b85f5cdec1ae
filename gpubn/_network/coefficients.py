"""A regression's coefficients as users see them, with or without their standard errors."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gpubn._errors import GpubnError
from gpubn._graphs.lags import count_slices, step_text
from gpubn._network.conditionals import LinearGaussian
from gpubn._network.conditionals.regression import Regression
from gpubn._network.model import Model


def coefficients(model: Model, child: int, errors: bool) -> pd.DataFrame:
    own, name = model.conditionals[child], model.variables[child].name
    if not isinstance(errors, bool | np.bool_):
        raise GpubnError(f"errors must be True or False, not {errors!r}.")
    if not isinstance(own, Regression):
        raise GpubnError(
            f"Variable {name!r} has a table of probabilities, and no coefficients. Use "
            'Network.cpt, or fit with local="additive".'
        )
    if count_slices(model.index.names):  # An unrolled network's terms are all named by text.
        model = replace(
            model, variables=tuple(replace(x, name=step_text(x.name)) for x in model.variables)
        )
    frame, caption = model.frame(child), own.caption(model.family(child))
    if errors:
        if isinstance(own, LinearGaussian):
            ends = dict.fromkeys(f"{x:.4g}" for x in frame.iloc[:, -1].agg(["min", "max"]))
            caption += f" Here sd is {' to '.join(ends)}."
        frame = _with_errors(model, child, frame)
        caption += " The 95% interval goes from low to high." + reading_of_errors(model, child)
    frame.attrs["caption"] = caption
    return frame


def reading_of_errors(model: Model, child: int) -> str:
    """The sentences of a caption that say what the errors rest on."""
    errors = model.conditionals[child].errors
    text = " The standard errors take the graph as given, and a coefficient is no causal effect."
    if model.schema.weight_kind == "survey":
        text += " They are sandwich errors for the survey weights, without strata or clusters."
    if model.schema.fills:
        text += " Filled values count as observed, which makes the errors too small."
    if errors and np.isnan(errors.standard).any():
        text += (
            " A coefficient has no error where the rows do not determine it: its term is "
            "collinear, it predicts a state almost perfectly, or too few complete rows bear on it."
        )
    return text


def _with_errors(model: Model, child: int, wide: pd.DataFrame) -> pd.DataFrame:
    from scipy.special import stdtr, stdtrit

    if (errors := model.conditionals[child].errors) is None:
        raise GpubnError(
            f"The regression of {model.variables[child].name!r} has no standard errors. Only "
            "gpubn.fit finds them, an edit or an update of the regression drops them, and older "
            "files lack them. Give the network and its rows to gpubn.fit."
        )
    standard, (n_rows, n_terms) = model.standard_errors(child), errors.standard.shape
    estimates, dof = wide.to_numpy()[:, :n_terms], np.where(errors.dof > 0, errors.dof, np.inf)
    margins = stdtrit(dof, 0.975)[:, None] * standard
    columns = {"estimate": estimates, "standard_error": standard}
    columns |= {"low": estimates - margins, "high": estimates + margins}
    columns["p_value"] = 2 * stdtr(dof[:, None], -np.abs(estimates / standard))
    index = wide.columns.take(np.tile(np.arange(n_terms), n_rows)).rename("term")
    if n_rows > 1:
        rows = wide.index.repeat(n_terms)
        index = pd.MultiIndex.from_arrays([*map(rows.get_level_values, range(rows.nlevels)), index])
    frame = pd.DataFrame({key: x.ravel() for key, x in columns.items()}, index)
    frame.columns.name = wide.columns.name
    return frame
