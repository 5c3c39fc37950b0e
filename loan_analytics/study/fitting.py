"""Fit the study's models on the training rows, cross-validate them, and keep their bins."""

import hashlib
from collections.abc import Callable, Collection
from copy import copy
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.binning.fitting import learn_binning
from loan_analytics.binning.rules import ALL_COLUMNS, read_rules
from loan_analytics.cluster.partitions import tally, transform_blocks
from loan_analytics.core.columns import LABEL, WEIGHT
from loan_analytics.core.errors import InputError, listing
from loan_analytics.core.notes import collect_notes, remark
from loan_analytics.core.progress import step
from loan_analytics.core.values import blank_out, is_numeric, spell
from loan_analytics.counts.sketches import refuse_stray_words
from loan_analytics.estimators.base import record_inputs
from loan_analytics.estimators.inputs import HistoryDefinition, Inputs
from loan_analytics.models.binned_rows import NO_GAIN, BinnedRows, admit_features
from loan_analytics.models.fitted import Fitted
from loan_analytics.models.kinds import Kind
from loan_analytics.models.risk_model import fit_on_bins
from loan_analytics.split import draws, keys_of
from loan_analytics.study import screening
from loan_analytics.study import sides as counting
from loan_analytics.study.loading import Subset
from loan_analytics.study.options import StudyOptions
from loan_analytics.study.sides import ColumnRoles, Holdout, Tested


def screen_columns(
    train: Subset, options: StudyOptions, columns: list[str]
) -> tuple[dict[str, screening.Profile], dict[str, str]]:
    """Give a profile of each candidate, and the reason for each one that is left out."""
    profiles = screening.profile(train[options.candidates(columns)], options.special_codes)
    unusable = {} if options.features else screening.unusable(train.dtypes, profiles)
    unusable = {n: why for n, why in unusable.items() if not options.vouches_for(n)}
    texts = {
        n: p.categories for n, p in profiles.items() if p.categories and not screening.may_be_id(n)
    }
    refuse_stray_words({n: each for n, each in texts.items() if not options.vouches_for(n)})
    for reason in dict.fromkeys(unusable.values()):
        names = listing(name for name in unusable if unusable[name] == reason)
        remark(f"Left out of the models: {names} ({reason}).")
    if len(unusable) == len(profiles) and not options.in_force().derived:
        raise InputError("No column is left to learn from. Name some with `features`.")
    return profiles, unusable


def binning_of(
    train: Subset, features: list[str], options: StudyOptions
) -> tuple[list[str], dict[str, Any]]:
    """Give the raw columns that the features and rules need, and the options that concern those."""
    rules = read_rules(options.rules)
    derived = {name: rule.derived[1:] for name, rule in rules.items() if rule.derived}
    binned = {*features, *derived}
    needed = {*features, *(name for inputs in derived.values() for name in inputs)}
    raw = [name for name in train.dtypes if name in needed]
    return raw, {
        "rules": {n: options.rules[n] for n in rules if n in binned | {ALL_COLUMNS}} or None,
        "special_codes": {n: c for n, c in options.special_codes.items() if n in needed | binned}
        or None,
    }


class Fitter:
    """Bins the training rows once, for all the models that need it."""

    def __init__(
        self,
        train: Subset,
        both: Subset,
        features: list[str],
        options: StudyOptions,
        codes_as_blanks: dict[str, list[str]],
        histories: dict[str, HistoryDefinition] | None = None,
    ) -> None:
        """Hold the rows. `codes_as_blanks` are the special codes that reading has made blank."""
        self._train, self._both, self.features = train, both, features
        self._histories = histories or {}
        self._options, self._codes_as_blanks = options, codes_as_blanks
        self._raw, self._binning_options = binning_of(train, features, options)
        weighted = options.weight is not None
        roles = {options.target: LABEL} | ({options.weight: WEIGHT} if weighted else {})
        self._rows = train[[*self._raw, *roles]].rename(columns=roles)
        of_histories = {name for history in self._histories.values() for name in history.names}
        self.binning = learn_binning(
            self._rows,
            names=features,
            sampled=weighted,
            apart=of_histories,
            **self._binning_options,
        )
        if of_histories.intersection(features):
            rows_for = partial(BinnedRows.from_raw, self._rows)
            self.binning = admit_features(rows_for, self.binning, of_histories)
        kept = {bins.name for bins in self.binning.bins}
        self.refused = {name: NO_GAIN for name in features if name not in kept}
        self.numeric = [
            bins.name
            for bins in self.binning.bins
            if not bins.derived and (bins.edges is not None or is_numeric(train.dtypes[bins.name]))
        ]

    @cached_property
    def binned(self) -> BinnedRows:
        return BinnedRows.from_raw(self._rows, self.binning)

    def without(self, name: str) -> "Fitter":
        """Give a fitter with the same bins, whose models leave out a column."""
        fewer = copy(self)
        fewer.binned = self.binned.without(name)
        fewer.binning = fewer.binned.binning
        return fewer

    def refuse_leaks(self, known: Collection[str]) -> None:
        """Refuse the columns that give the outcome away, except those `known` before it."""
        timed = [name for each in self._histories.values() if each.time for name in each.names]
        screening.refuse_leaks(
            screening.leaks_in(self.binning, lambda: self.binned),
            lambda name: name in known or name in timed or self._options.insists_on(name),
        )

    def fit(self, kind: Kind) -> Any:
        model = kind.build(self._options)
        if not kind.binned:
            return self._fit_scaled(kind, model)
        model.set_params(**self._binning_options)
        fit_on_bins(model, self.binned, self._inputs(self._raw, self._codes_as_blanks))
        return model

    def _inputs(self, columns: list[str], codes: dict[str, list[str]]) -> Inputs:
        return Inputs(columns, special_codes=codes, id=self._options.id, histories=self._histories)

    def _fit_scaled(self, kind: Kind, model: Any) -> Any:
        from sklearn.pipeline import make_pipeline

        from loan_analytics.scaling.scaler import MinMaxScaler

        if not self.numeric:
            raise InputError(f"{kind.name} needs columns of numbers, and there is none.")
        # A distance to a code or to infinity means nothing, so here they are blanks.
        infinities = dict.fromkeys(self._with_infinities(), ("inf", "-inf"))
        if infinities:
            remark(f"{kind.name} takes the infinite values in {listing(infinities)} as blanks.")
        codes: dict[str, list[str]] = {}
        for name in self.numeric:
            for source in (self._codes_as_blanks, self._options.special_codes, infinities):
                for code in source.get(name, []):
                    codes.setdefault(name, []).append(spell(code))
        X = self._train[self.numeric]
        if codes:
            X = transform_blocks(partial(blank_out, codes=codes), X)
        scaler = MinMaxScaler().fit(X)
        record_inputs(scaler, self._inputs(self.numeric, codes))
        model.fit(scaler.transform(X), self._train[self._options.target])
        return make_pipeline(scaler, model)

    def _with_infinities(self) -> list[str]:
        found = tally(counting.count_infinities, self._both[self.numeric])
        return [self.numeric[place] for place in np.flatnonzero(found)]


# Cross-validate on the training rows. Each fold learns its own bins and chooses its columns.


_STEPS = 2**16


def cross_validate(
    train: Subset,
    key: str | None,
    kinds: list[Kind],
    fitter_for: Callable[[Subset], Fitter],
    options: StudyOptions,
) -> list[Tested]:
    """Give each fold's rows, with the risks that the models of the other folds give them."""
    found, folds = [], options.folds or 0
    places = None
    if folds and options.stratify:
        names = list(dict.fromkeys([key or train.id, options.target]))
        places = _stratified(tally(partial(_draws_of_defaults, options.seed), train[names]), folds)
    for fold in range(folds):
        # The notes of a fold would repeat those of the study.
        with step(f"Fold {fold + 1} of {folds}"), collect_notes():
            in_fold = partial(_in_fold, fold, folds, places, options.seed)
            others, own = train.divided(key, in_fold)
            holdout = Holdout.from_rows(own, ColumnRoles.from_options(options))
            _check_outcomes(holdout, folds)
            fitter, risks = fitter_for(others), {}
            for kind in kinds:
                model = Fitted(fitter.fit(kind))
                risks[kind.name] = holdout.risks(model)
                model.free_workers()
            found.append(Tested(holdout, risks))
    return found


def _in_fold(fold: int, folds: int, places: Any, seed: int, keys: pd.Series) -> np.ndarray:
    # Another seed than the split's, whose low draws have all gone to the test rows.
    drawn = draws(keys_of(keys), seed + 1)
    return fold == (drawn * folds // 1 if places is None else places[(drawn * _STEPS).astype(int)])


def _stratified(defaults: np.ndarray, folds: int) -> np.ndarray:
    """Give each narrow range of draws a fold, such that all folds have as many defaults."""
    shares = (np.cumsum(defaults) - defaults / 2) / defaults.sum()
    return (np.where(defaults, shares, np.arange(_STEPS) / _STEPS) * folds).astype(np.uint16)


def _draws_of_defaults(seed: int, block: pd.DataFrame) -> np.ndarray:
    """Count the defaults by their draws, in a block of their keys and labels."""
    drawn = draws(keys_of(block.iloc[:, 0]), seed + 1)[block.iloc[:, -1] == 1]
    return np.bincount((drawn * _STEPS).astype(int), minlength=_STEPS)


def _check_outcomes(holdout: Holdout, folds: int) -> None:
    labels = (batch.without_zero_weights().labels for batch in holdout.batches())
    rows = sum((np.bincount(each, minlength=2) for each in labels), np.zeros(2, int))
    if rows.min() < 2:
        raise InputError(
            f"One of the {folds} folds has {rows[0]:,} repaid and {rows[1]:,} defaulted loans, and "
            "an AUC needs two of each. Use fewer `folds`."
        )


# Remember which bins in a study's rules were learnt, and which rows they were kept from.
#
# The option `learnt_on` maps a digest of the test rows to digests of the bins that were learnt
# without them. Bins that the analyst has written or edited have no digest there.


def rows_digest(holdout: Holdout) -> str:
    """Give a digest of the test rows' ids and labels, whatever their order."""
    total = 0
    for block in holdout.outcomes:
        keys = 2 * keys_of(block.index.to_series()) + holdout.roles.labels(block).astype(np.uint64)
        total += int((draws(keys, 0) * 2**32).astype(np.int64).sum())
    return f"rows-{total % 2**32:08x}"


def without_stale_bins(options: StudyOptions, test_rows: str) -> StudyOptions:
    """Forget the bins that were learnt beside other test rows, and so may have seen these."""
    if stale := [name for name, rows in _learnt(options).items() if rows != test_rows]:
        remark(
            f"The bins of {listing(stale)} were learnt on another split or other data, so they are "
            "learnt again. To keep them as your own, delete learnt_on from the config.",
            code="bins-learnt-again",
        )
    return without_learnt_bins(options, stale)


def without_learnt_bins(options: StudyOptions, names: list[str] | None = None) -> StudyOptions:
    rules = dict(options.rules or {})
    for name in _learnt(options) if names is None else names:
        rules[name] = rules[name] | {"edges": None, "groups": None}
    return options.changed(rules=rules)


def with_rules(options: StudyOptions, rules: dict[str, Any], test_rows: str) -> StudyOptions:
    """Add these rules, and record their new bins as learnt."""
    earlier, given = _learnt(options), _digests(options.rules)
    record: dict[str, list[str]] = {}
    for name, digest in _digests(rules).items():
        if name in earlier or name not in given:
            record.setdefault(earlier.get(name, test_rows), []).append(digest)
    learnt_on = {rows: " ".join(sorted(digests)) for rows, digests in sorted(record.items())}
    return options.changed(rules=rules, learnt_on=learnt_on)


def _learnt(options: StudyOptions) -> dict[str, str]:
    """Map each column whose rule holds learnt bins to the digest of the test rows then."""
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
    """Give the given rules, with the bins of the card's columns. The strongest come first."""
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
