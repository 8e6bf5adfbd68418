# Writes cases.csv and model_matrices.json: made-up data, and what R's model.matrix gives for them.
# Run from this folder: Rscript model_matrices.R
#
# A matrix is kept as its products with the data's two columns probe1 and probe2. Those are random, so any
# wrong entry or misplaced column changes them.
library(splines)
icuSetCollate(locale = "en_US")
set.seed(1)

n <- 72
draw <- function(levels) sample(rep_len(levels, n))
cases <- data.frame(
  y = round(rnorm(n), 3), x = round(runif(n, 1, 9), 3), z = round(rnorm(n), 3), k = draw(0:5),
  a = draw(c("low", "Mid", "top")), b = draw(c("no", "yes")), g = draw(c("p", "q", "r", "s")),
  flag = draw(c(TRUE, FALSE)), grade = draw(c("poor", "fair", "good", "best")),
  gap = replace(round(runif(n, 1, 9), 3), c(3, 17, 66), NA), hole = replace(draw(c("u", "v", "w")), c(5, 70), NA),
  tied = draw(c(0, 0, 0, 1, 2, 3, 5, 8)), band = draw(c("<5", "5-10", ">10", "_z", "a b", "ab", "Ab", "B", "10")),
  Air.Flow = round(runif(n), 3), `dose (mg)` = round(runif(n), 3),
  probe1 = round(rnorm(n), 3), probe2 = round(rnorm(n), 3), check.names = FALSE
)
cases$x[c(61, 62)] <- c(0.5, 10.5) # new rows beyond the range of the fitted ones
write.csv(cases, "cases.csv", row.names = FALSE)
cases$grade <- ordered(cases$grade, c("poor", "fair", "good", "best"))
for (name in c("a", "b", "g", "hole", "band")) cases[[name]] <- factor(cases[[name]])
fitted <- cases[1:60, ]
new <- cases[31:72, ]

algebra <- c(
  "1", "x", "0 + x", "x - 1", "-1 + x + z", "0 + x + 1", "x - 0", "a", "0 + a", "0 + x + a + b", "a:b", "0 + a:b",
  "a + a:b", "b + a:b", "a + b:a", "b:a + a", "a * b", "a * b - a", "0 + a * b", "a:x", "x + a:x", "a + a:x",
  "0 + a:x", "0 + x + a:x", "0 + a:x + b", "x:z", "a:b:g", "a * b * g", "a * b * g - a:b", "a:b + a:g",
  "a:b + b:g + a:g", "a:x + a:b", "x:z:a + x:z", "(a + b + x)^2", "(a + b + x + z)^3", "(a + b)^2 - a:b",
  "(a + b) * (x + z)", "(a + b):(x + z)", "a/b", "a/b/g", "a/(x + z)", "(a + b)/x", "0 + a/x", "b %in% a",
  "a + b %in% a", "a + (x + z) %in% a", "x %in% (a + b)", "a * b %in% g", "(a + b - 1)^2",
  "a + b - (a - 1)", "flag", "0 + flag", "flag * x", "flag:a", "grade", "0 + grade", "grade * b", "grade:x",
  "a + a:grade", "band", "gap + hole", "gap * hole", "x + gap - gap", "Air.Flow * `dose (mg)`",
  ". - probe1 - probe2", "x + (x > 5)", "x + offset(z) + offset(log(x))", "a * (x + z)^2", "(x + x:z)^2"
)
functions <- c(
  "log(x) + log2(x) + log10(x) + log1p(x) + log(x, 3) + log(x, base = 5)", "exp(z) + sqrt(x) + abs(z) + sign(z)",
  "I(k^2)", "I(-z^2)", "I(2^-k)", "I(2^k^0.5)", "I(x**2)", "I(1/x * z)", "I(x - z - k)", "I(k %% 2)",
  "I(-k %% 4)", "I(2 * k %% 4)", "I(x %/% 2)", "I(z %% 0.3)", "I(k %in% c(1, 3))", "I(k %in% 2:4)",
  "I(g %in% c('p', 's'))", "I(!g %in% 'p')", "I(hole %in% 'u')", "I(gap %in% 1)", "I(x > 2 & z < 0)",
  "I(x > 7 | z < 0 & flag)", "I(!flag | k == 2)", "I(gap > 5)", "I(gap > 5 | flag)", "I(gap > 5 & flag)",
  "I(hole == 'u')", "I(a != 'top')", "I(grade >= 'good')", "I(flag == TRUE)", "I(flag + (z > 0))",
  "I((x - 5) * (x > 5))", "I(sin(2 * pi * x))", "floor(x) + ceiling(z) + round(x) + round(z, 1)",
  "qlogis(Air.Flow) + plogis(z) + asin(sqrt(Air.Flow))", "pmin(x, 5) + pmax(z, 0, k - 3)",
  "pmax(gap, 4, na.rm = TRUE)", "ifelse(z > 0, x, 0)", "ifelse(gap > 5, 1, 0)", "is.na(gap)",
  "ifelse(is.na(gap), 0, gap)", "ifelse(z > 0, 'up', ifelse(flag, 'Down', 'flat'))", "ifelse(z > 0, TRUE, flag)",
  "factor(k)", "as.factor(k) * x", "factor(k, levels = c(3, 0, 1, 2, 4, 5))", "factor(flag)", "ordered(k)",
  "factor(b, labels = c('z', 'a'))", "factor(k, labels = c('a', 'a', 'b', 'b', 'c', 'c'))",
  "factor(grade, ordered = FALSE)", "factor(k > 2)", "relevel(a, ref = 'top')", "relevel(g, 3)",
  "relevel(factor(k), ref = '4')", "relevel(factor(k), ref = 4)", "as.numeric(flag)", "as.numeric(grade)",
  "as.integer(x)", "as.numeric(as.character(factor(k)))", "as.numeric(z > 0)", "interaction(a, b)",
  "C(g, contr.sum)", "C(g, helmert) * x", "C(g, contr.SAS)", "C(g, poly)", "0 + C(g, sum)",
  "cut(x, c(0, 3, 6, 11))", "cut(k, breaks = c(0, 2, 5), include.lowest = TRUE)",
  "cut(k, c(-Inf, 2, 4, Inf), right = FALSE)", "cut(x, seq(0, 12, by = 4), labels = c('l', 'm', 'h'))",
  "cut(x, c(0, 3, 6, 11), labels = FALSE)", "cut(x, c(0, 3, 6, 11), ordered_result = TRUE)",
  "scale(x)", "scale(gap)", "scale(x, scale = FALSE)", "scale(x, center = FALSE)", "scale(x, center = 2, scale = 3)", "scale(x):a",
  "poly(x, 1)", "poly(x, 5)", "poly(x, degree = 3) * b", "a:poly(x, 2)", "poly(x, 3, raw = TRUE)",
  "poly(x, 2, raw = T):poly(z, 2)", "poly(x, z, degree = 2)", "poly(log(x), 2) + gap", "cbind(x, z)",
  "ns(x)", "ns(x, 2)", "ns(x, df = 5)", "ns(gap, df = 3)", "ns(x, knots = c(3, 6))", "ns(tied, df = 4)",
  "ns(x, df = 3, Boundary.knots = c(2, 8))", "0 + ns(x, df = 4, intercept = TRUE)", "ns(x, 3) * b",
  "bs(x)", "bs(x, df = 6)", "bs(gap, 5)", "bs(x, degree = 1, knots = 5)", "bs(x, df = 5, degree = 2)",
  "bs(tied, df = 6)", "0 + bs(x, df = 5, intercept = TRUE)", "bs(x, knots = c(4, 6), Boundary.knots = c(2, 8))"
)
# For new rows R computes these afresh, where glmdiag keeps the fitted values.
fitted_only <- c(
  "I(x - mean(x))", "I((x - mean(x)) / sd(x))", "I(gap - mean(gap, na.rm = TRUE))", "I(x > median(x))",
  "I((x - min(x)) / (max(x) - min(x)))", "I(x / sum(x)) + I(z / IQR(z)) + I(k / var(k))", "I(scale(x)^2)",
  "cut(x, 4)", "cut(x, quantile(x), include.lowest = TRUE)", "ns(x, knots = quantile(x, c(0.3, 0.6)))",
  "as.numeric(factor(g))"
)

random_side <- function(depth) {
  if (depth == 0) return(sample(c("a", "b", "g", "x", "z", "flag", "grade", "poly(x, 2)"), 1))
  operator <- sample(c("+", "+", "+", ":", ":", "*", "/", "%in%"), 1)
  side <- paste(random_side(sample(depth, 1) - 1), operator, random_side(sample(depth, 1) - 1))
  sample(c(side, sprintf("(%s)", side), sprintf("(%s + k)^2", side)), 1, prob = c(5, 4, 1))
}
random <- unique(replicate(200, paste0(random_side(3), sample(c("", "", " - 1", " - a", " - b:a + 0"), 1))))

probed <- function(values, data) unname(crossprod(as.matrix(data[rownames(values), c("probe1", "probe2")]), values))
describe <- function(side, predicts = TRUE) {
  frame <- model.frame(as.formula(paste("y ~", side)), fitted, drop.unused.levels = TRUE)
  terms <- attr(frame, "terms")
  X <- model.matrix(terms, frame)
  result <- list(formula = paste("y ~", side), n = nrow(X), fitted = probed(X, fitted))
  if (!is.null(model.offset(frame))) result$offset <- sum(model.offset(frame) * fitted$probe1)
  if (predicts) {
    rows <- model.frame(terms, new, xlev = .getXlevels(terms, frame))
    result$new <- probed(model.matrix(terms, rows, contrasts.arg = attr(X, "contrasts")), new)
  }
  result
}
results <- suppressWarnings(c(lapply(c(algebra, functions), describe), lapply(c(fitted_only, random), describe, FALSE)))
results <- Filter(function(result) ncol(result$fitted) %in% 1:60, results)

as_json <- function(value) {
  join <- function(open, items, close) paste0(open, paste(items, collapse = ","), close)
  if (is.list(value)) return(join("{", sprintf('"%s":%s', names(value), vapply(value, as_json, "")), "}"))
  if (is.matrix(value)) return(join("[", apply(value, 1, function(row) join("[", as_json(row), "]")), "]"))
  if (is.character(value)) sprintf('"%s"', value) else sprintf("%.11g", value)
}
lines <- vapply(results, as_json, "")
writeLines(c(sprintf('{"made_by": "%s", "models": [', R.version.string), paste(lines, collapse = ",\n"), "]}"), "model_matrices.json")
