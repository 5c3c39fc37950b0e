"""`Tape`: a table with a row for each loan and month."""

from typing import Any

import dask.dataframe as dd
import pandas as pd

from loan_analytics.cluster.computing import current_client
from loan_analytics.cluster.partitions import Rows, as_lazy
from loan_analytics.errors import check_choice, check_whole
from loan_analytics.notes import remark, warn
from loan_analytics.progress import step
from loan_analytics.reading.dates import PERIODS
from loan_analytics.tapes import checks, labels, tables
from loan_analytics.tapes.definition import Definition
from loan_analytics.tapes.scan import Scan, scan_tape


class Tape:
    """Labels, vintages and roll rates from a monthly tape, whose rows may come in any order.

    The first method that is called reads the rows. Later calls reuse what it found.

    Parameters
    ----------
    rows : a dask or pandas DataFrame.
    id, month, status : its columns. Months are dates, YYYYMM, or whole numbers of months.
    bad, bad_from : the statuses that are a default, and the number from which all are.
    closed : the statuses that close a loan.
    exit, exit_bad : a column that is blank until a loan ends, and its values that are a default.
        Any other value closes the loan.
    start : a column with each loan's first month. Without it, that is its first on the tape.

    >>> rows = pd.DataFrame({"loan": [*"aaabbb"], "at": [1, 2, 3] * 2, "late": [0, 1, 2, 0, 0, 0]})
    >>> Tape(rows, id="loan", month="at", status="late", bad_from=2).labels(months=2).compute()
      loan  start  TARGET
    0    a      1       1
    1    b      1       0
    """

    def __init__(
        self,
        rows: Rows,
        *,
        id: Any,
        month: Any,
        status: Any,
        bad: Any = (),
        bad_from: float | None = None,
        closed: Any = (),
        exit: Any = None,
        exit_bad: Any = (),
        start: Any = None,
    ) -> None:
        self._rows = as_lazy(rows)
        roles = {"id": id, "month": month, "status": status, "exit": exit, "start": start}
        self._definition = Definition.from_options(
            self._rows.columns, roles, bad=bad, bad_from=bad_from, closed=closed, exit_bad=exit_bad
        )
        self._last_scan: Scan | None = None
        self._client: Any = None

    def labels(self, months: int = 12) -> dd.DataFrame:
        """The id, `start` and `TARGET`: 1 for a default at this age or earlier.

        Loans that vanish sooner without closing are left out. So are all that are too young to
        reach this age by the tape's last month, defaulted or not. The computed frame's `attrs`
        count them, as `vanished` and `too_young`.
        """
        check_whole("months", months, 0)
        self._definition.check_names_a_default()
        scan = self._scan()
        return labels.labels(scan, months, labels.count_labels(scan, months))

    def vintages(self, period: str = "quarter") -> pd.DataFrame:
        """For each cohort and age: `loans`, `defaults` and `closed` so far, and the `rate`."""
        check_choice("period", period, list(PERIODS))
        self._definition.check_names_a_default()
        return tables.vintages(self._scan(), period)

    def roll_rates(self) -> pd.DataFrame:
        """The `loans` that go `from` a status `to` one in the next month, and their `share`."""
        return tables.roll_rates(self._scan())

    def _scan(self) -> Scan:
        # A scan lives on a cluster, so another cluster needs its own.
        if self._last_scan is None or self._client is not current_client():
            with step("Reading the tape"):
                self._last_scan = scan_tape(self._rows, self._definition)
            self._client = current_client()
            warn(*checks.warnings(self._last_scan))
            if self._definition.names_a_default:
                remark(*checks.unnamed_statuses(self._last_scan))
        return self._last_scan
