"""Slow, plain statements of what the weights are. They share no code with skdual."""

import itertools
import math

import numpy as np
from scipy.special import expit, logit, softmax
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


MEANS = {"identity": lambda f: f, "log": np.exp, "logit": expit, "softmax": softmax}
SCORES = {"identity": lambda m: m, "log": np.log, "logit": logit, "softmax": np.log}


def slope(link, score, reference):
    """Return the matrix S with ``mean(score) - reference = S @ (score - its score)``."""
    mean = MEANS[link](score + 1e-7)  # off the reference itself, where a chord has no length
    if link != "softmax":
        return np.diag((mean - reference) / (score + 1e-7 - SCORES[link](reference)))
    L = (mean * (1 + 1e-7) - reference) / np.log(mean * (1 + 1e-7) / reference)
    return np.diag(L) - np.outer(L, L) / L.sum()


def references(Y, shares, exposure):
    """Return the reference of rows with these exposures; the training rows come first."""
    return np.outer(exposure, shares @ Y / (shares @ exposure[: len(Y)]))


def around_reference(K, link, Y, shares, scores, position, scale, exposure):
    """Return W from K, which is queries by scores by training rows by outputs."""
    n_rows, reference = len(Y), references(Y, shares, exposure)
    u, Z = shares / (shares @ exposure[:n_rows]), Y - reference[:n_rows]
    W = np.zeros((len(K), n_rows))
    for q, own in enumerate(K):
        if scale == "response":
            own = np.tensordot(slope(link, scores[q], reference[n_rows + q]), own, 1)
        row = own[position] - np.outer(u, exposure[:n_rows] @ own[position])
        row = (row * Z).sum(axis=1) / Z[:, position] if link == "softmax" else row[:, 0]
        total = exposure[n_rows + q] if scale == "response" else 0
        W[q] = row + (total - row @ exposure[:n_rows]) * u
    return W


def dense_linear(link, X, X_new, Y, weights, gains, scores, penalty):
    """Return K of a linear model. ``penalty`` is scores by columns, and infinite on zeros."""
    reference = np.average(Y, axis=0, weights=weights)
    kept = np.isfinite(np.ravel(penalty))
    gram, pulls = np.diag(np.where(kept, np.ravel(penalty), 0)), []
    for row, gain, score in zip(X, weights * gains, scores, strict=True):
        gram += gain * np.kron(slope(link, score, reference), np.outer(row, row))
        pulls.append(gain * np.kron(np.eye(len(reference)), row[:, None]))
    inverse = np.linalg.pinv(gram * np.outer(kept, kept), 1e-11)
    params = (inverse @ np.stack(pulls)).reshape(len(X), len(reference), -1, len(reference))
    return np.einsum("qp,ikpc->qkic", X_new, params)


def dense_reweighted(link, Y, reference, staged, rounds, l1=0):
    """Return K of a boosted model, by carrying every row's scores as a matrix over the outcomes.

    ``staged`` has the scores of all rows before each round, the training rows first. Each tree is
    (output, leaves of all rows, gain of each training row, step of each leaf).
    """
    n_rows, n_outputs = Y.shape
    outcomes = np.eye(Y.size).reshape(n_rows, n_outputs, -1)
    K = np.zeros((len(staged[0]), n_outputs, Y.size))
    for scores, trees in zip(staged, rounds, strict=False):
        slopes = np.array([slope(link, scores[i], reference[i]) for i in range(n_rows)])
        fitted = slopes @ K[:n_rows]
        moved = np.array([MEANS[link](f) for f in scores[:n_rows]]) - reference[:n_rows]
        for k, leaves, gain, steps in trees:
            for leaf, step in steps.items():
                g = gain * (leaves[:n_rows] == leaf)
                value = step * g @ (outcomes[:, k] - fitted[:, k])
                rate = step * g @ slopes[:, k, k] * (2 if link == "softmax" else 1)
                if rate > 2:  # half a step, and the rest in proportion to what the rows have
                    e, z = moved[:, k], (Y - reference[:n_rows])[:, k]
                    total = g @ (z - e)
                    rest = step * ((1 - 0.5 / rate) * total - l1 * np.sign(total))
                    z = z * (g @ e**2 < g @ z**2 / 4)
                    along = (g * e) @ fitted[:, k] + (g * z) @ outcomes[:, k]
                    value = value * 0.5 / rate + rest * along / (g @ (e**2 + z**2))
                K[leaves == leaf, k] += value
    return K[n_rows:].reshape(-1, n_outputs, n_rows, n_outputs)


def shapley_values(value, n_features):
    """Return each feature's Shapley value and then the empty coalition's, over all coalitions."""
    coalitions = list(itertools.product([False, True], repeat=n_features))
    worth = {known: np.asarray(value(np.array(known))) for known in coalitions}
    values = [0 * worth[coalitions[0]]] * n_features
    for known in coalitions:
        for j in np.flatnonzero(~np.array(known)):
            orders = n_features * math.comb(n_features - 1, sum(known))
            gain = worth[(*known[:j], True, *known[j + 1 :])] - worth[known]
            values[j] = values[j] + gain / orders
    return np.array([*values, worth[coalitions[0]]])


def expected_leaf(tree, x, known, leaf_values, node=0):
    """Follow x at splits on known features, and average over the cover at the others."""
    children = tree.children_left[node], tree.children_right[node]
    if children[0] < 0:
        return leaf_values[node]
    left, right = (expected_leaf(tree, x, known, leaf_values, child) for child in children)
    if not known[tree.feature[node]]:
        covers = tree.weighted_n_node_samples[list(children)]
        return (covers[0] * left + covers[1] * right) / covers.sum()
    value = np.float32(x[tree.feature[node]])
    goes_left = tree.missing_go_to_left[node] if np.isnan(value) else value <= tree.threshold[node]
    return left if goes_left else right
