# One additive model: Rscript job.R FOLDER FAMILY TERMS TIMED_FITS
# Reads train.csv and test.csv in FOLDER, and writes prediction.txt and seconds.txt.
suppressMessages(library(mgcv))

arguments <- commandArgs(trailingOnly = TRUE)
setwd(arguments[1])
formula <- as.formula(paste("y ~", arguments[3]))
train <- read.csv("train.csv", stringsAsFactors = TRUE)

fit <- function() {
  # nb() keeps its estimate of the dispersion, so each fit needs a new one.
  family <- if (arguments[2] == "negbinomial") nb() else arguments[2]
  bam(formula, family = family, data = train, discrete = TRUE)
}

model <- fit()  # also warms up
seconds <- vapply(seq_len(as.integer(arguments[4])), function(i) system.time(fit())[["elapsed"]], 0)
writeLines(as.character(seconds), "seconds.txt")

test <- read.csv("test.csv")
for (name in names(Filter(is.factor, train))) test[[name]] <- factor(test[[name]], levels(train[[name]]))
writeLines(as.character(predict(model, test, type = "response", discrete = FALSE)), "prediction.txt")
