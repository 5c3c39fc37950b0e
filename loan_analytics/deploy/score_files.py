"""Score new applications with a saved model, a block at a time."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from loan_analytics.cluster.alignment import with_column
from loan_analytics.cluster.partitions import Rows, add_up, stream_objects
from loan_analytics.core.columns import ID_COLUMN, find_columns, match_column
from loan_analytics.core.errors import InputError
from loan_analytics.core.notes import warn
from loan_analytics.core.output import whole_file, write_blocks
from loan_analytics.core.overwriting import FileKind
from loan_analytics.core.progress import step
from loan_analytics.core.values import TEXT
from loan_analytics.deploy.options import ScoringOptions
from loan_analytics.estimators.inputs import Inputs
from loan_analytics.jobs.inputs import first_look
from loan_analytics.jobs.scoring import ID, Scorer
from loan_analytics.models.cards import REASONS
from loan_analytics.models.fitted import Fitted
from loan_analytics.reading.loans import read_table
from loan_analytics.reading.options import ReadingOptions


def _holds_scores(path: Path) -> bool:
    """An id, and then our results alone: a table to which a user has added columns is theirs."""
    if path.suffix.lower() == ".parquet":
        names = pq.read_schema(path).names
    else:
        sep = "\t" if path.suffix.lower() == ".tsv" else ","
        names = list(pd.read_csv(path, sep=sep, nrows=0).columns)
    always = {"risk", "unfamiliar"}
    return always <= set(names[1:]) <= always | {"points", "decision", "grade", *REASONS}


SCORES_FILE = FileKind("a file of scores", _holds_scores)


def read_applications(
    files: Any,
    reading: ReadingOptions,
    options: Any,
    inputs: Inputs,
    also: dict[str, str] | None = None,
) -> tuple[Rows, Any]:
    """With each column read as the model learnt it, and the options with the id that is found.

    `also` has the types of further columns that the job needs, if the files have them.
    """
    table = first_look(files, reading)  # while it lives, an archive is not unpacked again
    columns = table.columns
    types, codes = inputs.reading(columns)
    id = options.located(columns).id or match_column(columns, inputs.id or ID_COLUMN)
    if id is not None and types.get(id) != "text":
        types[id] = "id"
    for name, kind in (also or {}).items():
        if (own := match_column(columns, name)) and (kind == "text" or own not in types):
            types[own] = kind  # a model takes its numbers as text too
    types = dict.fromkeys(columns, "text") | types  # the rest need no notes
    return read_table(files, reading, dtypes=types, special_codes=codes), replace(options, id=id)


class Scores:
    """The scores of a table. They may outgrow the client, so saving works them out."""

    def __init__(self, loans: Rows, options: ScoringOptions, model: Fitted) -> None:
        self._loans, self._model, self._id = loans, model, options.id
        self._scorer = Scorer(model.raw_predictor).with_cutoff(options.cutoff)
        if self._id in self._scorer.names:
            raise InputError(f"The id column cannot be called {self._id!r}, as a result is.")
        self._rows = 0

    def save(self, path: Path) -> None:
        with whole_file(path, SCORES_FILE) as draft, step("Scoring"):
            write_blocks(self._blocks(as_text=path.suffix.lower() == ".parquet"), draft)

    def __repr__(self) -> str:
        return f"Scored {self._rows:,} applications"

    def _blocks(self, as_text: bool) -> Iterator[pd.DataFrame]:
        """Words travel as categories, which Parquet would keep unless they are made text."""
        self._rows, counts = 0, None
        for block, found in stream_objects(self._scorer.scores_and_counts, self._inputs):
            if self._id is None:
                block.insert(0, ID, self._rows + np.arange(len(block)))
            self._rows += len(block)
            counts = found if counts is None else add_up([counts, found])
            if as_text:
                block = block.astype(dict.fromkeys(block.select_dtypes("category"), TEXT))
            yield block.rename(columns={ID: self._id or "row"})
        if counts is None or not self._rows:
            raise InputError("There are no rows to score.")
        warn(*self._scorer.notes(counts, self._rows))

    def _inputs(self) -> Rows:
        features = find_columns(self._loans.columns, self._model.inputs.columns)
        X = self._loans[features or list(self._loans.columns[:1])]
        rows = self._model.raw_rows(X)
        return rows if self._id is None else with_column(rows, ID, self._loans[self._id])
