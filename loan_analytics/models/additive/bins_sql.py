"""The SQL that tells which bin a raw value falls in."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from loan_analytics.binning.bins import Bins
from loan_analytics.binning.derived import Derived
from loan_analytics.binning.spellings import HARD_SPACE, Spellings, lower_forms
from loan_analytics.values.numbers import numeric_codes

# A test and its bin. The first that holds counts, and the last has no test.
Tests = list[tuple[str, int]]

# Among numbers and dates. DuckDB would turn a longer list into a join for every column.
_BLANKS = ["", "nan", "na", "n/a"]
_AFTER_DIGITS = ["", "%", "nan", "inf", "infinity", "true", "false"]
_DATE_PARTS = ("1, 4", "6, 2", "9, 2")


@dataclass(frozen=True)
class Engine:
    """How a database treats values. Its syntax is sqlglot's business."""

    text: str = "CAST({} AS VARCHAR)"
    bytewise: str = "{}"  # makes a comparison mind accents
    iso_date: str = ""  # for one whose dates, as text, do not start with YYYY-MM-DD
    # Through its text, a boolean can be cast and a float32 is the decimal that it shows.
    # Some print too few of a double's digits for that.
    number: str = "CAST(REPLACE({text}, '%', '') AS DOUBLE PRECISION)"
    misread: str = ""  # for one that casts any text to a number: the test that it is none


DIRECT = "CAST({raw} AS DOUBLE PRECISION)"
NO_NUMBER = "LTRIM({text}, '0123456789.+-e') NOT IN ({allowed})"
_ANY_ENGINE = Engine(number=DIRECT, misread=NO_NUMBER)


class BinTests(dict[Bins, Tests]):
    """Each column's tests, written when first asked for.

    In a query, `keep` gives a value a name, so that it is worked out once.
    """

    def __init__(
        self,
        codes: dict[str, list[str]],
        engine: Engine = _ANY_ENGINE,
        keep: Callable[[str], str] | None = None,
        prefix: str = "",
    ) -> None:
        self._codes, self._engine, self._keep, self._prefix = codes, engine, keep, prefix
        self.faults: dict[str, None] = {}  # the tests for a value that cannot be read

    def __missing__(self, bins: Bins) -> Tests:
        self[bins] = self._of_text(bins) if bins.edges is None else self._of_number(bins)
        return self[bins]

    def _of_text(self, bins: Bins) -> Tests:
        known, tests = Spellings.from_bins(bins, self._codes.get(bins.name, [])), []
        spaced = f"REPLACE({self._lower(bins.name)}, '{HARD_SPACE}', ' ')"
        word = f"TRIM(REPLACE(REPLACE({spaced}, '  ', ' '), '  ', ' '))"
        numeral = f"TRIM(CASE WHEN {word} LIKE '%.%' THEN {word} ELSE {word} || '.' END, '0')"
        for form, by_bin in [
            (f"TRIM({self._text(bins.name)})", known.exact),
            (f"COALESCE({word}, 'null')", known.words),
            (numeral, known.numerals),
        ]:
            if by_bin:
                value = (self._keep or str)(self._engine.bytewise.format(form))
                tests += [(f"{value} IN ({texts(each)})", n) for n, each in by_bin.items()]
        return [*tests, ("", bins.ordinary)]

    def _of_number(self, bins: Bins) -> Tests:
        edges = [] if bins.edges is None else bins.edges.tolist()
        if bins.derived:
            value = self._derived(bins.derived)
            blank = f"COALESCE(LOWER({self._engine.text.format(value)}), 'nan') LIKE '%nan'"
        else:
            blank, value = self._number(bins.name, [], may_be_flag=edges in ([1], [0.5]))
        if self._keep:
            value = self._keep(f"CASE WHEN {blank} THEN NULL ELSE {value} END")
            blank = f"{value} IS NULL"
        specials = enumerate(bins.specials, bins.first_special)
        return [
            (blank, len(bins) - 1),
            *((f"{value} = {number(float(code))}", n) for n, code in specials),
            *((f"{value} < {number(edge)}", n) for n, edge in enumerate(edges)),
            ("", len(edges)),
        ]

    def _number(self, name: str, codes: list[str], may_be_flag: bool) -> tuple[str, str]:
        """The test for a blank, and the value if it is none."""
        codes = [*self._codes.get(name, []), *codes]
        raw, text, words = self._raw(name), f"TRIM({self._lower(name)})", self._blanks(codes)
        value = self._engine.number.format(raw=raw, text=text)
        truths = f"CASE {text} WHEN 'true' THEN 1 WHEN 'false' THEN 0"
        if self._engine is not _ANY_ENGINE:
            value = f"{truths} ELSE {value} END"
        elif may_be_flag:
            # PostgreSQL casts no boolean to a double, and SQLite prints a hair under 1 as 1.0.
            value = f"{truths} WHEN '1.0' THEN CAST({raw} AS INTEGER)"
            value += f" ELSE {DIRECT.format(raw=text)} END"
        blank = f"COALESCE(NULLIF({text}, '-nan'), 'nan') IN ({words})"
        if misread := self._engine.misread.format(text=text, allowed=texts(_AFTER_DIGITS)):
            self.faults[f"{misread} AND {text} NOT IN ({words})"] = None
        if len(numbers := numeric_codes(codes)):  # OR might cast a blank word
            coded = f"{value} IN ({', '.join(map(number, numbers))})"
            blank = f"CASE WHEN {blank} THEN 1 WHEN {coded} THEN 1 ELSE 0 END = 1"
        return blank, value

    def _derived(self, derived: Derived) -> str:
        codes = [derived.codes.get(name, []) for name in derived.inputs]
        pairs = zip(derived.inputs, codes, strict=True)
        if derived.styles:
            start, end = (self._date(name, own, derived.how) for name, own in pairs)
            return f"({end} - {start})" if derived.how == "days" else _whole(f"{end} - {start}", 32)
        read = (self._number(name, own, may_be_flag=False) for name, own in pairs)
        a, b = (f"CASE WHEN {blank} THEN NULL ELSE {value} END" for blank, value in read)
        return f"({a} / NULLIF({b}, 0))" if derived.how == "ratio" else f"({a} - {b})"

    def _date(self, name: str, codes: list[str], how: str) -> str:
        """A count of days; for months, with 32 to every month. Arithmetic needs no dialect."""
        text = self._engine.iso_date.format(self._raw(name)) or f"TRIM({self._lower(name)})"
        words = self._blanks([*self._codes.get(name, []), *codes])
        blank = f"COALESCE(SUBSTR({text}, 1, 10), 'nan') IN ({words})"
        self.faults[f"NOT ({blank}) AND {text} NOT LIKE '____-__-__%'"] = None
        year, month, day = (f"CAST(SUBSTR({text}, {at}) AS INTEGER)" for at in _DATE_PARTS)
        count = f"384 * {year} + 32 * {month} + {day}"
        if how == "days":  # in years that start in March, so that a leap day comes last
            year = f"({year} - CASE WHEN {month} < 3 THEN 1 ELSE 0 END)"
            leaps = f"{_whole(year, 4)} - {_whole(year, 100)} + {_whole(year, 400)}"
            count = f"365 * {year} + {leaps} + {_whole(f'153 * (({month} + 9) % 12) + 2', 5)}"
            count += f" + {day}"
        return f"CASE WHEN {blank} THEN NULL ELSE {count} END"

    def _blanks(self, codes: list[str]) -> str:
        words = (form for code in codes for form in lower_forms(code))
        return texts(dict.fromkeys([*_BLANKS, *words]))

    def _raw(self, name: str) -> str:
        return self._prefix + quoted(name)

    def _text(self, name: str) -> str:
        return self._engine.text.format(self._raw(name))

    def _lower(self, name: str) -> str:
        return f"LOWER({self._text(name)})"


def _whole(value: str, divisor: int) -> str:
    return f"FLOOR(({value}) / {divisor}e0)"


def number(value: float) -> str:
    """With an exponent, which makes it a double and not a decimal."""
    text = repr(float(value))
    return text if "e" in text else f"{text}e0"


def texts(values: Iterable[str]) -> str:
    return ", ".join("'" + value.replace("'", "''") + "'" for value in values)


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
