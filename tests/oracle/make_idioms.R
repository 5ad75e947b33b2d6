# Freezes R's answers for formula idioms, AICc and model averaging. From this folder: Rscript make_idioms.R
suppressMessages({ library(splines); library(MuMIn) })
players <- read.csv("../../regselect/datasets/hitters.csv", stringsAsFactors = TRUE)
hitters <- na.omit(players)

basis <- function(term) {
  fit <- lm(as.formula(paste("Salary ~", term)), hitters)
  answer <- list(coef = unname(coef(fit)), levels = unlist(unname(fit$xlevels)))
  if (startsWith(term, "ns")) answer$new <- unname(predict(fit, data.frame(Years = c(-3, 7.5, 40))))
  answer
}
terms <- c("ns(Years, df=4)", "ns(Years, knots=c(4, 9), Boundary.knots=c(2, 20))", "cut(Years, 4)")
few <- na.omit(players[1:40, ])

models <- dredge(lm(stack.loss ~ ., stackloss, na.action = na.fail))
table <- summary(model.avg(models))$coefmat.full[c("(Intercept)", names(stackloss)[1:3]), ]

jsonlite::write_json(list(
  average = list(
    weight = as.numeric(Weights(models)), params = unname(table[, "Estimate"]), bse = unname(table[, "Std. Error"]),
    importance = as.numeric(sw(models)[names(stackloss)[1:3]])
  ),
  bases = sapply(terms, basis, simplify = FALSE),
  aicc = dredge(lm(Salary ~ Hits + Walks + Years + CRBI + Division, few, na.action = na.fail))$AICc[1]
), "idioms.json", digits = I(14), auto_unbox = TRUE)
