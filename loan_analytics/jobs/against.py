"""Set a saved model beside another on the same loans, for `run` and `validate`."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.cluster.partitions import Rows, map_blocks
from loan_analytics.core.columns import find_columns
from loan_analytics.core.errors import InputError, listing
from loan_analytics.core.urls import place
from loan_analytics.core.values import Quantity
from loan_analytics.counts.labels import check_class_order
from loan_analytics.counts.outcomes import OutcomeCounts
from loan_analytics.estimators.inputs import Inputs
from loan_analytics.evaluation.risk_counts import (
    RiskCounts,
    ScoredLoans,
    auc_difference,
    cells_of,
    count_scores,
)
from loan_analytics.evaluation.stability import Baseline
from loan_analytics.jobs.inputs import with_features
from loan_analytics.modelfile.saving import load_model
from loan_analytics.models.cards import Card, Term
from loan_analytics.models.fitted import Fitted, is_pipeline
from loan_analytics.models.policy import Policy

# What setting one model beside another on the same loans found.

# The sets of a swap: whether the model approves, and whether the other does.
SWAPS = {
    "approved by both": (True, True),
    "newly approved": (True, False),
    "newly declined": (False, True),
    "declined by both": (False, False),
}


@dataclass(frozen=True)
class AUCDifference:
    """The lead of one AUC over another, on the same rows."""

    of: str
    over: str
    size: float
    margin: float  # at 95%

    @property
    def is_clear(self) -> bool:
        return self.size > self.margin + 1e-12

    def fields(self) -> dict[str, Any]:
        bounds = {"difference_low": self.size - self.margin}
        bounds["difference_high"] = self.size + self.margin
        return {"compared_with": self.of, "auc_difference": self.size} | bounds

    def in_words(self) -> str:
        """Say how the first compares with the second, which the sentence has named already."""
        how = "leads" if self.size >= 0 else "trails"
        doubt = "" if abs(self.size) > self.margin else ", which could be chance"
        return f"{how} it by {self.interval(1 if self.size >= 0 else -1)}{doubt}"

    def interval(self, sign: int = 1) -> str:
        low, high = sign * self.size - self.margin, sign * self.size + self.margin
        return f"{sign * self.size:z.3f} (95% interval {low:z.3f} to {high:z.3f})"


@dataclass(frozen=True, kw_only=True, eq=False)
class Comparison:
    ours: str
    other: str
    auc: float | None  # the other's; None unless the loans have both outcomes
    difference: AUCDifference | None
    cutoff: float
    other_cutoff: float | None  # without one, it approves the same share
    swaps: pd.DataFrame
    graded: bool  # or else deciles of risk take the place of grades
    migration: pd.DataFrame  # a row for every pair of grades
    changes: pd.DataFrame | None  # from the other card to ours, if both are cards

    def approval_rate(self, newly: str) -> float:
        """Give our rate with the "newly approved", or the other's with the "newly declined"."""
        return float(self.swaps.set_index("set")["share"][["approved by both", newly]].sum())

    @property
    def changed_grade(self) -> int:
        moves = self.migration
        return int(moves["loans"][moves["from"] != moves["to"]].sum())

    def summary(self) -> dict[str, Any]:
        fields = self.difference.fields() if self.difference else {}
        approved = None if self.other_cutoff is None else self.approval_rate("newly declined")
        return {
            "auc": self.auc,
            **{
                key: fields.get(key)
                for key in ("auc_difference", "difference_low", "difference_high")
            },
            "approval_rate": approved,
            "our_approval_rate": self.approval_rate("newly approved"),
            "changed_grade": self.changed_grade,
        }

    def tables(self, earlier_swaps: pd.DataFrame | None = None) -> dict[str, pd.DataFrame]:
        swaps = pd.DataFrame({"benchmark": "against"}, self.swaps.index).join(self.swaps)
        swaps = pd.concat([earlier_swaps, swaps], ignore_index=True)
        moves = self.migration[self.migration["loans"] > 0].reset_index(drop=True)
        return {"swap_set": swaps, "migration": moves}


_TRIAL_APPROVAL_RATE = 0.8  # where neither model has a cut-off


def loaded(model: Any) -> Any:
    return load_model(model) if isinstance(model, str | os.PathLike) else model


@dataclass(frozen=True, eq=False)
class Outsider:
    """Anyone's model with `predict_proba`, or a column of risks, as a job sees a `Fitted`."""

    model: Any  # or the column's name
    policy = Policy()
    card = None

    @property
    def inputs(self) -> Inputs:
        if isinstance(self.model, str):
            return Inputs([self.model], text=[self.model])
        if not hasattr(self.model, "feature_names_in_"):
            raise InputError("This model is not fitted, or was fitted on columns with no names.")
        return Inputs(list(self.model.feature_names_in_), typed=False)

    def risks(self, X: Any) -> Any:
        names = self.inputs.columns
        rows = X[find_columns(X.columns, names)]
        return map_blocks(partial(self._risks, names), rows, meta=pd.Series([], dtype=float))

    def _risks(self, names: list[str], block: pd.DataFrame) -> pd.Series:
        if isinstance(self.model, str):
            return Quantity("against", "a risk from 0 to 1", 0, 1, fraction=True).of_column(
                block.iloc[:, 0]
            )
        if not len(block):
            return pd.Series([], block.index, float)
        try:
            risks = self.model.predict_proba(block.set_axis(names, axis=1))
        except InputError:  # from one of our steps in its pipeline
            raise
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The {type(self.model).__name__} cannot score these rows: {error} Give a frame "
                "whose columns have the types that it was fitted on, such as 'category'.",
                "other-types",
            ) from error
        return pd.Series(np.asarray(risks)[:, 1], block.index, float)

    def check_input(self, X: Any, name: str) -> None:
        """Check its classes, since nothing is known of what it saw in training."""
        if len(classes := np.asarray(getattr(self.model, "classes_", [0, 1]))) != 2:
            raise InputError(f"A risk needs two classes, and {name} has {listing(classes)}.")
        check_class_order(classes)


def load(model: Any, may_be_column: bool = False) -> Fitted | Outsider | None:
    """Take a model of ours, a saved one, anyone's with `predict_proba`, or a column's name."""
    if model is None:
        return None
    if (
        may_be_column
        and isinstance(model, str)
        and not (model.endswith(".model") or place(model).is_file())
    ):
        return Outsider(model)
    model = loaded(model)
    last = model[-1] if is_pipeline(model) else model
    is_ours = type(last).__module__.startswith("loan_analytics") or is_pipeline(last)
    return Outsider(model) if not is_ours and hasattr(model, "predict_proba") else Fitted(model)


def name_of(model: Any) -> Any:
    if model is None:
        return None
    return os.fspath(model) if isinstance(model, str | os.PathLike) else type(model).__name__


def with_its_features(other: Fitted | Outsider, loans: Rows, histories: Mapping[str, Any]) -> Rows:
    """Give the checked columns that the other model needs. Its histories may differ from ours."""
    try:
        loans = with_features(loans, other.inputs, histories)
        loans = loans[find_columns(loans.columns, other.inputs.columns) or list(loans.columns[:1])]
        other.check_input(loans, "the model of `against`")
    except InputError as error:
        raise InputError(f"For the model of `against`: {error}", error.code) from None
    return loans


def compare_models(
    batches: Callable[[], Iterable[ScoredLoans]],
    names: tuple[str, str],
    policy: Policy,
    card: Card | None,
    other: Fitted | Outsider,
) -> Comparison:
    """Compare batches of our risks and then the other's. `policy` and `card` are ours."""
    cutoff, other_cutoff = policy.cutoff, other.policy.cutoff
    limits = [limit for limit in (cutoff, other_cutoff) if limit is not None]
    own, its = (count_scores(batches(), place, limits) for place in (0, 1))
    if cutoff is None:
        share = _TRIAL_APPROVAL_RATE if other_cutoff is None else its.share_up_to(other_cutoff)
        through = np.cumsum(own.outcomes.total)
        cutoff = float(own.risks[np.abs(through / through[-1] - share).argmin()])
    our_name, other_name = map(os.path.basename, names)
    if our_name == other_name:
        our_name, other_name = "this model", "the other"
    auc = difference = None
    if own.goods.any() and own.bads.any():
        auc = its.auc()
        difference = AUCDifference(*names, *auc_difference(_with_outcome(batches()), own, its))
    given = policy.grades or other.policy.grades
    grades = (
        given
        or (other.baseline if isinstance(other, Fitted) else Baseline([], its)).decile_limits()
    )
    return Comparison(
        ours=our_name,
        other=other_name,
        auc=auc,
        difference=difference,
        cutoff=cutoff,
        other_cutoff=other_cutoff,
        swaps=swap_set(batches(), own, its, cutoff, other_cutoff),
        graded=given is not None,
        migration=_migration(batches(), other.policy.grades or grades, grades),
        changes=_changes(other.card, card) if card and other.card else None,
    )


def swap_set(
    batches: Iterable[ScoredLoans],
    model: RiskCounts,
    other: RiskCounts,
    cutoff: float,
    other_cutoff: float | None = None,
) -> pd.DataFrame:
    """Count who changes sides. With no cut-off, the other approves the same share as ours.

    Each row with the value at which that share runs out is then approved in part.
    """
    sizes = other.outcomes.total
    if other_cutoff is None:
        approved = model.outcomes.total[model.risks <= cutoff].sum()
        shares = ((approved - (np.cumsum(sizes) - sizes)) / sizes).clip(0, 1).round(9)
    else:
        shares = 1.0 * (other.risks <= other_cutoff)
    sets, parts = list(SWAPS.values()), []
    for batch in map(ScoredLoans.without_zero_weights, batches):
        risks, values = batch.scores
        approved_before = shares[cells_of(values, other)]
        for before, part in [(True, approved_before), (False, 1 - approved_before)]:
            groups = np.where(
                risks <= cutoff, sets.index((True, before)), sets.index((False, before))
            )
            parts.append(
                OutcomeCounts.by_group(groups, len(sets), batch.labels, batch.weights, shares=part)
            )
    outcomes = OutcomeCounts.merged(parts)
    rates = outcomes.rates().assign(share=outcomes.total / sizes.sum())
    if outcomes.open.any():
        rates["no_outcome"] = outcomes.open_rows.round().astype(int)
    return pd.DataFrame({"set": list(SWAPS)}).join(rates)


def _with_outcome(batches: Iterable[ScoredLoans]) -> Iterator[ScoredLoans]:
    for batch in batches:
        known = batch.where(~np.isnan(batch.labels))
        yield replace(known, labels=known.labels.astype(int))


def _migration(
    batches: Iterable[ScoredLoans], before: dict[str, float], after: dict[str, float]
) -> pd.DataFrame:
    moves = pd.MultiIndex.from_product([before, after], names=["from", "to"]).to_frame(index=False)
    moves["loans"] = 0
    for batch in map(ScoredLoans.without_zero_weights, batches):
        new = np.searchsorted(list(after.values())[:-1], batch.scores[0])
        old = np.searchsorted(list(before.values())[:-1], batch.scores[1])
        moves["loans"] += np.bincount(old * len(after) + new, minlength=len(moves))
    return moves


def _changes(before: Card, after: Card) -> pd.DataFrame:
    """List, for each column of either card, the bins that the other lacks, and its span."""
    old, new = ({t.name: t for t in card.points.terms if t.varies} for card in (before, after))
    lines = []
    for name in new | old:
        then, now = _bin_labels(old.get(name)), _bin_labels(new.get(name))
        gone, come = [b for b in then if b not in now], [b for b in now if b not in then]
        change = (
            "added" if not then else "removed" if not now else "rebinned" if gone or come else ""
        )
        spans = [np.ptp(terms[name].table) if name in terms else np.nan for terms in (old, new)]
        lines.append((name, change, gone, come, *spans))
    return pd.DataFrame(lines, columns=["column", "change", "gone", "come", "span_before", "span"])


def _bin_labels(term: Term | None) -> list[str]:
    return [] if term is None else [label for bins in term.bins for label in bins.labels()]


# A comparison of two models, in words and for its template.


def comparison_text(found: Comparison) -> str:
    sentences = []
    if lead := found.difference:
        how = "ranks as well" if abs(lead.size) + lead.margin < 5e-4 else lead.in_words()
        sentences.append(
            f"The AUC of {found.other} on these loans is {found.auc:.3f}, and {found.ours} {how}."
        )
    ours, its = map(found.approval_rate, ("newly approved", "newly declined"))
    if found.other_cutoff is None:
        sentences.append(f"As {found.other} has no cut-off, here both approve {ours:.1%}.")
    else:
        sentences.append(
            f"Approvals go from {its:.1%} with {found.other} to {ours:.1%} with {found.ours}."
        )
    for name, swap in found.swaps.set_index("set").iterrows():
        if name.startswith("newly") and swap["share"]:
            outcome = "" if pd.isna(swap["rate"]) else f", and defaulted at {swap['rate']:.1%}"
            loans = swap["count"] + swap.get("no_outcome", 0)
            sentences.append(
                f"{swap['share']:.1%} of the loans ({loans:,.0f}) are {name}{outcome}."
            )
    sentences.append(
        f"Of {found.migration['loans'].sum():,} loans, {found.changed_grade:,} change "
        f"{'grade' if found.graded else 'decile of risk'}."
    )
    if found.changes is not None:
        changed = found.changes[found.changes["change"] != ""].groupby("change")["column"]
        sentences += [f"Columns {change}: {listing(names)}." for change, names in changed]
        sentences += [] if len(changed) else ["The two cards have the same columns and bins."]
    return " ".join(sentences)


def comparison_summary(comparisons: list[Comparison]) -> dict[str, Any]:
    """Give what the template `against.html` shows."""
    shown = []
    for found in comparisons:
        moves = found.migration.set_index(["from", "to"])["loans"]
        shown.append(
            {"found": found, "text": comparison_text(found), "moves": moves.unstack(sort=False)}
        )
    return {"comparisons": shown} if shown else {}
