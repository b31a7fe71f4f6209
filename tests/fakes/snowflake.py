"""
A stand-in for Snowflake: fakesnow's server in its own process, over TLS, so the official hook reaches it.

Where fakesnow would mislead, this does as Snowflake's manual says. Temporary tables belong to their session,
DDL commits, UPDATE and DELETE wait for each other's transactions, and a dead client's is rolled back.
"""

import importlib
import io
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

_TYPES = {
    "BIGINT": "NUMBER(38,0)",
    "INTEGER": "NUMBER(38,0)",
    "HUGEINT": "NUMBER(38,0)",
    "DOUBLE": "FLOAT",
    "BLOB": "BINARY(8388608)",
    "TIME": "TIME(9)",
    "TIMESTAMP": "TIMESTAMP_NTZ(9)",
    "TIMESTAMP_NS": "TIMESTAMP_NTZ(9)",
    "TIMESTAMP WITH TIME ZONE": "TIMESTAMP_TZ(9)",
    "JSON": "VARIANT",
}
_client = ContextVar("client")


@dataclass
class Server:
    port: int
    certificate: Path
    log: Path

    def statements(self):
        """Every statement that it has been sent."""
        return self.log.read_text().split("\0")[:-1]


@contextmanager
def snowflake_server(aws_endpoint=""):
    """Yield a running server. Its stages may be at ``file://``, or at ``s3://`` on ``aws_endpoint``."""
    with tempfile.TemporaryDirectory(prefix="edu-snowflake-") as folder:
        command = [sys.executable, "-Wignore", "-m", __name__, folder, aws_endpoint]
        with subprocess.Popen(
            command,
            cwd=Path(__file__).parents[2],
            env={**os.environ, "TMPDIR": folder},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        ) as process:
            try:
                yield Server(int(process.stdout.readline()), Path(folder, "tls.pem"), Path(folder, "log"))
            finally:
                process.kill()


class _Account:
    """Stands between the server and fakesnow's cursor."""

    def __init__(self, log, aws_endpoint, is_connected):
        self.log, self.aws_endpoint, self.is_connected = log, aws_endpoint, is_connected
        self.one_at_a_time = threading.RLock()
        self.writer = {}  # The session whose transaction holds each database's lock.
        self.lengths = defaultdict(dict)

    def execute(self, run, cursor, sql):
        import duckdb
        from fakesnow.dialect import parse_one
        from snowflake.connector.errors import ProgrammingError
        from sqlglot import exp
        from sqlglot.optimizer.normalize_identifiers import normalize_identifiers

        self.log.write(sql + "\0")
        self.log.flush()
        session = cursor._conn
        session.client = _client.get()
        temporary = vars(session).setdefault("temporary", set())
        if "POLICY_REFERENCES" in sql:
            return run(cursor, "SELECT 0")
        if stage := re.search(r"GET_STAGE_LOCATION\('@(.*)'\)", sql):
            return run(cursor, f"SELECT '{_stage_url(session, stage[1])}' AS url")
        tree = normalize_identifiers(parse_one(sql.replace(" COPY GRANTS ", " ")), dialect="snowflake")
        target = tree.find(exp.Table)
        if tree.find(exp.TemporaryProperty) and tree.args.get("kind") == "TABLE":
            temporary.add(target.name)
        for table in tree.find_all(exp.Table):
            if table.name in temporary:
                table.set("db", None)
                table.set("catalog", None)
        is_ddl = isinstance(tree, exp.Create | exp.Drop | exp.Alter)
        if is_ddl:
            self.end(session, "COMMIT")
        locks = is_ddl or isinstance(tree, exp.Update | exp.Delete | exp.Merge | exp.TruncateTable)
        with self.turn(session, locks and target is not None and target.name not in temporary):
            try:
                self.carry_out(run, cursor, tree, sql)
            except ProgrammingError as error:
                if error.errno == 2043:  # DuckDB's binder would echo the statement.
                    error.msg = "SQL compilation error:\n" + error.raw_msg.partition("\n")[0]
                raise
            except duckdb.Error as error:
                sqlstate = "23502" if isinstance(error, duckdb.ConstraintException) else "22000"
                raise ProgrammingError(str(error), errno=100_000, sqlstate=sqlstate) from None
            if isinstance(tree, exp.Transaction | exp.Commit | exp.Rollback):
                session.began = isinstance(tree, exp.Transaction)
        return cursor

    @contextmanager
    def turn(self, session, locks):
        while True:
            with self.one_at_a_time:
                holder = self.writer.get(session.database, session)
                if locks and holder is not session and not self.is_connected(holder.client):
                    self.end(holder, "ROLLBACK")
                elif not locks or holder is session:
                    if locks and getattr(session, "began", False):
                        self.writer[session.database] = session
                    yield
                    if not getattr(session, "began", False):
                        self.end(session, None)
                    return
            time.sleep(0.02)

    def end(self, session, verb):
        with self.one_at_a_time:
            if getattr(session, "began", False):
                session._duck_conn.execute(verb)
            session.began = False
            self.writer = {name: holder for name, holder in self.writer.items() if holder is not session}

    def carry_out(self, run, cursor, tree, sql):
        from sqlglot import exp

        session, table, kind = cursor._conn, tree.find(exp.Table), str(tree.args.get("kind")).upper()
        place = table and (table.catalog or session.database, table.db or session.schema, table.name)
        if isinstance(tree, exp.Describe) and kind == "TABLE":
            return _answer(run, cursor, self.describe(session, table, place))
        if isinstance(tree, exp.Copy) and isinstance(tree.args["files"][0], exp.Subquery):
            return _answer(run, cursor, self.copy(run, cursor, tree))
        if isinstance(tree, exp.Drop) and kind == "STAGE":
            session._duck_conn.execute(
                "DELETE FROM _fs_global._fs_information_schema._fs_stages WHERE name = ?", [table.name]
            ).fetchall()
            return run(cursor, "SELECT 'Dropped' AS status")
        declared = {}
        if isinstance(tree, exp.Create | exp.Alter) and kind == "TABLE":
            for column in tree.find_all(exp.ColumnDef):
                if column.kind and column.kind.is_type(*exp.DataType.TEXT_TYPES):
                    declared[column.name] = (
                        int(column.kind.expressions[0].name) if column.kind.expressions else None
                    )
        rewritten = " COPY GRANTS " in sql or any(
            t.name in session.temporary for t in tree.find_all(exp.Table)
        )
        run(cursor, tree.sql(dialect="snowflake") if rewritten and kind != "STAGE" else sql)
        if isinstance(tree, exp.Create) and kind == "TABLE" and not tree.args.get("exists"):
            self.lengths.pop(place, None)
        self.lengths[place] = declared | self.lengths[place]
        return None

    def describe(self, session, table, place):
        import duckdb
        from snowflake.connector.errors import ProgrammingError

        try:
            columns = session._duck_conn.execute(f"DESCRIBE {table.sql(dialect='duckdb')}").fetchall()
        except (duckdb.CatalogException, duckdb.BinderException):
            message = f"SQL compilation error:\nTable '{table.name}' does not exist or not authorized."
            raise ProgrammingError(message, errno=2003, sqlstate="42S02") from None
        return [
            {
                "name": name,
                "type": f"VARCHAR({self.lengths[place].get(name) or 16777216})"
                if kind == "VARCHAR"
                else _TYPES.get(kind, kind.replace("DECIMAL", "NUMBER")),
            }
            for name, kind, *_ in columns
        ]

    def copy(self, run, cursor, tree):
        """COPY with a SELECT, from Parquet or JSON lines, with ``$1`` and the METADATA columns."""
        import pyarrow as pa
        import pyarrow.parquet as pq
        from sqlglot import exp

        options, select = tree.sql(dialect="snowflake").upper(), tree.args["files"][0].this
        is_parquet = "PARQUET" in options.rpartition("FILE_FORMAT")[2].partition(")")[0]
        named = [p for p in tree.args["params"] if p.name.upper() == "FILES"]
        files = [literal.name for literal in named[0].find_all(exp.Literal)] if named else None
        location = select.args["from_"].this.name
        for parameter in list(select.find_all(exp.Parameter)):
            if is_parquet:
                parameter.parent.replace(exp.column(parameter.parent.find(exp.JSONPathKey).name, quoted=True))
            else:
                parameter.replace(exp.ParseJSON(this=exp.column("line", quoted=True)))
        select.set("from_", exp.From(this=exp.to_table("STAGED_FILE")))
        results = []
        for name, content in self.staged_files(cursor._conn, location, files):
            if is_parquet:
                rows = pq.read_table(io.BytesIO(content))
            else:
                rows = pa.table(
                    {"line": pa.array([x for x in content.splitlines() if x.strip()], pa.string())}
                )
            count = len(rows)
            rows = rows.append_column("METADATA$FILENAME", pa.array([name] * count, pa.string()))
            rows = rows.append_column("METADATA$FILE_ROW_NUMBER", pa.array(range(1, count + 1), pa.int64()))
            cursor._conn._duck_conn.register("STAGED_FILE", rows)
            run(cursor, exp.Insert(this=tree.this, expression=select).sql(dialect="snowflake"))
            results.append({"file": name, "status": "LOADED", "rows_parsed": count, "rows_loaded": count})
        return results or [{"status": "Copy executed with 0 files processed."}]

    def staged_files(self, session, location, files):
        from snowflake.connector.errors import ProgrammingError

        stage, _, prefix = location[1:].partition("/")
        url = _stage_url(session, stage)
        if url.startswith("s3://"):
            import boto3

            name, _, root = url.removeprefix("s3://").partition("/")
            root = root and root.rstrip("/") + "/"
            objects = boto3.resource("s3", endpoint_url=self.aws_endpoint).Bucket(name).objects
            found = {o.key: o.get()["Body"].read() for o in objects.filter(Prefix=root + prefix)}
        else:
            root, folder = "", Path(url.removeprefix("file://"))
            found = {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
        wanted = (
            [root + prefix + name for name in files]
            if files
            else [k for k in found if k.startswith(root + prefix)]
        )
        if missing := set(wanted) - set(found):
            raise ProgrammingError(
                f"Remote file '{min(missing)}' was not found.", errno=100112, sqlstate="22000"
            )
        return [(name, found[name]) for name in sorted(wanted)]


def _stage_url(session, stage):
    from fakesnow.copy_into import stage_url_from_var

    url = stage_url_from_var(stage, session._duck_conn, session.database, session.schema, None, None)
    session._duck_conn.fetchall()
    return url


def _answer(run, cursor, rows):
    import pyarrow as pa

    cursor._conn._duck_conn.register("ANSWER", pa.Table.from_pylist(rows))
    run(cursor, "SELECT * FROM ANSWER")


def _write_certificate(path):
    import datetime as dt
    import ipaddress

    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key, now = ec.generate_private_key(ec.SECP256R1()), dt.datetime.now(dt.UTC)
    name = x509.Name.from_rfc4514_string("CN=127.0.0.1")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - dt.timedelta(1), now + dt.timedelta(2))
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
        )
        .add_extension(x509.BasicConstraints(True, None), True)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + private)


def _serve(folder, aws_endpoint):
    import socket
    import string

    import duckdb
    import pyarrow as pa
    import uvicorn

    connect = duckdb.connect
    offline = {"autoinstall_known_extensions": False, "threads": 1}
    duckdb.connect = lambda *args, config=None, **kwargs: connect(
        *args, config={**(config or {}), **offline}, **kwargs
    )

    from fakesnow import arrow, cursor, info_schema

    server = importlib.import_module("fakesnow.server")  # The package has a function of that name.

    # fakesnow writes names into its own SQL without escaping them.
    for template in vars(cursor).values():
        if isinstance(template, string.Template):
            template.template = re.sub(r"\$\{name\}", "It", template.template)
    info_schema.insert_text_lengths_sql = lambda *_: "SELECT 1"

    def with_nulls(times, to_struct=arrow.timestamp_to_sf_struct):  # fakesnow would send 1970 for a null.
        parts = to_struct(times)
        return pa.StructArray.from_arrays(
            parts.flatten(), fields=list(parts.type), mask=times.is_null().combine_chunks()
        )

    arrow.timestamp_to_sf_struct = with_nulls

    class Sessions(dict):
        def __delitem__(self, token):
            account.end(self[token], "ROLLBACK")
            self.pop(token).close()

    async def app(scope, receive, send):
        _client.set(scope["client"])
        return await server.app(scope, receive, send)

    _write_certificate(folder / "tls.pem")
    config = uvicorn.Config(
        app, ssl_certfile=folder / "tls.pem", log_level="error", lifespan="off", timeout_keep_alive=3600
    )
    web = uvicorn.Server(config)

    def is_connected(client):
        return any(tuple(c.client) == tuple(client) for c in list(web.server_state.connections))

    account = _Account((folder / "log").open("w"), aws_endpoint, is_connected)
    execute = cursor.FakeSnowflakeCursor.execute

    def intercepted(self, sql, *args, **kwargs):
        if not kwargs.get("server"):
            return execute(self, sql, *args, **kwargs)
        return account.execute(lambda cursor, sql: execute(cursor, sql, *args, **kwargs), self, sql)

    cursor.FakeSnowflakeCursor.execute = intercepted
    server.sessions = Sessions()
    server.logger.setLevel("ERROR")
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    threading.Thread(
        target=lambda: (sys.stdin.read(), os._exit(0)), daemon=True
    ).start()  # Ends with its parent.
    print(listener.getsockname()[1], flush=True)
    web.run([listener])


if __name__ == "__main__":
    _serve(Path(sys.argv[1]), sys.argv[2])
