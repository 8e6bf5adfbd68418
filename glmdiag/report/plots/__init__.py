"""Plots of frames and arrays: the only part of the package that imports matplotlib.

Every plot takes `ax=None` and returns the axes. Those that show cases take `label`, the number of cases to
name. None changes matplotlib's settings.
"""

from glmdiag.report.plots._canvas import axes_grid, detached_figure
from glmdiag.report.plots.binned import binned_residual_plot, calibration_plot
from glmdiag.report.plots.boundaries import margin_plot, moving_boundary, svm_boundary
from glmdiag.report.plots.cases import added_variable_plot, exact_against_one_step, index_panels, index_plot
from glmdiag.report.plots.curves import convergence_plot, robustness_curve, subset_curve, tuning_curve
from glmdiag.report.plots.forest import forest_plot
from glmdiag.report.plots.paths import coefficient_paths, influence_graphs, margin_paths, score_path
from glmdiag.report.plots.residuals import diagnostic_panels, leverage_plot, quantile_residual_panels
from glmdiag.report.plots.selection import selection_plot
from glmdiag.report.plots.tubes import fitted_curve, influence_by_residual

__all__ = [
    "added_variable_plot",
    "axes_grid",
    "binned_residual_plot",
    "calibration_plot",
    "coefficient_paths",
    "convergence_plot",
    "detached_figure",
    "diagnostic_panels",
    "exact_against_one_step",
    "fitted_curve",
    "forest_plot",
    "index_panels",
    "index_plot",
    "influence_by_residual",
    "influence_graphs",
    "leverage_plot",
    "margin_paths",
    "margin_plot",
    "moving_boundary",
    "quantile_residual_panels",
    "robustness_curve",
    "score_path",
    "selection_plot",
    "subset_curve",
    "svm_boundary",
    "tuning_curve",
]
