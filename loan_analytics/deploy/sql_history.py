"""Steps of a query that give the applications their features, from a table for each history."""

from functools import reduce

from loan_analytics.binning.bins import Bins, Derived
from loan_analytics.core.values import joined_codes
from loan_analytics.deploy.sql_bins import (
    BinTests,
    Dialect,
    Names,
    QueryStep,
    StepName,
    chained,
    number,
    quoted,
    unless,
)
from loan_analytics.estimators.inputs import (
    AGGREGATES,
    LATEST,
    SECONDS_PER_DAY,
    SUM_DIGITS,
    Feature,
    HistoryDefinition,
    Inputs,
    Totals,
)
from loan_analytics.reading.dates import EPOCHS, DateStyle

FAULTS = "history_faults"  # a column of the last step: above 0 where a history cannot be read

_APPLICATION = "history_key, history_as_of"
_EPOCH = 719_469  # 1970-01-01, as `BinTests` counts days
_DAY = number(SECONDS_PER_DAY)
_DIGITS = "REPLACE(the_text, '.0', '')"
_AS_ISO = (  # 2024-03, 202403 and 20240331
    "CASE WHEN the_text LIKE '____-__' THEN the_text || '-01' "
    f"WHEN the_text LIKE '%-%' OR LENGTH({_DIGITS}) NOT IN (6, 8) THEN the_text "
    f"ELSE SUBSTR(the_text, 1, 4) || '-' || SUBSTR(the_text, 5, 2) || '-' "
    f"|| SUBSTR({_DIGITS} || '01', 7, 2) END"
)


_OFFSET = "CASE {} ELSE 0 END".format(  # the seconds by which +01:00, +0100 or +01 is ahead of UTC
    " ".join(
        f"WHEN the_text LIKE '%:%{sign}{shape}' THEN {sign}1 * "
        f"(3600 * CAST(SUBSTR(the_text, LENGTH(the_text) - {len(shape) - 1}, 2) AS INTEGER)"
        + " + 60 * CAST(SUBSTR(the_text, LENGTH(the_text) - 1, 2) AS INTEGER)" * (shape != "__")
        + ")"
        for shape in ("__:__", "____", "__")
        for sign in "+-"
    )
)


def history_steps(
    inputs: Inputs, dialect: Dialect, table: str, first: int = 1
) -> tuple[list[str], str]:
    """Give the steps and the name of the last, which has the model's columns and `FAULTS`."""
    features = [name for history in inputs.histories.values() for name in history.names]
    needed = [name for each in inputs.histories.values() for name in each.application_columns]
    carried = [n for n in (inputs.id, *inputs.columns, *needed) if n and n not in features]
    carried, steps = list(dict.fromkeys(carried)), list[str]()
    for place, (name, history) in enumerate(inputs.histories.items(), first):
        prefix = f"history_{place}"
        steps += [
            _applications(history, dialect, table, carried, prefix),
            *_Aggregation(history, dialect).steps(name, carried, prefix),
        ]
        table = StepName(f"{prefix}_features")
        carried = list(dict.fromkeys([*carried, *history.names, FAULTS]))
    return steps, table


class _Reader(BinTests):
    """Reads a table's values as the card does, and also its keys and times."""

    def __init__(
        self, codes: dict[str, list[str]], dates: dict[str, DateStyle], dialect: Dialect
    ) -> None:
        self._names, self._dates = Names(), dates
        codes = joined_codes(codes, {name: EPOCHS for name in dates if dates[name].no_epochs})
        super().__init__(codes, dialect, self._names.keep)
        self.unknown: dict[str, None] = {}  # each is 1 for a code that training never saw

    def steps(self, comment: str, carried: list[str], results: dict[str, str]) -> list[QueryStep]:
        names, readable = self._names, f"{unless(self.faults, '0', ' ')} AS readable"
        own = [f"a.{FAULTS}" if n == FAULTS else self._write(f"a.{quoted(n)}") for n in carried]
        values = names.columns("value", "numeral", "yyyy", "mm", "dd", "clock")
        faults = " + ".join(["CASE WHEN readable IS NULL THEN 1 ELSE 0 END", *self.unknown])
        return [
            QueryStep("raw", comment, [*own, *names.columns("raw", "text")]),
            QueryStep("values", "", [*own, *values, readable]),
            QueryStep("derived", "", ["a.*", f"{faults} AS unreadable", *names.columns("derived")]),
            QueryStep(
                "read", "", [*own, "unreadable", *(f"{v} AS {n}" for n, v in results.items())]
            ),
        ]

    def key(self, names: list[str]) -> str:
        """Write SQL for a key, in which 007, 7 and 7.0 are one."""
        return self._write(" || '|' || ".join(map(self._key_part, names)))

    def _key_part(self, name: str) -> str:
        text = self._dialect.text.format(raw=self._raw(name))
        text = self._keep("text", name, self._as_key(text))
        with_point = f"CASE WHEN {text} LIKE '%.%' THEN {text} ELSE {text} || '.' END"
        key = f"CASE WHEN {_is_numeral(text)} THEN TRIM({with_point}, '0') ELSE {text} END"
        key = self._dialect.bytewise.format(self._write(key))
        return self._unless_blank("value", name, self._is_blank(text, []), key)[1]

    def time(self, name: str, unit: str) -> str:
        """Write a time in months, in seconds for days, or as it is."""
        if not unit:
            return self.number(name)
        if unit == "months":
            return self._write(f"FLOOR({self._date(name, [], unit)} / 32e0)")
        text = self._text(name, self._dialect.date or self._dialect.text)
        hours, minutes, seconds = (
            f"CAST(SUBSTR({text}, {at}, 2) AS INTEGER)" for at in (12, 15, 18)
        )
        padded = f"SUBSTR({text}, 20, 7)"
        for zone in "+-z":
            padded = f"REPLACE({padded}, '{zone}', '000000')"
        fraction = f"CAST('0' || SUBSTR({padded}, 1, 7) AS DOUBLE)"
        parts = {"__:__": f"3600 * {hours} + 60 * {minutes}", "__:__:__": seconds}
        parts["__:__:__."] = fraction
        clock = " + ".join(
            f"CASE WHEN {text} LIKE '____-__-___{shape}%' THEN {part} ELSE 0 END"
            for shape, part in parts.items()
        )
        self.faults[f"{text} LIKE '%:%m' OR {text} LIKE '____-__-____:%'"] = None  # 9:30, or 2 pm
        if self._dates[name].utc:
            clock += f" - {_OFFSET.replace('the_text', text)}"
        clock = self._keep("clock", name, self._write(clock))
        days = f"CAST({self._date(name, [], unit)} - {_EPOCH} AS DOUBLE)"
        if self._dates[name].whole_days:
            return self._write(f"({days} + FLOOR({clock} / {_DAY})) * {_DAY}")
        return self._write(f"{days} * {_DAY} + {clock}")

    def number(self, name: str) -> str:
        return self._number(name, [])[1]

    def value(self, feature: Feature, history: HistoryDefinition) -> str:
        """Write what a feature aggregates, in one row."""
        name = str(feature.column)
        if name in history.rules:
            how, a, b = history.rules[name]
            return self._derived(name, Derived(how, (a, b), {}, history.styles_for(name)))[1]
        if history.counts_days(name):
            return self.time(name, "days")
        if name not in history.text:
            return self.number(name)
        groups = () if feature.category is None else ((feature.category,),)
        tests = {place: test for test, place in self[Bins(name, None, groups)]}
        if known := history.known.get(name):
            places = {place: test for test, place in self[Bins(name, None, (tuple(known),))]}
            numeral = self._write(
                _is_numeral(self._keep("value", name, self._text(name, self._dialect.text)))
            )
            self.unknown[f"CASE WHEN {places[0]} OR {places[2]} OR {numeral} THEN 0 ELSE 1 END"] = (
                None
            )
        if feature.category is not None:
            return f"CAST(CASE WHEN {tests[0]} THEN 1 ELSE 0 END AS {self._dialect.double})"
        raw = self._keep("raw", name, self._raw(name))
        if feature.aggregate == LATEST:
            value = self._dialect.text.format(raw=raw)
        else:  # a number among words
            text = self._text(name, self._dialect.text)
            value = self._dialect.number.format(raw=raw, text=text)
            truths = f"WHEN {text} = 'true' THEN 1 WHEN {text} = 'false' THEN 0"
            value = f"CASE {truths} WHEN {self._write(_is_numeral(text))} THEN {value} END"
        return f"CASE WHEN {tests[1]} THEN NULL ELSE {self._keep('value', name, value)} END"

    def _text(self, name: str, form: str) -> str:
        if name not in self._dates:
            return super()._text(name, form)
        text = f"TRIM(LOWER({form.format(raw=self._raw(name))}))"
        return self._keep("text", name, self._write(_AS_ISO).replace("the_text", text))


def _is_numeral(text: str) -> str:
    rest = reduce("REPLACE({}, '{}', '')".format, "0123456789", f"{text} || '#'")
    return f"{rest} IN ('#', '.#', '-#', '-.#') AND {rest} <> {text} || '#'"


def _applications(
    history: HistoryDefinition, dialect: Dialect, table: str, carried: list[str], prefix: str
) -> str:
    as_of, dated = history.as_of, history.as_of_style is not None
    reader = _Reader(
        {}, {as_of: history.as_of_style} if as_of and history.as_of_style else {}, dialect
    )
    results = {"history_key": reader.key([history.application_key, *history.more_keys])}
    results["history_as_of"] = reader.time(as_of, "days" if dated else "") if as_of else "0"
    months = as_of and history.unit == "months" and reader.time(as_of, "months")
    results["history_now"] = months or results["history_as_of"]
    steps = reader.steps("The applications' keys and dates", carried, results)
    return chained(steps, table, dialect, f"{prefix}_applications")


class _Aggregation:
    """The columns of each step, from a history's rows to the applications' features."""

    def __init__(self, history: HistoryDefinition, dialect: Dialect) -> None:
        self._history, self._dialect = history, dialect
        self._reader = reader = _Reader(history.special_codes, history.dates, dialect)
        self._counts = "row_time < history_now" if history.time else "history_now IS NOT NULL"
        self._read = {"row_key": reader.key(history.keys)}
        self._read["row_time"] = reader.time(history.time, history.unit) if history.time else "0"
        self._pairs = ["unreadable", f"CASE WHEN {self._counts} THEN row_time END AS row_time"]
        self._totals = ["SUM(unreadable) AS unreadable"]
        self._faults = ["a.unreadable", "COALESCE(t.unreadable, 0)"]
        self._features: list[str] = []
        for place, feature in enumerate(history.features, 1):
            self._add(place, feature)

    def _value(self, n: int, feature: Feature) -> str:
        """Write the value for an application and a row, which is NULL unless it counts."""
        history, unit = self._history, _DAY if self._history.unit == "days" else "1e0"
        tests, value = [self._counts], f"(history_now - row_time) / {unit}"
        if feature.window is not None:
            tests.append(f"row_time >= history_now - {number(feature.window)} * {unit}")
        for place, column in enumerate(history.dates_behind(feature.column), 1):
            self._read[f"date_{n}_{place}"] = self._reader.time(column, "days")
            tests.append(f"date_{n}_{place} < history_as_of")
        if feature.column is not None:
            value = f"read_{n}"
            self._read[value] = self._reader.value(feature, history)
            if feature.aggregate != LATEST or feature.column not in history.text:
                tests.append(f"ABS({value}) < 1e100")  # an infinity is a blank
        if history.counts_days(feature.column):
            value = f"(history_as_of - {value}) / {_DAY}"
        return f"CASE WHEN {' AND '.join(tests)} THEN {value} END"

    def _add(self, n: int, feature: Feature) -> None:
        value, own = self._value(n, feature), f"value_{n}"
        self._pairs.append(f"{value} AS {own}")
        if AGGREGATES[feature.aggregate].total == "last":
            counts = self._counts if feature.aggregate == LATEST else f"{value} IS NOT NULL"
            latest = f"MAX(CASE WHEN {counts} THEN row_time END) "
            latest += "OVER (PARTITION BY history_key, history_place)"
            self._pairs.append(f"{latest} AS latest_{n}")
        last = f"CASE WHEN row_time = latest_{n} THEN {own} END"
        totals = Totals(
            f"COUNT({own})", f"SUM({own})", f"MIN({own})", f"MAX({own})", f"MAX({last})"
        )
        self._totals.append(f"{_finish(feature.aggregate, totals)} AS feature_{n}")
        if feature.aggregate == LATEST:
            tied = f"COUNT(CASE WHEN row_time = latest_{n} THEN 1 END)"
            differ = f"MIN({last}) <> MAX({last}) OR COUNT({last}) NOT IN (0, {tied})"
            self._totals.append(f"CASE WHEN {differ} THEN 1 ELSE 0 END AS differ_{n}")
            self._faults.append(f"COALESCE(differ_{n}, 0)")
        result = f"COALESCE(feature_{n}, 0)" if feature.aggregate == "count" else f"feature_{n}"
        self._features.append(f"{result} AS {quoted(feature.name)}")

    def steps(self, table: str, carried: list[str], prefix: str) -> list[str]:
        applications = f"{prefix}_applications_read"
        own = [f"a.{quoted(column)}" for column in carried if column != FAULTS]
        faults = [*self._faults, f"a.{FAULTS}"] if FAULTS in carried else self._faults
        rows = f"{prefix}_rows_read"
        rows = f"(SELECT DISTINCT * FROM {rows})" if self._history.distinct else rows
        queries = {
            "pairs": f"SELECT {_APPLICATION}, {', '.join(self._pairs)} "
            # BigQuery cannot partition by a float, so each date gets a whole number.
            f"FROM (SELECT e.*, DENSE_RANK() OVER (PARTITION BY history_key ORDER BY "
            f"history_as_of) AS history_place FROM (SELECT DISTINCT {_APPLICATION}, history_now "
            f"FROM {applications}) AS e) AS d JOIN {rows} AS r ON row_key = history_key",
            "totals": f"SELECT {_APPLICATION}, {', '.join(self._totals)} "
            f"FROM {prefix}_pairs GROUP BY {_APPLICATION}",
            "features": f"SELECT {', '.join(own + self._features)}, "
            f"{' + '.join(faults)} AS {FAULTS} "
            f"FROM {applications} AS a LEFT JOIN {prefix}_totals AS t "
            "ON t.history_key = a.history_key AND t.history_as_of = a.history_as_of",
        }
        reading = self._reader.steps("A history's rows", [], self._read)
        written = [f"{prefix}_{n} AS ({self._dialect.write(sql)})" for n, sql in queries.items()]
        return [chained(reading, table, self._dialect, f"{prefix}_rows"), *written]


def _finish(aggregate: str, totals: Totals) -> str:
    """Write SQL that does what `aggregates.finish` does."""
    own = AGGREGATES[aggregate]
    value = getattr(totals, own.total)
    if own.total == "sum":
        size = f"ABS({value}) + GREATEST(ABS({totals.min}), ABS({totals.max})) + 1e-100"
        decimals = f"{SUM_DIGITS - 1} - FLOOR(LN({size}) / LN(10e0))"
        scale = f"POWER(10e0, GREATEST({decimals}, 0))"
        value = f"FLOOR({value} * {scale} + 5e-1) / {scale}"
    return f"{value} / NULLIF({totals.rows}, 0)" if own.averaged else value
