"""A card as a PMML 4.4 scorecard."""

import re
from itertools import product
from xml.etree.ElementTree import Element, indent, tostring

import loan_analytics
from loan_analytics.core.errors import InputError, listing
from loan_analytics.deploy.pmml_fields import OUTPUTS, Fields, apply, constant, field, joined, node
from loan_analytics.models.cards import LEAST_SHORTFALL, REASONS, Card
from loan_analytics.models.predictor import Predictor
from loan_analytics.models.terms import Term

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
    """A pair appears twice, with half its points under each column's reasons."""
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
    """Off a baseline, it makes any engine drop a shortfall of nothing, and order ties as we do."""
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
