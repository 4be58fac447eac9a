"""The size limit on dense output."""

from numbers import Real

_settings = {"max_bytes": 4 * 2**30}


def get_config() -> dict[str, int]:
    """Return the current settings, as keyword arguments for :func:`set_config`.

    Returns
    -------
    dict
        The value of ``max_bytes``.

    Examples
    --------
    >>> get_config()
    {'max_bytes': 4294967296}
    """
    return dict(_settings)


def set_config(*, max_bytes: int | None = None) -> None:
    """Change the settings of this process.

    Parameters
    ----------
    max_bytes : int, optional
        The largest dense array or long table to build. Larger requests raise ``MemoryError`` before
        allocating. The initial limit is 4 GiB.

    Examples
    --------
    >>> from skdual import get_config
    >>> before = get_config()
    >>> set_config(max_bytes=2**20)
    >>> get_config()
    {'max_bytes': 1048576}
    >>> set_config(**before)
    """
    if max_bytes is None:
        return
    if not isinstance(max_bytes, Real) or not 1 <= max_bytes < float("inf"):
        raise ValueError(f"max_bytes must be a positive number; got {max_bytes!r}.")
    _settings["max_bytes"] = int(max_bytes)


class SizeLimitError(MemoryError):
    """A request passes ``max_bytes``. Nothing was allocated."""


def require_room(n_bytes: float, what: str, alternative: str) -> None:
    """Refuse to build ``what`` if it passes the size limit."""
    limit = _settings["max_bytes"]
    if n_bytes > limit:
        raise SizeLimitError(
            f"{what} would take {_readable(n_bytes)}, over the limit of "
            f"{_readable(limit)}. {alternative}, or raise the limit with "
            "skdual.set_config(max_bytes=...)."
        )


def _readable(n_bytes: float) -> str:
    power = min(max(int(n_bytes).bit_length() - 1, 0) // 10, 4)
    return f"{n_bytes / 1024**power:.1f} {('bytes', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"
