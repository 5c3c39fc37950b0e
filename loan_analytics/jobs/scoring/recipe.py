"""Score new applications with a saved model, a block at a time."""

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from loan_analytics.cluster.partitions import Rows, add_up, stream_objects, with_column
from loan_analytics.columns import ID_COLUMN, find_columns, match_column
from loan_analytics.errors import InputError
from loan_analytics.evaluation.stability import SHIFTED
from loan_analytics.jobs.inputs import read, reading_notes
from loan_analytics.jobs.scoring.blocks import ID, RISK, score_block
from loan_analytics.jobs.scoring.options import ScoringOptions
from loan_analytics.modelfile.saving import load_model
from loan_analytics.models.additive.card import REASONS
from loan_analytics.models.fitted import Fitted
from loan_analytics.output import check_writable, whole_file, write_blocks
from loan_analytics.progress import step
from loan_analytics.reading.options import ReadingOptions
from loan_analytics.values.categories import TEXT

# A small batch differs from any population by chance, so PSI may exceed its limit by this / rows.
_CHANCE_PSI = 50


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
        self._model, self._cutoff, self._out = Fitted(load_model(model)), options.cutoff, out
        if out.exists() and any(
            os.path.exists(f) and out.samefile(f) for f in [str(model), *files]
        ):
            raise InputError(f"--out would overwrite the input {out}. Choose another file.")
        if out.suffix.lower() not in (".csv", ".tsv", ".parquet"):
            raise InputError(f"--out must end in .csv, .tsv or .parquet, unlike {out}.")
        check_writable(out.parent)

        inputs, columns = self._model.inputs, read(files, reading).columns
        self._features = find_columns(columns, inputs.columns)
        self._id = options.located(columns).id or match_column(columns, inputs.id or ID_COLUMN)
        if self._id in ("risk", "points", "decision", *REASONS):
            raise InputError(f"The id column cannot be called {self._id!r}, as a result is.")
        # Text stays text, even where this week's values all look like numbers.
        dtypes = ({} if self._id is None else {self._id: "id"}) | dict.fromkeys(inputs.text, "text")
        self._loans = read(files, reading, dtypes=dtypes, special_codes=inputs.special_codes)

    def run(self) -> tuple[int, list[str]]:
        """Write the scores. Returns the number of rows, and any notes."""
        model, baseline, rows = self._model, self._model.baseline, 0
        counts: list[list[np.ndarray]] = []

        def finished() -> Iterator[pd.DataFrame]:
            nonlocal rows
            score = partial(score_block, model.log_odds, model.card, baseline)
            for block, found in stream_objects(score, self._prepared):
                if self._id is None:
                    block.insert(0, ID, rows + np.arange(len(block)))
                if self._cutoff is not None:
                    decisions = np.where(block["risk"] > self._cutoff, "decline", "approve")
                    block["decision"] = pd.array(decisions, dtype=TEXT)
                rows += len(block)
                counts[:] = [add_up([*counts, found])]
                yield block.rename(columns={ID: self._id or "row"})

        with whole_file(self._out) as draft, step("Scoring"):
            write_blocks(finished(), draft)
            risks, *columns = counts[0]
            drift = model.column_psi(columns)
        drift = pd.concat([pd.Series({"the score": baseline.risk_psi(risks)}), drift])
        notes = reading_notes(self._loans)
        shifted = drift[drift > SHIFTED + _CHANCE_PSI / rows].sort_values(ascending=False)
        if shifted.empty:
            return rows, notes
        where = ", ".join(f"{name} {psi:.2f}" for name, psi in shifted[:10].items())
        return rows, [
            *notes,
            f"These applicants have drifted from the training rows, so their risks may be off. "
            f"PSI above {SHIFTED}: {where}.",
        ]

    def _prepared(self) -> Rows:
        X = self._loans[self._features]
        rows = self._model.prepared(X)
        if self._model.log_odds is None:
            rows = with_column(rows, RISK, self._model.risks(X))
        return rows if self._id is None else with_column(rows, ID, self._loans[self._id])
