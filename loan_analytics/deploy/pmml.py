"""A card as a PMML 4.4 scorecard."""

import re
from itertools import product
from typing import Any
from xml.etree.ElementTree import Element, indent, tostring

import loan_analytics
from loan_analytics.binning.bins import HARD_SPACE, Bins, Derived, Spellings
from loan_analytics.core.errors import InputError, listing
from loan_analytics.core.values import numeric_codes
from loan_analytics.estimators.inputs import Inputs
from loan_analytics.models.cards import LEAST_SHORTFALL, REASONS, Card, Term
from loan_analytics.models.fitted import Predictor

# The PMML fields and predicates that tell which bin a raw value falls in.

# A predicate and its bin. The first that holds counts.
Predicates = list[tuple[Element, int]]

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

    def _of_number(self, bins: Bins) -> Predicates:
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

    def _of_text(self, bins: Bins) -> Predicates:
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
        """Read a number. What may be a flag is taken as text, since `true` may be no number."""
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
    """Apply a function only to a value that is there: the reference engine refuses others."""
    return apply("if", apply("isNotMissing", field(name)), value)


def _typed(kind: str) -> dict[str, str]:
    return {"optype": "continuous" if kind == "double" else "categorical", "dataType": kind}


def _is(name: str, operator: str, **value: Any) -> Element:
    return node("SimplePredicate", field=name, operator=operator, **value)


def _replaced(text: Element, pattern: str, replacement: str) -> Element:
    return apply("replace", text, constant(pattern), constant(replacement))


_NAMESPACE = "http://www.dmg.org/PMML-4_4"
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def pmml_of(model: Predictor, card: Card) -> str:
    if clashes := [name for name in model.inputs.columns if name in OUTPUTS]:
        raise InputError(
            f"PMML cannot have an input named like an output, as {listing(clashes)} is. Rename "
            "the column and fit again, or export to SQL."
        )
    fields = Fields(model.inputs, card.points.bins)
    characteristics = [
        each
        for term in card.points.terms
        if term.varies
        for axis in range(len(term.bins))
        for each in _characteristics(card, term, axis, fields)
    ]
    if not characteristics:
        raise InputError("PMML cannot express a card on which no column counts.")
    scorecard = node(
        "Scorecard",
        node("MiningSchema", *(node("MiningField", name=name) for name in fields.raw)),
        node("Output", *_outputs(card)),
        node("LocalTransformations", *fields.derived.values()),
        node("Characteristics", *characteristics),
        functionName="regression",
        initialScore=sum(float(t.table.flat[0]) for t in card.points.terms if not t.varies),
        useReasonCodes="true",
        reasonCodeAlgorithm="pointsBelow",
        baselineMethod="mean" if card.against == "average" else "max",
    )
    made_by = node("Application", name="loan-analytics", version=loan_analytics.__version__)
    dictionary = node("DataDictionary", *fields.raw.values())
    root = node("PMML", node("Header", made_by), dictionary, scorecard, version="4.4")
    root.set("xmlns", _NAMESPACE)
    _check_texts(root)
    indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + tostring(root, encoding="unicode")


def _characteristics(card: Card, term: Term, axis: int, fields: Fields) -> list[Element]:
    """List the characteristics. A pair appears twice, with half its points under each column."""
    parts, words, attributes = len(term.bins), card.words_for(term.bins[axis]), []
    for tests in product(*(fields.tests[bins] for bins in term.bins)):
        predicates, cell = zip(*tests, strict=True)
        earns = {"partialScore": float(term.table[cell]) / parts, "reasonCode": words[cell[axis]]}
        attributes.append(node("Attribute", joined("and", [*predicates]), **earns))
    name = term.name if parts == 1 else f"{term.name} ({term.columns[axis]})"
    level = card.level(term) / parts

    def characteristic(name: str, reason: str, baseline: float, *lines: Element) -> Element:
        return node("Characteristic", *lines, name=name, reasonCode=reason, baselineScore=baseline)

    hairs = {reason: _hair(card, reason) for reason in words}
    if len(hairs) == 1:
        return [characteristic(name, words[0], level - hairs[words[0]], *attributes)]
    # A hair must count whichever bin a row is in, so each gets a characteristic of no points.
    nothing = node("Attribute", node("True"), partialScore=0)
    ties = [characteristic(f"{name}: ties of {r}", r, -hair, nothing) for r, hair in hairs.items()]
    return [characteristic(name, words[0], level, *attributes), *ties]


def _hair(card: Card, reason: str) -> float:
    """Give a tiny shift of a baseline, so that any engine drops a zero and orders ties as we do."""
    place = list(card.shortfalls).index(reason)
    return LEAST_SHORTFALL * (1 + place / 100) / len(card.shortfalls[reason])


def _outputs(card: Card) -> list[Element]:
    line = card.scale.log_odds_of(card.points)
    safety = apply("-", apply("*", constant(-line.slope), field("points")), constant(line.offset))
    risk = apply("/", constant(1.0), apply("+", constant(1.0), apply("exp", safety)))
    amount = {"optype": "continuous", "dataType": "double"}
    words = {"optype": "categorical", "dataType": "string", "feature": "reasonCode"}
    return [
        node("OutputField", name="points", feature="predictedValue", **amount),
        node("OutputField", risk, name="risk", feature="transformedValue", **amount),
        *(node("OutputField", name=name, rank=n, **words) for n, name in enumerate(REASONS, 1)),
    ]


def _check_texts(root: Element) -> None:
    for element in root.iter():
        for text in [element.text or "", *element.attrib.values()]:
            if _NOT_IN_XML.search(text):
                raise InputError(
                    f"PMML cannot hold the control character in {text[:80]!r}. Remove it and fit "
                    "again, or export to SQL."
                )
