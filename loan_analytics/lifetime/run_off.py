"""Follow each loan month by month: its chance of default, its losses and its payments."""

from typing import NamedTuple

import numpy as np

from loan_analytics.core.compiled import kernel

_SCALED, _FADED = 12, 24  # the months for which another model's risk holds, and in which it fades


class Followed(NamedTuple):
    """All that the kernels need to know of some loans' hazards."""

    ratios: np.ndarray  # by loan: of default and of repayment, and any odds of loss
    term: np.ndarray  # the age at which each loan matures
    term_class: np.ndarray
    group: np.ndarray  # these two are as in `Paths`
    offset: np.ndarray
    multipliers: np.ndarray  # by group and month: on each of the three ratios
    default: np.ndarray  # the baseline by age
    repayment: np.ndarray  # by class of term and age
    maturity: float  # the hazard of repayment from the loan's term on


@kernel
def _follow(
    f: Followed, loan: int, first_age: int, months: int, scale: float, out: np.ndarray
) -> None:
    """Give each month's chance of being open at its start, of default in it, and share lost."""
    survival, multipliers = 1.0, f.multipliers[f.group[loan]]
    default, repayment, odds = f.ratios[loan]
    repayments, term, offset = f.repayment[f.term_class[loan]], f.term[loan], f.offset[loan]
    for month in range(months):
        age = np.uint64(min(first_age + month, len(f.default) - 1))
        now = np.uint64(min(offset + first_age + month, len(multipliers) - 1))
        hazard = default * f.default[age] * multipliers[now, 0]
        if scale != 1 and month < _SCALED + _FADED:
            hazard *= 1 + (scale - 1) * min(1, (_SCALED + _FADED - 1 - month) / _FADED)
        hazard = min(1.0, hazard)
        repaid = repayment * repayments[age] * multipliers[now, 1]
        out[month, 0], out[month, 1] = survival, survival * hazard
        out[month, 2] = 1 - 1 / (1 + odds * multipliers[now, 2]) if odds else 1.0
        survival *= max(0.0, 1 - hazard - (f.maturity if first_age + month >= term else repaid))
    out[months, 0] = survival


@kernel
def cumulative_risks(
    f: Followed, first_ages: np.ndarray, horizons: np.ndarray, scales: np.ndarray
) -> np.ndarray:
    """Give the chance of default within each of a loan's ascending numbers of months."""
    risks, path = np.empty(horizons.shape), np.empty((horizons.max() + 1, 3))
    for loan in range(len(horizons)):
        _follow(f, loan, first_ages[loan], horizons[loan, -1], scales[loan], path)
        risk, month = 0.0, 0
        for place, horizon in enumerate(horizons[loan]):
            while month < horizon:
                risk, month = risk + path[month, 1], month + 1
            risks[loan, place] = min(1.0, risk)
    return risks


@kernel
def _first_principal(balance: float, rate: float, months: float) -> float:
    """Give the first month's principal. With level payments it then grows by the interest."""
    if months == 0:
        return 0.0
    if 1 + rate / 12 == 1:
        return balance / months
    return balance * (rate / 12) / np.expm1(months * np.log1p(rate / 12))


@kernel
def expected_losses(
    f: Followed, terms: np.ndarray, first: int, last: int
) -> tuple[np.ndarray, np.ndarray]:
    """Give each loan's risks and losses, and the book's in each month.

    `terms` has each loan's age, balance, months remaining, lgd, yearly rate, amortisation, limit,
    ccf and scale of the hazard. A loan gets its risk and its loss in 12 months and in all, and its
    loss were it to default now. A month gets its defaults, opening balance, loss, and loss at ages
    outside the evidence from `first` to `last`.
    """
    loans, book = np.zeros((len(terms), 5)), np.zeros((len(f.default), 4))
    path = np.empty((len(f.default) + 1, 3))
    for loan in range(len(terms)):
        age, balance, remaining, lgd, rate, amortisation, limit, ccf, scale = terms[loan]
        _follow(f, loan, int(age) + 1, int(remaining), scale, path)
        growth, discount = 1 + rate / 12, 1 / (1 + rate / 12)
        principal = _first_principal(balance, rate, amortisation)
        risk = 0.0
        loss = 0.0
        severity = lgd
        for month in range(int(remaining)):
            exposure = (balance + ccf * max(0.0, limit - balance)) * path[month, 2]
            if month == 0:
                loans[loan, 4] = lgd * exposure
            severity *= discount
            lost = path[month, 1] * severity * exposure
            book[month, 0] += path[month, 1]
            book[month, 1] += path[month, 0] * balance
            book[month, 2] += lost
            if not first <= age + 1 + month <= last:
                book[month, 3] += lost
            risk, loss = risk + path[month, 1], loss + lost
            if month < 12:
                loans[loan, 0], loans[loan, 2] = min(1.0, risk), loss
            balance = max(0.0, balance - principal)
            principal *= growth
        loans[loan, 1], loans[loan, 3] = min(1.0, risk), loss
    return loans, book


@kernel
def add_cash_flows(f: Followed, terms: np.ndarray, weight: float, flows: np.ndarray) -> np.ndarray:
    """Add a scenario to the present values in each month of new loans, and give their risks.

    `terms` has each loan's term, lgd and cost of funds. For each unit of a month's opening
    balance, the `flows` are the interest for each unit of rate, and the loss. For each unit of the
    opening and of the closing balance, they are what comes back.
    """
    risks, path = np.zeros(len(terms)), np.empty((flows.shape[1] + 1, 3))
    for loan in range(len(terms)):
        term, lgd, cost_of_funds = terms[loan]
        _follow(f, loan, 1, int(term), 1.0, path)
        value, discount = weight, 1 / (1 + cost_of_funds / 12)
        for month in range(int(term)):
            value *= discount
            risks[loan] += path[month, 1]
            flows[loan, month, 0] += value * (path[month, 0] - path[month, 1]) / 12
            flows[loan, month, 1] += value * path[month, 1] * lgd * path[month, 2]
            flows[loan, month, 2] += value * path[month, 0]
            flows[loan, month, 3] -= value * path[month + 1, 0]
    return risks


@kernel
def _present_values(flows: np.ndarray, rate: float) -> tuple[float, float]:
    """Give what one unit lent is worth at this rate, and the loss that is to be expected of it."""
    balance, principal, worth, loss = 1.0, _first_principal(1.0, rate, len(flows)), 0.0, 0.0
    for month in range(len(flows)):
        loss += balance * flows[month, 1]
        worth += balance * (flows[month, 0] * rate + flows[month, 2])
        balance -= principal
        worth += balance * flows[month, 3]
        principal *= 1 + rate / 12
    return worth - loss, loss


@kernel
def prices(flows: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """Give each unit lent its expected loss, break-even rate and profit.

    `terms` has each loan's term, cost for each unit lent, and offered rate or NaN. The loss is at
    the offered rate or, without one, at the break-even rate.
    """
    found = np.empty((len(terms), 3))
    for loan in range(len(terms)):
        term, cost, offered = terms[loan]
        own, before, rate = flows[loan, : int(term)], 0.1, 0.2
        earlier = _present_values(own, before)[0] - 1 - cost
        for _ in range(50):  # the secant method, on a line that is nearly straight
            worth, loss = _present_values(own, rate)
            profit = worth - 1 - cost
            if abs(profit) < 1e-12 or profit == earlier:
                break
            step = profit * (rate - before) / (profit - earlier)
            before, earlier, rate = rate, profit, min(1.0, max(0.0, rate - step))
        if not np.isnan(offered):
            worth, loss = _present_values(own, offered)
        found[loan] = loss, np.nan if profit < -1e-9 else rate, worth - 1 - cost
    return found


@kernel
def risk_set_sums(
    inputs: np.ndarray,
    ratios: np.ndarray,
    spans: np.ndarray,
    values: np.ndarray,
    multipliers: np.ndarray,
    baseline: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Add up the loans' months for a Cox regression whose drivers change from month to month.

    `spans` has each loan's entry, age, group and offset. By age, it gives the sums of the inputs
    and then the drivers, by hazard ratio. By loan, it gives the hazard and that times each driver.
    Last come the hazards of each group and month, and the drivers at each loan's end.
    """
    width, drivers = inputs.shape[1], values.shape[2]
    by_age = np.zeros((len(baseline), width + drivers))
    by_loan = np.zeros((len(ratios), 1 + drivers))
    by_month, at_end = np.zeros(multipliers.shape), np.empty((len(ratios), drivers))
    for loan in range(len(ratios)):
        entry, last, group, offset = spans[loan]
        for age in range(entry, last + 1):
            month = min(offset + age, multipliers.shape[1] - 1)
            ratio = ratios[loan] * multipliers[group, month]
            hazard = ratio * baseline[age]
            by_loan[loan, 0] += hazard
            by_month[group, month] += hazard
            for place in range(width):
                by_age[age, place] += ratio * inputs[loan, place]
            for place in range(drivers):
                by_age[age, width + place] += ratio * values[group, month, place]
                by_loan[loan, 1 + place] += hazard * values[group, month, place]
        at_end[loan] = values[group, min(offset + last, multipliers.shape[1] - 1)]
    return by_age, by_loan, by_month, at_end
