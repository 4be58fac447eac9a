"""Proving that a finished backtest's model was fitted on the rows that its split names."""

import warnings
from typing import Any

import numpy as np

from skdual._explainers.dual import DualExplainer
from skdual._inputs import as_matrix, count_rows, private_copy
from skdual._sklearn.classes import is_sklearn
from skdual._sklearn.fitting import fit_clone
from skdual._sklearn.walk import is_frozen, transform, unwrap
from skdual._tolerances import REFIT_SCATTER, STORED_MEANS
from skdual._typing import Array, Rows
from skdual.exceptions import ReconstructionError, UnsupportedEstimatorError

_REMEDY = "Pass X and y as the backtest saw them: all rows, in the same order."


def require_training_rows(
    model: Any, X: Rows, y: Any, weights: Array | None, output: Any, *, confirmed: bool
) -> None:
    """Refuse rows that a linear model was not fitted on, by the best evidence that there is.

    ``confirmed`` says that their dates and their number fit the splits.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they are about weights, which nobody asked for
        if y is not None:
            try:
                DualExplainer(model, output=output, approximate=True).fit(X, y, weights)
                return
            except UnsupportedEstimatorError:
                _require_same_refit(model, X, y, weights)
    if not _has_same_means(model, X, weights) and y is None and not confirmed:
        raise ValueError(
            "Nothing shows that X is in the order that this backtest saw. Pass y too, so that "
            "each model can be checked against its rows."
        )


def _require_same_refit(model: Any, X: Rows, y: Any, weights: Array | None) -> None:
    """Compare with a refit, as closely as refits under other seeds agree."""
    own, refit, *reseeded = (
        np.ravel(getattr(each, "decision_function", each.predict)(private_copy(X)))
        for each in (
            model,
            *(fit_clone(model, X, y, weights, seed=seed) for seed in (0, 100, 200, 300)),
        )
    )
    chance = max(np.std(other - refit) for other in reseeded)
    if np.std(own - refit) > REFIT_SCATTER * chance + STORED_MEANS * own.std():
        raise ReconstructionError(
            f"A refit on these rows gives another model than this {type(model).__name__}. {_REMEDY}"
        )


def _has_same_means(model: Any, X: Rows, weights: Array | None) -> bool:
    """Say whether a scaler or a PCA recorded these rows' means. Other means raise."""
    for step in unwrap(model)[0]:
        if is_frozen(step):  # it was fitted elsewhere
            pass
        elif is_sklearn(step, "StandardScaler", "PCA") and step.mean_ is not None:
            rows = as_matrix(X)
            options = (np.ones(count_rows(X)), weights)
            gaps = [np.abs(w @ rows / w.sum() - step.mean_) for w in options if w is not None]
            size = np.abs(step.mean_) + abs(rows).sum(axis=0) / count_rows(X)
            if all((gap > STORED_MEANS * size).any() for gap in gaps):
                raise ReconstructionError(
                    f"Its {type(step).__name__} was fitted on rows with other means. {_REMEDY}"
                )
            return True
        X = transform([step], X)
    return False
