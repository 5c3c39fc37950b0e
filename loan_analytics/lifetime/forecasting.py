"""`forecast`."""

import sys
from functools import partial
from typing import Any

from loan_analytics.cluster.partitions import Rows, transform_blocks
from loan_analytics.core.errors import check_between
from loan_analytics.core.quantities import Quantity
from loan_analytics.lifetime.hazards import TERMS
from loan_analytics.lifetime.scorecard import hazards_of, with_quantity

_QUANTITIES = [
    Quantity.months("age"),
    Quantity("balance", "an amount of 0 or more", 0, sys.float_info.max),
    Quantity.months("remaining"),
    Quantity("lgd", "a share from 0 to 1 (such as 0.45)", 0, 1, fraction=True),
    Quantity("rate", "a yearly rate from 0 to below 1 (such as 0.07)", 0, 1 - 1e-12, fraction=True),
]


def forecast(
    model: Any,
    loans: Any,
    *,
    age: Any,
    balance: Any,
    remaining: Any,
    lgd: Any,
    rate: Any = 0,
    stress: float = 1,
) -> Rows:
    """Each open loan's risk and expected loss, over 12 months and over the rest of its life.

    A month's loss is the chance of default in it, times `lgd`, times its opening balance on a
    level-payment schedule, discounted at `rate`. There is no model of the economy, of recoveries
    or of accounting stages.

    Parameters
    ----------
    model : LifetimeScorecard
        A fitted model.
    loans : dask or pandas DataFrame
        The open loans, with the model's columns.
    age : str or int
        The column of each loan's age in months, or one number for all, as for the next four.
    balance : str or float
        What it owes at the end of that age.
    remaining : str or int
        The months that are left of its term. No horizon is longer.
    lgd : str or float
        The share of the balance that a default loses, such as 0.45.
    rate : str or float, default 0
        Its yearly interest rate, such as 0.07.
    stress : float, default 1
        Multiplies the hazard of default.

    Returns
    -------
    dask or pandas DataFrame
        `risk_12`, `risk_lifetime`, `loss_12` and `loss_lifetime`, with the index of `loans`, and
        lazy if `loans` is.

    Examples
    --------
    >>> import pandas as pd
    >>> from loan_analytics import LifetimeScorecard
    >>> past = pd.DataFrame({"home": "own", "age": list(range(1, 25)) * 10})
    >>> model = LifetimeScorecard().fit(past, [1] * 24 + [0] * 216, age="age")
    >>> found = forecast(model, past[:1], age=0, balance=1000, remaining=24, lgd=0.45, rate=0.07)
    >>> found["risk_lifetime"].round(1).tolist()
    [0.1]
    """
    hazards = hazards_of(model)
    check_between("stress", stress, 0)
    rows = with_terms(model, loans, [age, balance, remaining, lgd, rate])
    return transform_blocks(partial(hazards.loss_frame, stress), rows)


def with_terms(model: Any, loans: Any, terms: list[Any]) -> Rows:
    """The model's columns of the loans, and the five of `TERMS`."""
    loans = model._as_frame(loans)
    rows = model._match_columns(loans)
    for name, quantity, given in zip(TERMS, _QUANTITIES, terms, strict=True):
        rows = with_quantity(rows, name, quantity, given, loans)
    return rows
