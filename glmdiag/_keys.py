"""The keys under which records are stored, written out so that renaming a field does not change the format."""

from dataclasses import fields
from typing import Any

State = dict[str, Any]


class Keys:
    """One key for each field of a dataclass or named tuple, in the fields' order.

    Keys that a later format added come last, as keywords, with the value that an older state gets.
    """

    def __init__(self, keys: str, **added: Any) -> None:
        self._keys, self._added = [*keys.split(), *added], added

    def pack(self, record: Any) -> State:
        values = (
            record if isinstance(record, tuple) else [getattr(record, each.name) for each in fields(record)]
        )
        return dict(zip(self._keys, values, strict=True))

    def unpack(self, state: State) -> list[Any]:
        return [(self._added | state)[key] for key in self._keys]
