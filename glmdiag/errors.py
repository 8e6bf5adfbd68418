"""The package's errors and warnings."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType

_QUIET = ContextVar("quiet", default=False)  # not a warnings filter, which would reach other threads


class GlmdiagError(ValueError):
    """Root of every error that glmdiag raises."""


class FormulaError(GlmdiagError):
    """The formula cannot be read or evaluated."""


class DataError(GlmdiagError):
    """A column or an argument holds values that the model cannot use."""


class FitError(GlmdiagError):
    """The fit does not exist, or could not be certified."""


class UnsupportedError(GlmdiagError):
    """This kind of model cannot do what was asked."""


class MissingCapabilityError(UnsupportedError, AttributeError):
    """The fit lacks what was needed, such as standard errors. To ``hasattr``, such a property is absent."""


class GlmdiagWarning(UserWarning):
    """Root of every warning that glmdiag gives."""


class SeparationWarning(GlmdiagWarning):
    """Some coefficients have no finite estimate."""


class ConvergenceWarning(GlmdiagWarning):
    """An iteration stopped short of its tolerance."""


def warn(message: str, category: type[GlmdiagWarning] = GlmdiagWarning) -> None:
    """Give a warning that points at the first line outside the package; none within `quietly`."""
    if _QUIET.get():
        return
    frame: FrameType | None = inspect.currentframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in ("glmdiag", "functools"):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def quietly() -> Iterator[None]:
    """Hold back our warnings while a call is only being repeated."""
    token = _QUIET.set(True)
    try:
        yield
    finally:
        _QUIET.reset(token)
