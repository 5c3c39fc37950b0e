"""Five-fold AUC (fold = row number mod 5) and calibration at the defaults, beside peers."""

import warnings
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
from fine import ebm, lightgbm, with_categories
from harness import main
from scorecard import OWN_BIN_FOR_BLANKS, optbinning_scorecard
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

import loan_analytics as la


class TunedLightGBM:
    """Its defaults overfit tables of this size. So: small steps, as many as held-out rows allow."""

    def fit(self, X: Any, y: Any) -> Any:
        from lightgbm import Dataset, cv, early_stopping

        options = {"learning_rate": 0.03, "num_leaves": 15, "colsample_bytree": 0.5, "verbose": -1}
        stop = early_stopping(50, verbose=False)
        losses = cv(
            options | {"objective": "binary"}, Dataset(X, y), 2000, nfold=3, callbacks=[stop]
        )
        rounds = len(losses["valid binary_logloss-mean"])
        return lightgbm().set_params(n_estimators=rounds, **options).fit(X, y)


def measure(name: str, loans: pd.DataFrame, target: str, only: list[str]) -> None:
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
        "fine-scorecard": la.FineScorecard(),
    }
    peers = {"optbinning": lambda: optbinning_scorecard(X), "lightgbm": lightgbm, "interpret": ebm}
    models |= {package: make() for package, make in peers.items() if find_spec(package)}
    if "lightgbm" in models:
        models["lightgbm-tuned"] = TunedLightGBM()
    boosters = ["lightgbm", "lightgbm-tuned", "interpret"]
    inputs = {"knn": numbers} | dict.fromkeys(boosters, with_categories(X))
    for label in only or models:
        if label not in models:
            raise SystemExit(f"{label} is not installed, or is none of {', '.join(models)}.")
        model, rows, risks, aucs = models[label], inputs.get(label, X), np.empty(len(y)), []
        for fold in range(5):
            test = folds == fold
            options = OWN_BIN_FOR_BLANKS if label == "optbinning" else {}
            risks[test] = model.fit(rows[~test], y[~test], **options).predict_proba(rows[test])[
                :, 1
            ]
            aucs.append(roc_auc_score(y[test], risks[test]))
        print(f"  {label:16}AUC {np.mean(aucs):.4f}   mean risk {risks.mean():.4f}", flush=True)


def benchmark(tables: list[str], only: list[str]) -> None:
    warnings.simplefilter("ignore")
    if not tables:
        measure("make_loans(30000)", la.make_loans(30_000).compute(), "TARGET", only)
    for table in tables:
        file, _, target = table.partition("=")
        measure(file.split("/")[-1], la.read_loans(file).compute(), target or "TARGET", only)


if __name__ == "__main__":
    main(
        benchmark,
        tables={"nargs": "*", "metavar": "FILE[=LABEL]"},
        only={"action": "append", "default": [], "help": "a model to run; may be repeated"},
    )
