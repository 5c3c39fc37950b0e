import pytest

import loan_analytics as la
from loan_analytics.jobs.scoring.options import ScoringOptions
from loan_analytics.jobs.scoring.recipe import Scoring
from loan_analytics.reading.options import ReadingOptions


@pytest.mark.parametrize("kind", [la.Scorecard, la.KNNClassifier])
def test_the_input_is_read_once(kind, xy, loans_csv, tmp_path, reads, computes):
    la.save_model(kind().fit(xy[0][["DAYS_BIRTH", "AMT_CREDIT"]], xy[1]), tmp_path / "m")
    options = ReadingOptions(blocksize="600kB"), ScoringOptions()
    scoring = Scoring(tmp_path / "m", [loans_csv], tmp_path / "scores.csv", *options)
    reads.clear()
    assert scoring.run() == (4000, [])
    assert len(computes) == 1 and sum(reads) == pytest.approx(loans_csv.stat().st_size, rel=0.1)
