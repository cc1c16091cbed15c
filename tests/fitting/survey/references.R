# Writes the data and R's results that test_designs.py reads. Run it in this folder.
# The data are some columns of `api` and `nhanes` from Thomas Lumley's survey package (GPL-2 or
# GPL-3): California's Academic Performance Index, and the US National Health and Nutrition
# Examination Survey of 2009-2010.
suppressMessages({library(survey); library(clubSandwich)})
data(api)
data(nhanes)
options(survey.lonely.psu = "adjust")

school <- c("stype", "dnum", "api00", "sch.wide", "ell", "meals", "mobility", "pw")
strat <- apistrat[c(school, "fpc")]
clus <- apiclus1[c(school, "fpc")]
two <- cbind(apiclus2[school], fpc = as.numeric(apiclus2$fpc1))
for (name in c("strat", "clus", "two")) write.csv(get(name), paste0(name, ".csv"), row.names = FALSE)
nhanes$WTMEC2YR <- round(nhanes$WTMEC2YR)
write.csv(nhanes, gzfile("nhanes.csv.gz"), row.names = FALSE)

strat$rate <- 1 / strat$pw
strat$some <- strat$pw * (strat$mobility < 25)
clustered <- svydesign(~dnum, weights = ~pw, data = clus)
stratified <- svydesign(~1, strata = ~stype, weights = ~pw, fpc = ~fpc, data = strat)
nested <- function(d) svydesign(~SDMVPSU, strata = ~SDMVSTRA, weights = ~WTMEC2YR, nest = TRUE, data = d)
designs <- list(
  strata = svydesign(~1, strata = ~stype, weights = ~pw, data = strat),
  strata_fpc = stratified,
  strata_fractions = svydesign(~1, strata = ~stype, weights = ~pw, fpc = ~rate, data = strat),
  strata_clusters = svydesign(~dnum, strata = ~stype, weights = ~pw, nest = TRUE, data = strat),
  zero_weights = svydesign(~1, strata = ~stype, weights = ~some, fpc = ~fpc, data = strat),
  subset = subset(stratified, meals > 40),
  clusters_fpc = svydesign(~dnum, weights = ~pw, fpc = ~fpc, data = clus),
  clusters_subset = subset(svydesign(~dnum, weights = ~pw, fpc = ~fpc, data = clus), ell > 15),
  two_stages = svydesign(~dnum, weights = ~pw, fpc = ~fpc, data = two),
  jackknife = as.svrepdesign(clustered, type = "JK1", mse = TRUE),
  stratified_jackknife = as.svrepdesign(stratified, type = "JKn", mse = TRUE),
  nhanes = nested(nhanes),
  nhanes_subset = subset(nested(nhanes), race == 4),
  nhanes_lone = nested(subset(nhanes, !(SDMVSTRA %in% c(75, 80) & SDMVPSU == 2)))
)

rows <- list()
keep <- function(design, quantity, fit, errors = SE(fit), df = NA) {
  rows[[length(rows) + 1]] <<- data.frame(design, quantity, estimate = coef(fit), se = errors, df)
}
for (name in names(designs)) {
  design <- designs[[name]]
  if (startsWith(name, "nhanes")) {
    keep(name, "glm", svyglm(HI_CHOL ~ agecat + RIAGENDR, design, family = quasibinomial))
    keep(name, "mean", svymean(~HI_CHOL, design, na.rm = TRUE))
    keep(name, "by", svyby(~HI_CHOL, ~agecat, design, svymean, na.rm = TRUE))
  } else {
    keep(name, "glm", suppressWarnings(svyglm(api00 ~ ell + meals + stype, design)))
    keep(name, "mean", svymean(~api00, design), df = degf(design))
    keep(name, "by", svyby(~api00, ~stype, design, svymean))
  }
}
for (weighted in c(FALSE, TRUE)) {
  fit <- lm(api00 ~ ell + meals + stype, two, weights = if (weighted) pw)
  test <- coef_test(fit, "CR2", cluster = two$dnum)
  keep(if (weighted) "weighted_cr2" else "cr2", "glm", fit, test$SE, test$df_Satt)
}
rows <- do.call(rbind, lapply(rows, setNames, c("design", "quantity", "estimate", "se", "df")))
write.csv(format(rows, digits = 7), "references.csv", row.names = FALSE, quote = FALSE)
