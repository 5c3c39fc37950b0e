"""Score new applications with a saved model, a block at a time."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from loan_analytics.cluster.computing import stream
from loan_analytics.cluster.partitions import Rows, with_column
from loan_analytics.columns import ID_COLUMN, TEXT, find_column, find_columns, match_column
from loan_analytics.errors import InputError, check_share, listing
from loan_analytics.evaluation.stability import SHIFTED, baseline_of, column_stability, last_step
from loan_analytics.models.additive.scorecard import Scorecard
from loan_analytics.models.additive.terms import REASONS
from loan_analytics.output import check_writable, whole_file, write_blocks
from loan_analytics.progress import step

# A small batch differs from any population by chance, so PSI may exceed its limit by this / rows.
_CHANCE_PSI = 50


class Scoring:
    """Checks its inputs when made, so that mistakes show before a cluster starts."""

    def __init__(
        self, model: Any, read: Callable[..., Rows], id: str | None, cutoff: float | None, out: Path
    ) -> None:
        """`read` is `read_loans` with its paths and options bound."""
        if out.suffix.lower() not in (".csv", ".tsv", ".parquet"):
            raise InputError(f"--out must end in .csv, .tsv or .parquet, unlike {out}.")
        check_writable(out.parent)
        if cutoff is not None:
            check_share("--cutoff", cutoff)
        self._model, self._cutoff, self._out = model, cutoff, out
        self._baseline = baseline_of(model)
        if len(model.classes_) != 2:
            raise InputError(
                f"A risk needs two classes, and the model has {listing(model.classes_)}."
            )
        first = model
        while hasattr(first, "steps"):
            first = first[0]
        if not hasattr(first, "feature_names_in_"):
            raise InputError(
                "This model was fitted on columns with no names, so none can be found."
            )

        columns = read().columns
        self._features = find_columns(columns, first.feature_names_in_)
        usual_id = match_column(columns, first._reading.get("id") or ID_COLUMN)
        self._id = usual_id if id is None else find_column(columns, id)
        if self._id in ("risk", "points", "decision", *REASONS):
            raise InputError(f"The id column cannot be called {self._id!r}, as a result is.")
        # Text stays text, even where this week's values all look like numbers.
        bins = first._binning.bins if hasattr(first, "_binning") else []
        dtypes = {} if self._id is None else {self._id: "id"}
        dtypes |= {column.name: "text" for column in bins if column.edges is None}
        self.loans = read(dtypes=dtypes, special_codes=first._reading["special_codes"])

    def run(self) -> tuple[int, list[str]]:
        """Write the scores. Returns the number of rows, and any warning of drift."""
        rows, risk_counts = 0, self._baseline.count_risks([])

        def finished() -> Iterator[pd.DataFrame]:
            nonlocal rows, risk_counts
            for block in stream(self._scores):
                if self._id is None:
                    block.insert(0, "row", rows + np.arange(len(block)))
                if self._cutoff is not None:
                    decisions = np.where(block["risk"] > self._cutoff, "decline", "approve")
                    block["decision"] = pd.array(decisions, dtype=TEXT)
                rows += len(block)
                risk_counts += self._baseline.count_risks(block["risk"])
                yield block

        with whole_file(self._out) as draft:
            with step("Scoring"):
                write_blocks(finished(), draft)
            with step("Checking for drift"):
                drift = column_stability(self._model, self.loans[self._features])
        drift = pd.concat([pd.Series({"the score": self._baseline.risk_psi(risk_counts)}), drift])
        shifted = drift[drift > SHIFTED + _CHANCE_PSI / rows].sort_values(ascending=False)
        if shifted.empty:
            return rows, []
        where = ", ".join(f"{name} {psi:.2f}" for name, psi in shifted[:10].items())
        return rows, [
            f"These applicants have drifted from the training rows, so their risks may be off. "
            f"PSI above {SHIFTED}: {where}."
        ]

    def _scores(self) -> Rows:
        ids = [] if self._id is None else [self._id]
        loans = self.loans[list(dict.fromkeys(ids + self._features))]
        X = loans[self._features]
        results = {"risk": self._model.predict_proba(X).iloc[:, -1]}
        card, X = last_step(self._model, X)
        if isinstance(card, Scorecard):
            reasons = card.reasons(X)
            results |= {"points": card.points(X).sum(axis=1)} | {n: reasons[n] for n in REASONS}
        scores = loans[ids]
        for name, values in results.items():
            scores = with_column(scores, name, values)
        return scores
