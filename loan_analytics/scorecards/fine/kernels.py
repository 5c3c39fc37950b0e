"""Compiled sums over bin numbers. `cells` has a row for each table and a column for each loan."""

import numpy as np

from loan_analytics.core.compiled import kernel


@kernel
def find_cells(codes: np.ndarray, columns: np.ndarray, places: np.ndarray) -> np.ndarray:
    """A loan's cell in a table is the sum of the places of its bins in the table's columns."""
    cells = np.zeros((len(columns), codes.shape[1]), np.uint16)
    for table in range(len(columns)):
        for axis in range(2):
            if columns[table, axis] >= 0:
                bins, own, found = codes[columns[table, axis]], places[table, axis], cells[table]
                for row in range(len(found)):
                    found[row] += own[bins[row]]
    return cells


@kernel
def add_entries(cells: np.ndarray, tables: np.ndarray) -> np.ndarray:
    totals = np.zeros(cells.shape[1])
    for table in range(len(cells)):
        entries, found = tables[table], cells[table]
        for row in range(len(totals)):
            totals[row] += entries[found[row]]
    return totals


@kernel
def cell_sums(cells: np.ndarray, values: np.ndarray, width: int) -> np.ndarray:
    # Most loans share a few cells, where each sum must wait for the last. So keep four of each.
    sums = np.zeros((len(cells), width, 4))
    for table in range(len(cells)):
        own, found = sums[table], cells[table]
        for row in range(len(values)):
            own[found[row], np.uint64(row & 3)] += values[row]
    return sums.sum(axis=2)


@kernel
def crossed_sums(
    cells: np.ndarray, starts: np.ndarray, last: int, values: np.ndarray
) -> np.ndarray:
    """Sums of `values` by the cell in table `last`, and the cell in each table up to that one."""
    own, width = cells[last], starts[last + 1] - starts[last]
    sums = np.zeros((starts[last + 1], width))
    for table in range(0, last - 2, 4):  # four at a time, so that sums need not wait
        a, b, c, d = cells[table], cells[table + 1], cells[table + 2], cells[table + 3]
        by_a, by_b = sums[starts[table] :], sums[starts[table + 1] :]
        by_c, by_d = sums[starts[table + 2] :], sums[starts[table + 3] :]
        for row in range(len(values)):
            cell, value = own[row], values[row]
            by_a[a[row], cell] += value
            by_b[b[row], cell] += value
            by_c[c[row], cell] += value
            by_d[d[row], cell] += value
    for table in range((last + 1) // 4 * 4, last + 1):
        a, by_a = cells[table], sums[starts[table] :]
        for row in range(len(values)):
            by_a[a[row], own[row]] += values[row]
    return sums


@kernel
def pair_cell_sums(cells: np.ndarray, width: int, values: np.ndarray) -> np.ndarray:
    """For every two tables, sums of the four columns of `values` by the cells in both."""
    count, stride = len(cells), np.uint64(width)
    sums = np.zeros((count * (count - 1) // 2, width * width, 4))
    for start in range(0, len(values), 4096):  # so that the values stay in the cache
        part, pair = values[start : start + 4096], 0
        for first in range(count):
            for second in range(first + 1, count):
                down, across, own = cells[first, start:], cells[second, start:], sums[pair]
                for row in range(len(part)):
                    cell = down[row] * stride + across[row]
                    for kind in range(4):
                        own[cell, kind] += part[row, kind]
                pair += 1
    return sums.reshape(len(sums), width, width, 4)


@kernel
def fingerprints(codes: np.ndarray) -> np.ndarray:
    """An FNV-style hash of each loan's bin numbers."""
    keys = np.zeros(codes.shape[1], np.uint64)
    for column in codes:
        for row in range(len(keys)):
            keys[row] = (keys[row] ^ column[row]) * np.uint64(0x100000001B3) + np.uint64(1)
    return keys
