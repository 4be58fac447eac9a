"""The wrapper for neural networks from any library."""

from collections.abc import Callable
from typing import Any

import numpy as np

from skdual._typing import Rows


class EmbeddingModel:
    """A trained network, given by its output and its last hidden layer.

    Explain it with ``DualExplainer(model, approximate=True)``.

    Parameters
    ----------
    predict : callable
        From rows to predictions. For a classifier, to logits: one for two classes, otherwise one
        for each class.
    embed : callable
        From rows to the activations of the last hidden layer.
    classes : sequence, optional
        The class labels, in the order of the logits, if the network classifies.

    Notes
    -----
    The weights are those of ridge on the embedding, or of logistic regression for a classifier, at
    the penalty that best matches the network.

    Examples
    --------
    >>> import numpy as np
    >>> from skdual import DualExplainer
    >>> X = np.linspace(-2, 2, 40)[:, None]
    >>> def embed(X):
    ...     return np.tanh(np.asarray(X) @ [[1.0, 0.3]])
    >>> network = EmbeddingModel(lambda X: embed(X) @ [2.0, -1.0], embed)
    >>> explainer = DualExplainer(network, approximate=True).fit(X, network.predict(X))
    >>> round(explainer.fidelity_, 3)
    1.0
    """

    def __init__(
        self, predict: Callable[[Rows], Any], embed: Callable[[Rows], Any], classes: Any = None
    ) -> None:
        if not (callable(predict) and callable(embed)):
            raise TypeError("predict and embed must be functions of the rows.")
        self.predict = predict
        self.embed = embed
        self.classes = None if classes is None else np.asarray(classes)
