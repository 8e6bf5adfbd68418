# Writes glmnet.csv: what glmnet 5.0 gives in R 4.5.3, with the conversions of docs/lasso.md.
# Run from this folder: Rscript glmnet.R
library(glmnet)
data <- read.csv("../../datasets/diabetes.csv")[1:80, ]
raw <- as.matrix(data[, 1:10])
x <- scale(raw)
n <- nrow(x)
w <- rep(c(1, 2.5, 0.5), length.out = n)
offset <- sin(1:n) / 4
responses <- list(
  gaussian = data$progression, binomial = 1 * (data$progression > 130), poisson = data$progression %/% 40
)
penalties <- c(gaussian = 200, binomial = 2, poisson = 6)

coefficients <- function(...) as.numeric(coef(suppressWarnings(glmnet(..., thresh = 1e-22, maxit = 1e7))))
line <- function(setting, family, lam, ratio, dropped, b) {
  data.frame(setting, family, lam, l1_ratio = ratio, dropped, t(setNames(b, c("Intercept", colnames(x)))))
}

lines <- list()
for (family in names(responses)) {
  y <- responses[[family]]
  lam <- penalties[[family]]
  for (ratio in c(1, 0.6)) for (dropped in c(-1, 9, 58)) {
    kept <- seq_len(n) != dropped + 1
    spread <- sqrt(cov.wt(cbind((y - offset)[kept]), w[kept], method = "ML")$cov[1])
    share <- ratio + (1 - ratio) * if (family == "gaussian") spread else 1
    b <- coefficients(
      x[kept, ], y[kept], family, weights = w[kept], offset = offset[kept], standardize = FALSE,
      lambda = lam * share / sum(w[kept]), alpha = ratio / share
    )
    slopes <- b[-1] / attr(x, "scaled:scale")
    b <- c(b[1] - sum(slopes * attr(x, "scaled:center")), slopes)
    lines <- c(lines, list(line("weighted", family, lam, ratio, dropped, b)))
  }
  unscaled <- coefficients(raw, y, family, lambda = lam / n, standardize = FALSE)
  default <- coefficients(raw, y, family, lambda = lam / sqrt(n * (n - 1)))
  lines <- c(lines, list(line("unscaled", family, lam, 1, -1, unscaled), line("default", family, lam, 1, -1, default)))
}
write.csv(do.call(rbind, lines), "glmnet.csv", row.names = FALSE, quote = FALSE)
