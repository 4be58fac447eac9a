"""The reconstruction check: ``prediction = W @ target + offset``, measured on every call."""

import warnings
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from joblib import parallel_config

from skdual._containers import largest
from skdual._errors import NeedsApproximation
from skdual._inputs import count_rows, spaced_rows, take_rows
from skdual._tolerances import (
    FLAT_FIT,
    FLOAT64_SUM_EPS,
    NOTICEABLE,
    PREDICTION_ROUNDINGS,
    ROUNDING_NOISE,
    SAME_NUMBER,
)
from skdual._typing import Array, Rows
from skdual.adapters import Route, TrainingData
from skdual.adapters._route import N_PROBE_ROWS, Inexact
from skdual.exceptions import ApproximationWarning, ReconstructionError, UnsupportedEstimatorError
from skdual.operators import Terms

#: Adapters compare what the model stores about every row, so a sample is enough here.
_N_CHECKED = 512
_PREDICTION_EPS = PREDICTION_ROUNDINGS * FLOAT64_SUM_EPS
_MIN_ROWS_FOR_THREADS = 2000
CHANGED = "The model has changed since this explainer was fitted. Call fit again."
_ALTERED = (
    "Its predict may alter the result, as by clipping, or its settings may have changed after "
    "training: explain the plain model, as it was fitted."
)


class Queries(NamedTuple):
    """Rows to explain, with their initial scores if the model was trained with some."""

    X: Rows
    init_score: Array | None = None

    @property
    def given(self) -> dict[str, Array]:
        """The keywords for a route's ``weights`` and ``predict``."""
        return {} if self.init_score is None else {"init_score": self.init_score}

    def take(self, rows: Array) -> "Queries":
        """Keep the queries at these positions."""
        if len(rows) == count_rows(self.X) and (np.diff(rows) == 1).all():
            return self
        return Queries(
            take_rows(self.X, rows), None if self.init_score is None else self.init_score[rows]
        )


@dataclass(frozen=True)
class Measured:
    """Terms beside the model's own predictions."""

    terms: Terms
    prediction: Array
    error: Array
    tolerance: Array

    @property
    def misses(self) -> Array:
        """Where the error is more than rounding. A missing prediction is no miss."""
        return np.asarray(~(np.abs(self.error) <= self.tolerance) & ~np.isnan(self.prediction))


class CheckedRoute:
    """A route that has reproduced its model on the training rows."""

    def __init__(self, route: Route, data: TrainingData) -> None:
        self.route, self.data = replace(route, sample=None), data  # which may hold a design
        self._level = _PREDICTION_EPS * np.abs(route.target).max()
        n_rows = len(data.y)
        rows = spaced_rows(n_rows, _N_CHECKED)
        if route.sample is None:
            measured = self.measure(self.training_rows(rows))
        else:
            rows, terms, prediction = route.sample(rows)
            measured = self._compare(terms, prediction)
        known = np.isfinite(measured.prediction)
        self.spread = float(measured.prediction[known].std()) if known.any() else 0.0
        # Rounding is judged against y too. A constant y has no spread to lose.
        spread_of_y = route.target.std() if np.ptp(route.target) else np.inf
        self._wider_spread = max(self.spread, spread_of_y)
        self._visible_spread = max(self.spread, FLAT_FIT * route.target.std())
        self.exact = route.exact
        self.warning: Warning | None = None
        #: The root mean square of the error on the sample.
        self.gap = float(np.sqrt(np.mean(measured.error[known] ** 2))) if known.any() else 0.0
        self._judge(measured, data)
        # An error cannot tell a changed model from a fault of the route, so some rows are kept.
        kept = np.arange(0, len(rows), -(-len(rows) // N_PROBE_ROWS))
        self._probe_rows = probe = self.training_rows(rows[kept])
        self._probe_predictions = measured.prediction[kept] if self.exact else self._predict(probe)
        self._slack = measured.tolerance[kept] if self.exact else self._level
        self._sample = rows, kept

    def training_rows(self, rows: Array | None = None) -> Queries:
        """Return the training rows at these positions as queries; by default all."""
        queries = Queries(self.data.X, self.data.init_score)
        return queries if rows is None else queries.take(rows)

    @property
    def positive_class(self) -> Any:
        """The class explained; None in regression."""
        classes = [] if self.route.classes is None else np.asarray(self.route.classes).tolist()
        return classes[self.data.class_position(classes)] if classes else None

    def _judge(self, measured: Measured, data: TrainingData) -> None:
        gap = self.gap
        if not np.isfinite(gap):
            raise UnsupportedEstimatorError(
                "The weights are not finite. Scale the features or raise the penalty, and refit."
            )
        if self.route.exact and measured.misses.any():
            miss = (
                f"the weights miss its fitted values by up to {largest(measured.error):.3g}, "
                f"where their spread is {self.spread:.3g}"
            )
            if not self.route.verified:
                raise ReconstructionError(miss)
            reason = f"What it stores follows from these data, yet {miss}"
            data.require_approximate(reason, _ALTERED)
            self.route, self.exact = self.route.inexact(Inexact(_ALTERED)), False
        if (how := self.route.shortcoming) is not None:
            beyond_rounding = gap - largest(measured.tolerance)
            # A converged fit may well be flat, so it is judged against y too.
            yardstick = self.spread if how.max_gap <= NOTICEABLE else self._wider_spread
            if beyond_rounding > how.max_gap * yardstick:
                raise NeedsApproximation("Its solver is not at the optimum", how.advice)
            if beyond_rounding > NOTICEABLE * self._visible_spread:
                self.warning = self._gap_warning(gap, "typically")
            return
        spread = self._wider_spread
        if np.median(measured.tolerance) > NOTICEABLE * spread:
            if gap > ROUNDING_NOISE * spread:
                raise UnsupportedEstimatorError(
                    f"The weights miss the fitted values by {gap:.3g}, and this fit is so "
                    "ill-conditioned that it may be rounding noise. Centre y, scale the "
                    "features, drop collinear ones or use float64, and refit. (If it is sound, "
                    "then these are not its training data.)"
                )
            self.exact = False
            self.warning = ApproximationWarning(
                f"Rounding in the model may reach {np.median(measured.tolerance):.2g}, over 1% of "
                "the spread of y, so the weights cannot be proved exact. Centre y, scale the "
                "features or use float64, and refit."
            )

    def _gap_warning(self, gap: float, when: str) -> Warning:
        varies = self.spread and self.spread == self._visible_spread
        share = f", {gap / self.spread:.1%} of the spread of its fitted values" if varies else ""
        how = self.route.shortcoming or Inexact("")
        return how.warning(
            f"The weights miss the model {when} by {gap:.3g}{share}. The gap is in W.error. "
            f"{how.advice}".strip()
        )

    def _predict(self, queries: Queries) -> Array:
        n_rows = count_rows(queries.X)
        # Ensembles with no n_jobs of their own then use ours.
        threaded = self.data.n_jobs is not None and n_rows >= _MIN_ROWS_FOR_THREADS
        with parallel_config("threading", n_jobs=self.data.n_jobs) if threaded else nullcontext():
            return self.route.ask(queries.X, **queries.given)

    def measure(self, queries: Queries) -> Measured:
        """Explain some rows, without judging the result."""
        prediction = self._predict(queries)  # first, so that the model validates the rows
        return self._compare(self.route.evaluate(queries.X, **queries.given), prediction)

    def _compare(self, terms: Terms, prediction: Array) -> Measured:
        target = self.route.target
        if terms.weights.shape != (len(prediction), len(target)):
            raise ReconstructionError(
                f"the weights have shape {terms.weights.shape}, and should have "
                f"{(len(prediction), len(target))}"
            )
        error = prediction - terms.weights.dot(target) - terms.offset
        own = _PREDICTION_EPS * np.abs(np.nan_to_num(prediction))
        return Measured(terms, prediction, error, terms.rounding + self._level + own)

    def explain(self, queries: Queries) -> Measured:
        """Explain some rows, and raise if the route misses."""
        if not self.exact:
            self._require_unchanged()
        return self._require_match(self.measure(queries))

    def explain_out_of_bag(self) -> Measured:
        """Do the same for each training row, by the members that did not see it."""
        assert self.route.out_of_bag is not None
        self.explain(self._probe_rows)
        return self._require_match(self._compare(*self.route.out_of_bag()))

    def target_of(self, y: Array) -> Array:
        """Return the target that further rows of y would have; 0 where an outcome is unknown."""
        route, data = self.route, self.data
        y = y.reshape(len(y), *data.y.shape[1:])
        known = pd.notna(y if y.ndim == 1 else y[:, data.column])
        target = np.zeros(len(y))
        if route.classes is not None:
            chosen = np.zeros(len(y), dtype=bool)
            chosen[known] = y[known] == route.classes[data.class_position(route.classes)]
            return np.where(chosen, 1.0, -1.0 if route.has_signed_target else 0.0)
        if known.any():
            rows = np.where(pd.notna(y[known]), y[known], data.y[0]).astype(float)
            if route.scale != "transformed":
                target[known] = rows if rows.ndim == 1 else data.pick_column(rows)
            elif route.transform_target is not None:
                with np.errstate(all="ignore"), suppress(ValueError):  # outside its domain
                    target[known] = route.transform_target(rows)
        return np.nan_to_num(target, nan=0, posinf=0, neginf=0)

    def validate(self, X: Rows | None) -> None:
        """Refuse a model that has changed, and rows that it does not accept."""
        self._require_unchanged()
        if X is not None:
            self._predict(Queries(X))

    def _require_unchanged(self) -> None:
        def has_moved(now: Array) -> bool:
            gaps = np.abs(now - self._probe_predictions)
            return bool((gaps > SAME_NUMBER * np.abs(now) + self._slack).any())

        # Some predictions depend on their batch, so the rows get a second try in their first one.
        rows, kept = self._sample
        if has_moved(self._predict(self._probe_rows)) and has_moved(
            self._predict(self.training_rows(rows))[kept]
        ):
            raise ReconstructionError(CHANGED)

    def _require_match(self, measured: Measured) -> Measured:
        if self.route.exact and measured.misses.any():
            self._require_unchanged()
            count, gap = measured.misses.sum(), largest(measured.error)
            miss = f"The weights miss {count} of the model's predictions, by up to {gap:.3g}."
            if not self.route.verified:
                raise ReconstructionError(
                    f"{miss} Either the model has changed since fit (call fit again), or fit was "
                    "given only part of the training rows."
                )
            if not self.data.approximate:
                raise UnsupportedEstimatorError(
                    f"{miss} {_ALTERED} With approximate=True the gap is reported in W.error."
                )
        return measured

    def warn_of(self, error: Array, stacklevel: int = 3) -> None:
        """Warn if an error is large enough to show."""
        gap, spread = largest(error), self._wider_spread if self.exact else self._visible_spread
        if gap > NOTICEABLE * spread + self._level:
            warnings.warn(self._gap_warning(gap, "at worst"), stacklevel=stacklevel)
