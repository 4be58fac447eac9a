"""Every route, at random settings, on awkward data: no wrong result and no false refusal."""

from dataclasses import replace

import models
import numpy as np
import pytest
from hypothesis import given, reject
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.kernel_ridge import KernelRidge
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter
from support import fit, quietly

from skdual.exceptions import UnsupportedEstimatorError
from skdual.testing import check_explainer, classification_problems, regression_problems

SCALES = st.sampled_from(["response", "link"])


def check(model, problem, **params):
    model = clone(model)
    final = model[-1] if isinstance(model, Pipeline) else model
    weights = problem.sample_weight if has_fit_parameter(final, "sample_weight") else None
    keyword = f"{model.steps[-1][0]}__sample_weight" if final is not model else "sample_weight"
    try:
        fit(model, problem.X, problem.y, **{} if weights is None else {keyword: weights})
        with quietly():
            scores = getattr(model, "decision_function", None) or model.predict
            diverged = np.any(
                scores(problem.X_new).dtype.kind == "f" and abs(scores(problem.X_new)) > 1e100
            )
    except (ValueError, TypeError, ZeroDivisionError, RuntimeError, np.linalg.LinAlgError):
        reject()  # scikit-learn itself does not take this problem
    variances = getattr(model[-2], "explained_variance_", [1]) if final is not model else [1]
    if diverged or min(variances) < 1e-6 * max(variances):  # a component that is pure noise
        reject()
    try:
        with quietly():
            return check_explainer(
                model,
                problem.X,
                problem.y,
                problem.X_new,
                sample_weight=weights,
                approximate=True,
                **params,
            )
    except UnsupportedEstimatorError as error:
        if "rounding noise" in str(error) and is_ill_conditioned(problem, final):
            reject()
        if "for zero" in str(error) and abs(problem.y).max() < 1e-6:
            reject()
        raise


def is_benign(problem):
    X = np.asarray(problem.X)
    design = np.column_stack([np.ones(len(X)), X])
    return X.dtype == np.float64 and len(X) > 2 * X.shape[1] and np.linalg.cond(design) < 100


def is_ill_conditioned(problem, model):
    """Say whether normal equations on X lose all the digits of its float type."""
    X = np.asarray(problem.X)
    if isinstance(model, KernelRidge):  # its system runs over rows
        return np.linalg.norm(X, 2) ** 2 / model.alpha * np.finfo(X.dtype).eps > 0.01
    counted = X if problem.sample_weight is None else X[problem.sample_weight > 0]
    wide = len(counted) <= X.shape[1]
    return wide or np.linalg.cond(counted.astype(float)) ** 2 * np.finfo(X.dtype).eps > 0.01


@pytest.mark.parametrize("name", models.REGRESSORS)
@given(data=st.data(), problem=regression_problems())
def test_regressors(name, data, problem):
    W = check(data.draw(models.REGRESSORS[name]), problem)
    np.testing.assert_array_equal(W.target, problem.y)
    if name in models.INEXACT:
        assert not W.exact
    elif is_benign(problem):
        assert W.exact


@pytest.mark.parametrize("name", models.POSITIVE_REGRESSORS)
@given(data=st.data(), problem=regression_problems())
def test_regressors_of_positive_outcomes(name, data, problem):
    y = np.exp((problem.y - problem.y.mean()) / (problem.y.std() or 1))
    W = check(
        data.draw(models.POSITIVE_REGRESSORS[name]), replace(problem, y=y), scale=data.draw(SCALES)
    )
    np.testing.assert_allclose(W.target, np.log(y) if W.scale == "transformed" else y)


@pytest.mark.parametrize("name", models.CLASSIFIERS | models.BINARY_CLASSIFIERS)
@given(data=st.data())
def test_classifiers(name, data):
    problem = data.draw(classification_problems(max_classes=3 if name in models.CLASSIFIERS else 2))
    label = data.draw(st.sampled_from(np.unique(problem.y).tolist()))
    model = data.draw((models.CLASSIFIERS | models.BINARY_CLASSIFIERS)[name])
    W = check(model, problem, output=label, scale=data.draw(SCALES))
    others = -1 if W.scale == "margin" else 0
    np.testing.assert_array_equal(W.target, np.where(problem.y == label, 1, others))
