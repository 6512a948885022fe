"""The demo is a graph of made-up accounts and payments, on which to try `fit` offline."""

import numpy as np
import pandas as pd

from nodecwr.core.types import BoolArray, IntArray

DEMO = "demo"
ACCOUNTS_BY_WEEK = 5_000, 5_500  # at the end of each
FRAUD_RATE = 0.05
LABELLED_SHARE = 0.5
NUM_VERDICTS = 100
RING_SIZE = 6
SHARE_OF_FRAUDS_IN_RINGS = 0.8
PAYMENTS_PER_ACCOUNT = 3
COUNTRIES = "Brazil", "France", "Ghana", "India", "Japan"


def demo_tables(week: int = 1, scale: int = 1) -> dict[str, pd.DataFrame]:
    """Return the `nodes`, `edges` and `labels` at the end of a week, and as `truth` what reviews would find.

    Frauds tend to be young and to sign up through the API. Most belong to a ring, whose members pass large sums to
    each other. `balance` and `country` mean nothing. The labels are a random half of the accounts. `scale` multiplies
    the number of accounts.
    """
    rng = np.random.default_rng(0)
    num_accounts = scale * ACCOUNTS_BY_WEEK[-1]
    ids = np.array([f"a{row:04}" for row in range(num_accounts)])
    is_fraud = rng.random(num_accounts) < FRAUD_RATE
    accounts = _accounts(rng, ids, is_fraud)
    payments, ends = _payments(rng, ids, is_fraud)
    is_labelled = rng.random(num_accounts) < LABELLED_SHARE
    truth = pd.DataFrame({"id": ids, "status": np.where(is_fraud, "fraud", "ok")})

    is_open = np.arange(num_accounts) < scale * ACCOUNTS_BY_WEEK[week - 1]
    is_paid = is_open[ends].all(axis=0) & (ends[0] != ends[1])
    return {
        "nodes": accounts[is_open],
        "edges": payments[is_paid].sample(frac=1, random_state=0),
        "labels": truth[is_open & is_labelled].assign(split=""),
        "truth": truth[is_open],
    }


def demo_verdicts() -> pd.DataFrame:
    """Return the verdicts of a reviewer who looked at the youngest accounts of the first week that had no label."""
    tables = demo_tables(week=1)
    unlabelled = tables["nodes"].drop(tables["labels"].index)
    reviewed = unlabelled.nsmallest(NUM_VERDICTS, "age_days").index
    return tables["truth"].loc[reviewed].assign(split="extra")


def _accounts(rng: np.random.Generator, ids: np.ndarray, is_fraud: BoolArray) -> pd.DataFrame:
    num_accounts = len(ids)
    uses_api = rng.random(num_accounts) < np.where(is_fraud, 0.45, 0.08)
    return pd.DataFrame(
        {
            "id": ids,
            "age_days": rng.lognormal(np.where(is_fraud, 4.8, 6), 0.9).round(),
            "balance": rng.lognormal(7, 1.2, num_accounts).round(2),
            "country": rng.choice(COUNTRIES, num_accounts),
            "signup": np.where(uses_api, "api", rng.choice(["app", "web"], num_accounts)),
        }
    )


def _payments(rng: np.random.Generator, ids: np.ndarray, is_fraud: BoolArray) -> tuple[pd.DataFrame, IntArray]:
    """Return random payments and then those that go round each ring, with their ends as rows of the accounts."""
    num_accounts = len(ids)
    members = np.flatnonzero(is_fraud & (rng.random(num_accounts) < SHARE_OF_FRAUDS_IN_RINGS))
    num_rings = len(members) // RING_SIZE
    rings = members[: num_rings * RING_SIZE].reshape(num_rings, RING_SIZE)
    ring_ends = np.stack([rings.ravel(), np.roll(rings, 1, axis=1).ravel()])
    random_ends = rng.integers(num_accounts, size=(2, PAYMENTS_PER_ACCOUNT * num_accounts))
    ends = np.hstack([random_ends, ring_ends])
    in_a_ring = np.arange(ends.shape[1]) >= random_ends.shape[1]
    payments = pd.DataFrame(
        {
            "source": ids[ends[0]],
            "target": ids[ends[1]],
            "amount": rng.lognormal(np.where(in_a_ring, 6.2, 4), np.where(in_a_ring, 0.6, 1.1)).round(2),
            "method": rng.choice(["card", "transfer"], ends.shape[1]),
        }
    )
    return payments, ends
