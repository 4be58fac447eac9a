"""The reconstruction check: ``prediction = W @ target + offset``, measured on every call."""

import warnings
from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np
from joblib import parallel_config

from skdual._containers.weights import largest
from skdual._errors import NeedsApproximation
from skdual._inputs import count_rows, private_copy, take_rows
from skdual._typing import Array, Rows
from skdual.adapters._route import Route, TrainingData
from skdual.adapters._verify import DOUBLE, NOTICEABLE
from skdual.exceptions import ApproximationWarning, ReconstructionError, UnsupportedEstimatorError
from skdual.operators import Terms

#: Adapters compare what the model stores about every row, so a sample is enough here.
_N_CHECKED = 512
_N_WITNESSES = 8
_MIN_ROWS_FOR_THREADS = 2000
CHANGED = "The model has changed since this explainer was fitted. Call fit again."
_ALTERED = (
    "Its predict may alter the result, as by clipping, or its settings may have changed after "
    "training: explain the plain model, as it was fitted."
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
        X, self.route, self._n_jobs = data.X, route, data.n_jobs
        self._approximate = data.approximate
        self._level = DOUBLE * 8 * np.abs(route.target).max()
        n_rows = count_rows(X)
        rows = np.unique(np.linspace(0, n_rows - 1, min(n_rows, _N_CHECKED)).astype(int))
        sample = X if len(rows) == n_rows else take_rows(X, rows)
        measured = self.measure(sample)
        known = np.isfinite(measured.prediction)
        self.spread = float(measured.prediction[known].std()) if known.any() else 0.0
        # Rounding is judged against y too. A constant y has no spread to lose.
        self._wider_spread = (
            max(self.spread, route.target.std()) if np.ptp(route.target) else np.inf
        )
        self.exact = route.exact
        self.warning: Warning | None = None
        #: The root mean square of the error on the sample.
        self.gap = float(np.sqrt(np.mean(measured.error[known] ** 2))) if known.any() else 0.0
        self._judge(measured, data)
        # An error cannot tell a changed model from a fault of the route, so some rows are kept.
        kept = np.arange(0, len(rows), -(-len(rows) // _N_WITNESSES))
        self._witnesses = take_rows(sample, kept)
        self._testimony = (
            measured.prediction[kept] if self.exact else self._predict(self._witnesses)
        )
        self._slack = measured.tolerance[kept] if self.exact else self._level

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
            data.require_approximate(
                f"What it stores follows from these data, yet {miss}", _ALTERED
            )
            self.route, self.exact = replace(self.route, exact=False, advice=_ALTERED), False
        if not self.route.exact:
            beyond_rounding = gap - largest(measured.tolerance)
            if beyond_rounding > self.route.max_gap * self._yardstick:
                raise NeedsApproximation("Its solver is not at the optimum", self.route.advice)
            if beyond_rounding > NOTICEABLE * self.spread:
                self.warning = self._gap_warning(gap, "typically")
            return
        spread = self._wider_spread
        if np.median(measured.tolerance) > NOTICEABLE * spread:
            if gap > spread / 4:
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

    @property
    def _yardstick(self) -> float:
        """The spread that ``max_gap`` is a share of. A converged fit may well be flat."""
        return self.spread if self.route.max_gap <= NOTICEABLE else self._wider_spread

    def _gap_warning(self, gap: float, how: str) -> Warning:
        share = (
            f", {gap / self.spread:.1%} of the spread of its fitted values" if self.spread else ""
        )
        return self.route.warning(
            f"The weights miss the model {how} by {gap:.3g}{share}. The gap is in W.error. "
            f"{self.route.advice}".strip()
        )

    def _predict(self, X: Rows) -> Array:
        n_rows = count_rows(X)
        # Ensembles with no n_jobs of their own then use ours.
        threaded = self._n_jobs is not None and n_rows >= _MIN_ROWS_FOR_THREADS
        with parallel_config("threading", n_jobs=self._n_jobs) if threaded else nullcontext():
            # The model gets a copy: steps with copy=False edit their input.
            return np.array(self.route.predict(private_copy(X)), dtype=float).reshape(n_rows)

    def measure(self, X: Rows) -> Measured:
        """Explain some rows, without judging the result."""
        prediction = self._predict(X)  # first, so that the model validates the rows
        return self._compare(self.route.evaluate(X), prediction)

    def _compare(self, terms: Terms, prediction: Array) -> Measured:
        target = self.route.target
        if terms.weights.shape != (len(prediction), len(target)):
            raise ReconstructionError(
                f"the weights have shape {terms.weights.shape}, and should have "
                f"{(len(prediction), len(target))}"
            )
        error = prediction - terms.weights.dot(target) - terms.offset
        tolerance = terms.rounding + self._level + 8 * DOUBLE * np.abs(np.nan_to_num(prediction))
        return Measured(terms, prediction, error, tolerance)

    def explain(self, X: Rows) -> Measured:
        """Explain some rows; raise if the route misses, and warn if it is far off."""
        if not self.exact:
            self._require_unchanged()
        return self._accept(self.measure(X))

    def explain_out_of_bag(self) -> Measured:
        """Do the same for each training row, by the members that did not see it."""
        assert self.route.out_of_bag is not None
        self.explain(self._witnesses)
        return self._accept(self._compare(*self.route.out_of_bag()))

    def _require_unchanged(self) -> None:
        now = self._predict(self._witnesses)
        if (np.abs(now - self._testimony) > 1e-9 * np.abs(now) + self._slack).any():
            raise ReconstructionError(CHANGED)

    def _accept(self, measured: Measured) -> Measured:
        gap = largest(measured.error)
        if self.route.exact and measured.misses.any():
            self._require_unchanged()
            count = measured.misses.sum()
            miss = f"The weights miss {count} of the model's predictions, by up to {gap:.3g}."
            if not self.route.verified:
                raise ReconstructionError(
                    f"{miss} Either the model has changed since fit (call fit again), or fit was "
                    "given only part of the training rows."
                )
            if not self._approximate:
                raise UnsupportedEstimatorError(
                    f"{miss} {_ALTERED} With approximate=True the gap is reported in W.error."
                )
        spread = self._wider_spread if self.exact else self.spread
        if gap > NOTICEABLE * spread + self._level:
            warnings.warn(self._gap_warning(gap, "at worst"), stacklevel=4)
        return measured
