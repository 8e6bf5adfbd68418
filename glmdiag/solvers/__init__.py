"""Solvers for ``H^-1 v`` that know only Hessian-vector products.

Pass one as ``solver=`` to change the settings that its name alone would give.
"""

from glmdiag.solvers.arnoldi import Arnoldi
from glmdiag.solvers.cg import CG
from glmdiag.solvers.direct import Direct
from glmdiag.solvers.operator import Solution
from glmdiag.solvers.stochastic import SGD, SVRG, AcceleratedSVRG

__all__ = ["CG", "SGD", "SVRG", "AcceleratedSVRG", "Arnoldi", "Direct", "Solution"]
