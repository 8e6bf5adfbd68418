"""Several fits side by side."""

from glmdiag.results.comparison.api import table

__all__ = ["table"]
