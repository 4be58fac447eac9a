"""Explain a fitted model by its training rows: ``prediction = W @ y_train``."""

from skdual._config import get_config, set_config
from skdual._containers import Attribution, WeightMatrix
from skdual._containers.concat import concat
from skdual._explainers.dual import DualExplainer
from skdual._explainers.linear_shap import LinearShapExplainer
from skdual._explainers.revision import explain_revision
from skdual._forecasting.explainer import ForecastExplainer
from skdual._version import __version__
from skdual.adapters import register_adapter
from skdual.adapters._registry import supported_estimators
from skdual.report._result import DualInterpretationResult, dual_interpretation
from skdual.report._storage import load_tables

__all__ = [
    "Attribution",
    "DualExplainer",
    "DualInterpretationResult",
    "ForecastExplainer",
    "LinearShapExplainer",
    "WeightMatrix",
    "__version__",
    "concat",
    "dual_interpretation",
    "explain_revision",
    "get_config",
    "load_tables",
    "register_adapter",
    "set_config",
    "supported_estimators",
]
