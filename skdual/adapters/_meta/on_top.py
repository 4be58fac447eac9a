"""A probability that is a fixed, smooth function of other classifiers' outputs.

That function is frozen, like a link. Its slope, from where those outputs would be if every outcome
were at its class's share, carries their weights through. The weights then sum to one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from skdual._inputs import as_matrix, private_copy, spaced_rows, take_rows
from skdual._shapley.bases import Basis
from skdual._shapley.form import OFFSET, Form
from skdual._sklearn.design import Member
from skdual._typing import Array, Rows
from skdual.adapters import Route, TrainingData
from skdual.adapters._links import Link
from skdual.adapters._meta.members import as_exact_as
from skdual.operators import Factored, MatrixMap, Operator, Terms
from skdual.operators._combine import ScaledColumns, Sum
from skdual.operators._factored import Chained, Residuals

#: The training rows on which each output's level is measured. For most models it is one number.
_N_LEVEL_ROWS = 64
#: Weights whose sums differ by more are contributions, and no average.
_UNEVEN_SUMS = 0.5
#: Over a shorter run, a slope is taken over this one.
_SHORT_RUN = 1e-7


@dataclass(frozen=True)
class Head:
    """``link.mean(mix @ curves(outputs) + intercepts + passed @ [1, x])``, as classes by rows.

    Attributes
    ----------
    curves : a function of each output; None for the outputs themselves
    passed : each score's intercept and slopes on the features themselves; its mean is zero
    """

    link: Link
    mix: Array
    intercepts: Array | float = 0.0
    curves: Sequence[Callable[[Array], Array]] | None = None
    passed: Array | None = None

    def linearised(
        self, X: Rows, outputs: Array, levels: Array, position: int, start: Rows = None
    ) -> tuple[Array, Array, Array]:
        """Return a class's slopes in outputs and scores, and its probability at the levels.

        ``levels`` is one column, or else the outputs of the rows ``start``.
        """
        chords, n_levels, ends = (
            np.ones_like(outputs),
            levels.shape[1],
            np.hstack([levels, outputs]),
        )
        if self.curves is not None:
            # A run too short to measure is lengthened, on the line through its ends.
            runs = outputs - levels
            runs = np.where(np.abs(runs) < _SHORT_RUN, np.copysign(_SHORT_RUN, runs), runs)
            points = zip(self.curves, np.hstack([ends, levels + runs]), strict=True)
            ends, far = np.hsplit(
                np.array([curve(each) for curve, each in points], dtype=float), [ends.shape[1]]
            )
            low, high = np.hsplit(ends, [n_levels])
            chords = (np.where(runs == outputs - levels, high, far) - low) / runs
        origin, scores = np.hsplit(self.mix @ ends + self.intercepts, [n_levels])
        origin = origin if start is None else origin + self.passed_scores(start)
        slopes = self.link.slopes_of(position, scores + self.passed_scores(X), origin)
        at_levels = self.link.mean(origin)
        base = (at_levels if len(origin) > 1 else np.r_[1 - at_levels, at_levels])[position]
        return (self.mix.T @ slopes) * chords, slopes, base

    def passed_scores(self, X: Rows) -> Array | float:
        """Return the part of the scores that comes straight from the features."""
        if self.passed is None:
            return 0.0
        return np.asarray(self.passed[:, :1] + (as_matrix(X) @ self.passed[:, 1:].T).T)


def route_on_top(
    name: str, inputs: Sequence[tuple[Route, int]], head: Head, data: TrainingData, classes: Array
) -> Route:
    """Return the route. Each input is a route over all training rows, with its class."""
    position, shares = data.class_position(classes), data.weights / data.weights.sum()
    indicators = data.class_codes(classes) == np.arange(len(classes))[:, None]
    priors = indicators @ shares
    deviations = indicators - priors[:, None]
    # A row stands for this much in each class for a unit in the chosen one.
    ratios = np.divide(
        deviations, deviations[position], out=0 * deviations, where=deviations[position] != 0
    )
    routes, owners = zip(*inputs, strict=True)
    sample = take_rows(data.X, spaced_rows(len(shares), _N_LEVEL_ROWS))
    units, neutral = zip(
        *(_per_deviation(route, deviations[k], priors[k], sample) for route, k in inputs),
        strict=True,
    )
    spread = MatrixMap(np.vstack([ratios * shares, shares]))
    columns = [
        np.column_stack([unit, unit * ratios[k]]) for unit, k in zip(units, owners, strict=True)
    ]

    def evaluate(X: Rows) -> tuple[list[Terms], Array, Array, Array]:
        """Return the terms, their sums before and after the ratios, and their levels."""
        terms = [route.evaluate(X) for route in routes]
        sums, weighed = np.transpose(
            [t.weights.dot(Z) for t, Z in zip(terms, columns, strict=True)], (2, 0, 1)
        )
        return terms, sums, weighed, np.c_[list(neutral)] * sums + [each.offset for each in terms]

    levels = np.median(evaluate(sample)[3], axis=1, keepdims=True)

    def outputs(X: Rows) -> Array:
        return np.array([route.predict(private_copy(X)) for route in routes])

    def linearised(X: Rows) -> tuple[Array, Array, Array]:
        return head.linearised(X, outputs(X), levels, position)

    def between(start: Rows, X: Rows) -> list[Any]:
        slopes, by_score, _ = head.linearised(X, outputs(X), outputs(start), position, start)
        return [0, *slopes, *by_score]

    def weights(X: Rows) -> Terms:
        terms, sums, weighed, unmoved = evaluate(X)
        slopes, by_score, base = linearised(X)
        # Each input's weights are centred over rows, and what all then lack of one is spread.
        centring = np.eye(len(classes))[:, owners] @ (-slopes * sums)
        shortfall = 1 - (slopes * weighed).sum(axis=0) - (ratios @ shares) @ centring
        parts: list[Operator] = [
            ScaledColumns(t.weights, Z[:, 1]) for t, Z in zip(terms, columns, strict=True)
        ]
        parts.append(Factored(np.vstack([centring, shortfall]).T, spread))
        offset = base - priors[position] + (slopes * (unmoved - levels)).sum(axis=0)
        offset += (by_score * head.passed_scores(X)).sum(axis=0)
        rounding = ((1 + np.abs(slopes)) * [each.rounding for each in terms]).sum(axis=0)
        return Terms(Sum(parts, [*slopes, np.ones(len(offset))]), offset, rounding)

    def factors(X: Rows) -> list[Any]:
        slopes, by_score, base = linearised(X)
        return [base - priors[position] - (slopes * levels).sum(axis=0), *slopes, *by_score]

    def form() -> Form:
        centring = Residuals(Factored(np.ones((len(shares), 1)), MatrixMap(shares[None])))
        parts: list[Form | Basis] = [OFFSET]
        for number, (route, k) in enumerate(inputs):
            unit, ratio = (MatrixMap(sparse.diags_array(d)) for d in (units[number], ratios[k]))
            own = route.form().after(*[Member(f"{name}_{number}")] * (len(inputs) > 1))
            to_target = Chained(unit, Chained(centring, ratio))
            parts.append(Form.sum([own], map=to_target, constant=units[number] * neutral[number]))
        parts += [
            Form.line(each, len(shares)) for each in (() if head.passed is None else head.passed)
        ]
        return Form.sum(parts, factors=factors, slopes=between).around_mean(shares)

    return as_exact_as(routes, Route(name, weights, scale="probability", build_form=form))


def _per_deviation(
    route: Route, deviations: Array, prior: float, sample: Rows
) -> tuple[Array, float]:
    """Return u and c such that the route's target is ``u * (deviations + c)``."""
    if not route.has_signed_target:
        return np.ones(len(deviations)), prior
    # An SVC's weights have no fixed sum, so a share taken off its target would vary by query.
    if np.ptp(route.evaluate(sample).shortfall()) > _UNEVEN_SUMS and deviations.all():
        return route.target / deviations, 0.0
    return np.full(len(deviations), 2.0), prior - 0.5
