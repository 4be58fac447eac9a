"""Every read of scikit-learn's private attributes. Each has a test of the same name."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from skdual._inputs import set_bits
from skdual._typing import Array, Matrix, Rows


def weights_steer_draws(ensemble: Any) -> bool:
    """Say whether sample weights set the draws, and so never reach the members.

    True from scikit-learn 1.9 for forests, and from 1.8 for bagging.
    """
    return hasattr(ensemble, "_sample_weight")


def ensemble_row_count(ensemble: Any) -> int:
    """Return the number of rows that a forest or a bagging model drew from."""
    return int(ensemble._n_samples)


def neighbors_training_data(model: Any) -> tuple[Matrix, Array]:
    """Return the rows and the outcomes (class positions, in a classifier) it holds."""
    return model._fit_X, model._y


def tree_encoder(model: Any) -> Callable[[Rows], Rows]:
    """Return what recodes a tree model's categorical columns (scikit-learn 1.10 on)."""
    if getattr(model, "is_categorical_", None) is None:
        return lambda X: X
    return partial(copy.copy(model)._preprocess_X, reset=False)


def tree_categories(tree: Any) -> dict[int, Array]:
    """Return the codes that go left at each split on categories (scikit-learn 1.10 on)."""
    found = {}
    for node in np.flatnonzero(np.asarray(getattr(tree, "split_kind", ())) > 0).tolist():
        words = tree._left_cat_bitset[node]
        if tree.split_kind[node] == 1:
            found[node] = set_bits(words)
            continue
        # An extra tree keeps only a seed, which it hashes with each code.
        hashes = np.arange(tree._n_categories[tree.feature[node]], dtype=np.uint32) ^ words[0]
        for shift, multiplier in ((16, 0x7FEB352D), (15, 0x846CA68B), (16, 1)):
            hashes = (hashes ^ hashes >> shift) * np.uint32(multiplier)
        found[node] = np.flatnonzero(hashes & 1)
    return found


def calibrated_parts(model: Any) -> list[tuple[Any, list[Any]]]:
    """Return each fold's classifier, and its calibrators."""
    return [(fold.estimator, fold.calibrators) for fold in model.calibrated_classifiers_]


def calibration_reads_log_odds() -> bool:
    """Say whether calibration prefers probabilities to scores, and a sigmoid reads their log-odds.

    True from scikit-learn 1.10.
    """
    from sklearn import calibration

    return hasattr(calibration, "_ensure_logits")


def svm_gamma(model: Any) -> float:
    """Return the kernel width, with "scale" and "auto" resolved."""
    return float(model._gamma)


def boosting_bag(n_rows: int, size: int, generator: np.random.RandomState) -> Array:
    """Draw one bag as GradientBoosting does. The selection cannot be vectorised."""
    from sklearn.ensemble._gradient_boosting import _random_sample_mask

    return np.asarray(_random_sample_mask(n_rows, size, generator))


def boosting_prior_scores(model: Any) -> Array:
    """Return the scores of GradientBoosting's prior, which versions clip differently."""
    from sklearn.ensemble._gb import _init_raw_predictions

    return np.ravel(_init_raw_predictions(np.zeros((1, 1)), model.init_, model._loss, True))


def hist_split_seed(model: Any) -> int:
    """Return the seed of HistGradientBoosting's validation split."""
    return int(model._random_seed)


def hist_baseline(model: Any) -> Array:
    """Return HistGradientBoosting's initial raw score, per output."""
    return np.ravel(model._baseline_prediction)


def hist_nodes(model: Any) -> list[Array]:
    """Return each tree's node records, by round and then by output."""
    return [tree.nodes for trees in model._predictors for tree in trees]


def hist_categories(model: Any) -> tuple[list[Array], Callable[[Rows], Array]]:
    """Return each tree's bitsets of the codes that go left, and what turns rows into codes."""
    bitsets = [tree.raw_left_cat_bitsets for trees in model._predictors for tree in trees]
    return bitsets, partial(model._preprocess_X, reset=False)


def hist_router(model: Any) -> Callable[[Rows], list[Array]]:
    """Return a function from rows to their leaf in each tree, as there is no ``apply``."""
    from sklearn.utils._openmp_helpers import _openmp_effective_n_threads

    model = copy.copy(model)
    categories = model._bin_mapper.make_known_categories_bitsets()
    trees = [copy.copy(tree) for trees in model._predictors for tree in trees]
    for tree in trees:
        tree.nodes = tree.nodes.copy()
        tree.nodes["value"] = np.arange(len(tree.nodes))

    def route(X: Rows) -> list[Array]:
        rows, n_threads = model._preprocess_X(X, reset=False), _openmp_effective_n_threads()
        return [
            tree.predict(rows, *categories, n_threads).astype(np.min_scalar_type(len(tree.nodes)))
            for tree in trees
        ]

    return route


def pca_is_randomized(pca: Any) -> bool:
    """Say whether PCA used its randomized solver, by choice or by default."""
    return bool(getattr(pca, "_fit_svd_solver", None) == "randomized")


def has_own_request(estimator: Any) -> bool:
    """Say whether a ``set_*_request`` method was called on this estimator."""
    return hasattr(estimator, "_metadata_request")
