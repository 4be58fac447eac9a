"""Kinds of error that the package tells apart. Users catch their public bases."""

from typing import Any, NamedTuple

from skdual.exceptions import UnsupportedEstimatorError


class InputError(ValueError):
    """An argument is at fault, and the message says how."""


class ContractError(TypeError):
    """An adapter returned something that is no route."""


class NeedsApproximation(UnsupportedEstimatorError):
    """There are no exact weights. Whether approximate ones are worth offering is measured later."""

    def __init__(self, reason: str, remedy: str = "") -> None:
        super().__init__(f"{reason}, so exact weights cannot be had. {remedy}".strip())


class ReplayError(NeedsApproximation):
    """The fit could not be followed on these rows, although they may be the right ones."""


class NoFeatureSplit(UnsupportedEstimatorError):
    """The model has weights, but they cannot be split among its features."""


class NotLinear(UnsupportedEstimatorError):
    """The model has no coefficients to read."""


class Cause(NamedTuple):
    """Why a fit cannot be followed, and what to do about it."""

    reason: str
    remedy: str


#: The reasons and remedies for settings that several libraries have.
DART = Cause(
    "each round drops and rescales earlier trees",
    "Refit with the usual booster, and subsampling instead",
)
RANKING = Cause(
    "it learns from pairs of rows, and not from their outcomes", "Fit a regressor to the grades"
)


def refuse_setting(model: Any, setting: str, why: str, remedy: str) -> UnsupportedEstimatorError:
    """Return the error for a setting that has no route."""
    return UnsupportedEstimatorError(
        f"{type(model).__name__} with {setting} has no route to weights: {why}. {remedy}."
    )


def refuse_split(subject: str, why: str, remedy: str = "") -> NoFeatureSplit:
    """Return the error for weights that have no split by feature."""
    return NoFeatureSplit(
        f"{subject} has no split by feature: {why}. {remedy and remedy + '. '}explain_similarity "
        "still sets each query's values beside those of its similar rows."
    )


def refuse_init_score(model: Any) -> InputError:
    """Return the error for initial scores that a model cannot have been trained with."""
    return InputError(
        f"{type(model).__name__} takes no init_score; boosting libraries and GLMs with an offset "
        "do. For an exposure, fit y / exposure with sample_weight=exposure."
    )
