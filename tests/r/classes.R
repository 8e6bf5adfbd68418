# Writes classes.json: multinomial logits from nnet, and SVMs of several classes from e1071.
# Run from this folder: Rscript classes.R
suppressMessages({library(nnet); library(e1071); library(car); library(jsonlite)})
wine <- read.csv("../../datasets/wine.csv")
wine <- transform(wine, cultivar = factor(cultivar), w = 1 + seq_along(hue) %% 3, g = letters[1 + seq_along(hue) %% 4 %% 3])
tight <- function(formula, data = wine) {
  multinom(formula, data, weights = w, trace = FALSE, reltol = 1e-16, abstol = 0, maxit = 5000, Hess = TRUE, model = TRUE)
}
fit <- tight(cultivar ~ I(alcohol - 13) + malic_acid + g)
small <- tight(cultivar ~ I(alcohol - 13))
logit <- list(
  coef = as.vector(t(coef(fit))), se = unname(sqrt(diag(vcov(fit)))), deviance = deviance(fit), aic = AIC(fit),
  bic = BIC(fit), probabilities = unname(fitted(fit)[1:20 * 8, ]), classes = as.integer(predict(fit)),
  without_72 = as.vector(t(coef(tight(formula(fit), wine[-72, ])))),
  anova = unlist(anova(small, fit)[2, 5:7], use.names = FALSE), drop1 = Anova(fit)[, 1]
)
machines <- lapply(list(list("linear", NULL), list("radial", NULL), list("radial", c("1" = 1, "2" = 0.3, "3" = 4))), function(each) {
  run <- function(data, ...) {
    svm(cultivar ~ alcohol + hue + ash, data, kernel = each[[1]], cost = 2, class.weights = each[[2]], tolerance = 1e-9, ...)
  }
  scaled <- transform(wine, alcohol = c(scale(alcohol)), hue = c(scale(hue)), ash = c(scale(ash)))
  held_out <- sapply(seq_len(nrow(wine)), function(i) as.integer(predict(run(scaled[-i, ], scale = FALSE), scaled[i, ])))
  list(
    kernel = each[[1]], class_weight = unname(each[[2]]), decision = unname(run(wine)$decision.values[1:20 * 8, ]),
    classes = as.integer(fitted(run(wine))), held_out = held_out
  )
})
write_json(list(multinom = logit, svm = machines), "classes.json", digits = 10, auto_unbox = TRUE, null = "null")
