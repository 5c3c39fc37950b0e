"""The PMML fields and predicates that tell which bin a raw value falls in."""

from typing import Any
from xml.etree.ElementTree import Element

from loan_analytics.binning.bins import Bins
from loan_analytics.binning.derived import Derived
from loan_analytics.binning.spellings import HARD_SPACE, Spellings
from loan_analytics.core.errors import InputError
from loan_analytics.core.numbers import numeric_codes
from loan_analytics.estimators.inputs import Inputs
from loan_analytics.models.cards import REASONS

# A predicate and its bin. The first that holds counts.
Tests = list[tuple[Element, int]]

OUTPUTS = ("points", "risk", *REASONS)
_SPACES = f"[ {HARD_SPACE}]+"


def node(tag: str, *children: Element, **attributes: Any) -> Element:
    element = Element(tag, {name: str(value) for name, value in attributes.items()})
    element.extend(children)
    return element


def apply(function: str, *arguments: Element) -> Element:
    return node("Apply", *arguments, function=function)


def field(name: str) -> Element:
    return node("FieldRef", field=name)


def constant(value: Any) -> Element:
    element = node("Constant", dataType="string" if isinstance(value, str) else "double")
    element.text = str(value)
    return element


def joined(operator: str, predicates: list[Element]) -> Element:
    if len(predicates) == 1:
        return predicates[0]
    return node("CompoundPredicate", *predicates, booleanOperator=operator)


class Fields:
    def __init__(self, inputs: Inputs, in_use: list[Bins]) -> None:
        self._inputs = inputs
        self._flags = {b.name for b in in_use if b.edges is not None and b.edges.tolist() == [1]}
        self.raw: dict[str, Element] = {}
        self.derived: dict[str, Element] = {}
        self._names: dict[str, str] = {}
        self.tests = {
            bins: self._of_text(bins) if bins.edges is None else self._of_number(bins)
            for bins in in_use
        }

    def _of_number(self, bins: Bins) -> Tests:
        if bins.derived:
            name = self._derive(bins.name, "double", self._worked_out(bins, bins.derived))
        else:
            name = self._number(bins.name)
        edges = [] if bins.edges is None else bins.edges.tolist()
        specials = enumerate(bins.specials, bins.first_special)
        return [
            (_is(name, "isMissing"), len(bins) - 1),
            *((_is(name, "equal", value=float(code)), n) for n, code in specials),
            *((_is(name, "lessThan", value=edge), n) for n, edge in enumerate(edges)),
            (node("True"), len(edges)),
        ]

    def _of_text(self, bins: Bins) -> Tests:
        known = Spellings.from_bins(bins, self._inputs.special_codes.get(bins.name, []))
        raw = self._input(bins.name, "string")
        word = apply("trimBlanks", _replaced(apply("lowercase", field(raw)), _SPACES, " "))
        numeral = _replaced(_replaced(word, "^([^.]+)$", "$1."), "^0*(.*?)0*$", "$1")
        tests = [(_is(raw, "isMissing"), len(bins) - 1)]
        for form, expression, by_bin in [
            ("trimmed", apply("trimBlanks", field(raw)), known.exact),
            ("in lower case", word, known.words),
            ("as a numeral", numeral, known.numerals),
        ]:
            for number, texts in by_bin.items():
                name = self._derive(f"{raw} {form}", "string", _if_there(raw, expression))
                # Not an Array, whose rules for quotes and backslashes engines read differently.
                tests.append((joined("or", [_is(name, "equal", value=t) for t in texts]), number))
        return [*tests, (node("True"), bins.ordinary)]

    def _number(self, name: str) -> str:
        """What may be a flag is taken as text, since an engine may read `true` as no number."""
        if name not in self._flags:
            return self._input(name, "double")
        text = apply("lowercase", field(self._input(name, "string")))
        digits = _replaced(_replaced(text, "^true$", "1"), "^false$", "0")
        number = self._derive(f"{name} as a number", "double", _if_there(name, digits))
        codes = numeric_codes(self._inputs.special_codes.get(name, [])).tolist()
        kept = apply("if", apply("isNotIn", field(number), *map(constant, codes)), field(number))
        if not codes:
            return number
        return self._derive(f"{name} without codes", "double", _if_there(number, kept))

    def _worked_out(self, bins: Bins, derived: Derived) -> Element:
        if derived.styles:
            raise InputError(
                f"PMML cannot express {bins.name!r}, the {derived.how} between two dates as they "
                "are written. Export to SQL, or work the column out before fitting."
            )
        a, b = (self._number(name) for name in derived.inputs)
        usable = [apply("isNotMissing", field(name)) for name in (a, b)]
        usable += [
            apply("isNotIn", field(self._number(name)), *map(constant, numbers))
            for name, codes in derived.codes.items()
            if (numbers := numeric_codes(codes).tolist())
        ]
        if derived.how == "ratio":
            usable.append(apply("notEqual", field(b), constant(0.0)))
        value = apply("/" if derived.how == "ratio" else "-", field(a), field(b))
        for test in reversed(usable):
            value = apply("if", test, value)  # missing otherwise
        return value

    def _input(self, name: str, kind: str) -> str:
        codes = self._inputs.special_codes.get(name, [])
        missing = ["NaN", *(numeric_codes(codes).tolist() if kind == "double" else [])]
        values = (node("Value", value=value, property="missing") for value in missing)
        declared = node("DataField", *values, name=name, **_typed(kind))
        if self.raw.setdefault(name, declared).get("dataType") != kind:
            raise InputError(f"PMML cannot read {name!r} both as text and as a number.")
        return name

    def _derive(self, wanted: str, kind: str, expression: Element) -> str:
        if wanted not in self._names:
            name = wanted
            while name in self.derived or name in (*self._inputs.columns, *OUTPUTS):
                name += "'"
            self._names[wanted] = name
            self.derived[name] = node("DerivedField", expression, name=name, **_typed(kind))
        return self._names[wanted]


def _if_there(name: str, value: Element) -> Element:
    """Missing otherwise. The reference engine's functions refuse a missing argument."""
    return apply("if", apply("isNotMissing", field(name)), value)


def _typed(kind: str) -> dict[str, str]:
    return {"optype": "continuous" if kind == "double" else "categorical", "dataType": kind}


def _is(name: str, operator: str, **value: Any) -> Element:
    return node("SimplePredicate", field=name, operator=operator, **value)


def _replaced(text: Element, pattern: str, replacement: str) -> Element:
    return apply("replace", text, constant(pattern), constant(replacement))
