"""A checker for explainers and adapters, and Hypothesis strategies to feed it."""

from skdual.testing._checker import check_explainer
from skdual.testing._strategies import Problem, classification_problems, regression_problems

__all__ = ["Problem", "check_explainer", "classification_problems", "regression_problems"]
