"""One case's whole path in a one-against-one SVM."""

from typing import Any

import numpy as np

from glmdiag._typing import Array
from glmdiag._work import Work
from glmdiag.models.svm.core.joint_paths import at_knots, merged_knots
from glmdiag.models.svm.core.machines import Machines
from glmdiag.numerics.active_set.case_path import HingePath


class JointPath:
    """As `HingePath`, with a last axis for the pairs. Only the machines of the case's class move."""

    def __init__(self, machines: Machines, case: int) -> None:
        self._machines, self._case = machines, case
        self.paths: dict[int, HingePath] = {
            pair: part.model.case_path(int(place))
            for pair, part in enumerate(machines.parts)
            for place in machines.places(pair, np.array([case]))[1]
        }
        self.status = max(path.status for path in self.paths.values())
        self.breakpoints = merged_knots([path.breakpoints for path in self.paths.values()])

    def _of_each(self, name: str, omega: float) -> list[Any]:
        """A member of each machine, which its path has as a function of omega."""
        return [
            getattr(self.paths[pair], name)(omega) if pair in self.paths else getattr(part.model, name)
            for pair, part in enumerate(self._machines.parts)
        ]

    def scores(self, omega: float) -> Array:
        scores = self._machines.scores.copy()
        for pair, path in self.paths.items():
            scores[:, pair] = self._machines.extended(pair, path.coef(omega), path.scores(omega))
        return scores

    def dual(self, omega: float) -> Array:
        return self._machines.by_pair(self._of_each("dual", omega))

    def coef(self, omega: float) -> Array:
        return np.concatenate(self._of_each("coef", omega))

    def intercept(self, omega: float) -> Array:
        return np.array(self._of_each("intercept", omega))

    def decision(self, X_new: Array, omega: float) -> Array:
        scores = self._machines.decision(X_new)
        for pair, path in self.paths.items():
            scores[:, pair] = path.decision(X_new, omega)
        return scores

    def own_scores(self) -> Array:
        """(breakpoints, pairs) the scores of the case itself."""
        scores = np.tile(self._machines.scores[self._case], (len(self.breakpoints), 1))
        for pair, path in self.paths.items():
            own = [[path.at_knot(knot)[2][path.case]] for knot in range(len(path.breakpoints))]
            scores[:, pair] = at_knots(self.breakpoints, path.breakpoints, np.array(own))[:, 0]
        return scores

    @property
    def events(self) -> list[tuple[float, int, int, int, int]]:
        """As `HingePath.events`, each with its pair."""
        events = [
            (omega, int(self._machines.parts[pair].cases[case]), before, after, pair)
            for pair, path in self.paths.items()
            for omega, case, before, after in path.events
        ]
        return sorted(events, key=lambda event: -event[0])

    def verify(self, work: Work | None = None) -> dict[str, Array]:
        """Each machine's own check, one after another."""
        checks = [path.verify(work) for path in self.paths.values()]
        pairs = np.repeat(list(self.paths), [len(check["ok"]) for check in checks])
        return {"pair": pairs} | {
            name: np.concatenate([check[name] for check in checks]) for name in checks[0]
        }
