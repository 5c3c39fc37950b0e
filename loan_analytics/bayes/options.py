"""The options of `bayes`."""

from dataclasses import dataclass
from functools import partial
from typing import Any

from loan_analytics.core.errors import InputError
from loan_analytics.core.options import SWITCH, Form, Options, between, column, option, text, whole

_model = partial(option, None, group="model")


@dataclass(frozen=True, kw_only=True)
class TextOptions(Options):
    predict: str | None = option(None, text("FILE"), "one document a line or, with --text, a table")
    text: str | None = option(None, column(), "the input is a table, with texts in this column")
    target: str | None = option(None, column(), "the table's label column (default: TARGET)")
    test_size: float | None = option(
        None, between("SHARE", 0, 1), "hold out this share, such as 0.2, to test"
    )
    seed: int = option(47, whole(0), "for --test-size")
    per_word: bool = option(False, SWITCH, "give the label that each word alone would get")
    tokens: str | None = _model(
        Form(), "commas (default for lines), words (default for tables) or characters"
    )
    alpha: float | None = _model(between("ALPHA", 0), "smoothing (default: 1)")
    prior: str | None = _model(Form(), "documents (default), words or uniform")
    unknown: str | None = _model(
        Form(), "ignore (default) or smooth a word that training never saw"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.target is not None and self.text is None:
            raise InputError("--target names a table's column, so name its --text column too.")

    def of_model(self) -> dict[str, Any]:
        given = {o.name: getattr(self, o.name) for o in self.described() if o.group == "model"}
        return {name: value for name, value in given.items() if value is not None}
