# Writes this folder's data and references: Rscript references.R
# The data are `veteran` (Kalbfleisch and Prentice 1980) and `heart` (Crowley and Hu 1977), from
# R's survival package (LGPL-2 or later).
library(survival)

veteran$month <- ceiling(veteran$time / 30) # heavy ties
veteran$w <- 0.5 + seq_len(nrow(veteran)) %% 4
write.csv(veteran, "veteran.csv", row.names = FALSE)
write.csv(heart, "heart.csv", row.names = FALSE)

rows <- function(case, estimate, se) {
  data.frame(case, name = names(estimate), estimate = unname(estimate), se = unname(se))
}
coefficients <- function(case, fit) rows(case, coef(fit), sqrt(diag(vcov(fit))))
curve <- function(case, fit, times) {
  found <- summary(fit, times = times)
  rows(case, setNames(c(found$surv), times), c(found$std.err))
}

days <- coxph(Surv(time, status) ~ karno + age + trt, veteran)
months <- coxph(Surv(month, status) ~ karno + age + trt, veteran)
spells <- coxph(Surv(start, stop, event) ~ age + year + surgery + transplant, heart)
patient <- data.frame(karno = 70, age = 60, trt = 1)
mean <- summary(survfit(days, patient), rmean = 200)$table
write.csv(rbind(
  coefficients("days", days),
  coefficients("months", months),
  coefficients("robust", update(days, robust = TRUE)),
  coefficients("weighted", update(days, weights = w)),
  coefficients("offset", update(days, ~ . + offset(log(w)))),
  coefficients("spells", spells),
  coefficients("clustered", update(spells, cluster = id)),
  curve("days curve", survfit(days, patient), c(3, 10, 30, 75, 150, 300)),
  curve("months curve", survfit(months, patient), c(1, 2, 5, 10)),
  curve("kaplan-meier", survfit(Surv(time, status) ~ 1, veteran), c(3, 10, 30, 75, 150, 300)),
  rows("mean", c(`200` = mean[["rmean"]]), NA)
), "references.csv", row.names = FALSE)
