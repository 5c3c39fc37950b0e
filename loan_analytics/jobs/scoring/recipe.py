"""Score new applications with a saved model, a block at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.cluster.partitions import Rows, add_up, stream_objects, with_column
from loan_analytics.columns import ID_COLUMN, find_columns, match_column
from loan_analytics.errors import InputError
from loan_analytics.jobs.inputs import first_look, read
from loan_analytics.jobs.scoring.blocks import ID
from loan_analytics.jobs.scoring.frames import rows_for, scorer_of, with_cutoff
from loan_analytics.jobs.scoring.notes import batch_notes
from loan_analytics.jobs.scoring.options import ScoringOptions
from loan_analytics.modelfile.saving import load_model
from loan_analytics.models.fitted import Fitted
from loan_analytics.output import check_not_input, check_writable, whole_file, write_blocks
from loan_analytics.progress import step
from loan_analytics.reading.options import ReadingOptions
from loan_analytics.values.categories import TEXT


class Scoring:
    """Checks its inputs when made, so that mistakes show before a cluster starts."""

    def __init__(
        self,
        model: Path,
        files: list[str],
        out: Path,
        reading: ReadingOptions,
        options: ScoringOptions,
    ) -> None:
        self._model, self._out = Fitted(load_model(model)), out
        check_not_input("--out", out, [model, *files])
        if out.suffix.lower() not in (".csv", ".tsv", ".parquet"):
            raise InputError(f"--out must end in .csv, .tsv or .parquet, unlike {out}.")
        check_writable(out.parent)

        table = first_look(files, reading)  # while it lives, an archive is not unpacked again
        inputs, columns = self._model.inputs, table.columns
        self._features = find_columns(columns, inputs.columns)
        self._scorer = with_cutoff(scorer_of(self._model), options.cutoff)
        self._id = options.located(columns).id or match_column(columns, inputs.id or ID_COLUMN)
        if self._id in self._scorer.names:
            raise InputError(f"The id column cannot be called {self._id!r}, as a result is.")
        types, codes = inputs.reading(columns)
        if self._id is not None and types.get(self._id) != "text":
            types[self._id] = "id"
        types = dict.fromkeys(columns, "text") | types  # the rest need no notes
        self._loans = read(files, reading, dtypes=types, special_codes=codes)

    def run(self) -> tuple[int, list[str]]:
        """Write the scores. Returns the number of rows, and any notes."""
        rows = 0
        counts: list[dict[str, Any]] = []

        def finished() -> Iterator[pd.DataFrame]:
            nonlocal rows
            for block, found in stream_objects(self._scorer.scores_and_counts, self._rows):
                if self._id is None:
                    block.insert(0, ID, rows + np.arange(len(block)))
                rows += len(block)
                counts[:] = [add_up([*counts, found])]
                if self._out.suffix.lower() == ".parquet":  # which would keep them categorical
                    block = block.astype(dict.fromkeys(block.select_dtypes("category"), TEXT))
                yield block.rename(columns={ID: self._id or "row"})

        with whole_file(self._out) as draft, step("Scoring"):
            write_blocks(finished(), draft)
            if not rows:
                raise InputError("There are no rows to score.")
            notes = batch_notes(self._scorer, counts[0], rows)
        return rows, notes

    def _rows(self) -> Rows:
        X = self._loans[self._features or list(self._loans.columns[:1])]
        rows = rows_for(self._scorer, self._model, X)
        return rows if self._id is None else with_column(rows, ID, self._loans[self._id])
