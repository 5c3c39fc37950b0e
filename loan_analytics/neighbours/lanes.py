"""The two inner loops of the walk, in portable LLVM vector code.

Leaves and boxes are too short for Numba's own vectorising, which spends its time on remainders.
Neither function checks bounds.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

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
        values, total = (
            builder.gep(values, [first]),
            cgutils.alloca_once_value(builder, _STRIP(None)),
        )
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
    """The squared distance to a box over the first steps * LANES columns, given flat offsets."""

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
    """Each array as a pointer to its data."""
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
