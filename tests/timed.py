"""This is a small made-up database with every kind of relation, for the tests of time."""

import numpy as np
import pandas as pd

from nodecwr import Graph

DAYS = 60


def database(seed, num_cases=400):
    """Return the tables by name. Times tie, rows are in no order, and some rows are named before they exist."""
    rng = np.random.default_rng(seed)

    def days(count):
        return rng.integers(DAYS, size=count)

    shops = pd.DataFrame({"shop_id": [f"s{n}" for n in range(12)], "day": days(12) - 40, "size": rng.normal(size=12)})
    shops["town_id"] = rng.choice(["t0", "t1", "t2"], 12)
    towns = pd.DataFrame({"town_id": ["t0", "t1", "t2"], "height": [3.0, 8.5, 1.0]})
    stock = pd.DataFrame({"shop_id": rng.choice(shops.shop_id, 150), "day": days(150), "level": rng.normal(size=150)})

    card = rng.integers(40, size=num_cases)
    amount = rng.lognormal(size=num_cases).round(2)
    is_bad = rng.random(num_cases) < np.where(card < 12, 0.7, 0.1) + 0.15 * (amount > 2)
    cases = pd.DataFrame(
        {
            "case_id": [f"c{n}" for n in range(num_cases)],
            "day": days(num_cases),
            "card": [f"k{n}" for n in card],
            "shop_id": rng.choice([*shops.shop_id, "closed", None], num_cases),
            "amount": amount,
            "channel": rng.choice(["web", "till", "phone"], num_cases),
            "label": pd.Series(np.where(is_bad, "bad", "ok")).where(rng.random(num_cases) < 0.9),
        }
    )

    source, target = rng.integers(num_cases, size=(2, 3 * num_cases))
    edges = pd.DataFrame({"source": cases.case_id[source].array, "target": cases.case_id[target].array})
    edges["day"] = np.maximum(cases.day[source].array, cases.day[target].array) + rng.integers(6, size=len(edges))
    edges["weight"] = rng.normal(size=len(edges)) + is_bad[source]

    visitor = rng.integers(num_cases, size=2 * num_cases)
    visits = pd.DataFrame({"case_id": cases.case_id[visitor].array, "shop_id": rng.choice(shops.shop_id, len(visitor))})
    visits["day"] = cases.day[visitor].array + rng.integers(-5, 10, size=len(visitor))
    visits["spent"] = rng.normal(size=len(visitor)) + is_bad[visitor]
    visits["way"] = rng.choice(["foot", "car"], len(visitor))
    return {"cases": cases, "edges": edges, "shops": shops, "towns": towns, "stock": stock, "visits": visits}


def as_of(tables, now, delay):
    """Return the rows that exist at `now`, with the labels that are known by then."""
    tables = {name: table[table.day <= now] if "day" in table else table for name, table in tables.items()}
    cases = tables["cases"]
    return tables | {"cases": cases.assign(label=cases.label.where(cases.day + delay <= now))}


def graph_of(tables, **options):
    others = {name: table for name, table in tables.items() if name not in ("cases", "edges")}
    if "expected" not in options:
        options = {"id": "case_id", "link": "card", "time": "day"} | options
    return Graph.from_pandas(tables["cases"], tables.get("edges"), tables=others, **options)
