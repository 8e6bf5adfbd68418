"""Warnings about a formula and its data, which are held back while a call is only being repeated."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from glmdiag.errors import warn

_QUIET = ContextVar("quiet", default=False)  # not a warnings filter, which would reach other threads


def notify(message: str) -> None:
    """Give a warning, except within `quietly`."""
    if not _QUIET.get():
        warn(message)


@contextmanager
def quietly() -> Iterator[None]:
    token = _QUIET.set(True)
    try:
        yield
    finally:
        _QUIET.reset(token)
