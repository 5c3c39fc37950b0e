"""scikit-learn's own checks. NaiveBayes takes texts, for which it has none."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import loan_analytics as la


@pytest.mark.filterwarnings("ignore::loan_analytics.core.errors.InputWarning")
@parametrize_with_checks(
    [
        la.MinMaxScaler(),
        la.KNNClassifier(),
        la.WoEBinner(),
        la.Scorecard(),
        la.FineScorecard(),
        la.RiskKNN(),
        la.BinnedBayes(),
    ]
)
def test_estimator(estimator, check):
    check(estimator)
