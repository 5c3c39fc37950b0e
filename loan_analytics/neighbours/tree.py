"""Build a k-d tree, which cuts the column of largest variance at its mean.

On flags and skewed columns that prunes far better than cutting the widest range at its median.
A leaf stores, column by column, only the columns that vary in it. The rest are in its bounding box.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from loan_analytics.core.compiled import kernel

# The two inner loops of the walk, in portable LLVM vector code.
#
# Leaves and boxes are too short for Numba's own vectorising, which spends its time on remainders.
# Neither function checks bounds.

LANES = 8  # columns of a box at a time
STRIP = 32  # rows of a leaf at a time
_STRIP = ir.VectorType(ir.DoubleType(), STRIP)
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


@intrinsic
def sum_squares(
    _: Any, sums: Any, limit: Any, terms: Any, targets: Any, offsets: Any, values: Any, first: Any
) -> Any:
    """Set sums[i] to the sum over t < terms of (targets[t] - values[offsets[t] + first + i]) ** 2.

    It does so for i < STRIP, rounding as scalar code would, and returns a bit for each sum that is
    at most `limit`. Once none is, it stops adding.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums, limit, terms, targets, offsets, values, first = _unwrapped(
            context, builder, signature, arguments
        )
        values = builder.gep(values, [first])
        total = cgutils.alloca_once_value(builder, _STRIP(None))
        limit = _repeated(builder, limit)

        def within() -> Any:
            flags = builder.fcmp_ordered("<=", builder.load(total), limit)
            return builder.bitcast(flags, ir.IntType(STRIP))

        with cgutils.for_range(builder, terms) as loop:
            target, offset = (
                builder.load(builder.gep(a, [loop.index])) for a in (targets, offsets)
            )
            gap = builder.fsub(_repeated(builder, target), _load(builder, values, offset, _STRIP))
            builder.store(builder.fadd(builder.load(total), builder.fmul(gap, gap)), total)
            with builder.if_then(cgutils.is_null(builder, within())):
                loop.do_break()
        builder.store(builder.load(total), builder.bitcast(sums, _STRIP.as_pointer()), align=8)
        return builder.zext(within(), ir.IntType(64))

    integer = types.int64
    return integer(sums, types.float64, integer, targets, offsets, values, integer), emit


@intrinsic
def squares_outside(_: Any, point: Any, steps: Any, boxes: Any, low: Any, high: Any) -> Any:
    """Give the squared distance to a box over steps * LANES columns, from flat offsets."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        point, steps, boxes, low, high = _unwrapped(context, builder, signature, arguments)
        starts = point, builder.gep(boxes, [low]), builder.gep(boxes, [high])
        total = cgutils.alloca_once_value(builder, _VECTOR(None))
        with cgutils.for_range(builder, steps) as loop:
            place = builder.mul(loop.index, loop.index.type(LANES))
            value, low, high = (_load(builder, start, place, _VECTOR) for start in starts)
            nearest = builder.select(builder.fcmp_ordered(">", value, low), value, low)
            nearest = builder.select(builder.fcmp_ordered("<", nearest, high), nearest, high)
            gap = builder.fsub(value, nearest)
            builder.store(builder.fadd(builder.load(total), builder.fmul(gap, gap)), total)
        parts = [
            builder.extract_element(builder.load(total), ir.IntType(32)(i)) for i in range(LANES)
        ]
        while len(parts) > 1:
            parts = [builder.fadd(*pair) for pair in zip(parts[::2], parts[1::2], strict=True)]
        return parts[0]

    return types.float64(point, types.int64, boxes, types.int64, types.int64), emit


def _unwrapped(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Give each array as a pointer to its data."""
    return [
        context.make_array(kind)(context, builder, each).data
        if isinstance(kind, types.Array)
        else each
        for kind, each in zip(signature.args, arguments, strict=True)
    ]


def _load(builder: Any, start: Any, place: Any, vector: Any) -> Any:
    return builder.load(builder.bitcast(builder.gep(start, [place]), vector.as_pointer()), align=8)


def _repeated(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_STRIP(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), STRIP)(None))


# Spread work over threads. The kernels release the GIL.

T = TypeVar("T")

_SMALLEST_CHUNK = 64


def chunks_of(size: int, most: int) -> list[slice]:
    count = max(1, min(most, size // _SMALLEST_CHUNK))
    return [slice(a, b) for a, b in pairwise(size * i // count for i in range(count + 1))]


def in_threads(work: Callable[[Any], T], items: Sequence[Any], threads: int) -> list[T]:
    if len(items) == 1 or threads == 1:
        return list(map(work, items))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))


LEAF_ROWS = 128
# Zeros after the last leaf: the walk reads whole strips, and needs a column of zeros.
PADDING = LEAF_ROWS + STRIP
_SAMPLE_ROWS = 128
# The columns of `Tree.nodes`. The right child follows the left one; a leaf's left is 0.
START, END, LEFT, COLUMN, OFFSET, VARYING = range(6)


@dataclass(frozen=True, eq=False)
class Tree:
    first_row: int  # of this shard, among all training rows
    order: np.ndarray  # row numbers in the shard, leaf by leaf
    nodes: np.ndarray
    cuts: np.ndarray  # a row goes left if its value in the node's column is at most this
    boxes: np.ndarray  # [node, lowest or highest, column]
    varying: np.ndarray  # each node's columns: first the VARYING that vary, in order
    values: np.ndarray  # the leaves' varying columns, end to end

    def __len__(self) -> int:
        return len(self.order)

    def __sizeof__(self) -> int:
        return sum(getattr(field, "nbytes", 0) for field in vars(self).values())

    def take(self, rows: np.ndarray) -> np.ndarray:
        """Take these rows of the matrix that the tree was built from, each at most once."""
        places = np.full(len(self), -1)
        places[rows] = np.arange(len(rows))
        out = np.empty((len(rows), self.boxes.shape[2]))
        _unpack(self.nodes, self.boxes, self.values, places[self.order], out)
        return out

    def matrix(self) -> np.ndarray:
        return self.take(np.arange(len(self)))


def build_tree(matrix: np.ndarray, first_row: int, threads: int) -> Tree:
    order = np.arange(len(matrix), dtype=np.int32)
    nodes, cuts = _grow_in_threads(matrix, order, threads)
    leaves = np.flatnonzero(nodes[:, LEFT] == 0)
    batches = [leaves[chunk] for chunk in chunks_of(len(leaves), threads)]
    boxes = np.empty((len(nodes), 2, matrix.shape[1]))
    in_threads(partial(_box_leaves, matrix, order, nodes, boxes), batches, threads)
    _box_branches(nodes, boxes)
    constant = boxes[:, 0] == boxes[:, 1]
    varying = np.argsort(constant, axis=1, kind="stable").astype(np.uint32)
    nodes[:, VARYING] = matrix.shape[1] - constant.sum(axis=1)
    sizes = nodes[leaves, VARYING] * (nodes[leaves, END] - nodes[leaves, START])
    nodes[leaves, OFFSET] = np.cumsum(sizes) - sizes
    values = np.zeros(sizes.sum() + PADDING)
    in_threads(partial(_pack, matrix, order, nodes, varying, values), batches, threads)
    return Tree(first_row, order, nodes, cuts, boxes, varying, values)


def _grow_in_threads(
    matrix: np.ndarray, order: np.ndarray, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Grow the nodes and their cuts. One thread grows the top, and then all grow subtrees."""
    # Room for the worst case costs nothing until it is touched.
    nodes, cuts = np.zeros((2 * len(matrix), 6), np.int64), np.zeros(2 * len(matrix))
    nodes[0, END] = len(matrix)
    grow = partial(_grow, matrix, order, nodes, cuts)
    top = grow(0, 1, max(LEAF_ROWS, len(matrix) // (2 * threads)))
    roots = np.flatnonzero(nodes[:top, LEFT] == 0)
    room = 2 * (nodes[roots, END] - nodes[roots, START] - 1)
    firsts = top + np.cumsum(room) - room

    def grow_subtree(place: int) -> np.ndarray:
        return np.arange(firsts[place], grow(roots[place], firsts[place], LEAF_ROWS))

    used = np.concatenate([np.arange(top), *in_threads(grow_subtree, range(len(roots)), threads)])
    nodes, cuts = nodes[used], cuts[used]
    nodes[:, LEFT] = np.searchsorted(used, nodes[:, LEFT])
    return nodes, cuts


@kernel
def _grow(
    matrix: np.ndarray,
    order: np.ndarray,
    nodes: np.ndarray,
    cuts: np.ndarray,
    root: int,
    count: int,
    most_rows: int,
) -> int:
    """Split down to `most_rows`, numbering new nodes from `count`. Returns the next number."""
    sums, squares = np.empty(matrix.shape[1]), np.empty(matrix.shape[1])
    scratch = np.empty(nodes[root, END] - nodes[root, START], np.int32)
    stack = [root]
    while stack:
        node = stack.pop()
        start, end = nodes[node, START], nodes[node, END]
        if end - start <= most_rows:
            continue
        rows = order[start:end]
        column, cut = _cut_by_variance(matrix, rows, sums, squares)
        left = _partition(matrix, rows, column, cut, scratch)
        if left == 0 or left == len(rows):
            column, cut = _fallback_cut(matrix, rows)
            if column < 0:
                continue  # identical rows make one leaf, however many they are
            left = _partition(matrix, rows, column, cut, scratch)
        nodes[node, LEFT], nodes[node, COLUMN], cuts[node] = count, column, cut
        nodes[count, START], nodes[count, END] = start, start + left
        nodes[count + 1, START], nodes[count + 1, END] = start + left, end
        stack.append(count + 1)
        stack.append(count)
        count += 2
    return count


@kernel
def _cut_by_variance(
    matrix: np.ndarray, rows: np.ndarray, sums: np.ndarray, squares: np.ndarray
) -> tuple[int, float]:
    origin = matrix[rows[0]]  # near the data, so that the sums do not cancel
    taken = min(len(rows), _SAMPLE_ROWS)
    for column in range(len(sums)):
        sums[column] = squares[column] = 0.0
    for place in range(taken):
        row = matrix[rows[place * len(rows) // taken]]
        for column in range(len(sums)):
            offset = row[column] - origin[column]
            sums[column] += offset
            squares[column] += offset * offset
    best, most = 0, 0.0
    for column in range(len(sums)):
        spread = squares[column] - sums[column] * (sums[column] / taken)
        if spread > most:
            best, most = column, spread
    return best, origin[best] + sums[best] / taken


@kernel
def _fallback_cut(matrix: np.ndarray, rows: np.ndarray) -> tuple[int, float]:
    origin = matrix[rows[len(rows) // 2]]
    for row in rows:
        for column in range(len(origin)):
            if matrix[row, column] != origin[column]:
                return column, min(matrix[row, column], origin[column])
    return -1, 0.0


@kernel
def _partition(
    matrix: np.ndarray, rows: np.ndarray, column: int, cut: float, scratch: np.ndarray
) -> int:
    """Split the rows, keeping each side ascending. With no branch, its memory loads overlap."""
    left = right = 0
    for place in range(len(rows)):
        row = rows[place]
        goes_left = matrix[row, column] <= cut
        rows[left] = scratch[right] = row
        left += goes_left
        right += not goes_left
    for place in range(right):
        rows[left + place] = scratch[place]
    return left


@kernel
def _box_leaves(
    matrix: np.ndarray, order: np.ndarray, nodes: np.ndarray, boxes: np.ndarray, leaves: np.ndarray
) -> None:
    for node in leaves:
        low, high = boxes[node, 0], boxes[node, 1]
        for column in range(len(low)):
            low[column], high[column] = np.inf, -np.inf
        for row in order[nodes[node, START] : nodes[node, END]]:
            for column in range(len(low)):
                value = matrix[row, column]
                low[column] = value if value < low[column] else low[column]
                high[column] = value if value > high[column] else high[column]


@kernel
def _box_branches(nodes: np.ndarray, boxes: np.ndarray) -> None:
    for node in range(len(nodes) - 1, -1, -1):  # children first
        left = nodes[node, LEFT]
        if left:
            for column in range(boxes.shape[2]):
                boxes[node, 0, column] = min(boxes[left, 0, column], boxes[left + 1, 0, column])
                boxes[node, 1, column] = max(boxes[left, 1, column], boxes[left + 1, 1, column])


@kernel
def _pack(
    matrix: np.ndarray,
    order: np.ndarray,
    nodes: np.ndarray,
    varying: np.ndarray,
    values: np.ndarray,
    leaves: np.ndarray,
) -> None:
    for node in leaves:
        rows, place = order[nodes[node, START] : nodes[node, END]], nodes[node, OFFSET]
        for column in varying[node, : nodes[node, VARYING]]:
            for row in rows:
                values[place] = matrix[row, column]
                place += 1


@kernel
def _unpack(
    nodes: np.ndarray, boxes: np.ndarray, values: np.ndarray, places: np.ndarray, out: np.ndarray
) -> None:
    """Copy rows to `out`. `places` gives each row, leaf by leaf, its place there, or -1."""
    for node in np.flatnonzero(nodes[:, LEFT] == 0):
        start, end = nodes[node, START], nodes[node, END]
        low, high = boxes[node, 0], boxes[node, 1]
        for row in range(start, end):
            if places[row] < 0:
                continue
            own, offset = out[places[row]], nodes[node, OFFSET] + row - start
            for column in range(len(own)):
                varies = low[column] < high[column]
                own[column] = values[np.uint64(offset)] if varies else low[column]
                offset += (end - start) * varies
