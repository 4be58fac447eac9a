"""Models fitted on a transformed target."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from sklearn.compose import TransformedTargetRegressor
from sklearn.preprocessing import StandardScaler

from skdual._errors import refuse_setting
from skdual._inputs import is_float32, private_copy, spaced_rows, take_rows
from skdual._shapley.form import OFFSET, Form
from skdual._tolerances import (
    FLOAT32_EPS,
    FLOAT64_SUM_EPS,
    PREDICTION_ROUNDINGS,
    STORED_TOTALS,
    SUMS_TO_ONE,
)
from skdual._typing import Array, Rows
from skdual.adapters import Route, TrainingData, build_route, register_adapter
from skdual.adapters._linear.coefficients import affine_target, transform_target
from skdual.operators import MatrixMap, Terms

_N_SAMPLE_ROWS = 8


@register_adapter(TransformedTargetRegressor, route="wrapper")
def transformed_target(model: TransformedTargetRegressor, data: TrainingData) -> Route:
    """The regressor's weights: in y's units if the transform is affine, else in its own.

    Where a scaler removes the mean of y, ``1 - sum(W)`` is spread evenly.
    """
    transformed = transform_target(model, data.y)
    inner = build_route(model.regressor_, replace(data, y=transformed, scale="response"))
    if inner.scale != "response":
        setting = f"a {type(model.regressor_).__name__} inside"
        why = "the target would be transformed twice"
        raise refuse_setting(model, setting, why, "Explain its regressor_ on the transformed y")
    affine = affine_target(model, data.column, data.n_targets)
    if affine is None:

        def predict(X: Rows) -> Array:
            model.predict(X)  # validates the rows; inverting its result could lose digits
            return data.pick_column(model.regressor_.predict(X))

        return replace(
            inner,
            predict=predict,
            scale="transformed",
            transform_target=lambda y: data.pick_column(transform_target(model, y)),
        )
    slope, intercept = affine  # y = slope * transformed + intercept
    transformer, y = model.transformer_, data.outcomes
    centred = isinstance(transformer, StandardScaler) and transformer.with_mean
    first_row = private_copy(take_rows(data.X, np.arange(1)))
    in_float32 = is_float32(data.y) or is_float32(model.regressor_.predict(first_row))
    rel_eps = FLOAT32_EPS if in_float32 else FLOAT64_SUM_EPS
    rounding = PREDICTION_ROUNDINGS * rel_eps * (np.abs(y).max() + abs(intercept))

    def in_original_units(terms: Terms) -> Terms:
        parts, own = terms.channels, abs(slope) * terms.rounding
        terms = replace(terms, offset=slope * terms.offset, rounding=own, channels=None)
        shortfall = terms.shortfall()
        if parts is not None and not terms.offset.any() and np.abs(shortfall).max() < SUMS_TO_ONE:
            terms = replace(terms, channels=parts)
        if centred:
            return terms.around_mean(rounding, shortfall)
        own = own + rounding * (1 + np.abs(shortfall))
        return replace(terms, offset=terms.offset + intercept * shortfall, rounding=own)

    out_of_bag = inner.out_of_bag

    def missed() -> tuple[Terms, Array]:
        assert out_of_bag is not None
        terms, prediction = out_of_bag()
        known = np.isfinite(prediction)
        return in_original_units(terms).scaled(known * 1.0), slope * prediction + intercept

    def form() -> Form:
        scaler = MatrixMap(sparse.eye_array(len(y), format="csr") / slope)
        own = Form.sum([inner.form()], map=scaler, factors=[slope])
        if centred:
            return own.around_mean(np.full(len(y), 1 / len(y)))
        shift = np.full(len(y), -intercept)
        return Form.sum([own, OFFSET], constant=shift, factors=[1, intercept])

    embed = inner.embed
    if embed is not None and centred:  # the mean is then a term of its own, unless it is in W
        sample = take_rows(data.X, spaced_rows(len(y), _N_SAMPLE_ROWS))
        embed = embed if np.abs(inner.evaluate(sample).shortfall()).max() < STORED_TOTALS else None
    return inner.with_weights(
        lambda X: in_original_units(inner.evaluate(X)),
        target=None,
        out_of_bag=out_of_bag and missed,
        build_form=form,
        embed=embed,
    )
