"""The kNN job with pandas and scikit-learn alone, for `command.py` to time."""

import json
import sys
from pathlib import Path

import pandas as pd
from sklearn.impute import SimpleImputer
from sklearn.metrics import accuracy_score, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

loans, out = pd.read_csv(sys.argv[1]), Path(sys.argv[2])
summary = {c: loans[c].value_counts().to_dict() for c in ("TARGET", "WEEKDAY_APPR_PROCESS_START")}
train, test = train_test_split(loans, test_size=0.2, random_state=47)
features = loans.drop(columns=["SK_ID_CURR", "TARGET"]).select_dtypes("number").columns
model = make_pipeline(MinMaxScaler(), SimpleImputer(), KNeighborsClassifier(5))
risk = model.fit(train[features], train["TARGET"]).predict_proba(test[features])[:, 1]
summary["auc"] = roc_auc_score(test["TARGET"], risk)
summary["accuracy"] = accuracy_score(test["TARGET"], risk > 0.5)
test[["SK_ID_CURR", "TARGET"]].assign(knn=risk).to_parquet(out / "plain.parquet")
(out / "plain.json").write_text(json.dumps(summary))
