"""Saves fits in the present format, for later versions to open. Run it once for each new format."""

import pickle
from pathlib import Path

import numpy as np

from regselect import select
from regselect.datasets import load_credit
from regselect.record import FORMAT

FORMULA = (
    "Balance ~ poly(Income, 2) + bs(Limit, df=4) + center(Age) + log(Rating) + Student * Cards + C(Ethnicity, Sum)"
)


def make_fits():
    frame = load_credit()[:60]
    frame = frame.assign(Age=frame["Age"].where(frame.index % 7 > 0))
    return frame, {
        "best": select(FORMULA, frame, "best", nbest=2, missing="indicator", weights="Education"),
        "lasso": select(FORMULA, frame, "lasso", penalty=[20, 5, 1], cv=np.arange(60) % 3),
        "pls": select(FORMULA, frame, "pls", max_size=4).remove_data(),
    }


if __name__ == "__main__":
    (Path(__file__).parent / f"fits_format_{FORMAT}.pickle").write_bytes(pickle.dumps(make_fits()[1], protocol=4))
