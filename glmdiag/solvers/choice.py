"""Turning the caller's ``solver=`` into a solver."""

from typing import Any, cast

from glmdiag._checks import one_of
from glmdiag.errors import GlmdiagError
from glmdiag.solvers import CG, SGD, SVRG, AcceleratedSVRG, Arnoldi, Direct
from glmdiag.solvers.operator import Solver

_DEFAULTS: dict[str, Solver] = {
    solver.name: solver for solver in (Direct(), CG(), SGD(), SVRG(), AcceleratedSVRG(), Arnoldi())
}
_DIRECT_UP_TO = 3000


def resolve_solver(spec: object, *, dim: int, sparse: bool = False, matrix_free: bool = False) -> Solver:
    """The solver that `spec` names or is. "auto" factorises a modest dense Hessian, and otherwise uses CG."""
    if isinstance(spec, str):
        if one_of("solver", spec, ["auto", *_DEFAULTS]) == "auto":
            spec = "cg" if sparse or matrix_free or dim > _DIRECT_UP_TO else "direct"
        return _DEFAULTS[spec]
    if not (hasattr(spec, "name") and callable(getattr(spec, "solve", None))):
        raise GlmdiagError(
            f'solver={spec!r} must be a name, such as "auto" or "cg", or an object such as gd.solvers.CG().'
        )
    if isinstance(spec, type):
        raise GlmdiagError(f"solver={spec.__name__} is a class; add parentheses: {spec.__name__}().")
    return cast(Solver, spec)


def solver_to_state(solver: Solver) -> dict[str, Any]:
    """One of our solvers as its name and settings; the caller's own is left to pickle."""
    if type(solver) is type(_DEFAULTS.get(solver.name)):
        return {"name": solver.name, "settings": dict(vars(solver))}
    return {"object": solver}


def solver_from_state(state: dict[str, Any]) -> Solver:
    return state["object"] if "object" in state else type(_DEFAULTS[state["name"]])(**state["settings"])
