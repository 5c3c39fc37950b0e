import pandas as pd
import pytest
from simulated_economy import make_book, open_loans, unemployment

import loan_analytics as la


@pytest.fixture(scope="session")
def dated_book():
    return make_book(20_000, seed=1)


@pytest.fixture(scope="session")
def still_open(dated_book):
    return open_loans(dated_book)[:60].reset_index(drop=True)


@pytest.fixture(scope="session")
def cyclical(dated_book):
    """A model that knows the economy, the terms and the losses."""
    driver = la.Driver(unemployment(), date="date", value="unemployment", trend="rising")
    dates = {name: name for name in ("start", "end", "term", "exposure", "lost")}
    return la.LifetimeScorecard().fit(
        dated_book[["bureau_score", "secured", *dates]],
        dated_book["outcome"].map({"default": 1, "repaid": 0}),
        **dates,
        economy={"jobs": driver},
    )


@pytest.fixture(scope="session")
def flat():
    """Make a model whose monthly hazards are the same for every loan and age."""

    def make(default, repayment=0.0):
        past = pd.DataFrame({"home": "own", "age": list(range(1, 25)) * 10})
        model = la.LifetimeScorecard().fit(past, [1] * 24 + [0] * 216, age="age")
        model._hazards.default.baseline[:] = default
        model._hazards.repayment.baseline[:] = repayment
        return model

    return make
