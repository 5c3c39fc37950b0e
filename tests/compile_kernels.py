"""Fill Numba's cache before the tests, whose processes would otherwise each compile at once."""

from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd

import loan_analytics as la


def fit_and_predict(model):
    rng = np.random.default_rng(0)
    for columns in 3, 30:  # few and many columns take different searches for neighbours
        X = rng.random((3000, columns))
        y = X[:, 0] * X[:, 1] > rng.random(len(X))
        model.fit(X, y).predict(X)


if __name__ == "__main__":
    with ProcessPoolExecutor(2) as pool:
        list(pool.map(fit_and_predict, [la.KNNClassifier(), la.FineScorecard()]))
    rows = pd.DataFrame({"id": [1], "day": [-1], "amount": [1.0]})
    la.History(rows, key="id", time="day").features(rows)
    model = la.LifetimeScorecard().fit(pd.DataFrame({"amount": [1, 2]}), [0, 1], age=1)
    model.cumulative_risk(rows, 12)
    la.forecast(model, rows, age=0, balance=1, remaining=1, lgd=1)
    la.price(model, rows, amount=1, term=1, cost_of_funds=0, lgd=1)
    la.run_lifetime("data/book.csv", config="data/book.toml", backtest=[])
