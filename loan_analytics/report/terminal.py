"""Results as plain text."""

import pandas as pd

from loan_analytics.counts.census import Census
from loan_analytics.evaluation.classification import ClassificationScores

_FEW_LABELS = 10


def census_text(census: Census) -> str:
    left_out = {
        f"{' '.join(label.split())} (left out)": rows
        for label, rows in census.left_out.items()
        if label not in census.default_counts
    }
    groups = (census.default_counts, left_out, census.weekday_counts)
    return "\n".join(f"{key}\t{rows}" for counts in groups for key, rows in counts.items())


def bayes_text(
    words: pd.Series,
    vocabulary: int,
    telling: dict[str, list[str]],
    marks: dict[str, ClassificationScores | None],
) -> str:
    lines = ["label\twords\tmost telling"]
    lines += [
        f"{label}\t{total}\t{', '.join(telling[str(label)])}" for label, total in words.items()
    ]
    lines += ["", f"Distinct words: {vocabulary}"]
    for name, mark in marks.items():
        if mark is not None:
            lines += [
                "",
                f"Tested on {mark.documents:,} documents ({name})",
                f"Accuracy: {mark.accuracy:.4f}; majority baseline, always {mark.majority_label}: "
                f"{mark.baseline_accuracy:.4f}",
                f"F1, mean over the labels: {mark.f1.mean():.4f}",
            ]
            if len(mark.f1) <= _FEW_LABELS:
                lines += [f"F1 of {label}: {f1:.4f}" for label, f1 in mark.f1.items()]
    return "\n".join(lines)
