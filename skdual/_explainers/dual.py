"""The explainer of predictions by training rows."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from skdual._containers import Attribution, Axis, WeightMatrix, require_same_order
from skdual._containers.internals import Internals
from skdual._explainers.base import chosen_output
from skdual._explainers.by_feature import Pass, feature_attribution, joint_table
from skdual._explainers.check import CheckedRoute, Measured, Queries
from skdual._explainers.coefficients import coefficient_weights
from skdual._explainers.feature_split import FeatureSplit
from skdual._explainers.refusals import checked_route, require_supported
from skdual._explainers.similarity import similarity_table
from skdual._explainers.stand_in import StandIn
from skdual._inputs import (
    as_rows,
    column_labels,
    count_rows,
    named_columns,
    private_copy,
    read_init_score,
    read_outcomes,
    read_sample_weight,
    take_rows,
)
from skdual._sklearn.fitting import fit_clone, is_fitted
from skdual._typing import Rows
from skdual.adapters import TrainingData
from skdual.adapters._held import held_by
from skdual.exceptions import ReconstructionError, UnsupportedEstimatorError


class DualExplainer(StandIn, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Explain a model's predictions as weighted sums of its training outcomes.

    Parameters
    ----------
    estimator : object
        A fitted model is used as it is, and never changed. An unfitted one is cloned, its unset
        seeds are fixed, and it is fitted.
    output : int, str or class label, optional
        The target column, the class or the quantile to explain. By default the only target, or the
        second of two classes.
    scale : {"response", "link"}
        For a model with a link, whether to explain its probability or expected value, or its raw
        score: the log-odds or the log. Other models, and ensembles, ignore it.
    approximate : bool
        Accept models that have no exact weights: neural networks, fits that cannot be replayed, and
        solvers that stopped far from their optimum.
    n_jobs : int, optional
        The number of threads for trees, and for passes over the weights.
    verbose : bool
        Show the progress of passes over the weights.

    Attributes
    ----------
    estimator_ : object
        The fitted model.

    Notes
    -----
    Each prediction is ``W @ target + offset + error``. The target is y, or for a classifier the
    indicator of the class. ``supported_estimators()`` gives the formula of W for each model.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> X, y = [[0.0], [1.0], [2.0]], [1.0, 2.0, 6.0]
    >>> explainer = DualExplainer(LinearRegression()).fit(X, y)
    >>> explainer.explain([[3.0]]).to_numpy().round(2)
    array([[-0.67,  0.33,  1.33]])
    """

    def __init__(
        self,
        estimator: Any,
        *,
        output: Any = None,
        scale: str = "response",
        approximate: bool = False,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.output = output
        self.scale = scale
        self.approximate = approximate
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Rows, y: Any, sample_weight: Any = None, init_score: Any = None) -> Self:
        """Take in the data that the model was, or is to be, trained on.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix
            All training rows, in their order in training.
        y : array-like
            One outcome for each row.
        sample_weight : array-like, optional
            The weights that the model was, or is to be, fitted with.
        init_score : array-like, optional
            The raw scores that the model started from, such as the log of an exposure: LightGBM's
            ``init_score``, XGBoost's ``base_margin``, CatBoost's ``baseline`` or glum's ``offset``.
            statsmodels keeps its own.

        Returns
        -------
        self
            This object.

        Raises
        ------
        UnsupportedEstimatorError
            If the model's class or one of its settings has no route.
        ReconstructionError
            If the data are not what the model was fitted on.
        """
        require_supported(model := self.estimator)
        X = as_rows(X)
        n_rows = count_rows(X)
        if not n_rows:
            raise ValueError("X has 0 samples. Pass the rows that the model was fitted on.")
        held, history = held_by(model, X, y), Axis.of(X, y)
        weights, scores = (
            read_sample_weight(sample_weight, n_rows),
            read_init_score(init_score, n_rows),
        )
        X, output = named_columns(X, held.columns), chosen_output(self.output, y)
        if held.rows is not None and y is not None and count_rows(y) == n_rows:
            X, y, weights, scores = (
                None if each is None else take_rows(each, held.rows)
                for each in (X, y, weights, scores)
            )
            history, n_rows = history.take(held.rows), len(held.rows)
        outcomes = read_outcomes(y, n_rows)
        if (
            scores is None
            and held.init_score is not None
            and np.size(held.init_score) in (1, n_rows)
        ):
            scores = read_init_score(held.init_score, n_rows)
        if self.scale not in ("response", "link"):
            raise ValueError(f"scale must be 'response' or 'link'; got {self.scale!r}.")
        by_position = {"y": y, "sample_weight": sample_weight, "init_score": init_score}
        if not is_fitted(model):
            require_same_order(X, **by_position)
            model = fit_clone(model, X, y, weights, scores)
        rows = private_copy(X)
        data = TrainingData(
            rows, outcomes, weights, output, self.approximate, self.n_jobs, self.scale, scores
        )
        try:
            checked = checked_route(model, data)
        except ReconstructionError:
            require_same_order(X, **by_position)  # the likelier cause
            raise
        if checked.warning is not None:
            warnings.warn(checked.warning, stacklevel=2)
        # Nothing is stored until all has passed, so a failed fit loses no earlier one.
        self.estimator_, self._data, self._history = model, data, history
        self._columns, self._by_name = column_labels(X), held.columns is not None
        self._checked: CheckedRoute | None = checked
        self._split: FeatureSplit | None = None
        return self

    def explain(self, X: Rows | None = None, init_score: Any = None) -> WeightMatrix:
        """Return the weights of these rows' predictions; by default the training rows'.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix, optional
            The queries. None stands for the training rows.
        init_score : array-like or float, optional
            The queries' initial scores, which are needed if ``fit`` was given some.

        Returns
        -------
        WeightMatrix
            Queries by training rows.
        """
        checked = self._route()
        queries = self._queries(X, init_score)
        measured = checked.explain(queries)
        checked.warn_of(measured.error)
        return self._matrix(measured, self._history if X is None else Axis.of(queries.X), checked)

    def explain_oob(self) -> WeightMatrix:
        """Return each training row's weights under the members that did not draw it.

        A row that every member drew gets zero weights, a NaN prediction and a warning.

        Returns
        -------
        WeightMatrix
            Training rows by training rows, with a diagonal of zeros.
        """
        checked = self._route()
        if checked.route.out_of_bag is None:
            raise UnsupportedEstimatorError(
                f"The {checked.route.name} model has no out-of-bag rows. Use a forest with "
                "bootstrap=True or a bagging model, or cross_explain for any other."
            )
        measured = checked.explain_out_of_bag()
        checked.warn_of(measured.error)
        if n_unseen := np.isnan(measured.prediction).sum():
            warnings.warn(
                f"{n_unseen} rows were never out of bag. Their weights are zero and their "
                "prediction is NaN; more members would cover them.",
                stacklevel=2,
            )
        return self._matrix(measured, self._history, checked)

    def embed(self, X: Rows | None = None) -> pd.DataFrame:
        """Return the whitened embedding of a linear model, in which weights are dot products.

        ``embed(X_new) @ embed(X_train).T`` is W, before each column is multiplied by its
        row's sample weight. Under a link the product is K, from which W follows. Component 0 is
        the intercept, if there is one.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix, optional
            The queries. None stands for the training rows.

        Returns
        -------
        DataFrame
            Rows by components.
        """
        route = self._route().route
        if (embed := route.embed) is None:
            raise UnsupportedEstimatorError(
                "embed needs a linear model whose weights are dot products of one embedding, and "
                f"this one's route is {route.name}. Use explain."
            )
        X = None if X is None else self._read_queries(X)
        self._route().validate(X)
        values, index = embed(X), (self._history if X is None else Axis.of(X)).index
        return pd.DataFrame(values, index, [f"component_{k}" for k in range(values.shape[1])])

    def explain_features(
        self, X: Rows | None = None, *, features: Any = None, init_score: Any = None
    ) -> Attribution:
        """Split each prediction among the features, by their Shapley values.

        For trees these are the path-dependent values that shap, LightGBM, XGBoost and CatBoost
        give. Linear models and kernels are measured from the mean training row. Those are values
        of the raw score, so for a probability or a count each is multiplied by the query's slope;
        of several classes, each class's values are, and are then summed.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix, optional
            The queries. None stands for the training rows.
        features : dict, optional
            From the name of a block to its columns, whose values are summed. The rest form "other".
        init_score : array-like or float, optional
            As in :meth:`explain`.

        Returns
        -------
        Attribution
            Queries by features.

        Examples
        --------
        >>> from sklearn.tree import DecisionTreeRegressor
        >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0.0, 2.0, 4.0, 6.0]
        >>> explainer = DualExplainer(DecisionTreeRegressor()).fit(X, y)
        >>> explainer.explain_features([[1, 0]]).to_frame()
            x0   x1
        0  2.0 -1.0
        """
        return feature_attribution(self._pass(X, init_score, features))

    def explain_joint(
        self, X: Rows | None, groups: Any, *, features: Any = None, init_score: Any = None
    ) -> pd.DataFrame:
        """Split each prediction by feature and by episode at once.

        Summed over groups, ``contribution`` is the feature's value in :meth:`explain_features`.
        Summed over features, it is the episode's value in :meth:`WeightMatrix.attribute`. The
        feature "(intercept)" holds the prediction with no feature known, and the group "base"
        what no episode explains.

        Parameters
        ----------
        X : array-like, DataFrame, sparse matrix or None
            The queries. None stands for the training rows.
        groups : dict, Series, index level or pandas.Grouper
            The episodes, as :class:`~skdual.diagnostics.GroupWeights` takes them.
        features : dict, optional
            As in :meth:`explain_features`.
        init_score : array-like or float, optional
            As in :meth:`explain`.

        Returns
        -------
        DataFrame
            One row for each query, ``feature`` and ``episode_group``, with its ``contribution``.

        Notes
        -----
        A cell is the feature's Shapley value in the same model, with its structure frozen, had
        only that episode's outcomes differed from the mean.

        Examples
        --------
        >>> from sklearn.tree import DecisionTreeRegressor
        >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0.0, 2.0, 4.0, 6.0]
        >>> explainer = DualExplainer(DecisionTreeRegressor()).fit(X, y)
        >>> joint = explainer.explain_joint([[1, 0]], {"early": [0, 1]})
        >>> joint[["feature", "episode_group", "contribution"]].head(2)
          feature episode_group  contribution
        0      x0         early          1.25
        1      x0         other          0.75
        """
        return joint_table(self._pass(X, init_score, features), groups, self._history)

    def explain_similarity(
        self, X: Rows | None, n: int = 5, *, features: Any = None, init_score: Any = None
    ) -> pd.DataFrame:
        """Say in what way each query is like the training rows that it weighs most.

        Each of those weights is split among the features. A positive ``part`` is weight that the
        row has because of the query's value of that feature. "(intercept)" is the weight that it
        has with no feature known.

        Parameters
        ----------
        X : array-like, DataFrame, sparse matrix or None
            The queries. None stands for the training rows.
        n : int
            The number of training rows for each query, from the largest weight down.
        features : dict, optional
            As in :meth:`explain_features`.
        init_score : array-like or float, optional
            As in :meth:`explain`.

        Returns
        -------
        DataFrame
            One row for each query, training row and ``feature``, with the training row's ``rank``,
            ``weight`` and ``train_y``, the two rows' ``value`` and ``train_value``, and the
            ``part``. For a model with no split by feature, ``part`` is NaN.

        Examples
        --------
        >>> from sklearn.tree import DecisionTreeRegressor
        >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0.0, 2.0, 4.0, 6.0]
        >>> explainer = DualExplainer(DecisionTreeRegressor(max_depth=1)).fit(X, y)
        >>> table = explainer.explain_similarity([[1, 1]], n=1)
        >>> table[["train_row", "weight", "feature", "value", "train_value", "part"]]
           train_row  weight      feature  value  train_value  part
        0          2     0.5           x0    1.0          1.0  0.25
        1          2     0.5           x1    1.0          0.0  0.00
        2          2     0.5  (intercept)    NaN          NaN  0.25
        """
        start = partial(self._pass, X, init_score, features)
        queries, explain = self._queries(X, init_score), partial(self.explain, X, init_score)
        return similarity_table(start, explain, queries.X, self._data.X, n, features)

    def explain_coefficients(self) -> WeightMatrix:
        """Return the weight of each training row in each coefficient of a linear model.

        The coefficients are those of the raw score. Behind scalers, PCA and other affine steps they
        are per unit of your own columns. Behind any other step they are those of its outputs,
        marked "(transformed)" where one has kept your column's name.

        Returns
        -------
        WeightMatrix
            Any "(intercept)" and the slopes, by training rows. ``prediction`` holds their values.

        Examples
        --------
        >>> from sklearn.linear_model import LinearRegression
        >>> X, y = [[0.0], [1.0], [2.0]], [1.0, 2.0, 6.0]
        >>> W = DualExplainer(LinearRegression()).fit(X, y).explain_coefficients()
        >>> W.to_frame().round(2) + 0
                        0     1     2
        (intercept)  0.83  0.33 -0.17
        x0          -0.50  0.00  0.50
        """
        checked = self._route()
        checked.validate(None)
        checked, measured, names = coefficient_weights(self.estimator_, checked)
        W = self._matrix(measured, Axis(names), checked)
        return replace(W, internals=replace(W.internals, has_probability=False, noun="coefficient"))

    @property
    def fidelity_(self) -> float:
        """The R^2 of the reconstruction against the model, on all training rows."""
        checked, n_rows = self._route(), len(self._data.y)
        batches = np.array_split(np.arange(n_rows), -(-n_rows // 4096))
        parts = (checked.measure(checked.training_rows(rows)) for rows in batches)
        prediction, error, misses = np.hstack([(p.prediction, p.error, p.misses) for p in parts])
        if not misses.any():
            return 1.0
        variance = np.nanvar(prediction)
        return float(1 - np.nanmean(error**2) / variance) if variance else 0.0

    def _route(self) -> CheckedRoute:
        check_is_fitted(self)
        if self._checked is None:
            self._checked = checked_route(self.estimator_, self._data)
        return self._checked

    def _queries(self, X: Rows | None, init_score: Any) -> Queries:
        if X is None and init_score is None:
            return self._route().training_rows()
        X = self._data.X if X is None else self._read_queries(X)
        trained, scores = self._data.init_score, read_init_score(init_score, count_rows(X))
        if trained is None and scores is not None:
            raise ValueError(
                "The queries have an init_score and the training rows had none. If the model was "
                "trained with one, pass it to fit too."
            )
        if trained is not None and scores is not None and not np.ndim(init_score):
            scores = scores.repeat(trained.shape[1], axis=1)
        if trained is not None and (scores is None or scores.shape[1] != trained.shape[1]):
            each = "a score" if trained.shape[1] == 1 else f"{trained.shape[1]} scores"
            raise ValueError(
                f"This model was trained with an init_score or exposure, so each query needs "
                f"{each}: pass init_score to explain, or init_score_test to dual_interpretation. "
                "Under a log link that is the log of the exposure, and 0 gives the rate for one."
            )
        require_same_order(X, init_score=init_score)
        return Queries(X, scores)

    def _pass(self, X: Rows | None, init_score: Any, features: Any) -> Pass:
        """Return a pass over these queries. The splits of trees are read on first use."""
        checked, queries = self._route(), self._queries(X, init_score)
        if self._split is None:
            checked.validate(None)
            self._split = FeatureSplit(checked.route.form(), self._data.X)
        rows = self._history if X is None else Axis.of(queries.X)
        return Pass(checked, self._split, queries, rows, features, self.verbose)

    def _matrix(self, measured: Measured, queries: Axis, checked: CheckedRoute) -> WeightMatrix:
        route = checked.route
        classes = () if route.classes is None else route.classes
        return WeightMatrix(
            prediction=measured.prediction,
            error=measured.error,
            target=route.target,
            route=route.name,
            scale=route.scale,
            exact=checked.exact,
            internals=Internals(
                terms=measured.terms,
                queries=queries,
                history=self._history,
                fold=np.zeros(len(queries.index), dtype=int),
                target_to_centre=None if route.has_signed_target else route.target,
                positive_class=checked.positive_class,
                has_probability=route.scale == "log_odds" and len(classes) <= 2,
                n_jobs=self.n_jobs,
                verbose=self.verbose,
            ),
        )

    def __getstate__(self) -> dict[str, Any]:
        # Routes are closures. They are rebuilt, and checked again, on first use.
        state = dict(super().__getstate__())
        return state | {"_checked": None, "_split": None} if "_checked" in state else state

    def fit_transform(self, X: Rows, y: Any = None, **params: Any) -> WeightMatrix:
        """Fit, and explain the training rows.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix
            All training rows, in their order in training.
        y : array-like
            One outcome for each row.
        **params
            Passed to :meth:`fit`.

        Returns
        -------
        WeightMatrix
            Training rows by training rows.
        """
        return self.fit(X, y, **params).explain()

    def transform(self, X: Rows, init_score: Any = None) -> WeightMatrix:
        """Return ``explain(X)``, so that diagnostics can follow in a pipeline.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix
            The rows, in the form that the model takes.
        init_score : array-like or float, optional
            As in :meth:`explain`.

        Returns
        -------
        WeightMatrix
            Queries by training rows.
        """
        return self.explain(X, init_score)

    def set_output(self, *, transform: Any = None) -> Self:
        """Do nothing: the output is always a WeightMatrix.

        Parameters
        ----------
        transform : str, optional
            Ignored.

        Returns
        -------
        self
            This object.
        """
        return self


class Workings(NamedTuple):
    """What a fitted explainer makes of some queries, for functions of two explainers."""

    checked: CheckedRoute
    queries: Queries
    start_pass: Callable[[Any], Pass]


def workings_of(explainer: DualExplainer, X: Rows, init_score: Any) -> Workings:
    """Return its route, the queries as it reads them, and a way to split them by feature."""
    queries, start = explainer._queries(X, init_score), explainer._pass  # noqa: SLF001
    return Workings(checked_route_of(explainer), queries, partial(start, X, init_score))


def checked_route_of(explainer: DualExplainer) -> CheckedRoute:
    """Return what a fitted explainer works from, for backtests and for the checker."""
    return explainer._route()  # noqa: SLF001
