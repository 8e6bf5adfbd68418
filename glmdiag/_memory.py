"""Refusing an allocation that cannot fit, before making it."""

import os

import psutil

from glmdiag.errors import DataError, GlmdiagError

_SETTING = "GLMDIAG_MEMORY_LIMIT_GB"


def memory_limit() -> float:
    """The most bytes that one step may ask for: half of the memory, unless the environment says."""
    setting = os.environ.get(_SETTING)
    try:
        return float(setting) * 1e9 if setting else psutil.virtual_memory().total / 2
    except ValueError:
        raise GlmdiagError(f"{_SETTING}={setting!r} must be a number of gigabytes, such as 8.") from None


def require_memory(n_floats: float, what: str, fix: str, error: type[GlmdiagError] = DataError) -> None:
    """Raise unless `n_floats` float64 values fit; `what` names them and `fix` is a sentence of advice."""
    needed, limit = 8.0 * n_floats, memory_limit()
    if needed > limit:
        raise error(
            f"{what} needs {needed / 1e9:,.3g} GB of memory, over the limit of {limit / 1e9:,.3g} GB. "
            f"{fix} (The environment variable {_SETTING} sets the limit.)"
        )
