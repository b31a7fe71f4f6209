"""This provider's contenders: the operators and callables that users call, with default settings."""

import uuid
from datetime import UTC, datetime
from importlib import import_module
from types import SimpleNamespace


def _preload(*modules):
    """Import what the work would, since the peers' imports aren't timed either."""
    for name in ("pandas", "pyarrow.acero", "pyarrow.dataset", "pyarrow.parquet", "pyarrow.csv"):
        import_module(name)
    for name in modules:
        import_module(f"airflow_provider_edu.core.{name}")


def _execute(task):
    state = {}
    ti = SimpleNamespace(
        dag_id="d", run_id=uuid.uuid4().hex, task_id="t", map_index=-1, xcom_push=lambda *_: None
    )
    context = {
        "ti": ti,
        "run_id": ti.run_id,
        "params": {},
        "task_state_store": SimpleNamespace(get=state.get, set=state.__setitem__, delete=state.pop),
        "logical_date": datetime.now(UTC),
    }
    return lambda: task.execute(context)


def _warm(*conn_ids):
    """A worker has found its providers and secrets backends before a task starts."""
    from airflow.sdk import BaseHook

    for conn_id in conn_ids:
        BaseHook.get_connection(conn_id).get_hook()


def load(path, conn_id, **options):
    from airflow_provider_edu import File, Table
    from airflow_provider_edu.sql import LoadFileOperator

    _preload("loading", f"warehouses.{conn_id}", "records.workbook")
    _warm(conn_id)
    return _execute(LoadFileOperator(input_file=File(path, **options), output_table=Table("result", conn_id)))


def to_json_lines(path, output, snake_case=False):
    import airflow_provider_edu.notifications.slack  # noqa: F401
    from airflow_provider_edu.callables.jsonl import translate_csv_file_to_jsonl

    _preload("exporting")
    return lambda: translate_csv_file_to_jsonl(path, output, to_snake_case=snake_case)


def export(table, key):
    from airflow_provider_edu import File, Table
    from airflow_provider_edu.sql import ExportToFileOperator

    _preload("exporting", "warehouses.postgres", "stores.s3")
    _warm("postgres", "s3")
    return _execute(
        ExportToFileOperator(input_data=Table(table, "postgres"), output_file=File(f"s3:///{key}", "s3"))
    )


def transfer(folder, over_sftp):
    from airflow_provider_edu import File
    from airflow_provider_edu.transfers.file import FileTransferOperator

    for name in ("copying", "stores.s3", "stores.sftp"):
        import_module(f"airflow_provider_edu.core.{name}")
    _warm("sftp", "s3")
    source = File(f"sftp://{folder}/", "sftp") if over_sftp else File(f"{folder}/")
    return _execute(FileTransferOperator(source=source, target=File("s3:///out/", "s3")))


def feed(path, conn_id, shape="columns", again=False):
    from airflow.sdk.exceptions import AirflowSkipException

    from airflow_provider_edu import File, Table
    from airflow_provider_edu.dags import Feed

    _preload("feeds.run", f"warehouses.{conn_id}")
    _warm(conn_id)
    task = Feed(
        "scores", File(path), Table("result", conn_id), scope={"tenant_code": "0123"}, shape=shape
    ).task()
    if not again:
        return _execute(task)
    _execute(task)()

    def skip():
        try:
            _execute(task)()
        except AirflowSkipException:
            return
        raise AssertionError("The feed loaded its files again")

    return skip


def merge():
    from airflow_provider_edu import Table
    from airflow_provider_edu.sql import MergeOperator

    _preload("loading", "warehouses.postgres")
    _warm("postgres")
    tables = {"source_table": Table("changes", "postgres"), "target_table": Table("result", "postgres")}
    return _execute(MergeOperator(**tables, target_conflict_columns=["attempt_id"], if_conflicts="update"))


def dataframe(table):
    import pandas as pd

    from airflow_provider_edu import Table
    from airflow_provider_edu.sql import DataframeOperator

    def same(frame: pd.DataFrame):
        return frame

    _preload("loading", "frames", "warehouses.postgres")
    _warm("postgres")
    arguments = {"frame": Table(table, "postgres"), "output_table": Table("result", "postgres")}
    return _execute(DataframeOperator(task_id="t", python_callable=same, op_kwargs=arguments))


def feed_dag(count):
    from airflow_provider_edu import File, Table
    from airflow_provider_edu.dags import Feed, FeedDag

    def feeds():
        for code in map(str, range(count)):
            yield Feed(
                "map", File(f"sftp:///{code}/", "sftp"), Table("scores", "db"), scope={"tenant_code": code}
            )

    return lambda: FeedDag("nightly", feeds(), slack_conn_id="slack")


def imports():
    def work():
        from airflow_provider_edu import File, Table, sql  # noqa: F401
        from airflow_provider_edu.dags import Feed, FeedDag  # noqa: F401
        from airflow_provider_edu.notifications.slack import SlackFailureNotifier  # noqa: F401

    return work
