"""A target for searches that continues one coefficient through the interval where the penalty holds it at 0."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from glmdiag._typing import Array


@dataclass(frozen=True, eq=False)
class BeyondThreshold:
    """``contrast @ coef`` where that has the sign `side`. Elsewhere it has the other sign, or is 0 on the threshold.

    There it adds how far the column's correlation is from the penalty, which does respond to the case weights.
    """

    name: str
    contrast: Array  # with one entry that is not 0
    side: float

    def value(self, model: Any) -> float:
        fit, column = model.fit, int(np.flatnonzero(self.contrast)[0])
        weight, problem, beta = self.contrast[column], fit.problem, fit.beta[column]
        way = self.side * np.sign(weight)
        if beta * way <= 0 and not fit.ties.waiting[column] * (fit.solution.correlations[column] * way > 0):
            curvature = fit.solution.terms.curvature @ problem.Z[:, column] ** 2 + problem.l2[column]
            beta += (fit.solution.correlations[column] - way * problem.l1[column]) / (curvature or 1.0)
        return float(weight * beta / problem.size[column])

    def partials(self, model: Any) -> tuple[Array, Array]:
        """The second part is not a derivative but a one-step deletion, which ranks the cases better."""
        fit, column = model.fit, int(np.flatnonzero(self.contrast)[0])
        if not fit.tableau.exists:
            return 0 * self.contrast, np.zeros(len(model.active))
        rates = fit.tableau.responses(self.contrast / fit.tableau.root[column] / fit.problem.size[column])
        effects = model.one_step_effects(fit.tableau.pull * rates)
        return 0 * self.contrast, -effects / np.where(model.active, model.case_weights, 1.0)
