"""A formula on data that come in partitions, with the columns that the whole data would give.

Encoding each partition alone would silently give each its own levels, means and knots. So everything that
looks across rows is learnt first, from small summaries that add up, and whatever cannot be is refused.
Nothing here knows how partitions are stored or scheduled.
"""

from glmdiag.adapters.dask.formula.first_pass import FirstPass, learn_recipe
from glmdiag.adapters.dask.formula.reader import Reader
from glmdiag.adapters.dask.formula.recipe import Recipe

__all__ = ["FirstPass", "Reader", "Recipe", "learn_recipe"]
