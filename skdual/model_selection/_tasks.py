"""Running many fits through joblib, and so on any of its backends."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

Result = TypeVar("Result")


def run_tasks(
    tasks: Iterable[Callable[[], Result]], count: int, unit: str, n_jobs: int | None, verbose: bool
) -> Iterator[Result]:
    """Yield the tasks' results in order as they come, with a progress bar if ``verbose``."""
    streams = get_active_backend()[0].supports_return_generator
    parallel = Parallel(n_jobs, return_as="generator" if streams else "list")
    outcomes = parallel(delayed(task)() for task in tasks)
    if verbose:
        from tqdm.auto import tqdm

        outcomes = tqdm(outcomes, f"{unit.capitalize()}s", count, unit=unit)
    yield from outcomes


def name_failure(error: Exception, what: str) -> None:
    """Say in an error's own message which task raised it."""
    if len(error.args) == 1 and isinstance(error.args[0], str):
        error.args = (f"{what} failed: {error.args[0]}",)
    else:
        error.add_note(f"{what} failed.")
