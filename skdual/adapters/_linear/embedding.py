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
        From rows to predictions. For a classifier, to logits: one for two classes,
        otherwise one for each class.
    embed : callable
        From rows to the activations of the last hidden layer.
    classes : sequence, optional
        The class labels, in the order of the logits, if the network classifies.
    """

    def __init__(
        self, predict: Callable[[Rows], Any], embed: Callable[[Rows], Any], classes: Any = None
    ) -> None:
        if not (callable(predict) and callable(embed)):
            raise TypeError("predict and embed must be functions of the rows.")
        self.predict = predict
        self.embed = embed
        self.classes = None if classes is None else np.asarray(classes)
