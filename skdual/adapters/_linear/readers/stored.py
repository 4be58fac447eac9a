"""A linear model from another library, as its reader describes it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from skdual._sklearn.walk import transform
from skdual._typing import Array, Rows
from skdual.adapters import Route, TrainingData
from skdual.adapters._links import Link


@dataclass(frozen=True)
class OtherLink(Link):
    """A link such as the probit, from its library's functions. ``derivative`` is the score's."""

    inverse: Callable[[Array], Array]
    function: Callable[[Array], Array]
    derivative: Callable[[Array], Array]
    scale = "link"

    def mean(self, scores: Array) -> Array:
        return np.reshape(self.inverse(scores.ravel()), scores.shape)

    def score(self, means: Array) -> Array:
        return np.reshape(self.function(means.ravel()), means.shape)

    def tangent(self, means: Array) -> Array:
        return np.reshape(1 / self.derivative(means.ravel()), means.shape)


@dataclass(frozen=True)
class StoredModel:
    """``link.score(prediction) = transform(steps, X) @ coef + intercept + init_score``.

    Attributes
    ----------
    ask : from rows, whether the raw score is wanted, and any initial scores, to the model's output
    classes : 0 and 1, if the prediction is the probability of the second
    """

    steps: tuple[Any, ...]
    intercept: float
    coef: Array
    link: Link
    ask: Callable[[Rows, bool, Array | None], Array]
    classes: Any = None

    def wrap(self, route: Route, data: TrainingData) -> Route:
        """Turn a route from the design into one from the user's rows."""
        on_link = route.scale not in ("response", "probability")
        is_first = self.classes is not None and not data.class_position(self.classes)

        def predict(X: Rows, init_score: Array | None = None) -> Array:
            values = self.ask(X, on_link, init_score)
            return (not on_link) - values if is_first else values

        embed = route.embed
        return replace(
            route,
            weights=lambda X, **given: route.weights(transform(self.steps, X), **given),
            predict=predict,
            build_form=lambda: route.form().after(*self.steps),
            embed=embed and (lambda X: embed(None if X is None else transform(self.steps, X))),
        )
