"""Fit on many made-up events with three keys, one of which holds a tenth of them: history_scale.py EVENTS"""

import resource
import sys
import time

import numpy as np
import pandas as pd

import nodecwr


def events(count: int) -> pd.DataFrame:
    """Return a year of payments. Fraud is common on one card in fifty, and grows with the amount."""
    rng = np.random.default_rng(0)
    card = rng.integers(count // 20, size=count)
    amount = rng.lognormal(3, 1, count).round(2)
    is_fraud = rng.random(count) < np.where(card % 50 == 0, 0.4, 0.01) * np.where(amount > 50, 2, 1)
    seconds = np.sort(rng.integers(365 * 86_400, size=count))
    return pd.DataFrame(
        {
            "time": pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, "s"),
            "card": card,
            "shop": np.where(rng.random(count) < 0.1, 0, rng.integers(count // 500, size=count)),
            "device": rng.integers(count // 10, size=count),
            "amount": amount,
            "label": is_fraud.astype(int),
        }
    )


if __name__ == "__main__":
    graph = nodecwr.Graph.from_pandas(
        events(int(sys.argv[1])), link=["card", "shop", "device"], time="time", label_delay="7d"
    )
    model = nodecwr.fit(graph, positive="1", cost=0.3, miss_cost=10)
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{model.encoding.num_features} features, {time.process_time():.0f} CPU seconds, peak {gigabytes:.1f} GB")
    print(f"average precision {model.metrics()['test_ap']:.3f}")
