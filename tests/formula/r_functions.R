# Writes r_functions.json: R's model matrices, in full, where R and Python are apt to differ.
# Run from this folder: Rscript r_functions.R
icuSetCollate(locale = "en_US")

data <- data.frame(
  y = c(2, 1, 5, 3, 6, 7, 9, 6, 8, 9, 4, 0),
  x = c(1, 3, 2, 5, 4, 8, 3, 7, 10, 100, 1000, 3),
  gap = c(1, 3, NA, 4, 8, 6, 7, NA, 9, 2, 3, 5),
  half = c(0.15, 0.25, 0.35, 0.45, 2.675, 1.005, -0.15, 2.5, 0.285, 1234.5, 150, 0.55),
  k = c(1, 2, 3, 1, 2, 3, 3, 2, 1, 1, 2, 3),
  g = c("a", "a", "b", "b", "c", "c", "d", "d", "a", "b", "c", "d"),
  hole = c("u", NA, "v", "u", "v", "u", NA, "v", "u", "v", "u", "v"),
  word = rep(c("TRUE", "FALSE", "FALSE"), 4),
  flag = rep(c(TRUE, FALSE), 6)
)
sides <- c(
  "I(x > quantile(x)[2])", "I(x - range(x)[1]) + I(x / range(x)[2])", "I(x * c(2, 3, 5)[3])", "I(x * (2 * (4:6))[1])",
  "I(x * seq(10, 30, 10)[2])", "cut(x, c(0, quantile(x)[c(3, 5)]))", "cut(x, c(0, quantile(x)[-1]))",
  "cut(x, c(0, quantile(x)[3:5][-2]))", "I(x * log(c(2, 3))[1])", "I(x * quantile(x, 0.5)[1])",
  "I(x * c(2, 3)[c(FALSE, TRUE)])",
  "round(half) + round(half, 1) + round(half, 2) + round(half, -2) + round(half, 20) + round(half, k)",
  "floor(log(x, 10)) + floor(log(x, base = 2)) + log(x, 3)",
  "I(x * seq(5)[1])", "I(x * seq(c(7, 8, 9))[3])", "I(x * seq(2, length.out = 4)[4])",
  "I(x * seq(to = 10, length.out = 3)[1])", "I(x * seq(to = 10, by = 2, length.out = 3)[1])",
  "I(x * seq(length.out = 3)[3])", "I(x * seq(0)[2] + 1)", "I(x %in% seq(4))",
  "I(gap %in% c(1, NA))", "I(hole %in% c('u', NA))", "I(hole %in% NA)", "I(!gap %in% NA)", "I(flag %in% 'TRUE')",
  "I(flag == 'TRUE')", "I(flag != 'FALSE')", "I(word == TRUE)", "I(word %in% TRUE)", "I(factor(flag) == 'TRUE')",
  "is.na(hole == NA | flag)",
  "factor((k / 10 + x) - x > 0.15)", "factor(ifelse(flag, k * 0.1, k / 10))",
  "relevel(factor(k * 0.1), ref = '0.3')", "I(factor(k * 0.1) == 0.3)", "factor(k * 0.1, levels = c(0.3, 0.2, 0.1))",
  "splines::ns(x, 2) + stats::poly(k, 2) + base::log(x)",
  "C(g, base = 2)", "C(g, contr.treatment, base = 3)", "C(g, treatment, base = 4)", "C(g, contr.treatment(4, base = 2))",
  "C(g, contr.treatment(c('a', 'b', 'c', 'd'), 3))", "C(g, contr.sum(4))", "C(g, contr.helmert(4))", "C(g, contr.SAS(4))",
  "C(g, contr.poly(4))", "C(g, contr.poly(4, scores = c(1, 2, 5, 9)))", "C(g, poly, 2)", "C(g, sum, how.many = 1)",
  "C(g, treatment, 2)", "C(g, stats::contr.sum)",
  "rank(x)", "rank(x, ties.method = 'min') + rank(x, ties.method = 'max') + rank(x, ties.method = 'first')",
  "rank(gap)", "rank(gap, na.last = FALSE)", "rank(gap, na.last = 'keep')", "rank(g)",
  "ave(x, g)", "I(x - ave(x))", "ave(x, g, flag, FUN = sum) + ave(x, k, FUN = median) + ave(x, g, FUN = sd)",
  "ave(x, g, FUN = length) + ave(x, g, FUN = cumsum) + ave(x, g, FUN = seq_along) + ave(x, k, FUN = rank)", "ave(gap, g)",
  "unclass(factor(g)) + unclass(x)", "unclass(g)", "paste(g, flag)", "paste(k, flag, sep = '_')", "paste0(k, 5)",
  "paste(k, k)", "paste(hole)", "I(g == paste0('', 'b'))", "I(paste(g, k) %in% paste('a', 1:2))",
  "reorder(g, x)", "reorder(g, -x, median)", "reorder(g, x, FUN = max, decreasing = TRUE)", "reorder(g, gap)",
  "reorder(g, gap, na.rm = TRUE)"
)
described <- function(X) list(rows = as.integer(rownames(X)) - 1, X = unname(X[, , drop = FALSE]))
matrix_of <- function(side, ...) model.matrix(as.formula(paste("y ~", side)), data, ...)
models <- sapply(sides, function(side) described(matrix_of(side)), simplify = FALSE)

# The codings of an SVM's factors, without the intercept.
coded <- "x + flag + g + ordered(k) + x:g"
every_level <- list(flag = diag(2), g = diag(4), `ordered(k)` = diag(3))
codings <- list(e1071 = described(matrix_of(paste("0 +", coded))), full = described(matrix_of(coded, contrasts.arg = every_level)[, -1]))

result <- list(made_by = R.version.string, data = data, models = models, coded = coded, codings = codings)
jsonlite::write_json(result, "r_functions.json", digits = NA, na = "null", dataframe = "columns", auto_unbox = TRUE)
