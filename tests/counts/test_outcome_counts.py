import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from loan_analytics.cluster.partitions import add_up
from loan_analytics.counts.outcomes import CategoryCounts, OutcomeCounts


@given(st.integers(0, 99), st.lists(st.integers(0, 60), max_size=6), st.booleans())
def test_blocks_add_up_to_the_sums_of_pandas_whether_or_not_they_have_open_loans(
    seed, cuts, weighted
):
    rng = np.random.default_rng(seed)
    groups, labels = rng.integers(0, 4, 60), rng.choice([0, 1, np.nan], 60, p=[0.6, 0.3, 0.1])
    risks, amounts = rng.random((2, 60))
    weights = rng.integers(0, 4, 60) / 2 if weighted else np.ones(60)
    parts = [
        OutcomeCounts.by_group(
            groups[rows],
            5,
            labels[rows],
            weights[rows] if weighted else None,
            risks=risks[rows],
            exposures=amounts[rows],
        )
        for rows in np.split(np.arange(60), sorted(cuts))
    ]
    counts = add_up(parts)

    good, bad, is_open = labels == 0, labels == 1, np.isnan(labels)
    expected = {"goods": good * weights, "bads": bad * weights, "open": is_open * weights}
    for outcome, rows in {"good": good, "bad": bad, "open": is_open}.items():
        expected[f"{outcome}_rows"] = rows * (weights > 0)
        expected[f"{outcome}_squares"] = rows * weights**2
    expected["good_exposure"], expected["bad_exposure"] = good * amounts, bad * amounts
    expected["expected"] = ~is_open * weights * risks
    expected["open_expected"] = is_open * weights * risks
    sums = pd.DataFrame(expected).groupby(groups).sum().reindex(range(5), fill_value=0)
    for name in sums:
        np.testing.assert_allclose(getattr(counts, name), sums[name], err_msg=name)


def test_categories_meet_by_name():
    def counts(names, goods, bads):
        return CategoryCounts(names, OutcomeCounts(goods=np.array(goods), bads=np.array(bads)))

    both = add_up([counts(["b", "a"], [1, 2], [3, 4]), counts(["c", "b"], [10, 20], [30, 40])])
    ordered = both.in_order(["b", "unseen", "c"])
    assert ordered.goods.tolist() == [21, 0, 10] and ordered.bads.tolist() == [43, 0, 30]
