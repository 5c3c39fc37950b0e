"""Where the plainest card rests on little: on a few defaults, or on rates that did not recur."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from loan_analytics.models.terms import Term
from loan_analytics.study.findings import StudyFindings

HANDFUL = 10  # of defaults: a bin with fewer is thin
_NOTABLE = 0.1  # of the points that double the odds
_LEAST_SLOPE = 0.5  # of a column's test rates on its training rates
_Z = 1.96


class ThinBin(NamedTuple):
    column: str
    bin: str
    loans: int
    defaults: int
    lead: float  # its points over the column's average


def thin_bins(f: StudyFindings) -> list[ThinBin]:
    """Those that make a difference to a score, the greatest first."""
    name = f.choice.card
    if name is None or (f.results[name].complexity and "weight" in f.options):
        return []  # a finer card keeps only its bins' weights, and no numbers of loans
    card, found = f.results[name].card, []
    assert card is not None
    for term in _own_terms(f):
        for line in f.rows_of(name, column=term.name).to_dict("records"):
            lead = line["points"] - term.mean
            thin = line["count"] > 0 and line["defaults"] < HANDFUL
            if thin and abs(lead) >= _NOTABLE * card.scale.pdo:
                found.append(ThinBin(term.name, line["bin"], line["count"], line["defaults"], lead))
    return sorted(found, key=lambda each: -abs(each.lead))


def unconfirmed_columns(f: StudyFindings) -> list[str]:
    """Whose test rates show under half of the differences in training, and clearly not all."""
    names = []
    for term in _own_terms(f):
        trained = _as_loans(f, "training", term.counts)
        tested = _as_loans(f, "test", f.cells[term.bins])
        both = trained.any(axis=1) & tested.any(axis=1)
        if both.sum() < 2:
            continue
        loans, defaults = tested[both].sum(axis=1), tested[both, 1]
        rates = trained[both, 1] / trained[both].sum(axis=1)
        rate, expected = defaults.sum() / loans.sum(), np.average(rates, weights=loans)
        if not 0 < expected < 1:
            continue
        # The gaps that training leads one to expect, had the whole book's rate been the test's.
        gaps = (rates - expected) * rate * (1 - rate) / (expected * (1 - expected))
        whole, shown = loans @ gaps**2, defaults @ gaps
        if shown < _LEAST_SLOPE * whole and whole - shown > _Z * np.sqrt(whole * rate * (1 - rate)):
            names.append(term.name)
    return names


def _own_terms(f: StudyFindings) -> Iterator[Term]:
    if f.choice.card and (card := f.results[f.choice.card].card):
        yield from (term for term in card.points.terms if term.varies and len(term.bins) == 1)


def _as_loans(f: StudyFindings, side: str, counts: np.ndarray) -> np.ndarray:
    """Weights of (goods, bads), scaled to the numbers of loans that bear them out."""
    loans, defaults = f.sides["count"][side], f.sides["defaults"][side]
    return counts * [loans - defaults, defaults] / counts.sum(axis=0)
