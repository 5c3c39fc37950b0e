import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from loan_analytics.evaluation import risk_counts as scored


@given(st.integers(0, 99), st.sampled_from([32, 200, 5000]), st.lists(st.integers(0, 900)))
def test_counts_are_bounded_exact_at_their_edges_and_the_same_in_any_batches(seed, cells, cuts):
    rng = np.random.default_rng(seed)
    scores, weights = rng.normal(size=900).round(3), rng.integers(0, 4, 900) / 2
    labels, limits = (rng.normal(size=900) < scores).astype(int), [-0.3, 0, 0.777]
    whole = scored.ScoredLoans([scores], labels, weights, 7 * weights)
    batches = [whole.where(rows) for rows in np.split(rng.permutation(900), sorted(cuts))]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scored, "MOST_SCORES", cells)
        counts = scored.count_scores(batches, limits=limits)
        at_once = scored.count_scores([whole], limits=limits)

    assert len(counts.risks) <= cells and counts.risks.tolist() == at_once.risks.tolist()
    assert (counts.dropped_bits == 0) == (cells == 5000)
    error = abs(counts.auc() - roc_auc_score(labels, scores, sample_weight=weights))
    assert error <= counts.auc_error() + 1e-12
    assert counts.mean_risk() == pytest.approx(np.average(scores, weights=weights))
    for limit in [*limits, *counts.risks[::7]]:
        bads = weights[(scores <= limit) & (labels == 1)].sum()
        bands = counts.up_to([limit])
        assert bands.bads[0] == bads == bands.bad_exposure[0] / 7
