"""Building a checked route, or else a refusal that tells the truth about why not."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError

from skdual._errors import ContractError, InputError, NeedsApproximation
from skdual._explainers.check import CheckedRoute
from skdual._inputs import private_copy
from skdual._sklearn.classes import is_sklearn
from skdual._tolerances import MEANINGLESS
from skdual.adapters import TrainingData, build_route
from skdual.adapters._registry import find_adapter
from skdual.exceptions import ReconstructionError, UnsupportedEstimatorError

#: These name their own cause. Warnings are raised where the user has made them errors.
_DELIBERATE = (
    ContractError,
    InputError,
    MemoryError,
    NotFittedError,
    UnsupportedEstimatorError,
    Warning,
)


def require_supported(model: Any) -> None:
    """Refuse a class without a route before anything is asked of it."""
    is_ours = not isinstance(model, type) and find_adapter(model)[1].is_ours
    if is_ours and is_sklearn(model, "Pipeline"):
        require_supported(model.steps[-1][1])


def checked_route(model: Any, data: TrainingData) -> CheckedRoute:
    """Return the model's route. Adapters give the evidence against it; this adds the remedy."""
    try:
        return _attempt(model, data)
    except NeedsApproximation as need:
        reason = f"{type(model).__name__}: {need}"
    rough = _attempt(model, replace(data, approximate=True))  # may yet find the data wrong
    share = rough.gap / rough.spread if rough.spread else np.inf if rough.gap else 0.0
    if share > MEANINGLESS:
        raise UnsupportedEstimatorError(
            f"{reason} approximate=True would give weights of little use, which typically miss it "
            f"by {100 * share:.3g}% of its spread. Check too that these are its training data."
        )
    raise UnsupportedEstimatorError(
        f"{reason} Pass approximate=True to accept weights that typically miss it by "
        f"{100 * share:.2g}% of its spread. The gap is then in W.error."
    )


def _attempt(model: Any, data: TrainingData) -> CheckedRoute:
    name = type(model).__name__
    try:
        return CheckedRoute(build_route(model, data), data)
    except ReconstructionError as error:
        given = data.sample_weight is not None
        weights = "the same sample_weight" if given else "any sample_weight it was given"
        if data.init_score is not None:
            weights += (
                ", and an init_score only if it had one (a raw score, so the log of an exposure)"
            )
        raise ReconstructionError(
            f"These are not the data that this {name} was fitted on: {error}. Pass the rows "
            f"used in training, all of them and in the same order, with {weights}. Settings "
            "changed after training have the same effect."
        ) from None
    except _DELIBERATE:
        raise
    except Exception as error:
        _raise_if_rows_are_invalid(model, data, error)
        raise UnsupportedEstimatorError(
            f"skdual cannot read this {name}: {type(error).__name__}: {error}. It may come from "
            "another version of its library, or have been put together by hand. Refit it here, or "
            "give it an adapter with skdual.register_adapter."
        ) from error


def _raise_if_rows_are_invalid(model: Any, data: TrainingData, error: Exception) -> None:
    """Let the model's own complaint through, if it does not accept X either."""
    if isinstance(error, AttributeError):
        return
    try:
        model.predict(private_copy(data.X))
    except Exception as own:
        if isinstance(own, type(error) | ValueError):
            raise own from None
