"""A value means the same in any form, and whatever stands beside it."""

import re
import zipfile
from contextlib import nullcontext

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyreadstat
import pytest
from helpers import refused

import loan_analytics as la
from loan_analytics.reading.dates import DateStyle, to_dates


def test_a_padded_zero_is_an_amount_and_other_leading_zeros_are_codes(write):
    table = la.read_loans(write("cover,branch,month\n000,000,01.2020\n25,007,11.2020\n")).compute()
    assert table.to_dict("list") == {
        "cover": [0, 25],
        "branch": ["000", "007"],
        "month": ["01.2020", "11.2020"],
    }


@pytest.mark.parametrize("form", ["%m%Y", "%Ym%-m", "%YM%m", "%m.%Y", "%Y.%m", "%Y_%m", "%Y-%b"])
def test_spellings_of_months(form):
    months = pd.Series(pd.date_range("2019-01-01", periods=24, freq="MS"), name="month")
    written = months.dt.strftime(form)
    assert to_dates(written, DateStyle.infer(written)).tolist() == months.tolist()


def test_a_month_that_lost_its_zero_is_no_serial_number():
    with pytest.raises(la.InputError, match="leading zero"):
        DateStyle.infer(pd.Series([122019, 12020], name="month"))


@pytest.mark.parametrize(
    ("ending", "form", "value", "day"),
    [
        ("dta", "%tw", 2860 + 51, "2015-12-24"),
        ("dta", "%ty", 2015, "2015-01-01"),
        *(("xpt", f, 20394, "2015-11-02") for f in ("YYQR8.", "YEAR4.", "WEEKV9.", "DEUDFDD8.")),
    ],
)
def test_every_date_format_gives_dates(tmp_path, ending, form, value, day):
    write = pyreadstat.write_dta if ending == "dta" else pyreadstat.write_xport
    path = str(tmp_path / f"a.{ending}")
    write(pd.DataFrame({"on": [value, np.nan], "n": 1}), path, variable_format={"on": form})
    assert la.read_loans(path).compute()["on"].tolist() == [pd.Timestamp(day), pd.NaT]
    assert la.read_loans(path, dtypes={"on": "float"}).compute()["on"][0] == value


@pytest.mark.filterwarnings("ignore::loan_analytics.core.errors.InputWarning")
@pytest.mark.parametrize(
    ("labels", "codes", "read"),
    [
        ({1: "Own", 2: "Rent"}, [1, 2, 4], ["Own", "Rent", "4"]),
        ({1: "Own", 2: "Rent"}, [1, 4, 5], ["Own", "4", "5"]),
        ({10: "Own", 20: "Rent"}, [10, 20, 40], ["Own", "Rent", "40"]),
        ({998: "Refused", 999: "Unknown"}, [35, 999], [35, 999]),
    ],
)
def test_a_code_without_a_label_leaves_the_others_alone(tmp_path, labels, codes, read):
    path = str(tmp_path / "a.sav")
    pyreadstat.write_sav(pd.DataFrame({"a": codes}), path, variable_value_labels={"a": labels})
    assert la.read_loans(path).compute()["a"].tolist() == read


@pytest.mark.parametrize(
    ("result", "is_pending"),
    [("<v></v>", True), ("", True), ("<v>0</v>", True), ("<v>20</v>", False)],
)
def test_formulas_that_were_never_worked_out_are_named(tmp_path, result, is_pending):
    pd.DataFrame({"debt": [10], "twice": "=A2*2"}).to_excel(tmp_path / "a.xlsx", engine="openpyxl")
    with (
        zipfile.ZipFile(tmp_path / "a.xlsx") as old,
        zipfile.ZipFile(tmp_path / "b.xlsx", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(
                name, re.sub("</f><v ?(/>|></v>)", f"</f>{result}", old.read(name).decode())
            )
    with pytest.raises(la.InputError, match="twice at C2") if is_pending else nullcontext():
        assert la.read_loans(tmp_path / "b.xlsx").compute()["twice"].tolist() == [20]


def test_the_hint_for_an_archive_names_its_table(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name, text in {"loans.csv": "a\n1\n2\n", "read.txt": "hi", "n.ipynb": "{}" * 9}.items():
            archive.writestr(name, text)
    with pytest.raises(la.InputError, match=r"zip://loans\.csv"):
        la.read_loans(tmp_path / "a.zip")


@pytest.mark.parametrize("partitions", [0, 1, 3])
def test_a_mistyped_label_is_not_all_repaid_in_silence(partitions):
    table = pd.DataFrame({"status": ["Charged Off"] * 2 + ["Late (16-30)"] * 2 + ["Late (31-90)"]})
    loans = dd.from_pandas(table, partitions) if partitions else table
    assert len(la.label_defaults(loans, target="status", bad=["charged off", "Late (31-90)"])) == 5
    with refused("unknown-outcome", "Did you mean 'Charged Off'"):
        la.label_defaults(loans, target="status", bad="Charged Of")


@pytest.mark.parametrize(
    "months",
    [["112019", "122019", "012020"], [112019, 122019, 12020], [12020, 22020, 32020]],
)
def test_a_tapes_months_may_have_lost_their_zeros(months):
    rows = pd.DataFrame({"id": 1, "month": months, "status": [0, 1, 3]})
    tape = la.Tape(rows, id="id", month="month", status="status", bad_from=3)
    assert tape.labels(months=2).compute()["TARGET"].tolist() == [1]


def test_an_id_cannot_be_named_like_a_model(loans):
    with pytest.raises(la.InputError, match="two columns called 'scorecard'"):
        la.run_study(loans.assign(scorecard=loans.index), id="scorecard")
