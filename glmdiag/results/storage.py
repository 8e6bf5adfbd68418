"""Pickling. A result is stored as a version number, a kind and plain contents: builtins and numpy arrays.

Pickles name `restore` and nothing else of the package, so classes and modules are free to move. That name,
the kinds and the keys of each state are the stored format. To change one, raise `FORMAT_VERSION`, migrate
older states in `restore`, and add a fixture for the new version beside the old ones in tests/results.
"""

import pickle
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

from glmdiag._keys import State
from glmdiag.errors import GlmdiagError, UnsupportedError

FORMAT_VERSION = 1


class Stored(ABC):
    """A result that pickles. A subclass names its kind: ``class Subset(Stored, kind="subset")``."""

    _kinds: ClassVar[dict[str, type["Stored"]]] = {}
    _kind: ClassVar[str]

    def __init_subclass__(cls, kind: str | None = None) -> None:
        if kind is not None:
            cls._kind, Stored._kinds[kind] = kind, cls

    @abstractmethod
    def _state(self) -> State:
        """Plain contents. Other `Stored` results may be among them."""

    @classmethod
    @abstractmethod
    def _from_state(cls, state: State) -> Self: ...

    def __getstate__(self) -> State:
        return {"version": FORMAT_VERSION, "kind": self._kind, **self._state()}

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (self.__getstate__(),)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # results do not change, and one that cannot be pickled should still copy

    def __copy__(self) -> Self:
        return self


def restore(state: State) -> Stored:
    """Rebuild a pickled result."""
    if state["version"] > FORMAT_VERSION or state["kind"] not in Stored._kinds:
        raise GlmdiagError(
            f"This result ({state['kind']}, format {state['version']}) was saved by a newer glmdiag; this one "
            f"reads formats up to {FORMAT_VERSION}. Upgrade glmdiag to open it."
        )
    return Stored._kinds[state["kind"]]._from_state(state)


def nameable(value: Any, argument: str) -> Any:
    """Return an argument for storing, having checked that pickle can name it if it is a function."""
    if callable(value):
        try:
            pickle.dumps(value)
        except (pickle.PicklingError, AttributeError, TypeError):
            raise UnsupportedError(
                f"This result cannot be saved: {argument}= is a function that pickle cannot name. Define it "
                "with def at the top level of a module."
            ) from None
    return value
