"""`forecast`, top to bottom."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from loan_analytics.cluster.alignment import with_column
from loan_analytics.cluster.computing import persist
from loan_analytics.cluster.origins import origin_of
from loan_analytics.cluster.partitions import Rows, map_objects, stream_objects, tally, unboxing
from loan_analytics.core.columns import LABELS
from loan_analytics.core.errors import InputError
from loan_analytics.core.notes import collect_notes, warn
from loan_analytics.core.output import write_blocks
from loan_analytics.core.progress import step
from loan_analytics.jobs.histories import with_features
from loan_analytics.jobs.inputs import job_notes
from loan_analytics.jobs.label_join import join_labels
from loan_analytics.jobs.scoring import ID
from loan_analytics.lifetime.blocks import forecast_block, loans_of, totals_of
from loan_analytics.lifetime.forecast_options import ForecastOptions
from loan_analytics.lifetime.forecasting import with_terms
from loan_analytics.lifetime.hazards import RESULTS
from loan_analytics.lifetime.lifetime import ForecastFindings
from loan_analytics.lifetime.report import forecast_html
from loan_analytics.lifetime.scorecard import hazards_of, inputs_of
from loan_analytics.report.result import ReportResult


class Forecast(ReportResult[ForecastFindings]):
    """Its loans stay on the cluster, so save it before that closes."""

    _TABLES: ClassVar = ["months"]
    _OTHER_FILES: ClassVar = ["loans.parquet"]

    def __init__(self, findings: ForecastFindings, blocks: Rows, id: str | None) -> None:
        super().__init__(findings, findings.summary(), {"months": findings.months})
        self._blocks, self._id = blocks, id

    def _page(self, folder: Path) -> str:
        return forecast_html(self._findings)

    def _write_other_files(self, draft: Path) -> None:
        write_blocks(self._loans(), draft / "loans.parquet")

    def _loans(self) -> Iterator[pd.DataFrame]:
        rows = 0
        for block in stream_objects(unboxing(loans_of), lambda: self._blocks):
            if self._id is None:
                block = block.copy(deep=False)
                block.insert(0, ID, rows + np.arange(len(block)))
            rows += len(block)
            yield block.rename(columns={ID: self._id or "row"})

    def __repr__(self) -> str:
        return self._findings.text()


def forecast_book(
    loans: Rows, options: ForecastOptions, model: Any, histories: dict[str, Rows]
) -> Forecast:
    hazards, origin, terms, id = hazards_of(model), origin_of(loans), options.terms, options.id
    if id in [*RESULTS, "unfamiliar"]:
        raise InputError(f"The id column cannot be called {id!r}, as a result is.")
    with job_notes(loans) as notes:
        if options.labels is not None:
            with step("Joining the open loans"), collect_notes() as mismatches:
                types = options.term_columns
                texts = [name for name, kind in types.items() if kind == "text"]
                joined = join_labels(
                    loans, options.labels, id=id, target=None, also=list(types), as_text=texts
                )
            warn(*mismatches.texts)  # a loan that is left out or repeated changes the totals
            loans, id, terms = joined.rows, joined.id, [joined.also.get(t, t) for t in terms]
        if "definition" in origin_of(loans).get(LABELS, {}):
            raise InputError(
                "These loans come with their outcomes, so some have ended. Of the files that "
                "`portfolio` writes, give open.parquet."
            )
        loans = with_features(loans, inputs_of(model), histories)
        rows = with_terms(model, loans, terms)
        rows = rows if id is None else with_column(rows, ID, loans[id])
        with step("Forecasting"):
            (blocks,) = persist(map_objects(partial(forecast_block, hazards, options.stress), rows))
            totals = tally(unboxing(totals_of), blocks)
        if not totals.loans:
            raise InputError("There are no loans to forecast.")
        if totals.unfamiliar:
            warn(
                f"{totals.unfamiliar:,} of {totals.loans:,} loans have a category that training "
                "never saw, or a blank where it had next to none. Their risks may be off: see the "
                "column `unfamiliar`."
            )
        months = totals.months[: max(1, len(np.trim_zeros(totals.months.sum(axis=1), "b")))]
        table = pd.DataFrame(
            months, columns=["defaults", "balance", "loss", "loss_beyond_evidence"]
        )
        table.insert(0, "month", table.index + 1)
        findings = ForecastFindings(
            loans=totals.loans,
            balance=totals.balance,
            months=table,
            evidence=hazards.evidence,
            notes=notes,
            options=options.shown(),
            origin=origin,
        )
    return Forecast(findings, blocks, id)
