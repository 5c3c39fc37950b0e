import datetime

import numpy as np
import pandas as pd
import pytest
from helpers import REAL, needs_real_data, told

import loan_analytics as la

pyreadstat = pytest.importorskip("pyreadstat")
WRITERS = {"xpt": "write_xport", "dta": "write_dta", "sav": "write_sav", "por": "write_por"}
TABLE = pd.DataFrame(
    {
        "LOAN_ID": np.arange(300) + 1e9,
        "RATE": [np.nan, 9.5, 0] * 100,
        "HOME": ["Rent", "", "Own"] * 100,
        "OPENED": [datetime.date(1959, 2, 28), datetime.date(2020, 1, 31), None] * 100,
        "SEEN": pd.Timestamp("2020-01-31 10:30:05"),
    }
)


def saved(tmp_path, ending, table=TABLE, **options):
    getattr(pyreadstat, WRITERS[ending])(table, path := tmp_path / f"t.{ending}", **options)
    return path


@pytest.mark.parametrize("ending", WRITERS)
def test_bounded_runs_of_rows_make_up_the_table(tmp_path, client, ending):
    loans = la.read_loans(saved(tmp_path, ending), blocksize=8000)
    assert loans.map_partitions(len).compute().max() <= 100
    found = loans.compute().reset_index(drop=True)
    assert (found.dtypes == loans.dtypes).all() and found["LOAN_ID"].dtype.kind == "i"
    expected = TABLE.replace("", np.nan).assign(OPENED=TABLE["OPENED"].astype("datetime64[us]"))
    pd.testing.assert_frame_equal(found, expected, check_dtype=False)
    assert loans[["SEEN", "RATE"]].compute()["RATE"].sum() == 950


@pytest.mark.parametrize("ending", ["xpt", "dta", "sav"])
def test_a_cut_off_file_is_refused(tmp_path, ending):
    path = saved(tmp_path, ending)
    path.write_bytes(path.read_bytes()[:-1001])
    with pytest.raises(la.InputError, match="cut off"):
        la.read_loans(path).compute()


def test_two_tables_in_a_transport_file_are_refused(tmp_path):
    path = saved(tmp_path, "xpt")
    path.write_bytes(path.read_bytes() + path.read_bytes()[240:])
    with pytest.raises(la.InputError, match="several tables"):
        la.read_loans(path)


def test_stata_as_pandas_writes_it(tmp_path):
    table = pd.DataFrame(
        {
            "rate": np.float32([9.9, 14.7]),
            "status": pd.Categorical(["Good", "Bad"]),
            "month": pd.to_datetime(["1959-11-01", "2015-03-01"]),
            "quarter": pd.to_datetime(["1959-10-01", "2015-04-01"]),
            "count": np.int8([3, 4]),
        }
    )
    dates = {"month": "tm", "quarter": "tq"}
    table.to_stata(path := tmp_path / "t.dta", write_index=False, convert_dates=dates, version=118)
    with told("value labels of 'status'"):
        found = la.read_loans(path).compute()
    assert found.to_dict("list") == table.assign(rate=[9.9, 14.7]).to_dict("list")
    assert la.read_loans(path, dtypes={"Status": int})["status"].compute().tolist() == [1, 0]


def test_a_label_on_one_value_leaves_numbers_and_declared_missing_values_are_blank(tmp_path):
    table = pd.DataFrame({"income": [10.0, 0, 999], "ref": [1.0, 2, 3]})
    options = {
        "variable_value_labels": {"income": {0: "none"}},
        "missing_ranges": {"income": [999]},
    }
    found = la.read_loans(saved(tmp_path, "sav", table, **options), dtypes={"ref": "id"}).compute()
    assert found["income"].fillna(-1).tolist() == [10, 0, -1] and found["ref"].dtype.kind == "i"


@needs_real_data
def test_a_real_sas_file_equals_its_csv():
    sas = la.read_loans(REAL / "hmeq.sas7bdat", blocksize="200kB").compute().reset_index(drop=True)
    pd.testing.assert_frame_equal(sas, pd.read_csv(REAL / "hmeq.csv"), check_dtype=False)
