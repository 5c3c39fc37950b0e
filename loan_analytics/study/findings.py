"""All that a study's report shows, already computed, and what puts it in doubt."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit

from loan_analytics.binning.bins import Bins
from loan_analytics.core.errors import joined, listing
from loan_analytics.counts.census import Census
from loan_analytics.evaluation.metrics import Evaluation
from loan_analytics.evaluation.stability import Drift
from loan_analytics.jobs.against import AUCDifference, Comparison
from loan_analytics.models.cards import Card, Term
from loan_analytics.report.page import Findings


@dataclass(frozen=True, eq=False)
class ModelResult:
    """One model on the test rows."""

    evaluation: Evaluation  # at a threshold of 0.5
    at_cutoff: Evaluation  # at the policy's cut-off, or at one chosen on the training rows
    train_auc: float
    mean_risk: float
    psi: float
    effect: dict[str, Any]  # of the cut-off; "before" is with everyone approved
    cutoffs: pd.DataFrame
    grades: pd.DataFrame  # or else deciles of the training rows
    card: Card | None
    complexity: int  # 0 for the plainest card


@dataclass(frozen=True)
class Recommendation:
    basis: str  # what it rests on, in words, where that is not all the test rows
    beats_chance: bool  # any model
    ranking: list[str]  # by AUC
    recommended: str
    card: str | None  # the plainest
    behind: dict[str, AUCDifference]  # of the best model over each other
    finer: dict[str, AUCDifference]  # of each other card over the plainest


@dataclass(frozen=True, eq=False)
class Benchmark:
    figures: dict[str, float]  # on the test rows that have it
    rows: int
    direction: str
    difference: AUCDifference  # of the recommended model
    swaps: pd.DataFrame


@dataclass(frozen=True, kw_only=True, eq=False)
class StudyFindings(Findings):
    census: Census
    sides: pd.DataFrame  # the rows, defaults and rate of "training" and "test"
    dates: dict[str, list[str]]  # a column's span on each side
    results: dict[str, ModelResult]
    choice: Recommendation
    folds: pd.DataFrame  # each model's AUC, in a row for each fold, if any
    benchmarks: dict[str, Benchmark]
    against: Comparison | None
    cells: dict[tuple[Bins, ...], np.ndarray]  # as a term's `counts`, for the test rows
    tables: dict[str, pd.DataFrame]
    feature_words: dict[str, str]  # what each feature of a history is

    @property
    def train_rows(self) -> int:
        return int(self.sides["count"]["training"])

    @property
    def test_rows(self) -> int:
        return int(self.sides["count"]["test"])

    @property
    def shown(self) -> str:
        """The model whose policy the report shows."""
        return self.choice.recommended

    @property
    def result(self) -> ModelResult:
        return self.results[self.shown]

    @property
    def beats_chance(self) -> bool:
        return self.choice.beats_chance

    @cached_property
    def columns_in_use(self) -> list[str]:
        """List the columns that count in the model that is shown."""
        table = self.tables["columns"]
        return list(table["column"][[self.shown in each.split() for each in table["used_by"]]])

    @property
    def points(self) -> float | None:
        """The lowest score that is approved."""
        return points_at(self.result.card, self.result.at_cutoff.threshold)

    def rows_of(self, table: str, **where: str) -> pd.DataFrame:
        rows = self.tables[table]
        for column, value in where.items():
            rows = rows[rows[column] == value]
        return rows


def is_whole(card: Card) -> bool:
    return not any((term.table % 1).any() for term in card.points.terms)


def points_at(card: Card | None, risk: float) -> float | None:
    """Give the lowest score whose risk is at most this, if there is one."""
    if card is None or not 0 < risk < 1:
        return None
    score = float(card.scale.score_at(logit(risk)))
    return math.ceil(score - 1e-9) if is_whole(card) else score


def card_columns(card: Card) -> list[str]:
    return list(dict.fromkeys(bins.name for bins in card.points.bins))


# What puts a study's results in doubt.

# From the training AUC down to the test AUC: a fall that matters if it is beyond the test AUC's
# interval, and one that matters in any case.
_FALL, _STEEP_FALL = 0.05, 0.1
# From the observed default rate to the mean risk, in its 95% margins and as a share of it. The
# training rows are a sample too, so one margin would often alarm by chance.
_MARGINS, _MISCALIBRATED = 1.5, 0.1
# A column's PSI in a split by time: one that is far beyond a shift, and for a smaller one, the
# share of the test rows in a single bin.
_TRANSFORMED, _NEARLY_ALL = 1.0, 0.95


def warnings_of(f: StudyFindings) -> list[str]:
    checks = [_overfitting, _drift, _clocks, _outranked, _worse_than_before, _losing]
    return [text for check in checks for text in check(f)]


def _overfitting(f: StudyFindings) -> Iterator[str]:
    falls = [
        f"{name} ({result.train_auc:.2f} against {result.evaluation.auc:.2f})"
        for name, result in f.results.items()
        if (result.card or name == f.shown) and _overfits(result)
    ]
    if falls:
        later = " Later loans may also differ from earlier ones." * ("by_time" in f.options)
        yield (
            f"A sign of overfitting: the AUC is higher on the training rows than on the test rows "
            f"for {joined(falls)}. Expect the lower figure. More rows, fewer bins or "
            f"`max_columns` may help.{later}"
        )


def _overfits(result: ModelResult) -> bool:
    fall = result.train_auc - result.evaluation.auc
    return fall > _STEEP_FALL or (fall > _FALL and result.train_auc > result.evaluation.auc_high)


def _drift(f: StudyFindings) -> Iterator[str]:
    test, expected = f.sides.loc["test"], f.result.mean_risk
    margin = abs(test["low" if expected < test["rate"] else "high"] - test["rate"])
    if abs(expected - test["rate"]) > max(_MARGINS * margin, _MISCALIBRATED * test["rate"]):
        yield (
            f"The risks of {f.shown} are too {'low' if expected < test['rate'] else 'high'}: it "
            f"expects {expected:.1%} of the test loans to default, and {test['rate']:.1%} did (95% "
            f"interval {test['low']:.1%} to {test['high']:.1%}). Cut-offs and grades do not mean "
            "quite what they say."
        )
    if Drift.from_psi(f.result.psi, 10, f.sides["count"]["training"], f.test_rows).is_shift:
        yield (
            f"The test loans get other scores than the training loans did (PSI {f.result.psi:.2f}),"
            " so the applicants have changed. tables/stability.csv shows in which columns."
        )


def _clocks(f: StudyFindings) -> Iterator[str]:
    """Find columns that tell the time, as a fiscal year does: later loans fall where few did."""
    if "by_time" not in f.options:
        return
    psis, names = f.rows_of("stability", of="column").set_index("name")["psi"], []
    for (bins, *paired), counts in f.cells.items():
        if not paired and bins.name in f.columns_in_use:
            drift = Drift.from_psi(psis[bins.name], len(bins), f.train_rows, f.test_rows)
            in_one_bin = counts.sum(axis=1).max() >= _NEARLY_ALL * counts.sum()
            if drift.is_shift and (in_one_bin or drift.psi >= _TRANSFORMED):
                names.append(bins.name)
    if names := list(dict.fromkeys(names)):
        yield (
            f"{f.shown} uses {listing(names)}, where the test loans are nothing like the earlier "
            f"ones (PSI up to {psis[names].max():.1f}). Such a column may only tell the time, and "
            "not who is risky. If so, leave it out with `drop`."
        )


def _outranked(f: StudyFindings) -> Iterator[str]:
    if better := [
        name for name, b in f.benchmarks.items() if -b.difference.size > b.difference.margin
    ]:
        yield (
            f"{f.shown} ranks applicants worse than {joined(better)}, by more than chance would "
            "give. As it stands, it is no replacement."
        )


def _worse_than_before(f: StudyFindings) -> Iterator[str]:
    if f.against and (lead := f.against.difference) and -lead.size > lead.margin:
        yield (
            f"{f.shown} ranks applicants worse than {f.against.other}, by more than chance would "
            "give. Unless that learnt from these test rows, this is no replacement."
        )


def _losing(f: StudyFindings) -> Iterator[str]:
    profit, before = (f.result.effect.get(name, 0) for name in ("profit", "profit_before"))
    if profit < 0:
        yield "At this cut-off the test loans lose money, given the stated gain and loss."
    if profit < before and not math.isclose(profit, before):
        yield (
            f"At this cut-off the test loans earn {before - profit:,.6g} less than approving "
            "everyone would, given the stated gain and loss."
        )


# Where the plainest card rests on little: on a few defaults, or on rates that did not recur.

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
    """List the thin bins that make a difference to a score, the greatest first."""
    name = f.choice.card
    if name is None or (f.results[name].complexity and "weight" in f.options):
        return []  # a finer card keeps only its bins' weights, and no numbers of loans
    card, found = f.results[name].card, []
    assert card is not None
    means, lines = {term.name: term.mean for term in _own_terms(f)}, f.tables[name]
    for line in lines[(lines["count"] > 0) & (lines["defaults"] < HANDFUL)].to_dict("records"):
        lead = line["points"] - means.get(line["column"], line["points"])
        if abs(lead) >= _NOTABLE * card.scale.pdo:
            found.append(
                ThinBin(line["column"], line["bin"], line["count"], line["defaults"], lead)
            )
    return sorted(found, key=lambda each: -abs(each.lead))


def unconfirmed_columns(f: StudyFindings) -> list[str]:
    """List columns whose test rates clearly show under half of the differences in training."""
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
    """Scale weights of (goods, bads) to the numbers of loans that bear them out."""
    loans, defaults = f.sides["count"][side], f.sides["defaults"][side]
    return counts * [loans - defaults, defaults] / counts.sum(axis=0)
