"""A route's predictions as sums of features times parameters, which wrappers can nest."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skdual._errors import refuse_split
from skdual._inputs import as_dense
from skdual._shapley.bases import Basis, Level, Linear
from skdual._sklearn.walk import transform
from skdual._typing import Array, Matrix, Rows
from skdual.operators import MatrixMap, ParameterMap
from skdual.operators._base import indicator
from skdual.operators._reference import AroundMean

LEVEL = Level()
OFFSET = Level(is_offset=True)


class Part(NamedTuple):
    """Features and the positions of their parameters. A form takes those as its outcomes."""

    inner: "Form | Basis"
    parameters: slice | Array = slice(None)


@dataclass(frozen=True)
class Form:
    """``prediction = sum over parts of factor(x) * features(x) @ (map @ outcomes + constant)``.

    Attributes
    ----------
    map : None if the parts take the outcomes themselves
    stored : the model's own parameters, which those match only as well as the weights do
    factors : one for each part, or a function from the queries to parts by queries
    slopes : such a function of two sets of rows, for the change between them
    steps : the fitted transformers that the rows pass through first
    read : turns the rows into what the parts take, after the factors have seen them
    only_weights : whether the parts lend their weights alone, without what they hold besides
    """

    parts: Sequence[Part]
    map: ParameterMap | None = None
    constant: Array | None = None
    stored: Array | None = None
    factors: Sequence[float] | Array | Callable[..., Any] | None = None
    slopes: Callable[..., Any] | None = None
    steps: tuple[Any, ...] = ()
    read: Callable[[Rows], Any] | None = None
    only_weights: bool = False

    @classmethod
    def sum(cls, inner: Sequence["Form | Basis"], **fields: Any) -> "Form":
        """Return the form whose parts each take all its parameters."""
        return cls([Part(each) for each in inner], **fields)

    @classmethod
    def line(cls, coefficients: Array, n_rows: int) -> "Form":
        """Return the form of an intercept, and any slopes, that do not move with the outcomes."""
        size = len(coefficients)
        basis = Linear(sparse.eye_array(size, format="csr")) if size > 1 else LEVEL
        nothing = MatrixMap(sparse.csr_array((size, n_rows)))
        return cls.sum([basis], map=nothing, constant=coefficients)

    def on_rows(self, rows: Array, n_rows: int) -> "Form":
        """Return the form over all training rows, of a model fitted on those at ``rows``."""
        return Form.sum([self], map=MatrixMap(indicator(rows, n_rows)))

    def after(self, *steps: Any) -> "Form":
        """Return the form of rows that first pass through these fitted steps."""
        return replace(self, steps=(*steps, *self.steps))

    def around_mean(self, shares: Array) -> "Form":
        """Return the form of a model fitted to the outcomes less their mean, with that put back."""
        same = MatrixMap(sparse.eye_array(len(shares), format="csr"))
        parts = [Part(LEVEL, slice(1)), Part(self, slice(1, None))]
        return Form(parts, AroundMean(same, shares, np.ones(len(shares))))

    def without_queries(self) -> "Form":
        """Return the way from outcomes to parameters alone, which can be pickled."""
        parts = [
            Part(inner.without_queries() if isinstance(inner, Form) else inner, places)
            for inner, places in self.parts
        ]
        return replace(self, parts=parts, factors=None, slopes=None, steps=(), read=None)

    # Each of the walks below meets the bases in the same order.

    def bases(self, before: tuple[Any, ...] = ()) -> Iterator[tuple[Basis, tuple[Any, ...]]]:
        """Yield each basis, and the steps that lead to it."""
        for inner, _ in self.parts:
            steps = before + self.steps
            yield from inner.bases(steps) if isinstance(inner, Form) else [(inner, steps)]

    def parameters(self, Z: Matrix, whole: Array) -> Iterator[Matrix]:
        """Yield each basis's parameters for each column of outcomes.

        ``whole`` is 1 for the columns that take the constants and offsets too, and else 0.
        """
        own, whole = Z if self.map is None else self.map.forward(Z), whole * (not self.only_weights)
        if self.constant is not None and whole.any():
            own = as_dense(own) + np.outer(self.constant, whole)
        for inner, places in self.parts:
            if isinstance(inner, Form):
                yield from inner.parameters(own[places], whole)
            else:
                yield whole[None] if _is_offset(inner) else own[places]

    def own_parameters(self, target: Array) -> Iterator[Array]:
        """Yield each basis's parameters as the model has them, in one column."""
        if self.only_weights:
            yield from map(as_dense, self.parameters(target[:, None], np.zeros(1)))
            return
        own = self.stored
        if own is None:
            own = target if self.map is None else as_dense(self.map.parameters(target))
            own = own if self.constant is None else own + self.constant
        for inner, places in self.parts:
            if isinstance(inner, Form):
                yield from inner.own_parameters(own[places])
            else:
                yield np.ones((1, 1)) if _is_offset(inner) else own[places, None]

    def inputs(self, *ends: Rows, **given: Array) -> Iterator[tuple[Sequence[Any], Any]]:
        """Yield what each basis takes for some queries, and its factor for each.

        Given the rows to start from and then the queries, the factors are those of the change.
        """
        ends = tuple(transform(self.steps, X) for X in ends)
        factors = self._factors(ends, given)
        ends = ends if self.read is None else tuple(map(self.read, ends))
        for number, (inner, _) in enumerate(self.parts):
            own = 1.0 if factors is None else factors[number]
            for rows, factor in (
                inner.inputs(*ends, **given) if isinstance(inner, Form) else [(ends, 1.0)]
            ):
                yield rows, own * factor

    def _factors(self, ends: tuple[Rows, ...], given: dict[str, Array]) -> Any:
        if not callable(self.factors):
            return self.factors
        if len(ends) > 1 and self.slopes is not None:
            return self.slopes(*ends, **given)
        factors = [self.factors(X, **given) for X in ends]
        if not np.array_equal(factors[0], factors[-1]):
            raise refuse_split("This change", "other members answer for the two rows")
        return factors[0]

    def fixed_factors(self) -> Iterator[float]:
        """Yield each basis's factor; NaN where it depends on the query."""
        for number, (inner, _) in enumerate(self.parts):
            factors = self.factors
            own = 1.0 if factors is None else np.nan if callable(factors) else factors[number]
            yield from (
                own * f for f in (inner.fixed_factors() if isinstance(inner, Form) else [1])
            )

    def backward(self, features: Iterator[Array], n_outcomes: int) -> Array:
        """Return the weights on the outcomes, given rows of features for each basis in turn."""
        size = n_outcomes if self.map is None else self.map.shape[0]
        total = None
        for inner, places in self.parts:
            own = np.arange(size)[places]
            block = (
                inner.backward(features, len(own)) if isinstance(inner, Form) else next(features)
            )
            total = np.zeros((len(block), size)) if total is None else total
            if not _is_offset(inner):
                total[:, places] += block
        assert total is not None
        return total if self.map is None else as_dense(self.map.backward(total))


def _is_offset(part: Form | Basis) -> bool:
    return isinstance(part, Level) and part.is_offset
