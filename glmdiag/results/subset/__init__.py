"""Most influential subsets: what users hold, and the way from their arguments to it."""

from glmdiag.results.subset.finding import find_subset
from glmdiag.results.subset.result import Subset, SubsetFacts
from glmdiag.results.subset.selection import Selection

__all__ = ["Selection", "Subset", "SubsetFacts", "find_subset"]
