"""`History`."""

from collections.abc import Sequence
from typing import Any

from loan_analytics.cluster.computing import collect
from loan_analytics.cluster.partitions import Rows, Table, as_lazy, is_lazy
from loan_analytics.core.progress import step
from loan_analytics.histories.options import HistoryOptions
from loan_analytics.histories.scan import learn_features


class History:
    """Another table, such as earlier loans or bureau records, as features of each application.

    Only rows from before an application count for it. Any other date in a row counts as the days
    before the application. If it is not before, it is blank, and so is all that derives from it.

    Parameters
    ----------
    rows : dask or pandas DataFrame
        Any number of rows for each key, in any order.
    key : str or pair of str
        The column that both tables have, or [the applications' column, the history's]. Keys match
        as values do, so `007` and `7` are one.
    time : str, optional
        When each row arose: dates, YYYYMM or other numbers. Without it, every row counts.
    as_of : str, optional
        The applications' column of the same kind. Without it, a `time` of numbers must be below 0.
    windows : list of float, optional
        Also aggregate the rows that lie at most so long before: in days for dates, months for
        YYYYMM, and the column's own units for other numbers.
    columns : list of str, optional
        Use only these, and those of `rules`. By default all are used but ids and free text.
    rules : dict, optional
        Columns derived within a row, by `ratio`, `difference`, `days` or `months`, as in
        {"days_late": {"days": ["due", "paid"]}}.
    latest : bool, default False
        Give the columns of the one latest row, and no aggregates.

    Examples
    --------
    >>> import pandas as pd
    >>> earlier = pd.DataFrame({"customer": [7, 7, 7], "month": [1, 2, 3], "late": [0, 4, 90]})
    >>> history = History(earlier, key="customer", time="month", as_of="applied")
    >>> history.features(pd.DataFrame({"customer": 7, "applied": [3, 4]}))[["count", "late_max"]]
       count  late_max
    0    2.0       4.0
    1    3.0      90.0
    """

    def __init__(
        self,
        rows: Rows,
        *,
        key: str | Sequence[str],
        time: str | None = None,
        as_of: str | None = None,
        windows: Sequence[float] = (),
        columns: Sequence[str] | None = None,
        rules: dict[str, dict[str, Any]] | None = None,
        latest: bool = False,
    ) -> None:
        self._rows = as_lazy(rows)
        self._table: dict[str, Any] = {}  # of a study's file, if it came from one
        self._options = HistoryOptions(
            key=key,
            time=time,
            as_of=as_of,
            windows=windows,
            columns=columns,
            rules=rules,
            latest=latest,
        )

    def features(self, applications: Table) -> Table:
        """Each application's features. The history is read once, by this call.

        Parameters
        ----------
        applications : dask or pandas DataFrame
            With the key and any `as_of`. One key may have many applications.

        Returns
        -------
        dask or pandas DataFrame
            Of the same type, and with the same index. It has `count`, `since_last` and
            `since_first`; for numbers `COLUMN_mean`, `_min`, `_max`, `_sum` and `_last`; for text
            `COLUMN_VALUE_share`, of its eight commonest values; and `…_W` for each window W.

        Raises
        ------
        InputError
            If no key matches or, with `latest`, if the latest rows of a key differ.

        Examples
        --------
        >>> import pandas as pd
        >>> bureau = pd.DataFrame({"id": 1, "day": [-400, -20], "state": ["closed", "open"]})
        >>> found = History(bureau, key="id", time="day").features(pd.DataFrame({"id": [1]}))
        >>> found.loc[0, ["since_last", "state_open_share"]].tolist()
        [20.0, 0.5]
        """
        with step("Aggregating the history"):
            frame = learn_features(self._rows, self._options, as_lazy(applications)).frame
            return frame if is_lazy(applications) else collect(lambda: frame)
