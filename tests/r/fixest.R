# Writes fixest.json from panel.csv and the package's data. Run it from the project's root.
library(fixest)
setFixest_notes(FALSE)
panel <- read.csv("tests/r/panel.csv")
sets <- list(panel = panel, castle = read.csv("datasets/castle.csv"), close_college = read.csv("datasets/close_college.csv"))
numbers <- function(x) paste0("[", paste(sprintf("%.15g", x), collapse = ", "), "]")
texts <- function(x) paste0("[", paste(sprintf('"%s"', x), collapse = ", "), "]")

one <- function(formula, errors, family = "gaussian", weights = NULL, data = "panel") {
  kinds <- list(model = "iid", HC1 = "hetero", HC2 = "hc2", HC3 = "hc3")
  vcov <- if (errors[1] %in% names(kinds)) kinds[[errors]] else reformulate(errors)
  options <- list(as.formula(formula), sets[[data]], vcov = vcov, fixef.tol = 1e-11)
  if (!is.null(weights)) options$weights <- reformulate(weights)
  fit <- if (family == "poisson") do.call(fepois, c(options, glm.tol = 1e-12)) else do.call(feols, options)
  table <- coeftable(fit)
  fields <- c(
    formula = sprintf('"%s"', formula), data = sprintf('"%s"', data), family = sprintf('"%s"', family),
    weights = texts(weights), errors = texts(errors), terms = texts(rownames(table)), nobs = nobs(fit),
    estimate = numbers(table[, 1]), se = numbers(table[, 2]), pvalue = numbers(table[, 4])
  )
  if (isTRUE(fit$is_iv)) {
    fields["first_stage"] <- numbers(sapply(fitstat(fit, "ivwald1"), function(test) test$stat))
  } else if (is.null(weights)) {
    fields["llf"] <- numbers(logLik(fit))
    if (family == "gaussian") fields["r2"] <- numbers(r2(fit, c("r2", "wr2")))
  }
  paste0("{", paste(sprintf('"%s": %s', names(fields), fields), collapse = ", "), "}")
}

lines <- c(
  one("l_homicide ~ post | sid + year", "sid", weights = "popwt", data = "castle"),
  one("jhcitizen_c ~ post + poverty | sid + year", "sid", "poisson", data = "castle"),
  one("lwage ~ exper + I(exper^2) + black + smsa + south | educ ~ nearc4", "HC1", data = "close_college"),
  one("y ~ x + u | unit + year", "HC2"), one("y ~ x + u | unit + year", "HC3", weights = "w")
)
models <- list(
  c("y ~ x + u | unit", "gaussian"), c("y ~ x + u + fixed | unit + region^year", "gaussian"),
  c("y ~ x + u | unit + firm + year", "gaussian"), c("y ~ u | x ~ z1 + z2", "gaussian"),
  c("y ~ 1 | unit + year | x + u ~ z1 + z2 + z3", "gaussian"), c("count ~ x + offset(u) | unit + year", "poisson"),
  c("count ~ x + u | unit + firm + year", "poisson")
)
for (model in models) for (errors in list("model", "HC1", "region", "year", c("unit", "year"))) {
  lines <- c(lines, one(model[1], errors, model[2], if (length(lines) %% 2) "w"))
}
version <- sprintf('{"fixest": "%s", "fits": [', packageVersion("fixest"))
writeLines(c(version, paste(lines, collapse = ",\n"), "]}"), "tests/r/fixest.json")
