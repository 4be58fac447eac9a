"""Intervals for importance, from resampling blocks of whole periods."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from sklearn.utils import check_random_state

from skdual._containers import Attribution, name_index, partition
from skdual._inputs import require_count
from skdual._optional import import_extra
from skdual._transformer import TableTransformer
from skdual._typing import Array
from skdual.attribution._importance import absolute_totals
from skdual.attribution._inputs import periods, read_attribution, require_share

_N_LEADING = 20  # block lengths are estimated on the features that matter most
_MIN_PERIODS_FOR_AUTO = 12
_MIN_UNITS = 3  # with fewer, a t interval is all but endless


class _Bootstrap(TableTransformer):
    def __init__(
        self,
        n_boot: int = 200,
        by: Any = None,
        block_size: int | str = "auto",
        confidence: float = 0.95,
        random_state: Any = None,
    ) -> None:
        self.n_boot = n_boot
        self.by = by
        self.block_size = block_size
        self.confidence = confidence
        self.random_state = random_state

    def _draws(self, attribution: Any, *, as_gaps: bool = False) -> tuple[pd.Index, Array, Array]:
        """Return the features by falling importance, their importance, and its draws.

        With ``as_gaps``, the draws are of the leader's importance less each other's.
        """
        arch = import_extra("arch.bootstrap", "stats")
        a, n_boot = read_attribution(attribution), require_count("n_boot", self.n_boot, 2)
        by_rows = isinstance(self.by, str) and self.by == "rows"
        independent = self.block_size == 1 or (by_rows and self.block_size == "auto")
        codes = self._periods(a, by_rows, independent)
        n_periods = codes.max() + 1
        if n_periods < 2:
            raise ValueError("All rows are of one date or period, so there is nothing to resample.")
        # Each draw is then a weighted sum of period totals, and gathers no rows.
        totals, counts = absolute_totals(a.values, codes, n_periods)
        importance = totals.sum(axis=0) / len(a)
        order = np.argsort(-importance, kind="stable")
        totals, importance = totals[:, order], importance[order]
        deviations = totals - counts[:, None] * importance
        size = 1 if independent else self._block_size(arch, deviations[:, :_N_LEADING])
        estimate = importance
        if as_gaps:
            estimate, deviations = (v[..., :1] - v[..., 1:] for v in (importance, deviations))
        seed = self.random_state
        if not isinstance(seed, np.random.Generator | None):
            seed = int(check_random_state(seed).randint(2**31 - 1))
        sampler = arch.CircularBlockBootstrap(size, np.arange(n_periods), seed=seed)
        errors = np.empty((n_boot, len(estimate)))
        for error in errors:
            times = np.bincount(sampler.update_indices(), minlength=n_periods).astype(float)
            error[:] = times @ deviations / (times @ counts)
        if self.block_size == "auto":
            widening = self._student(n_periods / size)
            if not independent:
                persistent = self._persistent(deviations / counts.mean(), errors)
                widening = np.maximum(widening, persistent)
            errors *= widening
        return name_index(a.feature_names).take(order), importance, estimate + errors

    def _periods(self, a: Attribution, by_rows: bool, independent: bool) -> Array:
        """Return each row's period, in time order. Independent ones need no order."""
        if by_rows:
            timeline = a.axis.timeline
            return np.arange(len(a)) if independent and not timeline.has_order else timeline.ranks
        try:
            timeline = periods(self.by, a.axis, a.fold)
        except ValueError as error:
            raise ValueError(f"{error} If the rows are independent, pass by='rows'.") from None
        if independent and not timeline.timed and not timeline.index.hasnans:
            return partition(timeline.index)[0]  # clusters, such as firms
        return timeline.complete().codes

    def _student(self, n_units: Any) -> Any:
        """Return Student's correction: few units make percentile intervals too narrow."""
        level = (1 + np.clip(require_share("confidence", self.confidence), 0.01, 0.9999)) / 2
        quantiles = special.stdtrit(n_units - 1, level) / special.ndtri(level)
        return np.sqrt(n_units / (n_units - 1)) * quantiles

    def _persistent(self, deviations: Array, errors: Array) -> Array:
        """Return the widening to the t interval of as many periods as are in effect independent.

        Blocks cannot see persistence that lasts about as long as the sample. So this takes the
        first autocorrelation at the upper end of its range: plus its bias, and up to two
        standard errors.
        """
        n, squares = len(deviations), np.einsum("ij,ij->j", deviations, deviations)
        products = np.einsum("ij,ij->j", deviations[1:], deviations[:-1])
        r = np.clip(products / np.where(squares, squares, 1), 0, 1)
        upper = r + (1 + 4 * r) / n + 2 * r * np.sqrt((1 - r**2) / n)
        n_units = np.maximum(n * (1 - upper) / (1 + upper), _MIN_UNITS)
        spread = errors.std(axis=0)
        standard_error = np.sqrt(squares / n / n_units)
        return np.asarray(self._student(n_units) * standard_error / np.where(spread, spread, 1))

    def _block_size(self, arch: Any, deviations: Array) -> int:
        n_periods = len(deviations)
        if self.block_size != "auto":
            size = require_count("block_size", self.block_size)
            if size > n_periods / 2:
                raise ValueError(
                    f"block_size={size} leaves fewer than two blocks in {n_periods} periods, "
                    "so the draws would hardly differ. Use shorter blocks or more periods."
                )
            return size
        if n_periods < _MIN_PERIODS_FOR_AUTO:
            raise ValueError(
                f"{n_periods} periods are too few to estimate a block length. Pass block_size."
            )
        moving = deviations[:, deviations.std(axis=0) > 0]
        with np.errstate(all="ignore"):
            lengths = arch.optimal_block_length(moving)["circular"] if moving.size else []
        return int(np.clip(np.ceil(np.nanmax([1, *lengths])), 1, n_periods // 2))

    def _interval(self, draws: Array) -> Array:
        tail = (1 - require_share("confidence", self.confidence)) / 2
        return np.asarray(np.quantile(draws, [tail, 0.5, 1 - tail], axis=0))


class BootstrapImportance(_Bootstrap):
    """Give each feature's importance an interval.

    The columns are ``feature, mean_abs_shap, ci_low, ci_median, ci_high, ci_width``.

    Parameters
    ----------
    n_boot : int
        The number of draws.
    by : object, optional
        An index level, or a period for each row; by default the index's dates. "rows" declares the
        rows independent.
    block_size : int or "auto"
        The number of consecutive periods drawn together. "auto" takes the longest of ``arch``'s
        estimates for the leading features, and widens the interval where that leaves few blocks or
        the series is persistent. 1 treats periods as independent.
    confidence : float
        The coverage of each interval, between 0 and 1.
    random_state : int, RandomState or Generator, optional
        The seed of the draws.

    Notes
    -----
    ``mean_abs_shap`` is resampled by a circular block bootstrap of whole periods, and the interval
    is that of its percentiles.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> from skdual import LinearShapExplainer
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> attribution = LinearShapExplainer(Ridge()).fit(X, y).explain(X)
    >>> table = BootstrapImportance(by="rows", random_state=0).transform(attribution)
    >>> table[["feature", "ci_low", "mean_abs_shap", "ci_high"]].head(1).round(1)
      feature  ci_low  mean_abs_shap  ci_high
    0     bmi    11.0           11.8     12.5
    """

    def transform(self, attribution: Any) -> pd.DataFrame:
        """Return the table of this attribution.

        Parameters
        ----------
        attribution : Attribution or shap.Explanation
            The values to summarise.

        Returns
        -------
        DataFrame
            The table, with the columns that the class lists.
        """
        features, importance, draws = self._draws(attribution)
        low, median, high = np.maximum(self._interval(draws), 0)
        table = pd.DataFrame({"feature": features, "mean_abs_shap": importance})
        return table.assign(ci_low=low, ci_median=median, ci_high=high, ci_width=high - low)


class RankingTest(_Bootstrap):
    """Test whether the leading feature outranks each other one, on the same draws.

    The columns are ``feature, against, mean_gap, gap_low, gap_high, outranks``; the last
    is true only where the interval lies above zero.

    Parameters
    ----------
    n_boot : int
        The number of draws.
    by : object, optional
        The periods, as in :class:`BootstrapImportance`.
    block_size : int or "auto"
        The number of consecutive periods drawn together, as there.
    confidence : float
        The coverage of each interval, between 0 and 1.
    random_state : int, RandomState or Generator, optional
        The seed of the draws.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> from skdual import LinearShapExplainer
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> attribution = LinearShapExplainer(Ridge()).fit(X, y).explain(X)
    >>> table = RankingTest(by="rows", random_state=0).transform(attribution)
    >>> table[["feature", "against", "outranks"]].tail(1)
      feature against  outranks
    8     bmi      s1      True
    """

    def transform(self, attribution: Any) -> pd.DataFrame:
        """Return the table of this attribution.

        Parameters
        ----------
        attribution : Attribution or shap.Explanation
            The values to summarise.

        Returns
        -------
        DataFrame
            The table, with the columns that the class lists.
        """
        features, importance, gaps = self._draws(attribution, as_gaps=True)
        if len(features) < 2:
            raise ValueError("A ranking needs at least two features.")
        low, _, high = self._interval(gaps)
        pairs = pd.DataFrame({"feature": features[:1].repeat(len(low)), "against": features[1:]})
        gap = importance[0] - importance[1:]
        return pairs.assign(mean_gap=gap, gap_low=low, gap_high=high, outranks=low > 0)
