# Freezes glmnet's answers with factors and bounds, and ncvreg's. From this folder: Rscript make_penalties.R
suppressMessages({ library(glmnet); library(ncvreg) })
set.seed(3)

problem <- function(n, p, family) {
  X <- matrix(rnorm(n * p), n)
  for (j in 2:p) X[, j] <- 0.3 * X[, j - 1] + 0.95 * X[, j]
  X <- round(sweep(X, 2, exp(runif(p, -1, 1)), "*") + 3, 2)
  linear <- drop(scale(X)[, 1:6] %*% c(1.5, -1, 0.8, -0.6, 0.4, 0.3))
  y <- if (family == "binomial") rbinom(n, 1, plogis(linear)) else linear + rnorm(n)
  # At a standard deviation of 1, glmnet's ridge penalty is ours.
  list(family = family, X = X, y = if (family == "binomial") y else (y - mean(y)) / sqrt(mean((y - mean(y))^2)))
}
problems <- list(tall = problem(100, 8, "gaussian"), wide = problem(30, 40, "gaussian"), binary = problem(100, 8, "binomial"))
penalty <- c(0.3, 0.1, 0.03, 0.01)

for (name in names(problems)) {
  d <- problems[[name]]
  p <- ncol(d$X)
  factors <- c(2, 0.5, 0, 3, rep(1, p - 4))
  limited <- function(alpha, low, high) t(as.matrix(coef(glmnet(
    d$X, d$y, d$family, alpha = alpha, lambda = penalty * mean(factors), penalty.factor = factors,
    lower.limits = low, upper.limits = high, thresh = 1e-24, maxit = 1e7
  ))))
  mixes <- c(lasso = 1, elastic_net = 0.5, ridge = 0)
  problems[[name]]$factors <- lapply(mixes, limited, -Inf, Inf)
  problems[[name]]$some <- lapply(mixes, limited, c(-Inf, -0.05, -Inf, 0, rep(-Inf, p - 4)), c(0.1, Inf, 0.04, rep(Inf, p - 3)))
  problems[[name]]$all <- lapply(mixes, limited, -0.02, 0.1)
  if (d$family == "binomial") next
  problems[[name]]$folded <- lapply(c(mcp = "MCP", scad = "SCAD"), function(kind) {
    fit <- ncvreg(d$X, d$y, penalty = kind, penalty.factor = pmax(factors, 0.5), eps = 1e-12, max.iter = 1e7)
    convex <- seq(2, if (is.null(fit$convex.min)) 100 else fit$convex.min - 1, by = 3)
    list(penalty = fit$lambda[convex], coefs = unname(t(coef(fit)[, convex])))
  })
}

jsonlite::write_json(list(
  versions = sapply(c("base", "glmnet", "ncvreg"), \(p) as.character(packageVersion(p)), simplify = FALSE),
  penalty = penalty, problems = problems
), "penalties.json", digits = 11, auto_unbox = TRUE)
