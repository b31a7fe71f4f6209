"""The servers and files that the benchmarks use, and the checks of what contenders leave there."""

import hashlib
import json
import os
import random
from contextlib import ExitStack
from functools import cached_property

import boto3
import duckdb
import psycopg

from tests.benchmarks import data, peers
from tests.fakes.minio import minio_program, minio_server
from tests.fakes.openssh import openssh_server
from tests.fakes.postgres import postgres_server
from tests.fakes.proxy import tcp_proxy

ROUND_TRIP = 0.04


def _summary(rows):
    """A query whose result changes if a row is lost or doubled, or a code loses its zeros."""
    return (
        "SELECT COUNT(*), COUNT(DISTINCT student_id), SUM(LENGTH(student_id)), "
        f"SUM(CAST(scale_score AS BIGINT)) FROM {rows}"
    )


class World(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.database = folder, folder / "bench.duckdb"
        self.connect("duckdb", conn_type="duckdb", host=str(self.database))

    def connect(self, conn_id, **fields):
        os.environ[f"AIRFLOW_CONN_{conn_id.upper()}"] = json.dumps(fields)

    @cached_property
    def postgres(self):
        port = self.enter_context(postgres_server())
        login = {"login": "postgres", "password": "any", "schema": "postgres"}
        self.connect("postgres", conn_type="postgres", host="127.0.0.1", port=port, **login)
        return self.enter_context(psycopg.connect(peers.postgres_url(), autocommit=True))

    @cached_property
    def s3(self):
        """A client that goes straight to S3. Contenders reach it, and SFTP, over the slow link."""
        if not minio_program():
            raise SystemExit("The network jobs need minio on PATH. conda-forge has it as minio-server")
        fields, sftp = self.enter_context(minio_server()), self.enter_context(openssh_server())
        port = int(fields["extra"]["endpoint_url"].rpartition(":")[2])
        slow_s3, slow_sftp = (
            self.enter_context(tcp_proxy(each, ROUND_TRIP)) for each in (port, sftp["port"])
        )
        self.connect("sftp", **sftp | {"port": slow_sftp.port})
        self.connect(
            "s3", **fields | {"extra": fields["extra"] | {"endpoint_url": f"http://127.0.0.1:{slow_s3.port}"}}
        )
        keys = {"aws_access_key_id": fields["login"], "aws_secret_access_key": fields["password"]}
        return boto3.client("s3", **keys, **fields["extra"])

    @cached_property
    def snowflake(self):
        from tests.fakes.snowflake import snowflake_server

        server = self.enter_context(snowflake_server("http://127.0.0.1:1"))
        os.environ["REQUESTS_CA_BUNDLE"] = str(server.certificate)
        extra = {
            "account": "test",
            "host": "127.0.0.1",
            "port": server.port,
            "database": "B",
            "insecure_mode": True,
        }
        self.connect(
            "snowflake", conn_type="snowflake", login="loader", password="any", schema="PUBLIC", extra=extra
        )
        return server

    def made(self, name, make):
        """Return the path of a file or folder, making it the first time."""
        if not (path := self.folder / name).exists():
            make(path)
        return str(path)

    def csv(self, count, headers=tuple(data.COLUMNS)):
        def make(path):
            data.write_csv(path, data.rows(min(count, 1_000_000)), headers)
            body = path.read_bytes().partition(b"\n")[2]
            with path.open("ab") as stream:
                stream.writelines([body] * (count // 1_000_000 - 1))

        return self.made(f"{count}_{headers[0]}.csv", make)

    def table(self, count):
        name = f"scores_{count}"
        if not self.postgres.execute("SELECT to_regclass(%s)", [name]).fetchone()[0]:
            peers.psql(
                f"CREATE TABLE {name} ({peers.DECLARATIONS})",
                f"\\copy {name} FROM '{self.csv(count)}' CSV HEADER",
            )()
            self.postgres.execute(f"VACUUM ANALYZE {name}")
        return name

    def files(self, count, size):
        def make(folder):
            folder.mkdir()
            pick = random.Random(size)
            for number in range(count):
                with (folder / f"{number}.bin").open("wb") as stream:
                    stream.writelines(pick.randbytes(min(size, 10**7)) for _ in range(max(size // 10**7, 1)))

        return self.made(f"{count}x{size}", make)

    # Each of these sums up what a contender left, and clears it away.

    def take_postgres(self, rows="result"):
        found = self.postgres.execute(_summary(rows)).fetchone()
        self.postgres.execute(
            "DROP TABLE IF EXISTS result, _edu_ledger, _dlt_loads, _dlt_version, _dlt_pipeline_state"
        )
        self.postgres.execute("CHECKPOINT")
        return found

    def take_duckdb(self, rows="result"):
        with duckdb.connect(self.database, config={"autoinstall_known_extensions": False}) as db:
            found = db.execute(_summary(rows)).fetchone()
        self.database.unlink()
        return found

    def take_snowflake(self):
        from airflow_provider_edu.core.warehouses import open_warehouse

        with open_warehouse("snowflake") as warehouse:
            [found] = warehouse.rows(_summary("result"))
            warehouse.run("DROP TABLE result")
        return found

    def take_file(self, path, columns="*"):
        reader = f"read_csv('{path}', all_varchar=true)" if path.endswith(".csv") else f"'{path}'"
        found = self.take_duckdb(f"(SELECT {columns} FROM {reader})")
        os.unlink(path)
        return found

    def take_object(self, name):
        [found] = self.s3.list_objects_v2(Bucket="bucket", Prefix="out/")["Contents"]
        self.s3.download_file("bucket", found["Key"], path := str(self.folder / os.path.basename(name)))
        self.s3.delete_object(Bucket="bucket", Key=found["Key"])
        return self.take_file(path)

    def take_objects(self):
        digest = hashlib.sha256()
        pages = self.s3.get_paginator("list_objects_v2").paginate(Bucket="bucket", Prefix="out/")
        for key in [found["Key"] for page in pages for found in page.get("Contents", [])]:
            digest.update(key.encode())
            for piece in self.s3.get_object(Bucket="bucket", Key=key)["Body"].iter_chunks(1 << 20):
                digest.update(piece)
            self.s3.delete_object(Bucket="bucket", Key=key)
        return digest.hexdigest()
