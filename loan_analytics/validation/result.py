"""What `validate` returns."""

from pathlib import Path
from typing import Any, ClassVar

from loan_analytics.report.result import ReportResult
from loan_analytics.validation.charts import draw_all
from loan_analytics.validation.report import notebook_html, report_html, validation_text
from loan_analytics.validation.tables import all_tables, summary
from loan_analytics.validation.validation import ValidationFindings


class Validation(ReportResult[ValidationFindings]):
    """The results of one validation. It needs no cluster any more.

    Attributes
    ----------
    summary : dict
        The contents of summary.json, with the `verdicts`.
    tables : dict
        From name to DataFrame, as in the folder `tables`.
    """

    _TABLES: ClassVar = ["grades", "periods", "columns", "segments", "swap_set", "migration"]

    def __init__(self, findings: ValidationFindings) -> None:
        super().__init__(findings, summary(findings), all_tables(findings))

    def _charts(self) -> dict[str, Any]:
        return draw_all(self._findings)

    def _page(self, folder: Path) -> str:
        return report_html(self._findings)

    def __repr__(self) -> str:
        return validation_text(self._findings)

    def _repr_html_(self) -> str:
        return notebook_html(self._findings)
