"""An R formula and a data frame in; arrays, names and labels out."""

from glmdiag.formula.case_index import CaseIndex
from glmdiag.formula.combination import linear_combination
from glmdiag.formula.design import Design, build_design
from glmdiag.formula.encoding import Encoding, NewRows
from glmdiag.formula.environment import Environment
from glmdiag.formula.matrices import design_from_matrix
from glmdiag.formula.model_data import Response
from glmdiag.formula.parts import has_parts
from glmdiag.formula.storage import index_from_state, index_to_state

__all__ = [
    "CaseIndex",
    "Design",
    "Encoding",
    "Environment",
    "NewRows",
    "Response",
    "build_design",
    "design_from_matrix",
    "has_parts",
    "index_from_state",
    "index_to_state",
    "linear_combination",
]
