"""Cut texts at commas or spaces and number the distinct pieces, in one compiled pass.

It is three times as fast as Arrow's two passes, but only a large input repays importing Numba.
"""

import numpy as np
import pyarrow as pa

from loan_analytics.core.compiled import kernel

_MIXER = np.uint64(0x9E3779B97F4A7C15)


def numbered_pieces(text: pa.Array, marks: bytes) -> tuple[np.ndarray, np.ndarray, pa.Array]:
    """Give each piece's number, the place of each text's first piece, and the distinct pieces."""
    ends = np.frombuffer(text.buffers()[1], np.int64)[text.offset :][: len(text) + 1]
    data = np.frombuffer(text.buffers()[2], np.uint8)
    is_mark = np.isin(np.arange(256), list(marks))
    for bits in range(18, 32, 2):
        numbers, starts, spelt, bounds = _number(data, ends, is_mark, bits)
        if len(starts):  # or else the hash table was too small
            break
    buffers = [None, pa.py_buffer(bounds), pa.py_buffer(spelt)]
    return numbers, starts, pa.Array.from_buffers(text.type, len(bounds) - 1, buffers)


@kernel
def _number(
    data: np.ndarray, ends: np.ndarray, is_mark: np.ndarray, bits: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    most, room = ends[-1] - ends[0] + 1, 2**bits // 2  # memory costs nothing until it is touched
    numbers, starts = np.empty(most, np.int32), np.zeros(len(ends), np.int32)
    spelt, bounds = np.empty(most, np.uint8), np.zeros(room + 1, np.int64)
    # A key holds a piece's last seven bytes and its length, so only longer pieces need comparing.
    keys, slots = np.empty(room, np.uint64), np.full(2**bits, -1, np.int32)
    pieces = distinct = 0
    for text in range(len(ends) - 1):
        at, end = ends[text], ends[text + 1]
        while at < end:
            first, key, hashed = at, np.uint64(0), np.uint64(0)
            while at < end and not is_mark[data[np.uint64(at)]]:
                hashed += key >> np.uint64(56) ^ hashed << np.uint64(5)  # the bytes that drop out
                key, at = key << np.uint64(8) | np.uint64(data[np.uint64(at)]), at + 1
            size, at = at - first, at + 1
            if not size:
                continue
            slot = (key + hashed * _MIXER) * _MIXER >> np.uint64(64 - bits)
            key = key << np.uint64(8) | np.uint64(min(size, 8))
            while True:
                number = np.int64(slots[slot])
                same = number >= 0 and keys[np.uint64(number)] == key
                if same and size >= 8:
                    same = bounds[number + 1] - bounds[number] == size
                    for place in range(size - 7 if same else 0):
                        same &= spelt[bounds[number] + place] == data[first + place]
                if same or number < 0:
                    break
                slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
            if number < 0:
                if distinct == room:
                    return numbers, starts[:0], spelt, bounds
                number = slots[slot] = np.int64(distinct)
                keys[number], bounds[number + 1] = key, bounds[number] + size
                for place in range(size):
                    spelt[bounds[number] + place] = data[first + place]
                distinct += 1
            numbers[np.uint64(pieces)] = number
            pieces += 1
        starts[text + 1] = pieces
    return numbers[:pieces], starts, spelt[: bounds[distinct]], bounds[: distinct + 1]
