"""Times every method and family through every public call, to show the slowest corners.

python -m benchmarks.survey [--rows N ...] [--only TEXT]
"""

import argparse
import time
import warnings

from regselect import SelectionError, compare, select
from regselect.methods import METHODS
from regselect.sklearn import SelectionRegressor

from .problems import customers

FAMILIES = ("gaussian", "binomial", "poisson", "negative_binomial", "gamma")
RESAMPLES = 20
CALLS = ("select", "choose", "predict", "inference", f"stability({RESAMPLES})", "evaluate", "compare", "estimator")


def milliseconds(call):
    """Blank where the method does not offer the call."""
    began = time.perf_counter()
    try:
        call()
    except SelectionError:
        return ""
    return f"{1e3 * (time.perf_counter() - began):,.0f}"


def calls(data, method, family):
    options = {"family": family, "progress": False}
    fit = select("y ~ .", data, method, **options)  # it may have to compile
    return [
        lambda: select("y ~ .", data, method, **options).summary().as_text(),
        lambda: fit.choose(size=fit.path["model_size"].iloc[-1].item()),
        lambda: fit.predict(data),
        lambda: fit.summary(inference=True),
        lambda: fit.stability(RESAMPLES),
        lambda: fit.evaluate(cv=10),
        lambda: compare("y ~ .", data, [method], **options),
        lambda: (
            SelectionRegressor(method, family=family)
            .fit(data.drop(columns="y"), data["y"])
            .predict(data.drop(columns="y"))
        ),
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[500, 5000])
    parser.add_argument("--only", default="", help="run the rows whose family or method holds this text")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print(f"| family | method | rows | {' | '.join(CALLS)} |\n|---|---|{'--:|' * (len(CALLS) + 1)}")
    for family in FAMILIES:
        for method, kind in METHODS.items():
            if arguments.only in f"{family} {method}" and (kind.any_family or family == "gaussian"):
                for n in arguments.rows:
                    times = map(milliseconds, calls(customers(1, n, family), method, family))
                    print(f"| {family} | {method} | {n:,} | {' | '.join(times)} |", flush=True)


if __name__ == "__main__":
    main()
