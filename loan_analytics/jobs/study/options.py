"""The options of `run_study`, which are the flags of `run`."""

import math
from argparse import ArgumentTypeError
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from loan_analytics.columns import as_list
from loan_analytics.errors import InputError, check_amounts, check_choice, check_whole
from loan_analytics.jobs.options import CountOptions
from loan_analytics.models.kinds import STUDIED, Kind
from loan_analytics.options import (
    COLUMNS,
    SWITCH,
    YES_OR_NO,
    Form,
    between,
    choice,
    column,
    option,
    pairs,
    whole,
)


def _model_names(label: str, names: Any) -> list[str]:
    for name in as_list(names):
        check_choice("A model", name, list(STUDIED))
    return list(dict.fromkeys(as_list(names)))


def _cap(typed: str) -> int | None:
    if typed != "all" and not typed.isdecimal():
        raise ArgumentTypeError(f"{typed!r} is neither a number of rows nor 'all'")
    return None if typed == "all" else int(typed)


def _checked_cap(label: str, rows: Any) -> Any:
    if rows is not None:
        check_whole(label, rows, 2)
    return rows


_MODELS = Form({"action": "append", "metavar": "NAME"}, _model_names)
_CAP = Form({"type": _cap, "metavar": "N"}, _checked_cap)
_column, _model, _card, _split, _decision = (
    partial(option, group=group) for group in ("columns", "models", "cards", "split", "decisions")
)


@dataclass(frozen=True, kw_only=True)
class StudyOptions(CountOptions):
    models: Any = _model(
        None, _MODELS, f"{', '.join(STUDIED)}; repeatable (default: all)", flag="--model"
    )
    neighbors: int = _model(5, whole(1, "K"), "for knn")
    max_index_rows: int | None = _model(
        50_000, _CAP, "the most rows that risk-knn indexes, or 'all'"
    )
    test_size: float = _split(0.2, between("SHARE", 0, 1), "the share of test rows")
    seed: int = _split(47, whole(0), "decides each row's side")
    stratify: bool = _split(False, SWITCH, "give both sides the same default rate")
    by_time: str | None = _split(None, column(), "train on the earliest rows")
    features: Any = _model(None, COLUMNS, "use only these columns")
    drop: Any = _model(None, COLUMNS, "leave these columns out")
    protected: Any = _model(None, COLUMNS, "leave these out, and report results by their groups")
    special_codes: Any = _model(
        None,
        pairs("VALUE", several=True),
        "a value that is a code, not a quantity; repeatable",
        flag="--special-code",
    )
    rates_by: Any = _decision(None, COLUMNS, "report default rates by these columns")
    gain: float | None = _decision(None, between("AMOUNT", 0), "the gain on a good loan")
    loss: float | None = _decision(None, between("AMOUNT", 0), "the loss on a bad one")
    keep_stages: bool = option(False, SWITCH, "also write each stage of the knn job")
    rules: Any = option(None, Form(), None)
    max_columns: int | None = _card(None, whole(1), "the most columns on a card")
    whole_points: bool = _card(False, YES_OR_NO, "give every bin a whole number of points")
    reasons_against: str = _card(
        "average", choice("average", "best"), "measure reasons from the 'average' or 'best' points"
    )
    base_score: float = _card(600, between("POINTS", -math.inf), "the score at the base odds")
    base_odds: float = _card(50, between("ODDS", 0), "good loans to one bad, at the base score")
    pdo: float = _card(20, between("POINTS", 0), "the points that double the odds")
    weight: str | None = _column(None, column(), "sampling weights")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_amounts(self.gain, self.loss)
        if self.keep_stages and all(kind.binned for kind in self.kinds):
            raise InputError("--keep-stages writes the stages of knn. Add --model knn.")

    @property
    def kinds(self) -> list[Kind]:
        return [STUDIED[name] for name in self.models or STUDIED]

    def located(self, columns: Sequence[Any]) -> Self:
        if not all(isinstance(name, str) for name in columns):
            raise InputError("Every column needs a name that is text.")
        found = super().located(columns)
        if found.target in (found.id, found.by_time, *found.features, *found.protected):
            raise InputError(f"{found.target!r} is the label, so it can have no other part.")
        return found

    def set_aside(self, columns: Sequence[str]) -> dict[str, str]:
        """Column to the reason, for those that the options keep out of the models."""
        reasons = {}
        if self.features:
            reasons = {name: "not in --features" for name in columns if name not in self.features}
        if self.by_time is not None and self.by_time not in self.features:
            reasons[self.by_time] = "orders the split"
        reasons |= dict.fromkeys(self.drop, "dropped on request")
        reasons |= dict.fromkeys(self.protected, "protected")
        if self.id is not None:
            reasons[self.id] = "the id"
        return {name: reason for name, reason in reasons.items() if name != self.target}

    def candidates(self, columns: Sequence[str]) -> list[str]:
        aside = self.set_aside(columns)
        return [name for name in columns if name not in aside and name != self.target]

    def needed(self, columns: Sequence[str]) -> list[str]:
        """The columns to read."""
        others = [self.target, self.id, self.weekday, self.by_time, *self.protected, *self.rates_by]
        wanted = {*self.candidates(columns), *others}
        return [name for name in columns if name in wanted]
