# Writes errors_data.csv and errors.csv: the standard errors and p-values of sandwich 3.1 and fixest 0.14.
# Run from this folder: Rscript errors.R
library(sandwich)
library(fixest)
set.seed(3)
n <- 90
d <- data.frame(a = rnorm(n), b = 10 * rnorm(n), firm = sample(11, n, TRUE), year = sample(6, n, TRUE), w = runif(n, 0.5, 3))
d$y <- 1 + rpois(n, exp(1.5 + 0.15 * d$a + rnorm(11, sd = 0.3)[d$firm] + rnorm(6, sd = 0.3)[d$year]))
d$hit <- as.numeric(d$y > median(d$y))
d <- round(d, 3)
write.csv(d, "errors_data.csv", row.names = FALSE)

control <- glm.control(epsilon = 1e-14, maxit = 200)
lines <- list()
note <- function(formula, family, link, weights, cluster, cov, ssc, fit, V, df) {
  se <- suppressWarnings(sqrt(diag(V)))
  lines[[length(lines) + 1]] <<- data.frame(
    formula, family, link, weights, cluster, cov, ssc, se = paste(signif(se, 10), collapse = " "),
    pvalue = paste(signif(2 * pt(-abs(coef(fit) / se), df), 10), collapse = " ")
  )
}

# The last has a dummy for each year, and a two-way covariance with negative eigenvalues.
models <- list(
  c("y ~ a + b", "gaussian", "identity", ""), c("y ~ a + b", "gaussian", "identity", "w"),
  c("y ~ a + b", "poisson", "log", ""), c("hit ~ a + b", "binomial", "probit", ""),
  c("y ~ a + b", "Gamma", "log", "w"), c("y ~ a + b + factor(year)", "gaussian", "identity", "")
)
for (model in models) {
  formula <- as.formula(model[1])
  family <- do.call(model[2], list(model[3]))
  d$prior <- if (nzchar(model[4])) d$w else 1
  least_squares <- model[2] == "gaussian"
  if (least_squares) {
    fit <- lm(formula, d, weights = prior)
    fast <- feols(formula, d, weights = ~prior)
  } else {
    fit <- glm(formula, family, d, weights = prior, control = control)
    fit <- update(fit, start = coef(fit)) # restarted, since the working weights lag a step behind
    fast <- feglm(formula, d, family, weights = ~prior, glm.tol = 1e-12, start = coef(fit))
  }
  t_or_z <- function(df) if (model[2] %in% c("poisson", "binomial")) Inf else df
  add <- function(...) note(model[1], model[2], model[3], model[4], ...)
  add_fixest <- function(cluster, cov, table) {
    add(cluster, cov, "fixest", fit, diag(table[, 2]^2), Inf)
    lines[[length(lines)]]$pvalue <<- paste(signif(table[, 4], 10), collapse = " ")
  }
  add_fixest("", "", coeftable(fast, "iid"))
  add_fixest("", "HC1", coeftable(fast, "hetero"))
  for (cluster in c("firm", "firm year")) {
    by <- d[strsplit(cluster, " ")[[1]]]
    add_fixest(cluster, "", suppressWarnings(coeftable(fast, cluster = names(by))))
    add(cluster, "", "", fit, vcovCL(fit, by), t_or_z(df.residual(fit)))
    if (grepl("factor", model[1])) next
    add_fixest(cluster, "HC0", suppressWarnings(coeftable(fast, cluster = names(by), ssc = ssc(K.adj = FALSE))))
    add(cluster, "HC1", "sandwich", fit, vcovCL(fit, by, "HC1"), t_or_z(df.residual(fit)))
    add(cluster, "jackknife", "", fit, vcovJK(fit, by, center = "estimate"), t_or_z(min(lengths(lapply(by, unique))) - 1))
    # The regression of the root-weighted working residuals on the root-weighted rows.
    root <- sqrt(weights(fit, "working"))
    rooted <- lm(I(root * residuals(fit, "working")) ~ 0 + I(root * model.matrix(fit)))
    for (cov in c("HC2", "HC3")) add(cluster, cov, "", fit, vcovCL(rooted, by, cov), t_or_z(df.residual(fit)))
  }
  add("", "jackknife", "", fit, vcovJK(fit, center = "estimate"), t_or_z(df.residual(fit)))
}
write.csv(do.call(rbind, lines), "errors.csv", row.names = FALSE)
