"""`Tape`: a table with a row for each loan and month."""

from collections.abc import Hashable, Sequence
from typing import Any

import dask.dataframe as dd
import pandas as pd

from loan_analytics.cluster.computing import current_client
from loan_analytics.cluster.partitions import as_lazy
from loan_analytics.errors import check_choice, check_whole
from loan_analytics.notes import remark, warn
from loan_analytics.progress import step
from loan_analytics.reading.dates import PERIODS
from loan_analytics.tapes import checks, labels, tables
from loan_analytics.tapes.definition import Definition
from loan_analytics.tapes.scan import Scan, scan_tape

_Values = str | float | Sequence[str | float]


class Tape:
    """Labels, vintages and roll rates from a monthly tape, whose rows may come in any order.

    The first method that is called reads the rows. Later calls reuse what it found.

    Parameters
    ----------
    rows : dask or pandas DataFrame
        A row for each loan and month. Identical repeats count once.
    id : column name
        The loan. Ids match as values do, so `007` and `7` are one loan.
    month : column name
        Dates, YYYYMM, or whole numbers of months, such as -60 to 0.
    status : column name
        The loan's state in that month: numbers, such as the months that it is late, or words.
    bad : value or list of values, optional
        The statuses that are a default. A loan defaults in its first month with one, and a later
        cure changes nothing.
    bad_from : float, optional
        Every status from this number up is a default, unless `closed` names it.
    closed : value or list of values, optional
        The statuses that close a loan.
    exit : column name, optional
        Why a loan ended. It must be blank until then.
    exit_bad : value or list of values, optional
        The exits that are a default. Any other exit closes the loan.
    start : column name, optional
        The month in which each loan began, which is age 0. By default, its first on the tape.

    Raises
    ------
    InputError
        If a column is missing or the options contradict each other. The first method that is called
        also refuses a blank id or month, rows for one loan and month that differ, and two starts
        for one loan.

    Warns
    -----
    InputWarning
        From that first method, on signs that the options do not fit the tape, such as a value of
        `bad` that no row has.

    Examples
    --------
    >>> rows = pd.DataFrame({"loan": [*"aaabbb"], "at": [1, 2, 3] * 2, "late": [0, 1, 2, 0, 0, 0]})
    >>> tape = Tape(rows, id="loan", month="at", status="late", bad_from=2)
    >>> tape.labels(months=2).compute()
      loan  start  TARGET
    0    a      1       1
    1    b      1       0
    """

    def __init__(
        self,
        rows: dd.DataFrame | pd.DataFrame,
        *,
        id: Hashable,
        month: Hashable,
        status: Hashable,
        bad: _Values = (),
        bad_from: float | None = None,
        closed: _Values = (),
        exit: Hashable | None = None,
        exit_bad: _Values = (),
        start: Hashable | None = None,
    ) -> None:
        self._rows = as_lazy(rows)
        roles = {"id": id, "month": month, "status": status, "exit": exit, "start": start}
        self._definition = Definition.from_options(
            self._rows.columns, roles, bad=bad, bad_from=bad_from, closed=closed, exit_bad=exit_bad
        )
        self._last_scan: Scan | None = None
        self._client: Any = None

    def labels(self, months: int = 12) -> dd.DataFrame:
        """Label each loan by whether it has defaulted by a given age.

        A loan is good if it has not, and either is closed or was seen at that age or later. Loans
        that vanish sooner are left out. So are all that are too young to reach the age by the
        tape's last month, defaulted or not.

        Parameters
        ----------
        months : int, default 12
            The age by which a default counts. A loan's start is age 0.

        Returns
        -------
        dask DataFrame
            The id, `start` and `TARGET` (1 for a default, else 0), sorted by id. Once computed, its
            `attrs` count the loans left out, as `too_young` and `vanished`.

        Examples
        --------
        >>> rows = pd.DataFrame({"loan": [*"aabbc"], "at": [1, 2, 1, 2, 2], "dpd": [0, 9, 0, 0, 0]})
        >>> found = Tape(rows, id="loan", month="at", status="dpd", bad_from=5).labels(1).compute()
        >>> found
          loan  start  TARGET
        0    a      1       1
        1    b      1       0
        >>> found.attrs
        {'too_young': 1, 'vanished': 0}
        """
        check_whole("months", months, 0)
        self._definition.check_names_a_default()
        scan = self._scan()
        return labels.labels(scan, months, labels.count_labels(scan, months))

    def vintages(self, period: str = "quarter") -> pd.DataFrame:
        """Follow each cohort's default rate as it ages.

        Parameters
        ----------
        period : {"month", "quarter", "year"}, default "quarter"
            The loans that start in one such period are a cohort.

        Returns
        -------
        pandas DataFrame
            A row for each `cohort` and each `age` that all of its loans could have reached, with
            its `loans`, the `defaults` and `closed` loans so far, and `rate`: defaults over loans.
            A cohort is named like `2015Q1` or, where months are numbers, after its first month.

        Examples
        --------
        >>> rows = pd.DataFrame({"loan": [*"aabb"], "at": [201501, 201502] * 2})
        >>> rows["late"] = [0, 1, 0, 0]
        >>> Tape(rows, id="loan", month="at", status="late", bad_from=1).vintages()
           cohort  age  loans  defaults  closed  rate
        0  2015Q1    0      2         0       0   0.0
        1  2015Q1    1      2         1       0   0.5
        """
        check_choice("period", period, list(PERIODS))
        self._definition.check_names_a_default()
        return tables.vintages(self._scan(), period)

    def roll_rates(self) -> pd.DataFrame:
        """Count the moves between statuses from one month to the next.

        A gap in a loan's months is no move. This method needs no definition of default.

        Returns
        -------
        pandas DataFrame
            The statuses `from` and `to`, as text; `loans`, in which a loan counts each time that it
            makes the move; and `share`, of all the moves from that status.

        Examples
        --------
        >>> rows = pd.DataFrame({"loan": [*"aabb"], "at": [1, 2, 1, 2], "late": [0, 1, 0, 0]})
        >>> Tape(rows, id="loan", month="at", status="late").roll_rates()
          from to  loans  share
        0    0  0      1    0.5
        1    0  1      1    0.5
        """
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
