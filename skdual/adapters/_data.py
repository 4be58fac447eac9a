"""What an adapter receives: the training data, and the output to explain."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from skdual._errors import InputError, NeedsApproximation, ReplayError
from skdual._inputs import read_only, take_rows
from skdual._typing import Array, Rows
from skdual.exceptions import ReconstructionError, UnsupportedEstimatorError


@dataclass(frozen=True)
class TrainingData:
    """The data that a model was fitted on.

    Parameters
    ----------
    X : array-like, DataFrame or sparse matrix
        The rows as this model saw them, after any pipeline steps.
    y : ndarray
        1-D, unless the model has several targets.
    sample_weight : ndarray, optional
        One weight for each row.
    output : int or label, optional
        The position of the target column, or the label of the class, to explain.
    approximate : bool
        Whether the user accepts an approximation.
    n_jobs : int, optional
        The number of threads to use.
    scale : {"response", "link"}
        Whether the user wants a model's mean explained, or its raw score.
    init_score : ndarray, optional
        The scores that training started from, as rows by outputs. Only adapters registered with
        ``takes_init_score`` get any.

    Examples
    --------
    >>> import numpy as np
    >>> TrainingData(np.eye(2), np.array([[1, 10], [2, 20]]), output=1).outcomes
    array([10., 20.])
    """

    X: Rows
    y: Array
    sample_weight: Array | None = None
    output: Any = None
    approximate: bool = False
    n_jobs: int | None = None
    scale: str = "response"
    init_score: Array | None = None
    #: The relative error of X, where a pipeline step's output had to be rebuilt.
    rounding: float = 0.0
    #: Whether a pipeline step recorded another number of rows, which calls for proof.
    doubtful: bool = False
    #: Whether a pipeline has other rows to try, should the fit not be followed on these.
    tentative: bool = False

    @property
    def weights(self) -> Array:
        """The sample weights, or ones."""
        return np.ones(len(self.y)) if self.sample_weight is None else self.sample_weight

    @property
    def n_targets(self) -> int:
        """The number of columns of y."""
        return 1 if self.y.ndim == 1 else int(self.y.shape[1])

    @property
    def column(self) -> int:
        """The position of the target to explain."""
        output = 0 if self.output is None and self.n_targets == 1 else self.output
        if not isinstance(output, Integral) or not 0 <= int(output) < self.n_targets:
            raise InputError(
                f"A WeightMatrix explains one target. Pass output= one of "
                f"{list(range(self.n_targets))}; got {self.output!r}."
            )
        return int(output)

    @cached_property
    def outcomes(self) -> Array:
        """The chosen column of y, as floats."""
        return read_only(np.array(self.y.reshape(len(self.y), -1)[:, self.column], dtype=float))

    def pick(self, per_target: Any) -> Any:
        """Return the chosen target's entry, from an array with targets on its first axis.

        Parameters
        ----------
        per_target : array-like
            One entry for each target.

        Returns
        -------
        object
            The chosen entry.
        """
        if len(per_target) != self.n_targets:
            raise ReconstructionError(
                f"the model has {len(per_target)} targets and y has {self.n_targets}; "
                "pass all columns of y, and choose one with output="
            )
        return per_target[self.column]

    def pick_column(self, values: Any) -> Array:
        """Return the chosen target's column of an array over rows.

        Parameters
        ----------
        values : array-like
            Rows by targets.

        Returns
        -------
        ndarray
            The column, as floats.
        """
        values = np.asarray(values)
        return np.asarray(self.pick(values.reshape(len(values), -1).T), dtype=float)

    def class_position(self, classes: Any) -> int:
        """Return the position of the class to explain.

        Parameters
        ----------
        classes : array-like
            The model's class labels.

        Returns
        -------
        int
            Its position among ``classes``.
        """
        return class_position(classes, self.output)

    def class_codes(self, classes: Any) -> Array:
        """Return the position of each row's label among ``classes``.

        Parameters
        ----------
        classes : array-like
            The model's class labels.

        Returns
        -------
        ndarray of int
            One position for each row.
        """
        if self.y.ndim > 1 or isinstance(classes, list):
            raise UnsupportedEstimatorError(
                "Classifiers with several label columns have no route. Fit and explain "
                "one classifier for each column."
            )
        codes = np.full(len(self.y), -1)
        for position, label in enumerate(classes):
            codes[self.y == label] = position
        if codes.min() < 0:
            raise ReconstructionError(
                f"y holds the label {self.y[codes < 0].tolist()[0]!r}, which is not among "
                f"the model's classes {np.asarray(classes).tolist()}"
            )
        return codes

    def class_target(self, classes: Any, *, signed: bool) -> Array:
        """Return 1 for rows of the chosen class, and 0 (or -1, if signed) for others.

        Parameters
        ----------
        classes : array-like
            The model's class labels.
        signed : bool
            Whether other rows get -1.

        Returns
        -------
        ndarray
            One value for each row.
        """
        chosen = self.class_codes(classes) == self.class_position(classes)
        return np.where(chosen, 1.0, -1.0 if signed else 0.0)

    def class_indicators(self, classes: Any, n_scores: int = 1) -> Array:
        """Return rows by scores: one column for two classes, else one for each.

        Parameters
        ----------
        classes : array-like
            The model's class labels.
        n_scores : int
            2 if the model has a score for each of two classes.

        Returns
        -------
        ndarray
            One where a row is of the class that the column scores, and else zero.
        """
        scores = 1 if len(classes) == 2 and n_scores == 1 else np.arange(len(classes))
        return np.asarray(self.class_codes(classes)[:, None] == scores, dtype=float)

    def initial_scores(self, n_outputs: int) -> Array | None:
        """Return ``init_score`` as outputs by rows, if there is one.

        Parameters
        ----------
        n_outputs : int
            The number of raw scores that the model has for each row.

        Returns
        -------
        ndarray or None
            One row for each output.
        """
        if self.init_score is not None and self.init_score.shape[1] != n_outputs:
            raise InputError(
                f"init_score has {self.init_score.shape[1]} values for each row, and the model has "
                f"{n_outputs} scores. Pass one column for each."
            )
        return None if self.init_score is None else self.init_score.T

    def subset(self, rows: Array) -> "TrainingData":
        """Return the data of the rows at these positions.

        Parameters
        ----------
        rows : ndarray of int
            Positions among the training rows.

        Returns
        -------
        TrainingData
            The same settings, on these rows.
        """
        weights = None if self.sample_weight is None else self.sample_weight[rows]
        scores = None if self.init_score is None else self.init_score[rows]
        X, y = take_rows(self.X, rows), self.y[rows]
        return replace(self, X=X, y=y, sample_weight=weights, init_score=scores)

    def require_approximate(self, reason: str, remedy: str) -> None:
        """Refuse, unless the user accepts an approximation.

        Parameters
        ----------
        reason : str
            Why there are no exact weights.
        remedy : str
            What the user can do about it.
        """
        if not self.approximate:
            raise NeedsApproximation(reason, remedy)

    def allow_failed_replay(self, reason: str, remedy: str) -> None:
        """Refuse a fit that could not be followed, unless the user accepts an approximation.

        Parameters
        ----------
        reason : str
            Why there are no exact weights.
        remedy : str
            What the user can do about it.
        """
        if self.tentative or not self.approximate:
            raise ReplayError(reason, remedy)


def class_position(classes: Any, output: Any) -> int:
    """Return the position of ``output`` among the classes; by default, the last of two."""
    labels = np.asarray(classes).tolist()
    if output is None and len(labels) <= 2:
        return len(labels) - 1
    if output not in labels:
        raise InputError(
            "Only binary classification is supported without output=, as one class is "
            f"explained at a time. Pass output= one of {labels}."
            if output is None
            else f"The model has no class {output!r}. Pass output= one of {labels}."
        )
    return int(labels.index(output))


def class_score(scores: Any, position: int, n_classes: int) -> Array:
    """Return one class's entries from the last axis. Two classes share one signed score."""
    scores = np.asarray(scores, dtype=float)
    if n_classes > 2:
        return np.asarray(scores[..., position])
    return np.asarray((1 if position else -1) * (scores[..., 0] if scores.ndim > 1 else scores))
