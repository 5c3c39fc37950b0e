import bz2
import gzip
import lzma
import sys
import zipfile

import dask
import fsspec
import pandas as pd
import pyarrow as pa
import pytest
from helpers import INPUTS, ROOT, told

import loan_analytics as la
from loan_analytics.reading.delimited import parsing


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


def zstandard(data):
    return pa.compress(data, "zstd", asbytes=True)


@pytest.mark.parametrize(
    ("ending", "pack"), [("zst", zstandard), ("bz2", bz2.compress), ("xz", lzma.compress)]
)
def test_every_frame_of_a_compressed_file_is_read(write, ending, pack):
    packed = pack(b"a,b\n" + b"1,x\n" * 999) + pack(b"2,y\n")
    assert read(write(packed, f"t.csv.{ending}"))["a"].sum() == 1001
    with pytest.raises(la.InputError, match="cut off"):
        la.read_loans(write(packed[:-5], f"cut.csv.{ending}"))


def test_wildcards_skip_hidden_names_unless_they_are_spelt_out(tmp_path):
    hidden = [".ipynb_checkpoints/a.csv", "x/_temporary/a.csv", "x/._a.csv", "~$a.csv", "_SUCCESS"]
    for name in "a.csv", "x/a.csv", "_b.csv", "_k=1/a.csv", *hidden:
        (tmp_path / ".top" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / ".top" / name).write_text("a,b\n1,2\n")
    globs = {"**/*.csv": 4, "**": 4, "*/*.csv": 2, "**/.ipynb*/*.csv": 1, "x/_temporary/*": 1}
    assert {glob: len(read(f"{tmp_path}/.top/{glob}")) for glob in globs} == globs


def test_empty_parts_hold_no_rows(write, tmp_path):
    empty = {"0.csv": "", "1.csv": "\ufeff\r\n", "2.csv.gz": gzip.compress(b""), "3.gz": ""}
    for name, content in empty.items():
        write(content, name)
    with pytest.raises(la.InputError, match="is empty"):
        la.read_loans(tmp_path)
    write("a,b\n", "4.csv")
    write("a,b\n1,2\n", "5.csv")
    assert read(tmp_path).to_dict("list") == {"a": [1], "b": [2]}


PARQUET = pd.DataFrame({"a": [1]}).to_parquet()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.ods", b"PK", "OpenDocument.*does not read"),
        ("t.xlsb", b"PK", "binary Excel.*does not read"),
        ("t.jsonl", b'{"a": 1}', "JSON.*does not read"),
        ("t.json.gz", gzip.compress(b'{"a": 1}'), "holds a JSON.*does not read"),
        ("t.csv", b"%PDF-1.7\n\xe2\xe3", "PDF.*does not read"),
        ("t.bin", b"\x07\x01\x00\x00\xfe\x90", "binary data.*does not read"),
        ("t.parquet.gzip", PARQUET, r"is a Parquet file.*ending \.parquet"),
        ("t.gz", gzip.compress(PARQUET), "holds a Parquet file. Unpack"),
        ("t.csv", gzip.compress(b"a,b"), r"is a gzip file.*ending \.gz"),
        ("t.csv", "a,é\n1,2".encode("utf-16"), "with `encoding`"),
        ("t.csv", "a,é\n1,2".encode("utf-16-le"), "with `encoding`"),
        ("t.xls", b"a\tb\n1\t2\n", "not a readable workbook"),
        ("t.xlsx", b"a,b\n1,2\n", "not a readable workbook"),
        ("t.sas7bdat", b"a,b\n1,2\n", "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_formats_are_named(write, name, content, message):
    with pytest.raises(la.InputError, match=message):
        la.read_loans(write(content, name))


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [
        ("t.xlsm", "openpyxl", "excel"),
        ("t.xls", "xlrd", "excel"),
        ("t.sav", "pyreadstat", "stats"),
        ("t/_delta_log/0.json", "deltalake", "delta"),
    ],
)
def test_a_missing_extra_is_named(tmp_path, monkeypatch, name, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("x")
    with pytest.raises(la.InputError, match=f"needs {module}.*{extra} extra"):
        la.read_loans(tmp_path / name.split("/")[0])


def test_skipped_files_are_reported(write, tmp_path):
    write("label:word\n", "a.txt")
    write("0:paid\n", "b.log")
    write("x", "c.pdf")
    with told(r"skipped.*'b.log', 'c.pdf'"):
        assert len(la.read_documents(tmp_path)) == 1
    write("a,b\n1,2\n", "a.txt")
    with told(r"skipped.*'b.log', 'c.pdf'"):
        assert len(la.read_loans(tmp_path)) == 1


def test_make_loans_is_seeded_and_is_the_source_of_the_sample():
    loans = la.make_loans(45_000, seed=3).compute()
    assert loans.shape == (45_000, 60) and loans["SK_ID_CURR"].is_unique
    assert 0.07 < loans["TARGET"].mean() < 0.1 and loans.isna().any().any()
    assert loans.equals(la.make_loans(45_000, seed=3).compute())
    assert not loans.equals(la.make_loans(45_000, seed=4).compute())
    sample = read(ROOT / "data" / "sample.csv")
    assert list(sample) == list(loans) and len(sample) == 2000
