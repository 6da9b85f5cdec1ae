"""A scikit-learn estimator."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from time import perf_counter
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from gpubn._arrays import Floats
from gpubn._backends import check_backend
from gpubn._errors import GpubnError, check_choice, import_extra
from gpubn._graphs.constraints import Constraints
from gpubn._learning.fit import as_prior, fit
from gpubn._learning.learn import learn
from gpubn._network import Network
from gpubn._notes import Level, Note, condensed
from gpubn._prediction.predictor import Task, predictor
from gpubn._prediction.rows import by_raw_row, find_subjects
from gpubn._result import Result
from gpubn._table import Schema, Table, Variable, load, several, with_bin_target
from gpubn._threads import usable_threads
from gpubn.scores import K2, BDeu, Score
from gpubn.search._method import METHODS, Method, as_method
from gpubn.search._naive_bayes import aimed_at

import_extra("sklearn", "sklearn", "NetworkClassifier")

from sklearn.base import BaseEstimator, ClassifierMixin  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import (  # noqa: E402
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

_SELECT = "select"
# The keywords of `Table` that are parameters of the estimator too.
_SHORT_CUTS = ("bins", "bin_method", "continuous", "missing")


@dataclass(eq=False, repr=False)
class NetworkClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Learn a network over the features and the class, and predict by its posterior.

    Features may be text, categories or numbers, with missing values. A label that fitting never
    saw counts as missing. In constraints the class has the name of `y`, or `"target"`.

    Args:
        method: `"select"` gives the network of `learn_predictor`: a shrunken logistic regression
            on every feature, unless a rival does clearly better on held-out training rows.
            `"auto"` means that, unless `structure_score`, `max_parents`, `constraints` or `prior`
            is given. It then searches as in `learn`, and so does any other method. `"naive"` and
            `"tan"` have the class as their target.
        structure_score: `learn`'s `score`; scikit-learn keeps that name for a method.
        prior: As for `fit`.
        preparation: The keywords of `Table`, such as `{"bins": 6}`. A grid may name one of them as
            `preparation__bins`. Under `bin_method="mdl"`, the class is the `bin_target`.
        bins, bin_method, continuous, missing: Unless None, they replace those in `preparation`.
            The rest are the keywords of `learn`.

    Attributes:
        result_: The search's `Result`. Under `"select"` it holds the chosen graph, with no score.
        network_: The fitted `Network`. It gives `predict_proba`, and has `classes_` as states.
        selection_: Under `"select"`, a DataFrame of what was tried, with the choice first.

    >>> import gpubn
    >>> rows = gpubn.example().sample(2000)
    >>> features, labels = rows.drop(columns="either"), rows["either"]
    >>> NetworkClassifier().fit(features, labels).score(features, labels)
    1.0
    """

    method: str | Method = "auto"
    _: KW_ONLY
    structure_score: str | Score = "auto"
    max_parents: int | None = None
    constraints: Constraints | None = None
    prior: str | BDeu | K2 | None = "bdeu"
    preparation: Mapping[str, Any] | None = None
    backend: str = "auto"
    seed: int = 0
    time_limit: float | None = None
    threads: int | None = None
    local: str = "auto"
    bins: Any = None
    bin_method: Any = None
    continuous: Any = None
    missing: str | None = None

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn. `preparation__bins=6` sets one keyword and keeps the others."""
        nested = [name for name in params if name.startswith("preparation__")]
        keywords = {name.removeprefix("preparation__"): params.pop(name) for name in nested}
        super().set_params(**params)
        if keywords:
            self.preparation = {**(self.preparation or {}), **keywords}
        return self

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the graph and its distributions."""
        frame, name = self._frame(X, reset=True), getattr(y, "name", None)
        labels = column_or_1d(y, warn=True)
        check_consistent_length(frame, labels)
        if pd.isna(labels).any():
            raise GpubnError("y has missing values (NaN). Leave out the rows that have no class.")
        check_classification_targets(labels)
        if isinstance(self.method, str):
            check_choice("method", self.method, [*sorted(METHODS), _SELECT])
        self.classes_, codes = np.unique(labels, return_inverse=True)
        self._target = "target" if name is None or name == "" else str(name)
        while self._target in map(str, frame.columns):
            self._target += "_"
        frame, preparation = frame.assign(**{self._target: codes}), self._preparation(sample_weight)
        options: dict[str, Any] = {
            "score": self.structure_score,
            "local": self.local,
            "max_parents": self.max_parents,
            "constraints": self.constraints,
            "seed": self.seed,
            "time_limit": self.time_limit,
        }
        self.__dict__.pop("selection_", None)
        if self._selects():
            result, network = self._selected(frame, preparation, options)
        else:
            table, method = Table(frame, **preparation), as_method(self.method)
            machine: dict[str, Any] = {"backend": self.backend, "threads": self.threads}
            result = learn(table, aimed_at(method, self._target), **options, **machine)
            network = fit(result, table, prior=self.prior, **machine)
        if len(network._model.variables) == 1:
            raise GpubnError(
                "No column of X can serve as a feature. To keep one that was left out, name it in "
                'preparation={"columns": [...]}.'
            )
        self.result_ = replace(result, _schema=self._labelled(result._schema))
        schema, model = self._labelled(network._schema), network._model
        self.network_ = Network._from_model(replace(model, variables=schema.variables))
        return self

    def _selects(self) -> bool:
        """Options that steer a search, or smooth the tables that it finds, ask for that search."""
        steering = self.structure_score, self.max_parents, self.constraints, self.prior
        is_left_open = self.method == "auto" and steering == ("auto", None, None, "bdeu")
        return is_left_open or self.method == _SELECT

    def _selected(
        self, frame: pd.DataFrame, preparation: Any, options: dict[str, Any]
    ) -> tuple[Result, Network]:
        began, machine = perf_counter(), (check_backend(self.backend), usable_threads(self.threads))
        dataset = load(frame, preparation, seed=self.seed)
        subjects = find_subjects(dataset, target := dataset.index.position(self._target))
        clusters = None if subjects is None else by_raw_row(dataset, subjects.labels)
        task = Task.of(dataset, as_prior(self.prior), *machine, **options)
        found = predictor(dataset, target, clusters, task)
        self.selection_, network = found.candidates, found.network
        text = f"The structure is {found.candidates['structure'][0]!r}; see selection_."
        model, seconds = network._model, perf_counter() - began
        return Result(
            graph=network.graph,
            score=math.nan,
            order=[model.variables[at].name for at in model.order],
            backend="numpy",
            seconds=seconds,
            iterations=0,
            history=[],
            notes=condensed([*found.train.notes, Note(text, "selected", Level.INFO)]),
            stop_reason="time_limit" if found.is_late else "converged",
            _schema=network._schema,
            _local=self.local,
        ), network

    def _labelled(self, schema: Schema) -> Schema:
        """Fitting sees the class as positions, so that no label is read as a number or as NA."""
        labels = (x.item() if isinstance(x, np.number | np.bool_) else x for x in self.classes_)
        states = tuple(x if type(x) in (bool, int, float) else str(x) for x in labels)
        labelled = Variable(self._target, states, keep_default_na=False)
        return schema.with_variables(
            labelled if x.name == self._target else x for x in schema.variables
        )

    def _preparation(self, sample_weight: ArrayLike | None) -> Any:
        given = {name: value for name in _SHORT_CUTS if (value := getattr(self, name)) is not None}
        options: dict[str, Any] = {**(self.preparation or {}), **given}
        states = options.get("states") or {}
        options["states"] = {**states, self._target: range(len(self.classes_))}
        if options.get("columns") is not None:
            options["columns"] = [*several(options["columns"]), self._target]
        if sample_weight is not None:
            options["weights"] = np.asarray(sample_weight)
        return with_bin_target(options, self._target)

    def predict_proba(self, X: Any) -> Floats:
        """Each row's posterior, with a column for each of `classes_`."""
        rows = self._known(X)
        return self.network_.predict_proba(rows, self._target, unknown="missing").to_numpy(
            copy=True
        )

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's likeliest class."""
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def score_samples(self, X: Any) -> Floats:
        """ln P(row), with the class summed out."""
        rows = self._known(X)
        return np.array(self.network_.log_probability(rows, unknown="missing"), dtype=np.float64)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        tags.input_tags.sparse = True
        return tags

    def _known(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self)
        frame = self._frame(X, reset=False)
        used = [name for name in frame.columns if name in self.network_._model.index]
        return frame[used].assign(**{self._target: None})

    def _frame(self, X: Any, *, reset: bool) -> pd.DataFrame:
        frame = X
        if hasattr(X, "get_columns"):  # As one array, Polars' flags and dates would become floats.
            frame = pd.DataFrame({column.name: column.to_numpy() for column in X.get_columns()})
        elif not isinstance(X, pd.DataFrame):
            # OneHotEncoder gives a sparse matrix, which at a byte a cell is no larger dense.
            cells = X.toarray() if hasattr(X, "toarray") else X
            frame = pd.DataFrame(check_array(cells, dtype=None, ensure_all_finite=False))
        validate_data(
            self, X if hasattr(X, "columns") else frame, reset=reset, skip_check_array=True
        )
        names = getattr(self, "feature_names_in_", range(frame.shape[1]))
        return pd.DataFrame(frame.set_axis(list(names), axis=1).infer_objects())
