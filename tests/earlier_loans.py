"""A small history with every kind of column, and its applications."""

import dask.dataframe as dd
import numpy as np
import pandas as pd

DAY = pd.Timedelta(days=1)
OPTIONS = {"key": "customer", "time": "opened", "as_of": "applied", "windows": [30]}
OPTIONS["rules"] = {"late": {"days": ["due", "paid"]}}


def tables(seed, n=400):
    """Few keys and few dates, so that times tie and fall on the edges of windows."""
    rng = np.random.default_rng(seed)

    def dates(size):
        return pd.Timestamp("2024-01-01") + pd.Series(rng.integers(0, 40, size) * 2.5) * DAY

    rows = pd.DataFrame({"customer": rng.integers(0, 14, n), "opened": dates(n)})
    rows["amount"] = np.where(rng.random(n) < 0.2, np.nan, rng.normal(0, 1000, n))
    rows["status"] = rng.choice(["0", "1", "2", "C", "X", None], n)
    rows["due"] = rows["opened"] + 10 * DAY
    rows["paid"] = (rows["due"] + rng.integers(-5, 30, n) * DAY).mask(rng.random(n) < 0.2)
    rows["opened"] = rows["opened"].mask(rng.random(n) < 0.05)
    applications = pd.DataFrame({"customer": rng.integers(2, 16, 45), "applied": dates(45)})
    return rows, applications.set_axis(np.arange(45) * 3)


def lazily(frame, partitions):
    return dd.from_pandas(frame, npartitions=partitions, sort=False)
