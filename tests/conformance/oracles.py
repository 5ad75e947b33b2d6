"""What a case's reported model must satisfy, worked out from the raw frame with patsy, SciPy and statsmodels."""

import numpy as np
import patsy
import statsmodels.api as sm
from scipy import stats
from scipy.optimize import linprog
from scipy.special import expit, gammaln, log_expit, log_ndtr

from ..helpers import close


class Reference:
    """A case's design, response and weights, and a fit's coefficients on all the columns."""

    def __init__(self, case, fit):
        self.case, self.fit, frame = case, fit, case.frame
        self.X = patsy.dmatrix(case.right_side, frame, return_type="dataframe")
        self.b = fit.params.reindex(self.X.columns, fill_value=0.0).to_numpy()
        assert set(fit.params.index) <= set(self.X.columns)
        self.offset = frame["o"].to_numpy()
        self.trials = frame["m"].to_numpy()
        self.y = frame["y"].to_numpy() / self.trials
        weights = frame["w"].to_numpy() * 1.0 if "weights" in case.options else np.ones(len(frame))
        if "relative weights" in case.features and case.family not in ("gaussian", "gamma"):
            weights = weights * (self.trials @ weights) / (self.trials @ weights**2)
        self.weights = weights * self.trials
        self.linear = self.X.to_numpy() @ self.b + self.offset
        self.is_separated = any("Separation" in note for note in fit.notes)

    def log_likelihoods(self, linear):
        """Each row's, for a weight of one, less what does not depend on the mean."""
        y, family, theta = self.y, self.case.family, self.fit.theta
        if family == "gaussian":
            return -((y - linear) ** 2) / 2
        if family in ("binomial", "trials"):
            return y * log_expit(linear) + (1 - y) * log_expit(-linear)
        if family == "probit":
            return y * log_ndtr(linear) + (1 - y) * log_ndtr(-linear)
        if family == "poisson":
            return y * linear - np.exp(linear)
        if family == "gamma":
            return -y * np.exp(-linear) - linear
        return y * log_expit(linear - np.log(theta)) + theta * log_expit(np.log(theta) - linear)

    def scores(self):
        step = 1e-5
        change = self.log_likelihoods(self.linear + step) - self.log_likelihoods(self.linear - step)
        return self.weights * change / (2 * step)

    def information(self, linear):
        if self.case.family == "probit":
            return self.weights * np.exp(2 * stats.norm.logpdf(linear) - log_ndtr(linear) - log_ndtr(-linear))
        if self.case.family in ("binomial", "trials"):
            return self.weights * expit(linear) * expit(-linear)
        if self.case.family in ("gaussian", "gamma"):
            return self.weights
        return self.weights * np.exp(linear) / (1 + np.exp(linear) / (self.fit.theta or np.inf))

    def separates(self, X):
        """Whether some direction improves a row's fit for ever and harms none, by linear programming."""
        if self.case.family in ("gaussian", "gamma") or not X.size:
            return False
        X = X / np.linalg.norm(X, axis=1, keepdims=True).clip(1e-300)
        signs = 1.0 * ((self.y == 1) & (self.case.family in ("binomial", "trials", "probit"))) - (self.y == 0)
        gains, inner = X[signs != 0] * signs[signs != 0, None], X[signs == 0]
        found = linprog(-gains.sum(axis=0), -gains, np.zeros(len(gains)), inner, np.zeros(len(inner)), (-1, 1))
        return -found.fun > 1e-5

    def check_unpenalised(self):
        """The score equations hold, or Firth's where the rows are separated; and the likelihood is statsmodels'."""
        X = self.X[self.fit.params.index].to_numpy()
        assert self.is_separated == self.separates(X)
        if not X.size:
            return
        root = np.linalg.inv(np.linalg.qr(X * np.sqrt(self.information(self.linear))[:, None], "r"))
        gradient = self.scores() @ X @ root
        if self.is_separated:

            def penalty(move):
                weighted = X @ root * np.sqrt(self.information(self.linear + move))[:, None]
                return np.linalg.slogdet(weighted.T @ weighted)[1] / 2

            gradient += [(penalty(1e-5 * move) - penalty(-1e-5 * move)) / 2e-5 for move in (X @ root).T]
        else:
            self._check_likelihood(X)
        close(gradient, 0 * gradient, atol=1e-4)

    def _check_likelihood(self, X):
        family, y, weights = self.case.family, self.y, self.weights
        if family == "gaussian":
            close(self.fit.llf, sm.WLS(y - self.offset, X, weights).fit().llf, 1e-8)
        elif family == "poisson":
            close(self.fit.llf, weights @ (self.log_likelihoods(self.linear) - gammaln(y + 1)), 1e-8)
        elif family in ("binomial", "probit"):
            close(self.fit.llf, weights @ self.log_likelihoods(self.linear), 1e-8)
        elif family in ("negative_binomial", "fixed_theta") and self.fit.theta < 1e5:
            mean = np.exp(np.maximum(self.linear, -600))
            law = sm.families.NegativeBinomial(alpha=1 / self.fit.theta)
            close(self.fit.llf, law.loglike(y, mean, weights), 1e-7)

    def check_penalised(self):
        """The optimality conditions of the documented objective, on standardised columns and within any bounds."""
        case, alpha = self.case, self.fit.penalty
        if self.is_separated or not np.isfinite(alpha):
            return
        X, shares = self.X.to_numpy(), self.weights / self.weights.sum()
        is_slope = self.X.columns != "Intercept"
        spreads = np.sqrt(shares @ (X - np.outer(np.ones(len(X)), shares @ X * is_slope) * (not is_slope.all())) ** 2)
        terms = [name.partition("[")[0] for name in self.X.columns]
        factors = np.array([case.options.get("penalty_factor", {}).get(term, 1.0) for term in terms])
        factors[~is_slope | (np.array(terms) == case.options.get("include"))] = 0
        bounds = case.options.get("bounds", {})
        ends = [bounds.get(term, (None, None)) if isinstance(bounds, dict) else bounds for term in terms]
        low, high = np.nan_to_num(np.array(ends, dtype=float) * [-1, 1], nan=np.inf).T * [[-1], [1]]
        low[~is_slope], high[~is_slope] = -np.inf, np.inf
        assert ((self.b >= low) & (self.b <= high)).all()

        b, scores = self.b * spreads, self.scores() / self.weights.sum()
        ratio = {"ridge": 0.0, "elastic_net": case.options.get("l1_ratio")}.get(case.method, 1.0)
        l1 = alpha * ratio * factors
        if case.method == "mcp":
            l1 = np.maximum(l1 - np.abs(b) / 3, 0)
        elif case.method == "scad":
            l1 = np.minimum(l1, np.maximum(3.7 * l1 - np.abs(b), 0) / 2.7)
        pull = scores @ X / np.where(spreads > 0, spreads, 1) - alpha * (1 - ratio) * factors * b
        rising = np.where(self.b < high - 1e-12, pull - np.where(b >= 0, l1, -l1), 0)
        falling = np.where(self.b > low + 1e-12, -pull - np.where(b <= 0, l1, -l1), 0)
        spread = np.sqrt(shares @ (self.scores() / self.weights) ** 2) + self.information(self.linear).mean()
        assert np.maximum(rising, falling).max() < 1e-6 * (1 + np.abs(b).sum() + spread)
