"""How results show themselves."""

from typing import Any

from glmdiag.report.document import Summary


class Shown:
    """An object that prints as text, and shows as HTML in a notebook."""

    def _shown(self: Any) -> Summary:
        return self.summary()

    def __repr__(self) -> str:
        return self._shown().as_text()

    def _repr_html_(self) -> str:
        return self._shown().as_html()
