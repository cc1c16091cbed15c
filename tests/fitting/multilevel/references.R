# Writes this folder's data and lme4's results: Rscript references.R
# Pastes, cbpp and InstEval are lme4's (GPL >= 2); the clusters are simulated.
library(lme4)

set.seed(1)
g <- rep(1:150, each = 6)
clusters <- data.frame(g, x = round(rnorm(900), 3), w = round(rnorm(150), 3)[g])
level <- rnorm(150)[g]
clusters$y <- rbinom(900, 1, plogis(-0.5 + 1.8 * clusters$x + 0.5 * clusters$w + 1.4 * level))
clusters$k <- rpois(900, exp(-1 + 0.3 * clusters$x + 0.5 * clusters$w + level))
sets <- list(
  pastes = Pastes[c("strength", "batch", "cask")],
  cbpp = cbpp,
  clusters = clusters
)
for (name in names(sets)) write.csv(sets[[name]], paste0(name, ".csv"), row.names = FALSE, quote = FALSE)

write.csv(InstEval[c("y", "service", "s", "d", "dept")], xzfile("insteval.csv.xz"), row.names = FALSE, quote = FALSE)

sets$sleepstudy <- sleepstudy
sets$insteval <- InstEval
sets$students <- droplevels(subset(InstEval, as.integer(s) <= 300))
cases <- rbind(
  c("sleepstudy", "gaussian", "Reaction ~ Days + (Days | Subject)"),
  c("sleepstudy", "gaussian", "Reaction ~ Days + (Days || Subject)"),
  c("sleepstudy", "gaussian", "Reaction ~ Days + (0 + Days | Subject)"),
  c("pastes", "gaussian", "strength ~ 1 + (1 | batch/cask)"),
  c("insteval", "gaussian", "y ~ service + (1 | s) + (1 | d) + (1 | dept)"),
  c("students", "gaussian", "y ~ service + (1 | s) + (1 | d) + (1 | dept)"),
  c("students", "gaussian", "y ~ service + (service | s) + (1 | d)"),
  c("cbpp", "binomial", "cbind(incidence, size - incidence) ~ factor(period) + (1 | herd)"),
  c("clusters", "binomial", "y ~ x + w + (1 | g)"),
  c("clusters", "poisson", "k ~ x + w + (1 | g)")
)
rows <- apply(cases, 1, function(case) {
  data <- sets[[case[1]]]
  formula <- as.formula(case[3])
  fit <- if (case[2] == "gaussian") lmer(formula, data) else glmer(formula, data, case[2])
  values <- list(
    estimate = fixef(fit),
    std_error = sqrt(diag(as.matrix(vcov(fit)))),
    hyperparameter = as.data.frame(VarCorr(fit))$sdcor,
    quadrature = if (case[2] != "gaussian") fixef(update(fit, nAGQ = 25)),
    joint_mode = if (case[2] != "gaussian") fixef(update(fit, nAGQ = 0)),
    effect = if (case[1] == "sleepstudy") as.data.frame(ranef(fit))$condval
  )
  data.frame(
    data = case[1], family = case[2], formula = case[3],
    quantity = rep(names(values), lengths(values)), value = signif(unlist(values), 6)
  )
})
write.csv(do.call(rbind, rows), "references.csv", row.names = FALSE)
