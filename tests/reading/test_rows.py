"""No row is lost, split or shifted, whatever the quoting and the block size."""

import csv
import gzip
import io

import pytest
from helpers import INPUTS
from hypothesis import given, settings
from hypothesis import strategies as st

import loan_analytics as la
from loan_analytics.reading.delimited import parsing, records
from loan_analytics.reading.delimited.narrowing import narrow

pytestmark = pytest.mark.filterwarnings("ignore::loan_analytics.core.errors.InputWarning")

quoted = st.text('a,"\n\r é1', max_size=8).map(lambda text: '"' + text.replace('"', '""') + '"')
with_strays = st.text('b" ', max_size=4).map(lambda text: "b" + text)
fields = st.one_of(quoted, with_strays, st.just(""))


@settings(max_examples=150)
@given(
    rows=st.lists(st.tuples(fields, fields), min_size=1, max_size=8),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    last_ending=st.booleans(),
    blocksize=st.integers(3, 60),
    window=st.sampled_from([2, 5, 8192]),
)
def test_rows_equal_the_csv_module(
    write, monkeypatch, rows, ending, last_ending, blocksize, window
):
    monkeypatch.setattr(records, "_FIRST_WINDOW", window)
    lines = ["n,x,y", *(f"{n},{x},{y}" for n, (x, y) in enumerate(rows))]
    text = ending.join(lines) + ending * last_ending
    expected = list(csv.reader(io.StringIO(text, newline="")))[1:]
    loans = la.read_loans(
        write(text), blocksize=blocksize, sep=",", dtypes=dict.fromkeys("nxy", str)
    )
    found = loans.compute(scheduler="sync")
    assert found.fillna("").to_numpy().tolist() == [
        [c if c.strip() else "" for c in r] for r in expected
    ]
    assert found.index.is_unique and found.index.is_monotonic_increasing


@settings(max_examples=300)
@given(
    rows=st.lists(st.lists(fields, min_size=3, max_size=4), min_size=1, max_size=20),
    ending=st.sampled_from(["\n", "\r\n"]),
    wanted=st.tuples(st.just(True), st.just(True), st.booleans(), st.booleans()),
    tidy=st.booleans(),
)
def test_narrowing_keeps_the_wanted_fields_or_declines(rows, ending, wanted, tidy):
    if tidy:
        rows = [[f.replace("\n", "").replace("\r", "") for f in [*row, ""][:4]] for row in rows]
    text = ending.join(map(",".join, rows))
    narrowed = narrow(text.encode(), ",", list(wanted))
    assert narrowed is not None or not tidy
    if narrowed is not None:
        parsed = csv.reader(io.StringIO(text, newline=""))
        expected = [[c for c, keep in zip(row, wanted, strict=True) if keep] for row in parsed]
        assert list(csv.reader(io.StringIO(narrowed.decode(), newline=""))) == expected


@pytest.mark.parametrize("narrowing", [False, True])
@pytest.mark.parametrize("blocksize", [37, 200, None])
@pytest.mark.parametrize(
    "names",
    [
        ["clean.csv"],
        ["pair-a.csv", "pair-b.csv"],
        *([p.name] for p in sorted(INPUTS.glob("same-*"))),
    ],
    ids=lambda names: names[0],
)
def test_exports_equal_the_clean_file(monkeypatch, names, blocksize, narrowing):
    if narrowing:
        monkeypatch.setattr(parsing, "_NARROW_FROM_BYTES", 0)
    loans = la.read_loans([INPUTS / name for name in names], blocksize=blocksize)
    assert la.default_counts(loans).compute().to_dict() == {0: 9, 1: 3}
    weekdays = la.weekday_counts(loans).compute()
    assert list(weekdays.items()) == [("TUESDAY", 5), ("MONDAY", 4), ("FRIDAY", 2), ("SUNDAY", 1)]
    assert loans[list(loans.columns[2:4])].compute().sum().tolist() == [1_935_006, 106.5]
    assert len(loans) == 12


@pytest.mark.parametrize("blocksize", [37, None])
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("refuse-short-row.csv", "refuse-short-row.csv, line 8"),
        ("refuse-unclosed-quote.csv", "refuse-unclosed-quote.csv, line 11: a quote"),
        ("refuse-three-labels.csv", "'pending'.*`bad` and `good`"),
        ("refuse-windows-1252.csv", "with `encoding`"),
        ("refuse-two-members.zip", "application_test.csv.*application_train.csv.*zip://"),
    ],
)
def test_faulty_exports_are_refused(name, message, blocksize):
    with pytest.raises(la.InputError, match=message):
        la.default_counts(la.read_loans(INPUTS / name, blocksize=blocksize)).compute()


@pytest.mark.parametrize("narrowing", [False, True])
@pytest.mark.parametrize("blocksize", ["700kB", None])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("7,x\r\n", "2 field"),
        ("7,x,1,1,1,1\r\n", "6 field"),
        ('7,"open,1,1,1\r\n8,"y",1,1,1\r\n', "quote"),
        ('7,x,1,1,"open\r\n', "quote|longer"),
        ("n,note,a,b,c\r\n", "header is repeated"),
    ],
)
def test_a_fault_deep_in_a_file_names_its_line(
    write, monkeypatch, fault, message, blocksize, narrowing
):
    if narrowing:
        monkeypatch.setattr(parsing, "_NARROW_FROM_BYTES", 0)
    row = "1," + "x" * 90 + ",1,1,1\r\n"
    path = write("n,note,a,b,c\r\n" + row * 41_000 + fault + row * 4000)
    with pytest.raises(la.InputError, match=f"line 41002: .*({message})"):
        la.read_loans(path, blocksize=blocksize)["note"].compute(scheduler="sync")


def test_a_cut_off_last_row_is_no_total(write):
    with pytest.raises(la.InputError, match="line 4"):
        la.read_loans(write("id,name,x,y\n1,a,2,3\n2,b,4,5\n3,c")).compute()


def test_empty_rows_go_and_blank_cells_stay_under_any_projection(write):
    loans = la.read_loans(write("a,b,c\n1,,x\n,,\n  \n,,y\n,\n2,5,z\n"))
    assert [len(loans[column].compute()) for column in "abc"] == [3, 3, 3]


@pytest.mark.parametrize("pack", [lambda data: data, gzip.compress], ids=["plain", "gzip"])
def test_limits(write, pack):
    name = "t.csv.gz" if pack is gzip.compress else "t.csv"
    with pytest.raises(la.InputError, match="limit of 4 MiB"):
        la.read_loans(write(pack(b"a,b\n1," + b"x" * 2**23), name)).compute()
    with pytest.raises(la.InputError, match="limit of 10,000"):
        la.read_loans(write(pack(",".join(f"c{i}" for i in range(10_001)).encode()), name))
    long_note = la.read_loans(
        write(pack(b'a,b\n1,"' + b"x\n" * 10**6 + b'"\n2,y\n'), name), blocksize="300kB"
    )
    assert long_note["b"].compute().str.len().tolist() == [2 * 10**6, 1]
