"""Data too large for memory, read a frame at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

from bandwise._utils.errors import InputError
from bandwise.data.rows import RowBatch, concatenate_batches


@dataclass(frozen=True)
class Batches:
    """A table in parts. `read()` returns a fresh iterator of frames, and is called a few times."""

    read: Callable[[], Iterator[Any]]

    def read_first(self) -> Any:
        """A frame that shows the columns and their types."""
        for frame in self.read():
            return frame
        raise InputError("the data have no rows")

    def reduce[T](self, summarize: Callable[[Any], T], merge: Callable[[T, T], T]) -> T:
        return reduce(merge, map(summarize, self.read()))


@dataclass(frozen=True)
class BatchedRows:
    """The rows of each batch, encoded as they are read."""

    batches: Batches
    encode: Callable[[Any], RowBatch]
    is_filtered: bool = False  # Whether `encode` omits some of a frame's rows

    @cached_property
    def loaded(self) -> RowBatch:
        """All rows in memory. They are read once, as another pass may give another order."""
        return concatenate_batches(self.reduce(lambda batch: [batch], list.__add__))

    def reduce[T](self, summarize: Callable[[RowBatch], T], merge: Callable[[T, T], T]) -> T:
        encode = self.encode  # The function goes to Dask's workers, and must not hold the batches.
        return self.batches.reduce(lambda frame: summarize(encode_batch(encode, frame)), merge)


def encode_batch(encode: Callable[[Any], RowBatch], frame: Any) -> RowBatch:
    """Return `encode(frame)`. An error says that any position in it is relative to the batch."""
    try:
        return encode(frame)
    except InputError as error:
        raise InputError(f"in one batch of rows, {error}") from None
