"""Most influential subsets: what users hold, and the way from their arguments to it."""

from glmdiag.results.subset.finding import SubsetQuestion, find_subset
from glmdiag.results.subset.result import Subset, positions_in, selection_of

__all__ = ["Subset", "SubsetQuestion", "find_subset", "positions_in", "selection_of"]
