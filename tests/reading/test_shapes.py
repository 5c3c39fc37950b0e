"""Many files and many columns give the same rows as one plain file, in few partitions."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import loan_analytics as la


def read(*args, **options):
    return la.read_loans(*args, **options).compute(scheduler="sync").reset_index(drop=True)


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_small_files_share_partitions(loans, tmp_path, ending):
    table = loans.iloc[:800, :12]
    for n in range(80):
        getattr(table[10 * n : 10 * n + 10], f"to_{ending}")(
            tmp_path / f"{n}.{ending}", index=False
        )
    assert la.read_loans(tmp_path).npartitions == 1
    assert la.read_loans(tmp_path, blocksize=None).npartitions == 80
    packed = la.read_loans(tmp_path, blocksize="25kB")
    found = packed.compute()
    assert 2 <= packed.npartitions <= 6 and found.index.is_unique
    pd.testing.assert_frame_equal(found.reset_index(drop=True), table, check_dtype=False)


rows = st.lists(
    st.tuples(st.integers(0, 99), st.sampled_from(["a", '"b\nc"', "", 'd"'])), max_size=3
)
styles = st.tuples(st.sampled_from(",;"), st.sampled_from(["\n", "\r\n", "\r"]), st.integers(0, 2))


@given(files=st.lists(st.tuples(rows, styles), max_size=5), blocksize=st.sampled_from([9, 40, 999]))
def test_packed_files_keep_their_own_styles(tmp_path_factory, files, blocksize):
    folder, expected = tmp_path_factory.mktemp("styles"), []
    for n, (body, (sep, ending, last)) in enumerate([([(1, "a")], (",", "\n", 0)), *files]):
        mark = "." if sep == "," else ","
        lines = [f"x{sep}y", *(f"{x}{mark}5{sep}{y}" for x, y in body)]
        (folder / f"{n}.csv").write_bytes((ending.join(lines) + ending * last).encode())
        expected += [[x + 0.5, y.strip('"') if "b" in y else y] for x, y in body]
    assert read(folder, blocksize=blocksize).fillna("").to_numpy().tolist() == expected


def test_a_file_with_no_telling_number_takes_the_decimal_mark_of_its_like(write, tmp_path):
    write("a;b\n1.234;x\n", "1.csv")
    write("a;b\n7,5;x\n", "2.csv")
    write("a,b\n1.234,x\n", "3.csv")
    assert read(tmp_path)["a"].tolist() == [1234, 7.5, 1.234]


@pytest.mark.parametrize(
    ("fault", "message"), [("x,y", "'x' in column"), ("7", "1 field"), ('7,"open', "quote")]
)
@pytest.mark.parametrize("faulty", [1, 2])
def test_a_fault_in_a_packed_file_names_file_and_line(write, tmp_path, fault, message, faulty):
    for n in range(3):
        lines = ['1,"a"'] * 9000
        lines[6000] = fault if n == faulty else lines[0]
        write("n,note\n" + "\n".join(line + " " * 60 for line in lines), f"{n}.csv")
    with pytest.raises(la.InputError, match=f"{faulty}.csv, line 6002: .*{message}"):
        read(tmp_path)


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_wide_table_takes_a_new_column_without_a_warning(tmp_path, ending):
    kinds = [np.array([0.5, np.nan]), np.array([3, 4]), pd.array([1, None]), ["a", "b"]]
    table = pd.DataFrame({f"c{n}": kinds[n % 4] for n in range(400)})
    getattr(table, f"to_{ending}")(tmp_path / f"t.{ending}", index=False)
    loans = la.read_loans(tmp_path)
    found = loans.assign(extra=1).compute()
    assert (found.dtypes[:-1] == loans.dtypes).all()
    pd.testing.assert_frame_equal(found.drop(columns="extra"), table, check_dtype=False)
