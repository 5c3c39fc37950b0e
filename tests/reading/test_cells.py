import math

import pandas as pd
import pytest
from helpers import INPUTS, told

import loan_analytics as la


def column(write, values, sep=",", **options):
    lines = [f"n{sep}x", *(f'{n}{sep}"{value}"' for n, value in enumerate(values))]
    return la.read_loans(write("\n".join(lines)), **options)["x"].compute()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (
            ["13.5%", " 7%", "$1,200.00", "(30.5)", "-$4", "1e3", "+2", "5-"],
            [13.5, 7, 1200, -30.5, -4, 1000, 2, -5],
        ),
        (["1.234,5", "1.234", "7,5 €", "1 200"], [1234.5, 1234, 7.5, 1200]),
        (["1,234", "1,234,567", "1,20,000"], [1234, 1234567, 120000]),
        (["$1,200", "$900"], [1200, 900]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["123456789012345678901", "1"], ["123456789012345678901", "1"]),
        (["00123", "45"], ["00123", "45"]),
        (["2015-12-03", "03/04/2015"], ["2015-12-03", "03/04/2015"]),
        (["TRUE", "0", "false", "1"], [1, 0, 0, 1]),
        (["TRUE", "FALSE"], ["TRUE", "FALSE"]),
        (["é\0", "b"], ["é\0", "b"]),
        (["None", "RENT"], ["None", "RENT"]),
    ],
)
def test_values(write, values, expected):
    assert column(write, values).tolist() == expected


def test_a_few_words_among_numbers_are_pointed_out(write):
    with told("'x' is read as text.*'about 5'"):
        assert column(write, ["1", "2", "3", "about 5"]).tolist() == ["1", "2", "3", "about 5"]


def test_truths_declared_as_numbers(write):
    assert column(write, ["TRUE", "False"], dtypes={"x": float}).tolist() == [1, 0]


def test_blank_markers(write):
    found = column(write, ["1.5", "", "NA", "n/a", "NULL", "?", "-", "None", " ", "#N/A"])
    assert found.isna().tolist() == [False] + [True] * 9


def test_long_ids_stay_exact_beside_a_blank(write):
    assert column(write, ["9007199254740993", ""]).iloc[0] == 9007199254740993


@pytest.mark.parametrize(("value", "sep"), [("1,234", ","), ("1.234", ";"), ("1,234", ";")])
def test_an_ambiguous_number_needs_the_option(write, value, sep):
    with pytest.raises(la.InputError, match=r"line 2: .*ambiguous.*`decimal`"):
        column(write, [value, "5"], sep)
    assert column(write, [value, "5"], sep, decimal=value[1]).tolist() == [1.234, 5]


def test_mixed_decimal_marks_are_refused(write):
    with pytest.raises(la.InputError, match="decimal mark"):
        column(write, ["1.5", "2,5"])


@pytest.mark.parametrize("after", [0, 77_777])
def test_late_surprises(write, after):
    def late(usual, log_likelihood_ratio):
        values = [usual] * 300_000 + [log_likelihood_ratio] + [usual] * after
        return la.read_loans(write("pad,x\n" + "".join(f"abcdefghijklm,{v}\n" for v in values)))[
            "x"
        ]

    assert late("3", "1.5").compute().iloc[300_000] == 1.5
    assert late("3", "").compute().isna().sum() == 1
    assert late("", "abc").compute().iloc[300_000] == "abc"
    with pytest.raises(la.InputError, match=r"table.csv, line 300002: 'abc' in column 'x'.*dtypes"):
        late("3", "abc").compute()
    try:
        assert str(late("3", "9007199254740993").compute().iloc[300_000]) == "9007199254740993"
    except la.InputError as error:
        assert "would be rounded" in str(error)


def test_declared_types_and_special_codes(write):
    path = write("zip,days,amount,day\n1234,365243,5,01/02/2020\n99,-10,unknown,03/02/2020\n")
    loans = la.read_loans(
        path,
        dtypes={"ZIP": str, "day": "date-dmy"},
        special_codes={"amount": ["unknown"]},
    )
    found = loans.compute()
    assert (found.dtypes == loans.dtypes).all()
    assert found["zip"].tolist() == ["1234", "99"]
    assert found["days"].tolist() == [365243, -10]
    assert found["amount"].fillna(0).tolist() == [5, 0]
    assert found["day"].tolist() == [pd.Timestamp("2020-02-01"), pd.Timestamp("2020-02-03")]
    with pytest.raises(la.InputError, match="Did you mean 'zip'"):
        la.read_loans(path, dtypes={"zipp": str})


@pytest.mark.parametrize(
    "text",
    [
        "Loans, all branches\n\nid,a,b,c\n1,2,3,4\n5,6,7,8\n",
        "Loans,,,\nAs of:,2020-01-01,,\n,,,\nid,a,b,c\n1,2,3,4\n5,6,7,8\n",
        "sep=;\nid;a;b;c\n1;2;3;4\n5;6;7;8\n",
        "id,a,b,c\n1,2,3,4\n5,6,7,8\nTotal,8,10,12\n",
        "id|a|b|c\n1|2|3|4\n5|6|7|8\n(2 rows)\n",
        ",id,a,b,c\n0,1,2,3,4\n1,5,6,7,8\n",
        "id,a,b,c\n1,2,3,4,\n5,6,7,8,\n",
    ],
)
def test_what_is_skipped_is_reported(write, text):
    with told("skipped"):
        loans = la.read_loans(write(text))
    assert loans.compute().to_dict("list") == {"id": [1, 5], "a": [2, 6], "b": [3, 7], "c": [4, 8]}


@pytest.mark.parametrize("rows", [2, 50])
@pytest.mark.parametrize(
    "last",
    [
        "Summa,20,7,3,5,1",
        "Total,20,7,3,5,0",
        "Average,20,,,,1",
        "Average Joe,,,,,1",
        "Average Joe,20,,,,",
        "Count Basie,,,,,",
        "Printed Matter Ltd,20,,,,0",
        "SUM-17,20,,,,",
    ],
)
def test_a_last_loan_that_starts_like_a_total_stays(write, rows, last):
    body = "".join(
        f"{'Ash' if n % 2 else 'Elm'},{10 + 20 * n},8,4,6,{n % 2}\n" for n in range(rows)
    )
    loans = la.read_loans(write(f"name,a,b,c,d,TARGET\n{body}{last}\n")).compute()
    assert len(loans) == rows + 1 and loans["name"].iloc[-1] == last.split(",")[0]


@pytest.mark.parametrize("rows", [4, 50])
@pytest.mark.parametrize(
    "last",
    [
        "Total,,{sum},",
        "Summa,,{sum},{bad}\nAverage,,20,0.5",
        "Average,,20,0.5",
        "Count:,,{rows},",
        "Generated by the loan system,,,",
        ",,,\nFor internal use only,,,",
        "Total,{sum}",
    ],
)
def test_total_lines_under_names_go(write, rows, last):
    body = "".join(f"Ash,rent,{10 + 20 * (n % 2)},{n % 2}\n" for n in range(rows))
    last = last.format(sum=20 * rows, bad=rows // 2, rows=rows)
    with told("skipped . total line"):
        assert len(la.read_loans(write(f"name,home,amount,TARGET\n{body}{last}\n"))) == rows


def test_a_last_row_in_doubt_stays_with_a_note(write):
    with told("'Average' is read as a loan"):
        assert len(la.read_loans(write("name,amount\n" + "Ash,10\n" * 50 + "Average,10\n"))) == 51
    with pytest.raises(la.InputError, match="line 4"):
        la.read_loans(write("name,amount,TARGET\nAsh,1,0\nElm,2,1\nAverage Joe,3"))


def test_spreadsheet_errors_are_counted_blanks(write):
    with told(r"3 spreadsheet error.*'ratio', 'home'"):
        loans = la.read_loans(write("n,ratio,home\n1,#DIV/0!,a\n2,0.5,#REF!\n3,#VALUE!,b\n"))
    assert loans.compute().isna().sum().tolist() == [0, 2, 1] and loans["ratio"].dtype == float


@pytest.mark.parametrize("other", ["1.5", "$1.50"])
def test_infinities_are_numbers(write, other):
    found = column(write, [other, "inf", "-Inf", "Infinity", "+INF"])
    assert found.tolist() == [1.5, math.inf, -math.inf, math.inf, math.inf]


def test_a_declared_date_takes_its_century_from_the_whole_column(write):
    days = [f"28/02/{year % 100:02}" for year in range(1962, 2012)]
    with told("1962 to 2011"):
        dates = column(write, [*days, "n.a."], dtypes={"x": "date-dmy"}, blocksize=100)
    assert dates.dt.year.dropna().tolist() == list(range(1962, 2012))


def test_a_short_header_is_not_taken_for_a_title(write):
    with pytest.raises(la.InputError, match="line 2"):
        la.read_loans(write("a,b,c\n1,x,3,4\n5,y,7,8\n9,z,1,2\n")).compute()


def test_no_header(write):
    path = write("A11 6 1\nA12 48 2\nA14 12 1\n")
    with pytest.raises(la.InputError, match="turn `header` off"):
        la.read_loans(path)
    assert la.read_loans(path, header=False)["column_3"].compute().tolist() == [1, 2, 1]
    assert la.read_loans(path, header=["a", "b", "c"])["b"].compute().tolist() == [6, 48, 12]


def test_encoding(write):
    clean = la.read_loans(INPUTS / "clean.csv").compute()
    assert (
        la.read_loans(INPUTS / "refuse-windows-1252.csv", encoding="cp1252").compute().equals(clean)
    )
    wide = write((INPUTS / "clean.csv").read_text("utf-8").encode("utf-16"))
    assert la.read_loans(wide, encoding="utf-16").compute().equals(clean)


@pytest.mark.parametrize(
    ("text", "message"),
    [("", "empty"), ("\n\n", "empty"), ("a,b\n", "no rows"), ("a,a\nx,y\n", "several")],
)
def test_files_without_a_table(write, text, message):
    with pytest.raises(la.InputError, match=message):
        la.read_loans(write(text))
