"""Forecast one block of loans. Workers import it, so it needs no scikit-learn."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from loan_analytics.binning.bins import BinNumbers
from loan_analytics.evaluation.stability import ColumnBaseline
from loan_analytics.jobs.scoring import ID, unfamiliar_columns
from loan_analytics.lifetime.hazards import BALANCE, Hazards


class Totals(NamedTuple):
    loans: int
    balance: float
    unfamiliar: int
    months: np.ndarray


def forecast_block(
    hazards: Hazards, stress: float, block: pd.DataFrame
) -> tuple[pd.DataFrame, Totals]:
    found = BinNumbers(block)
    loans, months = hazards.losses(found, stress)
    columns = [ColumnBaseline.from_binned(column) for column in hazards.columns_in_use()]
    loans["unfamiliar"] = unfamiliar_columns(columns, found)[0]
    if ID in block:
        loans.insert(0, ID, block[ID].array)
    unfamiliar = int(loans["unfamiliar"].count())
    return loans, Totals(len(block), float(block[BALANCE].sum()), unfamiliar, months)


def loans_of(forecast: tuple[pd.DataFrame, Totals]) -> pd.DataFrame:
    return forecast[0]


def totals_of(forecast: tuple[pd.DataFrame, Totals]) -> Totals:
    return forecast[1]
