"""Hold every public name to the numpydoc standard. The tests run the examples."""

import inspect
import sys
from importlib import import_module

from numpydoc.validate import validate

PACKAGES = "adapters attribution diagnostics exceptions model_selection operators plot testing"
#: Optional sections, and the summary on the line after the quotes.
NEVER_REQUIRED = {"ES01", "SA01", "GL01"}
#: A class's example shows its methods, and a property's summary says what it returns.
NOT_FOR_MEMBERS = {"EX01"}
#: Classes whose constructors take arguments that only the package can give.
BUILT_BY_US = {"Attribution", "DualInterpretationResult", "Route", "TrainingData", "WeightMatrix"}


def members(cls):
    """Yield the public methods and properties that skdual wrote."""
    for name in dir(cls):
        owner = next((base for base in cls.__mro__ if name in vars(base)), object)
        member = inspect.getattr_static(cls, name, None)
        generated = name.startswith("set_") and name.endswith("_request")
        if name.startswith("_") or generated or not owner.__module__.startswith("skdual"):
            continue
        is_code = callable(member) or hasattr(member, "__get__")
        own = getattr(getattr(cls, name), "__doc__", None)
        shown = inspect.getdoc(getattr(cls, name)) or ""  # an override shows its base's text
        if is_code and (own or not shown) and ":meta private:" not in shown:
            yield name, {"RT01"} if isinstance(member, property) else set()


def faults():
    """Yield a line for each breach."""
    for package in ["skdual", *(f"skdual.{name}" for name in PACKAGES.split())]:
        module = import_module(package)
        for name in set(module.__all__) - {"__version__"}:
            path, value = f"{package}.{name}", getattr(module, name)
            excused = {path: {"PR01"} if name in BUILT_BY_US else set()}
            if inspect.isclass(value):
                excused |= {f"{path}.{m}": more | NOT_FOR_MEMBERS for m, more in members(value)}
            for each, codes in excused.items():
                for code, message in validate(each)["errors"]:
                    if code not in NEVER_REQUIRED | codes:
                        yield f"{each}: {code} {message}"


if __name__ == "__main__":
    sys.exit("\n".join(sorted(faults())) or None)
