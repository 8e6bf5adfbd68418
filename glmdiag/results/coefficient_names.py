"""Reading coefficients' names, so that tables and forest plots can match, choose and rename them."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from glmdiag._checks import listing, suggestion
from glmdiag.errors import GlmdiagError

_QUOTED = re.compile(r"`[^`]*`|\"[^\"]*\"|'[^']*'")
# A level may hold colons and unmatched brackets, as in [T.(0,20]], so its end is told by what follows.
_SUFFIX = re.compile(r"(?:\[.*?\]|\.(?:Linear|Quadratic|Cubic)|\^\d+)?(?=:|\Z)", re.DOTALL)
_AS_FACTOR = re.compile(r"(?:C|factor|as\.factor|relevel)\(\s*(`[^`]*`|[\w.]+)\s*(?:,.*)?\)")
TIMES = " \N{MULTIPLICATION SIGN} "

Key = tuple[str, ...]


class Piece(NamedTuple):
    """One variable of an interaction: ``arm[T.b]`` is the variable ``arm`` with the suffix ``[T.b]``."""

    variable: str
    suffix: str

    @property
    def column(self) -> str:
        """The variable as the data calls it: ``race`` for ``factor(race)``."""
        wrapped = _AS_FACTOR.fullmatch(self.variable)
        return (wrapped[1] if wrapped else self.variable).strip("`")

    @property
    def level(self) -> str:
        return self.suffix[1:-1].removeprefix("T.") if self.suffix[:1] == "[" else self.suffix.lstrip(".")

    @property
    def spellings(self) -> tuple[str, str, str]:
        return self.variable + self.suffix, self.variable, self.column


def pieces_of(name: str) -> list[Piece]:
    """Split a name at the colons between its variables.

    >>> pieces_of("I(x %in% 1:3):band[T.(0,20]]")
    [Piece(variable='I(x %in% 1:3)', suffix=''), Piece(variable='band', suffix='[T.(0,20]]')]
    """
    pieces, start, at, depth = [], 0, 0, 0
    while at <= len(name):
        if not depth and (suffix := _SUFFIX.match(name, at)):
            pieces.append(Piece(name[start:at], suffix[0]))
            start = at = suffix.end() + 1
        elif quoted := _QUOTED.match(name, at):
            at = quoted.end()
        else:
            depth, at = depth + {"(": 1, ")": -1}.get(name[at : at + 1], 0), at + 1
    return [Piece(name, "")] if depth else pieces


def key_of(name: str) -> Key:
    """What ``x:z`` and ``z:x`` have in common."""
    return tuple(sorted(piece.variable + piece.suffix for piece in pieces_of(name)))


def aliases_of(name: str) -> list[Key]:
    """What a coefficient answers to: its own name, its term, and its term with bare columns for factors."""
    return [tuple(sorted(each)) for each in zip(*(piece.spellings for piece in pieces_of(name)), strict=True)]


def chosen(argument: str, given: Any, names: Sequence[str], equations: Sequence[str] = ()) -> list[str]:
    """The names that `keep` or `drop` means, in the order asked. Each entry must mean at least one.

    A name in one of `Record.equations` also answers to its term alone, and to its class.
    """
    entries = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    aliases, found = {name: aliases_of(name) for name in names}, []
    for equation in filter(None, equations):
        for name in (name for name in aliases if name.startswith(equation)):
            aliases[name] += [*aliases_of(name.removeprefix(equation)), (equation[:-1],)]
    for entry in entries:
        if isinstance(entry, re.Pattern):
            keys = set(map(key_of, filter(entry.search, names)))
            matches = [name for name in aliases if aliases[name][0] in keys]
        elif isinstance(entry, str):
            wanted = key_of(entry), (entry,)
            matches = [name for name in aliases if any(key in aliases[name] for key in wanted)]
        else:
            raise GlmdiagError(f"{argument} must hold names or compiled patterns, not {entry!r}.")
        if not matches:
            raise _unknown(argument, entry, names)
        found += matches
    return list(dict.fromkeys(found))


def renamer(rename: Any, names: Sequence[str]) -> Callable[[str], str]:
    """The function from a name to its label. A dict's keys must each occur in some of `names`."""
    if rename is None:
        return str
    if callable(rename):
        return lambda name: _checked_label(name, rename(name))
    if not isinstance(rename, Mapping):
        raise GlmdiagError(f"rename must be a dict from names to labels, or a function, not {rename!r}.")
    known = {key_of(name) for name in names}
    known |= {(each,) for name in names for piece in pieces_of(name) for each in piece.spellings}
    for name in rename:
        if not isinstance(name, str) or known.isdisjoint([key_of(name), (name,)]):
            raise _unknown("rename", name, names)
    whole = {key_of(name): _checked_label(name, label) for name, label in rename.items()}

    def label_of(name: str) -> str:
        if (label := rename.get(name, whole.get(key_of(name)))) is not None:
            return label
        pieces = pieces_of(name)
        if not any(each in rename for piece in pieces for each in piece.spellings):
            return name
        return TIMES.join(_piece_label(piece, rename) for piece in pieces)

    return label_of


def _piece_label(piece: Piece, rename: Mapping[str, str]) -> str:
    own, variable, column = piece.spellings
    if own in rename:
        return rename[own]
    label = rename.get(variable, rename.get(column, variable))
    return f"{label}: {piece.level}" if piece.suffix else label


def _checked_label(name: str, label: object) -> str:
    if not isinstance(label, str) or not label.strip():
        raise GlmdiagError(f"rename gives {label!r} for {name!r}. A label must be text that is not empty.")
    return label


def _unknown(argument: str, entry: object, names: Sequence[str]) -> GlmdiagError:
    variables = [piece.column for name in names for piece in pieces_of(name)]
    return GlmdiagError(
        f"{argument}: {entry!r} matches no coefficient or term. The names are {listing(dict.fromkeys(names), 12)}."
        f"{suggestion(entry, [*names, *variables])}"
    )
