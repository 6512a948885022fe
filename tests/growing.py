"""These split a database into the rows that are held and the rows of a request."""

import numpy as np
import pandas as pd

from tests import planted
from tests.timed import database


def after(tables, now, days):
    """Return the rows up to `now`, and those of the next days."""
    held = {name: table[table.day <= now] if "day" in table else table for name, table in tables.items()}
    new = {name: table[table.day.between(now + 1, now + days)] for name, table in tables.items() if "day" in table}
    return held, new


def without_cases(tables, ids, seed):
    """Return the rows without these cases, and a request for them. Some of their visits and one shop come with it."""
    rng = np.random.default_rng(seed)
    cases, edges, visits, shops = (tables[name] for name in ("cases", "edges", "visits", "shops"))
    is_new = {
        "cases": cases.case_id.isin(ids),
        "edges": edges.source.isin(ids) | edges.target.isin(ids),
        "visits": visits.case_id.isin(ids) & (rng.random(len(visits)) < 0.5),
        "shops": shops.shop_id == "s3",
    }
    held = tables | {name: tables[name][~rows] for name, rows in is_new.items()}
    return held, {name: tables[name][rows] for name, rows in is_new.items()}


def joined(held, new):
    return {name: pd.concat([table, new.get(name)], ignore_index=True) for name, table in held.items()}


def as_request(new):
    others = {name: table for name, table in new.items() if name not in ("cases", "edges")}
    return {"nodes": new["cases"], "edges": new.get("edges"), "tables": others}


def timeless(seed, num_cases=400):
    return {name: table.drop(columns="day", errors="ignore") for name, table in database(seed, num_cases).items()}


def every_relation():
    """Return the arguments of `from_pandas` for two edge tables with columns, a column of keys and a link table."""
    paid = planted.amounts()[0]["edges"].join(planted.dates()[0]["edges"]["when"])
    edges = {"paid": paid, "knows": planted.kind_column()[0]["edges"]}
    return planted.link_table()[0] | planted.link_column()[0] | {"edges": edges}
