"""Writes batches as a file of each format."""

from __future__ import annotations

import codecs
import gzip
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from airflow_provider_edu.core.records import strings
from airflow_provider_edu.core.records.json_text import json_objects
from airflow_provider_edu.core.records.names import distinct
from airflow_provider_edu.core.records.options import check_options, separator_of
from airflow_provider_edu.core.records.parts import filetype_of, is_gzipped
from airflow_provider_edu.core.records.types import as_text, is_number
from airflow_provider_edu.exceptions import ConfigurationError
from airflow_provider_edu.hooks.disk import disk_errors
from airflow_provider_edu.model import File, FileType


def write(reader: pa.RecordBatchReader, path: Path, options: File) -> None:
    """Write the rows to ``path`` in the format that ``options`` names or that its path's extension tells."""
    check_options(options)
    filetype = filetype_of(options.path, options.filetype)
    if filetype == FileType.XLS or options.layout or options.path.lower().endswith(".zip"):
        raise ConfigurationError(
            f"Can't write {options.path}: use csv, json, ndjson, parquet or xlsx, gzipped or not"
        )
    with disk_errors(path), ExitStack() as stack:
        stream: Any = stack.enter_context(path.open("wb"))
        if is_gzipped(options.path):
            # With no time in it, the same rows give the same bytes.
            stream = stack.enter_context(gzip.GzipFile("", "wb", 3, stream, mtime=0))
        if filetype == FileType.PARQUET:
            _write_parquet(reader, stream)
        elif filetype == FileType.XLSX:
            from airflow_provider_edu.core.records.workbook_writer import write_workbook

            write_workbook(reader, stream, options)
        elif filetype == FileType.CSV:
            stream.writelines(_encoded(_csv(reader, options), options))
        else:
            documents = (
                json_objects(distinct(reader.schema.names), batch.columns) for batch in reader if len(batch)
            )
            stream.writelines(
                json_lines(documents) if filetype == FileType.NDJSON else _json_array(documents)
            )


def json_lines(documents: Iterable[pa.Array]) -> Iterator[memoryview]:
    """Yield the bytes of documents, one on each line."""
    return (strings.joined(pc.binary_join_element_wise(batch, "", "\n")).data for batch in documents)


def _json_array(documents: Iterable[pa.Array]) -> Iterator[bytes | memoryview]:
    yield b"["
    for index, batch in enumerate(documents):
        yield strings.joined(pc.binary_join_element_wise("", batch, ",\n")).data[0 if index else 1 :]
    yield b"\n]\n"


def _csv(reader: pa.RecordBatchReader, options: File) -> Iterator[pa.Buffer]:
    """Text is always quoted and null never is, which keeps null and empty text apart."""
    import pyarrow.csv

    is_tsv = not options.delimiter and options.path.lower().removesuffix(".gz").endswith(".tsv")
    separator = "\t" if is_tsv else separator_of(options).decode()

    def spelled(batch: pa.RecordBatch, has_header: bool) -> pa.Buffer:
        columns = [
            each if is_number(each.type) or each.type == pa.date32() else as_text(each)
            for each in batch.columns
        ]
        sink = pa.BufferOutputStream()
        writing = pyarrow.csv.WriteOptions(include_header=has_header, batch_size=4096, delimiter=separator)
        pyarrow.csv.write_csv(pa.RecordBatch.from_arrays(columns, names=batch.schema.names), sink, writing)
        return sink.getvalue()

    if reader.schema.names and options.header_row != 0:
        yield spelled(
            pa.RecordBatch.from_arrays([pa.nulls(0)] * len(reader.schema), names=reader.schema.names), True
        )
    yield from (spelled(batch, False) for batch in reader if len(batch))


def _encoded(pieces: Iterator[pa.Buffer], options: File) -> Iterator[pa.Buffer | bytes]:
    try:
        codec = codecs.lookup(options.encoding)
        yield from (
            pieces
            if codec.name == "utf-8"
            else codecs.iterencode((str(p, "utf-8") for p in pieces), codec.name)
        )
    except UnicodeEncodeError:
        raise ConfigurationError(
            f"{options.path}: a value has a character that {options.encoding} lacks"
        ) from None


def _write_parquet(reader: pa.RecordBatchReader, stream: IO[bytes]) -> None:
    import pyarrow.parquet

    schema = pa.schema(map(pa.Field.with_name, reader.schema, distinct(reader.schema.names)))
    with pyarrow.parquet.ParquetWriter(stream, schema) as writer:
        for batch in reader:
            writer.write_batch(pa.RecordBatch.from_arrays(batch.columns, schema=schema))
