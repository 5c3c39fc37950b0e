"""The summaries from which cards are printed and drawn."""

from typing import Any

import numpy as np

from loan_analytics.binning.bins import Bins
from loan_analytics.models.cards import Card
from loan_analytics.models.terms import Term
from loan_analytics.study.drawings import curve
from loan_analytics.study.findings import StudyFindings, card_columns, is_whole, points_at
from loan_analytics.study.weak_bins import HANDFUL, thin_bins, unconfirmed_columns

Summary = dict[str, Any]

_FORMULAS = {
    "ratio": "{} ÷ {}",
    "difference": "{} − {}",
    "days": "days from {} to {}",
    "months": "months from {} to {}",
}


def card_summary(f: StudyFindings, name: str) -> Summary:
    result = f.results[name]
    card, cutoff = result.card, result.at_cutoff.threshold
    assert card is not None
    whole = is_whole(card)
    terms = sorted((term for term in card.points.terms if term.varies), key=_spread, reverse=True)
    singles = [term for term in terms if len(term.bins) == 1]
    curved = [t for t in singles if result.complexity and t.bins[0].edges is not None]
    reach = max((np.ptp(term.table[: term.bins[0].ordinary]) for term in curved), default=0) or 1
    thin, unconfirmed = (
        (thin_bins(f), unconfirmed_columns(f)) if name == f.choice.card else ([], [])
    )

    def titled(term: Term) -> Summary:
        own = {each.bin: each for each in thin if each.column == term.name}
        return _titled(f, card, term) | {"thin": own, "unconfirmed": term.name in unconfirmed}

    return {
        "name": name,
        "handful": HANDFUL,
        "scale": card.scale,
        "whole": whole,
        "columns": len(card_columns(card)),
        "base": sum(term.table.flat[0] for term in card.points.terms if not term.varies),
        "cutoff": cutoff,
        "passing": points_at(card, cutoff),
        "against": card.against,
        "coefficients": None if result.complexity else f.tables.get("coefficients"),
        "difference": f.choice.finer.get(name),
        "tables": [
            titled(term) | _table(term, f.cells[term.bins])
            for term in singles
            if term not in curved
        ],
        "curves": [titled(term) | _curve(term, reach, whole) for term in curved],
        "pairs": [_heat_map(term) for term in terms if len(term.bins) == 2],
    }


def _spread(term: Term) -> float:
    """How far its points lie from their mean, over the training rows."""
    return float(np.average(np.abs(term.table - term.mean), weights=term.rows))


def _titled(f: StudyFindings, card: Card, term: Term) -> Summary:
    derived = term.bins[0].derived
    formula = derived and _FORMULAS[derived.how].format(*derived.inputs)
    formula = formula or f.feature_words.get(term.name)
    rule = card.rules[term.name]
    return {"name": term.name, "formula": formula, "reason": rule.reason, "reasons": rule.reasons}


def _table(term: Term, tested: np.ndarray) -> Summary:
    labels, points, trained = term.as_printed()
    counts = np.stack([trained, term.bins[0].as_printed(tested)], axis=1)  # by bin, side, outcome
    rows = counts.sum(axis=2)
    shares, rates = rows / rows.sum(axis=0), counts[..., 1] / np.where(rows > 0, rows, np.nan)
    # A bin of a few loans can have any rate, and must not squash the others' bars.
    longest = rates[shares >= 0.01].max(initial=0) or 1
    fields = {
        "bin": labels,
        "points": points.tolist(),
        "shares": shares.tolist(),
        "rates": rates.tolist(),
        "bars": (100 * np.nan_to_num(rates) / longest).clip(0, 100).round().tolist(),
    }
    lines = [dict(zip(fields, line, strict=True)) for line in zip(*fields.values(), strict=True)]
    return {"lines": lines}


def _curve(term: Term, reach: float, whole: bool) -> Summary:
    """With the bins that a curve cannot show; or with all, where the print must be the model."""
    lines = list(zip(term.bins[0].labels(), term.table, strict=True))
    return curve(term, reach) | {"lines": lines[0 if whole else term.bins[0].ordinary :]}


def _heat_map(term: Term) -> Summary:
    """Of the ranges and groups that training rows fall in."""
    down, across = (np.flatnonzero(term.rows.sum(axis=axis)) for axis in (1, 0))
    values = term.table[np.ix_(down, across)]
    shades = (values - term.mean) / (np.abs(values - term.mean).max() or 1)
    cells = np.stack([values, shades.round(2)], axis=-1).tolist()
    return {
        "columns": term.columns,
        "across": _labels(term.bins[1], across),
        "lines": list(zip(_labels(term.bins[0], down), cells, strict=True)),
    }


def _labels(bins: Bins, places: np.ndarray) -> list[str]:
    labels = bins.labels()
    return [labels[place] for place in places]
