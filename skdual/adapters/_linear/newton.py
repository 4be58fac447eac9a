"""One Newton step of logistic regression, as weights on labels coded +1 and -1."""

import numpy as np
from scipy.special import expit, softmax

from skdual._typing import Array, Matrix
from skdual.operators._ridge import RidgeMap
from skdual.operators._softmax import SoftmaxMap


def binary_step(
    design: Matrix, scores: Array, target: Array, weights: Array, penalty: float
) -> RidgeMap:
    """Return the hat with curvature ``p(1-p)`` on the response ``score + (y-p) / p(1-p)``.

    That response always has the label's sign, so its size moves into the weights.
    """
    miss = expit(-target * scores)
    curvature = weights * miss * expit(target * scores)
    return RidgeMap(design, penalty, curvature, curvature * target * scores + weights * miss)


def softmax_step(
    design: Matrix,
    scores: Array,
    codes: Array,
    position: int,
    weights: Array,
    penalty: float,
    active: Array,
) -> SoftmaxMap:
    """Return the same step for the class at ``position``, under the full Hessian."""
    p = softmax(scores, axis=1)
    response = p * (scores - (p * scores).sum(axis=1, keepdims=True)) - p
    response[np.arange(len(p)), codes] += 1
    gain = response * (weights * np.where(codes == position, 1, -1))[:, None]
    return SoftmaxMap(design, penalty, p, weights, gain, active, position)
