"""The demo's second part is made-up card payments with their cards and merchants, on which to try tables and time."""

import numpy as np
import pandas as pd

NUM_PAYMENTS = 9_000
NUM_CARDS = 400
NUM_MERCHANTS = 120
FIRST_DAY = pd.Timestamp("2025-01-06")
DAYS_BY_WEEK = 56, 63  # of payments, at the end of each of the demo's weeks
LABEL_DELAY = pd.Timedelta(days=2)
DAYS_STOLEN = 7
TRADES = "electronics", "food", "fuel", "games", "travel"
TRADES_THAT_THIEVES_LIKE = "electronics", "games"


def card_tables(week: int = 1) -> dict[str, pd.DataFrame]:
    """Return the `payments`, `cards` and `merchants` at the end of a week, with the labels that are known by then.

    Half of the cards are stolen for a week, in which most of their payments are frauds. Thieves spend more than the
    card's owner does, and prefer two trades. So a payment says little without its merchant and its card's past.
    """
    rng = np.random.default_rng(0)
    usual_amounts = rng.lognormal(3.5, 0.8, NUM_CARDS)
    cards = pd.DataFrame(
        {
            "card_id": [f"c{row:03}" for row in range(NUM_CARDS)],
            "tier": np.where(usual_amounts > 60, "gold", "basic"),
            "age_days": rng.integers(30, 3_000, NUM_CARDS),
        }
    )
    merchants = pd.DataFrame(
        {
            "merchant_id": [f"m{row:03}" for row in range(NUM_MERCHANTS)],
            "trade": rng.choice(TRADES, NUM_MERCHANTS),
            "staff": rng.integers(1, 200, NUM_MERCHANTS),
        }
    )
    payments = _payments(rng, cards, merchants, usual_amounts)
    now = FIRST_DAY + pd.Timedelta(days=DAYS_BY_WEEK[week - 1])
    payments["status"] = payments["status"].where(payments["time"] + LABEL_DELAY <= now)
    return {"payments": payments[payments["time"] <= now], "cards": cards, "merchants": merchants}


def _payments(
    rng: np.random.Generator, cards: pd.DataFrame, merchants: pd.DataFrame, usual_amounts: np.ndarray
) -> pd.DataFrame:
    num_days = DAYS_BY_WEEK[-1]
    days = np.sort(rng.uniform(0, num_days, NUM_PAYMENTS))
    card_rows = rng.integers(NUM_CARDS, size=NUM_PAYMENTS)
    day_of_theft = rng.uniform(-DAYS_STOLEN, 2 * num_days, NUM_CARDS)
    days_since_theft = days - day_of_theft[card_rows]
    is_fraud = (days_since_theft >= 0) & (days_since_theft < DAYS_STOLEN) & (rng.random(NUM_PAYMENTS) < 0.9)

    merchant_rows = rng.integers(NUM_MERCHANTS, size=NUM_PAYMENTS)
    liked_rows = np.flatnonzero(merchants["trade"].isin(TRADES_THAT_THIEVES_LIKE))
    goes_where_liked = is_fraud & (rng.random(NUM_PAYMENTS) < 0.85)
    merchant_rows[goes_where_liked] = rng.choice(liked_rows, goes_where_liked.sum())
    amounts = usual_amounts[card_rows] * rng.lognormal(np.where(is_fraud, 1.1, 0), 0.5)
    return pd.DataFrame(
        {
            "id": [f"p{row:04}" for row in range(NUM_PAYMENTS)],
            "time": FIRST_DAY + pd.to_timedelta(days, unit="D").round("s"),
            "card_id": cards["card_id"].to_numpy()[card_rows],
            "merchant_id": merchants["merchant_id"].to_numpy()[merchant_rows],
            "amount": amounts.round(2),
            "status": np.where(is_fraud, "fraud", "ok"),
        }
    )
