# Writes firth.csv: what logistf 1.26.1 gives. Run from this folder: Rscript firth.R
library(logistf)
data <- read.csv("../../datasets/remission.csv")
data <- transform(data, w = 1 + seq_along(r) %% 3, o = cos(seq_along(r)), low = 1 * (LI < 0.7), split = 1 * (LI > 0.95))
control <- logistf.control(maxit = 2000, lconv = 1e-13, gconv = 1e-11, xconv = 1e-11)
limits <- logistpl.control(maxit = 5000, lconv = 1e-11, xconv = 1e-11)
fits <- list(
  plain = logistf(r ~ LI, data, control = control, plcontrol = limits),
  quasi_separated = logistf(r ~ LI + low, data, control = control, plcontrol = limits),
  separated = logistf(split ~ LI + o, data, control = control, plcontrol = limits),
  weighted = logistf(r ~ LI + low, data, weights = w, control = control, plcontrol = limits),
  offset = logistf(r ~ LI + offset(o), data, control = control, plcontrol = limits),
  deleted = logistf(r ~ LI + low, data[-25, ], control = control, plcontrol = limits)
)
describe <- function(model, fit) {
  stalled <- fit$pl.iter >= limits$maxit # logistf warns of these limits, and returns its last iterate
  fit$ci.lower[stalled[, "Lower"]] <- NA
  fit$ci.upper[stalled[, "Upper"]] <- NA
  data.frame(
    model, estimate = coef(fit), se = sqrt(diag(vcov(fit))), lower = fit$ci.lower, upper = fit$ci.upper, p = fit$prob,
    loglik = fit$loglik[["full"]], ratio = 2 * (fit$loglik[["full"]] - fit$loglik[["null"]])
  )
}
write.csv(do.call(rbind, Map(describe, names(fits), fits)), "firth.csv", row.names = FALSE)
