"""Spells batches as the bytes of a file of each format."""

from __future__ import annotations

import codecs
import io
import zlib
from collections.abc import Iterator
from functools import partial

import pyarrow as pa

from airflow_provider_edu.core.ahead import behind
from airflow_provider_edu.core.records.json_text import json_objects
from airflow_provider_edu.core.records.names import distinct
from airflow_provider_edu.core.records.options import check_options, separator_of
from airflow_provider_edu.core.records.parts import filetype_of, is_gzipped
from airflow_provider_edu.core.records.strings import as_lines
from airflow_provider_edu.core.records.types import as_text, is_number, may_get_exponent
from airflow_provider_edu.core.warehouses.streams import gathered
from airflow_provider_edu.exceptions import ConfigurationError
from airflow_provider_edu.model import File, FileType

Pieces = Iterator[bytes | memoryview]

_ROW_GROUP_BYTES = 8 << 20
_GZIP = zlib.MAX_WBITS + 16


def file_bytes(reader: pa.RecordBatchReader, options: File) -> Pieces:
    """Yield the rows in the format that ``options`` names or that its path's extension tells."""
    check_options(options)
    filetype = filetype_of(options.path, options.filetype)
    if filetype == FileType.XLS or options.layout or options.path.lower().endswith(".zip"):
        raise ConfigurationError(f"Can't write {options.path}: use csv, json, ndjson, parquet or xlsx")
    if filetype == FileType.XLSX:
        from airflow_provider_edu.core.records.workbook_writer import workbook_bytes

        pieces: Pieces = workbook_bytes(reader, options)
    elif filetype == FileType.CSV:
        pieces = _encoded(_csv(reader, options), options)
    else:
        pieces = {FileType.PARQUET: _parquet, FileType.JSON: _json_array, FileType.NDJSON: json_lines}[
            filetype
        ](reader)
    return _gzipped(pieces) if is_gzipped(options.path) else pieces


def json_lines(reader: pa.RecordBatchReader) -> Pieces:
    keys = distinct(reader.schema.names)
    return behind(lambda batch: as_lines(json_objects(keys, batch.columns)), filter(len, reader))


def _json_array(reader: pa.RecordBatchReader) -> Pieces:
    yield b"["
    for index, lines in enumerate(json_lines(reader)):
        yield (b",\n" if index else b"\n") + bytes(lines[:-1]).replace(b"\n", b",\n")
    yield b"\n]\n"


def _csv(reader: pa.RecordBatchReader, options: File) -> Pieces:
    """Text is always quoted and null never is, which keeps null and empty text apart."""
    import pyarrow.csv

    is_tsv = not options.delimiter and options.path.lower().removesuffix(".gz").endswith(".tsv")
    separator = "\t" if is_tsv else separator_of(options).decode()
    writing = partial(pyarrow.csv.WriteOptions, batch_size=4096, delimiter=separator)

    def spelled(columns: list[pa.Array], has_header: bool = False) -> memoryview:
        columns = [c if _is_spelled_right(c.type) else as_text(c) for c in columns]
        batch, sink = pa.RecordBatch.from_arrays(columns, names=reader.schema.names), pa.BufferOutputStream()
        pyarrow.csv.write_csv(batch, sink, writing(include_header=has_header))
        return memoryview(sink.getvalue())

    if reader.schema.names and options.header_row != 0:
        yield spelled([pa.nulls(0)] * len(reader.schema), has_header=True)
    yield from behind(spelled, (batch.columns for batch in reader if len(batch)))


def _is_spelled_right(arrow_type: pa.DataType) -> bool:
    return (is_number(arrow_type) and not may_get_exponent(arrow_type)) or arrow_type == pa.date32()


def _encoded(pieces: Pieces, options: File) -> Pieces:
    codec = codecs.lookup(options.encoding).name
    try:
        yield from pieces if codec == "utf-8" else codecs.iterencode((str(p, "utf-8") for p in pieces), codec)
    except UnicodeEncodeError:
        raise ConfigurationError(f"{options.path}: a value has a character that {codec} lacks") from None


def _parquet(reader: pa.RecordBatchReader) -> Pieces:
    import pyarrow.parquet

    # Parquet has no type that holds every interval.
    types = [pa.string() if pa.types.is_interval(each) else each for each in reader.schema.types]
    named = map(pa.Field.with_name, reader.schema, distinct(reader.schema.names))
    schema = pa.schema(map(pa.Field.with_type, named, types))
    sink = _Drain()

    def row_group(rows: pa.Table) -> bytes:
        columns = [
            column if column.type == kind else as_text(column.combine_chunks())
            for column, kind in zip(rows.columns, types, strict=True)
        ]
        writer.write_table(pa.table(columns, schema=schema))
        return sink.take()

    with pyarrow.parquet.ParquetWriter(sink, schema) as writer:
        yield from behind(row_group, gathered(reader, _ROW_GROUP_BYTES))
    yield sink.take()


class _Drain(io.BytesIO):
    def take(self) -> bytes:
        """Return what was written since the last call. The writer counts its own position."""
        written = self.getvalue()
        self.seek(0)
        self.truncate()
        return written


def _gzipped(pieces: Pieces) -> Pieces:
    compressor = zlib.compressobj(3, wbits=_GZIP)
    yield from behind(compressor.compress, pieces)
    yield compressor.flush()
