"""Follow each loan month by month. `ratios` and `baselines` have columns (default, repayment)."""

import numpy as np

from loan_analytics.core.compiled import kernel


@kernel
def _month(ratios: np.ndarray, baselines: np.ndarray, loan: int, age: int) -> tuple[float, float]:
    """The chances that an open loan defaults at this age, and that it stays open."""
    age = min(age, len(baselines) - 1)
    default = min(1.0, ratios[loan, 0] * baselines[age, 0])
    return default, max(0.0, 1 - default - ratios[loan, 1] * baselines[age, 1])


@kernel
def cumulative_risks(
    ratios: np.ndarray, baselines: np.ndarray, first_ages: np.ndarray, horizons: np.ndarray
) -> np.ndarray:
    """`horizons` are ascending numbers of months."""
    risks = np.empty((len(ratios), len(horizons)))
    for loan in range(len(ratios)):
        risk, survival, months = 0.0, 1.0, 0
        for place, horizon in enumerate(horizons):
            for month in range(months, horizon):
                default, stays = _month(ratios, baselines, loan, first_ages[loan] + month)
                risk += survival * default
                survival *= stays
            risks[loan, place], months = min(1.0, risk), horizon
    return risks


@kernel
def expected_losses(
    ratios: np.ndarray, baselines: np.ndarray, terms: np.ndarray, first: int, last: int
) -> tuple[np.ndarray, np.ndarray]:
    """`terms` has each loan's age, balance, months remaining, lgd and yearly rate.

    It gives each loan's risk_12, risk_lifetime, loss_12 and loss_lifetime; and each month's
    defaults, opening balance, loss, and loss at ages outside the evidence from `first` to `last`.
    """
    loans, book = np.zeros((len(ratios), 4)), np.zeros((len(baselines), 4))
    for loan in range(len(ratios)):
        age, balance, remaining, lgd, rate = terms[loan]
        if remaining == 0:
            continue
        growth, discount = 1 + rate / 12, 1 / (1 + rate / 12)
        # With level payments, the principal that is repaid grows by the interest each month.
        principal = balance / remaining
        if growth > 1:
            principal = balance * (rate / 12) / np.expm1(remaining * np.log1p(rate / 12))
        risk, loss, survival, severity = 0.0, 0.0, 1.0, lgd
        for month in range(int(remaining)):
            now = int(age) + 1 + month
            default, stays = _month(ratios, baselines, loan, now)
            severity *= discount
            chance = survival * default
            lost = chance * severity * balance
            book[month, 0] += chance
            book[month, 1] += survival * balance
            book[month, 2] += lost
            if not first <= now <= last:
                book[month, 3] += lost
            risk, loss = risk + chance, loss + lost
            if month < 12:
                loans[loan, 0], loans[loan, 2] = min(1.0, risk), loss
            survival *= stays
            balance -= principal
            principal *= growth
        loans[loan, 1], loans[loan, 3] = min(1.0, risk), loss
    return loans, book
