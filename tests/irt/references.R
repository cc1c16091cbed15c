# Writes senate_ideal.csv, from this folder: Rscript references.R
data(s109, package = "pscl")
set.seed(1)
fit <- pscl::ideal(s109)
estimates <- data.frame(member = rownames(fit$xbar), estimate = round(fit$xbar[, 1], 4))
write.csv(estimates, "senate_ideal.csv", row.names = FALSE)
