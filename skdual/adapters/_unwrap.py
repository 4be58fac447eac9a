"""Looking through wrappers that only transform X or choose a model."""

from typing import Any

from skdual._typing import Rows
from skdual.adapters._route import refuse_setting

_HOLDERS = {
    "FrozenEstimator": "estimator",
    "DualExplainer": "estimator_",
    "FixedThresholdClassifier": "estimator_",
    "TunedThresholdClassifierCV": "estimator_",
    "BaseSearchCV": "best_estimator_",
    "RFE": "estimator_",
}


def is_a(model: Any, *names: str) -> bool:
    """Test for a class by name, so that its module need not be imported."""
    return any(cls.__name__ in names for cls in type(model).__mro__)


def is_passthrough(step: Any) -> bool:
    """Say whether a pipeline step is a placeholder."""
    return step is None or (isinstance(step, str) and step == "passthrough")


def is_sampler(step: Any) -> bool:
    """Say whether a pipeline step changes the rows in training, and is skipped afterwards."""
    return hasattr(type(step), "fit_resample")


def unwrap_once(model: Any) -> tuple[list[Any], Any] | None:
    """Return a wrapper's fitted transformers and the model inside; None if no wrapper."""
    if is_a(model, "Pipeline"):
        *steps, final = (step for _, step in model.steps)
        return [step for step in steps if not (is_passthrough(step) or is_sampler(step))], final
    holder = next((name for name in _HOLDERS if is_a(model, name)), None)
    if holder is None:
        return None
    if holder == "BaseSearchCV" and not model.refit:
        why = "it keeps no fitted model"
        raise refuse_setting(model, "refit=False", why, "Fit best_params_, or use refit=True")
    if holder == "TunedThresholdClassifierCV" and not model.refit and model.cv != "prefit":
        why = "its model saw only part of the rows"
        raise refuse_setting(model, "refit=False", why, "Use refit=True")
    attribute = _HOLDERS[holder]
    if holder == "FixedThresholdClassifier" and not hasattr(model, attribute):
        attribute = "estimator"  # it can hold a fitted model without being fitted itself
    return [model] if holder == "RFE" else [], getattr(model, attribute)


def unwrap(model: Any) -> tuple[list[Any], Any]:
    """Return all fitted transformers, in order, and the final model."""
    steps: list[Any] = []
    while (parts := unwrap_once(model)) is not None:
        steps += parts[0]
        model = parts[1]
    return steps, model


def transform(steps: Any, X: Rows) -> Rows:
    """Pass rows through fitted transformers."""
    for step in steps:
        X = step.transform(X)
    return X
