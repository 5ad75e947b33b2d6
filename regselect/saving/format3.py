"""Bringing a `Selection` of format 3 to format 4. It goes on reporting what it reported when it was saved."""

from typing import Any

import numpy as np


def migrate(old: dict[str, Any]) -> dict[str, Any]:
    options, path, folds = old["options"], old["path"], old["folds"]
    none = np.empty(0, dtype=np.int64)
    # On such rows the default may no longer be BIC, and a rerun must repeat the selection that was made.
    is_pinned = options["criterion"] == "bic" and (old["group_count"] or old["family"]["name"] == "binomial")
    return old | {
        "format": 4,
        "options": options | {"default_criterion": options["default_criterion"] and not is_pinned},
        "model": old["model"] | {"separated": none, "clusters": None, "overfitted": False},
        "path": path | {"average": path["average"] and path["average"] | {"separated": none}},
        "folds": folds and folds | {"repeats": 1.0, "within_groups": False},
        "total_weight": None,
    }
