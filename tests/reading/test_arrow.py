from datetime import UTC, date, datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

import loan_analytics as la

TABLE = pa.table(
    {
        "id": pa.array([Decimal(10**20 + n) for n in range(300)], pa.decimal128(25)),
        "term": range(300),
        "late": [1, 2] * 149 + [None, 3],
        "amount": [Decimal("13.10"), None, Decimal("0.07")] * 100,
        "rate": pa.array([9.9, None, 0.1] * 100, pa.float32()),
        "home": pa.array(["own ", None, "NA"] * 100).dictionary_encode(),
        "town": pa.array(["Zürich", "", None] * 100, pa.large_string()),
        "flag": [True, False, True] * 100,
        "day": [date(9999, 12, 31), None, date(2020, 2, 29)] * 100,
        "at": [datetime(2020, 1, 1, 23, tzinfo=UTC)] * 300,
        "__index_level_0__": range(300),
    }
)


def read(path, **options):
    return la.read_loans(path, **options).compute(scheduler="sync").reset_index(drop=True)


@pytest.mark.parametrize("rows", [300, 0])
@pytest.mark.parametrize("blocksize", [2000, None])
def test_arrow_files_mean_what_parquet_does(tmp_path, blocksize, rows):
    table = TABLE if rows else TABLE.drop_columns(["id", "term", "late", "flag"])[:0]
    pq.write_table(table, tmp_path / "t.parquet")
    pyarrow.feather.write_feather(table, tmp_path / "t.feather", chunksize=70)
    with pa.ipc.new_stream(str(tmp_path / "t.arrow"), table.schema) as writer:
        writer.write(table)
    for name in "t.feather", "t.arrow":
        found = read(tmp_path / name, blocksize=blocksize)
        pd.testing.assert_frame_equal(found, read(tmp_path / "t.parquet"))


def test_a_cut_file_is_refused_and_a_misfit_has_its_row(tmp_path):
    path = tmp_path / "t.feather"
    pd.DataFrame({"x": ["1"] * 499 + ["one"]}).to_feather(path)
    with pytest.raises(la.InputError, match="row 500"):
        read(path, dtypes={"x": "float"}, blocksize=1000)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(la.InputError, match="not a whole Arrow file"):
        read(path)
