"""Every function and command that takes data takes the same options, and they mean the same."""

import inspect
import tempfile
import warnings

import numpy as np
import pandas as pd
import pytest

import gpubn
from gpubn import GpubnError, GpubnWarning
from gpubn._cli import app
from gpubn._table.file_options import READING_KEYWORDS
from gpubn._table.options import Preparation

READING = {
    "sep": ";",
    "header": True,
    "encoding": "cp1252",
    "sheet": None,
    "skip_rows": 1,
    "comment": "#",
}
CELLS = {
    "columns": ["a", "b", "größe", "code", "week"],
    "drop": ["code"],
    "na_values": {"b": ["-"]},
    "keep_default_na": False,
    "decimal": ",",
    "day_first": True,
    "as_text": ["b"],
}
VARIABLES = {
    "bins": 2,
    "bin_method": {"größe": "width"},
    "bin_target": None,
    "states": {"a": ["y", "NA"]},
    "continuous": None,
    "scale": "auto",
    "ordinal": None,
}
ROWS = {
    "missing": "drop",
    "max_missing_share": 0.9,
    "max_missing_per_row": 2,
    "reference": None,
    "group": None,
    "seed": 0,
    "weights": "n",
    "weight_kind": "frequency",
    "intervention": None,
}
EDGES = [("a", "b"), ("a", "größe")]
QUICK = {"backend": "numpy"}
SEARCH = {"method": "hc", **QUICK}


def clean_rows(size=80):
    random = np.random.default_rng(1)
    is_yes = random.random(size) < 0.5
    return pd.DataFrame(
        {
            "a": pd.Categorical(np.where(is_yes, "y", "NA"), ["y", "NA"]),
            "b": np.where(is_yes ^ (random.random(size) < 0.2), "1", "2"),
            "größe": (random.normal(size=size) + 2 * is_yes + 5).round(3),
            "week": np.arange(size),
            "n": random.integers(1, 4, size),
        }
    )


CLEAN = {"weights": "n", "bins": 2, "bin_method": {"größe": "width"}, "keep_default_na": False}
CLEAN |= {"columns": ["a", "b", "größe", "week"]}


@pytest.fixture(scope="module")
def messy(tmp_path_factory):
    text = clean_rows().assign(code=7).to_csv(sep=";", decimal=",", index=False)
    path = tmp_path_factory.mktemp("messy") / "rows.csv"
    path.write_text(f"a title\n{text}# the end\ny;-;5,5;-1;1;7\n", "cp1252")
    return path


def network():
    return gpubn.fit(EDGES, gpubn.Table(clean_rows(), **CLEAN), **QUICK)


def dynamic():
    return gpubn.learn_dynamic(clean_rows(), time="week", **SEARCH, **CLEAN)


def tables(fitted):
    return [fitted.cpt(name, counts=True) for name in fitted.states]


def page(data, **how):
    with tempfile.TemporaryDirectory() as folder:
        return gpubn.report(data, f"{folder}/page.html", n_resamples=0, **SEARCH, **how).score


CALLS = {
    "Table": lambda data, **how: gpubn.Table(data, **how).to_frame(),
    "backtest": lambda data, **how: gpubn.backtest(data, time="week", refits=1, **SEARCH, **how),
    "bootstrap": lambda data, **how: gpubn.bootstrap(data, 2, **SEARCH, **how).edges,
    "candidates": lambda data, **how: gpubn.candidates(data, **QUICK, **how).to_frame(),
    "counts": lambda data, **how: gpubn.counts(data, ["a", "größe"], **QUICK, **how),
    "cross_validate": lambda data, **how: gpubn.cross_validate(data, folds=2, **SEARCH, **how),
    "edge_tests": lambda data, **how: gpubn.edge_tests(EDGES, data, **QUICK, **how),
    "effect": lambda data, **how: gpubn.effect(EDGES, data, "a", "b", n_resamples=0, **how).table,
    "entropy": lambda data, **how: gpubn.entropy(data, **QUICK, **how),
    "entropy_change": lambda data, **how: gpubn.entropy_change(data, by="a", **QUICK, **how),
    "estimate_order": lambda data, **how: gpubn.estimate_order(data, **QUICK, **how).weights,
    "fit": lambda data, **how: tables(gpubn.fit(EDGES, data, **QUICK, **how)),
    "impute": lambda data, **how: gpubn.impute(data, **QUICK, **how)["größe"][:80],
    "independence_test": lambda data, **how: gpubn.independence_test(data, "a", "größe", **how),
    "learn": lambda data, **how: gpubn.learn(data, **SEARCH, **how).score,
    "learn_dynamic": lambda data, **how: (
        gpubn.learn_dynamic(data, time="week", **SEARCH, **how).score
    ),
    "learn_predictor": lambda data, **how: gpubn.learn_predictor(
        data, target="b", **QUICK, **how
    ).coefficients("b"),
    "mutual_information": lambda data, **how: gpubn.mutual_information(data, **QUICK, **how),
    "posterior": lambda data, **how: gpubn.posterior(data, precision=0.1, **QUICK, **how).arcs,
    "rarity": lambda data, **how: gpubn.rarity(data, "frequency", **QUICK, **how)["rarity"],
    "report": page,
    "score": lambda data, **how: gpubn.score(EDGES, data, **QUICK, **how),
    "score_gains": lambda data, **how: gpubn.score_gains(data, **QUICK, **how),
    "Network.log_probability": lambda data, **how: network().log_probability(data, **how),
    "Network.predict": lambda data, **how: network().predict(data, "a", **how),
    "Network.predict_proba": lambda data, **how: network().predict_proba(data, "a", **how),
    "Network.update": lambda data, **how: tables(network().update(data, **how)),
    "DynamicNetwork.forecast": lambda data, **how: dynamic().forecast(data, **how),
    "DynamicNetwork.forecast_proba": lambda data, **how: dynamic().forecast_proba(data, "a", **how),
}
# These have an argument of their own by that name.
OWN = {"counts": "columns", "rarity": "reference"}


def test_every_function_that_takes_data_and_every_option_is_tried():
    def takes_data(function):
        return bool({"data", "frame", "history"} & inspect.signature(function).parameters.keys())

    public = {name: getattr(gpubn, name) for name in gpubn.__all__}
    for owner in filter(inspect.isclass, list(public.values())):
        own = inspect.getmembers(owner, inspect.isfunction)
        public |= {f"{owner.__name__}.{name}": x for name, x in own if not name.startswith("_")}
    found = {name for name, x in public.items() if inspect.isfunction(x) and takes_data(x)}
    assert found | {"Table"} == set(CALLS)
    assert {*CELLS, *VARIABLES, *ROWS} == set(Preparation.__annotations__)
    assert set(READING) == set(READING_KEYWORDS)


@pytest.mark.parametrize("name", CALLS)
def test_an_untidy_file_with_its_options_gives_what_the_clean_rows_do(name, messy):
    given, clean = (
        {key: value for key, value in options.items() if key != OWN.get(name)}
        for options in (READING | CELLS | VARIABLES | ROWS, CLEAN)
    )
    assert repr(CALLS[name](messy, **given)) == repr(CALLS[name](clean_rows(), **clean))
    with pytest.raises(GpubnError, match=r"Unknown option 'wieghts'\. Did you mean 'weights'"):
        CALLS[name](clean_rows(), wieghts="n")


def test_the_options_of_the_first_table_raise_no_warning_on_later_rows(messy):
    options, fitted = READING | CELLS | VARIABLES | ROWS, network()
    with warnings.catch_warnings(action="error"):
        expected = fitted.predict_proba(messy, "a", **options)
    with pytest.warns(GpubnWarning, match="own states or bins for 'größe'"):
        assert fitted.predict_proba(messy, "a", **options | {"bins": 5}).equals(expected)


def test_every_command_that_takes_data_has_a_flag_for_each_option():
    commands = app.commands
    options = {name: {x.name for x in command.params} for name, command in commands.items()}
    with_data = {name: own for name, own in options.items() if "data" in own}
    assert {"learn", "predict", "update", "forecast", "impute"} <= with_data.keys()
    wanted = {*Preparation.__annotations__, *READING_KEYWORDS}
    assert {name: wanted - own for name, own in with_data.items() if wanted - own} == {}
