"""The one rule by which a model with a link, or with a robust loss, weighs its outcomes.

The reference m0 is a mean of the outcomes, with shares u, and f0 is its score. With
``slope = (m(f) - m0) / (f - f0)``, every negative gradient ``gain * (y - m(f))`` equals

    gain * ((y - m0) - slope * (f - f0))

Once gains and slopes are frozen, a fit is linear in y, and ``f(x) - f0 = K @ (y - m0)``. So

    W = u + slope(x) * K (I - 1 u')    for the mean, and
    W = K (I - 1 u')                   for the score.

Each family of models supplies its K. Arrays of scores are outputs by rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from skdual._inputs import read_only
from skdual._shapley.bases import Basis
from skdual._shapley.form import LEVEL, OFFSET, Form, Part
from skdual._typing import Array, Matrix, Rows
from skdual.adapters._data import TrainingData
from skdual.adapters._links import IDENTITY, LOG, SOFTMAX, Link
from skdual.operators import Factored, ParameterMap, Terms
from skdual.operators._base import indicator
from skdual.operators._reference import AroundMean, OneClass


class Reference:
    """The mean from which outcomes and scores are measured.

    Under a log link an initial score is the log of an exposure. Each row's reference is then its
    exposure times the pooled rate.
    """

    def __init__(
        self, link: Link, outcomes: Array, weights: Array, init_score: Array | None = None
    ) -> None:
        self.link, self.outcomes = link, outcomes
        self.exposure = self.exposure_of(init_score, len(weights))
        self.shares = weights / (weights @ self.exposure)
        self.rate = (outcomes @ self.shares)[:, None]
        #: f0, at an exposure of one.
        self.level = link.score(self.rate)

    def exposure_of(self, init_score: Array | None, n_rows: int) -> Array:
        """Return how many times the rate each row's reference is."""
        if init_score is None or self.link is not LOG:
            return np.ones(n_rows)
        return np.asarray(np.exp(init_score[0]))

    def origin(self, init_score: Array | None = None) -> Array:
        """Return each row's f0."""
        return (
            self.level + init_score if init_score is not None and self.link is LOG else self.level
        )

    def beyond(self, init_score: Array | None) -> Array | float:
        """Return the initial scores that are no exposure, and so are offset."""
        return 0.0 if init_score is None or self.link is LOG else init_score

    @cached_property
    def deviations(self) -> Array:
        """Each training row's ``y - m0``."""
        return np.asarray(self.outcomes - self.rate * self.exposure)


@dataclass(frozen=True)
class Output:
    """The mean or the score that is to be explained.

    Attributes
    ----------
    classes, position : the class labels and the chosen one; None and 0 in regression
    on_link : whether it is the score
    """

    reference: Reference
    classes: Any
    position: int
    on_link: bool

    @classmethod
    def chosen(cls, reference: Reference, data: TrainingData, classes: Any) -> "Output":
        """Return the one that the user asks for."""
        position = 0 if classes is None else data.class_position(classes)
        on_link = data.scale == "link" and reference.link is not IDENTITY
        return cls(reference, classes, position, on_link)

    @property
    def scale(self) -> str:
        """The route's scale."""
        if self.on_link:
            return self.reference.link.scale
        return "response" if self.classes is None else "probability"

    @cached_property
    def contrast(self) -> Array:
        """What each score counts for in the chosen one. Two classes have one log-odds."""
        n_scores = len(self.reference.level)
        if self.classes is None or len(self.classes) > 2:
            return np.eye(1, n_scores, self.position).ravel()
        return np.array([-1.0, 1.0] if self.position else [1.0, -1.0])[-n_scores:]

    def pick(self, values: Array) -> Array:
        """Return the chosen output, from all scores or from all means."""
        return np.asarray(self.contrast @ values) if self.on_link else self._pick_mean(values)

    def _pick_mean(self, values: Array) -> Array:
        if self.classes is not None and len(values) == 1:
            return np.asarray(values[0] if self.position else 1 - values[0])
        return np.asarray(values[self.position])

    @cached_property
    def target(self) -> Array:
        """The outcomes, or the indicator of the chosen class."""
        return read_only(np.array(self._pick_mean(self.reference.outcomes)))

    def factors(self, scores: Array, init_score: Array | None = None) -> Array:
        """Return what each query's output gains for a unit of the rate, and of each ``f - f0``."""
        reference, n_rows = self.reference, scores.shape[1]
        if self.on_link:
            return np.outer(np.r_[0, self.contrast], np.ones(n_rows))
        slopes = self.slopes(scores, reference.origin(init_score))
        return np.vstack([reference.exposure_of(init_score, n_rows), slopes])

    def slopes(self, scores: Array, origin: Array) -> Array:
        """Return the slopes of the chosen mean in each score, on the line from ``origin``."""
        return self.reference.link.slopes_of(
            1 if self.classes is None else self.position, scores, origin
        )


@dataclass(frozen=True)
class FrozenFit:
    """A model whose scores are ``f0 + start + features @ (fit(y - m0) + constant)``.

    Attributes
    ----------
    target_map : from the target to the rate, and then to ``fit(y - m0)``
    owners : the score that each parameter belongs to
    start : for each score, as a column
    """

    output: Output
    target_map: ParameterMap
    owners: Array
    constant: Array
    start: Array

    @classmethod
    def of(
        cls, output: Output, fit: ParameterMap, owners: Array, constant: Array, start: Array
    ) -> "FrozenFit":
        """Describe a model by ``fit``, which takes each row's deviations in turn."""
        reference, deviations = output.reference, output.reference.deviations
        if len(deviations) > 1 or output.contrast[0] < 0:
            chosen = deviations[output.position] if len(deviations) > 1 else -deviations[0]
            if not chosen.all():  # a class without weight has no outcomes to rest on
                constant = constant + fit.parameters((deviations * (chosen == 0)).T.ravel())
            ratios = np.divide(deviations, chosen, out=0 * deviations, where=chosen != 0)
            fit = OneClass(fit, ratios.T.copy(), reference.shares)
        around = AroundMean(fit, reference.shares, reference.exposure)
        return cls(output, around, owners, constant, start)

    def by_score(self, features: Matrix, parameters: Array) -> Array:
        """Return the scores that these parameters give."""
        columns = indicator(self.owners, len(self.output.contrast), parameters).toarray()
        return np.asarray(features @ columns).T

    def terms(
        self,
        features: Matrix,
        scores: Array,
        rounding: Array | None = None,
        init_score: Array | None = None,
    ) -> Terms:
        """Return the terms of queries with these scores, which ``rounding`` may have moved."""
        output, reference = self.output, self.output.reference
        factors = output.factors(scores, init_score)
        rest = self.by_score(features, self.constant) + self.start + reference.beyond(init_score)
        reach = np.abs(factors[1:])
        if output.on_link:
            rest += reference.origin(init_score)
        else:
            if reference.link is SOFTMAX:  # the slopes ignore a shared term, up to rounding
                rest = rest - rest[0]
            # The model's own rounding moves its mean along the tangent.
            reach += np.abs(reference.link.tangent(reference.link.mean(scores))).max(axis=0)
        operator = Factored(self._scaled(features, factors), self.target_map)
        error = 0.0 if rounding is None else (reach * rounding).sum(axis=0)
        return Terms.of(operator, (factors[1:] * rest).sum(axis=0), error)

    def form(
        self,
        bases: Sequence[Basis],
        stored: Array,
        scores_of: Callable[[Rows, Array | None], Array],
        read: Callable[[Rows], Any] | None = None,
        outputs: Any = slice(None),
    ) -> Form:
        """Return the form, given each score's basis and the parameters that the model has.

        ``scores_of`` takes queries and any initial scores, of which only ``outputs`` count.
        """
        output, reference = self.output, self.output.reference

        def factors(X: Rows, init_score: Array | None = None) -> Array:
            own = None if init_score is None else init_score.T[outputs]
            each = output.factors(scores_of(X, own), own)
            return np.vstack([each, (each[1:] * (self.start + reference.beyond(own))).sum(axis=0)])

        def slopes(before: Rows, X: Rows, init_score: Array | None = None) -> list[Any]:
            own = None if init_score is None else init_score.T[outputs]
            return [0, *output.slopes(scores_of(X, own), scores_of(before, own)), 0]

        def start(X: Rows, init_score: Array | None = None) -> list[Any]:
            level = output.pick(self.start + reference.level)
            return [level if init_score is None else level + output.pick(init_score.T[outputs])]

        scores = [Part(each, 1 + np.flatnonzero(self.owners == k)) for k, each in enumerate(bases)]
        rest = Form.sum([OFFSET], factors=start) if output.on_link else OFFSET
        return Form(
            [Part(LEVEL, slice(1)), *scores, Part(rest, slice(0))],
            self.target_map,
            np.r_[0, self.constant],
            np.r_[reference.shares @ output.target, stored],
            np.r_[0, output.contrast, 1] if output.on_link else factors,
            slopes,
            read=read,
        )

    def _scaled(self, features: Matrix, factors: Array) -> Matrix:
        if not sparse.issparse(features):
            return np.hstack([factors[:1].T, features * factors[1:].T[:, self.owners]])
        rows = np.repeat(np.arange(features.shape[0]), np.diff(features.indptr))
        values = features.data * factors[1 + self.owners[features.indices], rows]
        scaled = sparse.csr_array((values, features.indices, features.indptr), features.shape)
        return sparse.hstack([sparse.csr_array(factors[:1].T), scaled], format="csr")
