"""The other contenders, each set up for its best speed. Those without Airflow have their own environment."""

import csv
import json
import os
import subprocess
import tempfile
from pathlib import Path

from tests.benchmarks.data import COLUMNS

DECLARATIONS = ", ".join(f"{name} {kind}" for name, kind in COLUMNS.items())


def _connection(conn_id):
    return json.loads(os.environ[f"AIRFLOW_CONN_{conn_id.upper()}"])


def postgres_url():
    return "postgresql://{login}:{password}@{host}:{port}/{schema}".format(**_connection("postgres"))


def _program(*command, **options):
    def work():
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **options)

    work.is_program = True
    return work


def psql(*statements):
    return _program(
        "psql", postgres_url(), "-X", "-1", *(word for each in statements for word in ("-c", each))
    )


def psql_copy(path):
    return psql(f"CREATE TABLE result ({DECLARATIONS})", f"\\copy result FROM '{path}' CSV HEADER")


def psql_merge():
    updates = ", ".join(f"{name} = c.{name}" for name in COLUMNS)
    values = ", ".join(f"c.{name}" for name in COLUMNS)
    return psql(
        "MERGE INTO result r USING changes c ON r.attempt_id = c.attempt_id "
        f"WHEN MATCHED THEN UPDATE SET {updates} WHEN NOT MATCHED THEN INSERT VALUES ({values})"
    )


def dlt(path):
    """Typed Arrow batches and the Parquet loader, which goes through ADBC."""
    os.environ.update(RUNTIME__DLTHUB_TELEMETRY="false", DLT_DATA_DIR=tempfile.mkdtemp(dir=os.getcwd()))
    import adbc_driver_postgresql.dbapi  # noqa: F401
    import dlt
    import pandas  # noqa: F401
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.dataset
    import pyarrow.parquet

    destination = dlt.destinations.postgres(postgres_url())
    types = {"text": pa.string(), "date": pa.date32(), "timestamp": pa.timestamp("us"), "bigint": pa.int64()}
    types |= {"double precision": pa.float64(), "boolean": pa.bool_()}

    def batches():
        options = pa.csv.ConvertOptions(column_types={name: types[kind] for name, kind in COLUMNS.items()})
        yield from pa.csv.open_csv(path, pa.csv.ReadOptions(block_size=16 << 20), convert_options=options)

    def work():
        pipeline = dlt.pipeline("bench", destination=destination, dataset_name="public")
        pipeline.run(
            batches(), table_name="result", write_disposition="replace", loader_file_format="parquet"
        )

    return work


def row_loop(path, output):
    def work():
        with open(path, newline="") as source, open(output, "w") as target:
            target.writelines(json.dumps(row) + "\n" for row in csv.DictReader(source))

    return work


def _warm(*conn_ids):
    from airflow.sdk import BaseHook

    for conn_id in conn_ids:
        BaseHook.get_connection(conn_id).get_hook()


def sql_to_s3(table, key):
    import pandas  # noqa: F401
    import pyarrow.parquet  # noqa: F401
    from airflow.providers.amazon.aws.transfers.sql_to_s3 import SqlToS3Operator

    _warm("postgres", "s3")
    file_format, options = {
        ".csv": ("csv", {"index": False}),
        ".jsonl": ("json", {"orient": "records", "lines": True, "date_format": "iso"}),
        ".parquet": ("parquet", {"index": False}),
    }[Path(key).suffix]
    task = SqlToS3Operator(
        task_id="t",
        query=f"SELECT * FROM {table}",
        sql_conn_id="postgres",
        aws_conn_id="s3",
        s3_bucket=_connection("s3")["schema"],
        s3_key=key,
        file_format=file_format,
        df_kwargs=options,
        replace=True,
    )
    return lambda: task.execute({})


def sftp_to_s3(folder):
    from airflow.providers.amazon.aws.transfers.sftp_to_s3 import SFTPToS3Operator

    _warm("sftp", "s3")
    [path] = Path(folder).iterdir()
    task = SFTPToS3Operator(
        task_id="t",
        sftp_conn_id="sftp",
        sftp_path=str(path),
        s3_conn_id="s3",
        s3_bucket=_connection("s3")["schema"],
        s3_key=f"out/{path.name}",
    )
    return lambda: task.execute({})


def rclone(folder, over_sftp):
    sftp, s3 = _connection("sftp"), _connection("s3")
    settings = {
        "SFTP_HOST": sftp["host"],
        "SFTP_PORT": str(sftp["port"]),
        "SFTP_USER": sftp["login"],
        "SFTP_KEY_FILE": sftp["extra"]["key_file"],
        "SFTP_SHELL_TYPE": "none",
        "SFTP_DISABLE_HASHCHECK": "true",
        "S3_PROVIDER": "Minio",
        "S3_ENDPOINT": s3["extra"]["endpoint_url"],
        "S3_ACCESS_KEY_ID": s3["login"],
        "S3_SECRET_ACCESS_KEY": s3["password"],
        "S3_NO_CHECK_BUCKET": "true",
        "CONFIG": os.devnull,
    }
    env = {"PATH": os.environ["PATH"], "HOME": os.getcwd()} | {f"RCLONE_{k}": v for k, v in settings.items()}
    source = f":sftp:{folder}" if over_sftp else folder
    return _program("rclone", "copy", "--transfers", "32", source, f":s3:{s3['schema']}/out", env=env)


def _in_duckdb(statement, frame=lambda: None):
    import duckdb
    import pandas  # noqa: F401

    def work():
        with duckdb.connect(
            _connection("duckdb")["host"], config={"autoinstall_known_extensions": False}
        ) as db:
            if (rows := frame()) is not None:
                db.register("frame", rows)
            db.execute(f"CREATE TABLE result AS {statement}")

    return work


def duckdb_csv(path):
    return _in_duckdb(f"FROM read_csv('{path}')")


def pandas_fixed_width(path, layout):
    import pandas as pd

    options = {
        "colspecs": [(start, end) for _, start, end in layout],
        "names": [name for name, _, _ in layout],
    }
    return _in_duckdb("FROM frame", lambda: pd.read_fwf(path, dtype={"student_id": str}, **options))


def pandas_workbook(path):
    import pandas as pd
    import python_calamine  # noqa: F401

    return _in_duckdb("FROM frame", lambda: pd.read_excel(path, engine="calamine", dtype={"student_id": str}))


def duckdb_json(path):
    return _in_duckdb(
        f"SELECT student.id AS student_id, unnest(student.name), * EXCLUDE (student) FROM read_json('{path}')"
    )


def pandas_round_trip(table):
    import pandas as pd
    from adbc_driver_postgresql import dbapi

    def work():
        with dbapi.connect(postgres_url()) as connection:
            pd.read_sql_table(table, connection).to_sql("result", connection, index=False)

    return work


def write_pandas(path):
    import pandas as pd
    from airflow.providers.snowflake.hooks.snowflake import SnowflakeHook
    from snowflake.connector import pandas_tools

    _warm("snowflake")

    def work():
        frame = pd.read_csv(path, dtype={name: str for name, kind in COLUMNS.items() if kind == "text"})
        with SnowflakeHook(snowflake_conn_id="snowflake").get_conn() as connection:
            connection.cursor().execute(f"CREATE TABLE result ({DECLARATIONS})")
            pandas_tools.write_pandas(
                connection, frame, "result", compression="snappy", quote_identifiers=False
            )

    return work


def plain_dag(count):
    from airflow.providers.standard.operators.python import PythonOperator
    from airflow.sdk import DAG

    def work():
        with DAG("nightly"):
            for code in range(count):
                PythonOperator(task_id=f"map_{code}", python_callable=print, op_args=[code])

    return work
