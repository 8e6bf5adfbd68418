"""The main job on the shipped data: print the summaries, and write a report for each fit into a folder."""

import sys
from pathlib import Path

import glmdiag as gd

folder = Path(sys.argv[1] if len(sys.argv) > 1 else ".")
folder.mkdir(parents=True, exist_ok=True)

fit = gd.lm("re78 ~ treat", gd.datasets.load("nsw"))
print(fit.summary(), end="\n\n\n")
print(fit.most_influential_subset(0.01, "treat", direction="decrease").summary(), end="\n\n\n")
print(fit.robustness("treat").summary(), end="\n\n\n")

clf = gd.svm("digit ~ .", gd.datasets.load("digits38"), kernel="rbf")
print(clf.summary(), end="\n\n\n")

print("Reports:", fit.report(folder / "nsw.html"), "and", clf.report(folder / "digits.html"))
