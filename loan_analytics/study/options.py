"""The options of `run_study`, which are the flags of `run` and the keys of its file."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from loan_analytics.binning.rules import locate_rules, read_rules
from loan_analytics.core.columns import as_list, check_names
from loan_analytics.core.errors import InputError, check_amounts
from loan_analytics.core.options import (
    COLUMNS,
    RISK,
    YES_OR_NO,
    between,
    choice,
    column,
    option,
    pairs,
    whole,
)
from loan_analytics.histories.options import HISTORIES
from loan_analytics.jobs.options import (
    CAP,
    DIGESTS,
    FILES,
    GRADES,
    MODELS,
    RULES,
    SAVED_MODEL,
    TIME,
    CountOptions,
)
from loan_analytics.models.kinds import STUDIED, Kind

if TYPE_CHECKING:  # the flags are built without importing dask
    from loan_analytics.jobs.inputs import LabelledLoans

_column, _model, _card, _split, _decision = (
    partial(option, group=group) for group in ("columns", "models", "cards", "split", "decisions")
)
# The options that give a column a part in the study, apart from being learnt from.
_PARTS = ["target", "id", "weekday", "by_time", "protected", "rates_by"]
_PARTS += ["weight", "amount", "benchmark", "group"]


@dataclass(frozen=True, kw_only=True)
class StudyOptions(CountOptions):
    models: Any = _model(
        None,
        MODELS,
        f"the models to compare: {', '.join(STUDIED)}; repeatable (default: all)",
        flag="--model",
    )
    neighbors: int = _model(5, whole(1, "K"), "the number of neighbours that vote in knn")
    max_index_rows: int | None = _model(
        50_000, CAP, "the most rows that risk-knn indexes, or 'all'"
    )
    test_size: float = _split(0.2, between("SHARE", 0, 1), "the share of test rows")
    seed: int = _split(47, whole(0), "the seed that decides which rows are tested on")
    stratify: bool = _split(False, YES_OR_NO, "give both sides the same default rate")
    by_time: str | None = _split(
        None, column(), "a column of dates: train on the earliest rows, and test on the latest"
    )
    features: Any = _model(None, COLUMNS, "learn from these columns only")
    drop: Any = _model(None, COLUMNS, "leave these columns out of the models")
    protected: Any = _model(
        None, COLUMNS, "leave these columns out, and report decisions by their groups"
    )
    special_codes: Any = _model(
        None,
        pairs("VALUE", several=True),
        "a column's value that is a code and no quantity, such as 999; repeatable",
        flag="--special-code",
    )
    rates_by: Any = _decision(None, COLUMNS, "report default rates by these columns")
    gain: float | None = _decision(None, between("AMOUNT", 0), "the gain on a good loan")
    loss: float | None = _decision(
        None, between("AMOUNT", 0), "the loss on a bad loan; with gain, it sets the cut-off"
    )
    keep_stages: bool = _model(False, YES_OR_NO, "also write each stage of the knn job")
    rules: Any = option(
        None,
        RULES,
        "each column's rules, as for `WoEBinner`, such as {'age': {'trend': 'falling'}}",
        flag=None,
    )
    max_columns: int | None = _card(None, whole(1), "the most columns on a card")
    whole_points: bool = _card(False, YES_OR_NO, "give every bin a whole number of points")
    reasons_against: str = _card(
        "average", choice("average", "best"), "measure reasons from the 'average' or 'best' points"
    )
    base_score: float = _card(600, between("POINTS", -math.inf), "the score at the base odds")
    base_odds: float = _card(50, between("ODDS", 0), "good loans to one bad, at the base score")
    pdo: float = _card(20, between("POINTS", 0), "the points that double the odds")
    weight: str | None = _column(None, column(), "a column of sampling weights")
    amount: str | None = _decision(
        None, column(), "a column of loan sizes, of which gain and loss are shares"
    )
    cutoff: float | None = _decision(None, RISK, "the highest risk that is approved")
    grades: Any = _decision(None, GRADES, "each grade's highest risk; the last is 1")
    test_from: Any = _split(None, TIME, "with by_time, test on the loans from this date on")
    benchmark: Any = _column(None, COLUMNS, "columns of existing scores or grades, to compare with")
    labels: Any = _column(None, FILES, "labels to join by id, such as those of `portfolio`")
    group: str | None = _split(
        None,
        column(),
        "a column, such as the borrower, whose rows stay on one side and in one fold",
    )
    folds: int | None = _split(
        None, whole(2), "also cross-validate on the training rows, and recommend by that"
    )
    history: Any = _column(
        None,
        HISTORIES,
        "other tables to draw features from: a History by name or, as a flag, the files of a "
        "[history.NAME]; repeatable",
    )
    against: Any = _model(None, SAVED_MODEL, "a saved model to compare with on the test rows")
    learnt_on: Any = option(
        None, DIGESTS, "written by a study, to tell which bins it learnt, and where", flag=None
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        check_amounts(self.gain, self.loss)
        if self.stratify and self.by_time is not None:
            raise InputError("A split is stratified or by time, not both. See stratify, by_time.")
        if self.test_from is not None and self.by_time is None:
            raise InputError(
                "test_from (--test-from) needs a column of dates: by_time (--by-time)."
            )
        if self.weight is not None and not any(kind.weighs for kind in self.kinds):
            able = " or ".join(name for name, kind in STUDIED.items() if kind.weighs)
            raise InputError(f"None of the models can use weight (--weight). Add --model {able}.")
        if self.keep_stages and all(kind.binned for kind in self.kinds):
            raise InputError("--keep-stages writes the stages of knn. Add --model knn.")
        if self.keep_stages and self.weight is not None:
            raise InputError("--keep-stages writes the stages of knn, which cannot use --weight.")

    @property
    def kinds(self) -> list[Kind]:
        return [STUDIED[name] for name in self.models or STUDIED]

    @property
    def split_key(self) -> str | None:
        return self.group or self.id

    @property
    def derived(self) -> dict[str, tuple[str, ...]]:
        """Each column that the rules define, to the two that it comes from."""
        return {n: rule.derived[1:] for n, rule in read_rules(self.rules).items() if rule.derived}

    def located(self, columns: Sequence[Any]) -> Self:
        check_names(columns)
        rules = locate_rules(self.rules, columns)
        found = replace(super().located([*columns, *self.derived]), rules=rules or None)
        for part in _PARTS:
            for name in as_list(getattr(found, part)):
                if name in self.derived:
                    raise InputError(f"{part} needs a column of the table, but {name!r} is a rule.")
                if name == found.target and part not in ("target", "weekday", "rates_by"):
                    raise InputError(f"{name!r} is the label, so it can have no other part.")
        if found.target in found.features:
            raise InputError(f"{found.target!r} is the label, so it can have no other part.")
        found._check_rules(columns)
        return found

    def _check_rules(self, columns: Sequence[str]) -> None:
        barred = {self.target: "the label"} | self._barred()
        for name, inputs in self.in_force().derived.items():
            for source in barred.keys() & inputs:
                raise InputError(
                    f"rules.{name} would bring {source!r} into the models, and that is "
                    f"{barred[source]}. Remove the rule."
                )
        kept = [name for name, rule in read_rules(self.rules).items() if rule.keep]
        aside = barred | self.set_aside(columns)
        for name in filter(aside.__contains__, kept):
            raise InputError(
                f"rules.{name}.keep is true, but other options leave the column out "
                f"({aside[name]}). Change one of them."
            )
        if len(kept) > (self.max_columns or len(kept)):
            raise InputError(
                f"The rules keep {len(kept)} columns, but max_columns is {self.max_columns}. "
                "Raise it, or keep fewer."
            )

    def _barred(self) -> dict[str, str]:
        """The columns that may reach a model in no form."""
        reasons = dict.fromkeys(self.benchmark, "a benchmark")
        reasons |= dict.fromkeys(as_list(self.weight), "the weight")
        return reasons | dict.fromkeys(self.protected, "protected")

    def set_aside(self, columns: Sequence[str]) -> dict[str, str]:
        """Column to the reason, for those that the options keep out of the models."""
        reasons = {}
        if self.features:
            reasons = {name: "not in --features" for name in columns if name not in self.features}
        if self.by_time is not None and self.by_time not in self.features:
            reasons[self.by_time] = "orders the split"
        if self.group is not None and self.group not in self.features:
            reasons[self.group] = "groups the split"
        reasons |= dict.fromkeys(self.drop, "dropped on request") | self._barred()
        if self.id is not None:
            reasons[self.id] = "the id"
        return {name: reason for name, reason in reasons.items() if name != self.target}

    def candidates(self, columns: Sequence[str]) -> list[str]:
        aside = self.set_aside(columns)
        return [name for name in columns if name not in aside and name != self.target]

    def vouches_for(self, name: str) -> bool:
        """A column that looks like an id or a date is still used if a rule keeps or bins it."""
        rule = read_rules({name: (self.rules or {}).get(name, {})})[name]
        return rule.keep or rule.gives_bins

    def in_force(self) -> Self:
        """Without the rules of columns that are both derived and dropped."""
        idle = self.derived.keys() & self.drop
        return replace(self, rules={n: r for n, r in (self.rules or {}).items() if n not in idle})

    def with_labels(self, joined: "LabelledLoans") -> Self:
        """The labels' `start` stays out of the models, unless `features` names it."""
        drop = self.drop
        if joined.start and not self.names_column(joined.start, among=["features", "by_time"]):
            drop = [*drop, joined.start]
        return replace(self, id=joined.id, target=joined.target, drop=drop)

    def needed(self, columns: Sequence[str]) -> list[str]:
        """The columns to read."""
        wanted = {name for part in _PARTS for name in as_list(getattr(self, part))}
        wanted.update(self.candidates(columns), *self.in_force().derived.values())
        return [name for name in columns if name in wanted]
