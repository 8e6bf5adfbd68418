"""The operations that a proof may take. They are counted and never timed, so an answer is repeatable."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_MOST_NUMBERS = 4e7  # in one array


class Inconclusive(Exception):
    """An attempt ended with nothing settled. What was proved before it stands."""


def require_room(numbers: float) -> None:
    if numbers > _MOST_NUMBERS:
        raise Inconclusive


class Budget:
    """An operation is about one pass of NumPy over one number."""

    def __init__(self, operations: float, on_spend: Callable[[], None] = lambda: None) -> None:
        self.left, self._reserved, self._on_spend = operations, 0.0, on_spend

    def affords(self, operations: float) -> bool:
        return operations <= self.left - self._reserved

    def spend(self, operations: float) -> None:
        """Call it before doing the work."""
        if not self.affords(operations):
            raise Inconclusive
        self.left -= operations
        self._on_spend()

    @contextmanager
    def attempt(self, share: float = 1.0) -> Iterator[None]:
        """Run a block until it ends, is inconclusive, or has spent this share of what is left."""
        reserved = self._reserved
        self._reserved += (1 - share) * (self.left - reserved)
        try:
            with suppress(Inconclusive):
                yield
        finally:
            self._reserved = reserved


def default_operations(rows: int, width: int) -> float:
    """What a call may spend at ``effort=1``. A larger model has cost its user more, and may take longer."""
    return max(min(2e7 * math.sqrt(rows * width), 3.5e6 * rows, 2e10), 4e8)
