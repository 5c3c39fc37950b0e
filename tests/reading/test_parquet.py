import datetime
import uuid
from decimal import Decimal

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import loan_analytics as la


def read(*args, **options):
    loans = la.read_loans(*args, **options)
    found = loans.compute(scheduler="sync")
    assert (found.dtypes == loans.dtypes).all()
    return found.reset_index(drop=True)


@pytest.mark.parametrize("blocksize", [1, "1MB"])
def test_files_share_one_type_per_column(tmp_path, blocksize):
    first = {"id": [2**60 + 1, 2], "x": [1, 2], "kind": pd.Categorical(["a", None])}
    pd.DataFrame(first, index=[7, 9]).to_parquet(tmp_path / "a.parquet", row_group_size=1)
    second = {"KIND": ["b"], "x": [0.5], "id": pd.array([None], "Int64")}
    pd.DataFrame(second).to_parquet(tmp_path / "b.parquet")
    assert la.read_loans(tmp_path, blocksize=blocksize).npartitions == (3 if blocksize == 1 else 1)
    found = read(tmp_path, blocksize=blocksize)
    assert found["id"].tolist() == [2**60 + 1, 2, pd.NA]
    assert found["x"].tolist() == [1, 2, 0.5]
    assert found["kind"].fillna("-").tolist() == ["a", "-", "b"]
    pd.DataFrame(second | {"x": ["abc"]}).to_parquet(tmp_path / "c.parquet")
    with pytest.raises(la.InputError, match=r"'x' is .*c.parquet"):
        la.read_loans(tmp_path)
    assert read(tmp_path, dtypes={"x": "text"})["x"].tolist() == ["1", "2", "0.5", "abc"]


def test_a_misfit_names_its_own_file_and_row(tmp_path):
    for name, values in {"a": ["1", "2"], "b": ["3", "x"]}.items():
        pd.DataFrame({"n": values}).to_parquet(tmp_path / f"{name}.parquet")
    with pytest.raises(la.InputError, match=r"b.parquet, row 2: 'x'"):
        read(tmp_path, dtypes={"n": "int"})


@pytest.mark.parametrize("kind", ["int", "float"])
def test_any_column_can_be_declared_as_numbers(tmp_path, kind):
    table = pd.DataFrame({"a": [True, None], "b": pd.array([1, None]), "c": [1.0, None]})
    table.assign(d=["TRUE", "n/a"]).to_parquet(tmp_path / "t.parquet")
    found = read(tmp_path, dtypes=dict.fromkeys("abcd", kind))
    assert found.fillna(-1).to_numpy().tolist() == [[1] * 4, [-1] * 4]


def test_folders_named_by_a_column(loans, tmp_path):
    loans.to_parquet(tmp_path / "book", partition_cols=["TARGET"])
    counts = la.default_counts(la.read_loans(tmp_path / "book")).compute()
    assert counts.to_dict() == loans["TARGET"].value_counts().to_dict()


def test_a_damaged_file(write):
    with pytest.raises(la.InputError, match="not a whole Parquet file"):
        la.read_loans(write("PAR1 and no more", "t.parquet"))


def test_empty_parts_hold_no_rows(tmp_path):
    (tmp_path / "0.parquet").touch()
    pd.DataFrame({"a": pd.Series(dtype=str)}).to_parquet(tmp_path / "1.parquet")
    assert read(tmp_path).shape == (0, 1)
    pd.DataFrame().to_parquet(tmp_path / "2.parquet")
    pd.DataFrame({"a": [1]}).to_parquet(tmp_path / "3.parquet")
    assert read(tmp_path).to_dict("list") == {"a": [1]}


KEY = uuid.UUID("f81d4fae-7dec-11d0-a765-00a0c91e6bf6")
FAR = datetime.datetime(9999, 12, 31)
TYPES = {
    "wide whole decimal": (Decimal(2**60 + 1), pa.decimal128(38, 0), 2**60 + 1),
    "decimal beyond int64": (Decimal(10**24 + 1), pa.decimal128(38, 0), str(10**24 + 1)),
    "wide decimal": (Decimal("14.7"), pa.decimal128(38, 18), 14.7),
    "wider decimal": (Decimal("0.000000123"), pa.decimal256(60, 30), 1.23e-7),
    "uint64": (2**64 - 1, pa.uint64(), str(2**64 - 1)),
    "float32": (9.9, pa.float32(), 9.9),
    "duration": (datetime.timedelta(days=30, hours=12), pa.duration("s"), 30.5),
    "long duration": (datetime.timedelta(days=9000), pa.duration("ns"), 9000),
    "uuid": (KEY.bytes, pa.uuid(), str(KEY)),
    "uuid as bytes": (KEY.bytes, pa.binary(16), str(KEY)),
    "text as bytes": (b"rent", pa.binary(), "rent"),
    "other bytes": (b"\xff\x00", pa.binary(), "ff00"),
    "int96": (FAR, pa.timestamp("us"), FAR),
    "time": (datetime.time(9, 30), pa.time32("ms"), "09:30:00.000"),
    "list": (["a", "b"], pa.list_(pa.string()), ["a", "b"]),
    "struct": ({"a": 1}, pa.struct([("a", pa.int8())]), {"a": 1}),
    "map": ([("a", 1)], pa.map_(pa.string(), pa.int8()), [("a", 1)]),
}


@pytest.fixture(scope="module")
def odd_types(tmp_path_factory):
    path = tmp_path_factory.mktemp("types") / "t.parquet"
    columns = {name: pa.array([v, None] * 100, kind) for name, (v, kind, _) in TYPES.items()}
    table = pa.table(columns | {"x": np.arange(200) % 7, "TARGET": np.arange(200) % 5 // 3})
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=True)
    return path


@pytest.mark.parametrize("blocksize", [1500, None])
def test_values_of_every_type(odd_types, blocksize):
    found = read(odd_types, blocksize=blocksize)
    assert {name: found[name][198] for name in TYPES} == {n: t[2] for n, t in TYPES.items()}
    assert found.loc[199, list(TYPES)].isna().all() and found["x"].dtype == "int64"


def test_no_type_stops_a_run(odd_types):
    assert la.run_study(la.read_loans(odd_types), models=["scorecard"]).summary["rows"] == 200


def test_a_long_id_stored_with_fractions_keeps_its_digits(tmp_path):
    columns = {"a": pa.array([Decimal(2**60 + 1)], pa.decimal128(38, 10)), "b": [123456789012.0]}
    pq.write_table(pa.table(columns), tmp_path / "t.parquet")
    found = read(tmp_path, dtypes={"a": "id", "b": "text"})
    assert found.to_dict("list") == {"a": [2**60 + 1], "b": ["123456789012"]}


@pytest.mark.parametrize("blocksize", ["20kB", "250kB"], ids=["stored", "in place"])
def test_large_row_groups_are_divided(loans, tmp_path, client, blocksize):
    table = loans.iloc[:, :30].assign(kind=loans["CODE_GENDER"].astype("category"))
    pd.concat([table] * 3).to_parquet(tmp_path / "t.parquet", row_group_size=11_900, index=False)
    divided = la.read_loans(tmp_path, blocksize=blocksize)[["kind", "AMT_CREDIT", "SK_ID_CURR"]]
    assert divided.map_partitions(len).compute().max() <= {"20kB": 170, "250kB": 2100}[blocksize]
    whole = read(tmp_path, blocksize=None)[divided.columns]
    assert divided.compute().reset_index(drop=True).equals(whole) and len(whole) == 12_000


@pytest.fixture
def delta(tmp_path):
    """Rows were overwritten, deleted and added with a new column."""
    deltalake = pytest.importorskip("deltalake")
    path = tmp_path / "lake" / "book"
    first = pa.table({"n": [1, 2, 3, 4], "year": [2015, 2015, None, 2016], "at": ["a b/%"] * 4})
    for mode in "error", "overwrite":
        deltalake.write_deltalake(path, first, partition_by=["year", "at"], mode=mode)
    deltalake.DeltaTable(path).delete("n = 2")
    later = pa.table({"n": [5], "year": [2016], "at": ["c"], "rate": [0.5]})
    deltalake.write_deltalake(path, later, mode="append", schema_mode="merge")
    return path


def test_a_delta_table_is_read_as_its_log_says(delta):
    fsspec.filesystem("memory").put(str(delta), "/lake", recursive=True)
    for path in delta, "memory://lake":
        found = read(path).sort_values("n").fillna(0)
        assert found.to_dict("list") == {
            "n": [1, 3, 4, 5],
            "year": [2015, 0, 2016, 2016],
            "at": ["a b/%"] * 3 + ["c"],
            "rate": [0, 0, 0, 0.5],
        }


def test_no_way_round_a_delta_log(delta):
    for path in delta.parent, delta / "year=2015", delta / "**" / "*.parquet":
        with pytest.raises(la.InputError, match=r"book is a Delta table.*Give that folder"):
            la.read_loans(path)
    next(delta.glob("year=2016/at=c/*")).unlink()
    with pytest.raises(la.InputError, match=r"Delta log lists .*missing"):
        la.read_loans(delta)


def test_tables_whose_log_we_cannot_follow(tmp_path):
    deltalake = pytest.importorskip("deltalake")
    vectors = {"delta.enableDeletionVectors": "true"}
    deltalake.write_deltalake(tmp_path / "vectors", pa.table({"n": [1]}), configuration=vectors)
    logs = {
        "bare/_delta_log/00000000000000000000.json": "Delta",
        "ice/metadata/v1.metadata.json": "Iceberg",
    }
    for log, message in logs.items():
        (tmp_path / log).parent.mkdir(parents=True)
        (tmp_path / log).write_text('{"add": {"path": "a.parquet"}}')
        with pytest.raises(la.InputError, match=message):
            la.read_loans((tmp_path / log).parents[1])
    with pytest.raises(la.InputError, match=r"Delta.*deletionVectors"):
        la.read_loans(tmp_path / "vectors")
