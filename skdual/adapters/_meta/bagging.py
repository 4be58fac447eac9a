"""Bagging."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.ensemble import BaggingClassifier, BaggingRegressor
from sklearn.utils import check_array
from sklearn.utils.validation import has_fit_parameter

from skdual._errors import refuse_setting
from skdual._shapley.form import Form
from skdual._sklearn.design import Member
from skdual._sklearn.private import ensemble_row_count, weights_steer_draws
from skdual._typing import Array, Matrix, Rows
from skdual.adapters import Route, TrainingData, register_adapter
from skdual.adapters._checks import require_row_count
from skdual.adapters._meta.members import as_exact_as, member_route
from skdual.operators import Terms


@register_adapter(
    BaggingClassifier,
    BaggingRegressor,
    "imblearn.BalancedBaggingClassifier",
    "imblearn.EasyEnsembleClassifier",
)
def bagging(model: Any, data: TrainingData) -> Route:
    """The mean of the members' weights, each on its own rows and columns."""
    draws, n_rows = model.estimators_samples_, len(data.y)
    if len(draws) != len(model.estimators_):
        why = "it keeps the draws of its latest members only"
        raise refuse_setting(model, "warm_start=True", why, "Refit it in one call")
    require_row_count(ensemble_row_count(model), n_rows)
    X, scale = _numeric(data.X), "response"
    inner = replace(data, X=X)
    if is_classifier(model):  # members are fitted on class positions
        position, scale = data.class_position(model.classes_), "probability"
        inner = replace(inner, y=data.class_codes(model.classes_), output=position)
    subsets = model.bootstrap_features or len(model.estimators_features_[0]) < X.shape[1]
    columns = list(model.estimators_features_)
    routes, placements = [], []
    for member, drawn, chosen in zip(model.estimators_, draws, columns, strict=True):
        own = replace(inner, X=X[:, chosen] if subsets else X, sample_weight=None)
        weighted = has_fit_parameter(member, "sample_weight")
        if weighted:
            counts = np.bincount(drawn, minlength=n_rows).astype(float)
            counts *= 1 if weights_steer_draws(model) else data.weights
            own = replace(own, sample_weight=counts)
        routes.append(_route(model, member, own if weighted else own.subset(drawn), scale))
        placements.append(None if weighted else drawn)

    def member_terms(k: int, matrix: Matrix) -> Terms:
        terms, rows = routes[k].evaluate(matrix[:, columns[k]]), placements[k]
        return terms if rows is None else terms.placed(rows, n_rows)

    def weights(queries: Rows) -> Terms:
        matrix, share = _numeric(queries), 1 / len(routes)
        parts = {f"member_{k}": member_terms(k, matrix).scaled(share) for k in range(len(routes))}
        return Terms.sum(parts, random_members=True)

    def out_of_bag() -> tuple[Terms, Array]:
        missed = np.array([np.bincount(drawn, minlength=n_rows) == 0 for drawn in draws])
        shares = missed / np.maximum(missed.sum(axis=0), 1)
        parts = {f"member_{k}": member_terms(k, X).scaled(s) for k, s in enumerate(shares)}
        own = [routes[k].predict(X[:, chosen]) for k, chosen in enumerate(columns)]
        return Terms.sum(parts), np.where(missed.any(axis=0), (shares * own).sum(axis=0), np.nan)

    def member_form(k: int) -> Form:
        own, rows = routes[k].form(), placements[k]
        way_in = Member(f"member_{k}", lambda X: _numeric(X)[:, columns[k]], columns[k])
        return (own if rows is None else own.on_rows(rows, n_rows)).after(way_in)

    def form() -> Form:
        shares = np.full(len(routes), 1 / len(routes))
        return Form.sum([member_form(k) for k in range(len(routes))], factors=shares)

    route = Route("bagging", weights, scale=scale, out_of_bag=out_of_bag, build_form=form)
    return as_exact_as(routes, route)


def _numeric(X: Rows) -> Matrix:
    return check_array(X, accept_sparse=("csr", "csc"), dtype=None, ensure_all_finite=False)


def _route(model: Any, member: Any, data: TrainingData, scale: str) -> Route:
    if scale == "response":
        return member_route(model, member, data, "predict")
    if data.output in member.classes_:
        return member_route(model, member, data, "predict_proba")
    # Its draw missed the class. Any of its rows give that zero, so another class's weights do.
    route = member_route(model, member, replace(data, output=member.classes_[0]), "predict_proba")

    def weights(X: Matrix) -> Terms:
        return replace(route.evaluate(X), offset=np.zeros(X.shape[0]))

    return route.with_weights(
        weights,
        predict=lambda X: np.zeros(X.shape[0]),
        build_form=lambda: replace(Form.sum([route.form()]), only_weights=True),
    )
