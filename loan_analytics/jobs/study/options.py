"""A study's options, checked against the table before any work starts."""

from dataclasses import dataclass
from typing import Any

from loan_analytics.book.census import find_weekday
from loan_analytics.book.labels import NAME_TARGET, Outcomes
from loan_analytics.columns import ID_COLUMN, as_list, find_column, match_column
from loan_analytics.errors import InputError, check_between, check_choice, check_whole
from loan_analytics.evaluation.metrics import check_amounts

MODELS = ["knn", "binned-bayes", "scorecard", "risk-knn"]


@dataclass
class Options:
    """See `run_study`. Column names are spelt as the table spells them."""

    columns: list[str]
    target: Any
    id: Any
    weekday: Any
    bad: Any
    good: Any
    models: Any
    neighbors: int
    max_index_rows: int | None
    test_size: float
    seed: int
    stratify: bool
    by_time: Any
    features: Any
    drop: Any
    protected: Any
    special_codes: Any
    rates_by: Any
    gain: float | None
    loss: float | None
    keep_stages: bool

    def __post_init__(self) -> None:
        columns = self.columns
        if not all(isinstance(name, str) for name in columns):
            raise InputError("Every column needs a name that is text.")
        self.target = find_column(columns, self.target, NAME_TARGET)
        self.id = (
            match_column(columns, ID_COLUMN) if self.id is None else find_column(columns, self.id)
        )
        self.weekday = find_weekday(columns, self.weekday)
        self.by_time = None if self.by_time is None else find_column(columns, self.by_time)
        self.features, self.drop, self.protected, self.rates_by = (
            list(dict.fromkeys(find_column(columns, name) for name in as_list(names)))
            for names in (self.features, self.drop, self.protected, self.rates_by)
        )
        self.special_codes = {
            find_column(columns, name): as_list(codes)
            for name, codes in (self.special_codes or {}).items()
        }
        self.outcomes = Outcomes.of(self.bad, self.good)
        self.models_named = bool(as_list(self.models))
        self.models = list(dict.fromkeys(as_list(self.models) or MODELS))
        for model in self.models:
            check_choice("A model", model, MODELS)
        check_whole("neighbors (--neighbors)", self.neighbors, 1)
        check_whole("seed (--seed)", self.seed, 0)
        if self.max_index_rows is not None:
            check_whole("max_index_rows (--max-index-rows)", self.max_index_rows, 2)
        check_between("test_size (--test-size)", self.test_size, 0, 1)
        check_amounts(self.gain, self.loss)
        if self.target in (self.id, self.by_time, *self.features, *self.protected):
            raise InputError(f"{self.target!r} is the label, so it can have no other part.")
        if self.keep_stages and "knn" not in self.models:
            raise InputError("--keep-stages writes the stages of knn. Add --model knn.")

    def set_aside(self) -> dict[str, str]:
        """Column to the reason, for those that the options keep out of the models."""
        reasons = {}
        if self.features:
            reasons = {
                name: "not in --features" for name in self.columns if name not in self.features
            }
        if self.by_time is not None and self.by_time not in self.features:
            reasons[self.by_time] = "orders the split"
        reasons |= dict.fromkeys(self.drop, "dropped on request")
        reasons |= dict.fromkeys(self.protected, "protected")
        if self.id is not None:
            reasons[self.id] = "the id"
        return {name: reason for name, reason in reasons.items() if name != self.target}

    def candidates(self) -> list[str]:
        aside = self.set_aside()
        return [name for name in self.columns if name not in aside and name != self.target]

    def needed(self) -> list[str]:
        """The columns to read."""
        others = [self.target, self.id, self.weekday, self.by_time, *self.protected, *self.rates_by]
        wanted = {*self.candidates(), *others}
        return [name for name in self.columns if name in wanted]

    def shown(self) -> dict[str, Any]:
        """Those that are set, for the report."""
        return {
            name: value
            for name in self.__dataclass_fields__
            if name != "columns"
            and (value := getattr(self, name)) is not False
            and (as_list(value) or name == "max_index_rows")
        }
