"""The keys under which records are stored, written out so that renaming a field does not change the format."""

from dataclasses import fields
from typing import Any

State = dict[str, Any]


class Keys:
    """One key for each field of a dataclass or named tuple, in the fields' order."""

    def __init__(self, keys: str) -> None:
        self._keys = keys.split()

    def pack(self, record: Any) -> State:
        values = (
            record if isinstance(record, tuple) else [getattr(record, each.name) for each in fields(record)]
        )
        return dict(zip(self._keys, values, strict=True))

    def unpack(self, state: State) -> list[Any]:
        return [state[key] for key in self._keys]
