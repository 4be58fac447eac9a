"""The coefficients of a linear model as weighted sums of its outcomes."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from skdual._containers import name_index
from skdual._containers.labels import distinct_names
from skdual._errors import NotLinear
from skdual._explainers.blocks import INTERCEPT
from skdual._explainers.check import CheckedRoute, Measured
from skdual._explainers.decomposition import Decomposition
from skdual._explainers.own_values import with_own_values
from skdual._explainers.refusals import checked_route
from skdual._explainers.tracing import Trace
from skdual._inputs import as_dense, as_matrix, count_rows, spaced_rows, take_rows
from skdual._shapley.bases import Linear
from skdual._shapley.form import Form
from skdual._sklearn.walk import transform
from skdual._typing import Array, Matrix, Rows
from skdual.adapters._linear.coefficients import read_linear_model
from skdual.exceptions import UnsupportedEstimatorError
from skdual.operators import Factored, ParameterMap, Terms
from skdual.operators._base import scale_rows

_N_SAMPLE_ROWS = 200


def coefficient_weights(
    model: Any, checked: CheckedRoute
) -> tuple[CheckedRoute, Measured, pd.Index]:
    """Return the route of the raw score, the coefficients' terms beside their values, and names."""
    data = checked.data
    refusal = UnsupportedEstimatorError(
        "explain_coefficients needs a model with one set of linear coefficients, and this "
        f"{checked.route.name} has none. explain_joint splits predictions by feature and episode."
    )
    try:
        linear = read_linear_model(model, data.output)
    except NotLinear:
        raise refusal from None
    if checked.route.scale != linear.scale:
        checked = checked_route(model, replace(data, scale="link"))
    form, first = checked.route.form(), checked.training_rows(np.arange(1))
    pairs = zip(form.bases(), form.fixed_factors(), strict=True)
    if any(np.isnan(factor) for (basis, _), factor in pairs if isinstance(basis, Linear)):
        raise refusal  # a link inside a transformed target
    size = len(linear.params)
    sample = take_rows(data.X, spaced_rows(len(data.y), _N_SAMPLE_ROWS))
    names, pull_back = _in_own_units(Decomposition(Trace(linear.steps, data.X)), size, sample)
    # On this scale all queries have the same factors, once their initial scores are taken away.
    given = {name: 0 * scores for name, scores in first.given.items()}
    factors = [np.ravel(factor)[0] for _, factor in form.inputs(first.X, **given)]
    coef_map = _Coefficients(form, factors, (size, len(data.y)))
    offset = coef_map.forward(np.zeros((len(data.y), 1)), whole=1)[:, 0]
    if not ((pull_back[:1] @ linear.params).any() or coef_map.backward(pull_back[:1]).any()):
        names, pull_back = names[1:], pull_back[1:]  # it has no intercept
    terms = Terms.of(Factored(pull_back, coef_map), pull_back @ offset)
    gap = linear.params - coef_map.parameters(checked.route.target) - offset
    # A coefficient's gap shows if it would move a prediction visibly, were it the only one.
    spread = as_dense(as_matrix(transform(linear.steps, sample))).std(axis=0)
    checked.warn_of(gap[1:] * spread, stacklevel=4)
    measured = Measured(terms, pull_back @ linear.params, pull_back @ gap, terms.rounding)
    return checked, measured, names


def _in_own_units(decomposition: Decomposition, size: int, sample: Rows) -> tuple[pd.Index, Matrix]:
    """Return the coefficients' names, and the matrix that gives them from the model's own."""
    functions = decomposition.functions(sparse.eye_array(size, format="csr"))
    slopes = sparse.vstack([sparse.csr_array((0, size)), *functions.slopes], "csr")
    trace, columns = decomposition.trace, decomposition.columns
    n_terms, inputs = Counter(column.owner for column in columns), set(trace.inputs)
    # A term that is a line in one of the user's columns goes back to that column's units.
    lines = [
        k
        for k, c in enumerate(columns)
        if c.is_line and c.owner in inputs and n_terms[c.owner] == 1
    ]
    owners, rates = [columns[k].owner for k in lines], np.array([columns[k].slope for k in lines])
    terms = np.hstack(
        [
            np.empty((count_rows(sample), 0)),
            *(as_dense(s.read(sample)) for s in decomposition.sources),
        ]
    )
    own = with_own_values(terms[:, lines], owners, sample, trace.inputs)
    gaps = pd.DataFrame(terms[:, lines] - rates * as_matrix(pd.DataFrame(own)))
    intercept = functions.intercepts + gaps.median().to_numpy() @ slopes[lines]
    factors = np.ones(len(columns))
    factors[lines] = rates
    # Any other must not pass for the column whose name it kept.
    names = [
        f"{c.name} (transformed)"
        if c.name in inputs and not (c.is_line and c.slope == 1)
        else c.name
        for c in columns
    ]
    for k, owner in zip(lines, owners, strict=True):
        names[k] = owner
    order = np.argsort([min(column.roots, default=0) for column in columns], kind="stable")
    index = name_index([INTERCEPT, *(names[k] for k in order)])
    rows = [sparse.csr_array(intercept[None]), scale_rows(slopes, factors)[order]]
    return index if index.is_unique else pd.Index(distinct_names(index)), sparse.vstack(rows, "csr")


class _Coefficients(ParameterMap):
    """From the outcomes to the intercept and the slopes of a form that is linear."""

    def __init__(self, form: Form, factors: list[float], shape: tuple[int, int]) -> None:
        self.form, self.shape = form.without_queries(), shape
        level = np.eye(shape[0], 1)
        self.matrices = [
            factor * (basis.matrix if isinstance(basis, Linear) else level)
            for (basis, _), factor in zip(form.bases(), factors, strict=True)
        ]

    def forward(self, Z: Matrix, whole: float = 0) -> Array:
        parameters = self.form.parameters(Z, np.full(Z.shape[1], whole))
        pairs = zip(self.matrices, parameters, strict=True)
        return np.asarray(sum(as_dense(matrix @ own) for matrix, own in pairs))

    def backward(self, features: Matrix) -> Array:
        rows = (as_dense(features @ matrix) for matrix in self.matrices)
        return self.form.backward(rows, self.shape[1])

    def row_size(self, features: Matrix) -> float:
        return max(self.shape)
