"""A card as a PMML 4.4 scorecard."""

import re
from itertools import product
from xml.etree.ElementTree import Element, indent, tostring

import loan_analytics
from loan_analytics.errors import InputError, listing
from loan_analytics.modelfile.pmml_fields import (
    OUTPUTS,
    Fields,
    apply,
    constant,
    field,
    joined,
    node,
)
from loan_analytics.models.additive.card import LEAST_SHORTFALL, REASONS, Card
from loan_analytics.models.additive.terms import Term
from loan_analytics.models.predictor import Predictor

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
        _characteristic(card, term, column, fields)
        for term in card.points.terms
        if term.varies
        for column in term.columns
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


def _characteristic(card: Card, term: Term, column: str, fields: Fields) -> Element:
    """A pair appears twice, with half its points under each column's reason."""
    parts, attributes = len(term.bins), []
    axis = term.columns.index(column)
    words = card.words_for(term.bins[axis])
    reason = words[0]
    for tests in product(*(fields.tests[bins] for bins in term.bins)):
        predicates, cell = zip(*tests, strict=True)
        points = float(term.table[cell]) / parts
        test = joined("and", [*predicates])
        attributes.append(
            node("Attribute", test, partialScore=points, reasonCode=words[cell[axis]])
        )
    # A hair off the baseline makes any engine drop a shortfall of nothing, and order ties as we do.
    hair = LEAST_SHORTFALL * (1 + list(card.shortfalls).index(reason) / 100)
    return node(
        "Characteristic",
        *attributes,
        name=term.name if parts == 1 else f"{term.name} ({column})",
        reasonCode=reason,
        baselineScore=card.level(term) / parts - hair / len(card.shortfalls[reason]),
    )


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
