"""Made-up payments with a model's scores, whose true probabilities are known."""

import numpy as np
import pandas as pd
from scipy.special import expit

COUNTRIES = {"France": 0.45, "Ghana": 0.3, "India": 0.247, "Nauru": 0.003}


def payments(count=6000, labelled=4000, seed=0):
    """`score` is the true probability `p`, except in India, where it is too sure. The leading rows have labels."""
    rng = np.random.default_rng(seed)
    country = rng.choice(list(COUNTRIES), count, p=list(COUNTRIES.values()))
    odds = rng.normal(-3, 3, count)
    p = expit(np.where(country == "India", 0.6 * odds, odds))
    truth = np.where(rng.random(count) < p, "fraud", "ok")
    columns = {
        "id": [f"s{seed}-{row}" for row in range(count)],
        "country": country,
        "amount": rng.lognormal(2, 1.5, count).round(2),
        "score": expit(odds),
        "label": np.where(np.arange(count) < labelled, truth, None),
    }
    return pd.DataFrame(columns), truth == "fraud", p


def as_arrays(table):
    """The probabilities of ok and fraud, and the labels as `calibrate` takes them."""
    labels = table["label"].map({"ok": 0, "fraud": 1}).fillna(-1).to_numpy(int)
    return np.column_stack([1 - table["score"], table["score"]]), labels
