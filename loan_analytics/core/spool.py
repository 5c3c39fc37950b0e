"""Hold more than the client's memory should, in a nameless temporary file."""

import pickle
import tempfile
import threading
from collections.abc import Iterable, Iterator
from typing import Any, Generic, TypeVar

T = TypeVar("T")

_IN_MEMORY = 2**23


class Spool(Generic[T]):
    """Objects of our own, to be read back one at a time. The file goes when this does."""

    def __init__(self, values: Iterable[T]) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._lock = threading.Lock()
        self._starts = []
        for value in values:
            self._starts.append(self._file.tell())
            pickle.dump(value, self._file, protocol=5)

    def __getitem__(self, place: int) -> T:
        with self._lock:
            self._file.seek(self._starts[place])
            return pickle.load(self._file)

    def __iter__(self) -> Iterator[T]:
        return map(self.__getitem__, range(len(self._starts)))

    def __reduce__(self) -> Any:
        return Spool, (list(self),)

    def __del__(self) -> None:
        self._file.close()
