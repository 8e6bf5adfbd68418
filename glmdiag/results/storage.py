"""Pickling. A result is stored as a version number, a kind and plain contents: builtins and numpy arrays.

Pickles name `restore` and nothing else of the package, so classes and modules are free to move. That name,
the kinds and the keys of each state are the stored format. To change one, raise `FORMAT_VERSION`, migrate
older states as they are read, and add a fixture for the new version beside the old ones in tests/results.
"""

import pickle
from abc import ABC, abstractmethod
from pkgutil import resolve_name
from typing import Any, ClassVar, NoReturn, Self

from glmdiag._keys import State
from glmdiag.errors import GlmdiagError, UnsupportedError

FORMAT_VERSION = 2

KINDS = {
    "graph": "results.graph:CaseInfluenceGraph",
    "influence": "results.influence:Influence",
    "leave_out": "results.leave_out.result:LeaveOut",
    "path": "results.path:CaseWeightPath",
    "robustness": "results.robustness:Robustness",
    "subset": "results.subset:Subset",
    "tuning": "results.tuning:Tuning",
    "function": "models.function.result:FunctionResult",
    "glm": "models.glm.result:GLMResult",
    "glm_influence": "models.glm.influence:GLMInfluence",
    "guarantees": "models.glm.guarantees:Guarantees",
    "influence_convergence": "models.glm.convergence:InfluenceConvergence",
    "lasso": "models.lasso.result:LassoResult",
    "lasso_influence": "models.lasso.influence:LassoInfluence",
    "lasso_path": "models.lasso.path:LassoPath",
    "lasso_selection": "models.lasso.selection:SelectionChanges",
    "panel": "models.panel.result:PanelResult",
    "panel_influence": "models.panel.influence:PanelInfluence",
    "first_stage": "models.panel.first_stage:FirstStage",
    "tests": "results.hypothesis:HypothesisTests",
    "rq": "models.piecewise.result:QuantileResult",
    "svr": "models.piecewise.result:SVRResult",
    "residual_influence": "models.piecewise.influence:RegressionInfluence",
    "residual_path": "models.piecewise.path:RegressionPath",
    "svm": "models.svm.result:SVMResult",
    "multiclass_svm": "models.svm.result:MulticlassSVMResult",
    "multiclass_svm_path": "models.svm.path:MulticlassSVMPath",
    "multinom": "models.multinom.result:MultinomResult",
    "svm_influence": "models.svm.influence:SVMInfluence",
    "svm_path": "models.svm.path:SVMPath",
}


class Immutable:
    """Results do not change, so a copy is the result itself, even of one that cannot be pickled."""

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __copy__(self) -> Self:
        return self


class Unsaved(Immutable):
    """A result that holds something which must not be pickled with it."""

    _WHY_UNSAVED: ClassVar[str]

    def __reduce__(self) -> NoReturn:
        raise UnsupportedError(f"This result cannot be saved, because {self._WHY_UNSAVED}")


class Stored(Immutable, ABC):
    """A result that pickles. Its class has a line in `KINDS`."""

    @abstractmethod
    def _state(self) -> State:
        """Plain contents. Other `Stored` results may be among them."""

    @classmethod
    @abstractmethod
    def _from_state(cls, state: State) -> Self: ...

    def __getstate__(self) -> State:
        (kind,) = (kind for kind, place in KINDS.items() if place.endswith(f":{type(self).__name__}"))
        return {"version": FORMAT_VERSION, "kind": kind, **self._state()}

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (self.__getstate__(),)


def restore(state: State) -> Stored:
    """Rebuild a pickled result."""
    if state["version"] > FORMAT_VERSION or state["kind"] not in KINDS:
        raise GlmdiagError(
            f"This result ({state['kind']}, format {state['version']}) was saved by a newer glmdiag; this one "
            f"reads formats up to {FORMAT_VERSION}. Upgrade glmdiag to open it."
        )
    cls = resolve_name(f"glmdiag.{KINDS[state['kind']]}")
    return cls._from_state(state)


def nameable(value: Any, argument: str) -> Any:
    """Return an argument for storing, having checked that pickle can name it if it is a function."""
    if callable(value):
        try:
            pickle.dumps(value)
        except (pickle.PicklingError, AttributeError, TypeError):
            raise UnsupportedError(
                f"This result cannot be saved: {argument}= is a function that pickle cannot name. Define it "
                "with def at the top level of a module."
            ) from None
    return value
