"""Score one block, binning each column once."""

import numpy as np
import pandas as pd
from scipy.special import expit

from loan_analytics.binning.bins import BinNumbers
from loan_analytics.evaluation.stability import Baseline
from loan_analytics.models.additive.card import Card
from loan_analytics.models.additive.terms import Sum

ID, RISK = "__id__", "__risk__"


def score_block(
    log_odds: Sum | None, card: Card | None, baseline: Baseline, block: pd.DataFrame
) -> tuple[pd.DataFrame, list[np.ndarray]]:
    """The results, and how the rows spread over the baseline's risks and then its columns."""
    found = BinNumbers(block)
    results = {ID: block[ID].array} if ID in block else {}
    results["risk"] = block[RISK].to_numpy() if log_odds is None else expit(log_odds.of(found))
    if card is not None:
        results |= {"points": card.points.of(found)} | card.reasons(found)
    counts = [baseline.count_risks(results["risk"]), *baseline.count_columns(found)]
    return pd.DataFrame(results), counts
