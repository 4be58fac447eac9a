"""What an adapter returns."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from skdual._errors import ContractError, refuse_split
from skdual._inputs import count_rows, is_float32, private_copy
from skdual._shapley.form import Form
from skdual._tolerances import PREDICTION_ROUNDINGS
from skdual._typing import Array, Rows
from skdual.adapters._data import TrainingData
from skdual.exceptions import ApproximationWarning
from skdual.operators import Entries, Terms

#: The training rows whose predictions are kept, to tell later whether the model has changed.
N_PROBE_ROWS = 8


class Sample(NamedTuple):
    """Positions of training rows, with their terms and the model's own predictions."""

    rows: Array
    terms: Terms
    prediction: Array


@dataclass(frozen=True)
class Inexact:
    """What a user is told about weights that only approximate their model.

    Attributes
    ----------
    advice : how to narrow the gap
    warning : the category of the warning about it
    max_gap : the share of the spread past which a gap needs ``approximate``
    """

    advice: str
    warning: type[Warning] = ApproximationWarning
    max_gap: float = np.inf


@dataclass(frozen=True)
class Route:
    """How one fitted model's predictions decompose.

    Parameters
    ----------
    name : str
        Becomes ``W.route``.
    weights : callable
        From query rows to their weights: a dense or sparse array, an ``Operator``, or ``Terms``.
    target : ndarray, optional
        One value for each training row. By default y; for a classifier the class indicator, or +1
        and -1 if ``scale`` is "log_odds" or "margin".
    offset : callable, optional
        From query rows to the part of the prediction outside the outcomes.
    predict : callable, optional
        By default the model's ``predict``, ``predict_proba`` or ``decision_function``, according to
        ``scale``.
    scale : str
        "response", "probability", "log_odds", "margin", "log", "link" or "transformed".
    exact : bool
        Exact routes must match the model to rounding; others warn past 1%.
    advice : str
        On an inexact route, how to narrow the gap.
    warning : type
        The category of the warning about that gap.

    Notes
    -----
    ``predict(X) = weights(X) @ target + offset(X)``.

    Examples
    --------
    >>> import numpy as np
    >>> mean = Route("mean", lambda X: np.full((len(X), 4), 0.25))
    >>> mean.evaluate([[3.0]]).weights.entries()
    array([[0.25, 0.25, 0.25, 0.25]])
    """

    name: str
    weights: Callable[..., Any]
    _: KW_ONLY
    target: Any = None
    offset: Callable[[Rows], Any] | None = None
    predict: Any = None
    scale: str = "response"
    exact: bool = True
    advice: str = ""
    warning: type[Warning] = ApproximationWarning
    #: The class labels, if the model has no ``classes_``.
    classes: Any = None
    #: Returns the training rows' out-of-bag terms, and the members' own predictions.
    out_of_bag: Callable[[], tuple[Terms, Array]] | None = None
    #: Returns these training rows, or some of them, with less work than ``predict`` would do.
    sample: Callable[[Array], Sample] | None = None
    #: Returns the predictions as features times parameters, from which they are split by feature.
    build_form: Callable[[], Form] | None = None
    #: Returns a linear model's attention embedding of some rows; None for the training rows.
    embed: Callable[[Rows | None], Array] | None = None
    #: From rows of y to their targets, on the "transformed" scale.
    transform_target: Callable[[Array], Array] | None = None
    #: Whether the data were compared with what the model stores, so that a miss is not theirs.
    verified: bool | None = None
    #: As in :class:`Inexact`.
    max_gap: float = np.inf
    #: The ``predict`` that ``build_route`` left, by which it knows a route that is passed on.
    built_predict: Any = None

    def __post_init__(self) -> None:
        if not (callable(self.weights) and (self.offset is None or callable(self.offset))):
            raise ContractError("A route's weights and offset must be functions of the query rows.")

    def with_weights(self, weights: Callable[..., Any], **fields: Any) -> "Route":
        """Return a wrapper's route: these weights, with this route's scale and exactness.

        Parameters
        ----------
        weights : callable
            From query rows to their weights and offset.
        **fields
            Other fields to set.

        Returns
        -------
        Route
            A route that is checked against the wrapper, and not against the model inside.
        """
        of_inner_model = ("offset", "predict", "out_of_bag", "sample", "build_form", "embed")
        cleared: dict[str, Any] = dict.fromkeys(of_inner_model)
        return replace(self, weights=weights, **cleared | fields)

    def on_rows(self, rows: Array, data: TrainingData, classes: Any = None) -> "Route":
        """Return a wrapper's route, whose model was fitted on some of the training rows.

        Parameters
        ----------
        rows : ndarray of int
            Their positions. A row that is there twice gets both weights.
        data : TrainingData
            All training rows.
        classes : array-like, optional
            Their class labels, if the model had others.

        Returns
        -------
        Route
            A route with zero weight on the other rows.
        """
        classes = self.classes if classes is None else classes
        target = (
            None if classes is None else data.class_target(classes, signed=self.has_signed_target)
        )
        embed = self.embed
        return self.with_weights(
            lambda X, **given: self.evaluate(X, **given).placed(rows, len(data.y)),
            target=target,
            build_form=lambda: self.form().on_rows(rows, len(data.y)),
            embed=embed and (lambda X: embed(data.X if X is None else X)),
        )

    def form(self) -> Form:
        """Return the form that splits the predictions by feature, or refuse.

        :meta private:
        """
        if self.build_form is None:
            raise refuse_split(f"The {self.name} route", "it has no formula for one")
        return self.build_form()

    def inexact(self, how: Inexact | None) -> "Route":
        """Return this route as an approximation; unchanged for None.

        Parameters
        ----------
        how : Inexact or None
            What to tell the user.

        Returns
        -------
        Route
            The route, marked so.
        """
        if how is None:
            return self
        return replace(self, exact=False, **vars(how))

    @property
    def shortcoming(self) -> Inexact | None:
        """How this route falls short of exact; None if it does not."""
        return None if self.exact else Inexact(self.advice, self.warning, self.max_gap)

    @property
    def has_signed_target(self) -> bool:
        """Whether the classes are coded +1 and -1, so that 0 is neutral and nothing is centred."""
        return self.classes is not None and bool(self.target.min() < 0)

    def ask(self, X: Rows, **given: Array) -> Array:
        """Return the model's own predictions. It gets a copy, since some steps edit their input.

        :meta private:
        """
        values = self.predict(private_copy(X), **given)
        return np.array(values, dtype=float).reshape(count_rows(X))

    def evaluate(self, X: Rows, **given: Array) -> Terms:
        """Return the weights and offset of these queries.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix
            The rows, in the form that the model takes.
        **given
            The queries' ``init_score``, if the training data have one.

        Returns
        -------
        Terms
            The weights, the offset and the rounding to allow.
        """
        terms = self.weights(X, **given)
        if not isinstance(terms, Terms):
            terms = self._with_default_rounding(terms, is_float32(X) or is_float32(terms))
        if self.offset is not None:
            terms = replace(terms, offset=terms.offset + np.ravel(self.offset(X)))
        return terms

    def _with_default_rounding(self, weights: Any, in_float32: bool) -> Terms:
        """Allow a model that states no rounding half the digits of its spread."""
        terms = Terms.of(weights)
        if self.target is None:
            return terms
        size = abs(terms.weights.matrix).sum(axis=1) if isinstance(terms.weights, Entries) else 1
        rel_eps = np.finfo(np.float32 if in_float32 else np.float64).eps
        level = 2 * PREDICTION_ROUNDINGS * rel_eps * np.abs(self.target).max()
        rounding = np.sqrt(rel_eps) * self.target.std() + level
        return replace(terms, rounding=terms.rounding + rounding * np.maximum(size, 1))
