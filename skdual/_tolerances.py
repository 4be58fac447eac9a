"""Every tolerance that decides whether a model and its data are accepted, with its reason.

Bounds that follow from a formula for rounding stand beside that formula, in these units.
"""

from typing import Any

import numpy as np

# Rounding

#: The relative error of a long sum in double precision.
FLOAT64_SUM_EPS = 32 * float(np.finfo(np.float64).eps)
FLOAT32_EPS = float(np.finfo(np.float32).eps)
#: Of a number saved with six digits, as in LightGBM's text.
SIX_DIGITS = 5e-6
#: A random estimate of a solve's rounding is multiplied by this to make it a bound.
ROUNDING_SAFETY = 8.0
#: The roundings allowed between two ways to add up one prediction.
PREDICTION_ROUNDINGS = 8
#: The same where each term is rounded several times: through pipeline steps, or in an intercept.
CHAINED_ROUNDINGS = 64
#: Two float64 results that differ by less are one number, computed in another order.
SAME_NUMBER = 1e-9
#: Two records of one outcome, which may have been reached by different arithmetic.
SAME_OUTCOME = 1e-13
#: Weights that lack less than this sum to one, as do shares of a total.
SUMS_TO_ONE = 1e-12
#: The relative error of a sum whose terms cancel, as under a kernel or over many steps.
CANCELLING_SUM_EPS = 1e3 * FLOAT64_SUM_EPS

#: Parts by feature are solved for apart from their sum, which a solve's conditioning magnifies.
SUM_OF_PARTS = 1e-7

#: Dropping rows divides by what their leverage lacks of 1. Below this, that loses too many digits.
ROOM_TO_DROP = 1e-6

# What a model stores

#: Totals of weights, which libraries sum or store in float32.
STORED_TOTALS = 1e-6
#: Rows that a model keeps. Steps round differently in ``fit_transform`` and in ``transform``.
STORED_ROWS = 1e-5
#: A mean that a step keeps. Generous for float32, yet one row in 100,000 moves it by more.
STORED_MEANS = 1e-5
#: Gains are differences of float32 numbers, or sums of numbers with six digits.
STORED_GAINS = 1e-3
#: A network's final loss, which L-BFGS evaluates one step before it stops.
STORED_LOSS = 1e-3
#: An epoch's loss is a running mean, so it may be this many times too small.
EPOCH_LOSS_FACTOR = 1.5

# Gaps, as shares of the spread of the fitted values

#: A gap that shows in a table, and so is worth a warning.
NOTICEABLE = 0.01
#: A fit that varies by less than this share of y is flat, and no gap shows against its own spread.
FLAT_FIT = 1e-4
#: A gap that a converged solver does not leave, and so calls for a second test.
SUSPICIOUS = 0.001
#: Where rounding alone may be noticeable, a gap past this means that the fit is noise.
ROUNDING_NOISE = 0.25
#: Weights that miss by more explain another model.
MEANINGLESS = 0.5

# Iterative solvers

#: Allowed on a solver's own stopping rule, which it evaluates in other arithmetic.
SOLVER_SLACK = 2.0
#: L-BFGS-B stops once a step gains 2.2e-9 of the loss. A full Newton step gains more.
LBFGS_GAIN = 2.2e-8
#: HiGHS meets its constraints to 1e-7, on a problem that it has rescaled.
LINEAR_PROGRAM = 1e-6
#: Coefficients this close to those of a twin are the same fit.
SAME_FIT = 1e-6
#: A twin may be this many times further off than twins are among themselves.
TWIN_SCATTER = 10
#: A refit may be this many times further off than refits under other seeds are.
REFIT_SCATTER = 5
#: Without anything stored, fitted values must follow y by this many standard errors, or at
#: least as closely as the correlation that is asked of the smallest samples.
RELATED_STANDARD_ERRORS, RELATED_CORRELATION = 3, 0.4


def stored_eps(stored: Any) -> float:
    """Return the relative rounding of the float type that a model computed in."""
    return FLOAT32_EPS if getattr(stored, "dtype", None) == np.float32 else FLOAT64_SUM_EPS
