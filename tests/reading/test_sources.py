import gzip
import zipfile
from dataclasses import replace

import dask
import fsspec
import pandas as pd
import pytest
from helpers import INPUTS, ROOT

import loan_analytics as la
from loan_analytics.reading import plain_text as text
from loan_analytics.reading.delimited import parsing
from loan_analytics.reading.sources import find_sources


def read(*args, **options):
    return la.read_loans(*args, **options).compute().reset_index(drop=True)


def test_csv_equals_pandas(loans_csv):
    expected = pd.read_csv(loans_csv)
    pd.testing.assert_frame_equal(read(loans_csv, blocksize="100kB"), expected, check_dtype=False)


def test_reading_is_lazy_and_both_counts_share_one_narrow_pass(loans_csv, computes, monkeypatch):
    asked, original = [], parsing.DelimitedFile.read

    def spy(self, start, end, columns):
        asked.append(columns)
        return original(self, start, end, columns)

    monkeypatch.setattr(parsing.DelimitedFile, "read", spy)
    loans = la.read_loans(loans_csv, blocksize="300kB")
    counts = la.default_counts(loans), la.weekday_counts(loans)
    train, _ = la.train_test_split(loans, key="SK_ID_CURR")
    la.train_test_split(loans)
    assert not computes and not asked
    dask.compute(*counts)
    assert asked == [["WEEKDAY_APPR_PROCESS_START", "TARGET"]] * loans.npartitions
    train["AMT_CREDIT"].compute()
    assert sorted(asked[-1]) == ["AMT_CREDIT", "SK_ID_CURR"]


def test_compressed_files_become_bounded_partitions(loans_csv, write, tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(loans_csv, "loans.csv")
        archive.writestr("__MACOSX/._loans.csv", "junk")
    packed = gzip.compress(loans_csv.read_bytes())
    for path in (write(packed, "t.CSV.GZ"), tmp_path / "t.zip"):
        assert la.read_loans(path, blocksize="100kB").map_partitions(len).compute().max() < 600
        assert read(path, blocksize="100kB").equals(read(loans_csv))
    with pytest.raises(la.InputError, match="cut off"):
        la.read_loans(write(packed[:-500], "cut.csv.gz"))


def test_a_worker_that_cannot_see_the_copy_unpacks_its_own(write, monkeypatch):
    (source,) = find_sources(write(gzip.compress(b"a,b\n1,2\n"), "t.gz"), None, [])
    elsewhere = replace(text.open_text(source, "utf-8"), copy="/on/another/machine")
    monkeypatch.setattr(text, "_copies", {})
    assert elsewhere.read(4, 7) == b"1,2"


def test_choosing_a_zip_member():
    assert len(read(f"zip://application_train.csv::{INPUTS / 'refuse-two-members.zip'}")) == 12


def test_lists_globs_and_folders(write, tmp_path):
    write("a,b\n1,x\n", "part-2.csv")
    write("B\tA\ny\t2.5\n", "part-10.csv")
    for paths in (tmp_path, tmp_path / "part-*.csv"):
        assert read(paths).to_dict("list") == {"a": [1, 2.5], "b": ["x", "y"]}
    write("a,c\n1,x\n", "part-11.csv")
    with pytest.raises(la.InputError, match=r"part-11.csv lacks 'b' and adds 'c'"):
        la.read_loans(tmp_path)
    with pytest.raises(la.InputError, match=r"No such file.*Did you mean 'part-2.csv'"):
        la.read_loans(tmp_path / "prat-2.csv")


def test_an_fsspec_url():
    fsspec.filesystem("memory").pipe("/book/clean.csv", (INPUTS / "clean.csv").read_bytes())
    assert read("memory://book/clean.csv").equals(read(INPUTS / "clean.csv"))


def test_parquet_files_share_one_type_per_column(tmp_path):
    first = {"id": [2**60 + 1, 2], "x": [1, 2], "kind": pd.Categorical(["a", None])}
    pd.DataFrame(first, index=[7, 9]).to_parquet(tmp_path / "a.parquet", row_group_size=1)
    second = {"KIND": ["b"], "x": [0.5], "id": pd.array([None], "Int64")}
    pd.DataFrame(second).to_parquet(tmp_path / "b.parquet")
    loans = la.read_loans(tmp_path, blocksize=1)
    found = loans.compute()
    assert loans.npartitions == 3 and (found.dtypes == loans.dtypes).all()
    assert found["id"].tolist() == [2**60 + 1, 2, pd.NA]
    assert found["x"].tolist() == [1, 2, 0.5]
    assert found["kind"].fillna("-").tolist() == ["a", "-", "b"]
    pd.DataFrame(second | {"x": ["abc"]}).to_parquet(tmp_path / "c.parquet")
    with pytest.raises(la.InputError, match=r"'x' is .*c.parquet"):
        la.read_loans(tmp_path)
    assert read(tmp_path, dtypes={"x": "text"})["x"].tolist() == ["1", "2", "0.5", "abc"]


def test_parquet_folders_named_by_a_column(loans, tmp_path):
    loans.to_parquet(tmp_path / "book", partition_cols=["TARGET"])
    counts = la.default_counts(la.read_loans(tmp_path / "book")).compute()
    assert counts.to_dict() == loans["TARGET"].value_counts().to_dict()


def test_damaged_parquet(write):
    with pytest.raises(la.InputError, match="not a whole Parquet file"):
        la.read_loans(write("PAR1 and no more", "t.parquet"))


def test_excel(tmp_path):
    clean, path = read(INPUTS / "clean.csv"), tmp_path / "book.xlsx"
    clean.to_excel(path, index=False, startrow=2)
    assert read(path).equals(clean)
    with pd.ExcelWriter(path) as book:
        clean.head(2).to_excel(book, sheet_name="Old", index=False)
        clean.to_excel(book, sheet_name="New", index=False)
    with pytest.raises(la.InputError, match=r"'Old', 'New'.*sheet://"):
        la.read_loans(path)
    assert read(f"sheet://New::{path}").equals(clean)


def test_make_loans_is_seeded_and_is_the_source_of_the_sample():
    loans = la.make_loans(45_000, seed=3).compute()
    assert loans.shape == (45_000, 60) and loans["SK_ID_CURR"].is_unique
    assert 0.07 < loans["TARGET"].mean() < 0.1 and loans.isna().any().any()
    assert loans.equals(la.make_loans(45_000, seed=3).compute())
    assert not loans.equals(la.make_loans(45_000, seed=4).compute())
    sample = read(ROOT / "data" / "sample.csv")
    assert list(sample) == list(loans) and len(sample) == 2000
