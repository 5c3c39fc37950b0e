import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import loan_analytics as la
from loan_analytics.split import draws, keys_of


@pytest.fixture
def table(book):
    X, y = book
    who = np.random.default_rng(0).integers(0, 400, 1500)
    return X[:1500].assign(TARGET=y, loan=np.arange(1500)[::-1], borrower=[f"B{n}" for n in who])


def test_folds_keep_groups_and_learn_everything_afresh(table, client):
    options = {"id": "loan", "group": "borrower", "max_columns": 2, "models": "scorecard"}
    labels, loans = table[["loan", "TARGET"]], dd.from_pandas(table.drop(columns="TARGET"), 3)
    study = la.run_study(loans, labels=labels, folds=3, **options)
    tested = table["loan"].isin(study.predictions["loan"])
    assert not set(table["borrower"][tested]) & set(table["borrower"][~tested])

    train, aucs = table[~tested], []
    folds = np.floor(3 * draws(keys_of(train["borrower"]), 48))
    X, y = train.drop(columns=["TARGET", "loan", "borrower"]), train["TARGET"]
    for own in (folds == fold for fold in range(3)):
        card = la.Scorecard(max_columns=2).fit(X[~own], y[~own])
        aucs.append(roc_auc_score(y[own], card.predict_proba(X[own])[:, 1]))
    found = study.summary["models"]["scorecard"]
    assert (found["cv_auc"], found["cv_auc_sd"]) == pytest.approx(
        (np.mean(aucs), np.std(aucs, ddof=1))
    )


def test_folds_do_not_reuse_the_bins_that_a_config_learnt(table, cli, tmp_path, blank_charts):
    table.to_csv(path := tmp_path / "loans.csv", index=False)
    flags = ["--model", "scorecard", "--folds", 2, "--group", "borrower"]
    assert cli("run", path, *flags, "--out", tmp_path / "a")[0] == 0
    assert cli("run", path, "--config", tmp_path / "a/config.toml", "--out", tmp_path / "b")[0] == 0
    first, again = (pd.read_json(tmp_path / n / "summary.json", typ="series") for n in "ab")
    assert again["models"]["scorecard"] == pytest.approx(first["models"]["scorecard"])


def test_the_recommendation_rests_on_the_folds():
    """Only knn sees the interaction, and the test rows have labels that hide its lead."""
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(1200, 2))).add_prefix("x")
    table = X.assign(TARGET=(X["x0"] * X["x1"] > 0.2) * 1)
    table.loc[la.train_test_split(table)[1].index, "TARGET"] = 0
    table.loc[la.train_test_split(table)[1].index[::3], "TARGET"] = 1
    options = {"models": ["scorecard", "knn"]}
    assert la.run_study(table, **options).summary["recommended"] != "knn"
    assert la.run_study(table, folds=3, **options).summary["recommended"] == "knn"


def test_too_many_folds(table):
    with pytest.raises(la.InputError, match="Use fewer `folds`"):
        la.run_study(table[:100], models="scorecard", folds=60)
