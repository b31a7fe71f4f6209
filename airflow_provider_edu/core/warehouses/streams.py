"""Streams of Arrow batches: parked on disk, or gathered into larger pieces."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Iterator

import pyarrow as pa

_SPOOL_IN_MEMORY_BYTES = 8 << 20


def spooled(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Read every batch now and give them back later, by way of a nameless file that no kill leaves behind."""

    def replay() -> Iterator[pa.RecordBatch]:
        with tempfile.SpooledTemporaryFile(_SPOOL_IN_MEMORY_BYTES) as spool:
            count = 0
            for batch in batches:
                with pa.ipc.new_stream(spool, batch.schema) as writer:  # One each: schemas may differ.
                    writer.write_batch(batch)
                count += 1
            spool.seek(0)
            yield None
            for _ in range(count):
                yield from pa.ipc.open_stream(spool)

    replayed = replay()
    next(replayed)
    return replayed


def gathered(batches: Iterable[pa.RecordBatch], size: int) -> Iterator[pa.Table]:
    """Join batches into tables of about ``size`` bytes."""
    held: list[pa.RecordBatch] = []
    held_bytes = 0
    for batch in batches:
        held.append(batch)
        held_bytes += batch.nbytes
        if held_bytes >= size:
            yield pa.Table.from_batches(held)
            held, held_bytes = [], 0
    if held:
        yield pa.Table.from_batches(held)
