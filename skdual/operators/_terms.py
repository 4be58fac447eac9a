"""Weights together with their offset, their rounding and their parts."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from skdual._errors import InputError
from skdual._tolerances import SUMS_TO_ONE
from skdual._typing import Array, Matrix
from skdual.operators._base import Entries, Operator
from skdual.operators._combine import Placed, Stack, Sum
from skdual.operators._factored import Factored, MatrixMap
from skdual.operators._queries import RunningSums, mix_queries

#: Parts are built on request: a forest has hundreds, and few callers want them.
Parts = Callable[[], dict[str, "Terms"]]


@dataclass(frozen=True)
class Terms:
    """What a route says about some queries: ``prediction = weights @ y + offset``.

    Parameters
    ----------
    weights : Operator
        Queries by training rows.
    offset : ndarray
        The part of each prediction outside the outcomes.
    rounding : ndarray
        How far floating point alone may move each prediction from the identity.
    channels : callable, optional
        Returns named terms that sum to these.
    members : callable, optional
        The same, for ensemble members that differ only by chance.

    Examples
    --------
    >>> terms = Terms.of([[0.75, 0.25]], offset=1.0).scaled(2)
    >>> terms.weights.entries(), terms.offset
    (array([[1.5, 0.5]]), array([2.]))
    """

    weights: Operator
    offset: Array
    rounding: Array
    channels: Parts | None = None
    members: Parts | None = None

    @classmethod
    def of(
        cls, weights: Matrix, offset: Array | float = 0.0, rounding: Array | float = 0.0
    ) -> "Terms":
        """Wrap an operator, or a copy of a dense or sparse array.

        Parameters
        ----------
        weights : Operator, array-like or sparse array
            Queries by training rows.
        offset : float or ndarray
            The part of each prediction outside the outcomes.
        rounding : float or ndarray
            How far floating point alone may move each prediction.

        Returns
        -------
        Terms
            New terms.
        """
        if sparse.issparse(weights):
            weights = sparse.csr_array(weights, dtype=float, copy=True)
            weights.sum_duplicates()
        elif not isinstance(weights, Operator):
            weights = np.array(weights, dtype=float)
        if len(weights.shape) != 2:
            raise InputError(
                f"Weights must be 2-D, queries by training rows; got shape {weights.shape}."
            )
        operator = weights if isinstance(weights, Operator) else Entries(weights)
        zeros = np.zeros(operator.shape[0])
        return cls(operator, zeros + offset, zeros + rounding)

    @classmethod
    def constant(cls, offset: Array, n_rows: int) -> "Terms":
        """Return terms that are all offset.

        Parameters
        ----------
        offset : ndarray
            One value for each query.
        n_rows : int
            The number of training rows.

        Returns
        -------
        Terms
            Terms with zero weights.
        """
        return cls.of(sparse.csr_array((len(offset), n_rows)), offset)

    @classmethod
    def sum(cls, parts: Mapping[str, "Terms"], *, random_members: bool = False) -> "Terms":
        """Add up terms, which become the channels.

        Parameters
        ----------
        parts : dict of Terms
            The terms by name, all of one shape.
        random_members : bool
            Whether they differ only by chance, as the members of a bagging model do.

        Returns
        -------
        Terms
            Their sum.
        """
        values = list(parts.values())
        ones = np.ones(len(values[0].offset))
        channels: Parts = partial(dict, parts)
        return cls(
            Sum([part.weights for part in values], [ones] * len(values)),
            np.sum([part.offset for part in values], axis=0),
            np.sum([part.rounding for part in values], axis=0),
            channels,
            channels if random_members else None,
        )

    @classmethod
    def stack(cls, parts: Sequence["Terms"]) -> "Terms":
        """Put the queries of several terms one after another.

        Parameters
        ----------
        parts : sequence of Terms
            Terms over the same training rows.

        Returns
        -------
        Terms
            New terms.
        """
        channels = all(part.channels for part in parts)
        members = all(part.members for part in parts)
        return cls(
            Stack([part.weights for part in parts]),
            np.concatenate([part.offset for part in parts]),
            np.concatenate([part.rounding for part in parts]),
            partial(_stack_parts, parts, "channels") if channels else None,
            partial(_stack_parts, parts, "members") if members else None,
        )

    def take(self, rows: Array) -> "Terms":
        """Keep the queries at these positions.

        Parameters
        ----------
        rows : ndarray of int
            Positions among the queries.

        Returns
        -------
        Terms
            New terms.
        """
        parts = self._on_parts(Terms.take, rows)
        return Terms(self.weights.take(rows), self.offset[rows], self.rounding[rows], *parts)

    def scaled(self, factor: Array | float) -> "Terms":
        """Multiply by a number, or by one number per query.

        Parameters
        ----------
        factor : float or ndarray
            What multiplies the weights and the offset.

        Returns
        -------
        Terms
            New terms.
        """
        weights = Sum([self.weights], [np.zeros(len(self.offset)) + factor])
        parts = self._on_parts(Terms.scaled, factor)
        return Terms(weights, self.offset * factor, self.rounding * np.abs(factor), *parts)

    def shifted(self, amounts: Array) -> "Terms":
        """Add to the offset. Among any channels, that is one of its own.

        Parameters
        ----------
        amounts : ndarray
            One for each query.

        Returns
        -------
        Terms
            New terms.
        """
        constant = Terms.constant(amounts, self.weights.shape[1])
        channels = self.channels and partial(_with_constant, self.channels, constant)
        return replace(self, offset=self.offset + amounts, channels=channels)

    def mixed(self, mix: Entries | RunningSums) -> "Terms":
        """Return linear combinations of the queries.

        :meta private:
        """
        weights, parts = mix_queries(mix, self.weights), self._on_parts(Terms.mixed, mix)
        return Terms(weights, mix.dot(self.offset), abs(mix).dot(self.rounding), *parts)

    def placed(self, columns: Array, n_columns: int) -> "Terms":
        """Widen from the training rows at ``columns`` to all ``n_columns`` rows.

        Parameters
        ----------
        columns : ndarray of int
            The position of each present column among all rows. Repeats are summed.
        n_columns : int
            The number of all rows.

        Returns
        -------
        Terms
            New terms.
        """
        weights = Placed(self.weights, columns, n_columns)
        parts = self._on_parts(Terms.placed, columns, n_columns)
        return Terms(weights, self.offset, self.rounding, *parts)

    def shortfall(self) -> Array:
        """Return what each query's weights lack of summing to one.

        Returns
        -------
        ndarray
            One value for each query.
        """
        return 1 - self.weights.dot(np.ones((self.weights.shape[1], 1)))[:, 0]

    def around_mean(self, rounding: float, shortfall: Array | None = None) -> "Terms":
        """Return the terms of a model fitted to y less its mean, with the mean put back.

        Whatever a row's weights lack of summing to one is spread evenly.

        Parameters
        ----------
        rounding : float
            The rounding in the mean.
        shortfall : ndarray, optional
            The result of :meth:`shortfall`, if it is at hand.

        Returns
        -------
        Terms
            New terms.
        """
        n_rows = self.weights.shape[1]
        shortfall = self.shortfall() if shortfall is None else shortfall
        if np.abs(shortfall).max() < SUMS_TO_ONE:  # and sparse weights stay sparse
            return replace(self, rounding=self.rounding + rounding)
        mean = Factored(shortfall[:, None], MatrixMap(np.full((1, n_rows), 1 / n_rows)))
        spread = Terms.of(mean, 0.0, rounding * (1 + np.abs(shortfall)))
        return replace(Terms.sum({"model": self, "mean": spread}), channels=None)

    def _on_parts(self, method: Callable[..., "Terms"], *args: Any) -> list[Parts | None]:
        return [
            parts and partial(_apply, parts, method, *args)
            for parts in (self.channels, self.members)
        ]


def _apply(parts: Parts, method: Callable[..., Terms], *args: Any) -> dict[str, Terms]:
    return {name: method(part, *args) for name, part in parts().items()}


def _with_constant(parts: Parts, constant: Terms) -> dict[str, Terms]:
    named = parts()
    if "constant" in named:
        constant = constant.shifted(named["constant"].offset)
    return named | {"constant": constant}


def _stack_parts(stacked: Sequence[Terms], kind: str) -> dict[str, Terms]:
    splits = [getattr(terms, kind)() for terms in stacked]
    if kind == "members" and len({len(split) for split in splits}) > 1:
        return {}  # ensembles of different sizes have no common set of members
    absent = [Terms.constant(np.zeros_like(t.offset), t.weights.shape[1]) for t in stacked]
    names = dict.fromkeys(name for split in splits for name in split)
    return {
        name: Terms.stack([s.get(name, zero) for s, zero in zip(splits, absent, strict=True)])
        for name in names
    }
