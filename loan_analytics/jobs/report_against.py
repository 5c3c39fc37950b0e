"""A comparison of two models, in words and for its template."""

from typing import Any

import pandas as pd

from loan_analytics.core.errors import listing
from loan_analytics.jobs.findings_against import Comparison


def comparison_text(found: Comparison) -> str:
    sentences = []
    if lead := found.difference:
        how = (
            f"leads it by {lead.interval()}"
            if lead.size >= 0
            else f"trails it by {lead.interval(-1)}"
        )
        how += "" if abs(lead.size) > lead.margin else ", which could be chance"
        how = "ranks as well" if abs(lead.size) + lead.margin < 5e-4 else how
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
    """For `study/against.html`."""
    shown = []
    for found in comparisons:
        moves = found.migration.set_index(["from", "to"])["loans"]
        shown.append(
            {"found": found, "text": comparison_text(found), "moves": moves.unstack(sort=False)}
        )
    return {"comparisons": shown} if shown else {}
