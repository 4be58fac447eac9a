"""Linear discriminant analysis of two classes."""

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from skdual._errors import refuse_setting
from skdual._tolerances import CANCELLING_SUM_EPS, CHAINED_ROUNDINGS, STORED_TOTALS
from skdual._typing import Array
from skdual.adapters import Route, TrainingData, register_adapter
from skdual.adapters._checks import fit_eps, require_close
from skdual.adapters._linear.features import Features
from skdual.adapters._linear.linked import FrozenParameters, linked_route
from skdual.adapters._linear.rounding import Rounding
from skdual.adapters._links import LOGIT
from skdual.adapters._reference import Output, Reference
from skdual.exceptions import ReconstructionError
from skdual.operators import MatrixMap


@register_adapter(LinearDiscriminantAnalysis, route="lda")
def discriminant(model: LinearDiscriminantAnalysis, data: TrainingData) -> Route:
    """The class's share p, plus ``slope(x) (x - m)' C^-1 X' / (n p (1 - p))`` around it.

    C is the covariance within classes, and m the midpoint of their means. Other ``priors`` are
    the offset.
    """
    classes = model.classes_
    if len(classes) != 2:
        why = "only two classes have one discriminant"
        raise refuse_setting(
            model, f"{len(classes)} classes", why, "Fit it inside a OneVsRestClassifier"
        )
    labels = data.class_indicators(classes)[:, 0]
    share, n_rows = labels.mean(), len(labels)
    if share in (0, 1):
        raise ReconstructionError("y lacks one of its classes")
    features, design = Features.fit(data.X, True)
    X, rel_eps = design[:, 1:], fit_eps(model.coef_, data)
    means = np.array([1 - labels, labels]) @ X / (n_rows * np.array([[1 - share], [share]]))
    size = np.abs(X).max(axis=0) + np.abs(features.shift)
    require_close(
        model.means_, means + features.shift, CHAINED_ROUNDINGS * rel_eps * size, "class means"
    )
    if model.priors is None:
        require_close(model.priors_[1:], share, STORED_TOTALS * share, "shares of the classes")
    within = X - means[labels.astype(int)]
    inverse = (
        _pooled_inverse(within, model.tol)
        if model.solver == "svd"
        else np.linalg.pinv(
            model.covariance_.astype(float), CANCELLING_SUM_EPS / 1e4, hermitian=True
        )
    )
    params = features.parameters(model.intercept_[0], model.coef_[0])
    # Versions divide the pooled covariance by n, or by n - 2.
    slopes = inverse @ (means[1] - means[0])
    factor = min((1, 1 - 2 / n_rows), key=lambda f: np.linalg.norm(X @ (f * slopes - params[1:])))
    to_slopes = factor * inverse @ X.T / (n_rows * share * (1 - share))
    coef_map = MatrixMap(np.vstack([-means.mean(axis=0) @ to_slopes, to_slopes]))
    reference = Reference(LOGIT, labels[None], np.ones(n_rows))
    start = np.diff(np.log(model.priors_.astype(float)))[:, None] - reference.level
    gap = params - coef_map.parameters(labels - share)
    gap[0] -= (reference.level + start)[0, 0]
    if np.abs(design @ gap).max() > np.sqrt(rel_eps) * (np.abs(design @ params).max() + 1):
        raise ReconstructionError("its coefficients are not those that these data give")
    level = np.abs(features.shift) @ np.abs(params[1:]) + abs(params[0]) + 1
    rounding = Rounding(
        2 * gap[:, None],
        CHAINED_ROUNDINGS * rel_eps * np.abs(params),
        CHAINED_ROUNDINGS * rel_eps * level,
    )
    frozen = FrozenParameters(coef_map, 0 * params[:, None], start * (model.priors is not None))
    output = Output.chosen(reference, data, classes)
    return linked_route("lda", features, params[:, None], frozen, output, rounding.of_scores)


def _pooled_inverse(within: Array, tol: float) -> Array:
    """Return the inverse covariance, without the directions that the SVD solver drops."""
    spread = within.std(axis=0)
    spread[spread == 0] = 1
    root = np.linalg.qr(within / (spread * np.sqrt(len(within))), mode="r")
    _, values, vectors = np.linalg.svd(root, full_matrices=False)
    whitening = vectors[values > tol] / spread / values[values > tol, None]
    return np.asarray(whitening.T @ whitening)
