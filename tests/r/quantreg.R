# Writes quantreg.csv. Run from the top of the repository: Rscript tests/r/quantreg.R
# Made with quantreg and e1071; the file's last rows give their versions.
suppressMessages({library(quantreg); library(e1071)})
engel <- read.csv("datasets/engel.csv")
engel$w <- 1 + seq_len(nrow(engel)) %% 3
engel$third <- c("a", "b", "c")[1 + seq_len(nrow(engel)) %% 3]
rows <- list()
keep <- function(case, what, values) rows[[length(rows) + 1]] <<- data.frame(case, what, value = sprintf("%.15g", values))
fits <- list(
  median = rq(foodexp ~ income, 0.5, engel),
  low = rq(foodexp ~ income, 0.02, engel),
  weighted = rq(foodexp ~ income, 0.9, engel, weights = w),
  factor = rq(log(foodexp) ~ log(income) + third, 0.3, engel)
)
for (case in names(fits)) {
  table <- coef(suppressWarnings(summary(fits[[case]], se = "nid")))
  keep(case, "params", table[, 1]); keep(case, "bse", table[, 2]); keep(case, "pvalues", table[, 4])
  r <- resid(fits[[case]]) * if (case == "weighted") engel$w else 1  # the fit's own rho leaves the weights out
  keep(case, "objective", sum(r * (fits[[case]]$tau - (r < 0))))
}
limits <- predict(fits$median, data.frame(income = 500), interval = "confidence", se = "nid")
keep("median", "limits", limits)
without <- sapply(seq_len(nrow(engel)), function(i) coef(rq(foodexp ~ income, 0.5, engel[-i, ]))[2])
keep("median", "dfbeta", coef(fits$median)[2] - without)
stackloss <- read.csv("datasets/stackloss.csv")
keep("svr", "fitted", fitted(svm(STACKLOSS ~ ., stackloss, cost = 4, epsilon = 0.2, tolerance = 1e-9)))
for (name in c("quantreg", "e1071")) rows[[length(rows) + 1]] <- data.frame(case = name, what = format(packageVersion(name)), value = NA)
write.csv(do.call(rbind, rows), "tests/r/quantreg.csv", row.names = FALSE, quote = FALSE)
