"""Rebuilding what pipeline steps gave their model in training.

That was ``fit_transform``, which for a few steps is not what ``transform`` returns.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, sparse

from skdual._inputs import as_dense, as_matrix, count_rows, private_copy, take_rows, with_columns
from skdual._sklearn.branches import branches_of, parts_of
from skdual._sklearn.classes import is_sklearn
from skdual._sklearn.fitting import seeded_clone
from skdual._sklearn.private import pca_is_randomized
from skdual._sklearn.walk import flatten, is_frozen, pipeline_steps, transform
from skdual._tolerances import FLOAT64_SUM_EPS, stored_eps
from skdual._typing import Array, Rows
from skdual.exceptions import ReconstructionError, UnsupportedEstimatorError

#: The ways to pass the training rows through fitted steps, in the order to try them. "usual"
#: treats the steps known to differ. "plain" only transforms, as for steps that were fitted one
#: by one. "thorough" fits a clone of every step, to learn whether its two outputs differ.
MODES = ("usual", "plain", "thorough")


class RandomStepError(UnsupportedEstimatorError):
    """A step's training output was random."""


class TrainingOutput:
    """Passes the training rows through fitted steps as they were passed in ``fit``."""

    def __init__(self, y: Array, total_weight: float, mode: str) -> None:
        self.y, self.total_weight = y, total_weight
        self.plain, self.thorough = mode == "plain", mode == "thorough"
        #: Whether any step's two outputs may differ.
        self.differs = False
        #: Whether any output is not that of ``transform``.
        self.rebuilt = False
        #: The relative error that rebuilding may have added.
        self.rounding = 0.0
        #: A step that recorded another number of rows.
        self.miscount: str | None = None

    def through(self, steps: Sequence[Any], X: Rows) -> Rows:
        """Return the last step's training output."""
        for step in flatten(steps):
            differing = self._differing(step, X)
            X = transform([step], X) if differing is None else differing
        return X

    def _differing(self, step: Any, X: Rows) -> Rows | None:
        """Return the step's training output, or None if ``transform`` gives it."""
        if is_frozen(step) or is_sklearn(step, "RFE"):
            return None
        if pipeline_steps(step):
            return self.through([step], X)
        if parts_of(step):
            return self._side_by_side(step, X) if self._needs_care(step) else None
        self._count(step, X)
        if self.plain:
            return None
        self.differs = self.differs or self._needs_care(step)
        if pca_is_randomized(step):
            refitted = self._refitted(step, X) if self.thorough else None
            return self._randomized_scores(step, X) if refitted is None else refitted
        return self._refitted(step, X) if self._needs_care(step) else None

    def _needs_care(self, step: Any) -> bool:
        if self.thorough or is_sklearn(step, "TargetEncoder") or pca_is_randomized(step):
            return True
        parts = parts_of(step) or [inner for _, inner in pipeline_steps(step)]
        return any(map(self._needs_care, parts))

    def _count(self, step: Any, X: Rows) -> None:
        seen = getattr(step, "n_samples_seen_", None)
        if (
            seen is not None
            and np.ndim(seen) == 0
            and not np.isclose(seen, [count_rows(X), self.total_weight], 1e-9).any()
        ):
            self.miscount = f"its {type(step).__name__} saw {seen:,.0f} rows"

    def _side_by_side(self, step: Any, X: Rows) -> Rows | None:
        output = None
        for branch in branches_of(step, take_rows(X, np.arange(1))) or ():
            if branch.transformer is None:
                continue
            differing = self._differing(branch.transformer, branch.select(X))
            if differing is not None:
                output = transform([step], X) if output is None else output
                output = _with_columns(output, branch.outputs, differing, branch.weight)
        return output

    def _randomized_scores(self, pca: Any, X: Rows) -> Rows | None:
        """Return the least-norm D with ``A'D = V S^2``, A being the centred input."""
        centred = as_matrix(X) - pca.mean_
        if len(centred) != pca.n_samples_:
            raise ReconstructionError(f"its PCA was fitted on {pca.n_samples_:,} rows")
        if len(centred) < centred.shape[1]:  # the solver then works on the transpose
            return None
        singular = pca.singular_values_.astype(float)
        # Power iterations leave nothing along directions far weaker than those kept.
        damped = pca.iterated_power == "auto" or pca.iterated_power >= 4
        rel_eps = stored_eps(pca.components_)
        cutoff = max((1e-2 if damped else 1e-6) * singular[-1] / singular[0], np.sqrt(rel_eps) / 10)
        scores = centred @ pca.components_.T
        missing = pca.components_.T * singular**2 - centred.T @ scores
        scores += linalg.lstsq(centred.T, missing, cond=cutoff)[0]
        if pca.whiten:
            scores /= np.sqrt(np.maximum(pca.explained_variance_, FLOAT64_SUM_EPS**2))
        self.rebuilt, self.rounding = True, max(self.rounding, min(rel_eps / cutoff, 1e-6))
        return _with_columns(transform([pca], X), slice(None), scores, 1.0)

    def _refitted(self, step: Any, X: Rows) -> Rows | None:
        """Return a clone's ``fit_transform``, if it differs and can be trusted."""
        if not hasattr(step, "get_params") or not hasattr(step, "fit_transform"):
            return None
        present, name = transform([step], X), type(step).__name__
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the user saw these when fitting
            try:
                twin = seeded_clone(step, 0)
                output = twin.fit_transform(private_copy(X), self.y.copy())
            except (TypeError, ValueError):  # these data cannot be what it was fitted on
                return None
            later = twin.transform(private_copy(X))
            if _alike(output, later, 0):  # the last digit can move a row to another leaf
                return None
            again = seeded_clone(step, 1).fit_transform(private_copy(X), self.y.copy())
        repeatable = _alike(output, again, 0)
        if repeatable and _alike(later, present, 1e-6):
            self.rebuilt = True
            return output
        if _alike(output, later, 1e3 * stored_eps(later)) or pca_is_randomized(step):
            return None
        if repeatable:
            raise ReconstructionError(f"its {name} learned something else than these data give")
        raise RandomStepError(
            f"The pipeline step {name} gave its model other values in training than its "
            "transform gives now, and they were random, so they cannot be rebuilt. Seed "
            "that step (random_state, or a seeded cv splitter) and refit, or hand "
            "DualExplainer the unfitted pipeline."
        )


def _alike(first: Rows, second: Rows, tolerance: float) -> bool:
    try:
        first, second = as_matrix(first), as_matrix(second)
    except (TypeError, ValueError):  # text or categories
        return bool(pd.DataFrame(np.asarray(first)).equals(pd.DataFrame(np.asarray(second))))
    if not sparse.issparse(first):
        first, second = np.nan_to_num(first), np.nan_to_num(second)
    if first.shape != second.shape:
        return False
    return not first.size or bool(abs(first - second).max() <= tolerance * abs(first).max())


def _with_columns(output: Rows, columns: slice, values: Rows, weight: float) -> Rows:
    """Return a step's output, in its own container, with some columns replaced."""
    if sparse.issparse(output):
        output = sparse.csc_array(output)
        middle = sparse.csc_array(as_matrix(values) * weight)
        parts = [output[:, : columns.start], middle, output[:, columns.stop :]]
        return sparse.hstack(parts, format="csr")
    values = as_dense(values) if weight == 1 else as_dense(values) * weight
    return with_columns(output, range(output.shape[1])[columns], values)
