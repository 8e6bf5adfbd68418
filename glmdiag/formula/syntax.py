"""Formula text to a tree. One grammar: R's operators at R's precedence, plus the Python that patsy allows."""

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from glmdiag.errors import DataError, FormulaError

_TOKEN = re.compile(
    r"""(?P<space>\s+|\#[^\n]*)
      | (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?L?)
      | (?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
      | (?P<quoted>`(?:[^`\\]|\\.)*`)
      | (?P<operator>%(?:in|/|)%|\*\*|::|//|[<>=!]=|&&|\|\||[-+*/^:~<>=!&|%,$()\[\]{}])""",
    re.VERBOSE | re.DOTALL,
)
_SYNONYMS = {"**": "^", "&&": "&", "||": "|"}
_CLOSER = {"(": ")", "[": "]", "{": "}"}
_PACKAGES = ("base", "stats", "splines")
PARTS = (
    "With instruments the form is 'y ~ x | effects | endogenous ~ instruments', the effects being optional."
)
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")

# Binding powers, loosest first, from R's ?Syntax.
_OR, _AND, _NOT, _COMPARE, _SUM, _PRODUCT, _SPECIAL, _COLON, _SIGN, _POWER = range(1, 11)
_BINDING = {
    "|": _OR,
    "&": _AND,
    **dict.fromkeys(COMPARISONS, _COMPARE),
    **dict.fromkeys(("+", "-"), _SUM),
    **dict.fromkeys(("*", "/", "%", "//"), _PRODUCT),  # Python's % and // keep Python's precedence
    **dict.fromkeys(("%in%", "%%", "%/%"), _SPECIAL),
    ":": _COLON,
    "^": _POWER,
}


class TermError(FormulaError, DataError):
    """A term cannot be computed from these data; the remedy may lie in either."""


class _Token(NamedTuple):
    kind: str
    value: Any
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Node:
    """A piece of a formula. Two nodes are equal if they say the same, however they are spaced.

    Kinds, with what `value` holds: name (the name), literal (the number or text), unary and binary (the
    operator), sum (a sign per child), call (a keyword or None per argument; the first child is the function),
    attribute (its name), and index, group, list and dict (nothing).
    """

    kind: str
    value: Any
    children: tuple["Node", ...]
    source: str = field(compare=False, repr=False)
    start: int = field(compare=False)
    end: int = field(compare=False)

    @property
    def text(self) -> str:
        """The piece as typed."""
        return self.source[self.start : self.end]

    def error(self, message: str, kind: type[FormulaError] = FormulaError) -> FormulaError:
        """An error that underlines this piece."""
        return kind(_underline(message, self.source, self.start, self.end))

    @property
    def function_name(self) -> str:
        """The last word of what is called or looked up: "qcut" for pd.qcut(x, 4)."""
        node = self.children[0] if self.kind == "call" else self
        return node.value.rpartition(".")[2] if node.kind in ("name", "attribute") else node.text

    @property
    def has_package(self) -> bool:
        """Whether this is a name such as `stats::poly`."""
        return self.kind == "name" and self.text.partition("::")[0].strip() in _PACKAGES and "::" in self.text

    @property
    def is_column_name(self) -> bool:
        """Whether this is a name, plain or in Q(), as opposed to something computed."""
        return self.kind == "name" or self.calls("Q")

    @property
    def is_bar(self) -> bool:
        return self.kind == "binary" and self.value == "|"

    def walk(self) -> Iterator["Node"]:
        """This piece and all those within it."""
        yield self
        for child in self.children:
            yield from child.walk()

    def calls(self, name: str) -> bool:
        """Whether this is a call of the function `name`."""
        return self.kind == "call" and self.children[0].kind == "name" and self.children[0].value == name


def _underline(message: str, source: str, start: int, end: int) -> str:
    left, right = max(start - 40, 0), min(end, start + 60) + 20
    lead = "..." if left else ""
    line = lead + re.sub(r"\s", " ", source[left:right]) + ("..." if right < len(source) else "")
    return (
        f"{message}\n    {line}\n    {' ' * (len(lead) + start - left)}{'^' * min(max(end - start, 1), 60)}"
    )


def _name_end(text: str, start: int) -> int:
    end = start
    if text[start] == "." or text[start].isidentifier():
        while end < len(text) and (text[end] == "." or f"a{text[end]}".isidentifier()):
            end += 1
    return end


def quote(name: str) -> str:
    """Spell a column's name for a formula: as it is if that reads as one name, else in backticks."""
    if name and name != "." and _name_end(name, 0) == len(name) and not _TOKEN.match(name):
        return name
    return "`" + re.sub(r"([`\\])", r"\\\1", name) + "`"


def _token_value(kind: str, text: str) -> Any:
    if kind == "number":
        digits = text.removesuffix("L")
        return int(digits) if digits.isdigit() and len(digits) < 20 else float(digits)
    if kind == "quoted":
        return re.sub(r"\\([`\\])", r"\1", text[1:-1])
    if kind == "string":
        with warnings.catch_warnings(action="ignore"):  # an unknown escape stays as typed
            return ast.literal_eval(text)
    return _SYNONYMS.get(text, text)


def _tokens(text: str) -> Iterator[_Token]:
    at = 0
    while at < len(text):
        if match := _TOKEN.match(text, at):
            kind, end = str(match.lastgroup), match.end()
        else:
            kind, end = "name", _name_end(text, at)
        if end == at and text[at] in "'\"`":
            raise FormulaError(_underline("This quotation is never closed.", text, at, at + 1))
        if end == at:
            problem = f"{text[at]!r} has no meaning in a formula. Put a name that holds it in backticks."
            raise FormulaError(_underline(problem, text, at, at + 1))
        try:
            if kind != "space":
                yield _Token(kind, _token_value(kind, text[at:end]), at, end)
        except (SyntaxError, ValueError):
            raise FormulaError(_underline("This quoted text cannot be read.", text, at, end)) from None
        at = end
    yield _Token("end", None, at, at)


class _Parser:
    """Precedence climbing. A sum is one node with many children, so a long formula is not a deep tree."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = list(_tokens(text))
        self.at = 0

    @property
    def ahead(self) -> _Token:
        return self.tokens[self.at]

    def take(self) -> _Token:
        self.at += 1
        return self.tokens[self.at - 1]

    def sees(self, *operators: str) -> bool:
        return self.ahead.kind == "operator" and self.ahead.value in operators

    def error(self, message: str, token: _Token) -> FormulaError:
        return FormulaError(_underline(message, self.text, token.start, token.end))

    def unexpected(self) -> FormulaError:
        token = self.ahead
        if token.kind == "end":
            return self.error("The formula ends too soon.", token)
        shown = self.text[token.start : token.end]
        if token.kind == "operator":
            return self.error(
                f"{shown!r} is not expected here."
                + {"~": f" {PARTS}", "=": " To compare, write ==."}.get(shown, ""),
                token,
            )
        hint = "A name with spaces, or that starts with a digit, goes in backticks."
        hint = "Write 'and' as &, and 'or' as |." if shown in ("and", "or") else hint
        return self.error(f"An operator such as + is missing before {shown!r}. {hint}", token)

    def node(self, kind: str, value: Any, children: list[Node], start: int) -> Node:
        return Node(kind, value, tuple(children), self.text, start, self.tokens[self.at - 1].end)

    def finish(self) -> None:
        if self.ahead.kind != "end":
            raise self.unexpected()

    def expression(self, floor: int = 0) -> Node:
        """Read on while operators bind tighter than `floor`."""
        left = self.operand()
        while self.ahead.kind == "operator" and (power := _BINDING.get(self.ahead.value, 0)) > floor:
            if power == _SUM:
                left = self.sum(left)
                continue
            operator = self.take().value
            right = self.expression(_SIGN if operator == "^" else power)  # ^ groups from the right
            if power == _COMPARE and self.sees(*COMPARISONS):
                raise self.error("Comparisons cannot be chained; join them with &.", self.ahead)
            left = self.node("binary", operator, [left, right], left.start)
        return left

    def sum(self, first: Node) -> Node:
        signs, parts = ["+"], [first]
        while self.sees("+", "-"):
            signs.append(self.take().value)
            parts.append(self.expression(_SUM))
        return self.node("sum", tuple(signs), parts, first.start)

    def operand(self) -> Node:
        if self.sees("+", "-", "!", "~"):
            token = self.take()
            inner = self.expression(_NOT if token.value == "!" else _SIGN)
            return self.node("unary", token.value, [inner], token.start)
        node = self.atom()
        while True:
            if self.sees("(") and node.kind in ("name", "attribute", "index"):
                keywords, arguments = self.items(self.take(), keywords=True)
                node = self.node("call", tuple(keywords), [node, *arguments], node.start)
            elif self.sees("["):
                node = self.node("index", None, [node, *self.items(self.take())[1]], node.start)
            elif self.sees("$"):
                raise self.error("Name the column alone, without its data frame and $.", self.ahead)
            elif self.ahead.kind == "name" and self.ahead.value[0] == "." and self.ahead.start == node.end:
                for attribute in self.take().value[1:].split("."):
                    node = self.node("attribute", attribute, [node], node.start)
            else:
                return node

    def atom(self) -> Node:
        if self.ahead.kind in ("name", "quoted", "number", "string"):
            token = self.take()
            if token.kind == "name" and self.sees("::"):
                return self.from_package(token)
            kind = "name" if token.kind in ("name", "quoted") else "literal"
            return self.node(kind, token.value, [], token.start)
        if not self.sees(*_CLOSER):
            raise self.unexpected()
        opener = self.take()
        items = self.items(opener)[1]
        if opener.value == "(" and len(items) == 1 and self.tokens[self.at - 2][:2] != ("operator", ","):
            return self.node("group", None, items, opener.start)
        return self.node("dict" if opener.value == "{" else "list", None, items, opener.start)

    def from_package(self, package: _Token) -> Node:
        """`splines::ns` is the name `ns`."""
        if package.value not in _PACKAGES:
            raise self.error(
                f"Of R's packages, only {', '.join(_PACKAGES)} have functions here. Compute this term as a column, or "
                "call a Python function.",
                package,
            )
        self.take()
        if self.ahead.kind != "name":
            raise self.unexpected()
        return self.node("name", self.take().value, [], package.start)

    def items(self, opener: _Token, *, keywords: bool = False) -> tuple[list[str | None], list[Node]]:
        """Read up to the closing bracket. A dict gives its keys and values in turn."""
        closer = _CLOSER[opener.value]
        names: list[str | None] = []
        items = []
        while not self.sees(closer):
            if self.ahead.kind == "end":
                raise self.error(f"This {opener.value!r} is never closed.", opener)
            names.append(self.keyword(names) if keywords else None)
            if closer == "}":
                items.append(self.expression(_COLON))
                self.expect(":")
            items.append(self.expression())
            if not self.sees(closer) and self.ahead.kind != "end":
                self.expect(",")
        self.take()
        return names, items

    def keyword(self, earlier: list[str | None]) -> str | None:
        if self.ahead.kind != "name" or self.tokens[self.at + 1][:2] != ("operator", "="):
            return None
        token, _ = self.take(), self.take()
        if token.value in earlier:
            raise self.error(f"The argument {token.value!r} is given twice.", token)
        return token.value

    def expect(self, operator: str) -> None:
        if not self.sees(operator):
            raise self.unexpected()
        self.take()


def parse_formula(text: str) -> tuple[Node, Node, Node | None]:
    """Return the sides of `response ~ terms`, and any instruments after a second `~`. Parsing runs nothing."""
    if not isinstance(text, str):
        raise FormulaError(f"The formula must be text such as 'y ~ x', not a {type(text).__name__}.")
    parser = _Parser(text)
    if parser.sees("~") or not any(token[:2] == ("operator", "~") for token in parser.tokens):
        raise parser.error("A formula has a response, then ~, then the predictors: 'y ~ x'.", parser.ahead)
    response = parser.expression()
    parser.expect("~")
    predictors, instruments = parser.expression(), None
    if parser.sees("~"):
        if not predictors.is_bar:
            raise parser.unexpected()
        parser.take()
        instruments = parser.expression()
    parser.finish()
    return response, predictors, instruments


def parse_expression(text: str) -> Node:
    """Return the tree of one expression, such as `log(x)`."""
    parser = _Parser(text)
    node = parser.expression()
    parser.finish()
    return node
