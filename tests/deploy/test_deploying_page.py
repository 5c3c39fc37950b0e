import re

import pandas as pd
from helpers import ROOT

import loan_analytics as la


def test_the_endpoint_answers(book):
    card = la.Scorecard().fit(*book)
    page = (ROOT / "docs" / "deploying.md").read_text("utf-8")
    namespace = {"__name__": __name__, "la": la, "card": card}
    exec(re.search(r"```python\n(import flask.*?)```", page, re.S)[1], namespace)
    browser = namespace["app"].test_client()
    row = {"rate": "21.5%", "employed": None, "home": "rent", "branch": 3, "guarantor": False}
    answer = browser.post("/score", json=row).json
    assert answer["risk"] == card.predict_proba(pd.DataFrame([row]))[0, 1]
    assert answer["unfamiliar"] == "employed"
    refusal = browser.post("/score", json={"rate": 9})
    assert refusal.status_code == 400 and "'home'" in refusal.json["error"]
