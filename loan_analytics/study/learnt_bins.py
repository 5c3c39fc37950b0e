"""Remember which bins in a study's rules were learnt, and which rows they were kept from.

The option `learnt_on` maps a digest of the test rows to digests of the bins that were learnt
without them. Bins that the analyst has written or edited have no digest there.
"""

import hashlib
from typing import Any

import numpy as np

from loan_analytics.binning.rules import read_rules
from loan_analytics.core.errors import listing
from loan_analytics.models.fitted import Fitted
from loan_analytics.split import draws, keys_of
from loan_analytics.study.options import StudyOptions
from loan_analytics.study.sides import Holdout


def rows_digest(holdout: Holdout) -> str:
    """Of the test rows' ids and labels, in any order."""
    total = 0
    for block in holdout.outcomes:
        keys = 2 * keys_of(block.index.to_series()) + holdout.roles.labels(block).astype(np.uint64)
        total += int((draws(keys, 0) * 2**32).astype(np.int64).sum())
    return f"rows-{total % 2**32:08x}"


def learnt_bins_warning(options: StudyOptions, test_rows: str, binned: list[str]) -> str | None:
    learnt = _learnt(options)
    if not (names := [name for name in binned if learnt.get(name, test_rows) != test_rows]):
        return None
    return (
        f"The bins of {listing(names)} in the rules were learnt on another split or other data, so "
        "they may have seen these test rows, which flatters the test AUC. Delete their edges and "
        "groups to have them learnt again."
    )


def without_learnt_bins(options: StudyOptions) -> StudyOptions:
    rules = dict(options.rules or {})
    for name in _learnt(options):
        rules[name] = rules[name] | {"edges": None, "groups": None}
    return options.changed(rules=rules)


def with_rules(options: StudyOptions, rules: dict[str, Any], test_rows: str) -> StudyOptions:
    """With these rules, whose new bins are recorded as learnt."""
    earlier, given = _learnt(options), _digests(options.rules)
    record: dict[str, list[str]] = {}
    for name, digest in _digests(rules).items():
        if name in earlier or name not in given:
            record.setdefault(earlier.get(name, test_rows), []).append(digest)
    learnt_on = {rows: " ".join(sorted(digests)) for rows, digests in sorted(record.items())}
    return options.changed(rules=rules, learnt_on=learnt_on)


def _learnt(options: StudyOptions) -> dict[str, str]:
    """From each column whose rule holds learnt bins, to the digest of the test rows then."""
    record = options.learnt_on or {}
    rows = {each: rows for rows, line in record.items() for each in str(line).split()}
    return {name: rows[each] for name, each in _digests(options.rules).items() if each in rows}


def _digests(rules: Any) -> dict[str, str]:
    return {
        name: hashlib.sha256(repr((name, rule.edges, rule.groups)).encode()).hexdigest()[:6]
        for name, rule in read_rules(rules).items()
        if rule.gives_bins
    }


def learnt_rules(model: Fitted | None, given: dict[str, Any]) -> dict[str, Any]:
    """The given rules, with the bins of the card's columns. The strongest come first."""
    if model is None or model.binning is None:
        return given
    # Bins in a rule vouch for a column, so one that did not pass by itself must get none.
    columns = [
        c
        for c in model.binning.columns
        if c.admitted and c.bins.name not in model.exclusion_reasons
    ]
    columns.sort(key=lambda column: -column.iv.sum())
    learnt = model.binning.as_rules(column.bins.name for column in columns)
    for name, rule in given.items():
        own = {key: value for key, value in rule.items() if value is not None}
        learnt[name] = own | learnt.get(name, {}) | own
    return learnt
