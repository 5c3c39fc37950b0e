"""`make_loans`: made-up applications in the 60-column layout of the Home Credit table."""

from functools import partial
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd

from loan_analytics.cluster.partitions import from_blocks
from loan_analytics.core.columns import ORIGIN
from loan_analytics.core.errors import check_whole
from loan_analytics.core.values import TEXT

_BLOCK_ROWS = 40_000
_NOT_EMPLOYED = 365_243
# Each category's share, and what it adds to the log-odds of default.
_CATEGORIES: dict[str, dict[str, tuple[float, float]]] = {
    "contract": {"Cash loans": (90, 0.0), "Revolving loans": (10, -0.4)},
    "gender": {"F": (65, 0.0), "M": (35, 0.25)},
    "car": {"N": (66, 0.0), "Y": (34, -0.25)},
    "realty": {"Y": (70, 0.0), "N": (30, 0.05)},
    "income": {
        "Working": (63, 0.15),
        "Commercial associate": (28, 0.0),
        "State servant": (9, -0.3),
    },
    "education": {
        "Secondary": (71, 0.1),
        "Higher education": (24, -0.45),
        "Incomplete higher": (3.5, 0.0),
        "Lower secondary": (1.5, 0.5),
    },
    "family": {
        "Married": (64, -0.1),
        "Single": (15, 0.15),
        "Civil marriage": (10, 0.15),
        "Separated": (6, 0.05),
        "Widow": (5, -0.1),
    },
    "housing": {"House / apartment": (89, 0.0), "With parents": (6, 0.2), "Rented": (5, 0.35)},
    "weekday": {
        "MONDAY": (16, 0.0),
        "TUESDAY": (18, 0.0),
        "WEDNESDAY": (17, 0.0),
        "THURSDAY": (16, 0.0),
        "FRIDAY": (16, 0.0),
        "SATURDAY": (11, 0.0),
        "SUNDAY": (6, 0.0),
    },
    "employer": {
        "Business": (38, 0.1),
        "Self-employed": (16, 0.3),
        "Trade, retail": (12, 0.15),
        "Government": (10, -0.2),
        "Medicine": (7, -0.2),
        "School": (7, -0.3),
        "Construction": (5, 0.45),
        "Transport": (4.7, 0.2),
        "Mining": (0.3, 0.0),
    },
}
# The share of applicants whose one document is number 2, 3, … 21.
_DOCUMENTS = [0.01, 70, 0.01, 1.5, 9, 0.02, 8, 0.4, 0.01, 0.4]
_DOCUMENTS += [0.01, 0.4, 0.3, 0.1, 1, 0.03, 0.8, 0.06, 0.05, 0.03]


def make_loans(n_rows: int, *, seed: int = 0) -> dd.DataFrame:
    """Make up a table of loan applications, in the 60 columns of the Home Credit table.

    About 8% of them default, for reasons that the columns partly show.

    Parameters
    ----------
    n_rows : int
        The number of applications.
    seed : int, default 0
        The same `seed` and `n_rows` give the same table.

    Returns
    -------
    dask.dataframe.DataFrame
        A lazy frame. `SK_ID_CURR` is the id, and `TARGET` is 1 for a default and 0 otherwise.

    Examples
    --------
    >>> make_loans(100).compute().shape
    (100, 60)
    """
    check_whole("n_rows", n_rows, 1)
    check_whole("seed", seed, 0)
    starts = range(0, n_rows, _BLOCK_ROWS)
    blocks = [partial(_block, seed, start, min(_BLOCK_ROWS, n_rows - start)) for start in starts]
    meta = _applications(seed, 0, 0)
    meta.attrs = {ORIGIN: {"synthetic": f"make_loans({n_rows}, seed={seed})"}}
    return from_blocks(blocks, meta, [*starts, n_rows])


def _block(seed: int, start: int, rows: int, columns: list[str]) -> pd.DataFrame:
    return _applications(seed, start, rows)[columns]


def _applications(seed: int, start: int, rows: int) -> pd.DataFrame:
    rng = np.random.default_rng([seed, start])
    log_odds = np.zeros(rows)

    def flag(share: Any) -> np.ndarray:
        return (rng.random(rows) < share).astype(np.int64)

    def category(topic: str, counted: Any = True) -> pd.Series:
        shares, effects = np.array(list(_CATEGORIES[topic].values())).T
        drawn = rng.choice(len(shares), rows, p=shares / shares.sum())
        log_odds[:] += effects[drawn] * counted
        return pd.Series(pd.array(list(_CATEGORIES[topic]), dtype=TEXT).take(drawn))

    age = 21 + 48 * rng.beta(1.3, 1.5, rows)
    retired = flag(1 / (1 + np.exp((58 - age) / 2.5))).astype(bool)
    years_in_job = np.minimum(rng.gamma(1.1, 6, rows), age - 18)
    income = 4500 * np.ceil(rng.lognormal(3.5, 0.5, rows))
    credit = 4500 * np.ceil(10 + income / 4500 * rng.lognormal(1.0, 0.65, rows))
    region = rng.choice(40, rows)
    rating = np.digitize(region, [4, 34]) + 1
    moved_region, moved_city = flag(0.02), flag(0.08)
    commutes_region, commutes_city = flag(0.04) * ~retired, flag(0.22) * ~retired
    contacts = rng.negative_binomial(0.6, 0.3, rows)
    defaulted_contacts = rng.binomial(contacts, 0.1)
    contacts_unknown = np.where(flag(0.004), np.nan, 0)
    phone_age = np.round(rng.gamma(1.4, 780, rows)) * flag(0.88)
    id_age = np.round(rng.uniform(0, 6000, rows))
    document = rng.choice(21, rows, p=np.append(_DOCUMENTS, 100 - sum(_DOCUMENTS)) / 100) + 2

    table = {
        "SK_ID_CURR": 100_001 + start + np.arange(rows),
        "NAME_CONTRACT_TYPE": category("contract"),
        "CODE_GENDER": category("gender"),
        "FLAG_OWN_CAR": category("car"),
        "FLAG_OWN_REALTY": category("realty"),
        "CNT_CHILDREN": rng.poisson(np.where(age < 48, 0.65, 0.08)),
        "AMT_INCOME_TOTAL": income,
        "AMT_CREDIT": credit,
        "NAME_INCOME_TYPE": category("income", ~retired).mask(retired, "Pensioner"),
        "NAME_EDUCATION_TYPE": category("education"),
        "NAME_FAMILY_STATUS": category("family"),
        "NAME_HOUSING_TYPE": category("housing"),
        "REGION_POPULATION_RELATIVE": np.round(0.07 * 0.93**region, 6),
        "DAYS_BIRTH": -(365.25 * age).astype(np.int64),
        "DAYS_EMPLOYED": np.where(
            retired, _NOT_EMPLOYED, -(365.25 * years_in_job).astype(np.int64)
        ),
        "DAYS_REGISTRATION": -np.ceil(365.25 * age * rng.beta(1.2, 2.6, rows)),
        "DAYS_ID_PUBLISH": -id_age.astype(np.int64),
        "FLAG_MOBIL": np.ones(rows, np.int64),
        "FLAG_EMP_PHONE": (~retired).astype(np.int64),
        "FLAG_WORK_PHONE": flag(0.24) * ~retired,
        "FLAG_CONT_MOBILE": flag(0.998),
        "FLAG_PHONE": flag(0.28),
        "FLAG_EMAIL": flag(0.06),
        "REGION_RATING_CLIENT": rating,
        "REGION_RATING_CLIENT_W_CITY": np.maximum(1, rating - flag(0.02)),
        "WEEKDAY_APPR_PROCESS_START": category("weekday"),
        "HOUR_APPR_PROCESS_START": rng.normal(12.5, 3.2, rows).clip(0, 23).astype(np.int64),
        "REG_REGION_NOT_LIVE_REGION": moved_region,
        "REG_REGION_NOT_WORK_REGION": moved_region | commutes_region,
        "LIVE_REGION_NOT_WORK_REGION": commutes_region,
        "REG_CITY_NOT_LIVE_CITY": moved_city,
        "REG_CITY_NOT_WORK_CITY": moved_city | commutes_city,
        "LIVE_CITY_NOT_WORK_CITY": commutes_city,
        "ORGANIZATION_TYPE": category("employer", ~retired).mask(retired, "XNA"),
        "OBS_30_CNT_SOCIAL_CIRCLE": contacts + contacts_unknown,
        "DEF_30_CNT_SOCIAL_CIRCLE": defaulted_contacts + contacts_unknown,
        "OBS_60_CNT_SOCIAL_CIRCLE": np.maximum(defaulted_contacts, contacts - flag(0.02))
        + contacts_unknown,
        "DEF_60_CNT_SOCIAL_CIRCLE": rng.binomial(defaulted_contacts, 0.7) + contacts_unknown,
        "DAYS_LAST_PHONE_CHANGE": 0 - phone_age,
    } | {f"FLAG_DOCUMENT_{n}": (document == n).astype(np.int64) for n in range(2, 22)}
    log_odds += (
        -2.95
        - 0.022 * (age - 43)
        - 0.35 * np.where(retired, 0, np.log1p(years_in_job) - 1.6)
        + 0.4 * np.log(credit / income / 3)
        + 0.4 * (rating - 2)
        + 0.3 * (defaulted_contacts + moved_city + (document == 3))
        - 0.00025 * (phone_age - 950)
        - 0.00008 * (id_age - 3000)
    )
    return pd.DataFrame(table | {"TARGET": flag(1 / (1 + np.exp(-log_odds)))})
