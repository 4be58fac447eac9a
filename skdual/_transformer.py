"""The base of the transformers that turn a result into a table."""

from typing import Any, Self

from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import TransformerTags


class TableTransformer(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A stateless transformer whose output is always a pandas DataFrame."""

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Do nothing: there is nothing to learn.

        Parameters
        ----------
        X : object, optional
            Ignored.
        y : object, optional
            Ignored.

        Returns
        -------
        self
            This object.
        """
        return self

    def set_output(self, *, transform: Any = None) -> Self:
        """Do nothing: the output is always a pandas DataFrame.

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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.transformer_tags = TransformerTags(preserves_dtype=[])
        return tags
