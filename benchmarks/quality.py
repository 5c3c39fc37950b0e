"""Five-fold AUC (fold = row number mod 5) and calibration at the defaults, beside optbinning."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from harness import main
from scorecard import OWN_BIN_FOR_BLANKS, optbinning_scorecard
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

import loan_analytics as la


def measure(name: str, loans: pd.DataFrame, target: str) -> None:
    X, y = (
        loans.drop(columns=[target, "SK_ID_CURR", "ID"], errors="ignore"),
        loans[target].to_numpy(int),
    )
    numbers = X.select_dtypes("number").astype(float)
    X = X.assign(**numbers)
    folds = np.arange(len(y)) % 5
    margin = 1.96 * np.sqrt(y.mean() * (1 - y.mean()) / len(y))
    print(f"\n{name}: {len(y):,} rows, default rate {y.mean():.4f} ± {margin:.4f}")
    models: dict[str, Any] = {
        "knn": make_pipeline(la.MinMaxScaler(), la.KNNClassifier()),
        "binned-bayes": la.BinnedBayes(),
        "risk-knn": la.RiskKNN(),
        "scorecard": la.Scorecard(),
        "optbinning": optbinning_scorecard(X),
    }
    for label, model in models.items():
        rows, risks, aucs = numbers if label == "knn" else X, np.empty(len(y)), []
        for fold in range(5):
            test = folds == fold
            options = OWN_BIN_FOR_BLANKS if label == "optbinning" else {}
            risks[test] = model.fit(rows[~test], y[~test], **options).predict_proba(rows[test])[
                :, 1
            ]
            aucs.append(roc_auc_score(y[test], risks[test]))
        print(f"  {label:14}AUC {np.mean(aucs):.4f}   mean risk {risks.mean():.4f}", flush=True)


def benchmark(tables: list[str]) -> None:
    warnings.simplefilter("ignore")
    if not tables:
        measure("make_loans(30000)", la.make_loans(30_000).compute(), "TARGET")
    for table in tables:
        file, _, target = table.partition("=")
        measure(file.split("/")[-1], la.read_loans(file).compute(), target or "TARGET")


if __name__ == "__main__":
    main(benchmark, tables={"nargs": "*", "metavar": "FILE[=LABEL]"})
