# Writes presentation.json: what tables and plots should show. Run from this folder: Rscript presentation.R
load <- function(name) read.csv(paste0("../../datasets/", name, ".csv"))
control <- glm.control(epsilon = 1e-14, maxit = 200)
men <- transform(load("nsw"), employed = as.numeric(re78 > 0))
logit <- glm(employed ~ treat + age + educ + factor(nodegree), binomial, men, control = control)
cloth <- load("cloth")
counts <- glm(y ~ log(x), quasipoisson, cloth, control = control)

# The panel's own coordinates, taken from plot.lm as it draws them.
drawn <- function(fit) {
  pdf(NULL)
  on.exit({ untrace("plot.xy", where = asNamespace("graphics")); dev.off() })
  seen <- new.env()
  keep <- bquote(if (is.null(.(seen)$xy)) assign("xy", xy, .(seen)))
  trace("plot.xy", keep, where = asNamespace("graphics"), print = FALSE)
  plot(fit, which = 2)
  list(x = sort(seen$xy$x), y = sort(seen$xy$y))
}

binned <- function(fit, x, count) {
  bin <- cut(x, c(-Inf, unique(quantile(x, 1:count / count, type = 1))))
  mu <- fitted(fit)
  variance <- summary(fit)$dispersion * tapply(fit$family$variance(mu), bin, sum)
  lapply(list(
    x = tapply(x, bin, mean), residual = tapply(fit$y - mu, bin, mean), reach = qnorm(0.975) * sqrt(variance) / table(bin),
    events = tapply(fit$y, bin, sum), trials = table(bin)
  ), as.vector)
}
deciles <- binned(logit, round(fitted(logit), 13), 10)
wilson <- mapply(function(k, n) suppressWarnings(prop.test(k, n, correct = FALSE))$conf.int, deciles$events, deciles$trials)

# A discrete response's quantile residual lies between these; a continuous one's is the second.
limits <- function(p, y, ...) list(qnorm(p(y - 1, ...)), qnorm(p(y, ...)))
downs <- load("downs.bc")
trials <- glm(cbind(r, m - r) ~ poly(age, 2), binomial, downs, control = control)
rates <- glm(y / x ~ 1, poisson, cloth, weights = x, control = control) |> suppressWarnings()
shape <- glm(y ~ log(x), MASS::negative.binomial(8), cloth, control = control)
engel <- transform(load("engel"), w = 1 + seq_along(income) %% 3)
continuous <- function(family, p) {
  fit <- glm(foodexp ~ log(income), family(link = "log"), engel, weights = w, control = control)
  qnorm(p(fit$y, fitted(fit), summary(fit)$dispersion / engel$w))
}
inverse_gaussian <- function(y, mu, phi) {
  density <- function(t, mu, phi) exp(-(t - mu)^2 / (2 * phi * mu^2 * t)) / sqrt(2 * pi * phi * t^3)
  mapply(function(y, mu, phi) integrate(density, 0, y, mu, phi, rel.tol = 1e-12)$value, y, mu, phi)
}

jsonlite::write_json(list(
  odds = exp(cbind(coef(logit), confint.default(logit, level = 0.9))),
  profile = exp(suppressMessages(confint(logit))),
  tests = coef(summary(logit))[, c(2, 4)],
  qq = drawn(counts),
  binned = binned(counts, fitted(counts), 5), binned_by_age = binned(logit, men$age, 8),
  calibration = list(deciles$x, deciles$events / deciles$trials, wilson[1, ], wilson[2, ]),
  quantile = list(
    binomial = limits(pbinom, downs$r, downs$m, fitted(trials)),
    poisson = limits(ppois, cloth$y, cloth$x * fitted(rates)),
    negative_binomial = limits(pnbinom, cloth$y, size = 8, mu = fitted(shape)),
    gaussian = continuous(gaussian, function(y, mu, phi) pnorm(y, mu, sqrt(phi)))[1:20],
    gamma = continuous(Gamma, function(y, mu, phi) pgamma(y, 1 / phi, scale = mu * phi))[1:20],
    inverse_gaussian = continuous(inverse.gaussian, inverse_gaussian)[1:20]
  )
), "presentation.json", digits = 10)
