"""The Aalen-Johansen estimate of the share of loans that default by each age."""

import numpy as np
import pandas as pd

from loan_analytics.counts.outcomes import wilson_interval

_LEAST_AT_RISK, _LEAST_SHARE_AT_RISK = 10, 0.01


def cumulative_incidence(
    at_risk: np.ndarray, defaults: np.ndarray, repaid: np.ndarray
) -> pd.DataFrame:
    """`incidence`, and its 95% interval from `low` to `high`, from counts at ascending ages.

    A repaid loan can no longer default, whereas one that is lost from sight still could. Nothing
    happens at an age with no loan at risk.
    """
    loans = np.where(at_risk > 0, at_risk, np.inf)
    default_hazard, exit_hazard = defaults / loans, (defaults + repaid) / loans
    survival = np.append(1.0, np.cumprod(1 - exit_hazard))[:-1]  # up to the start of each age
    steps = survival * default_hazard
    incidence = np.cumsum(steps).clip(max=1)

    # The delta method, with each sum over earlier ages multiplied out so that it is cumulative.
    with np.errstate(invalid="ignore", divide="ignore"):
        greenwood = np.where(exit_hazard < 1, exit_hazard / (1 - exit_hazard) / loans, 0)
        variance = (
            incidence**2 * np.cumsum(greenwood)
            - 2 * incidence * np.cumsum(incidence * greenwood + steps / loans)
            + np.cumsum(incidence**2 * greenwood + 2 * incidence * steps / loans)
            + np.cumsum(survival * steps * (1 - default_hazard) / loans)
        )
        # As many loans, all followed from the start, would give this variance. Where none or all
        # have defaulted there is no variance, and the loans at risk stand in.
        mixed = incidence * (1 - incidence)
        effective = np.where(
            (mixed > 1e-12) & (variance > 0), mixed / variance, np.maximum.accumulate(at_risk)
        )
    low, high = wilson_interval(incidence, effective)
    return pd.DataFrame({"incidence": incidence, "low": low, "high": high})


def well_seen(at_risk: np.ndarray) -> np.ndarray:
    """The ages from the first to the last with so many loans that no single one moves the curve."""
    most = at_risk.max(initial=0)
    enough = at_risk >= max(_LEAST_SHARE_AT_RISK * most, min(_LEAST_AT_RISK, most / 2))
    return np.logical_or.accumulate(enough) & np.logical_or.accumulate(enough[::-1])[::-1]


def thin_start_warning(at_risk: np.ndarray, ended: np.ndarray, curve: str) -> str | None:
    """Of a loan that ends while next to none have entered, and so weighs on every later age."""
    too_soon = ~np.logical_or.accumulate(well_seen(at_risk))
    if not len(ages := np.flatnonzero(too_soon & (ended > 0))):
        return None
    age = ages[0]
    return (
        f"The incidence of {curve} cannot be trusted. At age {age}, {ended[age]:,} ended of only "
        f"{at_risk[age]:,} at risk, and that share is applied to the many loans that enter later. "
        f"Count all loans from age {too_soon.sum()}, or leave out the few that enter sooner."
    )
