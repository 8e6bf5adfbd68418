"""How results show themselves."""

from abc import ABC, abstractmethod

from glmdiag.report.document import Summary


class Shown(ABC):
    """An object that prints as text, and shows as HTML in a notebook."""

    @abstractmethod
    def _shown(self) -> Summary: ...

    def __repr__(self) -> str:
        return self._shown().as_text()

    def _repr_html_(self) -> str:
        return self._shown().as_html()
