"""
Start a throwaway Airflow on loopback, with the example DAGs ready to trigger: ``python -m tests.ui``.

The tests' stand-ins play S3, Parameter Store, SFTP, ShareFile and Slack, and DuckDB is the warehouse.
"""

import argparse
import logging
import os
import signal
import socket
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import boto3
import duckdb
from moto.server import ThreadedMotoServer

from tests.fakes import orders
from tests.fakes.deployment import Deployment
from tests.fakes.sftp import Account, sftp_server
from tests.fakes.sharefile import FakeSharefile
from tests.fakes.slack import FakeSlack
from tests.offline import OFFLINE

EXAMPLES = Path(__file__).parents[1] / "airflow_provider_edu/example_dags"
SCORES = "Student ID,Score\n007,212\n008,198\n"
SFTP_FILES = (
    "exports/scores.csv",
    "outbox/north.csv",
    "outbox/south.csv",
    "roster/roster.csv",
    "districts/0123/2027/scores.csv",
    "districts/255901001/2027/scores.csv",
    "vendor/benchmark.csv",
)

WELCOME = """
Airflow is at {airflow.url}. Log in as {airflow.username} with the password {airflow.password}

Trigger any example; none starts by itself. Those for ADE, dbt, Google Sheets, Salesforce and Snowflake first
need connections or variables of your own. Some examples move or delete the files that they read.

The SFTP server shows {airflow.home}/sftp, and Slack messages appear below.
Ctrl-C stops everything and deletes its files.
"""


def add_aws(airflow: Deployment, stack: ExitStack) -> None:
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    stack.callback(server.stop)
    options = {
        "endpoint_url": f"http://127.0.0.1:{server.get_host_and_port()[1]}",
        "region_name": "us-east-1",
    }
    s3, ssm = boto3.client("s3", **options), boto3.client("ssm", **options)
    s3.create_bucket(Bucket="lake")
    s3.put_object(Bucket="lake", Key="orders.csv", Body=orders.ORDERS_CSV)
    for school in ("north", "south"):
        rows = f"School,Student ID,Code,Days Absent\n{school},007,E,2\n{school},008,U,1\n"
        s3.put_object(Bucket="lake", Key=f"attendance/{school}.csv", Body=rows)
    for folder in ("state", "districts-2627/grandbend", "districts-2627/york-1"):
        for leaf, value in {"url": "https://ods.example", "key": "a-key", "secret": "a-secret"}.items():
            ssm.put_parameter(Name=f"/api/{folder}/{leaf}", Value=value, Type="SecureString")
    for conn_id in ("s3", "data_lake", "dbt_docs_s3", "aws_secrets"):
        airflow.add_connection(conn_id, conn_type="aws", schema="lake", extra=options)


def add_vendors(airflow: Deployment, stack: ExitStack) -> None:
    account, server = Account(airflow.home / "sftp"), stack.enter_context(sftp_server())
    server.accounts["district"] = account
    for name in SFTP_FILES:
        (account.root / name).parent.mkdir(parents=True, exist_ok=True)
        (account.root / name).write_text(SCORES)
    login = {"host": "127.0.0.1", "port": server.port, "login": "district", "password": account.password}
    for conn_id in ("sftp", "vendor_sftp"):
        extra = {"host_key": server.host_key, "look_for_keys": False}
        airflow.add_connection(conn_id, conn_type="sftp", extra=extra, **login)
    airflow.api("POST", "variables", {"key": "vendor_folder", "value": str(account.root / "vendor")})

    sharefile = stack.enter_context(FakeSharefile())
    sharefile.put("District/Scores/2027-01-04.csv", SCORES)
    sharefile.folder("District/Research")
    airflow.add_connection("sharefile_default", **sharefile.fields)


def add_databases(airflow: Deployment) -> None:
    path = str(airflow.home / "warehouse.duckdb")
    with duckdb.connect(path) as warehouse:
        warehouse.execute(orders.TABLES_SQL)
    for conn_id in ("warehouse", "duckdb"):
        airflow.add_connection(conn_id, conn_type="duckdb", host=path)
    airflow.add_connection("airflow_api", **airflow.api_fields)
    airflow.add_connection("airflow_metadata_db", **airflow.database_fields)


def serve(port: int, stack: ExitStack) -> None:
    home = stack.enter_context(tempfile.TemporaryDirectory(prefix="edu-ui-"))
    settings = {"core.dags_folder": EXAMPLES, "core.parallelism": 4, "scheduler.use_job_schedule": False}
    print("Starting Airflow, which takes up to a minute", flush=True)
    airflow = stack.enter_context(Deployment(home, port=port, settings=settings))
    airflow.start("dag-processor", "scheduler", "triggerer")
    add_aws(airflow, stack)
    add_vendors(airflow, stack)
    add_databases(airflow)
    slack = stack.enter_context(FakeSlack())
    airflow.add_connection("slack", **slack.fields)
    print(WELCOME.format(airflow=airflow), flush=True)

    shown = 0
    while True:
        airflow.check_running()
        for message in slack.messages[shown:]:
            print(f"Slack: {message}\n", flush=True)
            shown += 1
        time.sleep(1)


def main() -> None:
    parser = argparse.ArgumentParser(description="Start a local Airflow with the example DAGs.")
    parser.add_argument("--port", type=int, default=8080)
    port = parser.parse_args().port
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except (OSError, OverflowError):
        parser.error(f"port {port} can't be used. Choose another with --port")
    os.environ.update(OFFLINE)
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        serve(port, stack)


if __name__ == "__main__":
    main()
