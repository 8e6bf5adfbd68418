"""An estimate as plain values. This is part of the stored format: later releases must read these keys."""

from typing import Any

from glmdiag._keys import Keys
from glmdiag.models.glm.core.fit import Estimate
from glmdiag.numerics.coordinates import Cholesky, Coordinates, NullSpace
from glmdiag.protocol import Status

_SPACE_KEYS = Keys("basis column_norms", tolerance=1e-7)


def space_to_state(space: NullSpace | None) -> dict[str, Any] | None:
    return None if space is None else _SPACE_KEYS.pack(space)


def space_from_state(state: dict[str, Any] | None) -> NullSpace | None:
    return None if state is None else NullSpace(*_SPACE_KEYS.unpack(state))


def estimate_to_state(estimate: Estimate) -> dict[str, Any]:
    coordinates, factor = estimate.coordinates, estimate.factor
    return {
        "width": coordinates.width,
        "columns": coordinates.columns,
        "whitening": coordinates.whitening,
        "theta": estimate.beta,
        "status": estimate.status.name.lower(),
        "null": space_to_state(estimate.null),
        "escapes": [space_to_state(escape) for escape in estimate.escapes],
        "factor": None if factor is None else (factor.lower, float(factor.condition)),
    }


def estimate_from_state(state: dict[str, Any]) -> Estimate:
    return Estimate(
        Coordinates(state["width"], state["columns"], state["whitening"]),
        state["theta"],
        Status[state["status"].upper()],
        space_from_state(state["null"]),
        tuple(filter(None, map(space_from_state, state["escapes"]))),
        None if state["factor"] is None else Cholesky(*state["factor"]),
    )
