"""Real data sets to try the methods on, each with its source and terms."""

from pathlib import Path

import pandas as pd

from glmdiag._checks import one_of

__all__ = ["describe", "load", "names"]


class _Text(str):
    """Text that shows as itself at a prompt, and as Markdown in Jupyter."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_markdown_(self) -> str:
        return str(self)


def _folder() -> Path:
    """The checkout's data if this is a checkout, and otherwise the copy that the wheel holds."""
    package = Path(__file__).resolve().parent
    checkout = package.parent / "datasets"
    # The name alone proves nothing: site-packages may hold an unrelated package called `datasets`.
    if (package.parent / "pyproject.toml").is_file() and any(checkout.glob("*.csv")):
        return checkout
    return package / "_data"


def _file(name: str, suffix: str) -> Path:
    return _folder() / (one_of("name", name, names()) + suffix)


def names() -> list[str]:
    """List the data sets that come with glmdiag, as R's ``data()`` does.

    Returns
    -------
    list of str
        The names that `load` and `describe` take, in alphabetical order.

    Examples
    --------
    >>> from glmdiag import datasets
    >>> datasets.names()[:3]
    ['breast_cancer', 'breslow', 'castle']
    """
    return sorted(file.stem for file in _folder().glob("*.csv"))


def load(name: str) -> pd.DataFrame:
    """Read a data set, as R's ``data(name)`` does.

    Parameters
    ----------
    name : str
        One of `names`.

    Returns
    -------
    pandas.DataFrame
        A fresh copy. Rows are labelled from 0, so R's case 21 is row 20.

    Examples
    --------
    >>> from glmdiag import datasets
    >>> datasets.load("stackloss").head(2)
       STACKLOSS  AIRFLOW  WATERTEMP  ACIDCONC
    0         42       80         27        89
    1         37       80         27        88
    """
    return pd.read_csv(_file(name, ".csv"))


def describe(name: str) -> str:
    """Give a data set's columns, citation and terms, as R's ``?name`` does.

    Parameters
    ----------
    name : str
        One of `names`.

    Returns
    -------
    str
        Markdown, which shows properly at a prompt and in Jupyter without ``print``.

    Examples
    --------
    >>> from glmdiag import datasets
    >>> datasets.describe("cloth")
    # cloth: flaws in rolls of cloth
    <BLANKLINE>
    32 rows, 2 columns. Each row is a roll.
    ...
    """
    return _Text(_file(name, ".md").read_text(encoding="utf-8"))
