"""Cut a few columns out of delimited text, 64 bytes at a time, for Arrow to parse.

Arrow splits every field of a row, wanted or not, and on a wide table that is most of its time. This
module stands alone so that only a large input pays for importing Numba.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from loan_analytics.core.compiled import kernel

_QUOTE, _FEED, _RETURN = b'"\n\r'
_STRIDE = 64


def narrow(data: bytes, sep: str, wanted: list[bool]) -> bytes | None:
    """Keep each line's wanted fields, or give None unless every line is one complete row."""
    if not data.endswith(b"\n"):
        data += b"\n"
    out = np.empty(len(data), np.uint8)
    # The last field is always visited, to see that it ends the line.
    stops = np.flatnonzero([*wanted[:-1], True])
    skips = np.diff(stops, prepend=-1) - 1
    size = _narrow(np.frombuffer(data, np.uint8), ord(sep), skips, wanted[-1], out)
    return None if size < 0 else out[:size].tobytes()


@intrinsic
def _where(_: Any, data: Any, start: Any, byte: Any) -> Any:
    """Set a bit for each of the 64 bytes from `start` that equals `byte`, in vector code."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), _STRIDE)
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        address = builder.bitcast(builder.gep(array.data, [arguments[1]]), vector.as_pointer())
        first = builder.insert_element(vector(ir.Undefined), arguments[2], ir.IntType(32)(0))
        repeated = builder.shuffle_vector(
            first, first, ir.VectorType(ir.IntType(32), _STRIDE)(None)
        )
        equal = builder.icmp_unsigned("==", builder.load(address, align=1), repeated)
        return builder.bitcast(equal, ir.IntType(64))

    return types.int64(data, types.int64, types.uint8), emit


@intrinsic
def _lowest_bit(_: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), emit


@intrinsic
def _bit_count(_: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.int64), emit


@intrinsic
def _highest_bit(_: Any, bits: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.sub(ir.IntType(64)(63), builder.ctlz(arguments[0], ir.IntType(1)(0)))

    return types.int64(types.int64), emit


@njit(inline="always")
def _find(data: np.ndarray, start: int, byte: int) -> int:
    if start + _STRIDE <= len(data):
        return _where(data, start, byte)
    bits = 0
    for place in range(start, len(data)):
        bits |= (data[place] == byte) << (place - start)
    return bits


@kernel
def _narrow(data: np.ndarray, sep: int, skips: np.ndarray, keep_last: bool, out: np.ndarray) -> int:
    """Copy the wanted fields. `skips` holds the number to pass over before each one visited."""
    size = stop = field_start = 0
    skip = skips[0]
    inside, last_close = False, -2
    for start in range(0, len(data), _STRIDE):
        quoted = -1 if inside else 0
        quotes = _find(data, start, _QUOTE)
        while quotes:
            bit = _lowest_bit(quotes)
            quotes ^= 1 << bit
            at = start + bit
            if inside:
                last_close = at
            elif at and at != last_close + 1 and data[at - 1] != sep and data[at - 1] != _FEED:
                continue  # a stray, inside a field
            inside = not inside
            quoted ^= -1 << bit
        returns = _find(data, start, _RETURN)
        while returns:
            bit = _lowest_bit(returns)
            returns ^= 1 << bit
            if data[start + bit + 1] != _FEED:
                return -1
        line_ends = _find(data, start, _FEED)
        if line_ends & quoted:
            return -1

        field_ends = _find(data, start, sep) & ~quoted | line_ends
        while field_ends:
            if skip:
                count, passed = _bit_count(field_ends), field_ends
                if count <= skip:
                    field_ends, skip = 0, skip - count
                else:
                    for _ in range(skip):
                        field_ends &= field_ends - 1
                    passed, skip = passed ^ field_ends, 0
                if passed & line_ends:
                    return -1
                field_start = start + _highest_bit(passed) + 1
                continue
            bit = _lowest_bit(field_ends)
            field_ends ^= 1 << bit
            stop += 1
            last = stop == len(skips)
            if last != (line_ends >> bit & 1):
                return -1
            if keep_last or not last:
                for place in range(field_start, start + bit + 1):
                    out[np.uint64(size)] = data[np.uint64(place)]
                    size += 1
            if last:
                out[size - 1], stop = _FEED, 0
            field_start, skip = start + bit + 1, skips[np.uint64(stop)]
    return size
