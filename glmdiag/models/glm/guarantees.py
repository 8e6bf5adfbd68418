"""What the theorems of Fisher et al. say about a fit."""

from typing import Self

import pandas as pd

from glmdiag._checks import number
from glmdiag._keys import Keys, State
from glmdiag._memory import require_memory
from glmdiag.diagnostics.guarantees import Theorems
from glmdiag.errors import UnsupportedError
from glmdiag.models.glm.core.model import GlmModel
from glmdiag.models.glm.core.population import Constants, is_self_concordant, measure_constants
from glmdiag.report.document import Facts, Heading, Note, Paragraph, Summary, SummaryBlock, Table
from glmdiag.report.numbers import format_count, format_number
from glmdiag.results.display import Shown
from glmdiag.results.storage import Stored

_MATRICES = 8  # how many of size p by p are alive at once

_KEYS = Keys("n p p_star mu_star kappa kappa_case sgd_noise largest_gradient largest_hessian")


class Guarantees(Shown, Stored):
    """The quantities in the theorems of Fisher et al., estimated at a fit.

    H is the observed mean Hessian, penalty included, and G the mean of ``g_i g_i'`` over the cases' gradients.
    The theorems' constants are unknown and are set to 1, so errors and costs are scales, not bounds. A GLM's
    `guarantees` method makes one. R has no counterpart.

    Examples
    --------
    >>> guarantees = gd.glm("r ~ LI", gd.datasets.load("remission"), "binomial").guarantees()
    >>> guarantees.meets_assumptions, round(guarantees.kappa)
    (True, 31)
    """

    def __init__(self, constants: Constants, setting: State) -> None:
        self._constants, self._setting = constants, setting
        self._theorems = Theorems(
            constants.n, constants.p, constants.p_star, constants.mu_star, setting["delta"]
        )

    @property
    def p_star(self) -> float:
        """``trace(H^-1 G)``. For a correct, unpenalised model it is about p times the dispersion."""
        return self._constants.p_star

    @property
    def mu_star(self) -> float:
        """The smallest eigenvalue of H. It depends on the units of the columns."""
        return self._constants.mu_star

    @property
    def kappa(self) -> float:
        """The condition number of H, which sets the cost of conjugate gradients."""
        return self._constants.kappa

    @property
    def kappa_case(self) -> float:
        """The largest curvature of a single case over `mu_star`, which sets that of the stochastic solvers."""
        return self._constants.kappa_case

    @property
    def sgd_noise(self) -> float:
        """The variance of the per-case products ``H_i I(z)``, in the norm of ``H^-1``, averaged over cases z."""
        return self._constants.sgd_noise

    @property
    def influence_error_scale(self) -> float:
        """Theorem 1's ``p_star^2 / (mu_star n) log^3(p / delta)``, for the influence function's squared error."""
        return self._theorems.influence_error

    @property
    def subset_error_scale(self) -> float:
        """Theorem 2's ``p_star / ((1 - alpha)^2 mu_star n) log(max(n, p) / delta)``, for the subset value's."""
        return self._theorems.subset_error(self._setting["alpha"])

    @property
    def sample_size_scale(self) -> float:
        """``p / mu_star log(1 / delta) + log(p / delta)``. Both theorems need n above a multiple of it."""
        return self._theorems.sample_size

    @property
    def costs(self) -> pd.DataFrame:
        """Orders of each solver's cost in per-case products, for a squared error of `tol`.

        `computational` is for this sample's influence; `total` is for the population's, on a sample just large
        enough. Logarithmic factors and preconditioning are left out.
        """
        costs = self._theorems.solver_costs(
            self._setting["tol"], kappa=self.kappa, kappa_case=self.kappa_case, noise=self.sgd_noise
        )
        return pd.DataFrame(list(costs.values()), pd.Index(list(costs), name="solver"))

    @property
    def assumptions(self) -> pd.DataFrame:
        """A row per assumption: whether it `holds` ("yes", "no", or "unknown" if no sample can tell), and `why`."""
        gradients, hessians = self._tails()
        rows = {
            "self-concordant loss": self._concordance(),
            "independent cases": self._independence(),
            "light-tailed gradients": ("unknown", gradients),
            "light-tailed Hessians": ("unknown", hessians),
        }
        return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="assumption"), ["holds", "why"])

    @property
    def meets_assumptions(self) -> bool:
        """Whether none of the `assumptions` is known to fail."""
        return not (self.assumptions["holds"] == "no").any()

    def summary(self) -> Summary:
        """Set out the constants, the assumptions, the error scales and the solvers' costs.

        Returns
        -------
        Summary
            It prints as text and shows as HTML in a notebook.

        Examples
        --------
        >>> print(gd.glm("r ~ LI", gd.datasets.load("remission"), "binomial").guarantees().summary())
        Guarantees for influence: r ~ LI
        ...
        """
        verdict = (
            "No assumption is known to fail."
            if self.meets_assumptions
            else "The theorems do not cover this model, so the figures below are only descriptive."
        )
        assumptions = [
            Paragraph(f"{name[0].upper()}{name[1:]}: {holds}. {why}")
            for name, holds, why in self.assumptions.itertuples()
        ]
        blocks: list[SummaryBlock] = [
            self._constant_facts(),
            Heading("Assumptions"),
            Paragraph(verdict),
            *assumptions,
        ]
        return Summary(
            f"Guarantees for influence: {self._setting['formula']}",
            [*blocks, *self._scale_blocks(), *self._cost_blocks()],
        )

    def _concordance(self) -> tuple[str, str]:
        loss = f"For the {self._setting['family']} family with the {self._setting['link']} link"
        if self._setting["self_concordant"]:
            return "yes", f"{loss}, the loss's third derivative is never larger than its second."
        return "no", f"{loss}, no multiple of the loss's second derivative bounds its third."

    def _independence(self) -> tuple[str, str]:
        if self._setting["clustered"]:
            return (
                "no",
                "The fit declares clusters, and the theorems count every case as an independent draw.",
            )
        return "unknown", "This depends on how the data were collected."

    def _tails(self) -> tuple[str, str]:
        constants = self._constants
        return (
            "The largest squared size of a case's standardised gradient is "
            f"{format_number(constants.largest_gradient, 3)}; the mean is {format_number(self.p_star, 3)}.",
            f"The largest size of a case's standardised Hessian is {format_number(constants.largest_hessian, 3)}, "
            f"against p = {constants.p:,}.",
        )

    def _constant_facts(self) -> Facts:
        constants, dispersion = self._constants, self._setting["dispersion"]
        p_star = format_number(self.p_star)
        if dispersion > 0 and dispersion != 1:
            p_star += f" ({format_number(self.p_star / dispersion)} times the dispersion)"
        return Facts(
            [
                ("Cases, n", format_count(constants.n)),
                ("Coefficients, p", constants.p),
                ("Effective dimension, p_star", p_star),
                ("Least curvature, mu_star", self.mu_star),
                ("Condition number, kappa", self.kappa),
                ("The same for one case, kappa_case", self.kappa_case),
            ]
        )

    def _scale_blocks(self) -> list[SummaryBlock]:
        setting, ratio = self._setting, self._constants.n / self.sample_size_scale
        facts = [
            ("Squared error of the influence function", self.influence_error_scale),
            ("Squared error of the subset value", self.subset_error_scale),
            ("Sample size that the theorems ask for", self.sample_size_scale),
            ("n over that size", ratio),
        ]
        return [
            Heading(f"Scales, not bounds (delta = {setting['delta']:g}, alpha = {setting['alpha']:g})"),
            Facts(facts),
            Note(
                "Each is multiplied by a constant that the theorems do not give, and each changes with the units "
                "of the columns. To measure the error, use influence_convergence() or "
                "influence().at(newdata, se=True)."
            ),
        ]

    def _cost_blocks(self) -> list[SummaryBlock]:
        table = self.costs.map("{:.1e}".format).set_axis(["This sample", "The population"], axis=1)
        return [
            Heading(f"Order of each solver's cost (squared error {self._setting['tol']:g})"),
            Table(table, formats=dict.fromkeys(table.columns, "printed")),
            Note(
                "Per-case Hessian-vector products, without constants or logarithms. The solvers rescale the "
                "columns by default, which can cost far less."
            ),
        ]

    def _state(self) -> State:
        return {"constants": _KEYS.pack(self._constants), "setting": self._setting}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        return cls(Constants(*_KEYS.unpack(state["constants"])), state["setting"])


def measure_guarantees(
    model: GlmModel, formula: str, *, delta: float, alpha: float, tol: float
) -> Guarantees:
    fit = model.inference
    setting = {
        "delta": number("delta", delta, 0, 1, strict=True),
        "alpha": number("alpha", alpha, 0, 1, strict=True),
        "tol": number("tol", tol, 0, strict=True),
        "formula": formula,
        "family": fit.loss.family.name,
        "link": fit.loss.link.name,
        "self_concordant": is_self_concordant(fit.loss),
        "clustered": bool(model.errors.ways),
    }
    model.require_optimum("guarantees")
    width = fit.rows.width
    require_memory(
        _MATRICES * width**2,
        f"guarantees() works with {width:,} by {width:,} matrices, and so",
        "To see what a solve costs, read hvp_count and history from influence(solver='cg').solve(v).",
        UnsupportedError,
    )
    fit.warn_if_perfect()
    return Guarantees(measure_constants(model), setting | {"dispersion": float(fit.dispersion)})
