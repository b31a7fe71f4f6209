"""The file operators, sensor and watcher in real Airflow."""

from pathlib import Path

import airflow_provider_edu

EXAMPLES = Path(airflow_provider_edu.__file__).parent / "example_dags"


def test_the_transfer_example(run_dag, sftp, s3, add_connection):
    add_connection("vendor_sftp", **sftp.fields)
    add_connection("data_lake", **s3.fields)
    for name in ("a.csv", "b.csv", "notes.txt"):
        sftp.put(f"outbox/{name}", "abc")

    run = run_dag(EXAMPLES / "example_file_transfer.py")

    assert run.state == "success"
    assert [file.path for file in run.xcom("wait")] == [sftp.url("outbox/a.csv"), sftp.url("outbox/b.csv")]
    assert [file.path for file in run.xcom("move")] == [s3.url(key) for key in s3.keys()]  # noqa: SIM118
    assert run.xcom("move", "summary") == {"copied": 2, "skipped": 0, "bytes": 6}
    assert sftp.names() == ["outbox/notes.txt"]


def test_native_templates_skips_and_a_retry_after_the_delete(run_dag, disk):
    disk.put("007/a.csv", "a")
    run = run_dag(f"""
        from datetime import timedelta
        from airflow.sdk import DAG
        from airflow_provider_edu import File
        from airflow_provider_edu.sensors.file import FileSensor
        from airflow_provider_edu.transfers.file import FileTransferOperator

        class Dies(FileTransferOperator):
            def execute(self, context):
                result = super().execute(context)
                assert context["ti"].try_number > 1
                return result

        with DAG("files", render_template_as_native_obj=True, params={{"code": "007", "move": True}}):
            source = File({disk.url()!r} + "{{{{ params.code }}}}/a.csv")
            wait = FileSensor(file=source, mode="reschedule", unchanged_for=0.1)
            wait >> Dies(
                task_id="move", source=source, target={disk.url("out/")!r}, move="{{{{ params.move }}}}",
                retries=1, retry_delay=timedelta(0),
            )
            FileTransferOperator(task_id="nothing", source={disk.url("*.txt")!r}, target={disk.url("out/")!r})
            FileSensor(
                task_id="late", file={disk.url("*.txt")!r}, mode="reschedule", timeout=1, poke_interval=0.1,
                soft_fail=True,
            )
    """)
    assert run.task_states == {
        "wait_for_files": "success",
        "move": "success",
        "nothing": "skipped",
        "late": "skipped",
    }
    assert run.xcom("move") == [disk.file("out/a.csv")]
    assert disk.names() == ["out/a.csv"]


def test_the_watcher_example_sees_each_file_once_across_a_restart(deployment, sftp):
    def announced():
        events = deployment.api("GET", "assets/events", name_pattern="vendor_outbox")["asset_events"]
        return sorted(event["extra"]["payload"]["path"] for event in events)

    deployment.add_connection("vendor_sftp", **sftp.fields)
    sftp.put("outbox/a.csv", "a")
    deployment.start("triggerer")
    [dag_id] = deployment.add_dag(EXAMPLES / "example_new_file.py")
    try:
        deployment.wait_for(lambda: "archive/a.csv" in sftp.names(), "the first file")
        deployment.stop("triggerer", grace=60)
        sftp.put("outbox/b.csv", "b")
        deployment.start("triggerer")
        deployment.wait_for(lambda: "archive/b.csv" in sftp.names(), "the second file")
        assert announced() == [sftp.url("outbox/a.csv"), sftp.url("outbox/b.csv")]
    finally:
        deployment.api("PATCH", f"dags/{dag_id}", {"is_paused": True})
