"""Finding the adapter for a model, and resolving the defaults of the route that it returns."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from skdual._errors import RANKING, ContractError, InputError, ReplayError, refuse_init_score
from skdual._inputs import (
    column_labels,
    read_only,
    require_same_columns,
)
from skdual._sklearn.classes import look_up, qualified_name
from skdual._sklearn.walk import is_search
from skdual._typing import Rows
from skdual.adapters._data import TrainingData
from skdual.adapters._output import METHODS, SCORES, ModelOutput
from skdual.adapters._route import Route
from skdual.adapters._versions import require_recent
from skdual.exceptions import ReconstructionError, UnsupportedEstimatorError

Adapter = TypeVar("Adapter", bound=Callable[[Any, TrainingData], Route])

SCALES = ("response", "probability", "log_odds", "margin", "log", "link", "transformed")

# Adapter modules load when a class from their package first arrives.
_MODULES = {
    "sklearn.calibration": ["_meta.classifiers"],
    "sklearn.compose": ["_meta.target"],
    "sklearn.cross_decomposition": ["_linear.bayes_pls"],
    "sklearn.discriminant_analysis": ["_linear.discriminant"],
    "sklearn.dummy": ["_averaging.neighbors"],
    "sklearn.ensemble": [
        "_averaging.forest",
        "_boosting.readers.scikit_learn",
        "_meta.bagging",
        "_meta.classifiers",
        "_meta.ensembles",
    ],
    "sklearn.gaussian_process": ["_kernel.ridge_gp"],
    "sklearn.kernel_ridge": ["_kernel.ridge_gp"],
    "sklearn.linear_model": [
        f"_linear.{name}" for name in ("ridge", "lasso", "bayes_pls", "robust", "glm", "logistic")
    ],
    "sklearn.multiclass": ["_meta.classifiers"],
    "sklearn.multioutput": ["_meta.ensembles"],
    "sklearn.neighbors": ["_averaging.neighbors"],
    "sklearn.neural_network": ["_linear.neural"],
    "sklearn.svm": ["_kernel.svm", "_linear.svm"],
    "sklearn.tree": ["_averaging.forest"],
    "catboost": ["_boosting.readers.catboost"],
    "glum": ["_linear.readers.glum"],
    "imblearn": ["_averaging.forest", "_meta.bagging"],
    "lightgbm": ["_boosting.readers.lightgbm"],
    "macroforecast": ["_boosting.readers.lgb_plus"],
    "skdual": ["_linear.neural"],
    "statsmodels": ["_linear.readers.statsmodels"],
    "xgboost": ["_boosting.readers.xgboost"],
}
_RANKER = f"{RANKING.reason.capitalize()}. {RANKING.remedy}. "
_ADVICE = {
    "lightgbm.CVBooster": "Explain each of its boosters, with the rows that it was trained on. ",
    "lightgbm.LGBMRanker": _RANKER,
    "xgboost.XGBRanker": _RANKER,
    "catboost.CatBoostRanker": _RANKER,
    "sklearn._BaseNB": (
        "Its probabilities are products over the features, and not sums over rows. "
        "LogisticRegression and LinearDiscriminantAnalysis are its nearest kin that have one. "
    ),
    **dict.fromkeys(
        (
            "mlforecast.MLForecast",
            "skforecast.ForecasterBase",
            *(f"statsmodels.{name}ResultsWrapper" for name in ("AutoReg", "ARDL", "VAR")),
        ),
        "It is a forecaster, which builds its own rows: use skdual.ForecastExplainer. ",
    ),
    "statsmodels.Model": "Pass the result of its fit(). ",
}


@dataclass(frozen=True)
class _Entry:
    adapter: Callable[[Any, TrainingData], Route]
    route: str
    closed_form: bool
    takes_init_score: bool

    @property
    def is_ours(self) -> bool:
        return self.adapter.__module__.startswith("skdual.adapters")


_entries: dict[type | str, _Entry] = {}


def register_adapter(
    *classes: type | str, route: str = "", closed_form: bool = True, takes_init_score: bool = False
) -> Callable[[Adapter], Adapter]:
    """Register a function as the adapter of these classes and their subclasses.

    Parameters
    ----------
    *classes : type or str
        A string such as ``"lightgbm.Booster"`` (the top-level package and the class name) registers
        a class without importing it.
    route : str, optional
        The name to show in :func:`supported_estimators`; by default the function's.
    closed_form : bool
        False if the reconstruction check is not proof enough of the route. Subclasses that override
        ``fit`` then need their own registration.
    takes_init_score : bool
        Whether the adapter reads ``data.init_score``. If there is one, its route's ``weights`` and
        ``predict`` get the queries' as the keyword ``init_score``.

    Returns
    -------
    callable
        A decorator for a function from a fitted model and its ``TrainingData`` to a ``Route``.

    Examples
    --------
    >>> import numpy as np
    >>> from skdual import DualExplainer
    >>> from skdual.adapters import Route
    >>> class Latest:
    ...     def predict(self, X):
    ...         return np.full(len(X), 6.0)
    >>> @register_adapter(Latest)
    ... def latest(model, data):
    ...     return Route("latest", lambda X: np.eye(len(data.y))[[-1] * len(X)])
    >>> X, y = [[0.0], [1.0], [2.0]], [1.0, 2.0, 6.0]
    >>> DualExplainer(Latest()).fit(X, y).explain([[3.0]]).to_numpy()
    array([[0., 0., 1.]])
    """
    if not classes or not all(isinstance(cls, type | str) for cls in classes):
        raise TypeError("Name the estimator's class: @register_adapter(MyEstimator).")

    def register(adapter: Adapter) -> Adapter:
        entry = _Entry(adapter, route or adapter.__name__, closed_form, takes_init_score)
        for cls in classes:
            if entry.is_ours:  # ours load late, and must not displace a user's
                _entries.setdefault(qualified_name(cls), entry)
            else:
                _entries[cls] = entry
        return adapter

    return register


def supported_estimators() -> pd.DataFrame:
    """List the classes that have an adapter.

    Returns
    -------
    DataFrame
        The columns are ``library, estimator, route, weights``; the last describes the formula.

    Examples
    --------
    >>> supported_estimators().set_index("estimator").loc["Ridge", "route"]
    'ridge'
    """
    for package in _MODULES:
        _load(package)
    replaced = {qualified_name(cls) for cls in _entries if isinstance(cls, type)}
    rows = [
        (
            *qualified_name(cls).split(".", 1),
            entry.route,
            " ".join((inspect.getdoc(entry.adapter) or "").split("\n\n")[0].split()),
        )
        for cls, entry in _entries.items()
        if not (entry.is_ours and cls in replaced)
    ]
    table = pd.DataFrame(rows, columns=["library", "estimator", "route", "weights"])
    return table.sort_values(["library", "estimator"], ignore_index=True)


def _load(package: str) -> None:
    for module in ("_meta.pipeline", *_MODULES.get(package, ())):  # wrappers come from anywhere
        import_module(f"skdual.adapters.{module}")


def find_adapter(model: Any) -> tuple[type, _Entry]:
    """Return the nearest registered class of a model, and its registration."""
    require_recent(model)
    for cls in type(model).__mro__:
        parts = cls.__module__.split(".")
        _load(".".join(parts[: 2 if parts[0] == "sklearn" else 1]))
        if entry := _entries.get(cls) or _entries.get(qualified_name(cls)):
            return cls, entry
        if qualified_name(cls) in _ADVICE:  # its base class may have a route that it does not
            break
    if is_search(model):
        return type(model), _entries["sklearn.BaseSearchCV"]
    advice = look_up(_ADVICE, model) or ""
    raise UnsupportedEstimatorError(
        f"{type(model).__name__} has no route to weights. {advice}skdual.supported_estimators() "
        "lists the classes that do, and skdual.register_adapter adds your own."
    )


def build_route(model: Any, data: TrainingData) -> Route:
    """Return the route of a fitted model. Adapters of wrappers call this on their parts.

    Parameters
    ----------
    model : object
        A fitted model of a registered class.
    data : TrainingData
        What it was fitted on.

    Returns
    -------
    Route
        Its route, with ``target`` and ``predict`` filled in.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LinearRegression
    >>> from skdual.adapters import TrainingData
    >>> data = TrainingData(np.array([[0.0], [1.0], [2.0]]), np.array([1.0, 2.0, 6.0]))
    >>> route = build_route(LinearRegression().fit(data.X, data.y), data)
    >>> route.evaluate([[3.0]]).weights.entries().round(2)
    array([[-0.67,  0.33,  1.33]])
    """
    cls, entry = find_adapter(model)
    own_fit = getattr(type(model), "fit", None) is not getattr(cls, "fit", None)
    unproven = UnsupportedEstimatorError(
        f"{type(model).__name__} overrides the fit of {cls.__name__}, so that class's "
        "weights may not be its own. Give it an adapter with skdual.register_adapter."
    )
    if own_fit and not entry.closed_form:
        raise unproven
    if data.init_score is not None and not entry.takes_init_score:
        raise refuse_init_score(model)
    _require_model_columns(model, data.X)
    try:
        route = entry.adapter(model, data)
    except (ReconstructionError, ReplayError) as error:
        if not own_fit or entry.route == "wrapper":
            raise
        raise UnsupportedEstimatorError(
            f"{type(model).__name__} overrides the fit of {cls.__name__}, whose formula does not "
            f"follow it: {str(error).rstrip('.')}. If these are its training data, then its fit "
            "changes them, as by resampling. Give it an adapter with skdual.register_adapter."
        ) from None
    if not isinstance(route, Route):
        raise ContractError(f"The adapter of {cls.__name__} must return a Route; got {route!r}.")
    if own_fit and not route.exact and entry.route != "wrapper":
        raise unproven
    verified = entry.is_ours and route.verified is not False
    # An inner model's sample says nothing of what a wrapper that passes it on predicts.
    is_own = entry.is_ours and (route.predict is None or route.predict is not route.built_predict)
    sample = route.sample if is_own else None
    return _resolve(replace(route, verified=verified, sample=sample), model, data)


def _require_model_columns(model: Any, X: Rows) -> None:
    if not type(model).__module__.startswith("sklearn"):
        return
    names, columns = vars(model).get("feature_names_in_"), column_labels(X)
    expected, shape = vars(model).get("n_features_in_"), getattr(X, "shape", ())
    if names is not None and columns is not None:
        require_same_columns(pd.Index(names), X)
    elif expected is not None and shape and shape[1:2] != (expected,):
        raise ReconstructionError(f"X has shape {shape} and the model has {expected} features")


def _resolve(route: Route, model: Any, data: TrainingData) -> Route:
    """Fill in the target and the prediction that the route's scale implies."""
    if route.scale not in SCALES:
        raise InputError(f"A route's scale must be one of {SCALES}; got {route.scale!r}.")
    signed, classes = route.scale in SCORES, route.classes
    if classes is None and (signed or route.scale == "probability") and _has_classes(route, model):
        classes = model.classes_
    elif (
        classes is None
        and route.predict is None is route.built_predict
        and hasattr(model, "predict_proba")
    ):
        raise InputError("A classifier's route needs scale='probability', 'log_odds' or 'margin'.")
    target = route.target
    if target is None:
        target = data.outcomes if classes is None else data.class_target(classes, signed=signed)
    if not (isinstance(target, np.ndarray) and not target.flags.writeable):
        target = read_only(np.array(target, dtype=float))

    predict = route.predict
    passed_on = predict is not None and predict is route.built_predict
    method = None if route.scale == "transformed" else METHODS.get(route.scale, "predict")
    # A wrapper that passes on its inner route must still answer for its own predictions.
    can_answer = method and hasattr(model, method) and data.init_score is None
    if predict is None or (passed_on and can_answer):
        predict = ModelOutput(model, data, route.scale, classes)
    return replace(route, target=target, classes=classes, predict=predict, built_predict=predict)


def _has_classes(route: Route, model: Any) -> bool:
    """A regressor of shares has log-odds too, and gives its own target."""
    return route.target is None or hasattr(model, "classes_")
