"""Group a tape's statuses into few enough bands to draw."""

import numpy as np
import pandas as pd

_MOST_NUMBERS, _MOST_WORDS = 10, 8
_DAYS_FROM, _DAYS = 15, 30  # a threshold this high counts days late, not months
_OTHER = "(other)"


def bands(statuses: pd.DataFrame, bad_from: float | None) -> pd.Series:
    """Each status's band, in the statuses' order. No band mixes bad numbers with others."""
    names = pd.Series(statuses["status"].to_numpy(object), statuses["status"].to_numpy(object))
    numbers = statuses["number"].to_numpy()
    words = np.isnan(numbers)
    rare = statuses["rows"].where(words).rank(ascending=False, method="first") > _MOST_WORDS
    names[rare.to_numpy()] = _OTHER
    if (~words).sum() > _MOST_NUMBERS:
        step = _DAYS if (bad_from or 0) >= _DAYS_FROM else 1
        top = max(6, np.ceil((bad_from or 0) / step))
        steps = np.where(numbers > 0, np.minimum(numbers // step, top), np.clip(numbers, -3, 0) - 1)
        keys = [np.floor(steps[~words]), statuses["meaning"].to_numpy()[~words]]
        members = names[~words].groupby(keys)
        first, last = members.transform("first"), members.transform("last")
        names[~words] = first.where(first == last, first + " to " + last)
    return names


def banded_moves(roll_rates: pd.DataFrame, bands: pd.Series) -> pd.DataFrame:
    """Transitions as a matrix, with a row for each band that any loan moves from."""
    sides = [roll_rates[side].map(bands) for side in ("from", "to")]
    moves = roll_rates["loans"].groupby(sides).sum().unstack(fill_value=0)
    order = bands.unique()
    return moves.reindex(index=[b for b in order if b in moves.index], columns=order, fill_value=0)
