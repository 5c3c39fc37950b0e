"""What `validate` returns."""

from typing import Any

from loan_analytics.findings.validation import Findings
from loan_analytics.findings.validation_tables import all_tables, summary
from loan_analytics.output import PathLike, whole_folder, write_results
from loan_analytics.progress import step
from loan_analytics.report.validation.charts import draw_all
from loan_analytics.report.validation.sections import notebook_html, report_html, validation_text

OWNED = ["summary.json", "report.html"]
OWNED += [f"tables/{name}.csv" for name in ("grades", "periods", "columns")]


class Validation:
    """The results of one validation. It needs no cluster any more.

    Attributes
    ----------
    summary : the contents of summary.json, with the `verdicts`.
    tables : name to DataFrame, as in the folder `tables`.
    """

    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self.summary, self.tables = summary(findings), all_tables(findings)

    def figures(self) -> dict[str, Any]:
        """Name to Matplotlib figure, for each chart of the report."""
        return draw_all(self._findings)

    def save(self, folder: PathLike) -> None:
        """Write the results, replacing those of an earlier run only once all are complete."""
        with step("Writing the results"), whole_folder(folder, OWNED) as draft:
            write_results(draft, self.summary, self.tables, report_html(self._findings))

    def __repr__(self) -> str:
        return validation_text(self._findings)

    def _repr_html_(self) -> str:
        return notebook_html(self._findings)
