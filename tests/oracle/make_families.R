# Freezes R's answers outside least squares. From this folder: Rscript make_families.R
suppressMessages({ library(glmnet); library(grpreg); library(MASS); library(MuMIn) })
glmnet.control(epsnr = 1e-15, mxitnr = 500, pmin = 1e-16)
set.seed(2)

families <- list(
  binomial = binomial(), probit = binomial("probit"), poisson = poisson(), gamma = Gamma("log"),
  negative_binomial = negative.binomial(2)
)
problem <- function(name, n, p) {
  X <- matrix(rnorm(n * p), n)
  for (j in 2:p) X[, j] <- 0.5 * X[, j - 1] + 0.85 * X[, j]
  X <- round(sweep(X, 2, exp(runif(p, -1, 2)), "*") + 3, 2)
  o <- round(runif(n, -0.5, 0.5), 2)
  mean <- families[[name]]$linkinv(drop(scale(X)[, c(1, 4, 6)] %*% c(0.8, -0.6, 0.3)) + o)
  y <- switch(name, poisson = rpois(n, mean), gamma = round(rgamma(n, 3, 3 / mean), 3) + 0.001,
              negative_binomial = rnbinom(n, 2, mu = mean), rbinom(n, 1, mean))
  list(family = name, X = X, y = y, o = o, w = sample(3, n, TRUE), fold = rep(1:4, length.out = n))
}

penalty <- c(0.2, 0.1, 0.05, 0.03)
shrunk <- function(d, alpha) {
  family <- families[[d$family]]
  coefs <- function(i) as.matrix(coef(glmnet(
    d$X[i, ], d$y[i], family, d$w[i], d$o[i], alpha, lambda = penalty, thresh = 1e-24, maxit = 1e7
  )))
  cv <- rowMeans(sapply(1:4, function(k) {
    i <- d$fold == k
    apply(family$linkinv(cbind(1, d$X[i, ]) %*% coefs(!i) + d$o[i]), 2, function(mean) {
      if (d$family == "negative_binomial") return(weighted.mean(-2 * dnbinom(d$y[i], 2, mu = mean, log = TRUE), d$w[i]))
      sum(family$dev.resids(d$y[i], mean, d$w[i])) / sum(d$w[i])
    })
  }))
  list(coefs = t(coefs(TRUE)), cv = unname(cv))
}
problems <- c(lapply(names(families), problem, n = 80, p = 6), list(problem("binomial", 32, 40)))
for (i in seq_along(problems)) {
  problems[[i]]$answers <- lapply(c(lasso = 1, elastic_net = 0.5, ridge = 0), shrunk, d = problems[[i]])
}

d <- problems[[1]]
frame <- function(d) data.frame(setNames(data.frame(d$X), paste0("x", 0:5)), y = d$y, o = d$o, w = d$w)
every <- y ~ x0 + x1 + x2 + x3 + x4 + x5 + offset(o)
tight <- glm.control(1e-13, 100)
stepped <- function(fit) {
  fit <- step(fit, list(upper = every), trace = 0)
  list(steps = I(as.character(fit$anova$Step[-1])), aic = AIC(fit), deviance = deviance(fit), null = fit$null.deviance,
       theta = fit$theta, coefs = as.list(coef(fit)))
}
counts <- frame(problems[[3]])
binary <- frame(d)
averaged <- model.avg(dredge(glm(y ~ x0 + x1 + x3 + x5, binomial, binary, na.action = na.fail, control = tight)), fit = TRUE)

jsonlite::write_json(list(
  versions = sapply(c("base", "glmnet", "grpreg", "MASS", "MuMIn"), \(p) as.character(packageVersion(p)), simplify = FALSE),
  penalty = penalty,
  problems = problems,
  cv_glmnet = cv.glmnet(d$X, d$y, family = "binomial", lambda = penalty, foldid = d$fold, thresh = 1e-24)$cvm,
  grpreg = t(coef(grpreg(d$X, d$y, c(1, 1, 1, 2, 2, 3), family = "binomial", lambda = penalty, eps = 1e-13, max.iter = 1e8))),
  step = list(
    binomial = stepped(glm(y ~ offset(o), binomial, frame(d), w, control = tight)),
    poisson = stepped(glm(y ~ offset(o), poisson, counts, w, control = tight)),
    negative_binomial = stepped(glm.nb(y ~ offset(o), frame(problems[[5]]), w, control = tight))
  ),
  counted_aic = AIC(glm(cbind(y, 20 - y) ~ x0 + x3, binomial, counts, w, control = tight)),
  average = list(table = unname(coefTable(averaged, full = TRUE, adjust.se = FALSE)[c("(Intercept)", "x0", "x1", "x3", "x5"), 1:2]),
                 means = unname(predict(averaged, frame(d)[1:3, ], type = "response")))
), "families.json", digits = 10, auto_unbox = TRUE, null = "null")
