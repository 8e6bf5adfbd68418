"""Row labels, column names and other values of the user's, as one line of text."""

import datetime
import re

from glmdiag.report.numbers import MISSING, is_missing

_BREAKS = re.compile(r"[\t-\r\x85\u2028\u2029]+")
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def label_text(label: object) -> str:
    """Show a label on one line. The parts of a MultiIndex label are joined by commas.

    >>> label_text(("north", 3)), label_text(datetime.datetime(2020, 5, 17))
    ('north, 3', '2020-05-17')
    """
    if isinstance(label, tuple):
        return ", ".join(map(label_text, label))
    if is_missing(label):
        return MISSING
    text = str(label)
    if isinstance(label, datetime.datetime):
        text = text.removesuffix(" 00:00:00")
    return _UNPRINTABLE.sub("\ufffd", _BREAKS.sub(" ", text))
