"""``airflow edu peek`` and ``airflow edu load``."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import pyarrow as pa
from rich import progress as bars
from rich.console import Console

from airflow_provider_edu.cli.definition import FILE_OPTIONS
from airflow_provider_edu.cli.output import quiet, say, show_json, show_table
from airflow_provider_edu.core import load, progress
from airflow_provider_edu.core.reading import open_rows
from airflow_provider_edu.core.records.passes import Passes
from airflow_provider_edu.core.records.shapes import Columns
from airflow_provider_edu.core.records.types import as_text, is_number, type_name
from airflow_provider_edu.model import File, Metadata, Table


def peek(arguments: Namespace) -> None:
    """Show a file's dialect, columns, types, row count and doubts."""

    def look(reader: pa.RecordBatchReader) -> tuple[pa.Table, int]:
        first, count = [], 0
        for batch in reader:
            first += [batch[: arguments.rows - count]] if count < arguments.rows else []
            count += len(batch)
        return pa.Table.from_batches(first, reader.schema), count

    with quiet(), _progress_bar(), open_rows(_file(arguments)) as rows:
        shape = Columns(rows.options)
        passes = Passes(rows, shape, progress.Progress("Reading", rows.size))
        first, count = passes.feed(look)
    facts = {**passes.facts, "files": len(rows.files), "row_count": count}
    types = {column.name: type_name(column.type) for column in first.schema}
    values = {name: _shown(first[name].combine_chunks()) for name in types}
    if arguments.json:
        show_json(
            {
                **facts,
                "columns": [{"name": name, "type": spelling} for name, spelling in types.items()],
                "doubts": list(map(asdict, shape.doubts)),
                "rows": [dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True)],
            }
        )
        return
    say(
        ", ".join(
            f"{name.replace('_', ' ')}: {value!r}"
            for name, value in (facts | {"columns": len(types)}).items()
        )
    )
    headers = ["column", "type", *(f"row {number}" for number in range(1, len(first) + 1))]
    show_table(headers, ([name, spelling, *values[name]] for name, spelling in types.items()))
    for doubt in shape.doubts:
        say(str(doubt), "yellow")


def _shown(column: pa.Array) -> list[Any]:
    return list(
        (column if is_number(column.type) or column.type == pa.bool_() else as_text(column)).to_pylist()
    )


def load_file(arguments: Namespace) -> None:
    """Load a file, and leave it to the log to tell how that went."""
    *qualifiers, name = arguments.table.split(".", 2)
    with _progress_bar():
        load(
            _file(arguments),
            Table(name, arguments.conn_id, Metadata(*reversed(qualifiers))),
            if_exists=arguments.if_exists,
            add_columns=arguments.add_columns,
            allow_empty=arguments.allow_empty,
            max_rejected=arguments.max_rejected,
            reject_file=arguments.reject_file and File(arguments.reject_file),
        )


def _file(arguments: Namespace) -> File:
    names = (option.flags[0].removeprefix("--").replace("-", "_") for option in FILE_OPTIONS)
    return File(arguments.path, arguments.file_conn_id, **{name: getattr(arguments, name) for name in names})


@contextmanager
def _progress_bar() -> Iterator[None]:
    columns = (bars.TextColumn("{task.description}", markup=False), bars.BarColumn(), bars.DownloadColumn())
    with bars.Progress(
        *columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()
    ) as bar:
        task = bar.add_task("Starting", total=None)

        def show(work: progress.Progress) -> None:
            total = work.total_bytes and max(work.total_bytes, work.bytes)  # Unpacked, a file is larger.
            bar.update(task, description=work.work, completed=work.bytes, total=total)

        token = progress.watcher.set(show)
        try:
            yield
        finally:
            progress.watcher.reset(token)
