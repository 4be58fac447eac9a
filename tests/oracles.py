"""Slow, plain statements of what the weights are. They share no code with skdual."""

import numpy as np
from sklearn.base import clone
from support import fit


def by_refitting(model, X, X_new, sample_weight=None):
    """Return W of a model that is linear in y: its predictions of each unit vector."""
    columns = [fit(clone(model), X, y, sample_weight).predict(X_new) for y in np.eye(X.shape[0])]
    return np.column_stack(columns)


def by_differences(predict, y, step=1e-5):
    """Return the derivative of ``predict(y)`` in each outcome."""
    columns = [(predict(y + step * e) - predict(y - step * e)) / (2 * step) for e in np.eye(len(y))]
    return np.column_stack(columns)


def leaf_shares(train_leaves, query_leaves, weights, penalty=0.0):
    """Return each row's share of each query's leaf, in one tree."""
    shares = np.zeros((len(query_leaves), len(train_leaves)))
    for query, leaf in enumerate(query_leaves):
        inside = weights * (train_leaves == leaf)
        total = inside.sum() + (penalty[leaf] if isinstance(penalty, dict) else penalty)
        if total > 0:
            shares[query] = inside / total
    return shares


def dense_boosting(first, rounds, n_queries):
    """Return W of a boosted model by carrying the square matrix of fitted weights.

    ``first`` is the initial weights of any row. Each round is a list of trees, given as
    (training leaves, query leaves, row weights, rate, penalty, leaves that are frozen).
    """
    fitted, W = np.tile(first, (len(first), 1)), np.tile(first, (n_queries, 1))
    for trees in rounds:
        residual = np.eye(len(first)) - fitted
        for train, query, weights, rate, penalty, frozen in trees:
            weights_on = [
                rate
                * leaf_shares(train, leaves, weights, penalty)
                * ~np.isin(leaves, frozen)[:, None]
                for leaves in (train, query)
            ]
            fitted, W = fitted + weights_on[0] @ residual, W + weights_on[1] @ residual
    return W
