"""The options of `run_bayes`."""

from functools import partial
from typing import Any, Self

from pydantic import model_validator

from loan_analytics.core.errors import InputError
from loan_analytics.core.options import Column, Positive, Share, Switch, Whole, option
from loan_analytics.jobs.options import Files, JobOptions

_model = partial(option, None, group="model")


class TextOptions(JobOptions):
    predict: Files = option(None, "texts to classify: one document a line or, with text, a table")
    text: Column | None = option(None, "the input is a table, with texts in this column")
    target: Column | None = option(None, "the table's label column (default: TARGET)")
    test_size: Share | None = option(None, "hold out this share, such as 0.2, to test")
    seed: Whole = option(47, "the seed that decides which documents are held out")
    per_word: Switch = option(False, "give the label that each word alone would get")
    tokens: str | None = _model("commas (default for lines), words (for tables) or characters")
    alpha: Positive | None = _model("smoothing (default: 1)")
    prior: str | None = _model("documents (default), words or uniform")
    unknown: str | None = _model("ignore (default) or smooth a word that training never saw")

    @model_validator(mode="after")
    def _check_options_agree(self) -> Self:
        if self.target is not None and self.text is None:
            raise InputError("`target` names a table's column, so name its `text` column too.")
        return self

    def of_model(self) -> dict[str, Any]:
        names = [name for name, each in self.described().items() if each.group == "model"]
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}
