"""Refusing an allocation that cannot fit, before making it."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from glmdiag.errors import DataError, GlmdiagError

_SETTING = "GLMDIAG_MEMORY_LIMIT_GB"
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@cache
def _installed_bytes() -> float:
    """The machine's memory, or its container's if that is less; 16 GB where the system does not say."""
    sizes = []
    with suppress(AttributeError, ValueError, OSError):
        sizes.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            sizes.append(int(Path(path).read_text()))
    return min(sizes, default=16e9)


def memory_limit() -> float:
    """The most bytes that one step may ask for: half of the memory, unless the environment says."""
    setting = os.environ.get(_SETTING)
    try:
        return float(setting) * 1e9 if setting else _installed_bytes() / 2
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
