# Writes the data and R's results that test_against_r.py reads. Run it in this folder.
#
# A design is stored as its rank and the residual sum of squares of pure noise, which two
# different spans almost never share. Where columns should match one by one, each has its sum
# of products with that noise.
library(splines)
set.seed(1)
n <- 160
pick <- function(values) sample(values, n, replace = TRUE)
d <- data.frame(
  y = round(rnorm(n), 3), x = round(runif(n, 1, 9), 2), z = round(rnorm(n), 2),
  g = pick(c("a", "b", "c")), h = pick(c("p", "q")), o = pick(c("low", "mid", "high")),
  k = pick(c(2, 4, 8)), b = pick(c(TRUE, FALSE)), t = pick(0:1), m = pick(c(0, 0, 0, 1:5))
)
write.csv(d, "data.csv", row.names = FALSE, quote = FALSE)
d$g <- factor(d$g)
d$o <- ordered(d$o, c("none", "low", "mid", "high"))

atoms <- c("x", "z", "t", "g", "g", "h", "o", "b", "factor(k)", "I(z > 0)", "poly(x, 2)", "log(x)")
grow <- function(depth) {
  if (depth == 0) return(sample(atoms, 1))
  side <- function() {
    text <- grow(sample(0:(depth - 1), 1))
    if (runif(1) < 0.12) return(sprintf(sample(c("(1 + %s)", "(0 + %s)", "(%s - 1)"), 1), text))
    if (grepl(" ", text) && runif(1) < 0.6) paste0("(", text, ")") else text
  }
  operator <- sample(c("+", "*", ":", "/", "%in%", "-", "^"), 1, prob = c(8, 3, 5, 2, 2, 1, 1))
  if (operator == "^") return(sprintf("(%s)^2", paste(sample(unique(atoms), 3), collapse = " + ")))
  paste(side(), operator, side())
}
generated <- unique(replicate(800, paste0(grow(sample(1:3, 1)), sample(c("", "", "", " - 1"), 1))))
spans <- c(
  "x %in% g", "x + (z - 1)", "(1 + x):z", "(0 + g):x", "x - (z - 1)", "0 + x + 1", "x + -1", "-1 + g",
  "x - 0", "x:z + x:g", "x:g + h:g", "x:z + x:o", "x:b", "0 + b", "b:I(z > 0)", "g / h / x",
  "(g + h) / x", "x %in% (g + h)", "g * h %in% b", "g * h * x - g:h:x", "(g + h + x + z)^3", ".",
  ". - g", "(. - o - k - m)^2", "o", "o * x", "g:h", "ordered(k) * x", "C(g, contr.sum):x + x:z",
  "I(x > 5) * g", "interaction(g, h) + x:h", "x + I(2 * x)", "g + I(g == 'b') + z", generated,
  "bs(x, df = 5, intercept = TRUE)", "cut(x, 3, ordered_result = TRUE) * z"
)
columns <- c(
  "relevel(g, 'b')", "relevel(g, ref = 3)", "relevel(factor(k), ref = '8') * x",
  "relevel(factor(k), 2)", "relevel(as.factor(h), 'q')", "factor(k, levels = c(8, 2, 4))",
  "factor(k, c('4', '8', '2'))", "factor(k, labels = c('u', 'v', 'w'))", "as.factor(k)",
  "factor(k, levels = c(2, 4, 8), labels = c('u', 'v', 'u'))", "ordered(k)", "droplevels(g)",
  "factor(m, levels = 5:0)", "factor(x > 5)", "as.numeric(g)", "as.numeric(o)", "as.numeric(b)",
  "as.integer(x)", "as.numeric(factor(k))", "as.numeric(factor(h))", "as.numeric(x > 3)",
  "as.numeric(as.character(k))", "as.character(k)", "as.logical(m)", "as.numeric(cut(x, 4))",
  "cut(x, 3)", "cut(z, 5)", "cut(x, c(0, 3, 6, 9))", "cut(m, c(-Inf, 0, 2, Inf))",
  "cut(m, c(0, 2, 5), include.lowest = TRUE)", "cut(m, c(0, 2, 5), right = F, include.lowest = T)",
  "cut(x, breaks = seq(0, 10, by = 2.5))", "cut(x, 3, labels = FALSE)",
  "cut(x, 3, labels = c('low', 'mid', 'high'))", "cut(x * 1000, 3)", "cut(x, 3, dig.lab = 2)",
  "cut(x, quantile(x, seq(0, 1, 0.25)), include.lowest = TRUE)", "I(x > quantile(x, 0.9))",
  "relevel(cut(x, c(0, 3, 6, 9)), ref = '(3,6]')", "interaction(g, h)", "interaction(k, b)",
  "interaction(h, t, sep = '_', drop = TRUE)", "interaction(h, x > 5)", "ns(x)", "ns(x, 3)",
  "ns(x, df = 5) * h", "ns(x, knots = c(3, 6))", "ns(x, knots = 4, Boundary.knots = c(2, 8))",
  "ns(x, 4, Boundary.knots = c(2, 8))", "0 + ns(x, 4, intercept = TRUE)", "ns(log(x), 2)",
  "bs(x, df = 5)", "bs(x, knots = c(3, 6), degree = 2)", "poly(x, 3)", "poly(x, 2, raw = TRUE)",
  "scale(x)", "scale(x, scale = FALSE)", "scale(x, center = FALSE)", "I(g %in% c('a', 'c'))",
  "I(!g %in% 'a')", "I(m %in% 1:3)", "I(m %in% c(0, 2:3))", "I(k %in% c('2', '8'))",
  "I(x * g %in% c('a'))", "I((m * 2) %in% c(2, 4))", "I(m - 1 %in% 1)", "I(round(z) %in% -1:0)",
  "I(m %% 2)", "I(3 * m %% 2)", "I(x %/% 2)", "I(-x^2)", "I(2^m)", "I(x > 3 & z < 0)",
  "I(x > 7 | z < 0 & h == 'p')", "I(b == TRUE & x > 4)", "I(!b)", "I(!t)", "I(t & m)", "I(!x > 5)",
  "I(t != 1)", "xor(b, t)", "I(o >= 'mid')", "ifelse(g == 'a', x, 0)", "log(x, 2)",
  "ifelse(x > 5, 'hi', 'lo')", "log(x, base = 10)", "ceiling(x)", "trunc(z)", "pmin(x, 5, k)",
  "round(x, 1)", "I(x / sqrt(var(x)))", "g * h", "g / x", "x %in% g", "0 + g + h", "x * z * t",
  "0 + bs(x, df = 5, intercept = TRUE)", "bs(x, knots = 4, Boundary.knots = c(0, 10))",
  "bs(x, df = 5, Boundary.knots = c(2, 8))", "bs(x, 6, c(6, 3))", "poly(x, z)",
  "poly(x, z, degree = 2)", "poly(x, z, m, degree = 2, raw = TRUE)", "polym(x, z, degree = 3)",
  "I(cut(x, 3, labels = c('u', 'v', 'w'), ordered_result = TRUE) >= 'v')",
  "I(x - mean(x, na.rm = TRUE))", "I(x / sd(x, na.rm = TRUE))",
  "I(x > quantile(x, 0.3, na.rm = TRUE))"
)

describe <- function(right, each) {
  formula <- as.formula(paste("y ~", right))
  X <- suppressWarnings(model.matrix(formula, model.frame(formula, d, drop.unused.levels = TRUE)))
  if (ncol(X) > 100) return(NULL)
  fit <- qr(X)
  data.frame(
    formula = right, rank = fit$rank, rss = signif(sum(qr.resid(fit, d$y)^2), 10),
    sums = if (each) paste(signif(crossprod(X, d$y), 8), collapse = " ") else "",
    names = if (each && grepl("^(cut|interaction)", right)) paste(colnames(X), collapse = "|") else ""
  )
}
found <- do.call(rbind, c(lapply(spans, describe, FALSE), lapply(columns, describe, TRUE)))
write.table(found, "designs.tsv", sep = "\t", row.names = FALSE, quote = FALSE)

# Transforms learn before subset= and missing values take rows away.
d$z[d$x < 3] <- NA
d$y[d$x > 8] <- NA
learning <- c(
  "y ~ scale(x) + scale(z)", "y ~ poly(x, 2) + z", "y ~ cut(x, 3)", "y ~ ns(x, 3) + z",
  "y ~ bs(x, df = 4)", "y ~ I(x > median(x))", "y ~ I(scale(x) + scale(z))",
  "y ~ I(z - mean(z, na.rm = TRUE)) + x", "y ~ as.numeric(factor(k))", "scale(y) ~ x + z",
  "y ~ factor(k, labels = c('u', 'v', 'w'))", "y ~ interaction(k, h)", "y ~ scale(log(z))",
  "y ~ cut(x, quantile(x, c(0, 0.5, 1)), include.lowest = TRUE)"
)
d$z[d$z == 0] <- NA
fitted <- function(text) {
  fit <- suppressWarnings(lm(as.formula(text), d, subset = k != 4 & z > 0))
  data.frame(formula = text, coefficients = paste(signif(coef(fit), 8), collapse = " "))
}
found <- do.call(rbind, lapply(learning, fitted))
write.table(found, "subsets.tsv", sep = "\t", row.names = FALSE, quote = FALSE)
