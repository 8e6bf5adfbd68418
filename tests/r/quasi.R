# Writes quasi.csv: what R gives for its quasi family. Run from this folder: Rscript quasi.R
data <- read.csv("../../datasets/salinity.csv")
control <- glm.control(epsilon = 1e-14, maxit = 500)
links <- c("identity", "log", "logit", "probit", "cloglog", "cauchit", "sqrt", "inverse", "1/mu^2")
models <- expand.grid(link = links, variance = c("constant", "mu(1-mu)", "mu", "mu^2", "mu^3"), stringsAsFactors = FALSE)
models <- subset(models, !(variance == "mu(1-mu)" & link %in% c("inverse", "1/mu^2")))

describe <- function(link, variance) {
  family <- do.call(quasi, list(link, variance))
  run <- function(start) glm(I(sal / 25) ~ lag + dis, family, data, weights = trend + 1, control = control, start = start)
  fit <- run(coef(run(c(family$linkfun(0.4), 0, 0)))) # restarted, since the working weights lag a step behind
  table <- summary(fit)
  data.frame(
    link, variance, params = t(unname(coef(fit))), bse = t(unname(coef(table)[, 2])), pvalue = coef(table)[3, 4],
    scale = table$dispersion, deviance = deviance(fit), null_deviance = fit$null.deviance, aic = AIC(fit),
    hat = max(hatvalues(fit)), cook = max(cooks.distance(fit))
  )
}
write.csv(do.call(rbind, Map(describe, models$link, models$variance)), "quasi.csv", row.names = FALSE)
