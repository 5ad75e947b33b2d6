# Times one R peer: Rscript peers.R NAME FOLDER THREADS. FOLDER holds the data, and gets the answer.
args <- commandArgs(TRUE)
name <- args[1]
folder <- args[2]
threads <- as.integer(args[3])
job <- jsonlite::fromJSON(file.path(folder, "job.json"))
values <- matrix(readBin(file.path(folder, "data.bin"), "double", job$n * (job$p + 2)), job$n, byrow = TRUE)
X <- values[, 1:job$p]
y <- values[, job$p + 1]
fold <- values[, job$p + 2] + 1
d <- data.frame(X, y = y)
for (j in job$two_level) d[[j]] <- factor(d[[j]])

needs <- function(package) if (!suppressMessages(require(package, character.only = TRUE))) quit(status = 3)
parallel <- function() {
  if (threads == 1 || !suppressMessages(require(doParallel))) return(FALSE)
  registerDoParallel(cores = threads)
  TRUE
}
family <- if (is.null(job$family)) "gaussian" else job$family
at_minimum <- function(penalty, fitted) c(penalty, sum(get(family)()$dev.resids(y, as.numeric(fitted), 1)))
branch <- function(tree) {
  needs("BranchGLM")
  link <- if (family == "binomial") "logit" else "log"
  list(
    \() VariableSelection(
      y ~ ., d, family = family, link = link, type = if (job$method == "best") tree else job$method,
      metric = toupper(job$criterion), parallel = threads > 1, nthreads = threads, showprogress = FALSE
    ),
    \(f) min(f$bestmetrics)
  )
}
design <- function() if (length(job$two_level)) model.matrix(y ~ ., d)[, -1] else X

# Each peer gives the call to time, and how to read its answer.
peer <- switch(name,
  lmSubsets = { needs("lmSubsets"); list(\() lmSubsets(y ~ ., d), \(f) na.omit(f$submodel$RSS)) },
  lmSelect = { needs("lmSubsets"); list(\() lmSelect(y ~ ., d, penalty = toupper(job$criterion)), deviance) },
  leaps = {
    needs("leaps")
    how <- if (job$method == "best") "exhaustive" else job$method
    list(\() regsubsets(y ~ ., d, nvmax = job$p, method = how, really.big = TRUE), \(f) f$ress[-1, 1])
  },
  dredge = {
    needs("MuMIn")
    list(\() suppressMessages(dredge(lm(y ~ ., d, na.action = na.fail), rank = "BIC")), \(f) sw(f)[names(d)[1:job$p]])
  },
  BAS = {
    needs("BAS")
    list(
      \() bas.lm(y ~ ., d, prior = "BIC", modelprior = uniform(), method = "deterministic", n.models = 2^job$p),
      \(f) f$probne0[-1]
    )
  },
  step = {
    upper <- reformulate(names(d)[1:job$p])
    start <- \() if (family == "gaussian") lm(y ~ 1, d) else glm(y ~ 1, family, d)
    list(\() step(start(), list(lower = ~1, upper = upper), direction = "both", trace = 0), deviance)
  },
  BranchGLM = branch("switch branch and bound"), # its backward tree took ten times as long
  step_full = list(\() step(lm(y ~ ., d), trace = 0), deviance),
  cv.glmnet = {
    needs("glmnet")
    both <- parallel()
    mix <- switch(job$method, elastic_net = 0.5, 1)
    list(
      \() cv.glmnet(
        design(), y, family = family, foldid = fold, parallel = both, alpha = mix, relax = job$method == "relaxed_lasso"
      ),
      \(f) at_minimum(f$lambda.min, predict(f, X, s = f$lambda.min, gamma = 1, type = "response"))
    )
  },
  `cv.glmnet twice` = {
    needs("glmnet")
    both <- parallel()
    list(
      \() {
        ridge <- coef(cv.glmnet(X, y, foldid = fold, parallel = both, alpha = 0), s = "lambda.min")[-1]
        cv.glmnet(X, y, foldid = fold, parallel = both, penalty.factor = 1 / abs(ridge * apply(X, 2, sd)))
      },
      \(f) min(f$cvm)
    )
  },
  cv.ncvreg = {
    needs("ncvreg")
    cluster <- if (threads > 1) parallel::makeCluster(threads)
    options <- c(list(X, y, penalty = toupper(job$method), fold = fold, convex = FALSE), if (threads > 1) list(cluster = cluster))
    list(\() suppressWarnings(do.call(cv.ncvreg, options)), \(f) at_minimum(f$lambda.min, predict(f, X)))
  },
  grpreg = {
    needs("grpreg")
    list(\() cv.grpreg(X, y, job$groups, fold = fold), \(f) at_minimum(f$lambda.min, predict(f, X)))
  },
  pls = {
    needs("pls")
    if (threads > 1) pls.options(parallel = threads)
    list(
      \() pcr(y ~ X, ncomp = 30, scale = TRUE, validation = "CV", segments = split(seq_along(y), fold)),
      \(f) f$validation$PRESS / job$n
    )
  }
)

times <- c()
while (length(times) < 2 || (sum(times[-1]) < 1 && length(times) < 200)) {
  began <- Sys.time()
  fit <- peer[[1]]()
  times <- c(times, as.numeric(Sys.time() - began, units = "secs"))
  if (times[1] > 2) break
}
seconds <- if (length(times) == 1) times else median(times[-1])
answer <- list(seconds = seconds, answer = I(as.numeric(peer[[2]](fit))))
jsonlite::write_json(answer, file.path(folder, "answer.json"), digits = NA, auto_unbox = TRUE)
