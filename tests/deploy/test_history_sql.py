"""A card's histories, aggregated by each database that we can run."""

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT

import loan_analytics as la

pytestmark = pytest.mark.filterwarnings("ignore::loan_analytics.core.errors.InputWarning")


@pytest.fixture(scope="module")
def book():
    loans, rows = (
        pd.read_csv(ROOT / f"data/{name}.csv") for name in ("returning", "earlier-loans")
    )
    late = {"days_late": {"days": ["due", "repaid"]}}
    history = la.History(
        rows, key="customer", time="opened", as_of="applied", windows=[90], rules=late
    )
    kept = ["earlier_count_90", "earlier_days_late_last", "earlier_days_late_mean"]
    rules = {name: {"keep": True} for name in kept}
    study = la.run_study(
        loans, models="scorecard", id="customer", history={"earlier": history}, rules=rules
    )
    return (
        study.models["scorecard"],
        loans[:80],
        rows[rows["customer"].isin(loans["customer"][:70])],
    )


@pytest.mark.parametrize("dates", ["TEXT", "DATE"])
def test_the_database_gives_the_same_points(database, book, dates, tmp_path):
    card, loans, rows = book
    types = {} if dates == "TEXT" else dict.fromkeys(["opened", "due", "repaid"], dates)
    database.load(loans, {"applied": dates} if types else {})
    database.load(rows, types, table="earlier")
    la.export_model(card, tmp_path / "card.sql", dialect=database.dialect)
    found = database.query((tmp_path / "card.sql").read_text("utf-8")).set_index("customer")
    expected = la.score(card, loans, history={"earlier": rows})
    np.testing.assert_allclose(found["points"][loans["customer"]].astype(float), expected["points"])


def test_the_check_covers_the_steps_of_a_history(database, book, tmp_path):
    la.export_model(book[0], tmp_path / "a.sql", dialect=database.dialect, check=tmp_path / "b.sql")
    check = (tmp_path / "b.sql").read_text("utf-8")
    assert database.query(check).empty
    for right, wrong in (
        ("row_time < history_now", "row_time <= history_now"),
        ("row_time >= h", "row_time > h"),
    ):
        assert len(database.query(check.replace(right, wrong)))
