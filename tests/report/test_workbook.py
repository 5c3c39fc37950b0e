import numpy as np
import openpyxl
import pandas as pd
from openpyxl.utils.escape import unescape

from loan_analytics.jobs.result import write_workbook


def test_text_stays_text_and_numbers_stay_numbers(tmp_path):
    texts = ["=1+1", "#N/A", "007", "a\x01b", "_x0041_", None]
    numbers = [1.5, np.nan, np.inf, -2, 0, 3]
    table = pd.DataFrame({"=name": texts, "n": numbers, "m": pd.array([1, None] * 3, "Int64")})
    write_workbook({"first": table, "empty": table[:0]}, tmp_path / "a.xlsx")
    book = openpyxl.load_workbook(tmp_path / "a.xlsx")
    assert book.sheetnames == ["first", "empty"]
    first, second, third = book["first"].columns
    assert [(unescape(c.value), c.data_type) for c in first[:-1]] == [
        (text, "s") for text in ["=name", *texts[:-1]]
    ]
    assert [cell.value for cell in second[1:]] == [1.5, None, "inf", -2, 0, 3]
    assert [cell.value for cell in third[1:3]] == [1, None]
