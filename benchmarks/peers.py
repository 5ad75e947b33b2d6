"""Times one Python peer: python -m benchmarks.peers NAME FOLDER THREADS. It mirrors peers.R.

The peers get columns that are standardised already, outside the time taken.
"""

import json
import sys
import warnings
from pathlib import Path

import numpy as np

from .timing import timed


def lasso_cv(X, y, fold, job, threads):
    from sklearn.linear_model import ElasticNetCV, LassoCV
    from sklearn.model_selection import PredefinedSplit

    kind = LassoCV if job["method"] == "lasso" else ElasticNetCV
    model = kind(cv=PredefinedSplit(fold), n_jobs=threads, eps=1e-3 if len(X) > X.shape[1] else 1e-2)
    return lambda: model.fit(X, y), lambda fit: [fit.alpha_, np.sum((y - fit.predict(X)) ** 2)]


def ridge_cv(X, y, fold, job, threads):
    from sklearn.linear_model import RidgeCV

    model = RidgeCV(alphas=len(y) * np.array(job["penalty"]))
    return lambda: model.fit(X, y), lambda fit: [-fit.best_score_]


def ikpls(X, y, fold, job, threads):
    from ikpls.fast_cross_validation.numpy import PLS

    def errors(truth, predictions):
        return np.mean((predictions - truth) ** 2, axis=(1, 2))

    def call():  # its worker processes cost more than they save here, so the threads go to BLAS
        return PLS(algorithm=2).cross_validate(X, y, 30, fold, errors, n_jobs=1, verbose=0)

    return call, lambda by_fold: np.mean(list(by_fold.values()), axis=0)


def adelie(X, y, fold, job, threads):
    import adelie

    starts = np.flatnonzero(np.diff(job["groups"], prepend=0))
    X = np.asfortranarray(
        np.hstack([np.linalg.qr(block)[0] for block in np.split(X, starts[1:], axis=1)]) * len(y) ** 0.5
    )
    options = {"groups": starts, "n_threads": threads, "progress_bar": False}

    family = job.get("family", "gaussian")
    law, ratio = getattr(adelie.glm, family), 1e-4 if len(X) > X.shape[1] else 1e-2

    def answer(found):
        penalty = found.lmdas[found.best_idx]
        fit = adelie.grpnet(X, law(y), lmda_path=[penalty], **options)
        linear = fit.intercepts[-1] + X @ fit.betas[-1].toarray().ravel()
        return [penalty, 2 * len(y) * (law(y).loss(linear) - law(y).loss_full())]

    return lambda: adelie.cv_grpnet(X, law(y), n_folds=10, seed=0, min_ratio=ratio, **options), answer


PEERS = {"LassoCV": lasso_cv, "ElasticNetCV": lasso_cv, "RidgeCV": ridge_cv, "ikpls": ikpls, "adelie": adelie}


def main(name, folder, threads):
    warnings.simplefilter("ignore")
    job = json.loads((folder / "job.json").read_text())
    values = np.fromfile(folder / "data.bin").reshape(job["n"], -1)
    X = (values[:, :-2] - values[:, :-2].mean(axis=0)) / values[:, :-2].std(axis=0)
    try:
        call, answer = PEERS[name](X, values[:, -2].copy(), values[:, -1].astype(int), job, threads)
    except ImportError:
        sys.exit(3)
    seconds, fit = timed(call)
    (folder / "answer.json").write_text(json.dumps({"seconds": seconds, "answer": [float(x) for x in answer(fit)]}))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
