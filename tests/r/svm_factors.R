# Writes svm_factors.csv: seeded data, and e1071's decision values for "yes" under the headings "kernel: formula".
# Run from this folder, with the package e1071: Rscript svm_factors.R
set.seed(1)
n <- 40
data <- data.frame(
  x = round(rnorm(n, 5, 2), 2), g = factor(sample(c("a", "b", "c"), n, TRUE)),
  h = factor(sample(c("u", "v", "w"), n, TRUE)), l = runif(n) < 0.5
)
data$y <- factor(ifelse(data$x - 5 + 2 * (data$g == "b") - (data$h == "w") + rnorm(n) > 0.3, "yes", "no"))
values <- data
kernels <- c(linear = "linear", rbf = "radial", poly = "polynomial")
for (formula in c("y ~ x + g", "y ~ x + g + h", "y ~ l + x + g", "y ~ x * g + h", "y ~ x + g * h")) {
  for (kernel in names(kernels)) {
    fit <- e1071::svm(as.formula(formula), data, kernel = kernels[[kernel]], cost = 2, tolerance = 1e-10)
    sign <- if (colnames(fit$decision.values) == "yes/no") 1 else -1
    values[[paste0(kernel, ": ", formula)]] <- round(sign * fit$decision.values[, 1], 7)
  }
}
write.csv(values, "svm_factors.csv", row.names = FALSE)
