import datetime

import pandas as pd
import pytest
from helpers import INPUTS, told

import loan_analytics as la

openpyxl = pytest.importorskip("openpyxl")


def read(*args, **options):
    return la.read_loans(*args, **options).compute().reset_index(drop=True)


def test_titles_and_sheets(tmp_path):
    clean, path = read(INPUTS / "clean.csv"), tmp_path / "book.xlsx"
    clean.to_excel(path, index=False, startrow=2)
    assert read(path).equals(clean)
    with pd.ExcelWriter(path) as book:
        clean.head(2).to_excel(book, sheet_name="Old", index=False)
        clean.to_excel(book, sheet_name="New", index=False)
    with pytest.raises(la.InputError, match=r"'Old', 'New'.*sheet://"):
        la.read_loans(path)
    assert read(f"sheet://New::{path}").equals(clean)


def test_a_decimal_comma_for_text_cells_leaves_number_cells_right(tmp_path):
    pd.DataFrame({"typed": ["7,5"], "stored": [1.234]}).to_excel(tmp_path / "t.xlsx", index=False)
    assert read(tmp_path, decimal=",").iloc[0].tolist() == [7.5, 1.234]


# Each column's value, its display format, and the text that means the same.
CELLS = {
    "rate": (0.135, "0.0%", "13.5%"),
    "rounded": (0.0725, "0%", "7.25%"),
    "all": (1, "0.00%;[Red]-0.00%", "100%"),
    "literal": (13.5, '0.0"%"', "13.5%"),
    "escaped": (13.5, r"0.0\%", "13.5%"),
    "amount": (1.234, "#,##0", "1.234"),
    "opened": (datetime.datetime(2020, 1, 31), "dd/mm/yyyy", "2020-01-31 00:00:00"),
    "late": (1.5, "[h]:mm", "1.5"),
    "guarantor": (True, "General", "True"),
    "note": ('a, "b"\nc', "General", '"a, ""b""\nc"'),
}


def write_xlsx(path):
    book = openpyxl.Workbook()
    book.create_sheet("Unused")
    book.active.append([*CELLS, "ratio"])
    for column, (value, pattern, _) in enumerate(CELLS.values(), 1):
        book.active.cell(2, column, value).number_format = pattern
    book.active.cell(2, len(CELLS) + 1, "#DIV/0!")
    book.active.append([2.5])
    book.save(path)


def write_xls(path):
    xlwt = pytest.importorskip("xlwt")
    book = xlwt.Workbook()
    sheet = book.add_sheet("Loans")
    book.add_sheet("Unused")
    for column, (name, (value, pattern, _)) in enumerate(CELLS.items()):
        sheet.write(0, column, name)
        sheet.write(1, column, value, xlwt.easyxf(num_format_str=pattern))
    sheet.write(0, len(CELLS), "ratio")
    sheet.row(1).set_cell_error(len(CELLS), "#DIV/0!")
    sheet.write(2, 0, 2.5)
    book.save(path)


@pytest.mark.parametrize("ending", ["xlsx", "xlsm", "xls"])
def test_cells_equal_their_csv(tmp_path, write, ending):
    (write_xls if ending == "xls" else write_xlsx)(path := tmp_path / f"book.{ending}")
    lines = [[*CELLS, "ratio"], [*(c[2] for c in CELLS.values()), ""], ["2.5"] + [""] * len(CELLS)]
    with told("1 spreadsheet error.*'ratio'"):
        found = read(path)
    pd.testing.assert_frame_equal(
        found, read(write("\n".join(map(",".join, lines)))), rtol=0, atol=0
    )
    assert found["rate"].tolist() == [13.5, 2.5]
