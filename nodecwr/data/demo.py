"""Made-up accounts and payments, on which to try `fit` offline. One account in twenty is a fraud."""

import numpy as np
import pandas as pd

DEMO = "demo"
WEEKS = 5_000, 5_500  # accounts by the end of each
FRAUD_RATE, AUDITED = 0.05, 0.5
RING = 6
COUNTRIES = "Brazil", "France", "Ghana", "India", "Japan"


def demo_tables(week: int = 1, scale: int = 1) -> dict[str, pd.DataFrame]:
    """The nodes, edges and labels so far, and in `truth` what a review of any account would find.

    Frauds tend to be young and to sign up through the API. Most belong to a ring, whose members pass large sums to
    each other. `balance` and `country` mean nothing. The labels are a random half of the accounts.
    """
    rng, count = np.random.default_rng(0), scale * WEEKS[-1]
    fraud, ids = rng.random(count) < FRAUD_RATE, np.array([f"a{row:04}" for row in range(count)])
    by_api = rng.random(count) < np.where(fraud, 0.45, 0.08)
    nodes = pd.DataFrame(
        {
            "id": ids,
            "age_days": rng.lognormal(np.where(fraud, 4.8, 6), 0.9).round(),
            "balance": rng.lognormal(7, 1.2, count).round(2),
            "country": rng.choice(COUNTRIES, count),
            "signup": np.where(by_api, "api", rng.choice(["app", "web"], count)),
        }
    )
    members = np.flatnonzero(fraud & (rng.random(count) < 0.8))
    rings = members[: len(members) // RING * RING].reshape(-1, RING)
    laundered = np.stack([rings.ravel(), np.roll(rings, 1, axis=1).ravel()])
    ends = np.hstack([rng.integers(count, size=(2, 3 * count)), laundered])
    is_laundered = np.arange(ends.shape[1]) >= 3 * count
    edges = pd.DataFrame(
        {
            "source": ids[ends[0]],
            "target": ids[ends[1]],
            "amount": rng.lognormal(np.where(is_laundered, 6.2, 4), np.where(is_laundered, 0.6, 1.1)).round(2),
            "method": rng.choice(["card", "transfer"], ends.shape[1]),
        }
    )
    truth, audited = pd.DataFrame({"id": ids, "status": np.where(fraud, "fraud", "ok")}), rng.random(count) < AUDITED
    opened = np.arange(count) < scale * WEEKS[week - 1]
    return {
        "nodes": nodes[opened],
        "edges": edges[opened[ends].all(axis=0) & (ends[0] != ends[1])].sample(frac=1, random_state=0),
        "labels": truth[opened & audited].assign(split=""),
        "truth": truth[opened],
    }
