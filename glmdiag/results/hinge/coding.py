"""What the coding of factors means for a fit whose penalty and kernel see the columns as they stand."""

from collections.abc import Sequence

import numpy as np

from glmdiag._checks import listing
from glmdiag._typing import BoolArray
from glmdiag.errors import warn
from glmdiag.formula import Design
from glmdiag.formula.layout import Part, TermLayout
from glmdiag.formula.mapped import formula_of


def coding_of(design: Design) -> str:
    return "treatment" if design.call is None else design.call.coding


def has_factors(design: Design) -> bool:
    return any(part.coding for term in _terms(design) for part in term.parts)


def columns_to_scale(design: Design) -> BoolArray:
    """The numeric columns; as e1071 has it, also every interaction with a factor."""
    if coding_of(design) != "e1071":
        return design.numeric
    terms = _terms(design)
    return design.numeric | np.repeat([len(term.parts) > 1 for term in terms], [term.width for term in terms])


def warn_if_baseline_matters(design: Design, kernel: object) -> None:
    """Warn if putting some factor's levels in another order would give another classifier."""
    if not design.has_baseline or (encoding := formula_of(design.encoding)) is None:
        return
    factors = {
        encoding.labels[part.variable]: None
        for term in encoding.layouts
        for part in term.parts
        if _order_matters(part, len(term.parts) == 1, kernel)
    }
    if factors:
        warn(
            f"This SVM depends on which level of {listing(factors)} is the baseline. Use coding='full', which treats "
            "all levels alike; coding='e1071' for the fit that R gives; or coding='treatment' to keep this one."
        )


def _terms(design: Design) -> Sequence[TermLayout]:
    return [] if (encoding := formula_of(design.encoding)) is None else encoding.layouts


def _order_matters(part: Part, alone: bool, kernel: object) -> bool:
    coding = part.coding
    if coding is None or (coding.baseline is None and coding.matrix is None):
        return False
    if callable(kernel):
        return True
    if coding.matrix is not None:
        # Reordering the levels only rotates contrasts such as an ordered factor's, which no built-in kernel sees.
        products = coding.matrix @ coding.matrix.T
        if np.allclose(products, products[0, 1] + np.eye(len(products)) * (products[0, 0] - products[0, 1])):
            return False
    # Swapping two levels reflects and shifts their one column. Only the polynomial kernel sees a shift.
    two_levels = part.width == 1 if coding.matrix is None else len(coding.matrix) == 2
    return not (alone and two_levels and kernel != "poly")
