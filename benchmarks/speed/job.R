# One timed mgcv job: Rscript job.R FOLDER FAMILY gam|bam TERMS
# job.py describes the files.
suppressMessages(library(mgcv))
loaded_at <- as.numeric(Sys.time())

arguments <- commandArgs(trailingOnly = TRUE)
setwd(arguments[1])
family <- arguments[2]
fitter <- arguments[3]
formula <- as.formula(paste("y ~", arguments[4]))
train <- read.csv("train.csv", stringsAsFactors = TRUE)

invisible(file.create("started"))
start <- proc.time()[["elapsed"]]
fit <- if (fitter == "gam") {
  gam(formula, family = family, data = train, method = "REML")
} else {
  bam(formula, family = family, data = train, discrete = TRUE, nthreads = 2)
}
seconds <- proc.time()[["elapsed"]] - start

peak_kib <- as.numeric(gsub("\\D", "", grep("^VmHWM", readLines("/proc/self/status"), value = TRUE)))
blas <- basename(dirname(extSoftVersion()[["BLAS"]]))
model <- sprintf("%s %s (BLAS: %s)", fitter, packageVersion("mgcv"), if (blas == "blas") "reference" else blas)
write.csv(data.frame(loaded_at, seconds, peak_kib, model), "timing.csv", row.names = FALSE)

found <- predict(fit, read.csv("test.csv", stringsAsFactors = TRUE), type = "response", se.fit = TRUE)
prediction <- data.frame(mean = found$fit, variance = found$se.fit^2 + fit$sig2)
write.csv(prediction, "prediction.csv", row.names = FALSE)
