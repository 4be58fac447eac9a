"""What lets an explainer stand where its model would, in searches, scorers and pipelines."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

from sklearn.base import MetaEstimatorMixin, TransformerMixin
from sklearn.utils import TransformerTags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skdual._explainers.base import Explainer
from skdual._sklearn.fitting import tags_of
from skdual._sklearn.private import has_own_request
from skdual._typing import Rows


def _model_has(method: str) -> Callable[[Any], bool]:
    return lambda self: hasattr(vars(self).get("estimator_", self.estimator), method)


class StandIn(TransformerMixin, MetaEstimatorMixin, Explainer, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """An explainer with its model's methods, attributes, metadata requests and tags."""

    estimator_: Any

    def _delegate(self, name: str) -> Any:
        check_is_fitted(self)
        return getattr(self.estimator_, name)

    @available_if(_model_has("predict"))
    def predict(self, X: Rows, **params: Any) -> Any:
        """Call the model's ``predict``.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix
            The rows, in the form that the model takes.
        **params
            Passed to the model's method.

        Returns
        -------
        ndarray
            Its predictions.
        """
        return self._delegate("predict")(X, **params)

    @available_if(_model_has("predict_proba"))
    def predict_proba(self, X: Rows) -> Any:
        """Call the model's ``predict_proba``.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix
            The rows, in the form that the model takes.

        Returns
        -------
        ndarray
            Its probabilities, rows by classes.
        """
        return self._delegate("predict_proba")(X)

    @available_if(_model_has("decision_function"))
    def decision_function(self, X: Rows) -> Any:
        """Call the model's ``decision_function``.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix
            The rows, in the form that the model takes.

        Returns
        -------
        ndarray
            Its scores.
        """
        return self._delegate("decision_function")(X)

    @available_if(_model_has("score"))
    def score(self, X: Rows, y: Any, sample_weight: Any = None) -> Any:
        """Call the model's ``score``.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix
            The rows, in the form that the model takes.
        y : array-like
            One outcome for each row.
        sample_weight : array-like, optional
            The weight of each row in the score.

        Returns
        -------
        float
            Its score.
        """
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        return self._delegate("score")(X, y, **weights)

    @property
    def classes_(self) -> Any:
        """The model's class labels."""
        return self._delegate("classes_")

    @property
    def n_features_in_(self) -> Any:
        """The model's number of features."""
        return self._delegate("n_features_in_")

    @property
    def feature_names_in_(self) -> Any:
        """The model's feature names."""
        return self._delegate("feature_names_in_")

    def get_metadata_routing(self) -> Any:
        """Return the model's requests for metadata, unless this explainer made its own.

        Returns
        -------
        MetadataRouter or MetadataRequest
            What scikit-learn needs to route ``sample_weight``.
        """
        if has_own_request(self):
            return super().get_metadata_routing()
        mapping = MethodMapping().add(caller="fit", callee="fit")
        mapping.add(caller="score", callee="score")
        router = MetadataRouter(owner=type(self).__name__)
        return router.add(estimator=self.estimator, method_mapping=mapping)

    def __sklearn_tags__(self) -> Any:
        tags = deepcopy(tags_of(self.estimator)) or super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags(preserves_dtype=[])
        tags.requires_fit, tags.array_api_support = True, False
        tags.target_tags.required = True
        if tags.classifier_tags is not None:
            tags.classifier_tags.multi_label = False
            tags.classifier_tags.multi_class &= self.output is not None
        return tags
