"""Draws the README's picture, overview.png, beside this file."""

from pathlib import Path

import matplotlib.pyplot as plt

import glmdiag as gd

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.7), layout="constrained")
gd.lm("re78 ~ treat", gd.datasets.load("nsw")).robustness("treat").plot("both", ax=left)
gd.svm("digit ~ .", gd.datasets.load("digits38"), kernel="rbf").case_influence_graph().plot(ax=right)
left.set_title("Job training: rows that overturn the effect", loc="left")
right.set_title("Digits: each case's influence on an SVM", loc="left")
figure.savefig(Path(__file__).with_name("overview.png"), dpi=110)
