"""Writes JSON lines to local disk."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any

from airflow.sdk.exceptions import AirflowSkipException

from airflow_provider_edu.callables.casing import record_to_snake_case, snake_case
from airflow_provider_edu.exceptions import ColumnMismatchError, ConfigurationError, ReadError
from airflow_provider_edu.model import File

log = logging.getLogger(__name__)


def serialize_json_records_to_disk(
    json_records: Iterable[Mapping[str, Any]],
    output_path: str,
    mode: str = "w",
    metadata_dict: Mapping[str, Any] | None = None,
    to_snake_case: bool = False,
    **context: Any,
) -> None:
    """
    Write records as JSON lines. The file changes only once all are written. With no records the task skips.

    :param json_records: The records, which may be a generator.
    :param output_path: The file. Its folder is made if it is missing.
    :param mode: ``"w"`` replaces the file, ``"a"`` adds to it, and ``"x"`` refuses one that exists.
    :param metadata_dict: Keys and values to add to every record.
    :param to_snake_case: Whether keys are put in snake case.
    """
    import msgspec

    from airflow_provider_edu.core.files import write_file
    from airflow_provider_edu.core.stores.base import chunks_of

    if mode[:1] not in ("w", "a", "x"):
        raise ConfigurationError(f"mode must be 'w', 'a' or 'x', not {mode!r}")
    records = (
        (_with_metadata(record, metadata_dict) for record in json_records) if metadata_dict else json_records
    )
    records = iter(map(record_to_snake_case, records) if to_snake_case else records)
    encode = msgspec.json.Encoder(decimal_format="number", enc_hook=_plain).encode_lines

    def lines() -> Iterator[bytes]:
        if mode[0] == "a" and Path(output_path).exists():
            with open(output_path, "rb") as earlier:
                yield from chunks_of(earlier)
        count = 0
        while some := list(islice(records, 1000)):
            yield encode(some)
            count += len(some)
        if not count:
            raise AirflowSkipException(f"There are no records to write to {output_path}")
        log.info("Writing %s records to %s", f"{count:,}", output_path)

    write_file(File(output_path), lines(), overwrite=mode[0] != "x")


def _plain(value: Any) -> Any:
    """Unwrap the times of pendulum and pandas, and numpy's values."""
    if method := getattr(value, "isoformat", None) or getattr(value, "tolist", None):
        return method()
    raise ConfigurationError(
        f"A record has a {type(value).__name__}, which JSON can't hold. Convert it first"
    )


def _with_metadata(record: Mapping[str, Any], metadata: Mapping[str, Any]) -> dict[str, Any]:
    if lost := [key for key, value in metadata.items() if record.get(key, value) != value]:
        raise ColumnMismatchError("metadata_dict would overwrite values", [], lost, "Rename its keys.")
    return {**record, **metadata}


def translate_csv_file_to_jsonl(
    local_path: str,
    output_path: str | None = None,
    delete_csv: bool = False,
    metadata_dict: Mapping[str, Any] | None = None,
    to_snake_case: bool = False,
    encoding: str = "utf-8",
    file_options: Mapping[str, Any] | None = None,
    **context: Any,
) -> str:
    """
    Turn a file, or each file below a folder, into JSON lines. Values are text, and an empty cell is ``""``.

    Returns the output file, or the folder. With no rows in any file the task skips.

    :param local_path: A file or a folder. A folder's own ``.jsonl`` files are left alone.
    :param output_path: The output file, or for a folder another folder. By default each output is beside
        its input, as ``.jsonl``.
    :param delete_csv: Whether the inputs are deleted, once all are converted.
    :param metadata_dict: Keys and values to add to every record.
    :param to_snake_case: Whether keys are put in snake case.
    :param encoding: The inputs' encoding.
    :param file_options: Other options of :class:`~airflow_provider_edu.model.File`, such as ``header_row``.
    """
    from airflow_provider_edu.core.exporting import export_documents
    from airflow_provider_edu.core.files import check_deletable, open_files
    from airflow_provider_edu.core.reading import required
    from airflow_provider_edu.core.task import is_retry
    from airflow_provider_edu.notifications.slack import SlackMatchSpecFailureNotifier, alert

    source = File(local_path, **{"encoding": encoding, **(file_options or {})})
    is_folder = Path(source.path).is_dir()
    result = str(output_path or (source.path if is_folder else _as_jsonl(source.path)))
    extra = record_to_snake_case(metadata_dict or {}) if to_snake_case else metadata_dict
    if delete_csv:
        check_deletable(source)
    with open_files(source, or_folder=True) as found:
        is_output = lambda path: path.lower().endswith(".jsonl") or "/." in f"/{path}"  # noqa: E731
        files = found.only(
            entry
            for entry in found.without_clutter().entries
            if not (is_folder and is_output(found.relative(entry)))
        )
        if delete_csv and not files.entries and is_retry() and (found.entries or Path(result).is_file()):
            return result  # An earlier try got as far as deleting the inputs.
        if not is_folder:
            required(files)
        rows = 0
        for entry, name in files.names(_as_jsonl).items():
            target = Path(result, name) if is_folder else Path(result)
            if target.resolve() == Path(entry.path).resolve():
                raise ConfigurationError(f"{target} is the input; set output_path to another file")
            try:
                count = export_documents(
                    files.only([entry]), File(str(target)), snake_case if to_snake_case else None, extra
                )
            except ReadError as error:
                alert(context, SlackMatchSpecFailureNotifier, local_path=entry.path, error=error)
                raise
            if not count:
                target.unlink(missing_ok=True)  # An earlier run's rows must not pass for this one's.
            rows += count
        if not rows:
            raise AirflowSkipException(f"There are no rows in {local_path}")
        if delete_csv:
            files.delete()
    return result


def _as_jsonl(path: str) -> str:
    name = PurePosixPath(path)
    return str((name.with_suffix("") if name.suffix.lower() == ".gz" else name).with_suffix(".jsonl"))
