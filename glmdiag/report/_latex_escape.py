"""Any text as ASCII that pdflatex compiles, whatever the document's font encoding."""

import re
import unicodedata

from glmdiag.report.labels import label_text

_SYMBOLS = {
    **{special: "\\" + special for special in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "~": r"$\sim$",
    "^": r"\textasciicircum{}",
    "`": r"\`{}",
    '"': r"\texttt{\char34}",
    # At the start of a row, the \\ before it would take these for its own arguments.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "\N{NO-BREAK SPACE}": "~",
    "\N{EN DASH}": "--",
    "\N{EM DASH}": "---",
    "\N{LEFT SINGLE QUOTATION MARK}": "`",
    "\N{RIGHT SINGLE QUOTATION MARK}": "'",
    "\N{LEFT DOUBLE QUOTATION MARK}": "``",
    "\N{RIGHT DOUBLE QUOTATION MARK}": "''",
    "\N{MINUS SIGN}": "$-$",
    "\N{MULTIPLICATION SIGN}": r"$\times$",
    "\N{FRACTION SLASH}": "/",
    "\N{LATIN SMALL LETTER DOTLESS I}": r"{\i}",
    "±": r"$\pm$",
    "÷": r"$\div$",
    "·": r"$\cdot$",
    "°": r"$^\circ$",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "≠": r"$\neq$",
    "≈": r"$\approx$",
    "∞": r"$\infty$",
    "√": r"$\surd$",
    "→": r"$\rightarrow$",
    "£": r"\pounds{}",
    "€": r"\texteuro{}",
    "¥": r"\textyen{}",
    "‰": r"\textperthousand{}",
    "§": r"\S{}",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    **{letter: rf"{{\{name}}}" for letter, name in zip("øØłŁ", "oOlL", strict=True)},
    **{letter: rf"{{\{name}}}" for letter, name in zip("ßæÆœŒ", ["ss", "ae", "AE", "oe", "OE"], strict=True)},
}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327",
        "`'^~=u.\"rHvdc",
        strict=True,
    )
)
_QUOTED = re.compile(r"(?<![^\s(\[=])'([^']+)'")  # TeX would close both quotes
_GREEK = re.compile(r"GREEK (SMALL|CAPITAL) LETTER (?:FINAL )?([A-Z]+)")
# TeX has no command for the Greek letters that look like Latin ones.
_LOOK_ALIKES = {
    "Alpha": "A", "Beta": "B", "Epsilon": "E", "Zeta": "Z", "Eta": "H", "Iota": "I", "Kappa": "K", "Mu": "M",
    "Nu": "N", "Omicron": "O", "Rho": "P", "Tau": "T", "Chi": "X", "omicron": "o",
}  # fmt: skip


def escape(text: str) -> str:
    r"""Make text stand for itself. A character that LaTeX cannot set is shown by its code point.

    >>> print(escape("dose_1 < 5 µg"))
    dose\_1 \textless{} 5 $\mu$g
    """
    text = unicodedata.normalize("NFC", label_text(text))
    text = _QUOTED.sub("\N{LEFT SINGLE QUOTATION MARK}\\1'", text)
    # Pairs of hyphens and of quotes would be joined into dashes and double quotes.
    return "".join(
        _character(char) + ("{}" if char == following and char in "-'," else "")
        for char, following in zip(text, text[1:] + " ", strict=False)
    )


def _character(char: str) -> str:
    if char in _SYMBOLS:
        return _SYMBOLS[char]
    if char.isascii():
        return char
    if "\u0391" <= char <= "\u03c9" and (greek := _GREEK.fullmatch(unicodedata.name(char, ""))):
        name = greek[2].lower().replace("lamda", "lambda")
        name = name.capitalize() if greek[1] == "CAPITAL" else name
        return _LOOK_ALIKES.get(name, rf"$\{name}$")
    return _decomposed(char) or f"{{[}}U+{ord(char):04X}{{]}}"


def _decomposed(char: str) -> str:
    """Build a character from simpler ones: a letter and its accents, a raised digit, a ligature."""
    parts = unicodedata.normalize("NFKD", char)
    if parts == char:
        return ""
    base, marks = parts[0], parts[1:]
    if marks and base.isascii() and all(mark in _ACCENTS for mark in marks):
        for mark in marks:
            base = rf"\{_ACCENTS[mark]}{{{base}}}"
        return base
    plain = "".join(map(_character, parts))
    kind = unicodedata.decomposition(char).partition(" ")[0]
    return {"<super>": rf"\textsuperscript{{{plain}}}", "<sub>": rf"\textsubscript{{{plain}}}"}.get(
        kind, plain
    )
