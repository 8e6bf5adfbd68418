"""What solvers have learnt about an operator, kept for as long as the operator lives."""

import weakref
from collections.abc import Callable
from typing import Any, TypeVar

Value = TypeVar("Value")

# Keyed by identity, because operators hold arrays and so are seldom hashable.
_STORES: dict[int, dict[str, tuple[object, Any]]] = {}


def _store(operator: object) -> dict[str, tuple[object, Any]]:
    if id(operator) not in _STORES:
        try:
            weakref.finalize(operator, _STORES.pop, id(operator), None)
        except TypeError:  # No weak reference, so no way to tell when the identity is reused.
            return {}
    return _STORES.setdefault(id(operator), {})


def cached(operator: object, slot: str, settings: object, compute: Callable[[], Value]) -> Value:
    """Return ``compute()``, or the slot's last value if that was made with the same settings.

    A slot holds one value, which bounds the memory. The value must not refer to the operator.
    """
    store = _store(operator)
    entry = store.get(slot)
    if entry is None or entry[0] != settings:
        del entry  # Free the old value before making the new one.
        store.pop(slot, None)
        entry = store[slot] = settings, compute()
    return entry[1]
