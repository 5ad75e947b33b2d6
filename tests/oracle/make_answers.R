# Freezes R's answers for the tests. From this folder: Rscript make_answers.R
suppressMessages({ library(leaps); library(glmnet); library(grpreg); library(pls) })
set.seed(1)

problem <- function(n, p, weighted) {
  X <- matrix(rnorm(n * p), n)
  for (j in 2:p) X[, j] <- 0.6 * X[, j - 1] + 0.8 * X[, j]
  X <- round(sweep(X, 2, exp(runif(p, -1, 2)), "*") + 3, 3)
  y <- round(drop(scale(X)[, c(1, 4, 7)] %*% c(3, -2, 1)) + 2 * rnorm(n) + 10, 3)
  w <- if (weighted) round(runif(n, 0.2, 3), 2) else rep(1, n)
  list(X = X, y = y, w = w, fold = rep(1:5, length.out = n))
}

# The mean over folds of each fold's weighted mean squared error, with everything refitted in the fold.
cv_curve <- function(d, coefs) {
  rowMeans(sapply(1:5, function(k) {
    out <- d$fold == k
    errors <- (d$y[out] - cbind(1, d$X[out, ]) %*% coefs(d$X[!out, ], d$y[!out], d$w[!out]))^2
    colSums(d$w[out] * errors) / sum(d$w[out])
  }))
}
answer <- function(d, coefs) list(coefs = t(coefs(d$X, d$y, d$w)), cv = cv_curve(d, coefs))

penalty <- c(2, 1, 0.5, 0.25, 0.1, 0.05)
tight <- function(...) as.matrix(coef(glmnet(..., thresh = 1e-22, maxit = 1e7)))
# glmnet divides its ridge penalty by sd(y), so each point is solved with that undone.
elastic <- function(r) function(X, y, w) {
  spread <- sqrt(weighted.mean((y - weighted.mean(y, w))^2, w))
  total <- r + (1 - r) * spread
  tight(X, y, weights = w, alpha = r / total, lambda = penalty * total)
}
relaxed <- function(X, y, w) {
  lasso <- elastic(1)(X, y, w)
  apply(lasso, 2, function(b) {
    on <- c(TRUE, b[-1] != 0)
    refit <- replace(b, on, lm.wfit(cbind(1, X)[, on, drop = FALSE], y, w)$coefficients)
    0.25 * b + 0.75 * refit
  })
}
grouped <- function(X, y, w) coef(grpreg(X, y, (seq_len(ncol(X)) - 1) %/% 3 + 1, lambda = penalty, eps = 1e-13, max.iter = 1e8))
components <- function(fitter) function(X, y, w) {
  fit <- fitter(y ~ X, ncomp = 6, scale = TRUE)
  slopes <- coef(fit, ncomp = 1:6)[, 1, ] / fit$scale
  rbind(mean(y) - colMeans(X) %*% slopes, slopes)
}

problems <- list(tall = problem(60, 12, FALSE), wide = problem(25, 45, FALSE), weighted = problem(60, 12, TRUE))
for (name in names(problems)) {
  d <- problems[[name]]
  methods <- list(lasso = elastic(1), elastic_net = elastic(0.5), ridge = elastic(0), relaxed_lasso = relaxed)
  if (name != "weighted") methods <- c(methods, group_lasso = grouped, pcr = components(pcr), pls = components(plsr))
  problems[[name]]$answers <- lapply(methods, answer, d = d)
  problems[[name]]$cv_glmnet <- cv.glmnet(d$X, d$y, d$w, lambda = penalty, foldid = d$fold, thresh = 1e-22)$cvm
}

hitters <- na.omit(read.csv("../../regselect/datasets/hitters.csv", stringsAsFactors = TRUE))
credit <- read.csv("../../regselect/datasets/credit.csv", stringsAsFactors = TRUE, row.names = 1)
rss <- function(data, formula, how) summary(regsubsets(formula, data, nvmax = 19, method = how))$rss
steps <- function(...) as.character(step(..., direction = "both", trace = 0)$anova$Step[-1])
fit <- plsr(Salary ~ ., data = hitters, scale = TRUE, ncomp = 3)

jsonlite::write_json(list(
  versions = sapply(c("base", "leaps", "glmnet", "grpreg", "pls"), \(p) as.character(packageVersion(p)), simplify = FALSE),
  penalty = penalty,
  problems = problems,
  leaps = sapply(c("exhaustive", "forward", "backward"), rss, data = hitters, formula = Salary ~ ., simplify = FALSE),
  leaps_credit = rss(credit, Balance ~ ., "exhaustive"),
  step_hitters = steps(lm(Salary ~ 1, hitters), formula(lm(Salary ~ ., hitters))),
  step_credit = steps(lm(Balance ~ ., credit)),
  step_interactions = steps(lm(Balance ~ 1, credit), ~ (Income + Limit + Student + Ethnicity)^2),
  poly = unname(coef(lm(Salary ~ poly(Years, 3), hitters))),
  pls_explained = unname(cumsum(explvar(fit)) / 100),
  pls_loadings = unname(unclass(loadings(fit)))
), "answers.json", digits = 12, auto_unbox = TRUE)
