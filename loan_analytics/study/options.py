"""The options of `run_study`, which are the flags of `run` and the keys of its file."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, model_validator

from loan_analytics.binning.rules import Rules, locate_rules, read_rules
from loan_analytics.core.columns import as_list, check_names, find_column, words_in
from loan_analytics.core.errors import (
    InputError,
    check_amounts,
    check_between,
    check_choice,
    check_one_split,
    listing,
)
from loan_analytics.core.notes import remark
from loan_analytics.core.options import (
    MAPPING,
    Codes,
    Column,
    Columns,
    Count,
    NamesColumns,
    Number,
    Positive,
    Risk,
    Share,
    Switch,
    Typed,
    Whole,
    option,
)
from loan_analytics.histories.options import Histories, HistoryTable
from loan_analytics.jobs.options import CountOptions, Files, SavedModel
from loan_analytics.models.kinds import STUDIED, Kind, ModelName
from loan_analytics.models.policy import Grades

if TYPE_CHECKING:  # the flags are built without importing dask
    from loan_analytics.jobs.inputs import LabelledLoans

_column, _model, _card, _split, _decision = (
    partial(option, group=group) for group in ("columns", "models", "cards", "split", "decisions")
)
# The options that give a column a part in the study, apart from being learnt from.
_PARTS = ["target", "id", "weekday", "by_time", "protected", "rates_by"]
_PARTS += ["weight", "amount", "benchmark", "group"]
_PROTECTED = re.compile(r"\b(sex|gender|race|racial|ethnic\w*|religio\w*)\b")
_LARGEST_SHARE = 2  # of a loan, that can be gained or lost


def _model_names(given: Any) -> list[Any]:
    for name in as_list(given):
        check_choice("Each of `models`", name, list(STUDIED))
    return list(dict.fromkeys(as_list(given)))


def _amount(given: Any) -> Any:
    with suppress(ValueError):
        given = float(given) if isinstance(given, str) else given
    if given is not None and not isinstance(given, str):
        check_between("`gain` and `loss` each", given, 0)
    return given


def _checked_histories(histories: Mapping[str, Any]) -> Mapping[str, Any]:
    for name, history in histories.items():
        if (
            isinstance(history, Mapping)
            and not HistoryTable.given(history, f"history.{name}").files
        ):
            raise InputError(f"[history.{name}] needs files, or `history` {name}=FILE beside it.")
        if not isinstance(history, Mapping) and not hasattr(history, "features"):
            raise InputError(
                f"The history {name!r} needs its key and its time. Give a History(rows, key=…), or "
                f"a table [history.{name}] in the `config`."
            )
    return histories


ModelNames = Annotated[
    ModelName | Sequence[ModelName] | None,
    PlainValidator(_model_names),
    Typed("NAME", "str or list of str", "repeated"),
]
Amount = Annotated[
    str | float | None,
    PlainValidator(_amount),
    Typed("COLUMN|NUMBER", "float or str"),
    NamesColumns(lambda given, all_: find_column(all_, given) if isinstance(given, str) else given),
]
RowLimit = Annotated[
    Annotated[Count, Field(ge=2)] | None,
    BeforeValidator(lambda rows: None if rows == "all" else rows),
    Typed("N", "int or None"),
]


class StudyOptions(CountOptions):
    models: ModelNames = _model(
        [], f"the models to compare: {', '.join(STUDIED)} (default: all)", flag="--model"
    )
    neighbors: Count = _model(5, "the number of neighbours that vote in knn")
    max_index_rows: RowLimit = _model(50_000, "the most rows that risk-knn indexes, or 'all'")
    test_size: Share = _split(0.2, "the share of test rows")
    seed: Whole = _split(47, "the seed that decides which rows are tested on")
    stratify: Switch = _split(False, "give both sides the same default rate")
    by_time: Column | None = _split(
        None, "a column of dates: train on the earliest rows, and test on the latest"
    )
    features: Columns = _model([], "learn from these columns only")
    drop: Columns = _model([], "leave these columns out of the models")
    protected: Columns = _model([], "leave these columns out, and report decisions by their groups")
    special_codes: Codes = _model(
        {}, "a column's value that is a code and no quantity, such as 999", flag="--special-code"
    )
    rates_by: Columns = _decision([], "report default rates by these columns")
    gain: Amount = _decision(None, "the gain on a good loan, or a column of those")
    loss: Amount = _decision(
        None, "the loss on a bad loan, or a column; with gain, it sets the cut-off"
    )
    keep_stages: Switch = _model(False, "also write each stage of the knn job")
    rules: Rules = option(
        {}, "each column's rules, as for `WoEBinner`: {'age': {'trend': 'falling'}}", flag=None
    )
    max_columns: Count | None = _card(None, "the most columns on a card")
    whole_points: Switch = _card(False, "give every bin a whole number of points")
    reasons_against: Literal["average", "best"] = _card(
        "average", "measure reasons from the 'average' or 'best' points"
    )
    base_score: Number = _card(600, "the score at the base odds")
    base_odds: Positive = _card(50, "good loans to one bad, at the base score")
    pdo: Positive = _card(20, "the points that double the odds")
    weight: Column | None = _column(None, "a column of sampling weights")
    amount: Column | None = _decision(
        None, "a column of loan sizes, of which gain and loss are shares"
    )
    cutoff: Risk | None = _decision(None, "the highest risk that is approved")
    grades: Grades | None = _decision(None, "each grade's highest risk; the last is 1")
    test_from: Annotated[Any, Typed("DATE", "str, date or number")] = _split(
        None, "with by_time, test on the loans from this date on"
    )
    benchmark: Columns = _column([], "columns of existing scores or grades, to compare with")
    labels: Files = _column(None, "labels to join by id, such as those of `portfolio`")
    group: Column | None = _split(
        None, "a column, such as the borrower, whose rows stay on one side and in one fold"
    )
    folds: Annotated[Count, Field(ge=2)] | None = _split(
        None, "also cross-validate on the training rows, and recommend by that"
    )
    history: Annotated[Histories, AfterValidator(_checked_histories)] = _column(
        {}, "other tables to draw features from: a History, or the files of a [history.NAME]"
    )
    against: SavedModel = _model(
        None, "a model, a saved one or a column of risks, to compare with on the test rows"
    )
    learnt_on: Annotated[Mapping[str, Any], MAPPING, Typed("", "dict")] = option(
        {}, "written by a study, to tell which bins it learnt, and where", flag=None
    )

    @model_validator(mode="after")
    def _check_options_agree(self) -> Self:
        check_amounts(*(None if each is None else 1 for each in (self.gain, self.loss)))
        numbers = [each for each in (self.gain, self.loss) if not isinstance(each, str | None)]
        check_one_split(self.stratify, self.by_time, self.test_from)
        if self.amount is not None and max(numbers, default=0) > _LARGEST_SHARE:
            raise InputError(
                f"With `amount`, `gain` and `loss` are shares of {self.amount!r}. For 60%, give "
                f"0.6."
            )
        if self.weight is not None and not any(kind.weighs for kind in self.kinds):
            able = " or ".join(name for name, kind in STUDIED.items() if kind.weighs)
            raise InputError(f"None of the `models` can use `weight`. Add {able}.")
        if self.keep_stages and (self.weight or all(kind.binned for kind in self.kinds)):
            raise InputError("`keep_stages` needs knn among the `models`, and so no `weight`.")
        return self

    @property
    def kinds(self) -> list[Kind]:
        return [STUDIED[name] for name in as_list(self.models) or STUDIED]

    @property
    def money_columns(self) -> list[str]:
        return [each for each in (self.gain, self.loss) if isinstance(each, str)]

    @property
    def split_key(self) -> str | None:
        return self.group or self.id

    @property
    def derived(self) -> dict[str, tuple[str, ...]]:
        """A map from each column that the rules define to the two that it comes from."""
        return {n: rule.derived[1:] for n, rule in read_rules(self.rules).items() if rule.derived}

    def located(self, columns: Sequence[Any]) -> Self:
        check_names(columns)
        rules = locate_rules(self.rules, columns)
        found = super().located([*columns, *self.derived]).changed(rules=rules)
        for part in _PARTS:
            for name in as_list(getattr(found, part)):
                if name in self.derived:
                    raise InputError(f"{part} needs a column of the table, but {name!r} is a rule.")
                if name == found.target and part not in ("target", "weekday", "rates_by"):
                    raise InputError(f"{name!r} is the label, so it can have no other part.")
        if found.target in found.features:
            raise InputError(f"{found.target!r} is the label, so it can have no other part.")
        traits = [n for n in found.candidates(columns) if _PROTECTED.search(words_in(n))]
        if traits := [name for name in traits if not found.insists_on(name)]:
            remark(
                f"{listing(traits)} counts as `protected`, so no model uses it. Where the law "
                "allows it, name it in `features`, or give it the rule keep = true.",
                code="protected",
            )
        found = found.changed(protected=[*found.protected, *traits])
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
        """Give the columns that may reach a model in no form."""
        reasons = dict.fromkeys(self.benchmark, "a benchmark")
        reasons |= dict.fromkeys(as_list(self.weight), "the weight")
        return reasons | dict.fromkeys(self.protected, "protected")

    def set_aside(self, columns: Sequence[str]) -> dict[str, str]:
        """Map each column that the options keep out of the models to the reason."""
        reasons = {}
        if self.features:
            reasons = {
                name: "not among the features" for name in columns if name not in self.features
            }
        if self.by_time is not None and self.by_time not in self.features:
            reasons[self.by_time] = "orders the split"
        if self.group is not None and self.group not in self.features:
            reasons[self.group] = "groups the split"
        reasons |= {n: "values the loan" for n in self.money_columns if n not in self.features}
        reasons |= dict.fromkeys(self.drop, "dropped on request") | self._barred()
        if self.id is not None:
            reasons[self.id] = "the id"
        return {name: reason for name, reason in reasons.items() if name != self.target}

    def candidates(self, columns: Sequence[str]) -> list[str]:
        aside = self.set_aside(columns)
        return [name for name in columns if name not in aside and name != self.target]

    def vouches_for(self, name: str) -> bool:
        """A column that looks like an id or a date is still used if a rule keeps or bins it."""
        rule = read_rules({name: self.rules.get(name, {})})[name]
        return rule.keep or rule.gives_bins

    def insists_on(self, name: str) -> bool:
        """Tell whether the user has said that this column may be learnt from, whatever it seems."""
        return name in self.features or bool(self.rules.get(name, {}).get("keep"))

    def in_force(self) -> Self:
        """Leave out the rules of columns that are both derived and dropped."""
        idle = self.derived.keys() & self.drop
        return self.changed(rules={n: r for n, r in self.rules.items() if n not in idle})

    def with_labels(self, joined: "LabelledLoans") -> Self:
        """The labels' `start` stays out of the models, unless `features` names it."""
        drop = self.drop
        if joined.start and not self.names_column(joined.start, among=["features", "by_time"]):
            drop = [*drop, joined.start]
        return self.changed(id=joined.id, target=joined.target, drop=drop)

    def needed(self, columns: Sequence[str]) -> list[str]:
        """Give the columns to read."""
        wanted = {name for part in _PARTS for name in as_list(getattr(self, part))}
        wanted.update(
            self.money_columns, self.candidates(columns), *self.in_force().derived.values()
        )
        return [name for name in columns if name in wanted]
