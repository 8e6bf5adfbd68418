"""A summary: a title and a few blocks, shown as text, HTML, LaTeX or Markdown."""

from collections.abc import Sequence

from glmdiag.report import _html, _latex, _markdown, _text
from glmdiag.report.blocks import Facts, Heading, Note, Paragraph, SummaryBlock, Table

__all__ = ["Facts", "Heading", "Note", "Paragraph", "Summary", "SummaryBlock", "Table"]


class Summary:
    """Tables and text about a result. It prints as text and shows as HTML in a notebook.

    Names and labels are escaped in every format. The R counterparts are ``print(summary(fit))`` and the
    output formats of ``modelsummary``.

    Parameters
    ----------
    title : str
        The first line.
    blocks : sequence
        Headings, paragraphs, notes, lists of facts and tables, in order.

    Attributes
    ----------
    title : str
        The first line.
    blocks : tuple
        The parts, with their numbers unrounded. A table's DataFrame is its ``frame``.

    Examples
    --------
    >>> print(Summary("Poisson model", [Facts([("Cases", 1200), ("Deviance", 51.2871)])]))
    Poisson model
    =============
    <BLANKLINE>
    Cases:     1,200
    Deviance:  51.29
    """

    def __init__(self, title: str, blocks: Sequence[SummaryBlock]) -> None:
        self.title = title
        self.blocks = tuple(blocks)

    def as_text(self) -> str:
        """Write the summary as plain text.

        Returns
        -------
        str
            Lines of at most 100 columns. A wider table is split, as in R.
        """
        return _text.render(self.title, self.blocks)

    def as_html(self) -> str:
        """Write the summary as HTML.

        Returns
        -------
        str
            A fragment with its own style, which takes its colours from the page around it.
        """
        return _html.render(self.title, self.blocks)

    def as_latex(self, *, caption: str | None = None, label: str | None = None) -> str:
        """Write the summary as LaTeX.

        Parameters
        ----------
        caption : str, optional
            Plain text. With it the first table, and its notes, become a numbered ``table`` that floats.
        label : str, optional
            The key by which to refer to that table, such as "tab:main".

        Returns
        -------
        str
            A fragment for a document that loads ``booktabs``. A character that pdflatex cannot set, such
            as a Chinese one, is shown by its code point.

        Examples
        --------
        >>> table = gd.table([gd.lm("re78 ~ treat", gd.datasets.load("nsw"))])
        >>> "caption{Earnings in 1978}" in table.as_latex(caption="Earnings in 1978", label="tab:earnings")
        True
        """
        return _latex.render(self.title, self.blocks, caption, label)

    def as_markdown(self) -> str:
        """Write the summary as Markdown.

        Returns
        -------
        str
            CommonMark with pipe tables, as GitHub, Jupyter and MyST read it.
        """
        return _markdown.render(self.title, self.blocks)

    def __repr__(self) -> str:
        return self.as_text()

    def _repr_html_(self) -> str:
        return self.as_html()
