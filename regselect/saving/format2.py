"""Bringing a `Selection` of format 2, which knew only least squares, to format 3."""

import math
from typing import Any

import numpy as np


def migrate(old: dict[str, Any]) -> dict[str, Any]:
    path, model, average = old["path"], old["model"], old["path"]["average"]
    return old | {
        "format": 3,
        "family": {"name": "gaussian", "link": "identity", "theta": None},
        "encoding": old["encoding"] | {"classes": None},
        "model": model
        | {"deviance": model["rss"], "null_deviance": old["criteria"]["tss"]}
        | {"theta": None, "pearson": math.nan, "mixture": None},
        "path": path
        | {"loss": path["rss"], "loss_bound": path["rss_bound"], "nuisance": np.empty((len(path["coefs"]), 0))}
        | {"variants_apart": False, "average": average and average | {"weights": path["details"]["weight"]}},
        "rows": old["rows"] and old["rows"] | {"trials": None, "groups": None, "source": None},
        "group_count": None,
        "worked_out": {},
    }
