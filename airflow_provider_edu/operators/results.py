"""Passes small results through XCom, frames included, and refuses large ones."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any, ClassVar

from airflow_provider_edu.exceptions import ConfigurationError
from airflow_provider_edu.operators.base import is_frame

if TYPE_CHECKING:
    import pyarrow as pa


class PackedFrame:
    """
    A frame on its way through XCom. The task that pulls it gets the frame itself.

    :param packed: What ``core.frames.pack`` made of it.
    """

    __version__: ClassVar[int] = 1

    def __init__(self, packed: dict[str, Any]) -> None:
        self.packed = packed

    def serialize(self) -> dict[str, Any]:
        """Return the frame as plain values."""
        return self.packed

    @staticmethod
    def deserialize(data: dict[str, Any], version: int) -> Any:
        """Rebuild the frame."""
        from airflow_provider_edu.core.frames import unpack

        return unpack(data)


def for_xcom(result: Any, remedy: str) -> Any:
    """Return a task's result as XCom can store it, or fail and name ``remedy`` if it is too large."""
    from airflow.sdk.serde import serialize

    packed = _pack(result, remedy)
    try:
        stored = serialize(packed)
    except TypeError as error:
        cause = str(error).partition(". ")[0]
        raise ConfigurationError(
            f"The result can't go through XCom. {cause}: make it text or a list"
        ) from None
    _check_size(len(json.dumps(stored, default=str)), remedy)
    return packed


def small_table(rows: pa.RecordBatchReader, remedy: str) -> pa.Table:
    """Collect rows, and stop as soon as they are too many for XCom, before they fill the memory."""
    import pyarrow as pa

    batches, size = [], 0
    with rows:
        for batch in rows:
            size += batch.nbytes
            _check_size(size, remedy)
            batches.append(batch)
    return pa.Table.from_batches(batches, rows.schema)


def _pack(value: Any, remedy: str) -> Any:
    if is_frame(value):
        from airflow_provider_edu.core.frames import pack

        return PackedFrame(pack(value, check_size=lambda size: _check_size(size, remedy)))
    if isinstance(value, dict):
        return {key: _pack(item, remedy) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_pack(item, remedy) for item in value)
    return value


def _check_size(size: int, remedy: str) -> None:
    from airflow.sdk.configuration import conf

    limit = conf.getint("edu", "max_xcom_kb", fallback=1000)
    if size > limit * 1000:
        raise ConfigurationError(
            f"The result is larger than the {limit:,} kB that may go through XCom. {remedy}, "
            "or raise [edu] max_xcom_kb"
        )
