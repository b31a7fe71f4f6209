"""
A stand-in for Redshift: a relay that lets its driver talk to PostgreSQL.

On the way it folds names, carries out ``COPY`` from S3 under Redshift's rules, and refuses some of what only
PostgreSQL allows.
"""

import io
import json
import re
import socket
import socketserver
import struct
import threading
from contextlib import contextmanager, suppress

#: To be run in each database.
SETUP = """
CREATE DOMAIN pg_catalog.super AS jsonb;
CREATE FUNCTION pg_catalog.json_parse(text) RETURNS jsonb RETURN $1::jsonb;
CREATE FUNCTION pg_catalog.json_parse(bytea) RETURNS jsonb RETURN convert_from($1, 'UTF8')::jsonb;
CREATE FUNCTION pg_catalog.json_serialize(jsonb) RETURNS varchar RETURN $1::text;
"""
_DRIVER_ONLY = {b"client_protocol_version", b"driver_version", b"os_version", b"driver_discovery_version"}
_QUOTED = re.compile(r"""(--[^\n]*|/\*.*?\*/|'(?:[^'\\]|\\.)*'|"[^"]*")""", re.DOTALL)
_COPY = re.compile(
    r"COPY (\S+) FROM 's3://([^/]+)/(.+)' "
    r"IAM_ROLE (?:default|'arn:aws:iam::\d+:role/.+') FORMAT AS PARQUET MANIFEST"
)
_UNSUPPORTED = re.compile(
    r"ADD COLUMN IF NOT EXISTS|IS NOT DISTINCT FROM|ON CONFLICT|\bJSONB\b|\bBYTEA\b", re.I
)
_NOT_IN_A_TRANSACTION = re.compile(r"^\s*TRUNCATE|ALTER COLUMN .* TYPE", re.I)
_JSONB, _SUPER, _BYTEA, _VARBYTE = 3802, 4000, 17, 6551
_HEX_FIELD = re.compile(rb"(\0...)\\x([0-9a-f]*)", re.DOTALL)


class _Session(socketserver.BaseRequestHandler):
    in_transaction = False

    def handle(self):
        with socket.create_connection(("127.0.0.1", self.server.postgres_port)) as self.postgres:
            for side in (self.request, self.postgres):
                side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with suppress(OSError, struct.error), self.request.makefile("rb") as client:
                self.postgres.sendall(_startup(client.read(struct.unpack("!i", client.read(4))[0] - 4)))
                threading.Thread(target=self.answer, daemon=True).start()
                for kind, body in _messages(client):
                    if kind == b"P":
                        name, sql, rest = body.split(b"\0", 2)
                        body = b"\0".join([name, self.translate(sql.decode()).encode(), rest])
                    self.postgres.sendall(_message(kind, body))
            with suppress(OSError):
                self.postgres.shutdown(socket.SHUT_RDWR)

    def answer(self):
        with suppress(OSError), self.postgres.makefile("rb") as postgres:
            for kind, body in _messages(postgres):
                if kind == b"S" and body.startswith(b"server_version\0"):
                    body = b"server_version\x008.0.2\0"
                elif kind == b"Z":
                    self.in_transaction = body != b"I"
                elif kind == b"T":
                    body = body.replace(struct.pack("!ih", _JSONB, -1), struct.pack("!ih", _SUPER, -1))
                    body = body.replace(struct.pack("!ih", _BYTEA, -1), struct.pack("!ih", _VARBYTE, -1))
                elif kind == b"D":
                    body = _HEX_FIELD.sub(_bare_hex, body)
                self.request.sendall(_message(kind, body))
        with suppress(OSError):
            self.request.shutdown(socket.SHUT_RDWR)

    def translate(self, sql):
        self.server.statements.append(sql)
        if copy := _COPY.fullmatch(sql):
            try:
                return self.copy(*copy.groups())
            except Exception as error:
                return _raising("XX000", f"Spectrum Scan Error: {error!r}")
        pieces = _QUOTED.split(sql)
        code = " x ".join(pieces[::2])
        if _UNSUPPORTED.search(code) or (self.in_transaction and _NOT_IN_A_TRANSACTION.search(code)):
            return _raising("0A000", "Redshift doesn't do that")
        for index, piece in enumerate(pieces):
            if piece.startswith('"'):
                pieces[index] = piece.encode().lower().decode()
            elif index % 2 == 0:
                piece = re.sub(r"(?i)\bVARBYTE(\(\d+\))?", "BYTEA", piece)
                piece = re.sub(r"(?i)\bVARCHAR\(MAX\)", "VARCHAR(65535)", piece)
                pieces[index] = re.sub(r"(?i)\bTEXT\b", "VARCHAR(256)", piece)
        return "".join(pieces)

    def copy(self, table, bucket, key):
        import pyarrow.parquet as pq

        rows = []
        for entry in json.loads(self.download(bucket, key))["entries"]:
            content = self.download(*entry["url"].removeprefix("s3://").split("/", 1))
            assert entry["mandatory"]
            assert entry["meta"]["content_length"] == len(content)
            columns = pq.read_table(io.BytesIO(content)).columns
            rows += zip(*(column.to_pylist() for column in columns), strict=True)
        # A record's text is positional and needs the right number of columns, as Parquet's COPY does.
        records = (f"({','.join(map(_field, row))})" for row in rows)
        array = "{" + ",".join(map(_in_quotes, records)) + "}"
        return f"INSERT INTO {table} SELECT * FROM unnest($copy${array}$copy$::{table}[])"

    def download(self, bucket, key):
        return self.server.s3.get_object(Bucket=bucket, Key=key)["Body"].read()


def _bare_hex(field):
    """Redshift sends bytes as hexadecimal digits with no prefix."""
    is_whole = struct.unpack("!i", field[1])[0] == len(field[2]) + 2
    return struct.pack("!i", len(field[2])) + field[2] if is_whole else field[0]


def _in_quotes(text):
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _field(value):
    if value is None:
        return ""
    return _in_quotes(f"\\x{value.hex()}" if isinstance(value, bytes) else str(value))


def _raising(sqlstate, message):
    return f"DO $do$ BEGIN RAISE USING ERRCODE = '{sqlstate}', MESSAGE = $m${message}$m$; END $do$"


def _startup(body):
    fields = body[4:].split(b"\0")[:-2]
    settings = {k: v for k, v in zip(fields[::2], fields[1::2], strict=True) if k not in _DRIVER_ONLY}
    settings |= {
        b"standard_conforming_strings": b"off",
        b"escape_string_warning": b"off",
        b"TimeZone": b"UTC",
    }
    return _message(b"", body[:4] + b"".join(k + b"\0" + v + b"\0" for k, v in settings.items()) + b"\0")


def _message(kind, body):
    return kind + struct.pack("!i", len(body) + 4) + body


def _messages(stream):
    while len(head := stream.read(5)) == 5:
        yield head[:1], stream.read(struct.unpack("!i", head[1:])[0] - 4)


@contextmanager
def redshift_relay(postgres_port, s3):
    """Yield the server. It has a ``port``, and the ``statements`` that it was sent."""
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Session) as server:
        server.daemon_threads, server.block_on_close = True, False
        server.postgres_port, server.s3, server.statements = postgres_port, s3, []
        server.port = server.server_address[1]
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()
