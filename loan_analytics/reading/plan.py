"""What every format's planner is asked and answers, and how its pieces become partitions."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import pandas as pd
from dask.utils import parse_bytes

from loan_analytics.cluster.partitions import Rows, from_blocks
from loan_analytics.core.columns import find_column, match_column
from loan_analytics.core.errors import InputError, listing
from loan_analytics.reading.sources import Source

MAX_COLUMNS = 10_000
WHOLE_FILES = 2**62  # the blocksize that None stands for


class Request(NamedTuple):
    """The checked options of one read."""

    blocksize: int
    encoding: str
    sep: str | None
    decimal: str | None
    header: Any
    kinds: dict[str, str]
    codes: dict[str, list[Any]]

    def wants_numbers(self, column: str) -> bool:
        numeric = [name for name, kind in self.kinds.items() if kind in ("int", "float")]
        return match_column(numeric, column) is not None


class Piece(NamedTuple):
    """A run of one file's rows."""

    source: Source
    size: int  # in bytes of text, or their like
    most_rows: int
    part: Any  # whatever the plan's `read` needs


class Plan(NamedTuple):
    dtypes: dict[str, Any]
    sources: list[Source]
    pieces: list[Piece]
    read: Callable[[list[Any], list[str]], pd.DataFrame]  # these parts, these columns
    labels: dict[str, str] | None = None  # what all the files say that their labels mean


def block_bytes(blocksize: int | str | None) -> int:
    try:
        size = WHOLE_FILES if blocksize is None else parse_bytes(blocksize)
    except (ValueError, AttributeError):
        size = 0
    if size < 1:
        raise InputError(f"blocksize must be a size such as '32MB', not {blocksize!r}.")
    return size


def lazy_frame(plan: Plan, meta: pd.DataFrame, blocksize: int) -> Rows:
    packs = _pack(plan.pieces, blocksize)
    blocks = [partial(_read_pack, plan.read, pack) for pack in packs]
    most_rows = (max(1, sum(piece.most_rows for piece in pack)) for pack in packs)
    return from_blocks(blocks, meta, list(accumulate(most_rows, initial=0)))


def share_count(size: int, blocksize: int) -> int:
    """Into how many to cut: one, or an even number, which workers share more evenly."""
    count = -(-size // blocksize)
    return count + count % 2 if count > 1 else 1


def match_files(sources: list[Source], headers: Sequence[Iterable[str]]) -> list[dict[str, str]]:
    """For each file, the first file's column names mapped to its own."""
    listed = [tuple(header) for header in headers]
    names = listed[0]
    if not 0 < len(names) <= MAX_COLUMNS:
        raise InputError(
            f"{sources[0].name} has {len(names):,} named columns, not 1 to {MAX_COLUMNS:,}."
        )
    matched: dict[tuple[str, ...], dict[str, Any]] = {}
    for source, own in zip(sources, listed, strict=True):
        if own in matched:
            continue
        spare = set(own).difference(names)
        found = {name: name for name in own if name not in spare}
        found = {name: found.get(name) or match_column(spare, name) for name in names}
        differences = {
            "lacks": [name for name in names if found[name] is None],
            "adds": sorted(spare.difference(found.values())),
        }
        if any(differences.values()) or len(own) != len(names):
            how = " and ".join(f"{verb} {listing(c)}" for verb, c in differences.items() if c)
            raise InputError(
                f"Compared with {sources[0].name}, {source.name} {how or 'has fewer columns'}. "
                "Files that are read together need the same columns."
            )
        matched[own] = found
    return [matched[own] for own in listed]


def by_column(options: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {find_column(names, name): value for name, value in options.items()}


def _pack(pieces: list[Piece], blocksize: int) -> list[list[Piece]]:
    """Join the pieces of small files, in order, into about equal partitions."""
    if blocksize == WHOLE_FILES:
        return [[piece] for piece in pieces]
    total = sum(piece.size for piece in pieces)
    enough = total / share_count(total, blocksize)
    packs = [[pieces[0]]]
    size = pieces[0].size
    for piece in pieces[1:]:
        same_file = piece.source is packs[-1][-1].source  # its planner chose to cut here
        if same_file or size >= enough or size + piece.size > blocksize:
            packs.append([])
            size = 0
        packs[-1].append(piece)
        size += piece.size
    return packs


def _read_pack(
    read: Callable[[list[Any], list[str]], pd.DataFrame], pack: list[Piece], columns: list[str]
) -> pd.DataFrame:
    try:
        return read([piece.part for piece in pack], columns)
    finally:  # after a fault too, since a change would be its cause
        for piece in pack:
            piece.source.check_unchanged()
