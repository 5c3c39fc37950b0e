"""`Tape`: a table with a row for each loan and month."""

from typing import Any

import dask.dataframe as dd
import pandas as pd

from loan_analytics.cluster.computing import current_client
from loan_analytics.cluster.partitions import as_lazy
from loan_analytics.core.errors import check_choice, check_whole, refuse
from loan_analytics.core.notes import remark, warn
from loan_analytics.core.options import documented
from loan_analytics.core.progress import step
from loan_analytics.reading.dates import PERIODS
from loan_analytics.report.chart import plot_named
from loan_analytics.tapes import checks, labels, tables
from loan_analytics.tapes.options import Definition
from loan_analytics.tapes.report import calendar_charts, roll_charts, vintage_charts
from loan_analytics.tapes.scan import Scan, Schedule, scan_tape


@documented(Definition)
class Tape:
    """Labels, lifetimes, vintages and roll rates from a monthly tape, with its rows in any order.

    The first method that is called reads the rows. Later calls reuse what it found, except that
    `snapshots` reads them again for dates that it has not had.

    Parameters
    ----------
    rows : dask or pandas DataFrame
        A row for each loan and month. Identical repeats count once.
    {options}

    Raises
    ------
    InputError
        If a column is missing or the options contradict each other. The first method that is called
        also refuses a blank id or month, rows for one loan and month that differ, and two starts
        for one loan. A method refuses a definition that would bias its result, as where many
        loans vanish unexplained.

    Examples
    --------
    >>> rows = pd.DataFrame({"loan": [*"aaabbb"], "at": [1, 2, 3] * 2, "late": [0, 1, 2, 0, 0, 0]})
    >>> tape = Tape(rows, id="loan", month="at", status="late", bad_from=2)
    >>> tape.labels(months=2).compute()
      loan  start  TARGET
    0    a      1       1
    1    b      1       0
    """

    def __init__(self, rows: dd.DataFrame | pd.DataFrame, **options: Any) -> None:
        self._rows = as_lazy(rows)
        self._definition = Definition.given(options).located(list(self._rows.columns))
        self._last_scan: Scan | None = None
        self._client: Any = None

    def labels(self, months: int = 12) -> dd.DataFrame:
        """Label each loan by whether it has defaulted by a given age.

        A loan is good if it has not, and either is closed or was seen at that age or later. Loans
        that vanish sooner are left out. So are all that are too young to reach the age by the
        tape's last month, defaulted or not, and those first seen over two months late.

        Parameters
        ----------
        months : int, default 12
            The age by which a default counts. A loan's start is age 0.

        Returns
        -------
        dask DataFrame
            The id, `start` and `TARGET` (1 for a default, else 0), sorted by id. Once computed, its
            `attrs` count the loans left out, as `too_young` and `vanished` and, if there are any,
            as `joined_late`, `inactive` and `indeterminate`.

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
        counts = labels.count_labels(scan, months)
        self._check(checks.vanishing_within(scan, counts))
        return labels.labels(scan, months, counts)

    def lifetimes(self) -> dd.DataFrame:
        """Say for how long each loan was followed, and how that ended.

        Returns
        -------
        dask DataFrame
            The id, `start`, `entry` (its age when first seen), `age` and `TARGET`, sorted by id.
            `TARGET` is 1 if the loan ever defaults, and `age` is that of the default; or else 0,
            with the age of closing; or else blank, with the age at which it was last seen.

        Examples
        --------
        >>> rows = pd.DataFrame({"loan": [*"aabbc"], "at": [1, 2, 1, 2, 2], "dpd": [0, 9, 0, 0, 0]})
        >>> Tape(rows, id="loan", month="at", status="dpd", bad_from=5).lifetimes().compute()
          loan  start  entry  age  TARGET
        0    a      1      0    1     1.0
        1    b      1      0    1     NaN
        2    c      2      0    0     NaN
        """
        self._definition.check_names_a_default()
        self._check(checks.vanishing(self._scan()))
        return labels.lifetimes(self._scan())

    def snapshots(self, months: int = 12, every: int = 12) -> dd.DataFrame:
        """Label each running loan by whether it defaults in the months from each date on.

        A loan is in a snapshot if it has a row in the month before, and has not defaulted or closed
        by then. One that vanishes within the window is left out.

        Parameters
        ----------
        months : int, default 12
            The length of the window, which starts with the month `as_of`. The latest window ends
            with the tape.
        every : int, default 12
            The months from one snapshot to the next.

        Returns
        -------
        dask DataFrame
            The id, `as_of`, then `age`, `status` and any `balance` from the month before, and
            `TARGET` (1 for a default, else 0). It is sorted by id and `as_of`.

        Examples
        --------
        >>> rows = pd.DataFrame({"loan": "a", "at": [1, 2, 3, 4, 5], "late": [0, 0, 1, 2, 3]})
        >>> tape = Tape(rows, id="loan", month="at", status="late", bad_from=3)
        >>> tape.snapshots(months=2, every=2).compute()
          loan  as_of  age  status  TARGET
        0    a      2    0       0       0
        1    a      4    2       1       1
        """
        check_whole("months", months, 1)
        check_whole("every", every, 1)
        self._definition.check_names_a_default()
        scan = self._scan(Schedule(months, every))
        counts = labels.count_snapshots(scan, months)
        self._check(checks.vanishing_within(scan, counts))
        warn(checks.snapshot_warning(counts))
        return labels.snapshots(scan, months, counts)

    def open_loans(self) -> dd.DataFrame:
        """List today's book: the loans of the last month that have not defaulted or closed.

        Returns
        -------
        dask DataFrame
            As a snapshot for the month after the tape's last, without `TARGET`.

        Examples
        --------
        >>> rows = pd.DataFrame({"loan": [*"aabb"], "at": [1, 2, 1, 2], "late": [1, 2, 0, 1]})
        >>> Tape(rows, id="loan", month="at", status="late", bad_from=2).open_loans().compute()
          loan  as_of  age  status
        0    b      3    1       1
        """
        self._definition.check_names_a_default()
        self._check()
        return labels.open_loans(self._scan())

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
            `incidence` is the Aalen-Johansen estimate, which allows for loans that vanish or join
            late. `balance_rate` is the balances at default so far, over the cohort's first ones.
            A cohort is named like `2015Q1` or, where months are numbers, after its first month.

        Examples
        --------
        >>> rows = pd.DataFrame({"loan": [*"aabb"], "at": [201501, 201502] * 2})
        >>> rows["late"] = [0, 1, 0, 0]
        >>> Tape(rows, id="loan", month="at", status="late", bad_from=1).vintages()
           cohort  age  loans  defaults  closed  rate  incidence
        0  2015Q1    0      2         0       0   0.0        0.0
        1  2015Q1    1      2         1       0   0.5        0.5
        """
        check_choice("period", period, list(PERIODS))
        self._definition.check_names_a_default()
        self._check(checks.vanishing(self._scan()))
        return tables.vintages(self._scan(), period).drop(columns="well_seen")

    def roll_rates(self) -> pd.DataFrame:
        """Count the moves between statuses from one month to the next.

        A gap in a loan's months is no move. This method needs no definition of default.

        Returns
        -------
        pandas DataFrame
            The statuses or bands `from` and `to`, as text; `loans`, in which a loan counts each
            time it makes the move; and `share`, of all the moves from that status. `balance` and
            `balance_share` are the same by the balances of the earlier month.

        Examples
        --------
        >>> rows = pd.DataFrame({"loan": [*"aabb"], "at": [1, 2, 1, 2], "late": [0, 1, 0, 0]})
        >>> Tape(rows, id="loan", month="at", status="late").roll_rates()
          from to  loans  share
        0    0  0      1    0.5
        1    0  1      1    0.5
        """
        return tables.roll_rates(self._scan())

    def plot(self, name: str, *, ax: Any = None) -> Any:
        """Draw one of the charts of a portfolio's report, in your own Matplotlib style.

        Parameters
        ----------
        name : str
            One of "vintages", "roll_rates" and "default_rate" or, with balances,
            "vintages_by_balance" and "roll_rates_by_balance".
        ax : matplotlib.axes.Axes, optional
            Where to draw it. By default, in a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that it drew on.
        """
        scan = self._scan()
        charts = roll_charts(tables.moves(scan, scan.codebook.bands), tables.bands(scan)["band"])
        if name not in charts and self._definition.names_a_default:
            self._check(checks.vanishing(scan))
            charts |= vintage_charts(tables.vintages(scan, "quarter"), None, None)
            charts |= calendar_charts(tables.default_rates(scan, "quarter"))
        return plot_named(charts, name, ax)

    def __repr__(self) -> str:
        """Say what the tape holds, without reading it if no method has."""
        parts = ", ".join(f"{role} {name!r}" for role, name in self._definition.columns.items())
        lines = [f"A tape with {parts}."]
        if scan := self._last_scan:
            calendar = scan.codebook.calendar
            lines.append(
                f"It has {scan.rows:,} rows of {scan.counts.loans:,} loans, from month "
                f"{calendar.name(calendar.first)} to {calendar.name(calendar.last)}."
            )
        return "\n".join(lines + [self._definition.in_words()] * self._definition.names_a_default)

    def _check(self, *faults: str | None) -> None:
        refuse(*checks.faults(self._scan()), *faults, code="unfit-tape")

    def _scan(self, schedule: Schedule | None = None) -> Scan:
        # A scan lives on a cluster, so another cluster needs its own.
        scan = self._last_scan if self._client is current_client() else None
        if scan is None or schedule not in (None, scan.schedule):
            is_first = scan is None
            with step("Reading the tape"):
                scan = self._last_scan = scan_tape(self._rows, self._definition, schedule)
            self._client = current_client()
            if is_first:
                warn(*checks.warnings(scan))
                remark(*checks.assumptions(scan))
        return scan
