# Writes reference.json: what R gives for models of the shipped data sets.
# Run from this folder, with R 4.6 or later and the packages MASS and sandwich: Rscript reference.R
library(splines)
library(MASS)
library(sandwich)
stopifnot(getRversion() >= "4.6.0") # earlier versions define the GLM diagnostics differently

model <- function(data, formula, family = "gaussian", link = NULL, weights = NULL, cluster = NULL, rows = NULL,
                  theta = NULL, start = NULL) {
  as.list(environment())
}
models <- list(
  stackloss = model("stackloss", "STACKLOSS ~ ."),
  longley = model("longley", "TOTEMP ~ ."),
  weighted = model("salinity", "sal ~ lag + poly(dis, 2) + factor(trend)", weights = "lag"),
  no_intercept = model("cloth", "y ~ 0 + x + I(x^2)"),
  aliased = model("salinity", "sal ~ lag + dis + I(lag - 2 * dis) + trend"),
  clustered = model("nsw", "re78 ~ treat + scale(educ)", cluster = "age", rows = 300),
  gaussian_log = model("salinity", "sal ~ lag + dis", link = "log"),
  gaussian_inverse = model("stackloss", "STACKLOSS ~ AIRFLOW", link = "inverse"),
  logit = model("remission", "r ~ LI", "binomial"),
  probit = model("remission", "r ~ log(LI)", "binomial", "probit"),
  cauchit = model("remission", "r ~ LI", "binomial", "cauchit"),
  cloglog = model("downs.bc", "cbind(r, m - r) ~ ns(age, df = 3)", "binomial", "cloglog"),
  binomial_log = model("downs.bc", "r / m ~ age + I(age^2)", "binomial", "log", weights = "m"),
  weighted_cbind = model("downs.bc", "cbind(r, m - r) ~ age", "binomial", weights = "age"),
  quasibinomial = model("downs.bc", "cbind(r, m - r) ~ age", "quasibinomial"),
  missing = model("thornton_hiv", "got ~ any + distvct + age", "binomial", cluster = "villnum", rows = 400),
  poisson_offset = model("breslow", "y ~ factor(age) + smoke + offset(log(n))", "poisson"),
  poisson_sqrt = model("cloth", "y ~ x", "poisson", "sqrt"),
  poisson_identity = model("cloth", "y ~ 0 + x", "poisson", "identity"),
  quasipoisson = model("randhie", "mdvis ~ lncoins + idp + disea", "quasipoisson", rows = 150),
  given_theta = model("cloth", "y ~ log(x)", "negative.binomial", theta = 3),
  estimated_theta = model("cloth", "y ~ log(x)", "negative.binomial"),
  gamma_log = model("engel", "foodexp ~ income", "Gamma", "log", rows = 140),
  gamma_inverse = model("salinity", "sal ~ lag + dis", "Gamma", weights = "dis"),
  gamma_identity = model("stackloss", "STACKLOSS ~ AIRFLOW + WATERTEMP", "Gamma", "identity"),
  inverse_gaussian = model("salinity", "sal ~ log(lag) + dis", "inverse.gaussian", weights = "dis")
)

control <- glm.control(epsilon = 1e-14, maxit = 500)
quietly <- function(code) suppressWarnings(suppressMessages(code))

fit_model <- function(spec, data) {
  formula <- as.formula(spec$formula)
  w <- if (!is.null(spec$weights)) data[[spec$weights]]
  negative_binomial <- spec$family == "negative.binomial"
  if (negative_binomial && is.null(spec$theta)) {
    return(do.call(glm.nb, list(formula, data, control = glm.control(1e-12, 500))))
  }
  family <- do.call(spec$family, c(list(), theta = spec$theta, link = spec$link))
  run <- function(...) do.call(glm, list(formula, family, data, weights = w, ...))
  # At the tight epsilon glm() no longer detects aliasing, and its working weights lag a step behind its
  # coefficients. So an aliased model keeps the default, and the others are restarted at their optimum.
  rough <- run()
  if (anyNA(coef(rough))) rough else run(control = control, start = coef(run(control = control)))
}

describe <- function(spec) {
  data <- read.csv(sprintf("../../datasets/%s.csv", spec$data))
  if (!is.null(spec$rows)) data <- data[round(seq(1, nrow(data), length.out = spec$rows)), ]
  fit <- fit_model(spec, data)
  fixed <- if (spec$family == "negative.binomial") 1
  table <- summary(fit, dispersion = fixed)
  least_squares <- spec$family == "gaussian" && is.null(spec$link)
  plain <- if (least_squares) do.call(lm, list(formula(fit), data, weights = fit$prior.weights)) else fit
  errors <- function(covariance) sqrt(diag(covariance))
  values <- list(
    index = as.integer(rownames(data)) - 1, params = coef(fit), bse = coef(table)[, 2], pvalues = coef(table)[, 4],
    scale = table$dispersion, deviance = deviance(fit), null_deviance = fit$null.deviance,
    df_resid = df.residual(fit), aic = AIC(fit), fittedvalues = fitted(fit), hat = hatvalues(fit)
  )
  for (type in c("deviance", "pearson", "working", "response")) values$residuals[[type]] <- residuals(fit, type)
  for (type in c("HC0", "HC1", "HC2", "HC3")) {
    if (is.null(fixed) && spec$data != "longley") values$robust[[type]] <- errors(vcovHC(plain, type = type))
    if (!is.null(spec$cluster) && (least_squares || type < "HC2")) {
      values$clustered[[type]] <- errors(vcovCL(plain, data[names(fitted(fit)), spec$cluster], type = type))
    }
  }
  if (is.null(fixed)) { # R's case statistics estimate a dispersion for the negative binomial; ours is 1
    values$cases <- list(
      cooks_distance = cooks.distance(fit), rstandard = rstandard(fit, type = "pearson"), rstudent = rstudent(fit),
      dffits = dffits(fit), covratio = covratio(fit), dfbeta = dfbeta(fit), dfbetas = dfbetas(fit)
    )
    # Where the dispersion is fixed, influence.measures() has a covariance ratio that is not covratio()'s.
    if (table$dispersion != 1) values$flagged <- as.integer(apply(influence.measures(fit)$is.inf, 1, any))
    values$profile <- quietly(if (least_squares) confint(plain) else confint(profile(fit, del = 0.1, maxsteps = 60)))
  }
  if (least_squares) values$rsquared <- with(summary(plain), c(r.squared, adj.r.squared))
  if (!is.null(fit$SE.theta)) values$theta <- c(fit$theta, fit$SE.theta)
  list(model = Filter(Negate(is.null), spec), values = values)
}

as_json <- function(x, scalar = FALSE) {
  if (is.list(x)) {
    entries <- sprintf('"%s": %s', names(x), mapply(as_json, x, scalar | names(x) == "model"))
    return(sprintf("{\n%s}", paste(entries, collapse = ",\n")))
  }
  if (is.character(x)) return(sprintf('"%s"', x))
  text <- paste(ifelse(is.finite(x), sprintf("%.10g", x), "null"), collapse = ",") # matrices go column by column
  if (scalar) text else sprintf("[%s]", text)
}
writeLines(as_json(list(version = R.version.string, models = lapply(models, describe))), "reference.json")
