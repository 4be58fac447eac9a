"""Intervals for importance, from resampling blocks of whole periods."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from sklearn.utils import check_random_state

from skdual._containers.groups import name_index
from skdual._inputs import require_count
from skdual._optional import import_extra
from skdual._transformer import TableTransformer
from skdual._typing import Array
from skdual.attribution._importance import absolute_totals
from skdual.attribution._inputs import periods, read_attribution, require_share

_N_LEADING = 20  # block lengths are estimated on the features that matter most
_MIN_PERIODS_FOR_AUTO = 12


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

    def _draws(self, attribution: Any) -> tuple[pd.Index, Array, Array]:
        """Return the features by falling importance, their importance, and its draws."""
        arch = import_extra("arch.bootstrap", "stats")
        a, n_boot = read_attribution(attribution), require_count("n_boot", self.n_boot, 2)
        by_rows = isinstance(self.by, str) and self.by == "rows"
        try:
            codes = np.arange(len(a)) if by_rows else periods(self.by, a.index)[0]
        except ValueError as error:
            raise ValueError(f"{error} If the rows are independent, pass by='rows'.") from None
        n_periods = codes.max() + 1
        if n_periods < 2:
            raise ValueError("All rows are of one date or period, so there is nothing to resample.")
        # Each draw is then a weighted sum of period totals, and gathers no rows.
        totals, counts = absolute_totals(a.values, codes, n_periods)
        importance = totals.sum(axis=0) / len(a)
        order = np.argsort(-importance, kind="stable")
        totals, importance = totals[:, order], importance[order]
        deviations = (totals - counts[:, None] * importance)[:, :_N_LEADING]
        size = 1 if by_rows and self.block_size == "auto" else self._block_size(arch, deviations)
        seed = self.random_state
        if not isinstance(seed, np.random.Generator | None):
            seed = int(check_random_state(seed).randint(2**31 - 1))
        sampler = arch.CircularBlockBootstrap(size, np.arange(n_periods), seed=seed)
        draws = np.empty((n_boot, len(order)))
        for draw in draws:
            times = np.bincount(sampler.update_indices(), minlength=n_periods).astype(float)
            draw[:] = times @ totals / (times @ counts)
        if self.block_size == "auto":
            draws = importance + (draws - importance) * self._widening(n_periods / size)
        return name_index(a.feature_names).take(order), importance, draws

    def _widening(self, n_blocks: float) -> float:
        """Return Student's correction: few blocks make percentile intervals too narrow."""
        level = (1 + np.clip(require_share("confidence", self.confidence), 0.01, 0.9999)) / 2
        quantiles = special.stdtrit(n_blocks - 1, level) / special.ndtri(level)
        return float(np.sqrt(n_blocks / (n_blocks - 1)) * quantiles)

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
    by : optional
        An index level, or a period for each row; by default the index's dates. "rows"
        declares the rows independent.
    block_size : int or "auto"
        The number of consecutive periods drawn together. "auto" takes the longest of
        ``arch``'s estimates for the leading features, and widens the interval where
        that leaves few blocks. 1 treats periods as independent.
    confidence : float
    random_state : int, RandomState or Generator, optional
    """

    def transform(self, attribution: Any) -> pd.DataFrame:
        """Return the table of this attribution."""
        features, importance, draws = self._draws(attribution)
        low, median, high = np.maximum(self._interval(draws), 0)
        return pd.DataFrame(
            {
                "feature": features,
                "mean_abs_shap": importance,
                "ci_low": low,
                "ci_median": median,
                "ci_high": high,
                "ci_width": high - low,
            }
        )


class RankingTest(_Bootstrap):
    """Test whether the leading feature outranks each other one, on the same draws.

    The columns are ``feature, against, mean_gap, gap_low, gap_high, outranks``; the last
    is true only where the interval lies above zero. The parameters are those of
    :class:`BootstrapImportance`.
    """

    def transform(self, attribution: Any) -> pd.DataFrame:
        """Return the table of this attribution."""
        features, importance, draws = self._draws(attribution)
        if len(features) < 2:
            raise ValueError("A ranking needs at least two features.")
        low, _, high = self._interval(draws[:, :1] - draws[:, 1:])
        return pd.DataFrame(
            {
                "feature": features[:1].repeat(len(low)),
                "against": features[1:],
                "mean_gap": importance[0] - importance[1:],
                "gap_low": low,
                "gap_high": high,
                "outranks": low > 0,
            }
        )
