# Writes analysis_data.csv and analysis.csv: tests, intervals and marginal effects from R, car, MASS, lmtest, sandwich,
# AER and marginaleffects. Run from this folder: Rscript analysis.R
suppressMessages({library(car); library(MASS); library(lmtest); library(sandwich); library(AER); library(marginaleffects)})
set.seed(16)
n <- 90
d <- data.frame(
  x = round(runif(n, 0.5, 4), 3), z = round(rnorm(n), 3), g = sample(c("a", "b", "c"), n, TRUE), k = sample(1:3, n, TRUE),
  t = round(runif(n, 1, 3), 2), w = sample(1:4, n, TRUE), arm = rbinom(n, 1, 0.5), id = rep(1:15, 6)
)
eta <- with(d, 0.4 * log(x) + 0.25 * z * (g != "b") + 0.3 * arm - 0.1 * k)
d$y <- round(3 * eta + rt(n, 3), 3)
d$event <- rbinom(n, 1, plogis(2 * eta - 0.5))
d$count <- rnbinom(n, mu = d$t * exp(1 + eta), size = 3)
d$cost <- round(rgamma(n, 6, 6 / exp(eta)), 4)
write.csv(d, "analysis_data.csv", row.names = FALSE)

out <- list()
keep <- function(name, values) out[[name]] <<- data.frame(name, value = as.vector(unlist(values)))
last_two <- function(table) na.omit(as.data.frame(table)[, ncol(table) - 1:0])
tight <- glm.control(epsilon = 1e-14, maxit = 200)
right <- "log(x) + z * g + factor(k) + arm"
with_terms <- function(left, more = "") as.formula(paste(left, "~", right, more))
settled <- function(fit) update(fit, start = coef(fit)) # since the working weights lag a step behind
fits <- list(
  lm = lm(with_terms("y"), d, weights = w),
  logit = settled(glm(with_terms("event"), binomial, d, control = tight)),
  probit = settled(glm(with_terms("event"), binomial("probit"), d, control = tight)),
  poisson = settled(glm(with_terms("count", "+ offset(log(t))"), poisson, d, control = tight)),
  quasipoisson = settled(glm(with_terms("count", "+ offset(log(t))"), quasipoisson, d, control = tight)),
  gamma = settled(glm(with_terms("cost"), Gamma, d, weights = w, control = tight)),
  negative_binomial = glm.nb(with_terms("count", "+ offset(log(t))"), d, control = glm.control(1e-12, 200))
)
for (name in names(fits)) {
  fit <- fits[[name]]
  note <- function(what, values) keep(paste(name, what), values)
  is_f <- name %in% c("lm", "quasipoisson", "gamma")
  test <- if (is_f) "F" else "Chisq"
  afresh <- function(change) if (name %in% c("lm", "negative_binomial")) update(fit, change) else update(fit, change, start = NULL)
  small <- afresh(. ~ . - z:g - g - factor(k))
  middle <- afresh(. ~ . - z:g)
  p_of <- function(table) na.omit(table[[ncol(table)]])
  note("sequential", p_of(if (name == "lm") anova(fit) else suppressWarnings(anova(fit, test = test))))
  note("drop1", last_two(drop1(fit, test = test)))
  note("nested", p_of(anova(small, middle, fit, test = test)))
  note("vif", suppressMessages(vif(fit)))
  note("wald", last_two(linearHypothesis(fit, c("z:gb", "z:gc", "arm = 0.5", "gb = 2*gc"), test = test)))
  note("ratio", deltaMethod(fit, "arm / z")[1:2])
  at <- predict(fit, d[1:3, ], se.fit = TRUE)
  note("link", at[1:2])
  note("response", predict(fit, d[1:3, ], type = "response", se.fit = TRUE)[1:2])
  slopes <- as.data.frame(avg_slopes(fit, variables = c("arm", "g", "k", "x", "z"), eps = 1e-4, numderiv = list("fdcenter", eps = 5e-6)))
  note("effects", slopes[order(slopes$term, slopes$contrast), c("estimate", "std.error")])
  clustered <- function(model) vcovCL(model, d$id, type = if (name == "lm") "HC1" else "HC0")
  if (name != "negative_binomial") note("clustered", last_two(waldtest(middle, fit, vcov = clustered, test = test)))
}
keep("prediction", predict(fits$lm, d[1:3, ], interval = "prediction", level = 0.9, weights = d$w[1:3]))
keep("confidence", predict(fits$lm, d[1:3, ], interval = "confidence", level = 0.9))
keep("outliers", outlierTest(fits$lm, cutoff = 0.99)[1:3])
keep("weighted effect", as.data.frame(avg_slopes(fits$gamma, variables = "z", wts = "w", eps = 1e-4, numderiv = list("fdcenter", eps = 5e-6)))[c("estimate", "std.error")])
keep("dispersion", dispersiontest(fits$poisson)[c("estimate", "statistic", "p.value")])
keep("dispersion squared", dispersiontest(fits$poisson, trafo = 2, alternative = "two.sided")[c("estimate", "statistic", "p.value")])
keep("drop1 aic", drop1(fits$logit)$AIC[-1])
keep("no intercept", na.omit(anova(glm(count ~ 0 + x + z, poisson, d, control = tight), test = "Chisq")$Deviance))
write.csv(do.call(rbind, out), "analysis.csv", row.names = FALSE)
