"""What every classifier offers: its confusion matrix, and the labels that the other cases contradict."""

from typing import Any, cast

import numpy as np
import pandas as pd

from glmdiag._checks import flag, listing
from glmdiag._typing import Array
from glmdiag._work import Work
from glmdiag.diagnostics.deletion import held_out_classifications
from glmdiag.errors import warn
from glmdiag.formula import Design
from glmdiag.numerics.classifier import classifier_of
from glmdiag.protocol import Model, required
from glmdiag.report.numbers import count_of
from glmdiag.results.distances import warn_of_failures
from glmdiag.results.estimates import Estimates
from glmdiag.results.labels import marked, status_series
from glmdiag.results.record import Record
from glmdiag.results.wording import describe_losses


class Classification(Estimates):
    """A fit that is no classifier refuses these."""

    def _using(self, n_jobs: int | None, progress: bool | None) -> tuple[Record, Work]:
        """The record to question, and how to spread the work."""
        return self._record, Work(n_jobs, progress)

    def confusion(
        self,
        leave_one_out: bool = False,
        *,
        weighted: bool = False,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> pd.DataFrame:
        """Count the cases by their class and the class predicted. R: ``table(y, predict(fit))``.

        A model with probabilities predicts the likeliest class.

        Parameters
        ----------
        leave_one_out : bool, default False
            Whether each case is predicted by the exact fit without it. The columns, scaling and class weights stay as
            they are. A case for which that fit has no prediction is left out, with a warning.
        weighted : bool, default False
            Whether to sum the prior and class weights. Case weights always count.
        n_jobs, progress : optional
            How many cores to use (all by default), and whether to show a bar (by default, after two seconds).

        Returns
        -------
        DataFrame
            A row for each observed class, and a column for each predicted one.

        Examples
        --------
        >>> gd.svm("species ~ .", gd.datasets.load("iris")).confusion(leave_one_out=True)
        predicted   setosa  versicolor  virginica
        observed
        setosa          50           0          0
        versicolor       0          45          5
        virginica        0           1         49
        """
        fit, work = self._using(n_jobs, progress)
        (classifier, classes), model = fit.classifier_for("confusion()"), fit.model
        scores = required(model.predictor, "confusion()", "predictor").scores
        status = np.full(len(scores), model.status)
        if flag("leave_one_out", leave_one_out):
            model.require_optimum("leave-one-out fits")
            status, scores = held_out_classifications(model, work)
        predicted = classifier.predicted(scores)
        if (unknown := model.active & (predicted < 0)).any():
            reasons = describe_losses(fit.cases.labels[unknown], status[unknown]) * leave_one_out
            warn(
                " ".join(
                    [
                        f"The table leaves out {count_of(int(unknown.sum()), 'case')} with no prediction.",
                        *reasons,
                    ]
                )
            )
        weights = model.total_weights if flag("weighted", weighted) else model.case_weights
        counted, counts = model.active & ~unknown, np.zeros((len(classes.labels),) * 2)
        np.add.at(counts, (classifier.classes[counted], predicted[counted]), weights[counted])
        index, columns = (pd.Index(classes.labels, name=name) for name in ("observed", "predicted"))
        return pd.DataFrame(counts if (counts % 1).any() else counts.astype(int), index, columns)

    def suspect_labels(self, *, n_jobs: int | None = None, progress: bool | None = None) -> pd.DataFrame:
        """Rank the cases by how strongly the rest of the data contradict their labels.

        The key is the leave-one-out margin: ``min_k f(y_i against k)`` over the other classes k, in the exact fit
        without case i. For a logit these scores are log odds. R has no counterpart.

        Parameters
        ----------
        n_jobs, progress : optional
            How many cores to use (all by default), and whether to show a bar (by default, after two seconds).

        Returns
        -------
        DataFrame
            Every case of positive weight, most suspect first: `label`, `loo_prediction`, `proposed_label` (the
            likeliest other class), `margin`, `loo_margin`, `loo_loss`, and the `status` of the fit without it. A case
            for which that fit has no margin comes last.

        Examples
        --------
        >>> wine = gd.datasets.load("wine")
        >>> wine.loc[7, "cultivar"] = 3
        >>> gd.svm("cultivar ~ .", wine, kernel="rbf").suspect_labels().iloc[:1, :3]
           label  loo_prediction  proposed_label
        7      3               1               1
        """
        fit, work = self._using(n_jobs, progress)
        (classifier, classes), model = fit.classifier_for("suspect_labels()"), fit.model
        model.require_optimum("leave-one-out fits")
        status, scores = held_out_classifications(model, work)
        warn_of_failures(status)
        loss, labels = required(model.loss, "suspect_labels()", "loss"), fit.cases.labels
        fitted, margins = (
            required(model.predictor, "", "predictor").scores,
            classifier.margins(scores).min(axis=1),
        )
        columns: dict[str, Any] = {
            "label": classes.named(classifier.classes),
            "loo_prediction": classes.named(classifier.predicted(scores)),
            "proposed_label": classes.named(np.where(margins == np.inf, -1, classifier.alternatives(scores))),
            "margin": classifier.margins(fitted).min(axis=1),
            "loo_margin": margins,
            "loo_loss": np.where(np.isinf(margins), np.maximum(-margins, 0.0), loss.value(scores, loss.y)),
            "status": status_series(status, labels).array,
        }
        order = np.argsort(margins, kind="stable")
        return marked(pd.DataFrame(columns, labels).iloc[order[model.active[order]]], exact=True)


def error_rate(model: Model, scores: Array, *, weighted: bool = True) -> float:
    """The share of the weight, or of the cases, that `scores` misclassify; those with no prediction are left out."""
    classifier = required(classifier_of(model), "An error rate", "classes")
    predicted = classifier.predicted(scores)
    weights = (model.total_weights if weighted else model.case_weights * model.active) * (predicted >= 0)
    return float(np.average(predicted != classifier.classes, weights=weights)) if weights.any() else np.nan


def classes_of(fit: Record) -> pd.Series:
    """Each case's class, under the response's name."""
    classifier, classes = fit.classifier_for("A plot of classes")
    labels = pd.Categorical.from_codes(classifier.classes, list(classes.labels))
    return fit.by_case(labels, cast(Design, fit.cases).response.name)


def count_classes(fit: Record, most: int = 12) -> str:
    """Such as "a (50), b (48)", with the number of cases in each."""
    (classifier, classes), model = fit.classifier_for("Counting classes"), fit.model
    counts = np.bincount(classifier.classes, model.case_weights * model.active, len(classes.labels))
    texts = [f"{text} ({count:,.10g})" for text, count in zip(classes.texts, counts, strict=True)]
    return ", ".join(texts[:most]) + f" and {len(texts) - most:,} more" * (len(texts) > most)


def lost_classes(fit: Record) -> str:
    classifier, classes = fit.classifier_for("Counting classes")
    return listing(np.delete(np.array(classes.labels, object), classifier.classes[fit.model.active]))
