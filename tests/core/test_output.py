import io

import numpy as np
import pandas as pd
import pytest

from loan_analytics.core.output import write_rows

TABLE = pd.DataFrame(
    {
        "number": [1.0, np.nan, -0.1 - 0.2, np.inf],
        "whole": pd.array([1, None, -3, 2**62], "Int64"),
        "a,b": ['say "no"', None, "two\nlines", "tab\tand, comma"],
        "flag": [True, False] * 2,
        "day": pd.to_datetime(["2020-01-31", None] * 2),
        "mixed": [1, "a", 2.5, None],
        "coded": pd.Categorical(["x", None, "", "x"]),
    }
)


def written(table, sep=","):
    write_rows(table, file := io.StringIO(), sep)
    return file.getvalue()


@pytest.mark.parametrize("sep", [",", "\t"])
def test_rows_are_written_as_pandas_writes_them(sep, monkeypatch):
    monkeypatch.setattr("loan_analytics.core.output._ROWS_AT_A_TIME", 3)
    in_chunks = pd.concat([TABLE[["number", "whole"]].convert_dtypes(dtype_backend="pyarrow")] * 2)
    for table in TABLE, TABLE[:0], TABLE[["number"]], TABLE[["coded"]], in_chunks:
        assert written(table, sep) == table.to_csv(sep=sep, index=False, lineterminator="\n")


def test_no_cell_runs_as_a_formula():
    table = pd.DataFrame({"=a": ["=1+1", "-3"], "b": pd.Categorical(["@x", "+x"])})
    assert written(table) == "'=a,b\n'=1+1,'@x\n-3,'+x\n"
